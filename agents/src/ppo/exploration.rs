//! How hard the log barrier holds a policy towards uniform play, by time and by step of the episode.
//!
//! Independent learners that share a reward tend to settle on a poor convention for an episode's
//! first steps while the later ones are still random, and no single agent can then leave it. The
//! backward sweep keeps early steps uniform until the later ones have been learned, as backward
//! induction would. It is on by default for finite Dec-POMDPs: one reward, discrete observations
//! and a last step.

use macm_envs::{Domain, Ending, Reward};

use super::Config;
use crate::Shape;

/// The weight that keeps a step close to uniform, given advantages of variance 1.
const HOLD: f32 = 4.0;

pub(super) struct Barrier {
    base: f32,
    /// Steps before this age are held.
    front: f32,
}

impl Barrier {
    /// The barrier when the share `progress` of the run has passed.
    pub(super) fn new(config: &Config, shape: &Shape, progress: f32) -> Self {
        let is_finite = shape.reward == Reward::Team
            && shape.at_horizon == Ending::Terminated
            && shape.observed.iter().all(|domain| matches!(domain, Domain::Discrete { .. }));
        let (weight, sweep) = if is_finite { (0.03, 0.3) } else { (0.01, 0.0) };
        let (weight, sweep) =
            (config.barrier.unwrap_or(weight), config.backward_sweep.unwrap_or(sweep));
        // The front slows down, since earlier steps have longer and noisier futures.
        let released = if progress < sweep { (progress / sweep).cbrt() } else { 1.0 };
        Self { base: weight * (1.0 - progress), front: (1.0 - released) * shape.horizon as f32 }
    }

    /// The weight for a step that had `age` steps before it.
    pub(super) fn weight(&self, age: f32) -> f32 {
        self.base + HOLD * (self.front - age).clamp(0.0, 1.0)
    }
}
