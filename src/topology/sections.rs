//! The tables of a topology that belong to no plug-in.

use indexmap::IndexMap;
use macm_envs::{Result, require, within};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use toml::Table;

use crate::{Actions, evaluation::MAX_EPISODES};

/// The version of the topology format.
pub(super) const VERSION: u64 = 1;
pub(crate) const MAX_SHARDS: usize = 1024;
/// The tables of a [`Document`].
pub(crate) const SECTIONS: [&str; 9] =
    ["env", "learner", "groups", "merger", "model", "sharing", "run", "eval", "placement"];

/// The whole file, before its tables are read.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Document {
    pub(super) version: Option<u64>,
    pub(super) env: Table,
    pub(super) learner: Table,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub(super) groups: IndexMap<String, Group>,
    pub(super) merger: Table,
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub(super) model: Table,
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub(super) sharing: Table,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) changes: Vec<Table>,
    pub(super) run: Table,
    pub(super) eval: Table,
    /// The actors to pin to each node, by names in which `*` and `?` are wildcards.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub(super) placement: IndexMap<String, Vec<String>>,
}

/// Agents with a learner of their own.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Group {
    /// Names, in which `*` and `?` are wildcards.
    pub(super) agents: Vec<String>,
    #[serde(default)]
    pub(super) learner: Table,
}

/// Whether the agents of a group each have their own parameters.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Ownership {
    Private,
    Shared,
}

/// The `[model]` table.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ModelConfig {
    /// The steps that each agent keeps for its causal model. Zero turns the models off.
    pub(crate) rows: Option<usize>,
}

impl ModelConfig {
    pub(super) fn check(&self) -> Result<()> {
        let is_possible = |rows: usize| rows == 0 || (512..=1 << 20).contains(&rows);
        require(self.rows.is_none_or(is_possible), "rows", "must be 0, or from 512 to 1048576")
    }
}

/// The `[run]` table.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RunConfig {
    /// Joint steps of all replicas together, rounded up to whole rollouts.
    #[serde(deserialize_with = "count")]
    pub(crate) steps: usize,
    pub(crate) seed: u64,
    pub(crate) replicas: usize,
    /// The steps of each replica between two updates.
    pub(crate) rollout: usize,
    /// Into how many batches the replicas are split. By default it follows the nodes and threads.
    pub(crate) shards: Option<usize>,
    /// Into how many regions each batch is cut. By default it follows the nodes.
    pub(crate) regions: Option<usize>,
    /// The least time between snapshots, each of which becomes a checkpoint.
    pub(crate) snapshot_seconds: f64,
}

impl Default for RunConfig {
    fn default() -> Self {
        Self {
            steps: 200_000,
            seed: 0,
            replicas: 16,
            rollout: 32,
            shards: None,
            regions: None,
            snapshot_seconds: 30.0,
        }
    }
}

/// A whole number, which may be written as people write budgets, such as 3e6.
pub(super) fn count<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<usize, D::Error> {
    match f64::deserialize(deserializer)? {
        number if (1.0..=1e15).contains(&number) && number.fract() == 0.0 => Ok(number as usize),
        number => Err(D::Error::custom(format!(
            "must be a positive whole number up to 1e15, not {number:?}"
        ))),
    }
}

impl RunConfig {
    pub(super) fn check(&self) -> Result<()> {
        for (key, count) in [("replicas", self.replicas), ("rollout", self.rollout)] {
            require(count > 0, key, "must be at least 1")?;
        }
        within("shards", self.shards.unwrap_or(1), 1..=self.replicas.min(MAX_SHARDS))?;
        within("snapshot_seconds", self.snapshot_seconds, 0.0..=1e9)
    }

    pub(crate) fn steps_per_iteration(&self) -> usize {
        self.replicas.saturating_mul(self.rollout)
    }

    pub(crate) fn iterations(&self) -> usize {
        self.steps.div_ceil(self.steps_per_iteration())
    }

    /// The steps, rounded up to whole iterations.
    pub(crate) fn planned_steps(&self) -> usize {
        self.iterations().saturating_mul(self.steps_per_iteration())
    }
}

/// The `[eval]` table.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct EvalConfig {
    /// Zero stands for the default, which falls as the team grows, since large teams vary less.
    pub(crate) episodes: usize,
    /// How many times in the run the team is tested. The last is at the end.
    pub(crate) points: usize,
    pub(crate) actions: Actions,
    pub(crate) baselines: bool,
}

impl Default for EvalConfig {
    fn default() -> Self {
        Self { episodes: 0, points: 10, actions: Actions::Greedy, baselines: true }
    }
}

impl EvalConfig {
    pub(super) fn resolve(&mut self, agents: usize) -> Result<()> {
        if self.episodes == 0 {
            self.episodes = (4096 / agents).clamp(8, 256);
        }
        within("episodes", self.episodes, 2..=MAX_EPISODES)?;
        within("points", self.points, 1..=100_000)
    }
}
