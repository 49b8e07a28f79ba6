//! PPO's update: some epochs of shuffled minibatches, each spread over the compute threads.

use std::sync::Arc;

use fearless_simd::dispatch;
use macm_envs::{Key, Result, codec};
use prefetch_index::prefetch_index;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    Ppo, ROWS_PER_TASK, Scratch, VALUE_MEAN, VALUE_SPREAD,
    exploration::Barrier,
    gather_columns,
    loss::{Loss, MEASURES, Sums, field},
};
use crate::{
    Diagnostics, Lesson, Method, Parameters, Trainer,
    adam::Adam,
    kernels::{Lane, Matrix, WIDTH, add_rows, level, zeros},
    network::BLOCK,
    returns::moments,
};

const SNAPSHOT_VERSION: u8 = 1;

/// The most parts into which a minibatch is split. The split depends on the minibatch's size alone
/// and the parts are summed in order, so the number of threads cannot change the result.
const MAX_PARTS: usize = 32;

/// While the policy stands still, the data cannot go stale, so the critic takes more passes.
const WARMUP_EPOCHS_FACTOR: usize = 3;

/// The least weight of a rollout in the running scale of the critic's targets.
const SCALE_RATE: f32 = 0.2;

#[derive(Serialize, Deserialize)]
struct State {
    adam: Adam,
    updates: usize,
}

pub(super) struct PpoTrainer {
    ppo: Arc<Ppo>,
    state: State,
}

/// All samples of an update. Each is one row of features, masks and fields, so that a shuffled
/// minibatch touches few cache lines.
struct Samples {
    rows: Vec<f32>,
    stride: usize,
    /// The credit again, compactly, for each minibatch's normalisation.
    credit: Vec<f32>,
}

impl Samples {
    fn new(ppo: &Ppo, parameters: &Parameters, lessons: &[Lesson], progress: f32) -> Self {
        let (width, mask_width) = (ppo.shape.width, ppo.mask_width());
        let (stride, count) = (width + mask_width + field::COUNT, lessons[0].credit.len());
        let (mean, spread) = (parameters.values()[VALUE_MEAN], parameters.values()[VALUE_SPREAD]);
        let barrier = Barrier::new(&ppo.config, &ppo.shape, progress);
        let mut rows = vec![0.0; lessons.len() * count * stride];
        rows.par_chunks_mut(count * stride).zip(lessons).for_each(|(rows, lesson)| {
            let Lesson { experience, values, advantages, credit } = lesson;
            rows.par_chunks_mut(stride).enumerate().with_min_len(4 * ROWS_PER_TASK).for_each(
                |(at, row)| {
                    let (features, rest) = row.split_at_mut(width);
                    let (masks, fields) = rest.split_at_mut(mask_width);
                    features.copy_from_slice(&experience.features[at * width..][..width]);
                    masks.copy_from_slice(&experience.masks[at * mask_width..][..mask_width]);
                    let action = experience.actions[at];
                    fields[field::ACTION] = action;
                    fields[field::OLD_LOG_PROBABILITY] =
                        experience.probabilities[at * ppo.choices + action as usize].ln();
                    fields[field::CREDIT] = credit[at];
                    fields[field::OLD_VALUE] = (values[at] - mean) / spread;
                    fields[field::TARGET] = (values[at] + advantages[at] - mean) / spread;
                    fields[field::PRESENT] = 1.0;
                    fields[field::BARRIER] = barrier.weight(experience.ages[at]);
                },
            );
        });
        let credit = lessons.iter().flat_map(|lesson| lesson.credit.iter().copied()).collect();
        Self { rows, stride, credit }
    }
}

/// A random split of the samples into minibatches of nearly equal size. Order within a minibatch
/// does not matter to its gradient, so each is ascending, which memory serves much faster.
fn split(samples: usize, minibatches: usize, key: Key) -> Vec<Vec<u32>> {
    let mut labels: Vec<u32> = (0..minibatches as u32).cycle().take(samples).collect();
    labels.shuffle(&mut key.stream());
    let mut split: Vec<_> =
        (0..minibatches).map(|_| Vec::with_capacity(samples.div_ceil(minibatches))).collect();
    (0..).zip(labels).for_each(|(sample, label)| split[label as usize].push(sample));
    split
}

