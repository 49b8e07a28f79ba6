//! The gradient of PPO's loss on some of an update's samples.
//!
//! A minibatch is made of units. A unit is one sample or, for a policy with memory, one replica's whole
//! rollout, which starts from the memory that it was played with.

use fearless_simd::dispatch;
use prefetch_index::prefetch_index;
use rayon::prelude::*;

use super::{
    Distribution, Ppo, ROWS_PER_TASK, Scratch, VALUE_MEAN, VALUE_SPREAD,
    exploration::Barrier,
    gather_columns,
    loss::{Group, Loss, Sums, field},
};
use crate::{
    Lesson, Parameters,
    gru::{Step, is_fresh},
    kernels::{Lane, Matrix, WIDTH, level},
    network::BLOCK,
    returns::moments,
};

/// All samples of an update. Each is one row of features, masks, action and fields, so that a shuffled
/// minibatch touches few cache lines.
pub(super) struct Samples {
    pub(super) rows: Vec<f32>,
    pub(super) stride: usize,
    /// The credit again, compactly, for each minibatch's normalisation.
    pub(super) credit: Vec<f32>,
    /// The samples in a unit, and the rows from one of them to the next.
    pub(super) steps: usize,
    pub(super) replicas: usize,
}

impl Samples {
    pub(super) fn new(
        ppo: &Ppo,
        parameters: &Parameters,
        lessons: &[Lesson],
        progress: f32,
    ) -> Self {
        let (width, mask_width) = (ppo.shape.width, ppo.shape.mask_width());
        let (action_width, odds_width) = (ppo.shape.action.width(), ppo.shape.action.odds_width());
        let (stride, count) =
            (width + mask_width + action_width + field::COUNT, lessons[0].credit.len());
        let (mean, spread) = (parameters.values()[VALUE_MEAN], parameters.values()[VALUE_SPREAD]);
        let barrier = Barrier::new(&ppo.config, &ppo.shape, progress);
        let mut rows = vec![0.0; lessons.len() * count * stride];
        rows.par_chunks_mut(count * stride).zip(lessons).for_each(|(rows, lesson)| {
            let Lesson { experience, values, advantages, credit } = lesson;
            rows.par_chunks_mut(stride).enumerate().with_min_len(4 * ROWS_PER_TASK).for_each(
                |(at, row)| {
                    let (features, rest) = row.split_at_mut(width);
                    let (masks, rest) = rest.split_at_mut(mask_width);
                    let (action, fields) = rest.split_at_mut(action_width);
                    features.copy_from_slice(&experience.features[at * width..][..width]);
                    ppo.normaliser.iter().for_each(|own| own.apply(parameters.values(), features));
                    masks.copy_from_slice(&experience.masks[at * mask_width..][..mask_width]);
                    let odds = &experience.probabilities[at * odds_width..][..odds_width];
                    fields[field::OLD_LOG_PROBABILITY] = ppo.distribution.note(
                        odds,
                        &experience.actions[at * action_width..],
                        action,
                    );
                    fields[field::CREDIT] = credit[at];
                    fields[field::OLD_VALUE] = (values[at] - mean) / spread;
                    fields[field::TARGET] = (values[at] + advantages[at] - mean) / spread;
                    fields[field::PRESENT] = 1.0;
                    fields[field::BARRIER] = barrier.weight(experience.ages[at]);
                },
            );
        });
        let credit = lessons.iter().flat_map(|lesson| lesson.credit.iter().copied()).collect();
        let replicas = lessons[0].experience.replicas;
        let steps = if ppo.gru.is_some() { count / replicas } else { 1 };
        Self { rows, stride, credit, steps, replicas }
    }

    /// The row of a `unit`'s sample in one of its steps.
    #[inline]
    fn row(&self, unit: u32, step: usize) -> usize {
        match (unit as usize, self.steps) {
            (unit, 1) => unit,
            (unit, steps) => {
                (unit / self.replicas * steps + step) * self.replicas + unit % self.replicas
            }
        }
    }
}

pub(super) struct Minibatch<'a> {
    ppo: &'a Ppo,
    parameters: &'a [Lane],
    transposed: [Vec<Vec<Lane>>; 2],
    /// The weights from the memory to the policy's network, and to the next memory.
    recurrent: [Vec<Lane>; 2],
    samples: &'a Samples,
    loss: Loss,
}

impl<'a> Minibatch<'a> {
    pub(super) fn new(
        ppo: &'a Ppo,
        parameters: &'a [Lane],
        samples: &'a Samples,
        chosen: &[u32],
        progress: f32,
    ) -> Self {
        let rows = (0..samples.steps)
            .flat_map(|step| chosen.iter().map(move |&unit| samples.row(unit, step)));
        let (credit_mean, variance) = moments(rows.map(|row| samples.credit[row]));
        let config = &ppo.config;
        let loss = Loss {
            clip: config.clip,
            value_clip: config.value_clip.unwrap_or(f32::INFINITY),
            value_weight: config.value_weight,
            entropy: config.entropy + (config.final_entropy - config.entropy) * progress,
            credit_mean,
            credit_factor: (variance.sqrt() + 1e-8).recip(),
            share: ((chosen.len() * samples.steps) as f32).recip(),
        };
        let transposed = [&ppo.policy, &ppo.critic].map(|network| network.transpose(parameters));
        let recurrent = ppo.gru.as_ref().map_or_else(Default::default, |gru| {
            [
                ppo.policy.transpose_inputs(parameters, ppo.shape.policy_width),
                gru.transpose(parameters),
            ]
        });
        Self { ppo, parameters, transposed, recurrent, samples, loss }
    }

