//! The leader: it knows which nodes there are, places the actors on them, and keeps the snapshot.
//!
//! An epoch is a stretch of the run with one layout. It ends in one of two ways. After a fault,
//! everyone goes back to the latest snapshot. When a node comes or asks to go, a snapshot is taken
//! first, so nothing is lost. Either way all machines are rebuilt, and none starts before all are.
//!
//! The leader itself has no stand-in. If its node dies, the run goes on from a checkpoint.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use macm_envs::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Address, Envelope, Event, LEADER, Layout, Member, Message, NodeId, Snapshot, Trained};
use crate::plan::Plan;

/// So many faults of one origin, or of any, with no progress between them end the run.
const STRIKES: usize = 3;
const STRIKES_IN_ALL: usize = 20;
/// The seconds to wait after losing a node, since nodes on one host fail together.
const QUIET_AFTER_LOSS: f64 = 0.3;
/// After a fault, the seconds between snapshots start here and double, so that frequent faults do
/// not undo all progress.
const FIRST_INTERVAL: f64 = 0.5;

/// Who does the work.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Staffing {
    /// The leader's own node.
    Alone,
    /// The workers that join. The run starts when there are so many.
    Workers(usize),
    /// One worker, which even plays the tests. The run ends if it goes.
    Lent,
}

/// What a node must build for an epoch.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub(crate) epoch: usize,
    pub(crate) layout: Arc<Layout>,
    pub(crate) snapshot: Option<Snapshot>,
}

/// What a node tells the leader about an epoch.
#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    /// Its machines are built.
    Ready,
    Panicked {
        who: String,
        cause: String,
    },
    /// A machine met an error, which would only happen again.
    Failed(String),
    /// Its link to this other worker broke, so messages may have been lost.
    CutOff(NodeId),
}

pub(crate) enum Input {
    Joined(Member),
    /// The node asks to be let go.
    Leaving(NodeId),
    Lost(NodeId, String),
    Report {
        node: NodeId,
        epoch: usize,
        report: Report,
    },
    Mail(Envelope),
    /// The latest snapshot is on disk.
    Stored,
    /// Take a snapshot, and end.
    Stop,
    Tick,
}

/// What the leader tells the outside.
pub(crate) enum News {
    /// Each event of the run, once and in order.
    Event(Event),
    /// A later snapshot than any before. No more are taken by the clock until it is stored.
    Snapshot(Arc<Snapshot>),
    /// An epoch has started with this layout.
    Began(Arc<Layout>),
    /// The run goes back to its snapshot. The kind is `panic`, `node` or `link`.
    Fault { kind: &'static str, cause: String },
    /// A world has restarted so many of its hosts, and the run goes on.
    Restarted(usize),
    /// There is no worker left.
    Idle,
}

pub(crate) enum Output {
    Assign(NodeId, Assignment),
    Mail(Envelope),
    /// Lets go a node that asked for it.
    Release(NodeId),
    News(News),
    /// The result, or none if the run was stopped.
    End(Result<Option<Trained>>),
}

enum Phase {
    /// Between epochs, at least until this time.
    Waiting(f64),
    /// These nodes are not ready yet.
    Building(Arc<Layout>, BTreeSet<NodeId>),
    Running {
        layout: Arc<Layout>,
        has_asked: bool,
    },
    Over,
}

pub(crate) struct Leader {
    plan: Arc<Plan>,
    own: Member,
    staffing: Staffing,
    workers: Vec<Member>,
    leaving: BTreeSet<NodeId>,
    is_stopping: bool,
    phase: Phase,
    epoch: usize,
    snapshot: Option<Arc<Snapshot>>,
    /// The seconds between snapshots, and when the next is due.
    interval: f64,
    due: f64,
    /// The steps and the kind of the latest event passed on, which a replay must get beyond.
    latest_event: (usize, u8),
    strikes: BTreeMap<String, usize>,
    outputs: Vec<Output>,
}

impl Leader {
    pub(crate) fn new(
        plan: Arc<Plan>,
        own: Member,
        staffing: Staffing,
        snapshot: Option<Snapshot>,
    ) -> Self {
        let iteration = snapshot.as_ref().map_or(0, |snapshot| snapshot.iteration);
        let interval = plan.topology.run.snapshot_seconds;
        Self {
            latest_event: (iteration * plan.topology.run.steps_per_iteration(), 1),
            snapshot: snapshot.map(Arc::new),
            phase: Phase::Waiting(0.0),
            workers: Vec::new(),
            leaving: BTreeSet::new(),
            is_stopping: false,
            epoch: 0,
            due: interval,
            strikes: BTreeMap::new(),
            outputs: Vec::new(),
            interval,
            plan,
            own,
            staffing,
        }
    }

