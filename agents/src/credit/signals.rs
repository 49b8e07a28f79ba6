//! An agent's side of credit, and all that it tells the merger.
//!
//! No variable's values are among the signals, but they do reveal the actions and, unless the
//! context is withheld, much of what the agent saw. This is data minimisation, not privacy.

use macm_envs::{ActionSpace, Key, codec};
use serde::{Deserialize, Serialize};

use super::{
    Rule,
    regressors::{Regressors, centred},
};
use crate::{
    Experience, Lesson, Shape,
    kernels::{Lane, dot, floats, floats_mut, lanes, total, zeros},
    returns::windowed_advantages,
};

/// The steps of the long advantage. A thinly spread effect barely moves what any one critic sees, so
/// it has to be read from the rewards themselves, undiminished by λ.
const LONG_STEPS: usize = 8;
/// With fewer replicas than this, their mean is too noisy a baseline.
const REPLICAS_FOR_BASELINE: usize = 8;
/// Wider contexts are projected down, so that an agent has about this many probes at most.
const MAX_PROBES: usize = 32;
/// Contexts are cut off at this many standard deviations, so that no one sample decides a test.
const MAX_DEVIATION: f32 = 4.0;

/// The advantage in one agent's own reward in each sample, not normalised. The part that its own
/// actions explain is taken out, since to every other agent that is only noise.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Advantages {
    #[serde(with = "codec::buffer")]
    pub(super) short: Vec<f32>,
    /// The same over a longer reach, or nothing if no agent's credit is causal.
    #[serde(with = "codec::buffer")]
    pub(super) long: Vec<f32>,
}

/// One agent's signals for one rollout.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signals {
    /// All that other agents' ledgers get to see.
    pub advantages: Advantages,
    /// Present if the agent's own credit is causal.
    pub(super) trial: Option<Trial>,
}

/// What all replicas have in common at a step, such as the start of an episode, would add up over
/// the team. So each is compared with the mean of the others, which its actions cannot affect.
fn long_advantages(experience: &Experience, errors: &[f32], gamma: f32) -> Vec<f32> {
    let replicas = experience.replicas;
    let mut advantages =
        windowed_advantages(errors, &experience.endings, replicas, gamma, LONG_STEPS);
    if replicas >= REPLICAS_FOR_BASELINE {
        for step in advantages.chunks_mut(replicas) {
            let (sum, others): (f32, _) = (step.iter().sum(), (replicas - 1) as f32);
            step.iter_mut().for_each(|own| *own -= (sum - *own) / others);
        }
    }
    advantages
}

/// An agent's randomised trials, as probes. A probe is the residual of one action, alone or times
/// one feature of the context. Its mean is zero, whatever came before the action.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Trial {
    /// How many probes, from the first, are plain residuals. Probe p holds residual p mod this.
    residuals: usize,
    pub(super) probes: Regressors,
    /// The sum of each probe's products with the agent's own advantage.
    pub(super) own_sums: Vec<f32>,
}

impl Trial {
    /// What each number of each probe adds to the variance of a test: a third of its square plus two
    /// thirds of its expected square. With that mix the tests keep their error rate even for very
    /// unlikely actions (Delyon's inequality), where either term alone fails.
    pub(super) fn variances(&self) -> Vec<Vec<Lane>> {
        // A residual r is 1 − π or −π, so its expected square is |r|·(1 − |r|).
        let ratio = |r: &f32| if r.abs() > 1e-15 { (2.0 - r.abs()) / (3.0 * r.abs()) } else { 0.0 };
        let plain = self.probes.rows().take(self.residuals);
        let ratios: Vec<Vec<f32>> =
            plain.map(|row| floats(row).iter().map(ratio).collect()).collect();
        let variance = |(probe, ratios): (&[Lane], &Vec<f32>)| {
            let mut row = probe.to_vec();
            floats_mut(&mut row)
                .iter_mut()
                .zip(ratios)
                .for_each(|(x, ratio)| *x = x.powi(2) * ratio);
            row
        };
        self.probes.rows().zip(ratios.iter().cycle()).map(variance).collect()
    }
}

/// Makes the signals of an agent of some shape.
#[derive(Clone, Copy, Debug)]
pub struct Probing<'a> {
    action: &'a ActionSpace,
    residuals: usize,
    width: usize,
    policy_width: usize,
    contexts: usize,
}

impl<'a> Probing<'a> {
    /// Probing for `shape`, which may or may not share its context.
    pub fn new(shape: &'a Shape, shares_context: bool) -> Self {
        let Shape { width, policy_width, ref action, .. } = *shape;
        let residuals = match action {
            ActionSpace::Continuous(bounds) => bounds.len(),
            // The residuals of one choice sum to zero, so the first is left out.
            _ => action.parts().map(|part| part.len() - 1).sum(),
        };
        let room = (MAX_PROBES / residuals.max(1)).saturating_sub(1);
        Self {
            action,
            residuals,
            width,
            policy_width,
            contexts: if shares_context { policy_width.min(room) } else { 0 },
        }
    }

