//! The traits between a learner and the rest of the system.

use std::sync::Arc;

use macm_envs::{
    ActionSpace, Domain, Ending, Error, Key, Result, Senses, Slots, Spec, Stream, codec,
};
use serde::{Deserialize, Serialize};

use crate::{
    Experience,
    kernels::{Lane, floats, floats_mut, lanes, zeros},
};

/// All that a learner knows of an agent. Agents of equal shape can share parameters.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    /// The domains of the variables that the policy sees, in the order of its features.
    pub observed: Vec<Domain>,
    /// How many features, from the first, the policy sees.
    pub policy_width: usize,
    /// The features per row, all of which the critic sees.
    pub width: usize,
    /// How many of them, at the end, hold the policy's memory from before the step.
    pub memory: usize,
    /// What the agent can do.
    pub action: ActionSpace,
    /// Whether its views come with masks.
    pub is_masked: bool,
    /// The most steps that an episode has.
    pub horizon: usize,
}

impl Shape {
    /// The shape of `agent`, which can subscribe to so many `slots`.
    pub fn of(spec: &Spec, agent: usize, slots: Slots) -> Self {
        let (senses, agent) = (Senses::new(spec, agent, slots), &spec.agents[agent]);
        let observed = agent.observes.iter().chain(&agent.intent);
        let heard = (slots.policy > 0).then_some(Domain::Real { width: slots.policy, scale: 1.0 });
        Self {
            observed: observed
                .map(|&variable| spec.variables[variable].domain)
                .chain(heard)
                .collect(),
            policy_width: senses.policy_width(),
            width: senses.width(),
            memory: slots.memory,
            action: agent.action.clone(),
            is_masked: senses.is_masked(),
            horizon: spec.horizon,
        }
    }

    /// The numbers in a row of masks.
    pub fn mask_width(&self) -> usize {
        if self.is_masked { self.action.choices().max(1) } else { 0 }
    }

    /// The number of actions, for a learner that can only pick one of several.
    pub fn discrete_choices(&self) -> Result<usize> {
        match self.action {
            ActionSpace::Discrete(choices) => Ok(choices),
            _ => Err(Error::setting(
                "algorithm",
                "needs one discrete action in a step, and this world has others",
            )),
        }
    }
}

/// Everything that a [`Method`] has learned, in a layout of its choosing. Clones share the numbers
/// until one is changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameters(Arc<Lanes>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Lanes(#[serde(with = "codec::buffer")] Vec<Lane>);

impl Parameters {
    /// At least `count` zeros.
    pub fn zeros(count: usize) -> Self {
        Self(Arc::new(Lanes(zeros(lanes(count)))))
    }

    /// The numbers.
    pub fn values(&self) -> &[f32] {
        floats(self.lanes())
    }

    /// The numbers, copied first if they are shared.
    pub fn values_mut(&mut self) -> &mut [f32] {
        floats_mut(self.lanes_mut())
    }

    pub(crate) fn lanes(&self) -> &[Lane] {
        &self.0.0
    }

    pub(crate) fn lanes_mut(&mut self) -> &mut [Lane] {
        Arc::make_mut(&mut self.0).0.as_mut_slice()
    }
}

/// Parameters as they are stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// Unique among one method's tensors.
    pub name: String,
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The numbers, with the last axis varying fastest.
    pub values: Vec<f32>,
}

impl Tensor {
    /// The numbers of the tensor `name`, which must have `shape`.
    pub fn find<'a>(tensors: &'a [Self], name: &str, shape: &[usize]) -> Result<&'a [f32]> {
        match tensors.iter().find(|tensor| tensor.name == name) {
            Some(tensor) if tensor.shape == shape => Ok(&tensor.values),
            Some(Self { shape: stored, .. }) => {
                Err(Error::Input(format!("{name} has shape {stored:?}, but {shape:?} is needed")))
            }
            None => Err(Error::Input(format!("{name} is missing"))),
        }
    }
}

/// What one agent sees in several replicas or steps, a row each.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// How many rows there are.
    pub rows: usize,
    /// [`Shape::width`] features to a row.
    pub features: &'a [f32],
    /// [`Shape::mask_width`] zeros and ones to a row.
    pub masks: &'a [f32],
}

/// How to turn a policy's distribution into an action.
#[derive(Clone, Copy)]
pub enum Choice<'a> {
    /// Take the best.
    Greedy,
    /// Draw it.
    Sampled {
        /// The key of this step in each row's replica.
        keys: &'a [Key],
        /// The agent that draws.
        agent: usize,
    },
}

impl Choice<'_> {
    /// The random numbers for `row`, unless the choice is greedy.
    pub fn stream(self, row: usize) -> Option<Stream> {
        match self {
            Self::Greedy => None,
            Self::Sampled { keys, agent } => Some(keys[row].at(agent).stream()),
        }
    }

    /// One of several choices. A greedy tie goes to the first.
    pub fn pick(self, row: usize, probabilities: &[f32]) -> usize {
        pick(self.stream(row).as_mut(), probabilities)
    }
}

