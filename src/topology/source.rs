//! The text of a topology with its overrides, and the way from a bad key back to its place.

use std::{
    borrow::Cow,
    fs::{self, File},
    io::{self, Read},
    path::{Component, Path, PathBuf},
    sync::OnceLock,
};

use flate2::read::MultiGzDecoder;
use macm_envs::{Error, Result};
use tempfile::TempDir;
use toml::{Table, Value, de::DeTable};

use super::{Inputs, keys::is_within};

const MAX_TOPOLOGY_BYTES: u64 = 16 << 20;
const MAX_INPUT_BYTES: u64 = 256 << 20;
/// The most parts in the key of an override.
const MAX_KEY_DEPTH: usize = 16;

/// Reads a text file of at most `limit` bytes.
pub(crate) fn read_text(path: &Path, limit: u64) -> std::result::Result<String, String> {
    read_bytes(path, limit).map(|bytes| decode(&bytes).into_owned())
}

pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// A file whose name ends in `.gz` is unpacked.
pub(crate) fn read_bytes(path: &Path, limit: u64) -> std::result::Result<Vec<u8>, String> {
    read_file(path, limit, path.extension().is_some_and(|own| own == "gz"))
}

/// A file that a topology names, as it is.
pub(crate) fn read_whole(path: &Path) -> std::result::Result<Vec<u8>, String> {
    read_file(path, MAX_INPUT_BYTES, false)
}

fn read_file(path: &Path, limit: u64, is_packed: bool) -> std::result::Result<Vec<u8>, String> {
    let unreadable = |cause| format!("cannot read {}: {cause}", path.display());
    let file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    let mut bytes = Vec::with_capacity(if size > limit { 0 } else { size as usize });
    let source: Box<dyn Read> =
        if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    if size > limit
        || source.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > limit
    {
        return Err(format!("{} is larger than the limit of {} MiB", path.display(), limit >> 20));
    }
    Ok(bytes)
}

pub(crate) fn read_topology(path: &Path) -> Result<String> {
    read_text(path, MAX_TOPOLOGY_BYTES).map_err(Error::Input)
}

pub(crate) fn read_input(path: &Path) -> std::result::Result<String, String> {
    read_text(path, MAX_INPUT_BYTES)
}

/// A change to one key of a topology.
#[derive(Clone)]
pub(crate) struct Override {
    pub(crate) key: String,
    pub(crate) value: Value,
    /// Where it was written, or nothing for the command line.
    pub(crate) place: String,
    /// What a path in it is relative to.
    pub(crate) base: PathBuf,
}

impl Override {
    /// Each has the form `KEY=VALUE`. A value that is not TOML is taken as text.
    pub(crate) fn parse_all(assignments: &[String]) -> Result<Vec<Self>> {
        let parse = |assignment: &String| {
            let malformed = || {
                Error::Input(format!(
                    "--set {assignment}: expected KEY=VALUE, as in run.steps=1000"
                ))
            };
            let (key, value) = assignment.split_once('=').ok_or_else(malformed)?;
            let value = value.trim().parse().unwrap_or_else(|_| Value::from(value.trim()));
            Ok(Self {
                key: key.trim().to_owned(),
                value,
                place: String::new(),
                base: PathBuf::new(),
            })
        };
        assignments.iter().map(parse).collect()
    }

    /// An error about `key`, which this has set.
    fn blame(&self, key: &str, cause: &str) -> Error {
        Error::Input(match self.place.as_str() {
            "" => format!("--set {key}: {cause}"),
            place => format!("{place}: {key}: {cause}"),
        })
    }
}

pub(crate) struct Source {
    pub(crate) path: PathBuf,
    text: String,
    overrides: Vec<Override>,
    /// The files that it names, if they came with it and are not to be read from disk.
    enclosed: Option<Inputs>,
    /// Holds those once another program has to read them.
    unpacked: OnceLock<TempDir>,
}

impl Source {
    /// Reads the file and applies the overrides.
    pub(crate) fn read(path: &Path, overrides: Vec<Override>) -> Result<(Self, Table)> {
        let (mut source, mut table) = Self::parse(path, read_topology(path)?, None)?;
        overrides.into_iter().try_for_each(|own| source.apply(&mut table, own))?;
        Ok((source, table))
    }

