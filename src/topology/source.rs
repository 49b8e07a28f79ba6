//! The text of a topology with its overrides, and the way from a bad key back to its place.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use macm_envs::{Error, Result};
use toml::{
    Table, Value,
    de::{DeTable, DeValue},
};

const MAX_TOPOLOGY_BYTES: u64 = 16 << 20;
const MAX_INPUT_BYTES: u64 = 256 << 20;
/// The most parts in the key of an override.
const MAX_KEY_DEPTH: usize = 16;

/// Reads a text file of at most `limit` bytes.
fn read_text(path: &Path, limit: u64) -> std::result::Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    if bytes.len() as u64 > limit {
        return Err(format!("{} is larger than the limit of {} MiB", path.display(), limit >> 20));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub(super) struct Source {
    pub(super) path: PathBuf,
    text: String,
    /// The keys that were set on the command line.
    overridden: Vec<String>,
}

impl Source {
    /// Reads the file and applies the overrides, each of the form `KEY=VALUE`.
    pub(super) fn read(path: &Path, overrides: &[String]) -> Result<(Self, Table)> {
        let text = read_text(path, MAX_TOPOLOGY_BYTES).map_err(Error::Input)?;
        let mut source = Self { path: path.to_owned(), text, overridden: Vec::new() };
        let mut table = source.text.parse::<Table>().map_err(|error| {
            let place = source.place(error.span().map(|span| span.start));
            Error::Input(format!("{place}: {}", error.message()))
        })?;
        for assignment in overrides {
            let key = set(&mut table, assignment)
                .map_err(|cause| Error::Input(format!("--set {assignment}: {cause}")))?;
            source.overridden.push(key.to_owned());
        }
        Ok((source, table))
    }

    fn is_overridden(&self, key: &str) -> bool {
        let is_within = |inner: &str, outer: &str| {
            inner
                .strip_prefix(outer)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        self.overridden.iter().any(|set| is_within(key, set))
            || (self.offset(key).is_none() && self.overridden.iter().any(|set| is_within(set, key)))
    }

    /// Reads the file at `path`, which `key` holds. A path in the topology is relative to it, and
    /// one from the command line to the working directory.
    pub(super) fn input(
        &self,
        key: &str,
        path: &str,
    ) -> std::result::Result<(PathBuf, String), String> {
        let base = self.path.parent().filter(|_| !self.is_overridden(key));
        let path = base.unwrap_or(Path::new("")).join(path);
        read_text(&path, MAX_INPUT_BYTES).map(|text| (path, text))
    }

    /// Where `key` stands in the text.
    fn offset(&self, key: &str) -> Option<usize> {
        let root = DeTable::parse(&self.text).ok()?;
        let (mut table, mut offset) = (Some(root.get_ref()), None);
        for part in key.split('[').next()?.split('.') {
            let (name, value) = table?.iter().find(|(name, _)| name.get_ref() == part)?;
            offset = Some(name.span().start);
            table = if let DeValue::Table(inner) = value.get_ref() { Some(inner) } else { None };
        }
        offset
    }

    fn place(&self, offset: Option<usize>) -> String {
        let line =
            |offset| self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        match offset {
            Some(offset) => format!("{}, line {}", self.path.display(), line(offset)),
            None => self.path.display().to_string(),
        }
    }

    /// Adds the place to an error about a setting.
    pub(super) fn locate(&self, error: Error) -> Error {
        match error {
            Error::Setting { key, cause } if self.is_overridden(&key) => {
                Error::Input(format!("--set {key}: {cause}"))
            }
            Error::Setting { key, cause } => {
                Error::Input(format!("{}: {key}: {cause}", self.place(self.offset(&key))))
            }
            other => other,
        }
    }
}

/// Applies one override and returns its key. A value that is not TOML is taken as text.
fn set<'a>(mut table: &mut Table, assignment: &'a str) -> std::result::Result<&'a str, String> {
    let (key, value) =
        assignment.split_once('=').ok_or("expected KEY=VALUE, as in run.steps=1000")?;
    let (key, value) = (key.trim(), value.trim());
    let mut parts: Vec<&str> = key.split('.').collect();
    if parts.len() > MAX_KEY_DEPTH {
        return Err(format!("a key may have at most {MAX_KEY_DEPTH} parts"));
    }
    let last = parts.pop().unwrap_or_default();
    for part in parts {
        let inner = table.entry(part).or_insert_with(|| Table::new().into());
        table = inner.as_table_mut().ok_or_else(|| format!("`{part}` is not a table"))?;
    }
    table.insert(last.to_owned(), value.parse().unwrap_or_else(|_| Value::from(value)));
    Ok(key)
}