    /// Takes one input at the time `now`, in seconds.
    pub(crate) fn step(&mut self, input: Input, now: f64) -> Vec<Output> {
        match input {
            _ if matches!(self.phase, Phase::Over) => {}
            Input::Joined(worker) => self.workers.push(worker),
            Input::Leaving(_) if self.staffing == Staffing::Lent => self.is_stopping = true,
            Input::Leaving(node) => _ = self.leaving.insert(node),
            Input::Lost(node, cause) => self.lose(node, &cause, now),
            Input::Report { node, epoch, report } if epoch == self.epoch => {
                self.hear(node, report, now)
            }
            Input::Mail(Envelope { epoch, message, .. }) if epoch == self.epoch => {
                self.read(message)
            }
            Input::Stored => {
                self.due = now + self.interval;
                self.interval = self.plan.topology.run.snapshot_seconds.min(2.0 * self.interval);
            }
            Input::Stop => self.is_stopping = true,
            Input::Report { .. } | Input::Mail(_) | Input::Tick => {}
        }
        self.go_on(now);
        std::mem::take(&mut self.outputs)
    }

    fn end(&mut self, result: Result<Option<Trained>>) {
        self.phase = Phase::Over;
        self.outputs.push(Output::End(result));
    }

    fn tell_coordinator(&mut self, message: Message) {
        self.outputs.push(Output::Mail(Envelope {
            epoch: self.epoch,
            to: Address::Coordinator,
            message,
        }));
    }

    /// Whether only the last tests are left.
    fn is_trained(&self) -> bool {
        self.snapshot
            .as_ref()
            .is_some_and(|last| last.iteration >= self.plan.topology.run.iterations())
    }

    fn name(&self, node: NodeId) -> &str {
        &self.workers.iter().find(|worker| worker.id == node).unwrap_or(&self.own).name
    }

    fn is_host(&self, node: NodeId) -> bool {
        let (Phase::Building(layout, _) | Phase::Running { layout, .. }) = &self.phase else {
            return false;
        };
        layout.hosts.iter().any(|host| host.id == node)
    }

    fn lose(&mut self, node: NodeId, cause: &str, now: f64) {
        let name = self.name(node).to_owned();
        self.workers.retain(|worker| worker.id != node);
        self.leaving.remove(&node);
        let fault = format!("{name} was lost");
        if self.staffing == Staffing::Lent {
            self.end(Err(Error::Failure(format!("{fault}: {cause}"))));
        } else if self.is_host(node) {
            self.recover("node", &name, &fault, cause, now + QUIET_AFTER_LOSS);
        }
    }

    fn hear(&mut self, node: NodeId, report: Report, now: f64) {
        match (report, &mut self.phase) {
            (Report::Ready, Phase::Building(_, awaited)) => _ = awaited.remove(&node),
            (Report::Ready, _) => {}
            (Report::Failed(cause), _) => self.end(Err(Error::Failure(cause))),
            (Report::Panicked { who, cause }, _) => {
                self.recover("panic", "", &format!("{who} panicked"), &cause, now)
            }
            (Report::CutOff(other), _) => {
                let fault = format!("{} was cut off from {}", self.name(node), self.name(other));
                self.recover("link", &fault, &fault, "their link broke", now);
            }
        }
    }

    /// Ends the epoch after a `fault`, and the run if too many have had the same `origin`.
    fn recover(&mut self, kind: &'static str, origin: &str, fault: &str, cause: &str, until: f64) {
        *self.strikes.entry(origin.to_owned()).or_default() += 1;
        let fatal = if self.strikes[origin] == STRIKES {
            format!("{fault} {STRIKES} times in a row: {cause}")
        } else if self.strikes.values().sum::<usize>() == STRIKES_IN_ALL {
            format!("{STRIKES_IN_ALL} faults came in a row. In the last, {fault}: {cause}")
        } else {
            self.interval = self.interval.min(FIRST_INTERVAL);
            self.due = self.due.min(until + self.interval);
            self.outputs
                .push(Output::News(News::Fault { kind, cause: format!("{fault}: {cause}") }));
            return self.end_epoch(until);
        };
        self.end(Err(Error::Failure(fatal)));
    }

