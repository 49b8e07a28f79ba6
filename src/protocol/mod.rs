//! The training protocol, as state machines that know no threads, sockets or clocks.
//!
//! One iteration goes like this:
//!
//! 1. Each owner of parameters, an agent or a group, lends them to the shards where its agents act.
//!    The coordinator tells the shards to collect.
//! 2. Each shard plays a rollout, swapping borders with its neighbours in every step, and sends each
//!    agent its own experience.
//! 3. Each agent runs its critic and sends its signals to the merger, which revises the graph of
//!    influence and answers with credit. Without a merger, an agent's credit is its own advantage.
//! 4. Each agent learns, or hands its lesson to its group, which learns when it has them all.
//! 5. Once shards, merger and owners have reported, the coordinator may test the team or take a
//!    snapshot, and then starts the next iteration.
//!
//! So an iteration costs a few messages per agent, however many steps it has. A machine files what
//! it receives by sender and works only when all of it is there, so the order of delivery cannot
//! change a result. Messages must not be lost or repeated within an epoch: after any fault, all
//! machines are rebuilt from the last snapshot under a new epoch, and older messages are dropped.

mod agent;
mod coordinator;
mod group;
mod merger;
mod message;
mod owner;
mod scoreboard;
mod shard;
mod slots;

use std::sync::Arc;

use macm_envs::{Error, Result};
pub(crate) use message::{Address, Envelope, Event, Message, Snapshot, Trained};

use crate::plan::Plan;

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
    fn snapshot(&self) -> Result<Vec<u8>>;

    fn restore(&mut self, snapshot: &[u8]) -> Result<()>;
}

/// The version of all machines' snapshots.
const SNAPSHOT_VERSION: u8 = 1;

fn unexpected<T>(message: &Message) -> Result<T> {
    Err(Error::Failure(format!("a {} message came out of turn", message.kind())))
}

/// The address of every machine of a run.
pub(crate) fn addresses(plan: &Plan) -> Vec<Address> {
    let groups = (0..plan.owners.len()).filter(|&owner| plan.owners[owner].is_group);
    let mut addresses = vec![Address::Coordinator];
    addresses.extend(plan.has_merger.then_some(Address::Merger));
    addresses.extend((0..plan.shards()).map(Address::Shard));
    addresses.extend((0..plan.agents.len()).map(Address::Agent));
    addresses.extend(groups.map(Address::Group));
    addresses
}

/// A machine of any kind, with what they all do alike: fencing off old epochs, and saving.
pub(crate) struct Participant {
    address: Address,
    epoch: usize,
    machine: Box<dyn Machine>,
    must_save: bool,
}

impl Participant {
    /// The machine at `address` as it was at `snapshot`, or at the start of the run.
    pub(crate) fn new(
        plan: &Arc<Plan>,
        address: Address,
        epoch: usize,
        snapshot: Option<&Snapshot>,
    ) -> Result<Self> {
        let plan = plan.clone();
        let mut machine: Box<dyn Machine> = match address {
            Address::Coordinator => Box::new(coordinator::Coordinator::new(plan)),
            Address::Merger => Box::new(merger::Merger::new(plan)),
            Address::Shard(shard) => Box::new(shard::Shard::new(plan, shard)?),
            Address::Agent(agent) => Box::new(agent::Agent::new(plan, agent)),
            Address::Group(owner) => Box::new(group::Group::new(plan, owner)),
            Address::Supervisor => {
                return Err(Error::Failure("the supervisor is no machine".into()));
            }
        };
        if let Some(snapshot) = snapshot {
            let missing = || Error::Failure(format!("the snapshot has nothing for {address:?}"));
            machine.restore(snapshot.get(&address).ok_or_else(missing)?)?;
        }
        Ok(Self { address, epoch, machine, must_save: false })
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

    /// Works until it has to wait for a message.
    pub(crate) fn work(&mut self) -> Result<Vec<Envelope>> {
        let mut outbox = Outbox::new();
        if std::mem::take(&mut self.must_save) {
            let saved = Message::Saved { address: self.address, state: self.machine.snapshot()? };
            outbox.push((Address::Coordinator, saved));
        }
        while self.machine.is_ready() {
            self.machine.work(&mut outbox)?;
        }
        Ok(self.post(outbox))
    }
}

#[cfg(test)]
mod tests;
