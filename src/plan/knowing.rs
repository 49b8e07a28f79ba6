//! How a run learns about its world: what is recorded, split and overheard, and in which iterations.

use macm_agents::{
    Cadence,
    credit::{Ear, Influence, Rule},
    model::{Access, Atlas},
};
use macm_envs::{Heard, Node, Result, Slots, require};

use super::Plan;
use crate::{
    Topology,
    topology::{Subscribing, Team},
};

/// By default a journal has this many rows, or fewer so that it holds at most so many numbers, and all of
/// them together so many.
const ROWS: usize = 8192;
const NUMBERS_PER_AGENT: usize = 1 << 18;
const NUMBERS_PER_TEAM: usize = 1 << 27;
/// The time of a search goes with a journal's numbers, so a run keeps one of those for so many steps.
const STEPS_PER_NUMBER: usize = 2;
/// If that leaves fewer rows than this there are no local models, unless the team's journals have at most
/// so many numbers in a row, which is quick anyway, or policies need them to choose their subscriptions.
const FEWEST_ROWS: usize = 1024;
const SMALL_TEAM_WIDTH: usize = 1024;
/// The steps from one round of the model's merger to the next.
const STEPS_PER_ROUND: usize = 8192;
/// All agents search again whenever the run has grown by this factor.
const THOROUGH_GROWTH: usize = 8;
/// The split is refitted and offers are tried in so many iterations after the start or a change, and then
/// in one of so many.
const FIRST_TRIALS: usize = 48;
const TRIAL_PERIOD: usize = 8;
/// A policy that can subscribe stays as it is for so many iterations, or for this part of a short run. Once
/// it has settled, its actions vary too little to show what their effect depends on.
const EXPERIMENTS: (usize, usize) = (40, 8);
/// The most columns that an agent is offered at once.
const MAX_OFFERS: usize = 64;

/// The numbers in one row of the journal of `agent`.
pub(super) fn journal_width(topology: &Topology, atlas: &Atlas, agent: usize) -> usize {
    atlas.holds(agent).iter().map(|node| 2 * node.columns(topology.spec()).len()).sum()
}

/// The rows of each journal, or zero if there are no local models.
pub(super) fn journal_rows(topology: &Topology, atlas: &Atlas) -> usize {
    let widths =
        (0..topology.spec().agents.len()).map(|agent| journal_width(topology, atlas, agent));
    let (widest, total) = (widths.clone().max().unwrap_or(1), widths.sum::<usize>());
    let affordable = topology.run.planned_steps() / STEPS_PER_NUMBER / widest;
    let room = affordable.min(NUMBERS_PER_TEAM / total);
    let is_needed =
        topology.access.contains(&Access::Policies) && NUMBERS_PER_TEAM / total >= FEWEST_ROWS;
    let is_wanted = (room >= FEWEST_ROWS || total <= SMALL_TEAM_WIDTH || is_needed)
        && topology.teams.iter().any(|team| team.rule == Rule::Causal);
    let usual = room.min(NUMBERS_PER_AGENT / widest).clamp(FEWEST_ROWS, ROWS);
    topology.model.rows.unwrap_or(if is_wanted { usual } else { 0 })
}

/// The slots of each agent of `team`.
pub(super) fn slots(topology: &Topology, team: &Team) -> Slots {
    let most =
        topology.access.iter().max().filter(|_| team.algorithm.cadence() == Cadence::EveryRollout);
    let count = |purpose: Access| if most >= Some(&purpose) { topology.sharing.slots } else { 0 };
    Slots {
        policy: count(Access::Policies),
        critic: count(Access::Critics),
        memory: team.algorithm.memory(),
    }
}

impl Plan {
    /// The iterations from one round to the next.
    pub(crate) fn round_period(&self) -> usize {
        STEPS_PER_ROUND.div_ceil(self.topology.run.steps_per_iteration())
    }

    /// Whether the model's merger holds a round after so many `iterations`, and if so whether all search.
    pub(crate) fn round(&self, iterations: usize) -> Option<bool> {
        let run = &self.topology.run;
        let (period, is_last) = (self.round_period(), iterations == run.iterations());
        let rounds = iterations / period;
        let is_thorough = || {
            THOROUGH_GROWTH.pow(rounds.ilog(THOROUGH_GROWTH)) == rounds
                && 2 * iterations <= run.iterations()
        };
        (is_last || iterations.is_multiple_of(period)).then(|| is_last || is_thorough())
    }

