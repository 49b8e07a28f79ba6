//! The files that a topology names, of which a run keeps copies.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use macm_envs::{Error, Files, Result, Settings};
use toml::Table;

use super::source::{Source, read_whole};

/// Contents by their paths in a run directory.
pub(crate) type Inputs = Vec<(String, Bytes)>;

/// Serves the plug-in whose table is at `key`.
pub(super) struct Keeper<'a> {
    pub(super) source: &'a Source,
    pub(super) key: &'a str,
    pub(super) inputs: &'a mut Inputs,
    /// The paths of the copies of the files that were read, by their keys.
    pub(super) copies: Table,
}

impl Files for Keeper<'_> {
    fn read(&mut self, inner: &str, path: &str) -> Result<(String, String)> {
        let key = format!("{}.{inner}", self.key);
        let (path, text) =
            self.source.input(&key, path).map_err(|cause| Error::setting(inner, cause))?;
        let name = path.display().to_string();
        // The copy is not packed.
        let extension = Path::new(name.trim_end_matches(".gz")).extension().unwrap_or_default();
        let copy = format!("inputs/{key}.{}", extension.to_string_lossy());
        self.copies.insert(inner.to_owned(), copy.clone().into());
        self.inputs.push((copy, text.clone().into()));
        Ok((name, text))
    }

    fn locate(&mut self, inner: &str, path: &str) -> Result<PathBuf> {
        let located = self.source.on_disk(&format!("{}.{inner}", self.key), path);
        located.map_err(|cause| Error::setting(inner, format!("{path}: {cause}")))
    }

    fn keep(&mut self, inner: &str, path: &Path, name: &str) -> Result<()> {
        let bytes = read_whole(path).map_err(|cause| Error::setting(inner, cause))?;
        self.inputs.push((format!("{}/{name}", Settings::KEPT), bytes.into()));
        Ok(())
    }
}
