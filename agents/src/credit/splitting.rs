//! Divides a team reward among the agents, so that it can be credited like rewards of their own.
//!
//! The reward is taken to be a sum with one term per agent: a linear function of that agent's variables
//! before and after the step, and of its action, alone and times those before. Like agents share the
//! function, so their features can be summed, and the fit costs no more and is no noisier in a large team
//! than in a small one. An agent departs from it only as far as the agents are found to differ.
//!
//! Each agent also gets an equal part of what is left over. So the parts always add up to the reward, and
//! the ledger's remainder credits the leftover wherever actions are found to cause it.

use macm_envs::{ActionSpace, Domain, Encoder, Node, Spec, Tape, codec};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::regressors::{Regressors, centred};
use crate::kernels::lanes;

/// In a smaller team there is little noise to remove, and the reward mostly depends on joint actions.
const MIN_AGENTS: usize = 8;
/// The most features of all kinds of agent together.
const MAX_FEATURES: usize = 512;

/// Agents with variables and actions of the same kinds.
pub(super) struct Pool {
    kinds: (Vec<Domain>, ActionSpace),
    /// Its features among those of all pools.
    pub(super) features: std::ops::Range<usize>,
    pub(super) members: Vec<usize>,
}

/// How a team's features are made.
pub struct Splitting {
    pub(super) pools: Vec<Pool>,
    /// Each agent's pool, and the encoder of its own variables.
    agents: Vec<(usize, Encoder)>,
}

/// The fitted function.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Split {
    /// The weight of each feature of each pool.
    pub(super) shared: Vec<f32>,
    /// What each agent adds to its pool's, or nothing.
    pub(super) departures: Vec<Vec<f32>>,
}

/// One replica's normal equations: the gradient and curvature of the shared model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Equations {
    pub(super) rows: usize,
    /// The sums of products of the pools' summed features and, last, the reward.
    #[serde(with = "codec::buffer")]
    pub(super) products: Vec<f32>,
}

/// One replica's gradients of the departures.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gradients {
    /// The variance of the leftover.
    pub(super) variance: f32,
    /// Pool by pool and member by member, the sum of each feature's products with the leftover.
    #[serde(with = "codec::buffer")]
    pub(super) sums: Vec<f32>,
}

/// One replica's steps, a row each.
struct Replica {
    before: Vec<f32>,
    actions: Vec<f32>,
    after: Vec<f32>,
    rewards: Vec<f32>,
}

impl Replica {
    fn new(tape: &Tape, replica: usize) -> Self {
        let replicas = tape.takes[0].rewards.len();
        let rows = |of: fn(&macm_envs::Take) -> &[f32]| {
            let rows = tape
                .takes
                .iter()
                .map(of)
                .map(|all| &all[replica * (all.len() / replicas)..][..all.len() / replicas]);
            rows.collect::<Vec<_>>().concat()
        };
        Self {
            before: rows(|take| &take.before),
            actions: rows(|take| &take.actions),
            after: rows(|take| &take.after),
            rewards: rows(|take| &take.rewards),
        }
    }
}

/// How many numbers stand for an action.
fn gates(action: &ActionSpace) -> usize {
    if let ActionSpace::Discrete(choices) = action { choices - 1 } else { action.width() }
}

impl Splitting {
    /// None if the team is too small, or its agents too unlike, for a split to help.
    pub fn new(spec: &Spec) -> Option<Self> {
        let mut owned = vec![Vec::new(); spec.agents.len()];
        for (variable, own) in spec.variables.iter().enumerate() {
            own.owner.into_iter().for_each(|owner| owned[owner].push(variable));
        }
        let (mut pools, mut agents) = (Vec::<Pool>::new(), Vec::new());
        for (agent, variables) in owned.into_iter().enumerate() {
            let domains = variables.iter().map(|&own| Node::Variable(own).domain(spec)).collect();
            let (kinds, encoder) =
                ((domains, spec.agents[agent].action.clone()), Encoder::new(spec, variables));
            let pool = pools.iter().position(|pool| pool.kinds == kinds).unwrap_or(pools.len());
            if pool == pools.len() {
                let start = pools.last().map_or(0, |last| last.features.end);
                let end = start + 2 * encoder.width() + gates(&kinds.1) * (1 + encoder.width());
                pools.push(Pool {
                    kinds,
                    features: start..(end <= MAX_FEATURES).then_some(end)?,
                    members: Vec::new(),
                });
            }
            pools[pool].members.push(agent);
            agents.push((pool, encoder));
        }
        (agents.len() >= MIN_AGENTS).then_some(Self { pools, agents })
    }

    pub(super) fn width(&self) -> usize {
        self.pools.last().map_or(0, |last| last.features.end)
    }

