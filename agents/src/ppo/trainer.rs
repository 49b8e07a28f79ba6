//! PPO's update: some epochs of shuffled minibatches, each spread over the compute threads.

use std::sync::Arc;

use macm_envs::{Key, Result, codec};
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    Ppo, ROWS_PER_TASK, VALUE_MEAN, VALUE_SPREAD,
    loss::{MEASURES, Sums},
    minibatch::{Minibatch, Samples},
};
use crate::{
    Diagnostics, Lesson, Method, Parameters, Trainer,
    adam::Adam,
    kernels::{Lane, WIDTH, add_rows, zeros},
    network::BLOCK,
    normaliser::blend,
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
/// The same for the moments of the features. It falls to zero, so that the final policy stays as it is.
const FEATURE_RATE: f32 = 0.02;

#[derive(Serialize, Deserialize)]
struct State {
    adam: Adam,
    updates: usize,
}

pub(super) struct PpoTrainer {
    ppo: Arc<Ppo>,
    state: State,
}

/// A random split of the units into minibatches of nearly equal size. Order within a minibatch
/// does not matter to its gradient, so each is ascending, which memory serves much faster.
fn split(samples: usize, minibatches: usize, key: Key) -> Vec<Vec<u32>> {
    let mut labels: Vec<u32> = (0..minibatches as u32).cycle().take(samples).collect();
    labels.shuffle(&mut key.stream());
    let mut split: Vec<_> =
        (0..minibatches).map(|_| Vec::with_capacity(samples.div_ceil(minibatches))).collect();
    (0..).zip(labels).for_each(|(sample, label)| split[label as usize].push(sample));
    split
}

impl PpoTrainer {
    pub(super) fn new(ppo: Arc<Ppo>) -> Self {
        Self { state: State { adam: Adam::new(ppo.parameter_count() / WIDTH), updates: 0 }, ppo }
    }

    /// Moves the critic's scale towards that of its targets without changing its predictions
    /// (Pop-Art, van Hasselt and others), so that rewards of any size are learned alike.
    fn rescale_critic(&self, parameters: &mut Parameters, targets: (f32, f32)) {
        let rate = SCALE_RATE.max(((self.state.updates + 1) as f32).recip());
        let scale = parameters.values_mut();
        let (old_mean, old_spread) = (scale[VALUE_MEAN], scale[VALUE_SPREAD]);
        let (mean, spread) = blend((old_mean, old_spread), targets, rate);
        let spread = spread.max(1e-3 * old_spread).max(1e-6);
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
        if let Some(normaliser) = &ppo.normaliser {
            let rate =
                (FEATURE_RATE * (1.0 - progress)).max(((self.state.updates + 1) as f32).recip());
            let rows = lessons
                .iter()
                .flat_map(|own| own.experience.features.chunks(ppo.shape.width.max(1)));
            normaliser.observe(parameters.values_mut(), rows, rate);
        }
        let count = lessons.len() * lessons[0].credit.len();
        let samples = Samples::new(ppo, parameters, lessons, progress);
        let units = count / samples.steps;
        let minibatches = config.minibatches.min(units);
        let parameters = parameters.lanes_mut();

        let parts =
            (count / minibatches / ROWS_PER_TASK.max(BLOCK * samples.steps)).clamp(1, MAX_PARTS);
        let mut gradients = vec![(zeros(parameters.len()), Sums::default()); parts];
        let remaining = if config.anneal_learning_rate { 1.0 - progress } else { 1.0 };
        let (rate, mut norms) = (config.learning_rate * remaining, 0.0);
        let is_warming_up = self.state.updates < config.critic_warmup;
        let epochs = config.epochs * if is_warming_up { WARMUP_EPOCHS_FACTOR } else { 1 };
        for epoch in 0..epochs {
            for chosen in &split(units, minibatches, key.at(epoch)) {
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
                    total[..ppo.critic_start].fill(Lane::default());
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
mod tests {
    use macm_envs::ActionSpace;

    use super::*;
    use crate::ppo::minibatch::tests::{ppo, random_tensors};

    #[test]
    fn rescaling_the_critic_keeps_its_predictions() {
        let ppo = Arc::new(ppo(&[8], ActionSpace::Discrete(3), 0));
        let mut parameters = ppo.import(&random_tensors(&ppo)).unwrap();
        parameters.values_mut()[VALUE_SPREAD] = 2.0;
        let (mut trainer, features) = (PpoTrainer::new(ppo.clone()), [0.5; 7]);
        trainer.state.updates = 3;
        let before = ppo.values(&parameters, 1, &features)[0];
        trainer.rescale_critic(&mut parameters, (100.0, 400.0));
        assert!(parameters.values()[VALUE_SPREAD] > 10.0);
        assert!((ppo.values(&parameters, 1, &features)[0] - before).abs() < 1e-4);
    }

    #[test]
    fn every_sample_is_in_exactly_one_minibatch() {
        let split = split(103, 4, Key::new(5));
        assert_eq!(split.iter().map(Vec::len).collect::<Vec<_>>(), [26, 26, 26, 25]);
        let mut all = split.concat();
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter(0..103));
    }
}
