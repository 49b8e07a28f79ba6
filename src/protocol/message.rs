//! All that passes between actors. It is plain data, so it can cross to another node.

use std::collections::BTreeMap;

use macm_agents::{
    Diagnostics, Experience, Lesson, Parameters,
    credit::{Influence, Signals},
};
use serde::{Deserialize, Serialize};

use crate::{Columns, Outcome, acting::Policies, plan::Plan, rollout::Harvest};

/// The name of an actor, which says nothing of where it lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Address {
    Supervisor,
    Coordinator,
    Merger,
    Shard(usize),
    Agent(usize),
    /// By its number among all owners.
    Group(usize),
}

impl Address {
    /// The actor that holds the parameters of `owner`.
    pub(super) fn of_owner(plan: &Plan, owner: usize) -> Self {
        let own = &plan.owners[owner];
        if own.is_group { Self::Group(owner) } else { Self::Agent(own.members[0]) }
    }

    /// The name for messages to the user.
    pub(crate) fn describe(self, plan: &Plan) -> String {
        match self {
            Self::Supervisor => "the supervisor".into(),
            Self::Coordinator => "the coordinator".into(),
            Self::Merger => "the merger".into(),
            Self::Shard(shard) => format!("shard {shard}"),
            Self::Agent(agent) => format!("agent {}", plan.spec().agents[agent].name),
            Self::Group(owner) => format!("group {}", plan.owners[owner].name),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Envelope {
    /// How many recoveries came before it was sent.
    pub(crate) epoch: usize,
    pub(crate) to: Address,
    pub(crate) message: Message,
}

/// Every machine's state between the same two iterations.
pub(crate) type Snapshot = BTreeMap<Address, Vec<u8>>;

/// Whom each agent affects.
pub(super) type InfluenceLists = Vec<Vec<Influence>>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Message {
    /// Supervisor to coordinator, and on to the owners: an epoch begins.
    Start,
    /// Owner to shards and members, for the next rollout; and to the coordinator, when asked.
    Policy { owner: usize, parameters: Parameters },
    /// Coordinator to shards.
    Collect,
    /// Shard to shard: the values of a border, by its number in the cut, in the step after `clock`.
    Border { border: usize, clock: usize, values: Vec<f32> },
    /// Shard to agent.
    Experience { batch: usize, experience: Box<Experience> },
    /// Shard to an owner that learns within each step: its parameters after the rollout.
    Practised(Parameters),
    /// Shard to coordinator.
    Collected { shard: usize, harvest: Harvest },
    /// Agent to merger.
    Signals { agent: usize, signals: Box<Signals> },
    /// Merger to agent: the credit for its effects on the others.
    Credit(Vec<f32>),
    /// Merger to coordinator, with the graph if it may have changed.
    Merged { graph: Option<InfluenceLists>, diffuse_agents: usize },
    /// Agent to its group, by its place among the members.
    Lesson { member: usize, lesson: Box<Lesson> },
    /// Owner to coordinator.
    Learned { owner: usize, diagnostics: Diagnostics },
    /// Coordinator to owners: asks for their policies, to test the team.
    Share,
    /// Supervisor to coordinator: take a snapshot after this iteration.
    WantSnapshot,
    /// Coordinator to all, itself too.
    Save,
    /// All to coordinator.
    Saved { address: Address, state: Vec<u8> },
    /// Coordinator to supervisor.
    Snapshot(Snapshot),
    /// Coordinator to supervisor.
    Event(Box<Event>),
}

impl Message {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Start => "Start",
            Self::Policy { .. } => "Policy",
            Self::Collect => "Collect",
            Self::Border { .. } => "Border",
            Self::Experience { .. } => "Experience",
            Self::Practised(_) => "Practised",
            Self::Collected { .. } => "Collected",
            Self::Signals { .. } => "Signals",
            Self::Credit(_) => "Credit",
            Self::Merged { .. } => "Merged",
            Self::Lesson { .. } => "Lesson",
            Self::Learned { .. } => "Learned",
            Self::Share => "Share",
            Self::WantSnapshot => "WantSnapshot",
            Self::Save => "Save",
            Self::Saved { .. } => "Saved",
            Self::Snapshot(_) => "Snapshot",
            Self::Event(_) => "Event",
        }
    }
}

/// What a run tells the outside. After a recovery, events since the snapshot come again.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Event {
    /// An iteration is over.
    Progress { env_steps: usize, columns: Columns },
    /// The team was tested.
    Tested { env_steps: usize, outcome: Outcome },
    /// The run is over.
    Finished(Trained),
}

/// What a run has learned.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trained {
    pub(crate) policies: Policies,
    pub(crate) graph: InfluenceLists,
}
