//! All that an agent tells the merger in training.
//!
//! No variable's values are among the signals, but they do reveal the actions and, unless the
//! context is withheld, much of what the agent saw. This is data minimisation, not privacy.

use macm_envs::Key;
use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::Rule;
use crate::{
    Experience, Shape,
    kernels::{Lane, dot, floats, floats_mut, lanes, zeros},
    returns::moments,
};

/// The λ of the long advantage. A thinly spread effect barely moves what any one critic sees, so it
/// has to be read from the rewards themselves.
const LONG_LAMBDA: f32 = 0.95;
/// Wider contexts are projected down, so that an agent has about this many probes at most.
const MAX_PROBES: usize = 32;
/// Contexts are cut off at this many standard deviations, so that no one sample decides a test.
const MAX_DEVIATION: f32 = 4.0;
/// Each probe that is regressed out takes about one sample's worth of the others' effects with it.
const SAMPLES_PER_PROBE: usize = 16;
/// Probes can be collinear. This share of each one's information is added to keep a fit stable.
pub(super) const RIDGE: f64 = 0.01;

/// One agent's signals for one rollout.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signals {
    /// The advantage in the agent's own reward in each sample, not normalised. The part that its own
    /// actions explain is taken out, since to every other agent that is only noise.
    pub advantages: Vec<f32>,
    /// The same over a longer reach, or nothing if no agent's credit is causal.
    pub long_advantages: Vec<f32>,
    /// Present if the agent's own credit is causal.
    pub trial: Option<Trial>,
}

impl Signals {
    /// The signals from a critic's one-step `errors`, with the γ and λ of the agent's advantages.
    /// `is_searched` says whether any agent's credit is causal.
    pub fn new(
        experience: &Experience,
        errors: &[f32],
        (gamma, lambda): (f32, f32),
        trial: Trial,
        rule: Rule,
        is_searched: bool,
    ) -> Self {
        let errors = trial.unexplained(errors);
        let long_advantages =
            is_searched.then(|| experience.advantages(&errors, gamma * LONG_LAMBDA));
        Self {
            advantages: experience.advantages(&errors, gamma * lambda),
            long_advantages: long_advantages.unwrap_or_default(),
            trial: (rule == Rule::Causal).then_some(trial),
        }
    }
}

/// `values` less their mean, times `factor`, and padded with zeros.
pub(super) fn centred(values: &[f32], factor: f32) -> Vec<Lane> {
    let (mean, mut centred) = (moments(values.iter().copied()).0, zeros(lanes(values.len())));
    floats_mut(&mut centred)
        .iter_mut()
        .zip(values)
        .for_each(|(out, value)| *out = factor * (value - mean));
    centred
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
    /// The sum of the products of each two probes.
    pub(super) gram: Vec<f32>,
    /// The sum of each probe's products with the agent's own advantage.
    pub(super) own_sums: Vec<f32>,
}

impl Trial {
    pub(super) fn probes(&self) -> std::slice::ChunksExact<'_, Lane> {
        self.probes.chunks_exact(self.lanes)
    }

    /// Adds each probe, times its effect, to `values`.
    pub(super) fn add_effects(&self, effects: &[f32], values: &mut [f32]) {
        for (probe, effect) in self.probes().zip(effects).filter(|&(_, &effect)| effect != 0.0) {
            values
                .iter_mut()
                .zip(floats(probe))
                .for_each(|(value, probe)| *value += effect * probe);
        }
    }

    /// What is left of `errors` after a regression on the probes. Probes have mean zero whatever came
    /// before, so this takes away noise and leaves the effects of other agents as they are.
    fn unexplained(&self, errors: &[f32]) -> Vec<f32> {
        let (count, target) = (self.own_sums.len(), centred(errors, 1.0));
        let used = count.min(errors.len() / SAMPLES_PER_PROBE);
        let gram = DMatrix::from_fn(used, used, |row, column| {
            let product = f64::from(self.gram[row * count + column]);
            // The constant keeps a probe that hardly varies from fitting a few samples exactly.
            if row == column { (1.0 + RIDGE) * product + 1.0 } else { product }
        });
        let sums = DVector::from_iterator(
            used,
            self.probes().take(used).map(|probe| f64::from(dot(probe, &target))),
        );
        let mut unexplained = errors.to_vec();
        if let Some(factor) = gram.cholesky() {
            self.add_effects((-factor.solve(&sums)).cast().as_slice(), &mut unexplained);
        }
        unexplained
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
        // Only a choice among several actions has residuals.
        let choices = shape.discrete_choices().unwrap_or(0);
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

    /// The trial of one rollout, in which the agent's own reward had these `advantages`.
    pub fn trial(self, experience: &Experience, advantages: &[f32]) -> Trial {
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
        let (count, own) = (self.count(), centred(advantages, 1.0));
        let mut gram = vec![0.0; count * count];
        for (row, probe) in probes.chunks(lanes).enumerate() {
            for (column, other) in probes.chunks(lanes).enumerate().take(row + 1) {
                gram[row * count + column] = dot(probe, other);
                gram[column * count + row] = gram[row * count + column];
            }
        }
        let own_sums = probes.chunks(lanes).map(|probe| dot(probe, &own)).collect();
        Trial { residuals, lanes, probes, gram, own_sums }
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
