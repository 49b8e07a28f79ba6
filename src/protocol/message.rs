//! All that passes between actors. It is plain data, so it can cross to another node.

use std::sync::Arc;

use macm_agents::{
    Diagnostics, Experience, Lesson, Parameters,
    credit::{Advantages, Ear, Equations, Gradients, Influence, Poll, Signals, Split, Totals},
    model::{Brief, Findings, Merged, Record, Round, Tracks},
};
use macm_envs::{Heard, Node, codec};
use serde::{Deserialize, Serialize};

use super::{Knowledge, Orders, Parts, Snapshot};
use crate::{
    Columns, Evaluation, Outcome, acting::Policies, digest::Digest, earnings::Harvest, plan::Plan,
};

/// The name of an actor, which says nothing of where it lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Address {
    Leader,
    Coordinator,
    Merger(usize),
    Shard(usize),
    Agent(usize),
    /// By its number among all owners.
    Group(usize),
    /// The merger of the local causal models.
    Modeller,
    Splitter,
}

impl Address {
    /// The actor that holds the parameters of `owner`.
    pub(super) fn of_owner(plan: &Plan, owner: usize) -> Self {
        let own = &plan.owners[owner];
        if own.is_group { Self::Group(owner) } else { Self::Agent(own.members[0]) }
    }

    /// The names by which a topology can pin it.
    pub(crate) fn names(self, plan: &Plan) -> Vec<String> {
        match self {
            Self::Leader | Self::Coordinator | Self::Modeller | Self::Splitter => Vec::new(),
            Self::Merger(merger) => vec!["merger".into(), format!("merger-{merger}")],
            Self::Shard(shard) => vec!["shard".into(), format!("shard-{shard}")],
            Self::Agent(agent) => vec![plan.spec().agents[agent].name.clone()],
            Self::Group(owner) => vec![plan.owners[owner].name.clone()],
        }
    }

