//! `status.json`: how a run is doing now, or how it ended. The metrics are made from it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Columns, digest::Digest};

/// The order is that of the values of `macm_run_state`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum State {
    /// For workers.
    #[default]
    Waiting,
    Running,
    Stopped,
    /// Never stored: a monitor finds that a waiting or running run has no process.
    Killed,
    Failed,
    Finished,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct NodeStatus {
    /// Unique among the run's nodes.
    pub(crate) name: String,
    pub(crate) threads: usize,
    pub(crate) actors: usize,
    pub(crate) busy_seconds: f64,
    /// From the coordinator.
    pub(crate) round_trip_seconds: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub(crate) format_version: u32,
    /// The topology's.
    pub(crate) name: String,
    pub(crate) state: State,
    /// Why it failed.
    pub(crate) error: Option<String>,
    pub(crate) agents: usize,
    pub(crate) env_steps: usize,
    pub(crate) planned_env_steps: usize,
    pub(crate) checkpoint_env_steps: usize,
    /// The most that it has ever reached. A resumed run counts no step twice.
    pub(crate) counted_env_steps: usize,
    pub(crate) steps_per_second: f64,
    pub(crate) wall_seconds: f64,
    /// The returns to a snapshot, by the kind of fault.
    pub(crate) faults: BTreeMap<String, usize>,
    pub(crate) resumes: usize,
    /// The steps after which the planned length was changed.
    pub(crate) replanned_at: Vec<usize>,
    /// The latest row of `progress.csv`.
    #[serde(deserialize_with = "super::columns")]
    pub(crate) progress: Columns,
    pub(crate) test_return: Option<f64>,
    pub(crate) edge_changes: u64,
    pub(crate) influence: Digest,
    /// The merged model's edges between agents, and the subscriptions, from the owner to the listener.
    pub(crate) model: Digest,
    pub(crate) listening: Digest,
    pub(crate) model_edge_changes: u64,
    /// How often an agent has found a mechanism changed.
    pub(crate) mechanism_changes: u64,
    /// The names of the digests' blocks.
    pub(crate) blocks: Vec<String>,
    /// The values of shared variables that have crossed a border or reached a subscriber, by quantity.
    pub(crate) shared_values: BTreeMap<String, u64>,
    /// What nodes have sent one another, by kind of message.
    pub(crate) bytes: BTreeMap<String, u64>,
    /// The nodes of the latest epoch.
    pub(crate) nodes: Vec<NodeStatus>,
}

impl Status {
    pub(crate) fn recoveries(&self) -> usize {
        self.faults.values().sum()
    }
}
