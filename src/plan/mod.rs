//! Who does what in a run. Every actor holds the same plan, and none changes it.

mod knowing;

use std::sync::Arc;

use macm_agents::{
    Cadence, Method, Shape,
    credit::{Rule, Scheme, Splitting},
    model::Atlas,
};
use macm_envs::{Cut, Error, Key, Result, Reward, Senses, Slots, Spec, require, suggestion};
use wildmatch::WildMatch;

use crate::{
    Topology,
    protocol::Address,
    topology::{Links, MAX_SHARDS, Ownership},
};

pub(crate) struct AgentPlan {
    pub(crate) senses: Senses,
    pub(crate) slots: Slots,
    pub(crate) shape: Arc<Shape>,
    pub(crate) rule: Rule,
    /// The owner of its parameters.
    pub(crate) owner: usize,
}

/// The owner of one set of parameters: an agent with private ones, or a group.
pub(crate) struct OwnerPlan {
    pub(crate) name: String,
    /// In ascending order, and all of one shape.
    pub(crate) members: Vec<usize>,
    pub(crate) is_group: bool,
    pub(crate) method: Arc<dyn Method>,
    pub(crate) cadence: Cadence,
}

pub(crate) struct Plan {
    pub(crate) topology: Topology,
    pub(crate) agents: Vec<AgentPlan>,
    pub(crate) owners: Vec<OwnerPlan>,
    /// Present if credit passes between agents. With a team reward that is not split, an agent's own
    /// advantage already is the team's, so every rule comes to the same.
    pub(crate) scheme: Option<Arc<Scheme>>,
    /// Whether the mergers search for influence.
    pub(crate) searches: bool,
    /// Present if a team reward is divided among the agents.
    pub(crate) splitting: Option<Arc<Splitting>>,
    pub(crate) atlas: Atlas,
    /// The most rows of an agent's journal, or zero if there are no local models.
    pub(crate) journal_rows: usize,
    /// Whether any agent can subscribe to variables.
    pub(crate) listens: bool,
}

impl Plan {
    pub(crate) fn new(topology: Topology) -> Result<Self> {
        let (agents, owners) = assign(&topology).map_err(|error| topology.locate(error))?;
        let rules: Vec<Rule> = agents.iter().map(|agent| agent.rule).collect();
        let (spec, is_causal) = (topology.spec(), rules.iter().all(|&rule| rule == Rule::Causal));
        let splitting = (spec.reward == Reward::Team && is_causal)
            .then(|| Splitting::new(spec))
            .flatten()
            .map(Arc::new);
        let is_split = (spec.reward == Reward::PerAgent && agents.len() > 1) || splitting.is_some();
        let searches = is_split && rules.contains(&Rule::Causal);
        let scheme = (is_split && rules.iter().any(|&rule| rule != Rule::Local)).then(|| {
            let shapes: Vec<&Shape> = agents.iter().map(|agent| &*agent.shape).collect();
            let oracle =
                |agent| topology.environment.problem().influences(agent).unwrap_or_default();
            Arc::new(Scheme::new(topology.merger.clone(), topology.spec(), &shapes, rules, oracle))
        });
        let atlas = Atlas::new(
            spec,
            topology.access.clone(),
            topology.sharing.links == Links::Map,
            splitting.is_some(),
        );
        let journal_rows = knowing::journal_rows(&topology, &atlas);
        let listens = agents.iter().any(|agent| agent.slots.policy + agent.slots.critic > 0);
        let plan = Self {
            topology,
            agents,
            owners,
            scheme,
            searches,
            splitting,
            atlas,
            journal_rows,
            listens,
        };
        let checked = plan
            .check_sharing()
            .and_then(|()| plan.check_division())
            .and_then(|()| plan.check_placement());
        checked.map_err(|error| plan.topology.locate(error))?;
        Ok(plan)
    }

    pub(crate) fn spec(&self) -> &Spec {
        self.topology.spec()
    }

    /// The root of all draws for one purpose.
    pub(crate) fn key(&self, purpose: &str) -> Key {
        Key::new(self.topology.run.seed).purpose(purpose)
    }

    pub(crate) fn method(&self, agent: usize) -> &dyn Method {
        &*self.owners[self.agents[agent].owner].method
    }

