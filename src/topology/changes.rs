//! The `[[changes]]` tables: interventions on the world at given steps of a run.

use macm_causal::find;
use macm_envs::{Domain, Error, Hold, Result, Spec, VariableId, World};
use serde::{Deserialize, Serialize};

/// One number for all columns, or one for each.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a number, or a list of numbers")]
enum Numbers {
    One(f32),
    Each(Vec<f32>),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ChangeConfig {
    /// The change comes with the first iteration that starts after so many steps or more.
    #[serde(deserialize_with = "super::sections::count")]
    at: usize,
    variable: String,
    /// Without one, the variable is released.
    value: Option<Numbers>,
}

pub(super) struct Change {
    at: usize,
    variable: VariableId,
    value: Option<Vec<f32>>,
}

/// In the order of time.
#[derive(Default)]
pub(crate) struct Changes(Vec<Change>);

/// The value of each of so many `columns` of the `domain` called `name`, from one number or one for each.
pub(crate) fn fill(
    name: &str,
    domain: Domain,
    numbers: &[f32],
) -> std::result::Result<Vec<f32>, String> {
    match (numbers.iter().find(|&&number| !domain.contains(number)), domain) {
        (Some(number), Domain::Discrete { levels }) => {
            Err(format!("{name} takes whole numbers from 0 to {}, not {number}", levels - 1))
        }
        (Some(number), _) => Err(format!("{name} takes finite numbers, not {number}")),
        _ if numbers.len() == 1 => Ok(numbers.repeat(domain.width())),
        _ if numbers.len() == domain.width() => Ok(numbers.to_vec()),
        _ => Err(format!(
            "{name} takes {}, not {}",
            crate::figures::count(domain.width(), "number"),
            numbers.len()
        )),
    }
}

impl ChangeConfig {
    pub(super) fn resolve(&self, spec: &Spec) -> Result<Change> {
        let names: Vec<String> = spec.variables.iter().map(|own| own.name.clone()).collect();
        let variable = find("variable", &self.variable, &names)
            .map_err(|error| Error::setting("variable", error.cause))?;
        let value = self.value.as_ref().map(|value| {
            let numbers = match value {
                Numbers::One(number) => std::slice::from_ref(number),
                Numbers::Each(numbers) => numbers,
            };
            fill(&names[variable], spec.variables[variable].domain, numbers)
        });
        Ok(Change {
            at: self.at,
            variable,
            value: value.transpose().map_err(|cause| Error::setting("value", cause))?,
        })
    }
}

impl Changes {
    pub(super) fn new(mut changes: Vec<Change>) -> Self {
        changes.sort_by_key(|change| change.at);
        Self(changes)
    }

    /// The latest change of each variable in an iteration that starts after `env_steps`.
    fn in_force(&self, env_steps: usize) -> impl Iterator<Item = &Change> {
        let past = &self.0[..self.0.partition_point(|change| change.at <= env_steps)];
        let is_latest = move |&(at, change): &(usize, &Change)| {
            past[at + 1..].iter().all(|later| later.variable != change.variable)
        };
        past.iter().enumerate().filter(is_latest).map(|own| own.1)
    }

    /// What is held then.
    pub(crate) fn held(&self, env_steps: usize) -> Vec<Hold> {
        self.in_force(env_steps)
            .filter_map(|own| Some((own.variable, own.value.clone()?)))
            .collect()
    }

    /// Brings `world` up to date. Doing so twice makes no difference.
    pub(crate) fn apply(&self, world: &mut dyn World, env_steps: usize) -> Result<()> {
        self.in_force(env_steps)
            .try_for_each(|own| world.intervene(own.variable, own.value.as_deref()))
    }
}