    pub(super) fn residuals(self) -> usize {
        self.residuals
    }

    /// The number of probes.
    pub fn count(self) -> usize {
        self.residuals() * (1 + self.contexts)
    }

    /// The signals for a `lesson` whose critic made these one-step `errors`, with the γ and λ of its
    /// advantages. `is_searched` says whether any agent's credit is causal.
    pub fn signals(
        self,
        lesson: &Lesson,
        mut errors: Vec<f32>,
        (gamma, lambda): (f32, f32),
        rule: Rule,
        is_searched: bool,
    ) -> Signals {
        let experience = &lesson.experience;
        let probes = self.probes(experience);
        // Probes have mean zero whatever came before, so this leaves other agents' effects as they are.
        probes.remove_from(&mut errors);
        let long_advantages = is_searched.then(|| long_advantages(experience, &errors, gamma));
        let trial = (rule == Rule::Causal).then(|| {
            let own = centred(&lesson.advantages, 1.0);
            let own_sums = probes.rows().map(|probe| dot(probe, &own)).collect();
            Trial { residuals: self.residuals(), probes, own_sums }
        });
        let short = experience.advantages(&errors, gamma * lambda);
        Signals {
            advantages: Advantages { short, long: long_advantages.unwrap_or_default() },
            trial,
        }
    }

    pub(super) fn probes(self, experience: &Experience) -> Regressors {
        let lanes = lanes(experience.samples());
        let mut probes = zeros(self.count() * lanes);
        let (plain, products) = probes.split_at_mut(self.residuals() * lanes);
        let samples = || {
            let odds = experience.probabilities.chunks(self.action.odds_width());
            experience.actions.chunks(self.action.width()).zip(odds)
        };
        let mut rows = plain.chunks_mut(lanes).map(floats_mut);
        for (place, part) in self.action.parts().enumerate() {
            for (choice, row) in (1..part.len()).zip(&mut rows) {
                for (residual, (action, odds)) in row.iter_mut().zip(samples()) {
                    *residual =
                        f32::from(action[place] == choice as f32) - odds[part.start + choice];
                }
            }
        }
        // Whether a continuous action fell above its mean is the toss of a fair coin.
        for (place, row) in rows.enumerate() {
            for (residual, (action, means)) in row.iter_mut().zip(samples()) {
                *residual = f32::from(action[place] > means[place]) - 0.5;
            }
        }
        let contexts = self.contexts(experience);
        let factors = contexts
            .chunks(lanes)
            .flat_map(|context| plain.chunks(lanes).map(move |row| (row, context)));
        for (row, (residuals, context)) in products.chunks_mut(lanes).zip(factors) {
            let pairs = floats(residuals).iter().zip(floats(context));
            floats_mut(row).iter_mut().zip(pairs).for_each(|(probe, (r, c))| *probe = r * c);
        }
        Regressors::new(probes, lanes)
    }

    /// The policy's features standardised, or fixed random mixtures of them if they are too many.
    fn contexts(self, experience: &Experience) -> Vec<Lane> {
        let (samples, lanes) = (experience.samples(), lanes(experience.samples()));
        let feature = |index: usize| standardised_column(&experience.features, self.width, index);
        if self.contexts == self.policy_width || self.contexts == 0 {
            return (0..self.contexts).map(feature).collect::<Vec<_>>().concat();
        }
        let mut rows = zeros(self.contexts * lanes);
        for index in 0..self.policy_width {
            let row = feature(index);
            let mut stream = Key::new(0).purpose("context").at(index).stream();
            for mixture in rows.chunks_mut(lanes).map(floats_mut) {
                let weight = stream.uniform() - 0.5;
                mixture
                    .iter_mut()
                    .zip(floats(&row))
                    .for_each(|(sum, value)| *sum += weight * value);
            }
        }
        rows.chunks_mut(lanes).for_each(|mixture| standardise(mixture, samples));
        rows
    }
}

/// The column at `index` of `rows` of some `width`, [standardised](standardise).
pub(super) fn standardised_column(rows: &[f32], width: usize, index: usize) -> Vec<Lane> {
    let mut column = zeros(lanes(rows.len() / width));
    floats_mut(&mut column)
        .iter_mut()
        .zip(rows.chunks_exact(width))
        .for_each(|(value, row)| *value = row[index]);
    standardise(&mut column, rows.len() / width);
    column
}

/// Gives the first `samples` numbers of `row` mean 0 and variance 1, or zeros if they are constant.
/// The others must be zero.
pub(super) fn standardise(row: &mut [Lane], samples: usize) {
    let mean = total(row) / samples as f32;
    floats_mut(row)[..samples].iter_mut().for_each(|value| *value -= mean);
    let variance = dot(row, row) / samples as f32;
    let factor = if variance > 1e-9 * (1.0 + mean * mean) { variance.sqrt().recip() } else { 0.0 };
    floats_mut(row)
        .iter_mut()
        .for_each(|value| *value = (*value * factor).clamp(-MAX_DEVIATION, MAX_DEVIATION));
}
