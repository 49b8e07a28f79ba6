//! Tests whether each agent's probes predict each other agent's advantage.
//!
//! For cause i, probe x and target j, the sum S = Σ x(t)·A_j(t) is a martingale if i does not affect
//! j. Its variance V is accumulated beside it, and (S, V) gives an e-value. A pair's evidence is the
//! mean over the probes, and e-BH over all pairs bounds the false discovery rate at every look. Sums
//! are kept until a mechanism changes, so an edge outlives the exploration that found it.
//!
//! The sums are matrix products between tiles of causes and panels of 16 targets.

use std::{collections::HashMap, ops::Range};

use macm_causal::evidence::log_e_value;
use macm_envs::codec;
use serde::{Deserialize, Serialize};

use super::{Advantages, CAUSES_PER_TILE, Influence, regressors::centred, signals::Trial};
use crate::kernels::{Lane, Matrix, WIDTH, add_product, floats, lanes, zeros};

/// The ρ of the e-values: the variance that a hundred fair coin tosses give.
pub(super) const PRIOR_VARIANCE: f64 = 25.0;
/// A former edge is dropped once its effect is so many standard errors below what it was.
const REFUTING_ERRORS: f32 = 3.0;

/// The sums between a tile's causes and their candidate targets.
#[derive(Serialize, Deserialize)]
pub(super) struct PairTests {
    /// Where each cause's probes start among the rows, and then the number of rows.
    offsets: Vec<usize>,
    /// In ascending order.
    panels: Vec<usize>,
    /// For each row, Σ x², and S with the cause's own advantage.
    information: Vec<f32>,
    own_sums: Vec<f32>,
    /// For each panel and row, a lane of S, of V, and of S with the long advantage.
    #[serde(with = "codec::buffer")]
    sums: Vec<Lane>,
    #[serde(with = "codec::buffer")]
    variances: Vec<Lane>,
    #[serde(with = "codec::buffer")]
    long_sums: Vec<Lane>,
}

/// A pair with enough evidence to be a discovery at some threshold.
pub(super) struct Candidate {
    target: usize,
    pub(super) log_e_value: f64,
    size: f32,
}

/// The centred advantages of 16 targets, with a lane per sample.
pub(super) struct Panel {
    short: Vec<Lane>,
    squared: Vec<Lane>,
    long: Vec<Lane>,
}

impl Panel {
    pub(super) fn new<'a>(
        targets: impl Iterator<Item = &'a Advantages>,
        samples: usize,
        weight: f32,
    ) -> Self {
        let [mut short, mut squared, mut long] = [(); 3].map(|()| zeros(samples));
        for (place, target) in targets.enumerate() {
            let rows = [&target.short, &target.long].map(|row| centred(row, weight));
            let pairs = floats(&rows[0]).iter().zip(floats(&rows[1])).take(samples);
            for (at, (&near, &far)) in pairs.enumerate() {
                (short[at].0[place], squared[at].0[place], long[at].0[place]) =
                    (near, near * near, far);
            }
        }
        Self { short, squared, long }
    }
}

impl PairTests {
    /// Tests against `panels` for causes with so many `probes` each.
    pub(super) fn new(panels: Vec<usize>, probes: &[usize]) -> Self {
        let offsets: Vec<usize> =
            (0..=probes.len()).map(|cause| probes[..cause].iter().sum()).collect();
        let rows = offsets[probes.len()];
        let [sums, variances, long_sums] = [(); 3].map(|()| zeros(panels.len() * rows));
        let [information, own_sums] = [(); 2].map(|()| vec![0.0; rows]);
        Self { offsets, panels, information, own_sums, sums, variances, long_sums }
    }

    pub(super) fn is_shaped_like(&self, other: &Self) -> bool {
        self.offsets == other.offsets && self.panels == other.panels
    }

    /// Adds one rollout of `trials`, each with its variances. The panels have been multiplied by
    /// `weight`.
    pub(super) fn observe(
        &mut self,
        trials: &[(&Trial, Vec<Vec<Lane>>)],
        panels: &HashMap<usize, Panel>,
        samples: usize,
        weight: f32,
    ) {
        // One spare lane per row keeps the rows from sharing the same few cache sets.
        let (rows, stride) = (self.information.len(), lanes(samples) + 1);
        let [mut probes, mut variances] = [(); 2].map(|()| Vec::with_capacity(rows * stride));
        let mut row = 0;
        for (trial, own_variances) in trials {
            let count = trial.own_sums.len();
            for (index, (probe, variance)) in trial.probes.rows().zip(own_variances).enumerate() {
                for (all, own) in [(&mut probes, probe), (&mut variances, variance)] {
                    all.extend_from_slice(own);
                    all.push(Lane::default());
                }
                self.information[row] += weight * trial.probes.gram[index * count + index];
                self.own_sums[row] += weight * trial.own_sums[index];
                row += 1;
            }
        }
        for (index, panel) in self.panels.iter().enumerate() {
            let [probes, variances] = [&probes, &variances]
                .map(|all| Matrix::new(floats(all), rows, samples, stride * WIDTH));
            let Panel { short, squared, long } = &panels[panel];
            add_product(probes, short, 1, &mut self.sums[index * rows..]);
            add_product(variances, squared, 1, &mut self.variances[index * rows..]);
            add_product(probes, long, 1, &mut self.long_sums[index * rows..]);
        }
    }