    /// Whether any policy carries a memory from step to step.
    pub(crate) fn remembers(&self) -> bool {
        self.agents.iter().any(|agent| agent.slots.memory > 0)
    }

    /// Refuses `run.regions` or `run.shards` if the world or a learner cannot be divided so.
    fn check_division(&self) -> Result<()> {
        let (run, problem) = (&self.topology.run, self.topology.environment.problem());
        let cut =
            Cut::new(problem, run.regions.unwrap_or(1)).map_err(|error| error.under("run"))?;
        for owner in self.owners.iter().filter(|owner| owner.cadence == Cadence::EveryStep) {
            let cause =
                format!("{} learns within each step, so it must lie in one shard", owner.name);
            let region = cut.region_of(owner.members[0]);
            require(run.shards.is_none_or(|shards| shards == 1), "run.shards", &cause)?;
            let is_whole = owner.members.iter().all(|&agent| cut.region_of(agent) == region);
            require(is_whole, "run.regions", cause)?;
        }
        Ok(())
    }

    /// Refuses a pin that no actor could match.
    fn check_placement(&self) -> Result<()> {
        if self.topology.placement.is_empty() {
            return Ok(());
        }
        let agents = (0..self.agents.len()).map(Address::Agent);
        let groups = (0..self.owners.len()).map(Address::Group);
        let numbered =
            (0..MAX_SHARDS).flat_map(|number| [Address::Shard(number), Address::Merger(number)]);
        let names: Vec<String> =
            agents.chain(groups).chain(numbered).flat_map(|actor| actor.names(self)).collect();
        for (node, patterns) in &self.topology.placement {
            for pattern in patterns {
                let matcher = WildMatch::new(pattern);
                if !names.iter().any(|name| matcher.matches(name)) {
                    let hint = suggestion(pattern, names.iter().map(String::as_str));
                    let cause = format!("no actor is called `{pattern}`; {hint}");
                    return Err(Error::setting(format!("placement.{node}"), cause));
                }
            }
        }
        Ok(())
    }
}

/// Gives every agent an owner. Agents of a team that differ in shape cannot share, so they get a
/// group for each shape.
fn assign(topology: &Topology) -> Result<(Vec<AgentPlan>, Vec<OwnerPlan>)> {
    let (spec, mut agents, mut owners) = (topology.spec(), Vec::new(), Vec::<OwnerPlan>::new());
    for team in &topology.teams {
        let knows_graph = topology.environment.problem().influences(0).is_some();
        let is_possible = team.rule != Rule::Oracle || knows_graph || spec.reward == Reward::Team;
        let key = format!("{}.credit", team.key);
        require(is_possible, &key, "this world does not declare who affects whom")?;

        // Each shape so far, with its first owner.
        let mut kinds: Vec<(Arc<Shape>, usize)> = Vec::new();
        let (is_group, cadence) = (team.ownership == Ownership::Shared, team.algorithm.cadence());
        let slots = knowing::slots(topology, team);
        for &agent in &team.members {
            let shape = Shape::of(spec, agent, slots);
            let known = kinds.iter().find(|(kind, _)| **kind == shape).cloned();
            let owner =
                known.as_ref().filter(|_| is_group).map_or(owners.len(), |&(_, first)| first);
            if owner == owners.len() {
                let method = match &known {
                    Some((_, first)) => owners[*first].method.clone(),
                    None => {
                        team.algorithm.method(&shape).map_err(|error| error.under(&team.key))?
                    }
                };
                let name = match (is_group, kinds.len()) {
                    (false, _) => spec.agents[agent].name.clone(),
                    (true, 0) => team.name.clone(),
                    (true, earlier) => format!("{}.{}", team.name, earlier + 1),
                };
                owners.push(OwnerPlan { name, members: Vec::new(), is_group, method, cadence });
            }
            owners[owner].members.push(agent);
            let shape = known.map(|(kind, _)| kind).unwrap_or_else(|| {
                kinds.push((Arc::new(shape), owner));
                kinds[kinds.len() - 1].0.clone()
            });
            agents.push((
                agent,
                AgentPlan {
                    senses: Senses::new(spec, agent, slots),
                    slots,
                    shape,
                    rule: team.rule,
                    owner,
                },
            ));
        }
    }
    agents.sort_by_key(|&(agent, _)| agent);
    Ok((agents.into_iter().map(|(_, plan)| plan).collect(), owners))
}