    /// Sets `gradient` to the share that the `chosen` units have in the loss's gradient.
    pub(super) fn part(&self, chosen: &[u32], gradient: &mut [Lane], sums: &mut Sums) {
        let all @ &Samples { ref rows, stride, steps, .. } = self.samples;
        gradient.fill(Lane::default());
        self.ppo.with_scratch(|scratch| {
            scratch.steps.resize_with(steps.max(scratch.steps.len()), Step::default);
            let mut upcoming = chosen.chunks(BLOCK).skip(1);
            for block in chosen.chunks(BLOCK) {
                let next = upcoming.next().unwrap_or_default();
                for step in 0..steps {
                    scratch.samples.clear();
                    for &unit in block {
                        scratch
                            .samples
                            .extend_from_slice(&rows[all.row(unit, step) * stride..][..stride]);
                    }
                    // The next block's rows arrive from memory while this one is computed.
                    for start in next.iter().map(|&unit| all.row(unit, step) * stride) {
                        let lines = (start..start + stride + WIDTH - 1).step_by(WIDTH);
                        lines.for_each(|at| prefetch_index(rows, at));
                    }
                    self.remember(step, scratch);
                    self.add_block(step, scratch, gradient, sums);
                }
                if let Some(gru) = &self.ppo.gru {
                    gru.backward(&self.recurrent[1], &mut scratch.steps[..steps], gradient);
                }
            }
        });
    }

    /// Takes the GRU's `step`, from the memory that the present parameters have left.
    fn remember(&self, step: usize, Scratch { samples, steps, .. }: &mut Scratch) {
        let Some(gru) = &self.ppo.gru else { return };
        let (earlier, later) = steps.split_at_mut(step);
        let mut carried = earlier.last().into_iter().flat_map(|last| gru.after(last));
        let rows = samples.chunks_exact(self.samples.stride).map(|row| {
            let (features, played) = self.ppo.split(row);
            (features, carried.next().filter(|_| !is_fresh(played)).unwrap_or(played))
        });
        gru.forward(self.parameters, rows, &mut later[0]);
    }

    /// Adds the gradient of the block in `scratch`, but for what passes through the memory.
    fn add_block(
        &self,
        step: usize,
        scratch: &mut Scratch,
        gradient: &mut [Lane],
        sums: &mut Sums,
    ) {
        let Self { ppo, parameters, loss, samples: &Samples { stride, .. }, .. } = *self;
        let Scratch { workspace, masks, actions, odds, samples, steps } = scratch;
        let (rows, groups) = (samples.len() / stride, || samples.chunks(WIDTH * stride));
        let mut fields = [[Lane::default(); field::COUNT]; BLOCK / WIDTH];
        for (group, fields) in groups().zip(&mut fields) {
            gather_columns(&group[stride - field::COUNT..], stride, fields);
        }

        let plain = || Matrix::new(samples, rows, ppo.policy.inputs(), stride);
        let inputs = ppo.gru.as_ref().map_or_else(plain, |gru| gru.joined(&steps[step]));
        let outputs = ppo.policy.forward(parameters, inputs, workspace);
        for ((outputs, fields), group) in outputs.chunks_mut(odds.len()).zip(&fields).zip(groups())
        {
            if !masks.is_empty() {
                gather_columns(&group[ppo.shape.width..], stride, masks);
            }
            gather_columns(&group[ppo.shape.width + masks.len()..], stride, actions);
            let group = Group { masks, actions, fields };
            dispatch!(level(), simd => match &ppo.distribution {
                Distribution::Choices(parts) => loss.choices(simd, parts, group, outputs, odds, sums),
                Distribution::Gaussian(_) => loss.gaussian(simd, group, outputs, sums),
            });
        }
        ppo.policy.backward(parameters, &self.transposed[0], inputs, workspace, gradient);
        if ppo.gru.is_some() {
            ppo.policy.add_input_slopes(
                &self.recurrent[0],
                workspace,
                rows,
                &mut steps[step].slopes,
            );
        }

        let inputs = Matrix::new(samples, rows, ppo.critic.inputs(), stride);
        for (values, fields) in
            ppo.critic.forward(parameters, inputs, workspace).iter_mut().zip(&fields)
        {
            dispatch!(level(), simd => loss.value(simd, fields, values, sums));
        }
        ppo.critic.backward(parameters, &self.transposed[1], inputs, workspace, gradient);
    }
}

#[cfg(test)]
pub(super) mod tests;