    /// Whom `cause` affects: the discoveries that carry `min_share` of its total effect.
    pub(super) fn edges(
        &self,
        cause: usize,
        candidates: &[Candidate],
        threshold: f64,
        min_share: f32,
    ) -> Vec<Influence> {
        let found = || candidates.iter().filter(|candidate| candidate.log_e_value >= threshold);
        let own = self.size(cause, self.own_sums[self.rows(cause)].iter().copied());
        let total = own + found().map(|candidate| candidate.size).sum::<f32>();
        let edges = found().filter(|candidate| candidate.size >= min_share * total);
        edges.map(|edge| Influence { target: edge.target, size: Some(edge.size) }).collect()
    }

    /// The number of `row` and `target` in a `table` of sums.
    fn cell(&self, table: &[Lane], row: usize, target: usize) -> f32 {
        let panel = self.panels.partition_point(|&panel| panel < target / WIDTH);
        table[panel * self.information.len() + row].0[target % WIDTH]
    }

    /// For each probe of `cause`, the sum with the long advantages of the targets of `edges`.
    pub(super) fn long_sums(&self, cause: usize, edges: &[Influence]) -> Vec<f64> {
        let sum = |row| {
            edges.iter().map(|edge| f64::from(self.cell(&self.long_sums, row, edge.target))).sum()
        };
        self.rows(cause).map(sum).collect()
    }

    /// Whether the effect of `cause` is now clearly smaller than that of a former `edge`.
    pub(super) fn refutes(&self, cause: usize, edge: &Influence) -> bool {
        let most = |row: usize| {
            let [sum, variance] =
                [&self.sums, &self.variances].map(|table| self.cell(table, row, edge.target));
            sum.abs() + REFUTING_ERRORS * (variance + PRIOR_VARIANCE as f32).sqrt()
        };
        edge.size.is_some_and(|size| self.size(cause, self.rows(cause).map(most)) < size)
    }

    fn rows(&self, cause: usize) -> Range<usize> {
        self.offsets[cause % CAUSES_PER_TILE]..self.offsets[cause % CAUSES_PER_TILE + 1]
    }

    /// The root mean square effect through the strongest probe of `cause`, given the probes' `sums`.
    fn size(&self, cause: usize, sums: impl Iterator<Item = f32>) -> f32 {
        let information = &self.information[self.rows(cause)];
        let typical = information.iter().sum::<f32>() / information.len() as f32;
        let informed = sums.zip(information).filter(|&(_, &own)| own > 0.0);
        informed.map(|(sum, own)| sum.abs() / (own * typical).sqrt()).fold(0.0, f32::max)
    }

    /// The targets whose log e-value is at least `floor`.
    pub(super) fn candidates(&self, cause: usize, floor: f64) -> Vec<Candidate> {
        let (rows, mut found) = (self.rows(cause), Vec::new());
        for (index, &panel) in self.panels.iter().enumerate() {
            let first = index * self.information.len();
            let (sums, variances) =
                (&self.sums[first..][rows.clone()], &self.variances[first..][rows.clone()]);
            // The first term of the log e-value bounds it, and rules out most pairs cheaply.
            let mut bounds = [0.0f32; WIDTH];
            for (sums, variances) in sums.iter().zip(variances) {
                for (bound, (sum, variance)) in
                    bounds.iter_mut().zip(sums.0.iter().zip(variances.0))
                {
                    *bound = bound.max(0.5 * sum * sum / (variance + PRIOR_VARIANCE as f32));
                }
            }
            for (place, bound) in
                bounds.map(f64::from).into_iter().enumerate().filter(|&(_, b)| b >= floor)
            {
                let relative = |(sum, variance): (&Lane, &Lane)| {
                    (log_e_value(sum.0[place].into(), variance.0[place].into(), PRIOR_VARIANCE)
                        - bound)
                        .exp()
                };
                let mean =
                    sums.iter().zip(variances).map(relative).sum::<f64>() / sums.len() as f64;
                let size = self.size(cause, sums.iter().map(|sum| sum.0[place]));
                found.push(Candidate {
                    target: panel * WIDTH + place,
                    log_e_value: bound + mean.ln(),
                    size,
                });
            }
        }
        found.retain(|candidate| candidate.target != cause && candidate.log_e_value >= floor);
        found
    }
}
