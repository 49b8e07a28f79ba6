//! Proximal policy optimisation (Schulman and others), with separate policy and critic networks.
//!
//! A policy with memory passes its features through a GRU, and its network sees both them and the result.
//! The critic sees the memory among its features, and does not train it.

mod config;
mod distribution;
mod exploration;
mod loss;
mod minibatch;
mod trainer;

use std::{cell::RefCell, sync::Arc};

pub(crate) use config::build;
use macm_envs::{Key, Result};
use rayon::prelude::*;

use self::{config::Config, distribution::Distribution};
use crate::{
    Choice, Decisions, Method, Parameters, Shape, Tensor, Trainer, View,
    gru::{Gru, Step},
    kernels::{Lane, Matrix, WIDTH, floats},
    layout::Place,
    network::{BLOCK, Network, Workspace},
    normaliser::Normaliser,
};

// The parameters start with the scale of the critic's outputs, and the networks follow.
const VALUE_MEAN: usize = 0;
const VALUE_SPREAD: usize = 1;

/// Fewer rows than this are not worth handing to another thread.
const ROWS_PER_TASK: usize = 512;

struct Ppo {
    config: Config,
    shape: Shape,
    distribution: Distribution,
    policy: Network,
    gru: Option<Gru>,
    /// The lane at which the critic's parameters start, and the one after all.
    critic_start: usize,
    end: usize,
    critic: Network,
    normaliser: Option<Normaliser>,
}

/// Buffers that are reused by all agents on a thread, which keeps them in its cache.
#[derive(Default)]
struct Scratch {
    workspace: Workspace,
    /// For 16 rows, a lane per number of each.
    masks: Vec<Lane>,
    actions: Vec<Lane>,
    odds: Vec<Lane>,
    /// The rows of one block.
    samples: Vec<f32>,
    steps: Vec<Step>,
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
        let (next, Shape { policy_width, width, memory, .. }) = (&mut 1, shape.clone());
        let distribution = Distribution::of(&shape.action)?;
        let policy =
            Network::new(next, policy_width + memory, &config.hidden, shape.action.odds_width());
        let (gru, critic_start) =
            ((memory > 0).then(|| Gru::new(next, policy_width, memory)), *next);
        let critic = Network::new(next, width, &config.hidden, 1);
        let normaliser =
            config.normalise_observations.then(|| Normaliser::new(next, width - memory));
        Ok(Self {
            config,
            shape,
            distribution,
            policy,
            gru,
            critic_start,
            end: *next,
            critic,
            normaliser,
        })
    }

    fn with_scratch<T>(&self, work: impl FnOnce(&mut Scratch) -> T) -> T {
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.masks.resize(self.shape.mask_width(), Lane::default());
            scratch.actions.resize(self.shape.action.width(), Lane::default());
            scratch.odds.resize(self.shape.action.odds_width(), Lane::default());
            scratch.steps.resize_with(scratch.steps.len().max(1), Step::default);
            work(scratch)
        })
    }

    /// The `rows` of `features` from `first` on as the networks take them, in `buffer` if they are changed.
    fn block<'a>(
        &self,
        parameters: &Parameters,
        features: &'a [f32],
        (first, rows): (usize, usize),
        buffer: &'a mut Vec<f32>,
    ) -> &'a [f32] {
        let width = self.shape.width;
        let features = &features[first * width..][..rows * width];
        let Some(normaliser) = &self.normaliser else { return features };
        features.clone_into(buffer);
        buffer.chunks_mut(width.max(1)).for_each(|row| normaliser.apply(parameters.values(), row));
        buffer
    }

    /// The policy's features and its memory in a `row`.
    fn split<'a>(&self, row: &'a [f32]) -> (&'a [f32], &'a [f32]) {
        let Shape { policy_width, width, memory, .. } = self.shape;
        (&row[..policy_width], &row[width - memory..width])
    }

    fn places(&self) -> impl Iterator<Item = Place> {
        let scale = vec![Place::vector("critic.scale".into(), 2, |at| at)];
        [self.policy.places("policy"), self.critic.places("critic"), scale]
            .into_iter()
            .chain(self.gru.iter().map(|gru| gru.places("memory")))
            .chain(self.normaliser.iter().map(|normaliser| normaliser.places("features")))
            .flatten()
    }
}

impl Method for Ppo {
    fn parameter_count(&self) -> usize {
        self.end * WIDTH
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
        self.gru.iter().for_each(|gru| gru.initialise(values, key.purpose("memory")));
        if let Some(normaliser) = &self.normaliser {
            normaliser.initialise(values);
            self.critic.offset(values, key.purpose("biases"));
        }
        parameters
    }

    fn act(&self, parameters: &Parameters, view: View<'_>, choice: Choice<'_>, out: Decisions<'_>) {
        let Shape { policy_width, width, memory, ref action, .. } = self.shape;
        let (action_width, odds_width) = (action.width(), action.odds_width());
        self.with_scratch(|Scratch { workspace, masks, odds, samples, steps, .. }| {
            for block in (0..view.rows).step_by(BLOCK) {
                let rows = BLOCK.min(view.rows - block);
                let features = self.block(parameters, view.features, (block, rows), samples);
                let mut inputs = Matrix::new(features, rows, policy_width, width);
                if let Some(gru) = &self.gru {
                    let pairs = features.chunks_exact(width).map(|row| self.split(row));
                    gru.forward(parameters.lanes(), pairs, &mut steps[0]);
                    let kept = out.memory[block * memory..].chunks_exact_mut(memory);
                    kept.zip(gru.after(&steps[0]))
                        .for_each(|(kept, new)| kept.copy_from_slice(new));
                    inputs = gru.joined(&steps[0]);
                }
                let outputs = self.policy.forward(parameters.lanes(), inputs, workspace);
                for (first, outputs) in (block..).step_by(WIDTH).zip(outputs.chunks_mut(odds_width))
                {
                    gather_columns(&view.masks[first * masks.len()..], masks.len().max(1), masks);
                    self.distribution.odds(outputs, masks, odds);
                    let rows = out.probabilities[first * odds_width..].chunks_exact_mut(odds_width);
                    let actions =
                        out.actions[first * action_width..].chunks_exact_mut(action_width);
                    for (place, (row, action)) in rows.zip(actions).take(WIDTH).enumerate() {
                        row.iter_mut().zip(&*odds).for_each(|(own, lane)| *own = lane.0[place]);
                        self.distribution.draw(row, choice.stream(first + place), action);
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
            self.with_scratch(|Scratch { workspace, samples, .. }| {
                let (rows, width) = (values.len(), self.shape.width);
                let features = self.block(parameters, features, (block * BLOCK, rows), samples);
                let inputs = Matrix::new(features, rows, width, width);
                let outputs = self.critic.forward(parameters.lanes(), inputs, workspace);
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
        self.places().map(|place| place.export(parameters.values())).collect()
    }

    fn import(&self, tensors: &[Tensor]) -> Result<Parameters> {
        let mut parameters = Parameters::zeros(self.parameter_count());
        self.places().try_for_each(|place| place.import(tensors, parameters.values_mut()))?;
        Ok(parameters)
    }
}