/// One minibatch's problem.
struct Minibatch<'a> {
    ppo: &'a Ppo,
    parameters: &'a [Lane],
    transposed: [Vec<Vec<Lane>>; 2],
    samples: &'a Samples,
    loss: Loss,
}

impl<'a> Minibatch<'a> {
    fn new(
        ppo: &'a Ppo,
        parameters: &'a [Lane],
        samples: &'a Samples,
        chosen: &[u32],
        progress: f32,
    ) -> Self {
        let (credit_mean, variance) = moments(chosen.iter().map(|&at| samples.credit[at as usize]));
        let loss = Loss {
            clip: ppo.config.clip,
            value_clip: ppo.config.value_clip.unwrap_or(f32::INFINITY),
            value_weight: ppo.config.value_weight,
            entropy: ppo.config.entropy
                + (ppo.config.final_entropy - ppo.config.entropy) * progress,

            credit_mean,
            credit_factor: (variance.sqrt() + 1e-8).recip(),
            share: (chosen.len() as f32).recip(),
        };
        let transposed = [&ppo.policy, &ppo.critic].map(|network| network.transpose(parameters));
        Self { ppo, parameters, transposed, samples, loss }
    }

    /// Sets `gradient` to the share that the `chosen` samples have in the loss's gradient.
    fn part(&self, chosen: &[u32], gradient: &mut [Lane], sums: &mut Sums) {
        let Self { ppo, parameters, loss, samples: Samples { rows, stride, .. }, .. } = *self;
        gradient.fill(Lane::default());
        ppo.with_scratch(|Scratch { workspace, masks, probabilities, samples }| {
            let mut upcoming = chosen.chunks(BLOCK).skip(1);
for block in chosen.chunks(BLOCK) {
                samples.clear();
                for &at in block {
                    samples.extend_from_slice(&rows[at as usize * stride..][..*stride]);
                }
                // The next block's rows arrive from memory while this one is computed.
for start in upcoming.next().unwrap_or_default().iter().map(|&at| at as usize * stride) {
  (start..start + stride + WIDTH - 1).step_by(WIDTH).for_each(|at| prefetch_index(rows, at));
}
let groups = || samples.chunks(WIDTH * stride);
                let mut fields = [[Lane::default(); field::COUNT]; BLOCK / WIDTH];
                for (group, fields) in groups().zip(&mut fields) {
                    gather_columns(&group[stride - field::COUNT..], *stride, fields);
                }

                let inputs = Matrix::new(samples, block.len(), ppo.policy.inputs(), *stride);
                let logits = ppo.policy.forward(parameters, inputs, workspace);
                for ((logits, fields), group) in logits.chunks_mut(ppo.choices).zip(&fields).zip(groups()) {
                    if !masks.is_empty() {
                        gather_columns(&group[ppo.shape.width..], *stride, masks);
                    }
                    dispatch!(level(), simd => loss.policy(simd, fields, masks, logits, probabilities, sums));
                }
                ppo.policy.backward(parameters, &self.transposed[0], inputs, workspace, gradient);

                let inputs = Matrix::new(samples, block.len(), ppo.critic.inputs(), *stride);
                for (values, fields) in ppo.critic.forward(parameters, inputs, workspace).iter_mut().zip(&fields) {
                    dispatch!(level(), simd => loss.value(simd, fields, values, sums));
                }
                ppo.critic.backward(parameters, &self.transposed[1], inputs, workspace, gradient);
            }
        });
    }
}

impl PpoTrainer {
    pub(super) fn new(ppo: Arc<Ppo>) -> Self {
        Self { state: State { adam: Adam::new(ppo.parameter_count() / WIDTH), updates: 0 }, ppo }
    }