    fn end_epoch(&mut self, until: f64) {
        (self.phase, self.epoch) = (Phase::Waiting(until), self.epoch + 1);
        if self.staffing != Staffing::Alone
            && self.workers.len() == self.leaving.len()
            && !self.is_stopping
        {
            self.outputs.push(Output::News(News::Idle));
        }
    }

    /// Whether the epoch should end as soon as that loses nothing.
    fn wants_change(&self, layout: &Layout) -> bool {
        let has_newcomers = self.workers.len() > layout.hosts.len();
        self.is_stopping || !self.leaving.is_empty() || has_newcomers
    }

    fn read(&mut self, message: Message) {
        match message {
            Message::Event(event) => {
                let position = match *event {
                    Event::Progress { env_steps, .. } => (env_steps, 0),
                    Event::Tested { env_steps, .. } => (env_steps, 1),
                };
                if position > self.latest_event {
                    self.latest_event = position;
                    self.strikes.clear();
                    self.outputs.push(Output::News(News::Event(*event)));
                }
            }
            Message::Snapshot(snapshot) => {
                if self.snapshot.as_ref().is_none_or(|last| snapshot.iteration > last.iteration) {
                    let snapshot = self.snapshot.insert(Arc::new(snapshot));
                    self.outputs.push(Output::News(News::Snapshot(snapshot.clone())));
                    self.due = f64::INFINITY;
                    self.strikes.clear();
                }
                if let Phase::Running { layout, .. } = &self.phase {
                    match self.wants_change(layout) && !self.is_trained() {
                        true => self.end_epoch(0.0),
                        false => {
                            self.phase = Phase::Running { layout: layout.clone(), has_asked: false }
                        }
                    }
                }
            }
            Message::Restarted(count) => self.outputs.push(Output::News(News::Restarted(count))),
            Message::Finished(trained) => self.end(Ok(Some(*trained))),
            other => self.end(super::unexpected(&other)),
        }
    }

    fn go_on(&mut self, now: f64) {
        match &self.phase {
            Phase::Over => {}
            Phase::Running { layout, has_asked } if !self.is_trained() => {
                if !has_asked && (now >= self.due || self.wants_change(layout)) {
                    self.phase = Phase::Running { layout: layout.clone(), has_asked: true };
                    self.tell_coordinator(Message::WantSnapshot);
                }
            }
            _ if self.is_stopping => self.end(Ok(None)),
            Phase::Running { .. } => {}
            Phase::Building(layout, awaited) if awaited.is_empty() => {
                self.outputs.push(Output::News(News::Began(layout.clone())));
                self.phase = Phase::Running { layout: layout.clone(), has_asked: false };
                self.tell_coordinator(Message::Start);
            }
            Phase::Building(..) => {}
            &Phase::Waiting(until) => {
                self.workers.retain(|worker| !self.leaving.contains(&worker.id));
                self.outputs
                    .extend(std::mem::take(&mut self.leaving).into_iter().map(Output::Release));
                let needed = match self.staffing {
                    Staffing::Alone => 0,
                    Staffing::Workers(count) if self.epoch == 0 => count,
                    Staffing::Workers(_) | Staffing::Lent => 1,
                };
                if now >= until && self.workers.len() >= needed {
                    self.begin().unwrap_or_else(|error| self.end(Err(error)));
                }
            }
        }
    }

    fn begin(&mut self) -> Result<()> {
        self.workers.sort_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));
        let (hosts, seat) = match self.staffing {
            Staffing::Alone => (vec![self.own.clone()], &self.own),
            Staffing::Workers(_) => (self.workers.clone(), &self.own),
            Staffing::Lent => (self.workers.clone(), &self.workers[0]),
        };
        let nodes: BTreeSet<NodeId> = hosts.iter().map(|host| host.id).chain([LEADER]).collect();
        let (plan, snapshot) = (&self.plan, self.snapshot.as_deref());
        let layout = Arc::new(Layout::new(plan, hosts, seat, snapshot)?);
        for &node in &nodes {
            let snapshot = snapshot.map(|whole| layout.portion(plan, whole, node));
            let assignment = Assignment { epoch: self.epoch, layout: layout.clone(), snapshot };
            self.outputs.push(Output::Assign(node, assignment));
        }
        self.phase = Phase::Building(layout, nodes);
        Ok(())
    }
}
