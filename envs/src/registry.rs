//! Plug-ins by name.

use std::{collections::BTreeMap, sync::Arc};

use crate::{Error, Result, Settings, suggestion};

type Builder<T> = Arc<dyn Fn(&mut Settings<'_>) -> Result<Arc<T>> + Send + Sync>;

/// The worlds or the learners that a topology can name.
pub struct Catalogue<T: ?Sized> {
    builders: BTreeMap<String, Builder<T>>,
}

impl<T: ?Sized> Default for Catalogue<T> {
    fn default() -> Self {
        Self { builders: BTreeMap::new() }
    }
}

impl<T: ?Sized> Catalogue<T> {
    /// Adds a plug-in, in place of any other of that name.
    pub fn register(
        &mut self,
        name: &str,
        build: impl Fn(&mut Settings<'_>) -> Result<Arc<T>> + Send + Sync + 'static,
    ) {
        self.builders.insert(name.to_owned(), Arc::new(build));
    }

    /// The registered names, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.builders.keys().map(String::as_str)
    }

    /// Builds the plug-in `name`. If there is none, the error blames the setting `key`.
    pub fn build(&self, key: &str, name: &str, settings: &mut Settings<'_>) -> Result<Arc<T>> {
        let Some(build) = self.builders.get(name) else {
            let cause = format!("unknown value `{name}`; {}", suggestion(name, self.names()));
            return Err(Error::setting(key, cause));
        };
        build(settings)
    }
}
