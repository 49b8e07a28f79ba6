//! Tests whether each agent's probes predict each other agent's advantage.
//!
//! For cause i, probe x and target j, the sum S = Σ x(t)·A_j(t) is a martingale if i does not affect
//! j. Its variance V is accumulated beside it, and (S, V) gives an e-value. A pair's evidence is the
//! mean over the probes, and e-BH over all pairs bounds the false discovery rate at every look. Sums
//! are never forgotten, so an edge outlives the exploration that found it.
//!
//! The sums are matrix products between tiles of causes and panels of 16 targets.

use macm_causal::evidence::{discovery_threshold, log_e_value};
use macm_envs::Spec;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Config, Influence, Signals, regressors::centred};
use crate::kernels::{Lane, Matrix, WIDTH, add_product, floats, lanes, zeros};

const CAUSES_PER_TILE: usize = 8;
/// The ρ of the e-values: the variance that a hundred fair coin tosses give.
pub(super) const PRIOR_VARIANCE: f64 = 25.0;
/// So many rollouts are always examined. Later, large teams examine one in several.
const FIRST_LOOKS: usize = 32;
/// Later rollouts are thinned until about this many targets per cause and rollout are tested.
const TARGETS_PER_ROLLOUT: usize = 64;

/// The sums between some consecutive causes and their candidate targets.
#[derive(Serialize, Deserialize)]
struct Tile {
    /// Where each cause's probes start among the rows, and then the number of rows.
    offsets: Vec<usize>,
    /// Panel p is the agents from 16·p. In ascending order, with the causes' own.
    panels: Vec<usize>,
    /// For each row, Σ x², and S with the cause's own advantage.
    information: Vec<f32>,
    own_sums: Vec<f32>,
    /// For each panel and row, a lane of S, of V, and of S with the long advantage.
    sums: Vec<Lane>,
    variances: Vec<Lane>,
    long_sums: Vec<Lane>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PairTests {
    tiles: Vec<Tile>,
    agents: usize,
    hypotheses: usize,
}

/// A pair with enough evidence to be a discovery at some threshold.
struct Candidate {
    target: usize,
    log_e_value: f64,
    size: f32,
}

/// The panels to test for the causes from `first`.
fn panels(config: &Config, spec: &Spec, first: usize) -> Vec<usize> {
    let (agents, links) =
        (spec.agents.len(), |agent: usize| spec.agents[agent].links.iter().copied());
    let causes = first..(first + CAUSES_PER_TILE).min(agents);
    if agents <= config.all_pairs_up_to || causes.clone().any(|cause| links(cause).len() == 0) {
        return (0..lanes(agents)).collect();
    }
    let near = causes.clone().flat_map(links).flat_map(|next| links(next).chain([next]));
    let mut panels: Vec<usize> = near.chain(causes).map(|agent| agent / WIDTH).collect();
    panels.sort_unstable();
    panels.dedup();
    panels
}

impl PairTests {
    pub(super) fn memory(config: &Config, spec: &Spec, probes: &[usize]) -> f64 {
        let tile = |(index, probes): (usize, &[usize])| {
            let panels = panels(config, spec, index * CAUSES_PER_TILE).len();
            (3 * size_of::<Lane>() * panels) as f64 * probes.iter().sum::<usize>() as f64
        };
        probes.chunks(CAUSES_PER_TILE).enumerate().map(tile).sum()
    }

    /// Tests for agents with so many `probes` each.
    pub(super) fn new(config: &Config, spec: &Spec, probes: &[usize]) -> Self {
        let (agents, mut hypotheses, mut tiles) = (probes.len(), 0, Vec::new());
        for (index, probes) in probes.chunks(CAUSES_PER_TILE).enumerate() {
            let panels = panels(config, spec, index * CAUSES_PER_TILE);
            let targets: usize = panels.iter().map(|panel| WIDTH.min(agents - panel * WIDTH)).sum();
            hypotheses += (targets - 1) * probes.iter().filter(|&&count| count > 0).count();
            let offsets: Vec<usize> =
                (0..=probes.len()).map(|cause| probes[..cause].iter().sum()).collect();
            let rows = offsets[probes.len()];
            let [sums, variances, long_sums] = [(); 3].map(|()| zeros(panels.len() * rows));
            tiles.push(Tile {
                offsets,
                panels,
                information: vec![0.0; rows],
                own_sums: vec![0.0; rows],
                sums,
                variances,
                long_sums,
            });
        }
        Self { tiles, agents, hypotheses }
    }

    /// Whether this rollout is examined. Thinning keeps the cost per agent level as teams grow.
    pub(super) fn looks_at(&self, iteration: usize) -> bool {
        let period = (self.hypotheses / self.agents).div_ceil(TARGETS_PER_ROLLOUT);
        iteration < FIRST_LOOKS || iteration.is_multiple_of(period.clamp(1, iteration / 8))
    }