    pub(super) fn parse(
        path: &Path,
        text: String,
        enclosed: Option<Inputs>,
    ) -> Result<(Self, Table)> {
        let source = Self {
            path: path.to_owned(),
            text,
            overrides: Vec::new(),
            enclosed,
            unpacked: OnceLock::new(),
        };
        let table = source.text.parse::<Table>().map_err(|error| {
            let place = source.place(error.span().map(|span| span.start));
            Error::Input(format!("{place}: {}", error.message()))
        })?;
        Ok((source, table))
    }

    pub(crate) fn apply(&mut self, mut table: &mut Table, own: Override) -> Result<()> {
        let mut parts: Vec<&str> = own.key.split('.').collect();
        if parts.len() > MAX_KEY_DEPTH {
            return Err(
                own.blame(&own.key, &format!("a key may have at most {MAX_KEY_DEPTH} parts"))
            );
        }
        let last = parts.pop().unwrap_or_default();
        for part in parts {
            let inner = table.entry(part).or_insert_with(|| Table::new().into());
            table = inner
                .as_table_mut()
                .ok_or_else(|| own.blame(&own.key, &format!("`{part}` is not a table")))?;
        }
        table.insert(last.to_owned(), own.value.clone());
        self.overrides.push(own);
        Ok(())
    }

    /// The override from which `key` has its value, if any.
    fn override_of(&self, key: &str) -> Option<&Override> {
        let latest = || self.overrides.iter().rev();
        let inner = || latest().find(|own| is_within(&own.key, key) && self.offset(key).is_none());
        latest().find(|own| is_within(key, &own.key)).or_else(inner)
    }

    /// What the paths in it are relative to.
    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Reads the file at `path`, which `key` holds. A path is relative to where it was written.
    pub(super) fn input(
        &self,
        key: &str,
        path: &str,
    ) -> std::result::Result<(PathBuf, String), String> {
        if let Some(files) = &self.enclosed {
            let file = files.iter().find(|(name, _)| name == path);
            let missing = || format!("{path} did not come with the topology");
            return file
                .map(|(_, bytes)| (path.into(), decode(bytes).into_owned()))
                .ok_or_else(missing);
        }
        let path = self.base(key).join(path);
        read_input(&path).map(|text| (path, text))
    }

    fn base(&self, key: &str) -> &Path {
        self.override_of(key).map_or(self.folder(), |own| &own.base)
    }

    /// The absolute form of `path`, which `key` holds.
    pub(super) fn on_disk(&self, key: &str, path: &str) -> io::Result<PathBuf> {
        let Some(files) = &self.enclosed else {
            return std::path::absolute(self.base(key).join(path));
        };
        if self.unpacked.get().is_none() {
            let folder = TempDir::with_prefix("macm-")?;
            let is_inside =
                |name: &Path| name.components().all(|part| matches!(part, Component::Normal(_)));
            for (name, bytes) in files.iter().filter(|own| is_inside(own.0.as_ref())) {
                let path = folder.path().join(name);
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::write(path, bytes)?;
            }
            let _ = self.unpacked.set(folder);
        }
        std::path::absolute(self.unpacked.get().map_or(Path::new(""), TempDir::path).join(path))
    }

    /// Where `key` stands in the text.
    fn offset(&self, key: &str) -> Option<usize> {
        let root = DeTable::parse(&self.text).ok()?;
        let (mut table, mut offset) = (Some(root.get_ref()), None);
        for part in key.split('.') {
            let (part, index) = part.split_once('[').unwrap_or((part, ""));
            let (name, mut value) = table?.iter().find(|(name, _)| name.get_ref() == part)?;
            offset = Some(name.span().start);
            if let Ok(index) = index.trim_end_matches(']').parse::<usize>() {
                value = value.get_ref().get(index).unwrap_or(value);
                offset = Some(value.span().start);
            }
            table = value.get_ref().as_table();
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

    /// The file and the line of `key`.
    pub(crate) fn place_of(&self, key: &str) -> String {
        self.place(self.offset(key))
    }

    /// Adds the place to an error about a setting.
    pub(crate) fn locate(&self, error: Error) -> Error {
        let Error::Setting { key, cause } = &error else { return error };
        match self.override_of(key) {
            Some(own) => own.blame(key, cause),
            None if key.is_empty() => Error::Input(format!("{}: {cause}", self.path.display())),
            None => Error::Input(format!("{}: {key}: {cause}", self.place_of(key))),
        }
    }
}
