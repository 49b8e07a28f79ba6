//! The traits between a world and the rest of the system.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, LazyLock},
};

use serde::{Deserialize, Serialize};

use crate::{Error, Key, Result, Reward, Spec, VariableId};

/// What a step did to the episode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// It goes on.
    #[default]
    Continues,
    /// It is over, and nothing more could have been earned.
    Terminated,
    /// It was cut short, so learners estimate what would have followed.
    Truncated,
}

/// A measure as a ratio of sums, so that steps, replicas and regions can be added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// The numerator.
    pub amount: f64,
    /// The denominator.
    pub weight: f64,
}

impl Tally {
    /// A tally of one value.
    pub fn of(value: f64) -> Self {
        Self { amount: value, weight: 1.0 }
    }

    /// The ratio, if anything was counted.
    pub fn mean(self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.amount / self.weight)
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.amount += other.amount;
        self.weight += other.weight;
    }
}

/// A batch of replicas after its latest step. Every buffer has one row per replica.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// The variables, [`Spec::width`] to a row. A row is that replica's global state.
    pub values: Vec<f32>,
    /// The step's rewards, [`Spec::reward_width`] to a row.
    pub rewards: Vec<f32>,
    /// Whether the step ended the episode.
    pub endings: Vec<Ending>,
    /// The step's share of each of [`Spec::measures`].
    pub tallies: Vec<Tally>,
}

impl Frame {
    /// A frame of zeros.
    pub fn new(spec: &Spec, replicas: usize) -> Self {
        Self {
            values: vec![0.0; replicas * spec.width()],
            rewards: vec![0.0; replicas * spec.reward_width()],
            endings: vec![Ending::Continues; replicas],
            tallies: vec![Tally::default(); replicas * spec.measures.len()],
        }
    }

    /// Refuses a frame whose buffers do not fit `spec` and so many `replicas`.
    pub fn check_shape(&self, spec: &Spec, replicas: usize) -> Result<()> {
        let found = [self.values.len(), self.rewards.len(), self.endings.len(), self.tallies.len()];
        let expected = [spec.width(), spec.reward_width(), 1, spec.measures.len()];
        let expected = expected.map(|width| width * replicas);
        if found == expected {
            return Ok(());
        }
        let cause = format!("the world's frame has buffers of {found:?} items, not {expected:?}");
        Err(Error::Failure(cause))
    }

    /// Refuses a reward that is not a finite number, and says whose it is.
    pub fn check_rewards(&self, spec: &Spec) -> Result<()> {
        let Some(index) = self.rewards.iter().position(|reward| !reward.is_finite()) else {
            return Ok(());
        };
        let whose = match spec.reward {
            Reward::PerAgent => &spec.agents[index % spec.agents.len()].name,
            Reward::Team => "the team",
        };
        Err(Error::Failure(format!("the world gave {whose} a reward of {}", self.rewards[index])))
    }
}

/// The part of a world that one shard simulates.
#[derive(Clone, Debug)]
pub struct Batch {
    /// Replica `r` draws only from `key.at(r)`, so it behaves alike in any batch.
    pub key: Key,
    /// The replicas, by their numbers in the whole run.
    pub replicas: Range<usize>,
    /// The agents of the region: all of them, unless the world can be cut.
    pub agents: Range<usize>,
}

/// A running batch of replicas.
///
/// One step is [`advance`](Self::advance), an exchange of borders if the world is cut,
/// [`settle`](Self::settle), and then [`restart_ended`](Self::restart_ended) once the last values
/// of the ended episodes have been read.
pub trait World: Send {
    /// The present values, and the outcome of the latest step.
    fn frame(&self) -> &Frame;

    /// Applies the joint actions, one row per replica, and sets this region's border variables.
    fn advance(&mut self, actions: &[f32]) -> Result<()>;

    /// Overwrites `columns` in each replica, as with another region's border.
    fn import(&mut self, _columns: &[usize], _values: &[f32]) -> Result<()> {
        Err(Error::Failure("this world cannot be cut into regions".into()))
    }

    /// Completes the step.
    fn settle(&mut self) -> Result<()>;

    /// Starts a new episode in each replica whose episode has ended.
    fn restart_ended(&mut self) -> Result<()>;

    /// Holds `variable` at `value` in every replica from now on, or releases it if there is none.
    ///
    /// A mechanism that can change in mid-run is switched by a variable that nobody owns, such as
    /// the wind, so such a change is an intervention too.
    fn intervene(&mut self, _variable: VariableId, _value: Option<&[f32]>) -> Result<()> {
        Err(Error::Failure("this world takes no interventions".into()))
    }

    /// The whole state between two steps as versioned bytes, or none if it cannot be saved.
    fn snapshot(&self) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Returns to a snapshot of the same batch.
    fn restore(&mut self, _snapshot: &[u8]) -> Result<()> {
        Err(Error::Failure("this world cannot be restored from a snapshot".into()))
    }

