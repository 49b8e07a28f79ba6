//! All that an agent tells the merger in training.
//!
//! No variable's values are among the signals, but they do reveal the actions and, unless the
//! context is withheld, much of what the agent saw. This is data minimisation, not privacy.

use macm_envs::Key;
use serde::{Deserialize, Serialize};

use crate::{
    Experience, Shape,
    kernels::{Lane, floats, floats_mut, lanes, zeros},
    returns::moments,
};

/// The λ of the long advantage. A thinly spread effect barely moves what any one critic sees, so it
/// has to be read from the rewards themselves.
const LONG_LAMBDA: f32 = 0.95;
/// Wider contexts are projected down, so that an agent has about this many probes at most.
const MAX_PROBES: usize = 32;
/// Contexts are cut off at this many standard deviations, so that no one sample decides a test.
const MAX_DEVIATION: f32 = 4.0;

/// One agent's signals for one rollout, each with a number per sample.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signals {
    /// The advantage in the agent's own reward, not normalised.
    pub advantages: Vec<f32>,
    /// The same over a longer reach, or nothing if no agent's credit is causal.
    pub long_advantages: Vec<f32>,
    /// Present if the agent's own credit is causal.
    pub trial: Option<Trial>,
}

impl Signals {
    /// The advantages from the one-step `errors` with the long reach.
    pub fn long_advantages(experience: &Experience, errors: &[f32], gamma: f32) -> Vec<f32> {
        experience.advantages(errors, gamma * LONG_LAMBDA)
    }
}

/// One over the typical spread of the agents' advantages.
pub(super) fn precision(signals: &[Signals]) -> f32 {
    let variances = signals.iter().map(|own| moments(own.advantages.iter().copied()).1);
    let spread = moments(variances).0.sqrt();
    if spread > 1e-12 { spread.recip() } else { 0.0 }
}

/// An agent's randomised trials, as probes. A probe is the residual of one action, alone or times
/// one feature of the context. Its mean is zero, whatever came before the action.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    /// How many probes, from the first, are plain residuals. Probe p holds residual p mod this.
    residuals: usize,
    lanes: usize,
    /// A row of `lanes` per probe, padded with zeros.
    probes: Vec<Lane>,
}

impl Trial {
    pub(super) fn probes(&self) -> std::slice::ChunksExact<'_, Lane> {
        self.probes.chunks_exact(self.lanes)
    }

    /// What each number of each probe adds to the variance of a test: a third of its square plus two
    /// thirds of its expected square. With that mix the tests keep their error rate even for very
    /// unlikely actions (Delyon's inequality), where either term alone fails.
    pub(super) fn variances(&self) -> Vec<Lane> {
        // A residual r is 1 − π or −π, so its expected square is |r|·(1 − |r|).
        let ratio = |r: &f32| if r.abs() > 1e-15 { (2.0 - r.abs()) / (3.0 * r.abs()) } else { 0.0 };
        let plain = self.residuals * self.lanes;
        let ratios: Vec<f32> = floats(&self.probes[..plain]).iter().map(ratio).collect();
        let mut variances = self.probes.clone();
        for rows in variances.chunks_mut(plain.max(1)) {
            floats_mut(rows)
                .iter_mut()
                .zip(&ratios)
                .for_each(|(probe, ratio)| *probe = probe.powi(2) * ratio);
        }
        variances
    }
}

/// Builds the trials of agents of one shape.
#[derive(Clone, Copy, Debug)]
pub struct Probing {
    choices: usize,
    width: usize,
    policy_width: usize,
    contexts: usize,
}

impl Probing {
    /// Probing for `shape`, with or without its `context`.
    pub fn new(shape: &Shape, context: bool) -> Self {
        let choices = shape.action.choices();
        let room = (MAX_PROBES / choices.saturating_sub(1).max(1)).saturating_sub(1);
        let contexts = if context { shape.policy_width.min(room) } else { 0 };
        Self { choices, width: shape.width, policy_width: shape.policy_width, contexts }
    }

    /// The residuals sum to zero, so the first choice's is left out.
    fn residuals(self) -> usize {
        self.choices.saturating_sub(1)
    }

    /// The number of probes.
    pub fn count(self) -> usize {
        self.residuals() * (1 + self.contexts)
    }

    /// The trial of one rollout.
    pub fn trial(self, experience: &Experience) -> Trial {
        let (residuals, lanes) = (self.residuals(), lanes(experience.samples()));
        let mut probes = zeros(self.count() * lanes);
        let (plain, products) = probes.split_at_mut(residuals * lanes);
        for (choice, row) in (1..).zip(plain.chunks_mut(lanes)) {
            let samples =
                experience.actions.iter().zip(experience.probabilities.chunks(self.choices));
            for (residual, (&action, odds)) in floats_mut(row).iter_mut().zip(samples) {
                *residual = f32::from(action as usize == choice) - odds[choice];
            }
        }
        let mut rows = products.chunks_mut(lanes);
        for context in self.contexts(experience) {
            for (residuals, row) in plain.chunks(lanes).zip(&mut rows) {
                let factors = floats(residuals).iter().zip(&context);
                floats_mut(row).iter_mut().zip(factors).for_each(|(probe, (r, c))| *probe = r * c);
            }
        }
        Trial { residuals, lanes, probes }
    }

    /// The policy's features standardised, or fixed random mixtures of them if they are too many.
    fn contexts(self, experience: &Experience) -> Vec<Vec<f32>> {
        let feature = |index: usize| {
            standardised(experience.features.chunks(self.width).map(|row| row[index]).collect())
        };
        if self.contexts == self.policy_width || self.contexts == 0 {
            return (0..self.contexts).map(feature).collect();
        }
        let mut mixtures = vec![vec![0.0; experience.samples()]; self.contexts];
        for index in 0..self.policy_width {
            let (feature, mut stream) =
                (feature(index), Key::new(0).purpose("context").at(index).stream());
            for mixture in &mut mixtures {
                let weight = stream.uniform() - 0.5;
                mixture.iter_mut().zip(&feature).for_each(|(sum, value)| *sum += weight * value);
            }
        }
        mixtures.into_iter().map(standardised).collect()
    }
}

/// With mean 0 and variance 1, or all zero if `values` are constant.
fn standardised(mut values: Vec<f32>) -> Vec<f32> {
    let (mean, variance) = moments(values.iter().copied());
    let factor = if variance > 1e-10 * (1.0 + mean * mean) { variance.sqrt().recip() } else { 0.0 };
    for value in &mut values {
        *value = ((*value - mean) * factor).clamp(-MAX_DEVIATION, MAX_DEVIATION);
    }
    values
}