#[inline]
pub(crate) fn pick(stream: Option<&mut Stream>, probabilities: &[f32]) -> usize {
    let better =
        |best: usize, index| if probabilities[index] > probabilities[best] { index } else { best };
    match stream {
        Some(stream) => stream.pick(probabilities),
        None => (1..probabilities.len()).fold(0, better),
    }
}

/// Where a policy writes what it did, a row for each row of the [`View`].
pub struct Decisions<'a> {
    /// [`ActionSpace::width`] numbers to a row. The world gets them [clamped](ActionSpace::clamp).
    pub actions: &'a mut [f32],
    /// The [odds](ActionSpace::odds_width) with which sampling draws. Causal credit treats each step as a
    /// randomised trial with these odds, so they must be exact.
    pub probabilities: &'a mut [f32],
    /// [`Shape::memory`] numbers to a row, which the next step's features will hold.
    pub memory: &'a mut [f32],
}

/// One step of one agent in each replica.
pub struct Transition<'a> {
    /// What it saw.
    pub before: View<'a>,
    /// What it did.
    pub actions: &'a [f32],
    /// What it earned.
    pub rewards: &'a [f32],
    /// Whether the episode ended.
    pub endings: &'a [Ending],
    /// What it saw next, before any new episode began.
    pub after: View<'a>,
}

/// One agent's rollout, ready to learn from. All vectors have a number per sample.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lesson {
    /// What happened.
    pub experience: Experience,
    /// What the critic predicted.
    #[serde(with = "codec::buffer")]
    pub values: Vec<f32>,
    /// The advantage in the agent's own reward. Added to the value, it is the critic's target.
    #[serde(with = "codec::buffer")]
    pub advantages: Vec<f32>,
    /// The advantage that the credit rule assigns to the action.
    #[serde(with = "codec::buffer")]
    pub credit: Vec<f32>,
}

/// Named numbers about one update, which become columns of `progress.csv`.
pub type Diagnostics = Vec<(std::borrow::Cow<'static, str>, f64)>;

/// When a learner's parameters change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cadence {
    /// In [`Method::learn_step`], inside the shard's loop and so without a message per step. Such a
    /// learner sees only its own reward, and all its replicas must be in one shard.
    EveryStep,
    /// In [`Trainer::learn`], with credit from other agents.
    EveryRollout,
}

/// A learner with its settings.
pub trait Algorithm: Send + Sync {
    /// When it updates.
    fn cadence(&self) -> Cadence;

    /// How many numbers a policy carries from step to step. They are zero when an episode starts, and after
    /// a step in which the agent was away.
    fn memory(&self) -> usize {
        0
    }

    /// The learner for agents of `shape`, or the reason that it cannot serve them.
    fn method(&self, shape: &Shape) -> Result<Arc<dyn Method>>;
}

/// A learner for one shape of agent. It holds no state, so any shard can act with it.
pub trait Method: Send + Sync {
    /// How many numbers the parameters have, for the estimate of memory.
    fn parameter_count(&self) -> usize;

    /// The parameters before any learning.
    fn initial(&self, key: Key) -> Parameters;

    /// Chooses an action for each row. A row's result must not depend on the other rows.
    fn act(&self, parameters: &Parameters, view: View<'_>, choice: Choice<'_>, out: Decisions<'_>);

    /// The discounted reward that the agent expects from each of `rows` rows of features.
    fn values(&self, parameters: &Parameters, rows: usize, features: &[f32]) -> Vec<f32>;

    /// The γ and λ of its advantages.
    fn discounting(&self) -> (f32, f32);

    /// Learns from one step, if the cadence is [`Cadence::EveryStep`].
    fn learn_step(&self, _parameters: &mut Parameters, _transition: &Transition<'_>) {}

    /// A trainer that has learned nothing yet.
    fn trainer(self: Arc<Self>) -> Box<dyn Trainer>;

    /// The parameters as named tensors.
    fn export(&self, parameters: &Parameters) -> Vec<Tensor>;

    /// The inverse of [`export`](Self::export).
    fn import(&self, tensors: &[Tensor]) -> Result<Parameters>;
}

/// Improves one set of parameters after each rollout. It owns the optimiser and any replay.
pub trait Trainer: Send {
    /// Learns from a lesson for each agent that uses `parameters`. `progress` is the share of the
    /// run that came before this rollout, and all randomness must come from `key`.
    fn learn(
        &mut self,
        parameters: &mut Parameters,
        lessons: &[Lesson],
        progress: f32,
        key: Key,
    ) -> Diagnostics;

    /// Its state as versioned bytes.
    fn snapshot(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Returns to a snapshot.
    fn restore(&mut self, _snapshot: &[u8]) -> Result<()> {
        Ok(())
    }
}
