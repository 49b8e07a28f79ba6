//! What can go wrong, sorted by who can mend it.

/// An error of a world, a learner or a run.
#[derive(Clone, Debug, PartialEq, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum Error {
    /// A setting is wrong. The reader of the topology adds the file and the line.
    #[error("{key}: {cause}")]
    Setting {
        /// The dotted key, relative to the table that was being read.
        key: String,
        /// What is wrong with it.
        cause: String,
    },
    /// Other input is wrong. The text names the file, the place and the cause.
    #[error("{0}")]
    Input(String),
    /// The input was sound, but the work failed.
    #[error("{0}")]
    Failure(String),
}

impl Error {
    /// A fault in the setting `key`.
    pub fn setting(key: impl Into<String>, cause: impl Into<String>) -> Self {
        Self::Setting { key: key.into(), cause: cause.into() }
    }

    /// Makes a setting's key relative to the parent of `table`.
    pub fn under(self, table: &str) -> Self {
        match self {
            Self::Setting { key, cause } if key.is_empty() => Self::setting(table, cause),
            Self::Setting { key, cause } => Self::setting(format!("{table}.{key}"), cause),
            other => other,
        }
    }
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;
