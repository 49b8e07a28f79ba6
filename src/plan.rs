//! Who does what in a run. Every actor holds the same plan, and none changes it.

use std::{ops::Range, sync::Arc};

use macm_agents::{Cadence, Method, Shape, credit::Rule};
use macm_envs::{Cut, Key, Result, Reward, Senses, Spec, require};

use crate::{Topology, topology::Ownership};

/// A shard is not worth its messages for fewer replicas than this.
const REPLICAS_PER_SHARD: usize = 32;

pub(crate) struct AgentPlan {
    pub(crate) senses: Senses,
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
    pub(crate) cut: Cut,
    /// The replicas of each batch. Shard `batch·regions + region` simulates one region of one batch.
    pub(crate) batches: Vec<Range<usize>>,
    /// Whether credit passes between agents. With a team reward, an agent's own advantage already is
    /// the team's, so every rule comes to the same.
    pub(crate) has_merger: bool,
    /// Whether the merger searches for influence.
    pub(crate) searches: bool,
}

impl Plan {
    pub(crate) fn new(topology: Topology, threads: usize) -> Result<Self> {
        let parts = || {
            let (agents, owners) = assign(&topology)?;
            let problem = topology.environment.problem();
            let cut =
                Cut::new(problem, topology.run.regions).map_err(|error| error.under("run"))?;
            let batches = batches(&topology, &owners, &cut, threads)?;
            Ok((agents, owners, cut, batches))
        };
        let (agents, owners, cut, batches) = parts().map_err(|error| topology.locate(error))?;
        let is_split = topology.spec().reward == Reward::PerAgent && agents.len() > 1;
        let has_merger = is_split && agents.iter().any(|agent| agent.rule != Rule::Local);
        let searches = is_split && agents.iter().any(|agent| agent.rule == Rule::Causal);
        Ok(Self { topology, agents, owners, cut, batches, has_merger, searches })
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

    pub(crate) fn shapes(&self) -> Vec<&Shape> {
        self.agents.iter().map(|agent| &*agent.shape).collect()
    }

    pub(crate) fn shards(&self) -> usize {
        self.batches.len() * self.cut.regions.len()
    }

    pub(crate) fn shard(&self, batch: usize, region: usize) -> usize {
        batch * self.cut.regions.len() + region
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
        for &agent in &team.members {
            let shape = Shape::of(spec, agent);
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
                AgentPlan { senses: Senses::new(spec, agent), shape, rule: team.rule, owner },
            ));
        }
    }
    agents.sort_by_key(|&(agent, _)| agent);
    Ok((agents.into_iter().map(|(_, plan)| plan).collect(), owners))
}

/// Splits the replicas. The split cannot change the result, so it is free to follow the threads.
fn batches(
    topology: &Topology,
    owners: &[OwnerPlan],
    cut: &Cut,
    threads: usize,
) -> Result<Vec<Range<usize>>> {
    let (replicas, stated) = (topology.run.replicas, topology.run.shards);
    let mut count = stated.unwrap_or((replicas / REPLICAS_PER_SHARD).clamp(1, threads));
    for owner in owners.iter().filter(|owner| owner.cadence == Cadence::EveryStep) {
        let cause = format!("{} learns within each step, so it must lie in one shard", owner.name);
        let region = cut.region_of(owner.members[0]);
        require(stated.is_none_or(|shards| shards == 1), "run.shards", &cause)?;
        require(
            owner.members.iter().all(|&agent| cut.region_of(agent) == region),
            "run.regions",
            cause,
        )?;
        count = 1;
    }
    let edge = |batch: usize| (batch as u128 * replicas as u128 / count as u128) as usize;
    Ok((0..count).map(|batch| edge(batch)..edge(batch + 1)).collect())
}
