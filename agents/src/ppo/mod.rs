//! Proximal policy optimisation (Schulman and others), with separate policy and critic networks.

mod exploration;
mod loss;
mod trainer;

use std::{cell::RefCell, sync::Arc};

use fearless_simd::dispatch;
use macm_envs::{Key, Result, Settings, require, within};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    Algorithm, Cadence, Choice, Decisions, Method, Parameters, Shape, Tensor, Trainer, View,
    kernels::{Lane, Matrix, WIDTH, floats, level, log_softmax},
    network::{BLOCK, Network, Workspace},
    returns::default_gamma,
};

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The widths of the hidden layers of both networks.
    hidden: Vec<usize>,
    learning_rate: f32,
    /// Whether the learning rate falls linearly to zero over the run.
    anneal_learning_rate: bool,
    epochs: usize,
    minibatches: usize,

    /// This, `barrier` and `backward_sweep` are filled in from the kind of problem if left out.
    gamma: Option<f32>,
    lambda: f32,
    /// How far the probability ratio may move from 1 before it stops paying.
    clip: f32,
    /// The same for the value, in the critic's units.
    value_clip: Option<f32>,
    value_weight: f32,
    /// So many first updates train only the critic, which until then misses delayed effects.
    critic_warmup: usize,
    /// Whether the critic predicts in standard deviations of its targets.
    normalise_values: bool,
    /// The weight of the entropy bonus at the start, which moves linearly to `final_entropy`.
    entropy: f32,
    final_entropy: f32,
    /// The weight of the log barrier at the start, which falls linearly to zero.
    barrier: Option<f32>,
    /// The share of the run in which an episode's steps are learned from the last to the first.
    backward_sweep: Option<f32>,
    max_gradient_norm: f32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            hidden: vec![32],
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

    fn method(&self, shape: &Shape) -> Result<Arc<dyn Method>> {
        Ok(Arc::new(Ppo::new(self.clone(), shape.clone())?))
    }
}

// The parameters start with the scale of the critic's outputs, and the networks follow.
const VALUE_MEAN: usize = 0;
const VALUE_SPREAD: usize = 1;

/// Fewer rows than this are not worth handing to another thread.
const ROWS_PER_TASK: usize = 512;

struct Ppo {
    config: Config,
    shape: Shape,
    choices: usize,
    policy: Network,
    critic: Network,
}

/// Buffers that are reused by all agents on a thread, which keeps them in its cache.
#[derive(Default)]
struct Scratch {
    workspace: Workspace,
    /// A lane per choice.
    masks: Vec<Lane>,
    probabilities: Vec<Lane>,
    /// The samples of one block of a minibatch.
    samples: Vec<f32>,
}

thread_local! {
    /// No call into the thread pool may be made while this is borrowed.
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Copies the first columns of up to 16 rows, `stride` apart, into a lane each.
fn gather_columns(rows: &[f32], stride: usize, columns: &mut [Lane]) {
    for (place, row) in rows.chunks(stride).take(WIDTH).enumerate() {
        columns.iter_mut().zip(row).for_each(|(column, &value)| column.0[place] = value);
    }
}

impl Ppo {
    fn new(config: Config, shape: Shape) -> Result<Self> {
        let choices = shape.discrete_choices()?;
        let policy = Network::new(1, shape.policy_width, &config.hidden, choices);
        let critic = Network::new(policy.end(), shape.width, &config.hidden, 1);
        Ok(Self { config, shape, choices, policy, critic })
    }

    fn mask_width(&self) -> usize {
        if self.shape.is_masked { self.choices } else { 0 }
    }

    fn with_scratch<T>(&self, work: impl FnOnce(&mut Scratch) -> T) -> T {
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.masks.resize(self.mask_width(), Lane::default());
            scratch.probabilities.resize(self.choices, Lane::default());
            work(scratch)
        })
    }

    /// The inputs of `network` for the block that starts at row `first` of `rows`.
    fn block<'a>(
        &self,
        network: &Network,
        features: &'a [f32],
        first: usize,
        rows: usize,
    ) -> Matrix<'a> {
        let width = self.shape.width;
        Matrix::new(&features[first * width..], BLOCK.min(rows - first), network.inputs(), width)
    }
}

