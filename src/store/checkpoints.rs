//! Snapshots on disk, as `checkpoints/STEPS.ckpt`.
//!
//! A file is the line `macm checkpoint`, a version byte, one MessagePack value, and the SHA-256 of all
//! that. Every later version keeps the line, the byte and the sum, so that damage can always be told
//! from another version.

use std::{
    fs,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use bytes::Bytes;
use macm_envs::{Error, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{RunDirectory, cannot_write};
use crate::{
    protocol::{Part, Snapshot},
    topology::{
        keys::{essence, first_change},
        read_topology,
    },
};

const FOLDER: &str = "checkpoints";
const MAGIC: &[u8] = b"macm checkpoint\n";
const VERSION: u8 = 1;
const SUM_BYTES: usize = 32;
/// The newest, and one to fall back on.
const KEPT: usize = 2;

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    /// `topology.toml` as it was.
    topology: String,
    iteration: usize,
    parts: Vec<(Part, Bytes)>,
}

/// Sums what passes through it.
struct Summing<W>(W, Sha256);

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&count| self.1.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The checkpoint at `path`, or none if it is damaged.
fn read(path: &Path) -> Result<Option<Checkpoint>> {
    let unreadable =
        |cause: String| Error::Input(format!("cannot read {}: {cause}", path.display()));
    let bytes = fs::read(path).map_err(|cause| unreadable(cause.to_string()))?;
    let sound = bytes
        .split_last_chunk::<SUM_BYTES>()
        .filter(|(body, sum)| Sha256::digest(body)[..] == sum[..]);
    match sound.and_then(|(body, _)| body.strip_prefix(MAGIC)?.split_first()) {
        None => Ok(None),
        Some((&VERSION, value)) => {
            rmp_serde::from_slice(value).map(Some).map_err(|cause| unreadable(cause.to_string()))
        }
        Some((version, _)) => Err(unreadable(format!(
            "this macm reads version {VERSION} of the format, not {version}"
        ))),
    }
}

/// Those of the run in `directory`, from the newest to the oldest.
fn checkpoints(directory: &Path) -> Vec<PathBuf> {
    let steps = |path: PathBuf| {
        let steps: u64 = path.file_name()?.to_str()?.strip_suffix(".ckpt")?.parse().ok()?;
        Some((steps, path))
    };
    let entries = fs::read_dir(directory.join(FOLDER)).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries.filter_map(|entry| steps(entry.path())).collect();
    found.sort();
    found.into_iter().rev().map(|(_, path)| path).collect()
}

/// The snapshot at `path` in the run `directory`, or none if it is damaged.
fn snapshot(directory: &Path, path: &Path) -> Result<Option<Snapshot>> {
    let Some(Checkpoint { topology, iteration, parts }) = read(path)? else { return Ok(None) };
    let file = directory.join(super::TOPOLOGY);
    match first_change(&essence(&topology), &essence(&read_topology(&file)?)) {
        Some(key) => Err(Error::Input(format!(
            "{}: {key} has been changed since {} was written",
            file.display(),
            path.display()
        ))),
        None => Ok(Some(Snapshot { iteration, parts: parts.into_iter().collect() })),
    }
}

/// The newest sound one, for a reader that changes nothing.
pub(crate) fn latest_snapshot(directory: &Path) -> Result<Option<Snapshot>> {
    checkpoints(directory).iter().find_map(|path| snapshot(directory, path).transpose()).transpose()
}

impl RunDirectory {
    /// Stores `snapshot`, and only then removes older checkpoints.
    pub(crate) fn write_checkpoint(
        &self,
        snapshot: &Snapshot,
        env_steps: usize,
        topology: &str,
    ) -> Result<()> {
        let parts = snapshot.parts.iter().map(|(&part, bytes)| (part, bytes.clone())).collect();
        let checkpoint =
            Checkpoint { topology: topology.to_owned(), iteration: snapshot.iteration, parts };
        self.replace(format!("{FOLDER}/{env_steps:012}.ckpt"), true, |mut file| {
            let mut writer = BufWriter::with_capacity(1 << 20, Summing(file, Sha256::new()));
            writer.write_all(&[MAGIC, &[VERSION]].concat())?;
            rmp_serde::encode::write_named(&mut writer, &checkpoint).map_err(
                |error| match error {
                    rmp_serde::encode::Error::InvalidValueWrite(cause) => cause.into(),
                    other => io::Error::other(other),
                },
            )?;
            file.write_all(&writer.into_inner()?.1.finalize())
        })?;
        let remove = |old: &PathBuf| fs::remove_file(old).map_err(|cause| cannot_write(old, cause));
        checkpoints(&self.path).iter().skip(KEPT).try_for_each(remove)
    }

    /// The newest sound checkpoint, if the run has written any. `say` hears of damaged ones, which are
    /// renamed.
    pub(crate) fn read_checkpoint(&self, say: impl Fn(&str)) -> Result<Option<Snapshot>> {
        self.sweep_up(FOLDER);
        let paths = checkpoints(&self.path);
        for (newer, path) in paths.iter().enumerate() {
            let Some(snapshot) = snapshot(&self.path, path)? else { continue };
            for damaged in &paths[..newer] {
                say(&format!("{} is damaged, so the one before it is used", damaged.display()));
                let renamed = fs::rename(damaged, damaged.with_added_extension("damaged"));
                renamed.map_err(|cause| cannot_write(damaged, cause))?;
            }
            return Ok(Some(snapshot));
        }
        match paths.first() {
            None => Ok(None),
            Some(newest) => Err(Error::Input(format!(
                "{} is damaged, and there is no sound checkpoint before it; remove {} to start again from step 0",
                newest.display(),
                self.path.join(FOLDER).display()
            ))),
        }
    }
}
