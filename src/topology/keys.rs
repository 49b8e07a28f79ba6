//! A topology as a flat list of dotted keys, by which two can be compared.

use indexmap::IndexMap;
use toml::{Table, Value};

pub(crate) type Keys = IndexMap<String, Value>;

/// The keys that change how a run is carried out, but not what it learns.
pub(crate) const LAYOUT_KEYS: [&str; 6] =
    ["run.shards", "run.regions", "run.snapshot_seconds", "placement", "env.python", "env.timeout"];

/// Whether `key` is `outer`, or lies inside it.
pub(crate) fn is_within(key: &str, outer: &str) -> bool {
    key.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

pub(crate) fn flatten(table: Table) -> Keys {
    let mut keys = Keys::new();
    for (name, value) in table {
        match value {
            Value::Table(inner) => keys.extend(
                flatten(inner).into_iter().map(|(key, value)| (format!("{name}.{key}"), value)),
            ),
            value => _ = keys.insert(name, value),
        }
    }
    keys
}

/// The keys of a resolved topology that bear on its result. Text that is not TOML has none.
pub(crate) fn essence(resolved: &str) -> Keys {
    let mut keys = flatten(resolved.parse().unwrap_or_default());
    keys.retain(|key, _| !LAYOUT_KEYS.iter().any(|layout| is_within(key, layout)));
    keys
}

/// The first of `old`'s keys, the length of the run aside, that `new` does not have alike.
pub(crate) fn first_change<'a>(old: &'a Keys, new: &Keys) -> Option<&'a str> {
    let changed =
        old.iter().find(|&(key, value)| key != "run.steps" && new.get(key) != Some(value));
    changed.map(|(key, _)| key.as_str())
}
