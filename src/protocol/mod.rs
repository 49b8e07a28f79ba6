//! The training protocol, as state machines that know no threads, sockets or clocks.
//!
//! One iteration goes like this:
//!
//! 1. Each owner of parameters, an agent or a group, lends them to the shards where its agents act.
//!    The coordinator gives the shards and mergers their orders.
//! 2. Each shard plays a rollout, swapping borders with its neighbours in every step, and sends each
//!    agent its own experience. If a team reward is split, it first asks the splitter how.
//! 3. Each agent runs its critic and sends its signals to its merger. The mergers swap advantages,
//!    revise the graph of influence and answer with credit. Without mergers, an agent's credit is its
//!    own advantage.
//! 4. Each agent learns, or hands its lesson to its group, which learns when it has them all.
//! 5. Once all have reported, the coordinator may have the modeller hold a round, test the team or take
//!    a snapshot, and then starts the next iteration.
//!
//! So an iteration costs a few messages per agent, however many steps it has. A machine files what
//! it receives by sender and works only when all of it is there, so the order of delivery cannot
//! change a result. Messages must not be lost or repeated within an epoch: after any fault, the
//! leader has all machines rebuilt from the last snapshot under a new epoch, and older messages are
//! dropped. Only the coordinator's messages to the leader must keep their order.

mod agent;
mod coordinator;
mod group;
mod knowledge;
mod layout;
mod leader;
mod merger;
mod message;
mod mind;
mod modeller;
mod owner;
mod saved;
mod scoreboard;
mod shard;
mod slots;
mod snapshot;
mod splitter;

use std::sync::Arc;

use bytes::Bytes;
pub(crate) use knowledge::{Knowledge, Orders};
pub(crate) use layout::{COORDINATOR, LEADER, Layout, Member, NodeId};
pub(crate) use leader::{Assignment, Input, Leader, News, Output, Report, Staffing};
use macm_envs::{Error, Result};
pub(crate) use message::{Address, Envelope, Event, Message, Trained};
pub(crate) use saved::Saved;
pub(crate) use snapshot::{Part, Plot, Snapshot};

use crate::plan::Plan;

/// One machine's parts of a snapshot.
type Parts = Vec<(Part, Bytes)>;

/// The messages that a machine wants sent.
type Outbox = Vec<(Address, Message)>;

trait Machine: Send {
    /// Files a message. This must be quick, as it runs on the thread that delivers messages.
    fn receive(&mut self, message: Message, outbox: &mut Outbox) -> Result<()>;

    /// Whether there is [`work`](Self::work) to do.
    fn is_ready(&self) -> bool;

    /// Does the heavy part, on a compute thread.
    fn work(&mut self, outbox: &mut Outbox) -> Result<()>;

    /// The state between two iterations.
    fn save(&self) -> Result<Parts>;

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()>;
}

/// The version of all machines' snapshots.
const SNAPSHOT_VERSION: u8 = 1;

fn unexpected<T>(message: &Message) -> Result<T> {
    Err(Error::Failure(format!("a {} message came out of turn", message.kind())))
}

/// A machine of any kind, with what they all do alike: fencing off old epochs, and saving.
pub(crate) struct Participant {
    epoch: usize,
    machine: Box<dyn Machine>,
    must_save: bool,
}

impl Participant {
    /// The machine at `address` as it was at the assignment's snapshot, or at the start of the run.
    pub(crate) fn new(plan: &Arc<Plan>, assignment: &Assignment, address: Address) -> Result<Self> {
        let (plan, layout) = (plan.clone(), assignment.layout.clone());
        let mut machine: Box<dyn Machine> =
            match (address, plan.scheme.clone(), plan.splitting.clone()) {
                (Address::Coordinator, ..) => Box::new(coordinator::Coordinator::new(plan, layout)),
                (Address::Merger(merger), Some(scheme), _) => {
                    Box::new(merger::Merger::new(scheme, &layout, merger))
                }
                (Address::Shard(shard), ..) => Box::new(shard::Shard::new(plan, layout, shard)?),
                (Address::Agent(agent), ..) => Box::new(agent::Agent::new(plan, &layout, agent)),
                (Address::Group(owner), ..) => Box::new(group::Group::new(plan, &layout, owner)),
                (Address::Modeller, ..) => Box::new(modeller::Modeller::new(plan)),
                (Address::Splitter, _, Some(splitting)) => {
                    Box::new(splitter::Splitter::new(splitting, &layout))
                }
                (Address::Leader | Address::Merger(_) | Address::Splitter, ..) => {
                    return Err(Error::Failure(format!("this run has no machine {address:?}")));
                }
            };
        if let Some(snapshot) = &assignment.snapshot {
            machine.restore(snapshot)?;
        }
        Ok(Self { epoch: assignment.epoch, machine, must_save: false })
    }

    fn post(&self, outbox: Outbox) -> Vec<Envelope> {
        outbox
            .into_iter()
            .map(|(to, message)| Envelope { epoch: self.epoch, to, message })
            .collect()
    }

    /// Files a message, and returns any immediate answers.
    pub(crate) fn receive(&mut self, envelope: Envelope) -> Result<Vec<Envelope>> {
        let mut outbox = Outbox::new();
        match envelope.message {
            _ if envelope.epoch != self.epoch => {}
            Message::Save => self.must_save = true,
            message => self.machine.receive(message, &mut outbox)?,
        }
        Ok(self.post(outbox))
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.must_save || self.machine.is_ready()
    }

    /// Works until it has to wait, or has something to send, for which others may be waiting.
    pub(crate) fn work(&mut self) -> Result<Vec<Envelope>> {
        let mut outbox = Outbox::new();
        if std::mem::take(&mut self.must_save) {
            outbox.push((Address::Coordinator, Message::Saved(self.machine.save()?)));
        }
        while outbox.is_empty() && self.machine.is_ready() {
            self.machine.work(&mut outbox)?;
        }
        Ok(self.post(outbox))
    }
}

#[cfg(test)]
mod tests;