    /// Copies what this batch has in common with another, `from`, out of a snapshot of that one.
    ///
    /// Once it has adopted every batch that holds any of its replicas with any of its agents or
    /// imports, it goes on as they would have.
    fn adopt(&mut self, _from: &Batch, _snapshot: &[u8]) -> Result<()> {
        Err(Error::Failure("this world's snapshots fit only the batch that took them".into()))
    }

    /// How often it has mended a fault of its own since it was last asked.
    fn take_restarts(&mut self) -> usize {
        0
    }
}

/// A variable, and the value of each of its columns under an [intervention](World::intervene).
pub type Hold = (VariableId, Vec<f32>);

/// A fixed rule that acts for all agents. It gets one replica's variables and the number of steps
/// that its episode has had, and fills in the joint action.
pub type Controller = Box<dyn Fn(&[f32], usize, &mut [f32]) + Send + Sync>;

/// A family of fixed rules to compare a team with. The best on separate seeds represents it.
pub struct Baseline {
    /// The family's name.
    pub name: String,
    /// Each rule, with a description of its settings.
    pub candidates: Vec<(String, Controller)>,
    /// The world that it plays in, if that is another version, such as one that controls itself.
    pub world: Option<Arc<dyn Environment>>,
}

impl Baseline {
    /// A family that plays in the team's world.
    pub fn new(name: &str, candidates: Vec<(String, Controller)>) -> Self {
        Self { name: name.to_owned(), candidates, world: None }
    }

    /// A family of one rule, which has nothing to tune.
    pub fn single(name: &str, rule: Controller) -> Self {
        Self::new(name, vec![(String::new(), rule)])
    }
}

/// What a run needs to know of a world, and a learner does not.
#[derive(Default)]
pub struct Background {
    /// Defaults for the tables `run` and `eval`, and under `learner` for each algorithm by its name.
    pub defaults: toml::Table,
    /// Whether a step takes much longer than a message. It then has a shard on every thread, and baselines
    /// are tuned on few episodes.
    pub is_costly: bool,
    /// Whether the horizon is only a limit, so that it says nothing of how long episodes are.
    pub ends_early: bool,
    /// The versions of the software that it runs on, which all nodes must have alike.
    pub packages: BTreeMap<String, String>,
    /// Lines to draw under the agents, in the units of their positions.
    pub roads: Vec<Vec<[f32; 2]>>,
    /// For the Python package, as JSON: how each agent's own observations become its variables.
    pub seats: Option<String>,
}

/// A team's policy, as exact evaluation needs it.
pub trait TeamPolicy {
    /// The probability of each choice of `agent` in each row of `values`. Rows have all columns of
    /// the world, but only those that the agent observes are read.
    fn probabilities(&self, agent: usize, values: &[f32]) -> Vec<f32>;
}

/// What is known about a world without running it. Learners are given only the [`Spec`].
pub trait Problem: Send + Sync {
    /// The agents, variables, rewards and episodes.
    fn spec(&self) -> &Spec;

    /// The other agents whose rewards `agent` directly affects, in ascending order, if that is
    /// known. Only the `oracle` credit rule and the scoring of a learned graph read it.
    fn influences(&self, _agent: usize) -> Option<Vec<usize>> {
        None
    }

    /// The same while some variables are `held`, such as a wind that has turned.
    fn influences_while(&self, agent: usize, _held: &[Hold]) -> Option<Vec<usize>> {
        self.influences(agent)
    }

    /// The others' variables on which the best action of `agent` depends, if that is known. Only `oracle`
    /// subscriptions read it.
    fn needs(&self, _agent: usize) -> Option<Vec<VariableId>> {
        None
    }

    /// The variables of other regions that the region of `agents` reads or observes, or none if the
    /// world cannot be cut. Owners set them in `advance`. A cut world's episodes end only at the
    /// horizon.
    fn imports(&self, _agents: Range<usize>) -> Option<Vec<VariableId>> {
        None
    }

    /// Fixed rules to compare a team with, besides random play.
    fn baselines(&self) -> Vec<Baseline> {
        Vec::new()
    }

    /// Other versions of the world, with the same [`Spec`], in which `eval` also tests a team.
    fn scenarios(&self) -> Vec<(String, Arc<dyn Environment>)> {
        Vec::new()
    }

    /// What only the run needs to know.
    fn background(&self) -> &Background {
        static PLAIN: LazyLock<Background> = LazyLock::new(Background::default);
        &PLAIN
    }

    /// The expected return of `team`, where it can be computed without sampling.
    fn exact_return(&self, _team: &dyn TeamPolicy) -> Option<f64> {
        None
    }
}

/// A problem that can be run.
pub trait Environment: Send + Sync {
    /// What is known about it.
    fn problem(&self) -> &dyn Problem;

    /// Starts the first episode of each replica of `batch`.
    fn open(&self, batch: Batch) -> Result<Box<dyn World>>;

    /// Whether its worlds can [adopt](World::adopt) one another's snapshots. If so, a run divides
    /// the world afresh whenever its nodes change. If not, it keeps its first division.
    fn can_regroup(&self) -> bool {
        false
    }

    /// The agents, variables, rewards and episodes.
    fn spec(&self) -> &Spec {
        self.problem().spec()
    }
}
