//! Credit: whose advantages an agent learns from.
//!
//! With the whole team's, the noise in its gradient grows with the team. With only its own, it
//! ignores the harm that it does. Causal credit sums the advantages of just those agents whose
//! rewards its actions are found to move.
//!
//! An agent draws its action with known odds, so each step is a small randomised trial: the residual
//! (action taken − its probability) is uncorrelated with everything that the action does not cause.
//! `signals` builds the residuals, `pairs` tests them against every other agent's advantage, and
//! `remainder` picks up effects that are spread too thinly for any one pair to show.

mod pairs;
mod regressors;
mod remainder;
mod signals;

use macm_envs::{Result, Spec, within};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
pub use signals::{Probing, Signals};

use self::{pairs::PairTests, remainder::Remainder};
use crate::Shape;

/// Whose advantages an agent learns from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// Its own and those of the agents that it is found to affect.
    Causal,
    /// Everyone's.
    Team,
    /// Its own.
    Local,
    /// Its own and those of the agents that the world says it affects.
    Oracle,
}

/// The settings of the search for influence, which are the `[merger]` table of a topology.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The expected share of false edges among those that pass the test.
    pub false_discovery_rate: f64,
    /// The least share of an agent's total effect that an edge must carry. Influence is transitive,
    /// so without this the graph would fill in as data accumulate.
    pub min_share: f32,
    /// Whether residuals are also multiplied by what the agent saw. That finds effects which cancel
    /// on average, and reveals more to the merger.
    pub context: bool,
    /// In larger teams that have links, only agents within two links of one another are tested.
    pub all_pairs_up_to: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { false_discovery_rate: 0.05, min_share: 0.04, context: true, all_pairs_up_to: 256 }
    }
}

impl Config {
    /// Refuses settings that are out of range.
    pub fn check(&self) -> Result<()> {
        within("false_discovery_rate", self.false_discovery_rate, 1e-9..=0.5)?;
        within("min_share", self.min_share, 0.0..=1.0)
    }

    /// About how many bytes the search holds for the agents of `spec`.
    pub fn memory(&self, spec: &Spec, shapes: &[&Shape]) -> f64 {
        PairTests::memory(self, spec, &self.probe_counts(shapes))
    }

    fn probe_counts(&self, shapes: &[&Shape]) -> Vec<usize> {
        shapes.iter().map(|shape| Probing::new(shape, self.context).count()).collect()
    }
}

/// An agent that another affects.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Influence {
    /// The agent that is affected.
    pub target: usize,
    /// The typical change in its discounted reward, where that was estimated.
    pub size: Option<f32>,
}

/// What the search has accumulated.
#[derive(Serialize, Deserialize)]
struct Search {
    pairs: PairTests,
    remainder: Remainder,
}

/// Turns every agent's signals into every agent's credit.
#[derive(Serialize, Deserialize)]
pub struct Ledger {
    config: Config,
    rules: Vec<Rule>,
    /// Whom each agent affects, in ascending order.
    graph: Vec<Vec<Influence>>,
    /// Present if any agent's rule is causal.
    search: Option<Search>,
}

impl Ledger {
    /// A ledger for agents with these `rules`. `oracle` is asked only about agents with that rule.
    pub fn new(
        config: Config,
        spec: &Spec,
        shapes: &[&Shape],
        rules: Vec<Rule>,
        oracle: impl Fn(usize) -> Vec<usize>,
    ) -> Self {
        let given = |(agent, &rule): (usize, &Rule)| match rule {
            Rule::Oracle => {
                oracle(agent).into_iter().map(|target| Influence { target, size: None }).collect()
            }
            _ => Vec::new(),
        };
        let search = rules.contains(&Rule::Causal).then(|| {
            let mut counts = config.probe_counts(shapes);
            let others = counts.iter_mut().zip(&rules).filter(|&(_, &rule)| rule != Rule::Causal);
            others.for_each(|(count, _)| *count = 0);
            Search {
                pairs: PairTests::new(&config, spec, &counts),
                remainder: Remainder::new(shapes, &counts),
            }
        });
        Self { graph: rules.iter().enumerate().map(given).collect(), config, rules, search }
    }

    /// Whom each agent is now taken to affect.
    pub fn graph(&self) -> &[Vec<Influence>] {
        &self.graph
    }

    /// How many agents are credited with a thinly spread effect.
    pub fn diffuse_agents(&self) -> usize {
        self.search.as_ref().map_or(0, |search| search.remainder.active_agents())
    }

    /// Whether the graph is revised in this iteration.
    pub fn looks_at(&self, iteration: usize) -> bool {
        self.search.as_ref().is_some_and(|search| search.pairs.looks_at(iteration))
    }

    /// Learns from the signals of one rollout, and returns each agent's credit for its effects on the
    /// others. The agent adds its own advantage to that.
    pub fn settle(&mut self, iteration: usize, signals: &[Signals]) -> Vec<Vec<f32>> {
        if self.looks_at(iteration)
            && let Some(Search { pairs, remainder }) = &mut self.search
        {
            // Each rollout counts by its precision, so that a noisy start does not drown the rest.
            let weight = signals::precision(signals);
            pairs.observe(signals, weight);
            for (agent, found) in pairs.edges(&self.config).into_iter().enumerate() {
                if self.rules[agent] == Rule::Causal {
                    self.graph[agent] = found;
                }
            }
            remainder.observe(signals, weight);
            remainder.estimate(self.config.false_discovery_rate, |agent| {
                pairs.long_sums(agent, &self.graph[agent])
            });
        }

        let advantages = |agent: usize| &signals[agent].advantages[..];
        let samples = advantages(0).len();
        let team = self
            .rules
            .contains(&Rule::Team)
            .then(|| sum(samples, (0..signals.len()).map(advantages)));
        let credit = |agent: usize| {
            if let (Some(team), Rule::Team) = (&team, self.rules[agent]) {
                return team.iter().zip(advantages(agent)).map(|(team, own)| team - own).collect();
            }
            let mut credit =
                sum(samples, self.graph[agent].iter().map(|edge| advantages(edge.target)));
            if let (Some(search), Some(trial)) = (&self.search, &signals[agent].trial) {
                search.remainder.add_credit(agent, trial, &mut credit);
            }
            credit
        };
        (0..signals.len()).into_par_iter().with_min_len(32).map(credit).collect()
    }
}

/// The sum of rows of `length` numbers, in their order.
fn sum<'a>(length: usize, rows: impl Iterator<Item = &'a [f32]>) -> Vec<f32> {
    let mut total = vec![0.0; length];
    rows.for_each(|row| total.iter_mut().zip(row).for_each(|(total, value)| *total += value));
    total
}