    /// Adds one rollout, with its advantages multiplied by `weight`.
    pub(super) fn observe(&mut self, signals: &[Signals], weight: f32) {
        let samples = signals[0].advantages.len();
        let panel = |targets: &[Signals]| {
            let [mut short, mut squared, mut long] = [(); 3].map(|()| zeros(samples));
            for (place, target) in targets.iter().enumerate() {
                let rows =
                    [&target.advantages, &target.long_advantages].map(|row| centred(row, weight));
                for (at, (&near, &far)) in
                    floats(&rows[0]).iter().zip(floats(&rows[1])).take(samples).enumerate()
                {
                    (short[at].0[place], squared[at].0[place], long[at].0[place]) =
                        (near, near * near, far);
                }
            }
            [short, squared, long]
        };
        let panels: Vec<[Vec<Lane>; 3]> = signals.par_chunks(WIDTH).map(panel).collect();

        self.tiles.par_iter_mut().zip(signals.par_chunks(CAUSES_PER_TILE)).for_each(
            |(tile, causes)| {
                // One spare lane per row keeps the rows from sharing the same few cache sets.
                let (rows, stride) = (tile.information.len(), lanes(samples) + 1);
                let (mut probes, mut variances) = (zeros(rows * stride), zeros(rows * stride));
                let mut row = 0;
                for trial in causes.iter().filter_map(|own| own.trial.as_ref()) {
                    let (count, own_variances) = (trial.own_sums.len(), trial.variances());
                    for (index, (probe, variance)) in
                        trial.probes.rows().zip(&own_variances).enumerate()
                    {
                        probes[row * stride..][..stride - 1].copy_from_slice(probe);
                        variances[row * stride..][..stride - 1].copy_from_slice(variance);
                        tile.information[row] += weight * trial.probes.gram[index * count + index];
                        tile.own_sums[row] += weight * trial.own_sums[index];
                        row += 1;
                    }
                }
                let [probes, variances] = [&probes, &variances]
                    .map(|all| Matrix::new(floats(all), rows, samples, stride * WIDTH));
                for (index, &panel) in tile.panels.iter().enumerate() {
                    let [short, squared, long] = &panels[panel];
                    add_product(probes, short, 1, &mut tile.sums[index * rows..]);
                    add_product(variances, squared, 1, &mut tile.variances[index * rows..]);
                    add_product(probes, long, 1, &mut tile.long_sums[index * rows..]);
                }
            },
        );
    }

    /// Whom each agent affects: the discoveries that carry enough of its total effect.
    pub(super) fn edges(&self, config: &Config) -> Vec<Vec<Influence>> {
        let rate = config.false_discovery_rate;
        let of = |cause: usize| self.tiles[cause / CAUSES_PER_TILE].candidates(cause, -rate.ln());
        let candidates: Vec<Vec<Candidate>> =
            (0..self.agents).into_par_iter().with_min_len(16).map(of).collect();
        let evidence = candidates.iter().flatten().map(|candidate| candidate.log_e_value);
        let threshold = discovery_threshold(evidence.collect(), self.hypotheses, rate);

        let keep = |(cause, mut found): (usize, Vec<Candidate>)| {
            let tile = &self.tiles[cause / CAUSES_PER_TILE];
            found.retain(|candidate| candidate.log_e_value >= threshold);
            let own = tile.size(cause, tile.own_sums[tile.rows(cause)].iter().copied());
            let total = own + found.iter().map(|candidate| candidate.size).sum::<f32>();
            found.retain(|candidate| candidate.size >= config.min_share * total);
            found
                .iter()
                .map(|edge| Influence { target: edge.target, size: Some(edge.size) })
                .collect()
        };
        candidates.into_iter().enumerate().map(keep).collect()
    }

    /// For each probe of `cause`, the sum with the long advantages of the targets of `edges`.
    pub(super) fn long_sums(&self, cause: usize, edges: &[Influence]) -> Vec<f64> {
        let tile = &self.tiles[cause / CAUSES_PER_TILE];
        let cell = |row: usize, target: usize| {
            let panel = tile.panels.partition_point(|&panel| panel < target / WIDTH);
            f64::from(tile.long_sums[panel * tile.information.len() + row].0[target % WIDTH])
        };
        tile.rows(cause).map(|row| edges.iter().map(|edge| cell(row, edge.target)).sum()).collect()
    }
}

impl Tile {
    fn rows(&self, cause: usize) -> std::ops::Range<usize> {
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
    fn candidates(&self, cause: usize, floor: f64) -> Vec<Candidate> {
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
