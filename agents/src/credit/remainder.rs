//! The effect of an agent on all those to whom it has no edge.
//!
//! Crediting their summed advantage as it is would bring back all of the team's noise. So that sum is
//! regressed on the agent's probes, and the agent is credited with the fitted value. Agents of one
//! shape share a fit, and each departs from it only as far as the data show that they differ.
//!
//! The regression is redone at every look from accumulated sums over the present non-edges, so an
//! effect leaves the remainder entirely once its edge is found.

use macm_causal::evidence::log_e_value;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    Signals,
    pairs::PRIOR_VARIANCE,
    regressors::{RIDGE, centred},
    signals::Trial,
    sum,
};
use crate::{
    Shape,
    kernels::{dot, floats_mut},
};

/// Agents are taken to differ when their scatter is this many standard errors above chance.
const SCATTER_THRESHOLD: f64 = 4.0;

/// One agent's normal equations, where x are its probes and R the others' summed long advantage.
#[derive(Serialize, Deserialize)]
struct Regression {
    /// Σ x·xᵀ.
    gram: Vec<f64>,
    /// Σ x·R, and the variance of each such sum.
    sums: Vec<f64>,
    variances: Vec<f64>,
    /// The fitted effect through each probe.
    effects: Vec<f32>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Remainder {
    agents: Vec<Regression>,
    /// The agents of each shape.
    pools: Vec<Vec<usize>>,
}

impl Remainder {
    pub(super) fn new(shapes: &[&Shape], probes: &[usize]) -> Self {
        let mut pools: Vec<Vec<usize>> = Vec::new();
        for agent in (0..shapes.len()).filter(|&agent| probes[agent] > 0) {
            match pools.iter_mut().find(|pool| shapes[pool[0]] == shapes[agent]) {
                Some(pool) => pool.push(agent),
                None => pools.push(vec![agent]),
            }
        }
        let empty = |&count: &usize| Regression {
            gram: vec![0.0; count * count],
            sums: vec![0.0; count],
            variances: vec![0.0; count],
            effects: vec![0.0; count],
        };
        Self { agents: probes.iter().map(empty).collect(), pools }
    }

    pub(super) fn active_agents(&self) -> usize {
        self.agents.iter().filter(|agent| agent.effects.iter().any(|&effect| effect != 0.0)).count()
    }

    /// Adds one rollout, with its advantages multiplied by `weight`.
    pub(super) fn observe(&mut self, signals: &[Signals], weight: f32) {
        let team =
            sum(signals[0].advantages.len(), signals.iter().map(|own| &own.long_advantages[..]));
        self.agents.par_iter_mut().zip(signals).with_min_len(8).for_each(|(regression, own)| {
            let Some(trial) = &own.trial else { return };
            let others: Vec<f32> =
                team.iter().zip(&own.long_advantages).map(|(team, own)| team - own).collect();
            let others = centred(&others, weight);
            let (mut squared, variances) = (others.clone(), trial.variances());
            floats_mut(&mut squared).iter_mut().for_each(|value| *value = value.powi(2));
            for (row, (probe, variance)) in trial.probes.rows().zip(&variances).enumerate() {
                regression.sums[row] += f64::from(dot(probe, &others));
                regression.variances[row] += f64::from(dot(variance, &squared));
            }
            regression
                .gram
                .iter_mut()
                .zip(&trial.probes.gram)
                .for_each(|(sum, product)| *sum += f64::from(weight * product));
        });
    }

    /// Refits all effects. `credited` gives the part of an agent's sums that its edges account for.
    pub(super) fn estimate(&mut self, rate: f64, credited: impl Fn(usize) -> Vec<f64>) {
        for pool in &self.pools {
            let member = |&agent: &usize| {
                let Regression { gram, sums, variances, .. } = &self.agents[agent];
                Equations {
                    gram: DMatrix::from_column_slice(sums.len(), sums.len(), gram),
                    sums: DVector::from_column_slice(sums) - DVector::from_vec(credited(agent)),
                    variances: DVector::from_column_slice(variances),
                }
            };
            let effects = fit(pool.iter().map(member).collect(), rate);
            for (&agent, effects) in pool.iter().zip(effects) {
                self.agents[agent].effects = effects.iter().map(|&effect| effect as f32).collect();
            }
        }
    }

    /// Adds the fitted remainder of each sample to `credit`.
    pub(super) fn add_credit(&self, agent: usize, trial: &Trial, credit: &mut [f32]) {
        trial.probes.add_effects(&self.agents[agent].effects, credit);
    }
}

struct Equations {
    gram: DMatrix<f64>,
    sums: DVector<f64>,
    variances: DVector<f64>,
}

impl Equations {
    /// The posterior mean under independent zero-mean priors with these variances. A variance of
    /// zero leaves its probe out, and an infinite one leaves it free.
    fn solve(&self, priors: &[f64]) -> DVector<f64> {
        let is_used = |&probe: &usize| priors[probe] > 0.0 && self.gram[(probe, probe)] > 0.0;
        let used: Vec<usize> = (0..priors.len()).filter(is_used).collect();
        let mut gram = self.gram.select_rows(&used).select_columns(&used);
        for (index, &probe) in used.iter().enumerate() {
            let noise = self.variances[probe] / gram[(index, index)];
            gram[(index, index)] += RIDGE * gram[(index, index)] + noise / priors[probe];
        }
        let mut effects = DVector::zeros(priors.len());
        if let Some(factor) = gram.cholesky() {
            let solved = factor.solve(&self.sums.select_rows(&used));
            used.iter().zip(&solved).for_each(|(&probe, &effect)| effects[probe] = effect);
        }
        effects
    }
}

/// Each member's effects: the pool's, plus its own shrunken departure from them.
fn fit(mut members: Vec<Equations>, rate: f64) -> Vec<DVector<f64>> {
    let (count, probes) = (members.len() as f64, members[0].sums.len());
    let pooled = Equations {
        gram: members.iter().map(|member| &member.gram).sum(),
        sums: members.iter().map(|member| &member.sums).sum(),
        // The product of two members' residuals is in both their sums, which can double the variance.
        variances: 2.0 * members.iter().map(|member| &member.variances).sum::<DVector<f64>>(),
    };
    let shared_prior = |probe: usize| {
        let evidence = log_e_value(
            pooled.sums[probe],
            pooled.variances[probe],
            PRIOR_VARIANCE * count * count,
        );
        if evidence >= (probes as f64 / rate).ln() { f64::INFINITY } else { 0.0 }
    };
    let shared = pooled.solve(&(0..probes).map(shared_prior).collect::<Vec<_>>());

    members.iter_mut().for_each(|member| member.sums -= &member.gram * &shared);
    // The variance of the members' true effects, by the method of moments.
    let scatter = |probe: usize| {
        let (mut tested, mut excess, mut sensitivity) = (0.0, 0.0, 0.0);
        for member in members.iter().filter(|member| member.variances[probe] > 0.0) {
            tested += 1.0;
            excess += member.sums[probe].powi(2) / member.variances[probe] - 1.0;
            sensitivity += member.gram[(probe, probe)].powi(2) / member.variances[probe];
        }
        // A chi-square bound (Laurent and Massart), which holds for small pools too.
        let chance = SCATTER_THRESHOLD * f64::sqrt(2.0 * tested) + SCATTER_THRESHOLD.powi(2);
        if excess > chance && sensitivity > 0.0 { excess / sensitivity } else { 0.0 }
    };
    let priors: Vec<f64> = (0..probes).map(scatter).collect();
    members.iter().map(|member| &shared + member.solve(&priors)).collect()
}
