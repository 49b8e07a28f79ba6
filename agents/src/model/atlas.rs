//! Who keeps, explains and may be given what. It is fixed for a run.

use macm_envs::{Key, Node, Reward, Spec};

use crate::credit::Influence;

/// In a team of up to this size, everyone is near everyone.
const SMALL_TEAM: usize = 8;
/// Only so many replicas are recorded.
const RECORDED_REPLICAS: usize = 64;
/// Once the first half of the journal is full, one step in so many is recorded.
const THINNING: usize = 32;

/// To whom a variable or an action may be given. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// Its owner alone.
    Private,
    /// Other agents' causal models.
    Models,
    /// Their critics, which run only in training.
    Critics,
    /// Their policies, and so at execution too.
    Policies,
}

/// A team's nodes, and the rules for sharing them.
pub struct Atlas {
    /// Of each variable, and then of each action.
    access: Vec<Access>,
    /// Whether sharing keeps to the world's links.
    keeps_to_map: bool,
    /// For each agent, what it records, in ascending order.
    holds: Vec<Vec<Node>>,
    /// For each variable, its owner or else the first agent that sees it.
    keepers: Vec<Option<usize>>,
    /// Whether each agent has a reward or a part of the team's.
    has_own_rewards: bool,
}

impl Atlas {
    /// `access` is that of each variable, and then of each action. `is_split` says whether a team reward is
    /// divided among the agents.
    pub fn new(spec: &Spec, access: Vec<Access>, keeps_to_map: bool, is_split: bool) -> Self {
        let has_own_rewards = is_split || spec.reward == Reward::PerAgent;
        let mut keepers: Vec<_> = spec.variables.iter().map(|variable| variable.owner).collect();
        let mut holds = vec![Vec::new(); spec.agents.len()];
        for (variable, owner) in keepers.iter().enumerate() {
            owner.iter().for_each(|&owner| holds[owner].push(Node::Variable(variable)));
        }
        for (number, (agent, holds)) in spec.agents.iter().zip(&mut holds).enumerate() {
            for &variable in agent.observes.iter().chain(&agent.critic_sees) {
                keepers[variable].get_or_insert(number);
                holds.push(Node::Variable(variable));
            }
            holds.push(Node::Action(number));
            holds.extend(if has_own_rewards {
                Some(Node::Reward(number))
            } else {
                (number == 0).then_some(Node::TeamReward)
            });
            holds.sort_unstable();
            holds.dedup();
        }
        Self { access, keeps_to_map, holds, keepers, has_own_rewards }
    }

    /// To whom `node` may be given.
    pub fn access(&self, node: Node) -> Access {
        match node {
            Node::Variable(variable) => self.access[variable],
            Node::Action(agent) => self.access[self.keepers.len() + agent],
            Node::Reward(_) | Node::TeamReward => Access::Private,
        }
    }

    /// The agent that explains and shares `node`, if any sees it.
    pub fn keeper(&self, node: Node) -> Option<usize> {
        match node {
            Node::Variable(variable) => self.keepers[variable],
            Node::Action(agent) | Node::Reward(agent) => Some(agent),
            Node::TeamReward => (!self.has_own_rewards).then_some(0),
        }
    }

    /// What `agent` records: its own nodes, and the variables that the world shows it.
    pub fn holds(&self, agent: usize) -> &[Node] {
        &self.holds[agent]
    }

    /// Those of them that it is the keeper of.
    pub fn keeps(&self, agent: usize) -> impl Iterator<Item = Node> + Clone {
        self.holds[agent].iter().copied().filter(move |&node| self.keeper(node) == Some(agent))
    }

    /// Whether `agent` may be given `node` for a `purpose`.
    pub fn allows(&self, spec: &Spec, agent: usize, node: Node, purpose: Access) -> bool {
        let is_reached = |keeper| !self.keeps_to_map || spec.agents[agent].links.contains(&keeper);
        self.access(node) >= purpose && self.keeper(node).is_some_and(is_reached)
    }

    /// Whether agents have neighbours even without a graph of influence.
    pub fn has_neighbours(spec: &Spec) -> bool {
        spec.agents.len() <= SMALL_TEAM || spec.agents.iter().any(|agent| !agent.links.is_empty())
    }

    /// For each agent, in ascending order, those beside it on the map and those that affect it. With
    /// `both_ways`, also those that it affects.
    pub fn neighbours(spec: &Spec, graph: &[Vec<Influence>], both_ways: bool) -> Vec<Vec<usize>> {
        let agents = spec.agents.len();
        let at_first = |own: &macm_envs::AgentSpec| {
            if agents <= SMALL_TEAM { (0..agents).collect() } else { own.links.clone() }
        };
        let mut near: Vec<Vec<usize>> = spec.agents.iter().map(at_first).collect();
        for (cause, edges) in graph.iter().enumerate() {
            edges.iter().for_each(|edge| near[edge.target].push(cause));
            near[cause].extend(edges.iter().filter(|_| both_ways).map(|edge| edge.target));
        }
        for (agent, near) in near.iter_mut().enumerate() {
            near.retain(|&other| other != agent);
            near.sort_unstable();
            near.dedup();
        }
        near
    }

    /// How many of a batch's `replicas`, from its first, are recorded.
    pub fn recorded(replicas: &std::ops::Range<usize>) -> usize {
        replicas.end.min(RECORDED_REPLICAS).saturating_sub(replicas.start)
    }

    /// Whether the step at `clock` goes into journals of so many `rows`, in a run with so many `replicas`
    /// whose mechanisms have not changed for `calm` steps.
    ///
    /// The first steps are all kept, as policies then still try every action everywhere.
    pub fn records(rows: usize, replicas: usize, clock: usize, calm: usize) -> bool {
        calm * replicas.min(RECORDED_REPLICAS) < rows / 2
            || Key::new(0).purpose("journal").at(clock).stream().below(THINNING) == 0
    }
}