    /// Moves the critic's scale towards that of its targets without changing its predictions
    /// (Pop-Art, van Hasselt and others), so that rewards of any size are learned alike.
    fn rescale_critic(&self, parameters: &mut Parameters, (mean, variance): (f32, f32)) {
        let rate = SCALE_RATE.max(((self.state.updates + 1) as f32).recip());
        let scale = parameters.values_mut();
        let (old_mean, old_spread) = (scale[VALUE_MEAN], scale[VALUE_SPREAD]);
        let drift = mean - old_mean;
        let mixed = (1.0 - rate) * (old_spread.powi(2) + rate * drift * drift) + rate * variance;
        let (mean, spread) =
            (old_mean + rate * drift, mixed.sqrt().max(1e-3 * old_spread).max(1e-6));
        (scale[VALUE_MEAN], scale[VALUE_SPREAD]) = (mean, spread);
        // The untrained critic's predictions are not worth keeping.
        if self.state.updates > 0 {
            let (factor, shift) = (old_spread / spread, (old_mean - mean) / spread);
            self.ppo.critic.transform_outputs(parameters.lanes_mut(), factor, shift);
        }
    }
}

impl Trainer for PpoTrainer {
    fn learn(
        &mut self,
        parameters: &mut Parameters,
        lessons: &[Lesson],
        progress: f32,
        key: Key,
    ) -> Diagnostics {
        let (ppo, config) = (&*self.ppo, &self.ppo.config);
        let pairs =
            || lessons.iter().flat_map(|lesson| lesson.values.iter().zip(&lesson.advantages));
        let targets = moments(pairs().map(|(value, advantage)| value + advantage));
        let (_, unexplained) = moments(pairs().map(|(_, &advantage)| advantage));
        if config.normalise_values {
            self.rescale_critic(parameters, targets);
        }
        let count = lessons.len() * lessons[0].credit.len();
        let minibatches = config.minibatches.min(count);
        let samples = Samples::new(ppo, parameters, lessons, progress);
        let parameters = parameters.lanes_mut();

        let parts = (count / minibatches / ROWS_PER_TASK).clamp(1, MAX_PARTS);
        let mut gradients = vec![(zeros(parameters.len()), Sums::default()); parts];
        let remaining = if config.anneal_learning_rate { 1.0 - progress } else { 1.0 };
        let (rate, mut norms) = (config.learning_rate * remaining, 0.0);
        let is_warming_up = self.state.updates < config.critic_warmup;
        let epochs = config.epochs * if is_warming_up { WARMUP_EPOCHS_FACTOR } else { 1 };
        for epoch in 0..epochs {
            for chosen in &split(count, minibatches, key.at(epoch)) {
                let minibatch = Minibatch::new(ppo, parameters, &samples, chosen, progress);
                let blocks = chosen.len().div_ceil(BLOCK);
                let edge = |part: usize| (part * blocks / parts * BLOCK).min(chosen.len());
                gradients.par_iter_mut().with_max_len(1).enumerate().for_each(
                    |(part, (gradient, sums))| {
                        minibatch.part(&chosen[edge(part)..edge(part + 1)], gradient, sums);
                    },
                );
                let ((total, _), others) = gradients.split_first_mut().expect("there is a part");
                others.iter().for_each(|(gradient, _)| add_rows(gradient, total));
                if is_warming_up {
                    total[..ppo.policy.end()].fill(Lane::default());
                }
                norms += self.state.adam.step(parameters, total, rate, config.max_gradient_norm);
            }
        }
        self.state.updates += 1;

        let mean = |measure: usize| {
            let sum: f32 = gradients.iter().flat_map(|(_, sums)| sums[measure].0).sum();
            sum / (epochs * count) as f32
        };
        let explained = if targets.1 > 0.0 { 1.0 - unexplained / targets.1 } else { 0.0 };
        let norm = norms / (epochs * minibatches) as f32;
        let measures = MEASURES.into_iter().enumerate().map(|(index, name)| (name, mean(index)));
        let all = measures.chain([("explained_variance", explained), ("gradient_norm", norm)]);
        all.map(|(name, value)| (name.into(), value.into())).collect()
    }

    fn snapshot(&self) -> Result<Vec<u8>> {
        codec::encode(SNAPSHOT_VERSION, &self.state)
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<()> {
        self.state = codec::decode(SNAPSHOT_VERSION, snapshot)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests;
