//! `summary.json`.

use std::path::{Path, PathBuf};

use macm_agents::credit::Rule;
use serde::{Serialize, Serializer};

use crate::{Actions, Columns, Evaluation};

/// The result of a finished run.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// The version of the run directory's format.
    pub format_version: u32,
    /// Where the run was written.
    #[serde(serialize_with = "as_text")]
    pub directory: PathBuf,
    /// The topology's file name, without its extension.
    pub name: String,
    /// The `env.name`.
    pub world: String,
    /// How many agents there were.
    pub agents: usize,
    /// The learner, or that of the first group if they differ.
    pub algorithm: String,
    /// Its credit rule.
    pub credit: Rule,
    /// The run's seed.
    pub seed: u64,
    /// Joint steps of all replicas together.
    pub env_steps: usize,
    /// The time that training took, with the tests during it.
    pub wall_seconds: f64,
    /// The mean return of the final team in the test episodes.
    pub final_return: f64,
    /// How the team acted in them.
    pub actions: Actions,
    /// A hash of all learned parameters.
    pub fingerprint: String,
    /// How often the run went back to a snapshot.
    pub recoveries: usize,
    /// The vector instructions that were used.
    pub instructions: String,
    /// The edges of `influence.json`.
    pub edges: usize,
    /// Their agreement with the influences that the world declares, if they were learned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edge_f1: Option<f64>,
    /// The mean of each column of `progress.csv` over the last twentieth of the run.
    pub training: Columns,
    /// The final test in full.
    pub test: Evaluation,
}

/// A path need not be valid text, and that must not cost a run its summary.
fn as_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
