//! Turns signals into credit for a stretch of the team.
//!
//! The probes, which are most of the data and most of the work, stay with the ledger of their agent.
//! Ledgers pass one another only advantages and a few [polls](Poll).

use std::{collections::HashMap, ops::Range, sync::Arc};

use macm_causal::evidence::discovery_threshold;
use macm_envs::{Error, Result, codec};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    Advantages, CAUSES_PER_TILE, Influence, Poll, Rule, Signals, Totals,
    pairs::{Candidate, PairTests, Panel},
    pooling::{Terms, add_up},
    remainder::{self, Regression},
    scheme::Scheme,
    sum,
};
use crate::{kernels::WIDTH, returns::moments};

const SNAPSHOT_VERSION: u8 = 1;

// The numbers of the sums over the whole team, in the first poll.
const VARIANCE: usize = 0;
const SHORT: usize = 1;
const LONG: usize = 2;

/// All that is known about some consecutive causes.
#[derive(Serialize, Deserialize)]
struct Tile {
    /// Whom each affects, in ascending order.
    graph: Vec<Vec<Influence>>,
    pairs: PairTests,
    regressions: Vec<Regression>,
    /// Each cause's edges from before a change of the world, if there was one. They stay until they are
    /// refuted, since a policy that has settled gives little fresh evidence.
    #[serde(default)]
    former: Vec<Vec<Influence>>,
}

impl Tile {
    fn new(scheme: &Scheme, causes: Range<usize>) -> Self {
        let probes = &scheme.probes[causes.clone()];
        Self {
            pairs: PairTests::new(scheme.panels[causes.start / CAUSES_PER_TILE].to_vec(), probes),
            graph: scheme.declared[causes].to_vec(),
            regressions: probes.iter().map(|&count| Regression::new(count)).collect(),
            former: Vec::new(),
        }
    }
}

/// What a ledger does next.
pub enum Turn {
    /// It needs the [`Totals`] of this poll and those of all other ledgers, which ask at the same time.
    Ask(Poll),
    /// It has each of its agents' credit for its effects on the others.
    Done(Vec<Vec<f32>>),
}

/// Which totals a ledger waits for.
#[derive(Default)]
enum Awaited {
    #[default]
    TeamSums,
    Threshold(Vec<Vec<Candidate>>),
    PooledEquations,
    Scatter,
}

/// The rollout that is being settled.
#[derive(Default)]
struct Round {
    is_look: bool,
    signals: Vec<Signals>,
    /// The advantages of other ledgers' agents.
    heard: HashMap<usize, Advantages>,
    /// The sum of all agents' advantages, if any can get the team's credit.
    team: Vec<f32>,
    awaited: Awaited,
}

/// The evidence about whom some agents affect, and their credit from it.
pub struct Ledger {
    scheme: Arc<Scheme>,
    own: Range<usize>,
    tiles: Vec<Tile>,
    round: Round,
    is_rough: bool,
}

impl Ledger {
    /// A ledger for the agents of `own`, which must be whole tiles of [`CAUSES_PER_TILE`].
    pub fn new(scheme: Arc<Scheme>, own: Range<usize>) -> Self {
        let tile = |first: usize| Tile::new(&scheme, first..own.end.min(first + CAUSES_PER_TILE));
        let tiles = own.clone().step_by(CAUSES_PER_TILE).map(tile).collect();
        Self { scheme, own, tiles, round: Round::default(), is_rough: false }
    }

    /// Whom each of its agents is now taken to affect.
    pub fn graph(&self) -> impl Iterator<Item = &Vec<Influence>> {
        self.tiles.iter().flat_map(|tile| &tile.graph)
    }

    /// How many of its agents are credited with a thinly spread effect.
    pub fn diffuse_agents(&self) -> usize {
        self.tiles.iter().flat_map(|tile| &tile.regressions).filter(|own| own.is_active()).count()
    }

    /// Drops the evidence about all causes that are tested against any of the `changed` agents.
    pub fn forget(&mut self, changed: &[usize]) {
        for (first, tile) in self.own.clone().step_by(CAUSES_PER_TILE).zip(&mut self.tiles) {
            let panels = &self.scheme.panels[first / CAUSES_PER_TILE];
            if changed.iter().any(|agent| panels.binary_search(&(agent / WIDTH)).is_ok()) {
                let fresh = Tile::new(&self.scheme, first..first + tile.graph.len());
                *tile = Tile { graph: tile.graph.clone(), former: tile.graph.clone(), ..fresh };
            }
        }
    }

    /// Says whether the agents' rewards are parts of a split that leaves most of the team's over. A line in
    /// the probes is then too poor a model of the rest, so an agent that is found to move the rest gets the
    /// whole team's credit.
    pub fn set_rough(&mut self, is_rough: bool) {
        self.is_rough = is_rough;
    }

