//! A step of a world as a causal graph sees it: variables, actions and rewards alike.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{ActionSpace, Domain, Frame, Reward, Spec, VariableId};

/// Anything that can be a cause or an effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Node {
    /// A variable.
    Variable(VariableId),
    /// An agent's action.
    Action(usize),
    /// An agent's reward or, with a team reward, its part of that.
    Reward(usize),
    /// The team's reward.
    TeamReward,
}

impl Node {
    /// The variables, the actions, and the reward or rewards.
    pub fn all(spec: &Spec) -> impl Iterator<Item = Self> + Clone + use<> {
        let (agents, is_team) = (0..spec.agents.len(), spec.reward == Reward::Team);
        let rewards = agents.clone().filter(move |_| !is_team).map(Self::Reward);
        let variables = (0..spec.variables.len()).map(Self::Variable);
        variables
            .chain(agents.map(Self::Action))
            .chain(rewards)
            .chain(is_team.then_some(Self::TeamReward))
    }

    /// The agent that it belongs to.
    pub fn owner(self, spec: &Spec) -> Option<usize> {
        match self {
            Self::Variable(variable) => spec.variables[variable].owner,
            Self::Action(agent) | Self::Reward(agent) => Some(agent),
            Self::TeamReward => None,
        }
    }

    /// A variable's name, or `AGENT.action`, `AGENT.reward` or `reward`.
    pub fn name(self, spec: &Spec) -> String {
        match self {
            Self::Variable(variable) => spec.variables[variable].name.clone(),
            Self::Action(agent) => format!("{}.action", spec.agents[agent].name),
            Self::Reward(agent) => format!("{}.reward", spec.agents[agent].name),
            Self::TeamReward => "reward".into(),
        }
    }

    /// Its columns in a replica's row of variables, of actions or of rewards.
    pub fn columns(self, spec: &Spec) -> Range<usize> {
        match self {
            Self::Variable(variable) => spec.variables[variable].columns.clone(),
            Self::Action(agent) => spec.agents[agent].action_columns.clone(),
            Self::Reward(agent) if spec.reward == Reward::PerAgent => agent..agent + 1,
            Self::Reward(_) | Self::TeamReward => 0..1,
        }
    }

    /// The values that it takes.
    pub fn domain(self, spec: &Spec) -> Domain {
        match self {
            Self::Variable(variable) => spec.variables[variable].domain,
            Self::Action(agent) => match &spec.agents[agent].action {
                &ActionSpace::Discrete(levels) => Domain::Discrete { levels },
                other => Domain::Real { width: other.width(), scale: 1.0 },
            },
            Self::Reward(_) | Self::TeamReward => Domain::SCALAR,
        }
    }
}

/// One step of a batch. Every buffer has a row per replica.
#[derive(Clone, Default)]
pub struct Take {
    /// The variables that the agents acted on.
    pub before: Vec<f32>,
    /// What they did.
    pub actions: Vec<f32>,
    /// The variables after it, and before any new episode began.
    pub after: Vec<f32>,
    /// What they earned.
    pub rewards: Vec<f32>,
}

/// Steps as they were played, and which half of a step was seen to set what.
///
/// What `settle` sets is *late*. It can depend on what `advance` has just set, but not the other way round.
/// That order in time directs the edges within a step.
#[derive(Default)]
pub struct Tape {
    /// In the order of time.
    pub takes: Vec<Take>,
    /// For each column of the variables.
    pub late_values: Vec<bool>,
    /// For each column of the rewards.
    pub late_rewards: Vec<bool>,
}

impl Tape {
    /// Starts a take, given the variables `before` the `actions` and the frame `midway`.
    pub fn advanced(&mut self, before: Vec<f32>, actions: &[f32], midway: &Frame) {
        let (after, rewards) = (midway.values.clone(), midway.rewards.clone());
        self.takes.push(Take { before, actions: actions.to_vec(), after, rewards });
    }

    /// Completes it with the `settled` frame, and notes what is late in its first `replicas`.
    pub fn settled(&mut self, spec: &Spec, settled: &Frame, replicas: usize) {
        let Some(take) = self.takes.last_mut() else { return };
        for (late, width, midway, settled) in [
            (&mut self.late_values, spec.width(), &mut take.after, &settled.values),
            (&mut self.late_rewards, spec.reward_width(), &mut take.rewards, &settled.rewards),
        ] {
            late.resize(width, false);
            for (midway, settled) in
                midway.chunks(width.max(1)).zip(settled.chunks(width.max(1))).take(replicas)
            {
                let columns = late.iter_mut().zip(midway.iter().zip(settled));
                columns.for_each(|(late, (midway, settled))| *late |= midway != settled);
            }
            midway.clone_from(settled);
        }
    }

    /// Whether `node` was seen to be set late in one of its `column`s.
    pub fn is_late(&self, node: Node, column: usize) -> bool {
        match node {
            Node::Variable(_) => self.late_values.get(column) == Some(&true),
            Node::Action(_) => false,
            Node::Reward(_) | Node::TeamReward => self.late_rewards.get(column) == Some(&true),
        }
    }
}
