//! The user's own PettingZoo or Gymnasium environment.

use std::{
    collections::BTreeMap,
    path::{Component, Path},
    sync::Arc,
};

use macm_envs::{
    Background, Batch, Environment, MAX_HORIZON, Problem, Result, Settings, Spec, World, require,
    within,
};
use serde::{Deserialize, Serialize};

use super::{Hosts, Venue, process::modules, world::HostedWorld};

/// Nothing is known of the scale of the observations, nor of how far ahead a critic must see.
const DEFAULTS: &str = "
run = { steps = 1_000_000, replicas = 32, rollout = 64 }
eval = { episodes = 100, actions = 'sampled' }

[learner.ppo]
hidden = [64, 64]
normalise_observations = true
learning_rate = 0.002
epochs = 8
lambda = 0.9
clip = 0.2
barrier = 0.02
";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// `module:function`.
    make: String,
    #[serde(default)]
    args: toml::Table,
    /// Where modules are looked for first. By default, beside the topology.
    folder: Option<String>,
    /// What the run keeps of that folder. This and the next four are found out if they are left out.
    files: Option<Vec<String>>,
    copied_reward: Option<bool>,
    /// Whether critics see the global state.
    state: Option<bool>,
    /// Whether infos hold action masks.
    info_masks: Option<bool>,
    info: Option<Vec<String>>,
    /// Names for columns of the flattened observations.
    #[serde(default)]
    variables: BTreeMap<String, toml::Value>,
    #[serde(default)]
    shared: Vec<String>,
    #[serde(default = "default_horizon")]
    horizon: usize,
    replicas_per_process: Option<usize>,
}

fn default_horizon() -> usize {
    10_000
}

struct PettingZoo {
    venue: Arc<Venue>,
    config: Config,
}

pub(super) fn build(settings: &mut Settings<'_>) -> Result<Arc<dyn Environment>> {
    let modules =
        modules!("description", "serving", "layouts", "naming", "making", "probing", "pettingzoo");
    let (mut hosts, config): (_, Config) = (Hosts::new(settings, modules)?, settings.read()?);
    let is_named = config
        .make
        .split_once(':')
        .is_some_and(|(module, name)| !module.is_empty() && !name.is_empty());
    require(
        is_named,
        "make",
        "must be `module:function`, as in \"mpe2.simple_spread_v4:parallel_env\"",
    )?;
    within("horizon", config.horizon, 1..=MAX_HORIZON)?;
    let capacity = config.replicas_per_process.unwrap_or(usize::MAX);
    require(capacity > 0, "replicas_per_process", "must be at least 1")?;
    let folder = settings.locate("folder", config.folder.as_deref().unwrap_or("."))?;
    require(folder.is_dir(), "folder", format!("{} is not a folder", folder.display()))?;

    hosts.folder = Some(folder.clone());
    let description = hosts.describe("make", &config)?;
    let mut config = description.complete(&config)?;
    let files = config.files.as_deref().unwrap_or_default();
    for name in files {
        let is_inside =
            Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        require(is_inside, "files", format!("{name} must be a path within the folder"))?;
        settings.keep_file("files", &folder.join(name), name)?;
    }
    config.folder = Some(if files.is_empty() { "." } else { Settings::KEPT }.into());
    settings.keep(&config)?;
    Ok(Arc::new(PettingZoo { venue: Venue::new(hosts, description, capacity, DEFAULTS)?, config }))
}

impl Problem for PettingZoo {
    fn spec(&self) -> &Spec {
        &self.venue.spec
    }

    fn background(&self) -> &Background {
        &self.venue.background
    }
}

impl Environment for PettingZoo {
    fn problem(&self) -> &dyn Problem {
        self
    }

    fn open(&self, batch: Batch) -> Result<Box<dyn World>> {
        HostedWorld::open(self.venue.clone(), &self.config, batch)
    }

    fn can_regroup(&self) -> bool {
        true
    }
}
