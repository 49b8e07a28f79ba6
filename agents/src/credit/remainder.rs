//! The effect of an agent on all those to whom it has no edge.
//!
//! Crediting their summed advantage as it is would bring back all of the team's noise. So that sum is
//! regressed on the agent's probes, and the agent is credited with the fitted value. Agents of one
//! shape share a fit, and each departs from it only as far as the data show that they differ.
//!
//! The regression is redone at every look from accumulated sums over the present non-edges, so an
//! effect leaves the remainder entirely once its edge is found.

use macm_causal::evidence::log_e_value;
use macm_envs::codec;
use nalgebra::{DMatrixView, DVector};
use serde::{Deserialize, Serialize};

use super::{
    pairs::PRIOR_VARIANCE,
    regressors::{RIDGE, centred},
    signals::Trial,
};
use crate::kernels::{Lane, dot, floats_mut};

/// Agents are taken to differ when their scatter is this many standard errors above chance.
const SCATTER_THRESHOLD: f64 = 4.0;

/// One agent's normal equations, where x are its probes and R the others' summed long advantage.
#[derive(Serialize, Deserialize)]
pub(super) struct Regression {
    /// Σ x·xᵀ.
    #[serde(with = "codec::buffer")]
    gram: Vec<f64>,
    /// Σ x·R, and the variance of each such sum.
    sums: Vec<f64>,
    variances: Vec<f64>,
    /// The fitted effect through each probe.
    effects: Vec<f32>,
    /// Within a look: the part of the sums that is still unexplained.
    #[serde(skip)]
    rest: Vec<f64>,
}

impl Regression {
    pub(super) fn new(probes: usize) -> Self {
        let [sums, variances, rest] = [(); 3].map(|()| vec![0.0; probes]);
        Self { gram: vec![0.0; probes * probes], sums, variances, effects: vec![0.0; probes], rest }
    }

    pub(super) fn is_active(&self) -> bool {
        self.effects.iter().any(|&effect| effect != 0.0)
    }

    /// Adds one rollout, given its `own` and the `team`'s long advantages and a `weight` for them.
    pub(super) fn observe(
        &mut self,
        trial: &Trial,
        variances: &[Vec<Lane>],
        own: &[f32],
        team: &[f32],
        weight: f32,
    ) {
        let others: Vec<f32> = team.iter().zip(own).map(|(team, own)| team - own).collect();
        let others = centred(&others, weight);
        let mut squared = others.clone();
        floats_mut(&mut squared).iter_mut().for_each(|value| *value = value.powi(2));
        for (row, (probe, variance)) in trial.probes.rows().zip(variances).enumerate() {
            self.sums[row] += f64::from(dot(probe, &others));
            self.variances[row] += f64::from(dot(variance, &squared));
        }
        let products = self.gram.iter_mut().zip(&trial.probes.gram);
        products.for_each(|(sum, product)| *sum += f64::from(weight * product));
    }

    /// The first step of a fit: sets aside what its edges are `credited` with, and returns its terms
    /// for [`shared_effects`].
    pub(super) fn equations(&mut self, credited: &[f64]) -> Vec<f64> {
        self.rest = self.sums.iter().zip(credited).map(|(all, edges)| all - edges).collect();
        [&[1.0][..], &self.rest, &self.variances, &self.gram].concat()
    }

    /// The second step: takes on its pool's `shared` effects, and returns its terms for [`priors`].
    pub(super) fn scatter(&mut self, shared: &DVector<f64>) -> Vec<f64> {
        let (probes, mut terms) = (shared.len(), Vec::new());
        let gram = DMatrixView::from_slice(&self.gram, probes, probes);
        for (probe, explained) in (gram * shared).iter().enumerate() {
            self.rest[probe] -= explained;
            self.effects[probe] = shared[probe] as f32;
            terms.extend(scatter_terms(
                self.rest[probe],
                self.variances[probe],
                gram[(probe, probe)],
            ));
        }
        terms
    }

    /// The last step: adds its own shrunken departure from the shared effects.
    pub(super) fn fit(&mut self, priors: &[f64]) {
        let departure = solve(&self.gram, &self.rest, &self.variances, priors);
        self.effects.iter_mut().zip(&departure).for_each(|(effect, &own)| *effect += own as f32);
    }

    /// Adds the fitted remainder of each sample to `credit`.
    pub(super) fn add_credit(&self, trial: &Trial, credit: &mut [f32]) {
        trial.probes.add_effects(&self.effects, credit);
    }
}

/// One member's terms for [`priors`], from a `sum` that nothing shared explains, its `variance` by chance,
/// and the `information` in it.
pub(super) fn scatter_terms(sum: f64, variance: f64, information: f64) -> [f64; 3] {
    if variance == 0.0 {
        [0.0; 3]
    } else {
        [1.0, sum.powi(2) / variance - 1.0, information.powi(2) / variance]
    }
}

/// The posterior mean under independent zero-mean `priors` with these variances. A variance of zero
/// leaves its probe out, and an infinite one leaves it free.
pub(super) fn solve(gram: &[f64], sums: &[f64], variances: &[f64], priors: &[f64]) -> DVector<f64> {
    let gram = DMatrixView::from_slice(gram, priors.len(), priors.len());
    let is_used = |&probe: &usize| priors[probe] > 0.0 && gram[(probe, probe)] > 0.0;
    let used: Vec<usize> = (0..priors.len()).filter(is_used).collect();
    let mut gram = gram.select_rows(&used).select_columns(&used);
    for (index, &probe) in used.iter().enumerate() {
        let noise = variances[probe] / gram[(index, index)];
        gram[(index, index)] += RIDGE * gram[(index, index)] + noise / priors[probe];
    }
    let mut effects = DVector::zeros(priors.len());
    if let Some(factor) = gram.cholesky() {
        let sums = DVector::from_iterator(used.len(), used.iter().map(|&probe| sums[probe]));
        used.iter().zip(&factor.solve(&sums)).for_each(|(&probe, &effect)| effects[probe] = effect);
    }
    effects
}

/// A pool's significant effects, from the sum of its members' [`Regression::equations`].
pub(super) fn shared_effects(pooled: &[f64], probes: usize, rate: f64) -> DVector<f64> {
    let (members, sums, gram) = (pooled[0], &pooled[1..][..probes], &pooled[1 + 2 * probes..]);
    // The product of two members' residuals is in both their sums, which can double the variance.
    let variances: Vec<f64> = pooled[1 + probes..][..probes].iter().map(|sum| 2.0 * sum).collect();
    let prior = |(&sum, &variance): (&f64, &f64)| {
        let evidence = log_e_value(sum, variance, PRIOR_VARIANCE * members * members);
        if evidence >= (probes as f64 / rate).ln() { f64::INFINITY } else { 0.0 }
    };
    solve(gram, sums, &variances, &sums.iter().zip(&variances).map(prior).collect::<Vec<_>>())
}

/// The variance of a pool's true effects through each probe, by the method of moments, from the sum
/// of its members' [`Regression::scatter`].
pub(super) fn priors(pooled: &[f64]) -> Vec<f64> {
    let prior = |&[tested, excess, sensitivity]: &[f64; 3]| {
        // A chi-square bound (Laurent and Massart), which holds for small pools too.
        let chance = SCATTER_THRESHOLD * f64::sqrt(2.0 * tested) + SCATTER_THRESHOLD.powi(2);
        if excess > chance && sensitivity > 0.0 { excess / sensitivity } else { 0.0 }
    };
    pooled.as_chunks().0.iter().map(prior).collect()
}