    /// Starts on a rollout, with its own agents' `signals` and the advantages of the others among its
    /// [targets](Scheme::targets).
    pub fn open(
        &mut self,
        iteration: usize,
        signals: Vec<Signals>,
        heard: HashMap<usize, Advantages>,
    ) -> Turn {
        let is_look = self.scheme.looks_at(iteration);
        let has_team_rule = self.is_rough || self.scheme.rules.contains(&Rule::Team);
        self.round = Round { is_look, signals, heard, ..Round::default() };
        if !is_look && !has_team_rule {
            return self.close();
        }
        let terms = |tile: &[Signals]| {
            let all = || tile.iter().map(|own| &own.advantages);
            let widen = |sums: Vec<f32>| sums.into_iter().map(f64::from).collect();
            let samples = tile[0].advantages.short.len();
            let mut terms = Vec::new();
            if has_team_rule {
                terms.push(Terms(SHORT, widen(sum(samples, all().map(|own| &own.short[..])))));
            }
            if is_look {
                let variances = all().map(|own| f64::from(moments(own.short.iter().copied()).1));
                terms.push(Terms(VARIANCE, vec![variances.sum()]));
                terms.push(Terms(LONG, widen(sum(samples, all().map(|own| &own.long[..])))));
            }
            terms
        };
        let tiles = self.round.signals.par_chunks(CAUSES_PER_TILE).with_min_len(8);
        Turn::Ask(Poll { terms: tiles.flat_map_iter(terms).collect(), ..Poll::default() })
    }

    /// Answers the `polls` of all ledgers, which must be in the order of their agents.
    pub fn total(&self, polls: Vec<Poll>) -> Totals {
        let evidence = polls.iter().flat_map(|poll| &poll.evidence).copied().collect();
        let rate = self.scheme.config.false_discovery_rate;
        Totals {
            threshold: discovery_threshold(evidence, self.scheme.hypotheses, rate),
            sums: add_up(polls.into_iter().flat_map(|poll| poll.terms)),
        }
    }

    /// Goes on with the answer to its latest poll.
    pub fn proceed(&mut self, totals: &Totals) -> Turn {
        let narrow = |number| totals.sum(number).iter().map(|&sum| sum as f32).collect::<Vec<_>>();
        let terms = match std::mem::take(&mut self.round.awaited) {
            Awaited::TeamSums => {
                self.round.team = narrow(SHORT);
                if !self.round.is_look {
                    return self.close();
                }
                // Each rollout counts by its precision, so that a noisy start does not drown the rest.
                let spread = (totals.sum(VARIANCE)[0] / self.scheme.rules.len() as f64).sqrt();
                let weight = if spread > 1e-12 { spread.recip() as f32 } else { 0.0 };
                let candidates = self.observe(&narrow(LONG), weight);
                let evidence = candidates.iter().flatten().map(|found| found.log_e_value).collect();
                self.round.awaited = Awaited::Threshold(candidates);
                return Turn::Ask(Poll { evidence, ..Poll::default() });
            }
            Awaited::Threshold(candidates) => {
                self.round.awaited = Awaited::PooledEquations;
                let share = self.scheme.config.min_share;
                self.each_tested(|tile, index, place, _| {
                    let (pairs, found) = (&tile.pairs, &candidates[index]);
                    let mut edges = pairs.edges(place, found, totals.threshold, share);
                    if let Some(former) = tile.former.get_mut(place) {
                        former.retain(|edge| !pairs.refutes(place, edge));
                        edges.extend_from_slice(former);
                        edges.sort_by_key(|edge| edge.target);
                        edges.dedup_by_key(|edge| edge.target);
                    }
                    tile.graph[place] = edges;
                    tile.regressions[place].equations(&pairs.long_sums(place, &tile.graph[place]))
                })
            }
            Awaited::PooledEquations => {
                self.round.awaited = Awaited::Scatter;
                let rate = self.scheme.config.false_discovery_rate;
                let shared = self.by_pool(|pool, probes| {
                    remainder::shared_effects(totals.sum(pool), probes, rate)
                });
                self.each_tested(|tile, _, place, pool| {
                    tile.regressions[place].scatter(&shared[&pool])
                })
            }
            Awaited::Scatter => {
                let priors = self.by_pool(|pool, _| remainder::priors(totals.sum(pool)));
                self.each_tested(|tile, _, place, pool| {
                    tile.regressions[place].fit(&priors[&pool]);
                    Vec::new()
                });
                return self.close();
            }
        };
        Turn::Ask(Poll { terms, ..Poll::default() })
    }

