//! How hard the log barrier holds a policy towards uniform play, by time and by step of the episode.
//!
//! Independent learners that share a reward tend to settle on a poor convention for an episode's
//! first steps while the later ones are still random, and no single agent can then leave it. The
//! backward sweep keeps early steps uniform until the later ones have been learned, as backward
//! induction would. It is on by default for finite Dec-POMDPs: one reward, discrete observations
//! and a last step.

use macm_envs::{Domain, Ending, Reward, Spec};

use super::Config;
use crate::Shape;

/// The weight that keeps a step close to uniform, given advantages of variance 1.
const HOLD: f32 = 4.0;

/// The default weight of the barrier, and the default share of the run for the sweep.
pub(super) fn defaults(spec: &Spec) -> (f32, f32) {
    let mut observed = spec.agents.iter().flat_map(|agent| &agent.observes);
    let is_finite = spec.reward == Reward::Team
        && spec.at_horizon == Ending::Terminated
        && observed.all(|&id| matches!(spec.variables[id].domain, Domain::Discrete { .. }));
    if is_finite { (0.03, 0.3) } else { (0.01, 0.0) }
}

pub(super) struct Barrier {
    base: f32,
    /// Steps before this age are held.
    front: f32,
}

impl Barrier {
    /// The barrier when the share `progress` of the run has passed.
    pub(super) fn new(config: &Config, shape: &Shape, progress: f32) -> Self {
        let (weight, sweep) = (config.barrier.unwrap_or(0.0), config.backward_sweep.unwrap_or(0.0));
        // The front slows down, since earlier steps have longer and noisier futures.
        let released = if progress < sweep { (progress / sweep).cbrt() } else { 1.0 };
        Self { base: weight * (1.0 - progress), front: (1.0 - released) * shape.horizon as f32 }
    }

    /// The weight for a step that had `age` steps before it.
    pub(super) fn weight(&self, age: f32) -> f32 {
        self.base + HOLD * (self.front - age).clamp(0.0, 1.0)
    }
}