    /// The name for messages to the user.
    pub(crate) fn describe(self, plan: &Plan) -> String {
        match self {
            Self::Leader => "the leader".into(),
            Self::Coordinator => "the coordinator".into(),
            Self::Modeller => "the merger of the models".into(),
            Self::Splitter => "the splitter of the reward".into(),
            Self::Merger(merger) => format!("merger {merger}"),
            Self::Shard(shard) => format!("shard {shard}"),
            Self::Agent(agent) => format!("agent {}", plan.spec().agents[agent].name),
            Self::Group(owner) => format!("group {}", plan.owners[owner].name),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Envelope {
    /// The epoch in which it was sent.
    pub(crate) epoch: usize,
    pub(crate) to: Address,
    pub(crate) message: Message,
}

/// What one agent gets from one batch of replicas.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Delivery {
    pub(super) experience: Experience,
    pub(super) record: Record,
    /// In a trial of offers: what it heard, and the iterations since the latest change.
    pub(super) trial: Option<(Ear, usize)>,
}

/// Whom each agent affects.
pub(super) type InfluenceLists = Vec<Vec<Influence>>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Message {
    /// Leader to coordinator, and on to the owners: an epoch begins.
    Start,
    /// Owner to shards and members, for the next rollout; and to the coordinator, when asked.
    Policy { owner: usize, parameters: Parameters },
    /// Coordinator to shards and mergers.
    Collect(Arc<Orders>),
    /// Shard to shard: the values of a border, by its number in the cut, in the step after `clock`.
    Border {
        border: usize,
        clock: usize,
        #[serde(with = "codec::buffer")]
        values: Vec<f32>,
    },
    /// Shard to agent.
    Experience { batch: usize, delivery: Box<Delivery> },
    /// Shard to splitter. There are none if the split is not to be refitted.
    Equations { shard: usize, equations: Vec<Equations> },
    /// Splitter to shards.
    Split(Arc<Split>),
    /// Shard to splitter, for the same replicas as the equations.
    Gradients { shard: usize, gradients: Vec<Gradients> },
    /// Splitter to coordinator: the share of the reward's variance that the split explains.
    Explained(f64),
    /// Shard to an owner that learns within each step: its parameters after the rollout.
    Practised(Parameters),
    /// Shard to coordinator.
    Collected { shard: usize, harvest: Harvest },
    /// Shard to leader: its world has mended so many faults by itself.
    Restarted(usize),
    /// Agent to merger.
    Signals { agent: usize, signals: Box<Signals> },
    /// Merger to merger: those of its agents that the other's are tested against.
    Advantages(Vec<(usize, Advantages)>),
    /// Merger to the first merger.
    Poll { merger: usize, poll: Poll },
    /// The first merger to the others.
    Totals(Totals),
    /// Merger to agent: the credit for its effects on the others.
    Credit(#[serde(with = "codec::buffer")] Vec<f32>),
    /// Merger to coordinator, with its part of the graph if it may have changed.
    Merged { merger: usize, graph: Option<InfluenceLists>, diffuse_agents: usize },
    /// Agent to its group, by its place among the members.
    Lesson { member: usize, lesson: Box<Lesson> },
    /// Owner to coordinator.
    Learned { owner: usize, diagnostics: Diagnostics },
    /// Agent to coordinator, after a trial of offers.
    Subscribed { agent: usize, subscriptions: Vec<Option<Heard>> },
    /// Coordinator to modeller: hold a round, given who is near whom.
    Survey { round: Round, near: Vec<Vec<usize>> },
    /// Modeller to agent.
    Brief { brief: Brief, round: Round },
    /// Agent to agent: shared variables, or the errors of their mechanisms.
    Shared(Vec<(Node, Tracks)>),
    /// Agent to modeller.
    Findings { agent: usize, findings: Findings },
    /// Modeller to coordinator, with the agents whose mechanisms have changed, and each policy's needs.
    Modelled { merged: Arc<Merged>, changed: Vec<usize>, needs: Vec<Vec<Heard>> },
    /// Coordinator to owners: asks for their policies, to test the team.
    Share,
    /// Leader to coordinator: take a snapshot after this iteration.
    WantSnapshot,
    /// Coordinator to all, itself too.
    Save,
    /// All to coordinator.
    Saved(Parts),
    /// Coordinator to leader.
    Snapshot(Snapshot),
    /// Coordinator to leader.
    Event(Box<Event>),
    /// Coordinator to leader: the run is over.
    Finished(Box<Trained>),
}

impl Message {
    /// Whether its receiver has nothing else to do until it comes.
    pub(crate) fn is_urgent(&self) -> bool {
        matches!(
            self,
            Self::Border { .. }
                | Self::Advantages(_)
                | Self::Poll { .. }
                | Self::Totals(_)
                | Self::Collect(_)
                | Self::Equations { .. }
                | Self::Split(_)
        )
    }

    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Start => "Start",
            Self::Policy { .. } => "Policy",
            Self::Collect(_) => "Collect",
            Self::Equations { .. } => "Equations",
            Self::Split(_) => "Split",
            Self::Gradients { .. } => "Gradients",
            Self::Explained(_) => "Explained",
            Self::Subscribed { .. } => "Subscribed",
            Self::Survey { .. } => "Survey",
            Self::Brief { .. } => "Brief",
            Self::Shared(_) => "Shared",
            Self::Findings { .. } => "Findings",
            Self::Modelled { .. } => "Modelled",
            Self::Border { .. } => "Border",
            Self::Experience { .. } => "Experience",
            Self::Practised(_) => "Practised",
            Self::Collected { .. } => "Collected",
            Self::Restarted(_) => "Restarted",
            Self::Signals { .. } => "Signals",
            Self::Advantages(_) => "Advantages",
            Self::Poll { .. } => "Poll",
            Self::Totals(_) => "Totals",
            Self::Credit(_) => "Credit",
            Self::Merged { .. } => "Merged",
            Self::Lesson { .. } => "Lesson",
            Self::Learned { .. } => "Learned",
            Self::Share => "Share",
            Self::WantSnapshot => "WantSnapshot",
            Self::Save => "Save",
            Self::Saved(_) => "Saved",
            Self::Snapshot(_) => "Snapshot",
            Self::Event(_) => "Event",
            Self::Finished(_) => "Finished",
        }
    }
}

/// What a run tells the outside. After a recovery, events since the snapshot come again.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Event {
    /// An iteration is over. The digest is there if the graph of influence may have changed, and the
    /// knowledge if the model or the subscriptions have.
    Progress {
        env_steps: usize,
        columns: Columns,
        digest: Option<Digest>,
        knowledge: Option<Box<Knowledge>>,
    },
    /// The team was tested.
    Tested { env_steps: usize, outcome: Outcome },
}

/// What a run has learned.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trained {
    pub(crate) policies: Policies,
    pub(crate) graph: InfluenceLists,
    pub(crate) knowledge: Box<Knowledge>,
    pub(crate) edge_f1: Option<f64>,
    /// The final test, encoded as a snapshot is, since bincode cannot decode its flattened fields.
    #[serde(with = "codec::buffer")]
    pub(super) test: Vec<u8>,
}

impl Trained {
    pub(crate) fn test(&self) -> macm_envs::Result<Evaluation> {
        codec::decode(super::SNAPSHOT_VERSION, &self.test)
    }
}
