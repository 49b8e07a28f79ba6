//! What a world declares about itself: its agents, variables, rewards and episodes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{ActionSpace, Ending, Error, Key, Result};

/// The position of a variable in [`Spec::variables`].
pub type VariableId = usize;

/// The values that a variable takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Domain {
    /// One column that holds a whole number below `levels`. Networks see it one-hot.
    Discrete {
        /// How many values there are.
        levels: usize,
    },
    /// Columns of real numbers. Networks see them divided by `scale`.
    Real {
        /// How many columns there are.
        width: usize,
        /// A typical magnitude.
        scale: f32,
    },
}

impl Domain {
    /// One real number of magnitude about 1.
    pub const SCALAR: Self = Self::Real { width: 1, scale: 1.0 };

    /// The number of columns.
    pub fn width(self) -> usize {
        match self {
            Self::Discrete { .. } => 1,
            Self::Real { width, .. } => width,
        }
    }

    /// Whether a column may hold `value`.
    pub fn contains(self, value: f32) -> bool {
        match self {
            Self::Discrete { levels } => {
                value >= 0.0 && value < levels as f32 && value.fract() == 0.0
            }
            Self::Real { .. } => value.is_finite(),
        }
    }
}

/// Whether agents other than the owner may see a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Only the owner's policy and critic may see it.
    Private,
    /// Any agent's causal model may be given it.
    Shared,
    /// Any agent's policy may also subscribe to it, unless the topology says otherwise.
    Offered,
}

/// A named quantity of the world.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// Unique in the world. By custom `owner.quantity`.
    pub name: String,
    /// The agent that it belongs to, or none for a variable of the world at large.
    pub owner: Option<usize>,
    /// Who may see it.
    pub sharing: Sharing,
    /// Its values.
    pub domain: Domain,
    /// Its columns in a replica's row.
    pub columns: Range<usize>,
}

/// One agent's place in the world.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentSpec {
    /// Unique in the world.
    pub name: String,
    /// What it can do.
    pub action: ActionSpace,
    /// Its columns in a replica's joint action.
    pub action_columns: Range<usize>,
    /// What its policy sees.
    pub observes: Vec<VariableId>,
    /// What its critic sees besides, in training only.
    pub critic_sees: Vec<VariableId>,
    /// A real variable with a column per choice: 1 where it is allowed, 0 where it is not.
    pub mask: Option<VariableId>,
    /// A two-level variable that is 0 while the agent is away. The world then ignores its action.
    pub presence: Option<VariableId>,
    /// The action that it would take by itself, before a learner overrides it.
    pub intent: Option<VariableId>,
    /// Agents that are physically next to it. This is the map, not the true causal graph.
    pub links: Vec<usize>,
    /// Where to draw it, with y growing downwards.
    pub position: Option<[f32; 2]>,
}

/// Who is rewarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reward {
    /// Each agent has a reward of its own. The team's return is their sum.
    PerAgent,
    /// There is one reward, which every agent receives and which counts once.
    Team,
}

/// All that a learner may know about a world before acting in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    /// The agents, in the order of their rewards and actions.
    pub agents: Vec<AgentSpec>,
    /// The variables, in the order of their columns. Together they are the global state.
    pub variables: Vec<Variable>,
    /// Who is rewarded.
    pub reward: Reward,
    /// The most steps that an episode has.
    pub horizon: usize,
    /// How an episode ends when it reaches the horizon.
    pub at_horizon: Ending,
    /// The discount of the return, where the problem states one. Other returns are plain sums.
    pub discount: Option<f64>,
    /// The names of the world's own measures. `score` runs from 0 at random play to 1 at the optimum.
    pub measures: Vec<String>,
    /// How many of the measures, at the end, are costs of the world's parts, such as its roads. Only tests
    /// read those, to tell where a baseline did better.
    pub parts: usize,
}

impl Spec {
    /// A world with no agents or variables yet.
    pub fn new(reward: Reward, horizon: usize, at_horizon: Ending) -> Self {
        let (agents, variables, measures) = Default::default();
        Self { agents, variables, reward, horizon, at_horizon, discount: None, measures, parts: 0 }
    }

    /// Adds an agent that sees nothing yet, and returns its index.
    pub fn add_agent(&mut self, name: String, action: ActionSpace) -> usize {
        let start = self.action_width();
        self.agents.push(AgentSpec {
            name,
            action_columns: start..start + action.width(),
            action,
            observes: Vec::new(),
            critic_sees: Vec::new(),
            mask: None,
            presence: None,
            intent: None,
            links: Vec::new(),
            position: None,
        });
        self.agents.len() - 1
    }

    /// Adds a variable in the next free columns. An owner's name is put before `quantity`.
    pub fn add_variable(
        &mut self,
        owner: Option<usize>,
        quantity: &str,
        sharing: Sharing,
        domain: Domain,
    ) -> VariableId {
        let name = match owner {
            Some(agent) => format!("{}.{quantity}", self.agents[agent].name),
            None => quantity.to_owned(),
        };
        let columns = self.width()..self.width() + domain.width();
        self.variables.push(Variable { name, owner, sharing, domain, columns });
        self.variables.len() - 1
    }

    /// Adds a variable that `agent` owns and observes.
    pub fn add_observed(
        &mut self,
        agent: usize,
        quantity: &str,
        sharing: Sharing,
        domain: Domain,
    ) -> VariableId {
        let variable = self.add_variable(Some(agent), quantity, sharing, domain);
        self.agents[agent].observes.push(variable);
        variable
    }

    /// The names of the measures that are not costs of [parts](Self::parts).
    pub fn main_measures(&self) -> &[String] {
        &self.measures[..self.measures.len() - self.parts]
    }

    /// The variable called `name`.
    pub fn variable(&self, name: &str) -> Option<VariableId> {
        self.variables.iter().position(|variable| variable.name == name)
    }

    /// The columns in a replica's row of variables.
    pub fn width(&self) -> usize {
        self.variables.last().map_or(0, |variable| variable.columns.end)
    }

    /// The columns in a replica's joint action.
    pub fn action_width(&self) -> usize {
        self.agents.last().map_or(0, |agent| agent.action_columns.end)
    }

    /// The rewards of a replica in one step.
    pub fn reward_width(&self) -> usize {
        match self.reward {
            Reward::PerAgent => self.agents.len(),
            Reward::Team => 1,
        }
    }

    /// Refuses a replica's row if a variable in it has left its domain.
    pub fn check_values(&self, values: &[f32]) -> Result<()> {
        for variable in &self.variables {
            let mut own = values[variable.columns.clone()].iter();
            if let Some(value) = own.find(|&&value| !variable.domain.contains(value)) {
                let cause =
                    format!("the world set {} to {value}, outside its domain", variable.name);
                return Err(Error::Failure(cause));
            }
        }
        Ok(())
    }

    /// Draws a joint action at random from those allowed in the replica whose row is `values`.
    pub fn sample_actions(&self, values: &[f32], key: Key, actions: &mut [f32]) {
        for (index, agent) in self.agents.iter().enumerate() {
            let mask = agent.mask.map_or(0..0, |mask| self.variables[mask].columns.clone());
            let action = &mut actions[agent.action_columns.clone()];
            agent.action.sample(&values[mask], &mut key.at(index).stream(), action);
        }
    }
}