    /// Whether the split is refitted, and offers are tried, after so many `calm` iterations.
    pub(crate) fn is_trial(calm: usize) -> bool {
        calm < FIRST_TRIALS || calm.is_multiple_of(TRIAL_PERIOD)
    }

    pub(crate) fn learns_subscriptions(&self) -> bool {
        self.listens && self.topology.sharing.subscriptions == Subscribing::Learned
    }

    /// Whether agents weigh offers after so many `calm` iterations.
    pub(crate) fn tries_offers(&self, calm: usize) -> bool {
        self.learns_subscriptions() && Self::is_trial(calm)
    }

    /// Whether `agent` only experiments in this `iteration`.
    pub(crate) fn is_experimenting(&self, agent: usize, iteration: usize) -> bool {
        self.agents[agent].slots.policy > 0
            && iteration < EXPERIMENTS.0.min(self.topology.run.iterations() / EXPERIMENTS.1)
    }

    pub(super) fn check_sharing(&self) -> Result<()> {
        let is_oracle = self.listens && self.topology.sharing.subscriptions == Subscribing::Oracle;
        let is_declared = self.topology.environment.problem().needs(0).is_some();
        require(
            !is_oracle || is_declared,
            "sharing.subscriptions",
            "this world does not declare what its agents need",
        )?;
        let is_whole =
            !self.listens || self.topology.run.regions.is_none_or(|regions| regions == 1);
        require(
            is_whole,
            "run.regions",
            "a world whose agents subscribe to variables cannot be cut",
        )
    }

    /// What each agent hears at the start. The list is empty if none can subscribe.
    pub(crate) fn first_ears(&self) -> Vec<Ear> {
        let (spec, is_oracle) =
            (self.spec(), self.topology.sharing.subscriptions == Subscribing::Oracle);
        let ear = |agent: usize| {
            let needs =
                is_oracle.then(|| self.topology.environment.problem().needs(agent)).flatten();
            let allowed = needs.into_iter().flatten().filter(|&own| {
                self.atlas.allows(spec, agent, Node::Variable(own), Access::Policies)
            });
            let heard = allowed.flat_map(|variable| Heard::all(spec, variable)).map(Some);
            Ear {
                subscriptions: heard.take(self.agents[agent].slots.policy).collect(),
                offers: Vec::new(),
            }
        };
        (0..self.agents.len()).filter(|_| self.listens).map(ear).collect()
    }

    /// Offers each agent what its neighbours in the `graph` of influence and on the map may share with it.
    pub(crate) fn offer(&self, graph: &[Vec<Influence>], ears: &mut [Ear]) {
        let (spec, atlas) = (self.spec(), &self.atlas);
        for (agent, (ear, near)) in
            ears.iter_mut().zip(Atlas::neighbours(spec, graph, true)).enumerate()
        {
            let own = &spec.agents[agent];
            let offers =
                near.into_iter().flat_map(|other| atlas.keeps(other)).filter_map(
                    |node| match node {
                        Node::Variable(variable)
                            if !own.observes.contains(&variable)
                                && atlas.allows(spec, agent, node, Access::Critics) =>
                        {
                            Some(
                                Heard::all(spec, variable).map(move |heard| {
                                    (heard, atlas.access(node) == Access::Policies)
                                }),
                            )
                        }
                        _ => None,
                    },
                );
            ear.offers = offers.flatten().filter(|_| self.agents[agent].slots.critic > 0).collect();
            ear.offers.sort_by_key(|offer| !ear.subscriptions.contains(&Some(offer.0)));
            ear.offers.truncate(MAX_OFFERS);
        }
    }

    /// The numbers in all journals when they are full.
    pub(crate) fn journal_numbers(&self) -> f64 {
        let widths =
            (0..self.agents.len()).map(|agent| journal_width(&self.topology, &self.atlas, agent));
        self.journal_rows as f64 * widths.sum::<usize>() as f64
    }
}