impl Method for Ppo {
    fn parameter_count(&self) -> usize {
        self.critic.end() * WIDTH
    }

    fn initial(&self, key: Key) -> Parameters {
        let mut parameters = Parameters::zeros(self.parameter_count());
        let values = parameters.values_mut();
        values[VALUE_SPREAD] = 1.0;
        self.policy.initialise(values, 0.01, key.purpose("policy"));
        // A critic that starts flat adds no noise of its own to the first advantages. Without
        // normalisation it has to reach large values, and takes the usual gain.
        let gain = if self.config.normalise_values { 0.01 } else { 1.0 };
        self.critic.initialise(values, gain, key.purpose("critic"));
        parameters
    }

    fn act(&self, parameters: &Parameters, view: View<'_>, choice: Choice<'_>, out: Decisions<'_>) {
        let choices = self.choices;
        self.with_scratch(|Scratch { workspace, masks, probabilities, .. }| {
            for block in (0..view.rows).step_by(BLOCK) {
                let inputs = self.block(&self.policy, view.features, block, view.rows);
                let logits = self.policy.forward(parameters.lanes(), inputs, workspace);
                for (first, logits) in (block..).step_by(WIDTH).zip(logits.chunks_mut(choices)) {
                    gather_columns(&view.masks[first * masks.len()..], choices, masks);
                    dispatch!(level(), simd => log_softmax(simd, logits, masks, probabilities));
                    let rows = out.probabilities[first * choices..].chunks_exact_mut(choices);
                    for (place, row) in rows.take(WIDTH).enumerate() {
                        row.iter_mut()
                            .zip(&*probabilities)
                            .for_each(|(p, lane)| *p = lane.0[place]);
                        out.actions[first + place] = choice.pick(first + place, row) as f32;
                    }
                }
            }
        });
    }

    fn values(&self, parameters: &Parameters, rows: usize, features: &[f32]) -> Vec<f32> {
        let (mean, spread) = (parameters.values()[VALUE_MEAN], parameters.values()[VALUE_SPREAD]);
        let mut values = vec![0.0; rows];
        let blocks = values.par_chunks_mut(BLOCK).enumerate().with_min_len(ROWS_PER_TASK / BLOCK);
        blocks.for_each(|(block, values)| {
            let inputs = self.block(&self.critic, features, block * BLOCK, rows);
            self.with_scratch(|scratch| {
                let outputs =
                    self.critic.forward(parameters.lanes(), inputs, &mut scratch.workspace);
                values
                    .iter_mut()
                    .zip(floats(outputs))
                    .for_each(|(value, y)| *value = mean + spread * y);
            });
        });
        values
    }

    fn discounting(&self) -> (f32, f32) {
        (self.config.gamma.unwrap_or(1.0), self.config.lambda)
    }

    fn trainer(self: Arc<Self>) -> Box<dyn Trainer> {
        Box::new(trainer::PpoTrainer::new(self))
    }

    fn export(&self, parameters: &Parameters) -> Vec<Tensor> {
        let values = parameters.values();
        let scale =
            Tensor { name: "critic.scale".into(), shape: vec![2], values: values[..2].to_vec() };
        [self.policy.export("policy", values), self.critic.export("critic", values), vec![scale]]
            .concat()
    }

    fn import(&self, tensors: &[Tensor]) -> Result<Parameters> {
        let mut parameters = Parameters::zeros(self.parameter_count());
        let values = parameters.values_mut();
        self.policy.import("policy", tensors, values)?;
        self.critic.import("critic", tensors, values)?;
        values[..2].copy_from_slice(Tensor::find(tensors, "critic.scale", &[2])?);
        Ok(parameters)
    }
}
