//! Learned communication: which of the variables on offer an agent subscribes to.
//!
//! A policy needs a variable if the effect of its action depends on it, so the test is of residual × variable
//! against the credit. That sum is the policy gradient that the variable would get as an input. A critic
//! needs one that predicts its errors. In both, what the agent already sees is regressed out first.

use std::{collections::BTreeMap, ops::Range};

use macm_causal::evidence::log_e_value;
use macm_envs::{Heard, Slots};
use serde::{Deserialize, Serialize};

use super::{
    Probing,
    pairs::PRIOR_VARIANCE,
    regressors::Regressors,
    signals::{standardise, standardised_column},
};
use crate::{
    Lesson, Shape,
    kernels::{floats, floats_mut, lanes, zeros},
};

/// The least correlation that is worth a subscription, of a policy and of a critic.
const LEAST_CORRELATIONS: [f32; 2] = [0.02, 0.1];
/// A subscription ends when its variable has not been on offer in so many trials in a row.
const PATIENCE: u32 = 16;

/// What an agent hears in one rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ear {
    /// What fills each of its slots.
    pub subscriptions: Vec<Option<Heard>>,
    /// What it is shown in training so that it can choose, each with whether its policy may have it.
    pub offers: Vec<(Heard, bool)>,
}

impl Ear {
    /// Puts `heard` in the first free one of some `slots`, unless it is in one of those or an earlier one.
    /// Returns whether it did.
    pub fn subscribe(&mut self, heard: Heard, slots: Range<usize>) -> bool {
        let all = &mut self.subscriptions;
        all.resize(all.len().max(slots.end), None);
        let is_new = !all[..slots.end].contains(&Some(heard));
        let Some(free) = slots.into_iter().find(|&slot| is_new && all[slot].is_none()) else {
            return false;
        };
        all.iter_mut().for_each(|slot| _ = slot.take_if(|own| *own == heard));
        all[free] = Some(heard);
        true
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Evidence {
    sum: f32,
    /// From each replica's own sum, since steps that follow one another are not independent.
    variance: f32,
    /// What the sum would be with a correlation of 1.
    most: f32,
}

impl Evidence {
    /// Adds a rollout in which `target` has variance 1.
    fn add(&mut self, probe: &[f32], target: &[f32], replicas: usize) {
        let mut sums = vec![0.0f32; replicas];
        for (probe, target) in probe.chunks(replicas).zip(target.chunks(replicas)) {
            sums.iter_mut().zip(probe.iter().zip(target)).for_each(|(sum, (x, y))| *sum += x * y);
        }
        self.sum += sums.iter().sum::<f32>();
        self.variance += sums.iter().map(|sum| sum * sum).sum::<f32>();
        self.most += (probe.iter().map(|x| x * x).sum::<f32>() * target.len() as f32).sqrt();
    }
}

/// One agent's evidence about the variables on offer.
#[derive(Default, Serialize, Deserialize)]
pub struct Listener {
    /// For the policy and for the critic: by column, for each residual or for the variable itself.
    evidence: [BTreeMap<usize, Vec<Evidence>>; 2],
    /// By slot.
    absences: Vec<u32>,
}

/// `values` without what the `known` regressors explain, with mean 0 and variance 1.
fn unexplained(values: &[f32], known: &Regressors) -> Vec<f32> {
    let mut row = zeros(lanes(values.len()));
    floats_mut(&mut row)[..values.len()].copy_from_slice(values);
    known.remove_from(&mut floats_mut(&mut row)[..values.len()]);
    standardise(&mut row, values.len());
    floats(&row)[..values.len()].to_vec()
}

impl Listener {
    /// Weighs the offers that were overheard in `lesson`, and returns the new subscriptions. Each of the
    /// two kinds is false with a chance of at most `rate`.
    pub fn revise(
        &mut self,
        ear: &Ear,
        slots: Slots,
        shape: &Shape,
        lesson: &Lesson,
        rate: f64,
    ) -> Vec<Option<Heard>> {
        let (experience, mut subscriptions) = (&lesson.experience, ear.subscriptions.clone());
        subscriptions.resize(slots.policy + slots.critic, None);
        self.absences.resize(subscriptions.len(), 0);
        for (slot, absences) in subscriptions.iter_mut().zip(&mut self.absences) {
            let is_absent = slot.is_some_and(|own| ear.offers.iter().all(|offer| offer.0 != own));
            *absences = if is_absent { *absences + 1 } else { 0 };
            slot.take_if(|_| *absences >= PATIENCE);
        }
        if ear.offers.is_empty() {
            return subscriptions;
        }
        let (samples, probing) = (experience.samples(), Probing::new(shape, true));
        let probes = probing.probes(experience);
        let features = (0..shape.width)
            .flat_map(|at| standardised_column(&experience.features, shape.width, at));
        let features = Regressors::new(features.collect(), lanes(samples));
        let targets =
            [unexplained(&lesson.credit, &probes), unexplained(&lesson.advantages, &features)];
        let places = [0..slots.policy, slots.policy..subscriptions.len()];

        let mut best = [((ear.offers.len() as f64 / rate).ln(), None); 2];
        for (at, &(heard, is_for_policy)) in ear.offers.iter().enumerate() {
            let values = standardised_column(&experience.overheard, ear.offers.len(), at);
            let values = &floats(&values)[..samples];
            for kind in usize::from(!is_for_policy)..2 {
                if subscriptions[..places[kind].end].contains(&Some(heard)) {
                    continue;
                }
                let times = |row| {
                    floats(row)
                        .iter()
                        .zip(values)
                        .map(|(residual, value)| residual * value)
                        .collect()
                };
                let tested: Vec<Vec<f32>> = match kind {
                    0 => probes.rows().take(probing.residuals()).map(times).collect(),
                    _ => vec![values.to_vec()],
                };
                let all = self.evidence[kind]
                    .entry(heard.column)
                    .or_insert_with(|| vec![Evidence::default(); tested.len()]);
                for (own, probe) in all.iter_mut().zip(&tested) {
                    own.add(probe, &targets[kind], experience.replicas);
                    let strength = log_e_value(own.sum.into(), own.variance.into(), PRIOR_VARIANCE)
                        - (tested.len() as f64).ln();
                    if strength > best[kind].0
                        && own.sum.abs() >= LEAST_CORRELATIONS[kind] * own.most
                    {
                        best[kind] = (strength, Some(heard));
                    }
                }
            }
        }
        // One at a time, and then afresh, since the others may only have gone with it.
        let mut ear = Ear { subscriptions, offers: Vec::new() };
        for kind in [1, 0] {
            if best[kind].1.is_some_and(|heard| ear.subscribe(heard, places[kind].clone())) {
                self.evidence[kind].clear();
            }
        }
        ear.subscriptions
    }

    /// Starts afresh, as the world has changed.
    pub fn forget(&mut self) {
        self.evidence = Default::default();
    }
}
