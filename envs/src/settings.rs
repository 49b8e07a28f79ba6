//! The table of settings from which a world or a learner is built.

use std::{
    fmt::Debug,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use macm_causal::suggestion;
use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Key, Result, Spec};

/// The largest team. It is checked before a world is built, as its description alone takes memory.
pub const MAX_AGENTS: usize = 250_000;

/// The longest episode of a built-in world.
pub const MAX_HORIZON: usize = 1_000_000;

/// A plug-in's way to the files that its settings name. See [`Settings`] for each method.
pub trait Files {
    /// For [`Settings::file`], with the `path` that `key` holds.
    fn read(&mut self, key: &str, path: &str) -> Result<(String, String)>;

    /// For [`Settings::locate`].
    fn locate(&mut self, _key: &str, path: &str) -> Result<PathBuf> {
        Ok(path.into())
    }

    /// For [`Settings::keep_file`].
    fn keep(&mut self, _key: &str, _path: &Path, _name: &str) -> Result<()> {
        Ok(())
    }
}

/// The settings of one plug-in. Reading them fills in the defaults.
pub struct Settings<'a> {
    table: toml::Table,
    /// Keys of the same table that were taken out, and that a misspelt key may have meant.
    taken: Vec<&'static str>,
    /// The values that those keys came to have.
    recorded: toml::Table,
    key: Key,
    files: Option<&'a mut dyn Files>,
    spec: Option<&'a Spec>,
}

impl<'a> Settings<'a> {
    /// The folder of a run directory that holds the files which a world has [kept](Self::keep_file).
    pub const KEPT: &'static str = "inputs/env";

    /// Settings for a run with `seed`.
    pub fn new(table: toml::Table, seed: u64) -> Self {
        let (taken, recorded, key) =
            (Vec::new(), toml::Table::new(), Key::new(seed).purpose("structure"));
        Self { table, taken, recorded, key, files: None, spec: None }
    }

    /// Lets the plug-in read files through `files`.
    pub fn with_files(self, files: &'a mut dyn Files) -> Self {
        Self { files: Some(files), ..self }
    }

    /// Tells a learner about its world.
    pub fn with_spec(self, spec: Option<&'a Spec>) -> Self {
        Self { spec, ..self }
    }

    /// What a learner may know of its world, for defaults that depend on the kind of problem.
    pub fn spec(&self) -> Result<&'a Spec> {
        self.spec.ok_or_else(|| Error::Failure("these settings are not for a learner".into()))
    }

    /// The key from which to draw a world's fixed structure.
    pub fn key(&self) -> Key {
        self.key
    }

    /// Takes out a key that is not the plug-in's own.
    pub fn take<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.taken.push(key);
        let value = self.table.remove(key).map(|value| parse(value, &[]));
        value.transpose().map_err(|error| error.under(key))
    }

    /// Notes the value that a key which was [taken](Self::take) came to have.
    pub fn record(&mut self, key: &str, value: impl Serialize) -> Result<()> {
        self.recorded.insert(key.to_owned(), toml::Value::try_from(value).map_err(unwritable)?);
        Ok(())
    }

    /// Reads the table into a struct, which should deny unknown fields.
    pub fn read<T: DeserializeOwned + Serialize>(&mut self) -> Result<T> {
        let settings: T = parse(std::mem::take(&mut self.table).into(), &self.taken)?;
        self.keep(&settings)?;
        Ok(settings)
    }

    /// Stores `settings` as the resolved ones, for a plug-in that changes what it has read.
    pub fn keep(&mut self, settings: &impl Serialize) -> Result<()> {
        // Through text, so that an `f32` is stored as 0.1 and not as 0.10000000149.
        self.table =
            toml::from_str(&toml::to_string(settings).map_err(unwritable)?).map_err(unwritable)?;
        Ok(())
    }

    /// The file that `key` names, as its name for messages and its text.
    /// The run keeps a copy of it.
    pub fn file(&mut self, key: &str) -> Result<(String, String)> {
        match self.table.get(key).and_then(toml::Value::as_str).map(str::to_owned) {
            Some(path) => self.files(key)?.read(key, &path),
            None => Err(Error::setting(key, "must be the path of a file")),
        }
    }

    /// Where a `path` that `key` holds is on this machine, for a world that lets another program read it.
    pub fn locate(&mut self, key: &str, path: &str) -> Result<PathBuf> {
        self.files(key)?.locate(key, path)
    }

    /// Has the file at `path` copied to `name` in the folder [`KEPT`](Self::KEPT), and sent to the workers.
    /// The settings that are [stored](Self::keep) must name the copy.
    pub fn keep_file(&mut self, key: &str, path: &Path, name: &str) -> Result<()> {
        self.files(key)?.keep(key, path, name)
    }

    fn files(&mut self, key: &str) -> Result<&mut &'a mut dyn Files> {
        self.files.as_mut().ok_or_else(|| Error::setting(key, "no files can be read here"))
    }

    /// The table, with every default filled in if it has been [read](Self::read).
    pub fn resolved(self) -> toml::Table {
        self.recorded.into_iter().chain(self.table).collect()
    }
}

fn unwritable(cause: impl std::fmt::Display) -> Error {
    Error::Failure(format!("cannot write the settings as TOML: {cause}"))
}

fn parse<T: DeserializeOwned>(value: toml::Value, taken: &[&str]) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let key = error.path().to_string().trim_start_matches('.').to_owned();
        let message = error.inner().message();
        // serde quotes the unknown name first and then those that it expected.
        let mut quoted = message.split('`').skip(1).step_by(2);
        let cause = match quoted.next() {
            Some(name) if message.starts_with("unknown field") => {
                format!("unknown key; {}", suggestion(name, taken.iter().copied().chain(quoted)))
            }
            Some(name) if message.starts_with("unknown variant") => {
                format!("unknown value `{name}`; {}", suggestion(name, quoted))
            }
            Some(name) if message.starts_with("missing field") => format!("`{name}` is missing"),
            _ => message
                .replace("usize", "a whole number, 0 or more")
                .replace("u64", "a whole number, 0 or more")
                .replace("f32", "a number")
                .replace("f64", "a number"),
        };
        Error::Setting { key, cause }
    })
}

/// Refuses the setting `key` for `cause` unless the condition `holds`.
pub fn require(holds: bool, key: &str, cause: impl Into<String>) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::setting(key, cause)) }
}

/// Refuses the setting `key` unless `value` lies in `range`, which NaN never does.
pub fn within<T: PartialOrd + Debug>(key: &str, value: T, range: RangeInclusive<T>) -> Result<()> {
    let (low, high) = (range.start(), range.end());
    require(range.contains(&value), key, format!("must be from {low:?} to {high:?}, not {value:?}"))
}

/// Refuses a team of fewer than `fewest` agents or more than [`MAX_AGENTS`], blaming `key`.
pub fn team_size(key: &str, agents: usize, fewest: usize) -> Result<()> {
    let cause = format!("{agents} agents would not fit in memory; the limit is {MAX_AGENTS}");
    require(agents <= MAX_AGENTS, key, cause)?;
    within(key, agents, fewest..=MAX_AGENTS)
}
