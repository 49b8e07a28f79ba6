//! The run directory.

mod policies;
mod summary;
mod table;

use std::{
    fmt::Display,
    fs::{self, File},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use macm_envs::{Error, Result};
pub(crate) use policies::{read_policies, write_policies};
use serde::Serialize;
pub use summary::Summary;
pub(crate) use table::{Series, Table};

use crate::Topology;

/// The version of the directory's layout and of all files in it but the topology.
pub(crate) const FORMAT_VERSION: u32 = 1;
pub(crate) const TOPOLOGY: &str = "topology.toml";

fn cannot_write(path: &Path, cause: impl Display) -> Error {
    Error::Failure(format!("cannot write {}: {cause}", path.display()))
}

/// A directory that this run has claimed. No file in it is ever replaced.
pub(crate) struct RunDirectory {
    pub(crate) path: PathBuf,
}

impl RunDirectory {
    /// Claims `out`, which must be new or empty, or else a new directory under `runs`.
    pub(crate) fn create(out: Option<&Path>, topology: &Topology) -> Result<Self> {
        let directory = Self { path: out.map_or_else(|| fresh(&topology.name), vacant)? };
        // Of two runs that chose the same directory, only one can create this file.
        directory.write(TOPOLOGY, &topology.resolved)?;
        topology.inputs.iter().try_for_each(|(name, text)| directory.write(name, text))?;
        Ok(directory)
    }

    fn create_file(&self, name: &str) -> Result<File> {
        let path = self.path.join(name);
        let created = fs::create_dir_all(path.parent().unwrap_or(&self.path))
            .and_then(|()| File::create_new(&path));
        created.map_err(|cause| cannot_write(&path, cause))
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let written = self.create_file(name)?.write_all(contents.as_ref());
        written.map_err(|cause| cannot_write(&self.path.join(name), cause))
    }

    pub(crate) fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let text = serde_json::to_string_pretty(value);
        self.write(name, text.map_err(|cause| cannot_write(&self.path.join(name), cause))? + "\n")
    }
}

fn vacant(path: &Path) -> Result<PathBuf> {
    match fs::create_dir_all(path)
        .and_then(|()| fs::read_dir(path))
        .map(|mut entries| entries.next())
    {
        Ok(None) => Ok(path.to_owned()),
        Ok(Some(_)) => Err(Error::Input(format!(
            "{} already exists and is not empty; a run never overwrites, so choose another --out",
            path.display()
        ))),
        Err(cause) => Err(Error::Input(format!(
            "cannot use {} as the run directory: {cause}",
            path.display()
        ))),
    }
}

/// Creates the first of `runs/NAME-1`, `runs/NAME-2` and so on that does not exist.
fn fresh(name: &str) -> Result<PathBuf> {
    let runs = Path::new("runs");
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
