//! `summary.json`.

use std::path::{Path, PathBuf};

use macm_agents::credit::Rule;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Actions, Columns, Evaluation};

/// The result of a finished run.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// How often the run went back to a snapshot after a fault, or restarted a Python host.
    pub recoveries: usize,
    /// How often it was started again from its directory.
    #[serde(default)]
    pub resumes: usize,
    /// The steps after which its length was changed, and with that its schedules.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replanned_at: Vec<usize>,
    /// The vector instructions that were used.
    pub instructions: String,
    /// The edges of `influence.json`.
    pub edges: usize,
    /// Their agreement with the influences that the world declares, if they were learned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edge_f1: Option<f64>,
    /// The mean of each column of `progress.csv` over the last twentieth of the run.
    #[serde(deserialize_with = "columns")]
    pub training: Columns,
    /// The final test in full.
    pub test: Evaluation,
}

/// A path need not be valid text, and that must not cost a run its summary.
fn as_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// Reads columns in which `null` stands for NaN, as it does in JSON.
pub(crate) fn columns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Columns, D::Error> {
    if !deserializer.is_human_readable() {
        return Columns::deserialize(deserializer);
    }
    let columns = indexmap::IndexMap::<String, Option<f64>>::deserialize(deserializer)?;
    Ok(columns.into_iter().map(|(name, value)| (name, value.unwrap_or(f64::NAN))).collect())
}
