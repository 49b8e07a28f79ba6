//! The run directory.

mod checkpoints;
mod files;
mod model;
mod policies;
mod status;
mod summary;
mod table;
mod team;

use std::{
    fs::{self, File, TryLockError},
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

pub(crate) use checkpoints::latest_snapshot;
pub(crate) use files::{Folder, cannot_write, read_json};
use macm_envs::{Error, Result};
pub(crate) use model::{MODEL, ModelFile, Reach, heard, policy_links, reach, read_ears};
pub(crate) use policies::{read_policies, write_policies};
use serde_json::json;
pub(crate) use status::{NodeStatus, State, Status};
pub use summary::Summary;
pub(crate) use summary::columns;
pub(crate) use table::{Series, Table, read_rows};
use walkdir::WalkDir;

use crate::Topology;

/// The version of the directory's layout and of all files in it but the topology and checkpoints.
pub(crate) const FORMAT_VERSION: u32 = 1;
/// Where runs go by default.
pub(crate) const RUNS: &str = "runs";
pub(crate) const TOPOLOGY: &str = "topology.toml";
pub(crate) const PROGRESS: &str = "progress.csv";
pub(crate) const TESTS: &str = "eval.csv";
pub(crate) const STATUS: &str = "status.json";
/// It is written last, so it marks a finished run.
pub(crate) const SUMMARY: &str = "summary.json";
/// All that a run writes when it finishes.
const RESULTS: [&str; 6] = ["policies", "influence.json", MODEL, "plots", "report.html", SUMMARY];
const LOCK: &str = ".lock";
/// A monitor holds the lock for an instant, to see whether a run is alive.
const LOCK_ATTEMPTS: usize = 10;

/// A directory in which only this process may write.
pub(crate) struct RunDirectory {
    pub(crate) folder: Folder,
    _lock: File,
}

impl std::ops::Deref for RunDirectory {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

impl RunDirectory {
    /// Claims `out`, which must be new or empty, or else a new directory under `runs`.
    pub(crate) fn create(out: Option<&Path>, topology: &Topology) -> Result<Self> {
        let path = out.map_or_else(|| fresh(&topology.name), vacant)?;
        let directory = Self::lock(&path)?;
        // Another run may have chosen it too, and been quicker.
        vacant(&path)?;
        topology.inputs.iter().try_for_each(|(name, text)| directory.keep(name, text))?;
        let packages = &topology.background().packages;
        if !packages.is_empty() {
            directory.keep_json(
                "packages.json",
                &json!({ "format_version": FORMAT_VERSION, "packages": packages }),
            )?;
        }
        directory.keep(TOPOLOGY, &topology.resolved)?;
        Ok(directory)
    }

    /// Claims the directory of an earlier run.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        if !is_run(path) {
            return Err(Error::Input(format!(
                "{} is not a run directory: it has no {TOPOLOGY}",
                path.display()
            )));
        }
        Self::lock(path)
    }

    fn lock(path: &Path) -> Result<Self> {
        let lock = File::options().append(true).create(true).open(path.join(LOCK));
        let lock = lock.map_err(|cause| cannot_write(&path.join(LOCK), cause))?;
        for _ in 0..LOCK_ATTEMPTS {
            // Some network file systems have no locks, which is no reason to refuse a run.
            if !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
                return Ok(Self { folder: Folder { path: path.to_owned() }, _lock: lock });
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Err(Error::Input(format!("{} is in use by another macm process", path.display())))
    }

    /// Moves the results of a finished run into `earlier/STEPS`, so that it can be extended.
    pub(crate) fn set_results_aside(&self, summary: &Summary, topology: &Topology) -> Result<()> {
        let aside = Folder { path: self.path.join(format!("earlier/{}", summary.env_steps)) };
        aside.keep(TOPOLOGY, self.stored_topology()?)?;
        topology.inputs.iter().try_for_each(|(name, text)| aside.keep(name, text))?;
        for name in RESULTS.into_iter().filter(|name| self.path.join(name).exists()) {
            let moved = fs::rename(self.path.join(name), aside.path.join(name));
            moved.map_err(|cause| cannot_write(&aside.path.join(name), cause))?;
        }
        Ok(())
    }

    pub(crate) fn stored_topology(&self) -> Result<String> {
        crate::topology::read_topology(&self.path.join(TOPOLOGY))
    }
}

pub(crate) fn is_run(path: &Path) -> bool {
    path.join(TOPOLOGY).is_file()
}

/// Whether a process is at work in the run directory at `path`.
pub(crate) fn is_live(path: &Path) -> bool {
    File::open(path.join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

/// The run directories at or under `root`, in the order of their names.
pub(crate) fn find_runs(root: &Path) -> Vec<PathBuf> {
    let (mut walk, mut runs) =
        (WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter(), Vec::new());
    while let Some(entry) = walk.next() {
        if let Ok(entry) = entry
            && entry.file_type().is_dir()
            && is_run(entry.path())
        {
            runs.push(entry.into_path());
            walk.skip_current_dir();
        }
    }
    runs
}

fn vacant(path: &Path) -> Result<PathBuf> {
    // A run that was killed before it had written its topology has nothing to lose.
    let is_stillborn = path.join(LOCK).exists() && !is_run(path) && !path.join(PROGRESS).exists();
    match fs::create_dir_all(path)
        .and_then(|()| fs::read_dir(path))
        .map(|mut entries| entries.next())
    {
        Ok(Some(_)) if !is_stillborn => Err(Error::Input(format!(
            "{} already exists and is not empty; a run never overwrites, so choose another --out, or go on with --resume",
            path.display()
        ))),
        Ok(_) => Ok(path.to_owned()),
        Err(cause) => Err(Error::Input(format!(
            "cannot use {} as the run directory: {cause}",
            path.display()
        ))),
    }
}

/// Creates the first of `runs/NAME-1`, `runs/NAME-2` and so on that does not exist.
pub(crate) fn fresh(name: &str) -> Result<PathBuf> {
    let runs = Path::new(RUNS);
    fs::create_dir_all(runs).map_err(|cause| cannot_write(runs, cause))?;
    let mut number = 0;
    loop {
        number += 1;
        let path = runs.join(format!("{name}-{number}"));
        match fs::create_dir(&path) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
            Err(cause) => return Err(cannot_write(&path, cause)),
            Ok(()) => return Ok(path),
        }
    }
}

/// The directories that [`fresh`] has made for `name`, from the highest number down.
pub(crate) fn numbered(name: &str) -> Vec<PathBuf> {
    let number = |path: PathBuf| {
        let number: u64 =
            path.file_name()?.to_str()?.strip_prefix(name)?.strip_prefix('-')?.parse().ok()?;
        Some((std::cmp::Reverse(number), path))
    };
    let entries = fs::read_dir(RUNS).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries.filter_map(|entry| number(entry.path())).collect();
    found.sort();
    found.into_iter().map(|(_, path)| path).collect()
}
