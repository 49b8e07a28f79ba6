//! Tests a team on seeds that training never used.

mod baselines;
mod episodes;

use std::path::Path;

pub use baselines::{Comparison, Setback};
pub(crate) use episodes::Episodes;
pub use episodes::Outcome;
use indexmap::IndexMap;
use macm_agents::{Choice, Experience};
use macm_envs::{Result, TeamPolicy};
use serde::{Deserialize, Serialize};

use self::episodes::Player;
pub(crate) use self::episodes::Trial;
use crate::{
    Columns, Registry, Topology,
    acting::Team,
    actors::thread_pool,
    memory::{self, Burden},
    plan::Plan,
    store::{self, TOPOLOGY},
};

pub(crate) const MAX_EPISODES: usize = 10_000_000;

/// How a team acts when it is tested. In training it always samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Actions {
    /// Each agent takes its best action.
    Greedy,
    /// Each agent draws from its policy.
    Sampled,
}

impl Actions {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Greedy => "greedy",
            Self::Sampled => "sampled",
        }
    }
}

/// A team's test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evaluation {
    /// How the team acted.
    pub actions: Actions,
    /// How many episodes it played.
    pub episodes: usize,
    /// The return, summed over agents. A team reward counts once.
    pub mean_return: f64,
    /// A 95% confidence interval for it.
    pub interval: [f64; 2],
    /// The expected return without sampling, where the world can compute it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exact_return: Option<f64>,
    /// The world's own measures.
    #[serde(flatten, deserialize_with = "store::columns")]
    pub measures: Columns,
    /// A 95% confidence interval for each.
    #[serde(default)]
    pub measure_intervals: IndexMap<String, [f64; 2]>,
    /// The baselines, best first.
    pub baselines: Vec<Comparison>,
    /// The same test in the world's other versions, which only [`evaluate`] plays.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scenarios: Vec<Scenario>,
}

/// A team's test in another version of its world.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scenario {
    /// What is different.
    pub name: String,
    /// How it went.
    pub test: Evaluation,
}

/// Tests `team` in the world as it was in the last of so many `iterations`.
pub(crate) fn test_team(team: Team<'_>, iterations: usize) -> Result<Episodes> {
    let (plan, eval) = (team.plan, &team.plan.topology.eval);
    Episodes::play(Trial::new(plan, "test", iterations), Player::Team(team), eval.episodes)
}

impl TeamPolicy for Team<'_> {
    fn probabilities(&self, agent: usize, values: &[f32]) -> Vec<f32> {
        let replicas = values.len() / self.plan.spec().width();
        let mut decided = Experience { replicas, ..Experience::default() };
        self.decide(agent, values, Choice::Greedy, &mut decided);
        if self.plan.topology.eval.actions == Actions::Sampled {
            return decided.probabilities;
        }
        let choices = self.plan.agents[agent].shape.action.choices();
        let certain =
            |&action: &f32| (0..choices).map(move |choice| f32::from(choice == action as usize));
        decided.actions.iter().flat_map(certain).collect()
    }
}

impl Evaluation {
    /// The full test of a team that has `played` its test episodes.
    pub(crate) fn of(team: Team<'_>, played: &Episodes) -> Result<Self> {
        Self::of_trial(
            team,
            Trial::new(team.plan, "test", team.plan.topology.run.iterations()),
            played,
        )
    }

    fn of_trial(team: Team<'_>, trial: Trial<'_>, played: &Episodes) -> Result<Self> {
        let (plan, eval) = (team.plan, &team.plan.topology.eval);
        // The exact return is that of the world without interventions, and of policies without memory.
        let is_plain = plan.topology.changes.held(plan.topology.run.planned_steps()).is_empty()
            && !plan.remembers();
        let Outcome { mean_return, interval, measures, measure_intervals } =
            played.outcome(plan.spec());
        Ok(Self {
            actions: eval.actions,
            episodes: eval.episodes,
            mean_return,
            interval,
            exact_return: is_plain
                .then(|| trial.environment.problem().exact_return(&team))
                .flatten(),
            measures,
            measure_intervals,
            baselines: if eval.baselines { baselines::compare(trial, played)? } else { Vec::new() },
            scenarios: Vec::new(),
        })
    }
}

/// Tests the team stored in the run `directory`, with `overrides` applied to its topology.
/// `threads` defaults to the number of cores.
pub fn evaluate(
    directory: &Path,
    overrides: &[String],
    threads: Option<usize>,
    registry: &Registry,
) -> Result<Evaluation> {
    let pool = thread_pool(threads)?;
    let topology = Topology::load(&directory.join(TOPOLOGY), overrides, registry)?;
    let plan = Plan::new(topology)?;
    memory::Room::now().check(&plan, pool.current_num_threads(), Burden::WHOLE)?;
    let policies = store::read_policies(directory, &plan)?;
    let team =
        Team { plan: &plan, policies: &policies, ears: &store::read_ears(directory, &plan)? };
    let trial = Trial::new(&plan, "test", plan.topology.run.iterations());
    let test = |trial: Trial<'_>| {
        let played = Episodes::play(trial, Player::Team(team), plan.topology.eval.episodes)?;
        Evaluation::of_trial(team, trial, &played)
    };
    pool.install(|| {
        let mut evaluation = test(trial)?;
        for (name, world) in trial.environment.problem().scenarios() {
            evaluation.scenarios.push(Scenario { name, test: test(trial.within(&*world))? });
        }
        Ok(evaluation)
    })
}
