//! Sums up the rewards and measures of episodes.

use macm_envs::{Spec, Tally};
use serde::{Deserialize, Serialize};

/// The return of an episode so far.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Running {
    pub(crate) sum: f64,
    /// The weight of the next reward, and the sum of those before it.
    discount: f64,
    elapsed: f64,
    pub(crate) age: usize,
}

impl Running {
    pub(crate) const START: Self = Self { sum: 0.0, discount: 1.0, elapsed: 0.0, age: 0 };

    pub(crate) fn add(&mut self, spec: &Spec, rewards: &[f32]) {
        self.sum += self.discount * rewards.iter().copied().map(f64::from).sum::<f64>();
        self.elapsed += self.discount;
        self.age += 1;
        self.discount *= spec.discount.unwrap_or(1.0);
    }

    /// The share of a full episode's weight that has passed.
    pub(crate) fn share(self, spec: &Spec) -> f64 {
        match spec.discount.filter(|&discount| discount < 1.0) {
            Some(discount) => {
                self.elapsed * (1.0 - discount) / (1.0 - discount.powf(spec.horizon as f64))
            }
            None => self.elapsed / spec.horizon as f64,
        }
    }
}

/// What a rollout earned. The tallies of all shards add up to the whole run's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Harvest {
    /// The returns of the episodes that ended.
    pub(crate) finished: Tally,
    /// The returns of the others so far, each weighed by the share of its episode that has passed.
    pub(crate) unfinished: Tally,
    /// One for each of the world's measures.
    pub(crate) measures: Vec<Tally>,
}

pub(crate) fn add_tallies(sums: &mut [Tally], tallies: &[Tally]) {
    sums.iter_mut().zip(tallies).for_each(|(sum, &tally)| *sum += tally);
}