    /// Calls `work` with each pool of its agents, and their number of probes.
    fn by_pool<T>(&self, work: impl Fn(usize, usize) -> T) -> HashMap<usize, T> {
        let mut results = HashMap::new();
        for pool in self.scheme.pools[self.own.clone()].iter().flatten().copied() {
            results.entry(pool).or_insert_with(|| work(pool, self.scheme.probes[pool]));
        }
        results
    }

    /// Calls `work` with each tested agent's tile, its places in the ledger and in the tile, and its
    /// pool. Returns each tile's sums of the results, by pool.
    fn each_tested(
        &mut self,
        work: impl Fn(&mut Tile, usize, usize, usize) -> Vec<f64> + Sync,
    ) -> Vec<Terms> {
        let pools = self.scheme.pools[self.own.clone()].par_chunks(CAUSES_PER_TILE);
        let tiles = self.tiles.par_iter_mut().zip(pools).enumerate().with_min_len(4);
        let terms = tiles.flat_map_iter(|(index, (tile, pools))| {
            let tested = pools.iter().enumerate().filter_map(|(place, &pool)| Some((place, pool?)));
            let first = index * CAUSES_PER_TILE;
            add_up(tested.map(|(place, pool)| Terms(pool, work(tile, first + place, place, pool))))
        });
        terms.collect()
    }

    /// Adds the rollout to the evidence, and returns each agent's candidates for an edge.
    fn observe(&mut self, team: &[f32], weight: f32) -> Vec<Vec<Candidate>> {
        let (round, scheme, own) = (&self.round, &self.scheme, &self.own);
        let panel = |panel: usize| {
            let targets = panel * WIDTH..scheme.rules.len().min((panel + 1) * WIDTH);
            (
                panel,
                Panel::new(targets.map(|target| round.advantages(own, target)), team.len(), weight),
            )
        };
        let panels: HashMap<usize, Panel> =
            scheme.panels_of(own).into_par_iter().map(panel).collect();

        let floor = -scheme.config.false_discovery_rate.ln();
        let tiles = self.tiles.par_iter_mut().zip(round.signals.par_chunks(CAUSES_PER_TILE));
        let candidates = tiles.enumerate().flat_map_iter(|(index, (tile, causes))| {
            let mut trials = Vec::new();
            for (own, regression) in causes.iter().zip(&mut tile.regressions) {
                let Some(trial) = &own.trial else { continue };
                let variances = trial.variances();
                regression.observe(trial, &variances, &own.advantages.long, team, weight);
                trials.push((trial, variances));
            }
            tile.pairs.observe(&trials, &panels, team.len(), weight);
            let (pairs, first) = (&tile.pairs, own.start + index * CAUSES_PER_TILE);
            (first..first + causes.len()).map(move |cause| pairs.candidates(cause, floor))
        });
        candidates.collect()
    }

    fn close(&mut self) -> Turn {
        let round = std::mem::take(&mut self.round);
        let credit = |(index, own): (usize, &Signals)| {
            let (tile, place) = (&self.tiles[index / CAUSES_PER_TILE], index % CAUSES_PER_TILE);
            let short = &own.advantages.short;
            let moves_all = self.is_rough && tile.regressions[place].is_active();
            if moves_all || self.scheme.rules[self.own.start + index] == Rule::Team {
                return round.team.iter().zip(short).map(|(team, own)| team - own).collect();
            }
            let targets =
                tile.graph[place].iter().map(|edge| round.advantages(&self.own, edge.target));
            let mut credit = sum(short.len(), targets.map(|target| &target.short[..]));
            if let Some(trial) = &own.trial {
                tile.regressions[place].add_credit(trial, &mut credit);
            }
            credit
        };
        Turn::Done(round.signals.par_iter().enumerate().with_min_len(32).map(credit).collect())
    }

    /// The state of each of its tiles between two rollouts.
    pub fn snapshot(&self) -> Result<Vec<Vec<u8>>> {
        self.tiles.par_iter().map(|tile| codec::encode(SNAPSHOT_VERSION, tile)).collect()
    }

    /// Returns to the `snapshots` of its tiles, which other ledgers may have taken.
    pub fn restore(&mut self, snapshots: &[&[u8]]) -> Result<()> {
        self.tiles.par_iter_mut().zip(snapshots).try_for_each(|(tile, snapshot)| {
            let restored: Tile = codec::decode(SNAPSHOT_VERSION, snapshot)?;
            if !restored.pairs.is_shaped_like(&tile.pairs) {
                return Err(Error::Failure("the snapshot is of other tests for influence".into()));
            }
            *tile = restored;
            Ok(())
        })
    }
}

impl Round {
    fn advantages(&self, own: &Range<usize>, agent: usize) -> &Advantages {
        match own.contains(&agent) {
            true => &self.signals[agent - own.start].advantages,
            false => &self.heard[&agent],
        }
    }
}