    pub(super) fn agents(&self) -> usize {
        self.agents.len()
    }

    /// Calls `visit` with each agent, its pool, and its features: a row of steps for each.
    fn each_agent(
        &self,
        spec: &Spec,
        replica: &Replica,
        mut visit: impl FnMut(usize, &Pool, &[f32]),
    ) {
        let (steps, mut encoded, mut features) = (replica.rewards.len(), Vec::new(), Vec::new());
        for (pool, &agent) in
            self.pools.iter().flat_map(|pool| pool.members.iter().map(move |own| (pool, own)))
        {
            let (encoder, own) = (&self.agents[agent].1, &spec.agents[agent]);
            features.clear();
            for values in
                [&replica.before, &replica.after].into_iter().filter(|_| encoder.width() > 0)
            {
                encoded.clear();
                encoder.encode(values, spec.width(), &mut encoded);
                for feature in 0..encoder.width() {
                    features.extend(encoded.chunks_exact(encoder.width()).map(|row| row[feature]));
                }
            }
            for gate in 0..gates(&own.action) {
                let actions = replica
                    .actions
                    .chunks_exact(spec.action_width())
                    .map(|row| &row[own.action_columns.clone()]);
                let start = features.len();
                features.extend(actions.map(|action| match own.action {
                    ActionSpace::Discrete(_) => f32::from(action[0] == (gate + 1) as f32),
                    _ => action[gate],
                }));
                features.extend_from_within(..encoder.width() * steps);
                let (gate, products) = features[start..].split_at_mut(steps);
                for product in products.chunks_exact_mut(steps) {
                    product.iter_mut().zip(&*gate).for_each(|(product, gate)| *product *= gate);
                }
            }
            visit(agent, pool, &features);
        }
    }

    /// The equations of each of the first `replicas` on the `tape`. Each is centred on its own means, so
    /// that it does not depend on the others in its batch.
    pub fn equations(&self, spec: &Spec, tape: &Tape, replicas: usize) -> Vec<Equations> {
        let of_replica = |replica: usize| {
            let (replica, rows) = (Replica::new(tape, replica), tape.takes.len());
            let mut totals = vec![0.0; self.width() * rows];
            self.each_agent(spec, &replica, |_, pool, features| {
                totals[pool.features.start * rows..]
                    .iter_mut()
                    .zip(features)
                    .for_each(|(total, own)| *total += own);
            });
            let all =
                totals.chunks(rows).chain([&replica.rewards[..]]).flat_map(|row| centred(row, 1.0));
            Equations { rows, products: Regressors::new(all.collect(), lanes(rows)).gram }
        };
        (0..replicas).into_par_iter().map(of_replica).collect()
    }

    /// For each replica on the `tape`, each agent's part of the reward in each step. For the first
    /// `examined` replicas, also the gradients.
    pub fn parts(
        &self,
        spec: &Spec,
        tape: &Tape,
        split: &Split,
        examined: usize,
    ) -> (Vec<Vec<f32>>, Vec<Gradients>) {
        let of_replica = |number: usize| {
            let (replica, steps) = (Replica::new(tape, number), tape.takes.len());
            let (mut parts, mut leftover, mut kept) =
                (vec![0.0; self.agents.len() * steps], replica.rewards.clone(), Vec::new());
            self.each_agent(spec, &replica, |agent, pool, features| {
                let part = &mut parts[agent * steps..][..steps];
                for weights in [&split.shared[pool.features.clone()], &split.departures[agent]] {
                    for (row, weight) in features.chunks_exact(steps).zip(weights) {
                        part.iter_mut()
                            .zip(row)
                            .for_each(|(part, feature)| *part += weight * feature);
                    }
                }
                leftover.iter_mut().zip(&*part).for_each(|(left, part)| *left -= part);
                if number < examined {
                    kept.extend_from_slice(features);
                }
            });
            for part in parts.chunks_exact_mut(steps) {
                part.iter_mut()
                    .zip(&leftover)
                    .for_each(|(part, left)| *part += left / self.agents.len() as f32);
            }
            let (mean, variance) = crate::returns::moments(leftover.iter().copied());
            let sum = |row: &[f32]| {
                row.iter().zip(&leftover).map(|(feature, left)| feature * (left - mean)).sum()
            };
            (
                parts,
                (number < examined).then(|| Gradients {
                    variance,
                    sums: kept.chunks_exact(steps).map(sum).collect(),
                }),
            )
        };
        let (parts, gradients): (_, Vec<_>) =
            (0..tape.takes[0].rewards.len()).into_par_iter().map(of_replica).unzip();
        (parts, gradients.into_iter().flatten().collect())
    }
}
