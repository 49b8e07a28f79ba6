//! PPO's settings.

use std::sync::Arc;

use macm_envs::{Result, Settings, require, within};
use serde::{Deserialize, Serialize};

use super::{Ppo, exploration};
use crate::{Algorithm, Cadence, Method, Shape, returns::default_gamma};

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    /// The widths of the hidden layers of both networks.
    pub(super) hidden: Vec<usize>,
    /// The width of the policy's GRU, or zero for none.
    pub(super) memory: usize,
    /// Whether features are standardised by their running moments.
    pub(super) normalise_observations: bool,
    pub(super) learning_rate: f32,
    /// Whether the learning rate falls linearly to zero over the run.
    pub(super) anneal_learning_rate: bool,
    pub(super) epochs: usize,
    pub(super) minibatches: usize,
    /// This, `barrier` and `backward_sweep` are filled in from the kind of problem if left out.
    pub(super) gamma: Option<f32>,
    pub(super) lambda: f32,
    /// How far the probability ratio may move from 1 before it stops paying.
    pub(super) clip: f32,
    /// The same for the value, in the critic's units.
    pub(super) value_clip: Option<f32>,
    pub(super) value_weight: f32,
    /// So many first updates train only the critic, which until then misses delayed effects.
    pub(super) critic_warmup: usize,
    /// Whether the critic predicts in standard deviations of its targets.
    pub(super) normalise_values: bool,
    /// The weight of the entropy bonus at the start, which moves linearly to `final_entropy`.
    pub(super) entropy: f32,
    pub(super) final_entropy: f32,
    /// The weight of the log barrier at the start, which falls linearly to zero.
    pub(super) barrier: Option<f32>,
    /// The share of the run in which an episode's steps are learned from the last to the first.
    pub(super) backward_sweep: Option<f32>,
    pub(super) max_gradient_norm: f32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            hidden: vec![32],
            memory: 0,
            normalise_observations: false,
            learning_rate: 1e-2,
            anneal_learning_rate: true,
            epochs: 4,
            minibatches: 4,
            gamma: None,
            lambda: 0.5,
            clip: 0.4,
            value_clip: None,
            value_weight: 0.5,
            critic_warmup: 2,
            normalise_values: true,
            entropy: 0.01,
            final_entropy: 0.0,
            barrier: None,
            backward_sweep: None,
            max_gradient_norm: 0.5,
        }
    }
}

pub(crate) fn build(settings: &mut Settings<'_>) -> Result<Arc<dyn Algorithm>> {
    let (mut config, spec): (Config, _) = (settings.read()?, settings.spec()?);
    let (barrier, backward_sweep) = exploration::defaults(spec);
    within("gamma", *config.gamma.get_or_insert(default_gamma(spec)), 0.0..=1.0)?;
    within("barrier", *config.barrier.get_or_insert(barrier), 0.0..=100.0)?;
    within("backward_sweep", *config.backward_sweep.get_or_insert(backward_sweep), 0.0..=1.0)?;
    settings.keep(&config)?;
    require((1..=16).contains(&config.hidden.len()), "hidden", "must list from 1 to 16 layers")?;
    config.hidden.iter().try_for_each(|&width| within("hidden", width, 1..=4096))?;
    within("memory", config.memory, 0..=1024)?;
    within("learning_rate", config.learning_rate, 0.0..=1.0)?;
    within("epochs", config.epochs, 1..=1000)?;
    within("minibatches", config.minibatches, 1..=100_000)?;
    within("lambda", config.lambda, 0.0..=1.0)?;
    within("clip", config.clip, 1e-3..=100.0)?;
    within("value_clip", config.value_clip.unwrap_or(1.0), 1e-3..=1e9)?;
    within("value_weight", config.value_weight, 0.0..=1000.0)?;
    within("entropy", config.entropy, 0.0..=100.0)?;
    within("final_entropy", config.final_entropy, 0.0..=100.0)?;
    within("max_gradient_norm", config.max_gradient_norm, 1e-6..=1e9)?;
    Ok(Arc::new(config))
}

impl Algorithm for Config {
    fn cadence(&self) -> Cadence {
        Cadence::EveryRollout
    }

    fn memory(&self) -> usize {
        self.memory
    }

    fn method(&self, shape: &Shape) -> Result<Arc<dyn Method>> {
        Ok(Arc::new(Ppo::new(self.clone(), shape.clone())?))
    }
}
