//! FireFightingGraph (Oliehoek and others): n agents guard n + 1 houses in a row.
//!
//! Agent i works at house i or i + 1. It owns the fire level of house i and pays for it; the last
//! agent owns the last house too. Critics see those levels. Policies see only whether there were
//! flames at the houses where the agent worked.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::history::{History, MAX_MEMORY, add_clock};
use crate::{
    ActionSpace, Domain, Ending, Environment, Key, MAX_HORIZON, Mechanisms, Problem, Result,
    Reward, Settings, Sharing, Simulated, Spec, Step, Tally, team_size, within,
};

/// A limit on all agents' histories together, whose description alone takes memory.
const MAX_HISTORY_COLUMNS: usize = 1 << 22;
/// The chance of seeing flames at fire levels 0, 1, and 2 or more.
const FLAMES: [f32; 3] = [0.2, 0.5, 0.8];

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    agents: usize,
    levels: usize,
    horizon: usize,
    memory: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { agents: 16, levels: 3, horizon: 10, memory: 4 }
    }
}

/// The houses' levels take the first columns, and the step count the last.
struct Firefighting {
    spec: Spec,
    levels: usize,
    histories: Vec<History>,
}

pub(super) fn build(settings: &mut Settings<'_>) -> Result<Arc<dyn Environment>> {
    let Config { agents, levels, horizon, memory } = settings.read()?;
    team_size("agents", agents, 1)?;
    within("levels", levels, 2..=100)?;
    within("horizon", horizon, 1..=MAX_HORIZON)?;
    within("memory", memory, 0..=MAX_MEMORY.min(MAX_HISTORY_COLUMNS / agents))?;

    let mut spec = Spec::new(Reward::PerAgent, horizon, Ending::Terminated);
    spec.discount = Some(1.0);
    spec.measures = vec!["fire_level".into()];
    for agent in 0..agents {
        spec.add_agent(format!("crew-{agent}"), ActionSpace::Discrete(2));
        spec.agents[agent].links = beside(agent, agents);
    }
    for house in 0..=agents {
        let (owner, domain) = (house.min(agents - 1), Domain::Discrete { levels });
        let name = format!("house-{house}");
        let level = spec.add_variable(Some(owner), &name, Sharing::Shared, domain);
        spec.agents[owner].critic_sees.push(level);
    }
    // An observation says at which of its two houses the agent looked, and what it saw.
    let history = |agent| History::add(&mut spec, agent, "flames", 4, memory.min(horizon - 1));
    let histories = (0..agents).map(history).collect();
    add_clock(&mut spec);
    Ok(Simulated::environment(Firefighting { spec, levels, histories }))
}

fn beside(agent: usize, agents: usize) -> Vec<usize> {
    [agent.wrapping_sub(1), agent + 1].into_iter().filter(|&other| other < agents).collect()
}

impl Problem for Firefighting {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn influences(&self, agent: usize) -> Option<Vec<usize>> {
        Some(beside(agent, self.spec.agents.len()))
    }
}

impl Mechanisms for Firefighting {
    fn reset(&self, values: &mut [f32], key: Key) {
        for (house, level) in values[..=self.spec.agents.len()].iter_mut().enumerate() {
            *level = key.at(house).stream().below(self.levels) as f32;
        }
    }

    fn advance(&self, step: &mut Step<'_>) {
        let agents = self.spec.agents.len();
        let houses = &mut step.values[..=agents];
        let mut left_burned = false;
        for house in 0..=agents {
            let level = houses[house];
            let near_fire = left_burned || houses.get(house + 1).is_some_and(|&next| next > 0.0);
            let crews = usize::from(house < agents && step.actions[house] == 0.0)
                + usize::from(house > 0 && step.actions[house - 1] == 1.0);
            let chance = |probability| f32::from(step.key.at(house).stream().chance(probability));
            let next = match (crews, near_fire) {
                (0, true) => level + chance(0.8),
                (0, false) if level > 0.0 => level + chance(0.4),
                (1, true) => level - chance(0.6),
                (1, false) => level - 1.0,
                _ => 0.0,
            };
            houses[house] = next.clamp(0.0, (self.levels - 1) as f32);
            left_burned = level > 0.0;
        }
    }

    fn settle(&self, step: &mut Step<'_>) {
        let agents = self.spec.agents.len();
        for (house, &level) in step.values[..=agents].iter().enumerate() {
            step.rewards[house.min(agents - 1)] -= level;
            step.tallies[0] += Tally::of(level.into());
        }
        for (agent, history) in self.histories.iter().enumerate() {
            let side = step.actions[agent] as usize;
            let level = (step.values[agent + side] as usize).min(2);
            let flames = step.key.at(agent).stream().chance(FLAMES[level]);
            history.push(step.values, 2 * side + usize::from(flames));
        }
        step.values[self.spec.width() - 1] = (step.age + 1) as f32;
    }
}
