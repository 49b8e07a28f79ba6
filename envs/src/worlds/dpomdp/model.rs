//! The tables of a Dec-POMDP.

use rand::RngExt;

use crate::Stream;

/// Rows are rescaled if they miss 1 by no more than this, as 0.33333 three times does.
const TOLERANCE: f64 = 1e-4;

/// A distribution over indices, without its impossible outcomes.
pub(super) struct Distribution(pub(super) Vec<(usize, f64)>);

impl Distribution {
    /// The distribution, or else the sum, rounded for a message.
    pub(super) fn new(row: &[f64]) -> Result<Self, f32> {
        let sum: f64 = row.iter().sum();
        if (sum - 1.0).abs() > TOLERANCE {
            return Err(sum as f32);
        }
        let possible = row.iter().enumerate().filter(|&(_, &probability)| probability > 0.0);
        Ok(Self(possible.map(|(index, probability)| (index, probability / sum)).collect()))
    }

    pub(super) fn draw(&self, stream: &mut Stream) -> usize {
        let mut left: f64 = stream.random();
        let drawn = self.0.iter().find(|&&(_, probability)| {
            left -= probability;
            left < 0.0
        });
        drawn.or(self.0.last()).map_or(0, |&(index, _)| index)
    }
}

/// Joint actions or joint observations, numbered with the last agent varying fastest.
pub(super) struct Joint {
    pub(super) sizes: Vec<usize>,
}

impl Joint {
    /// Saturates, so that a file's sizes can be compared with the limit.
    pub(super) fn count(&self) -> usize {
        self.sizes.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    pub(super) fn join(&self, parts: &[f32]) -> usize {
        self.sizes.iter().zip(parts).fold(0, |joint, (size, &part)| joint * size + part as usize)
    }

    pub(super) fn part(&self, joint: usize, agent: usize) -> usize {
        joint / self.sizes[agent + 1..].iter().product::<usize>() % self.sizes[agent]
    }
}

/// The three tables have a row per joint action and state, with the state varying fastest.
pub(super) struct Model {
    pub(super) agents: Vec<String>,
    pub(super) discount: f64,
    pub(super) states: usize,
    pub(super) actions: Joint,
    pub(super) observations: Joint,
    pub(super) start: Distribution,
    pub(super) transitions: Vec<Distribution>,
    pub(super) emissions: Vec<Distribution>,
    /// Averaged over the next state and the observation, which leaves every policy's value as it is.
    pub(super) rewards: Vec<f64>,
}

impl Model {
    pub(super) fn transition(&self, action: usize, state: usize) -> &Distribution {
        &self.transitions[action * self.states + state]
    }

    pub(super) fn observation(&self, action: usize, next_state: usize) -> &Distribution {
        &self.emissions[action * self.states + next_state]
    }

    pub(super) fn reward(&self, action: usize, state: usize) -> f64 {
        self.rewards[action * self.states + state]
    }
}
