//! The coordinator: the barrier between iterations, where the team is tested and snapshots are taken.

use std::sync::Arc;

use macm_agents::{Diagnostics, Parameters};
use macm_envs::{Result, codec};

use super::{
    Address, Event, Machine, Message, Outbox, SNAPSHOT_VERSION, Snapshot, Trained, addresses,
    scoreboard::Scoreboard, slots::Slots, unexpected,
};
use crate::{acting::Policies, evaluation::test_team, plan::Plan, rollout::Harvest};

enum Stage {
    Unstarted,
    /// Waiting for the shards, the merger and the owners to finish the iteration.
    Training,
    /// Waiting for the owners' policies.
    Testing(Slots<Parameters>),
    /// Waiting until it has the states of so many machines.
    Saving(Snapshot, usize),
    Finished,
}

pub(super) struct Coordinator {
    plan: Arc<Plan>,
    stage: Stage,
    /// How many iterations are over.
    iteration: usize,
    scoreboard: Scoreboard,
    harvests: Slots<Harvest>,
    diagnostics: Slots<Diagnostics>,
    merged: Slots<()>,
    wants_snapshot: bool,
}

fn announce(event: Event, outbox: &mut Outbox) {
    outbox.push((Address::Supervisor, Message::Event(Box::new(event))));
}

impl Coordinator {
    pub(super) fn new(plan: Arc<Plan>) -> Self {
        Self {
            stage: Stage::Unstarted,
            iteration: 0,
            scoreboard: Scoreboard::new(&plan),
            harvests: Slots::new(plan.shards()),
            diagnostics: Slots::new(plan.owners.len()),
            merged: Slots::new(plan.has_merger.into()),
            wants_snapshot: false,
            plan,
        }
    }

    fn env_steps(&self) -> usize {
        self.iteration * self.plan.topology.run.steps_per_iteration()
    }

    fn tell_owners(&self, message: &Message, outbox: &mut Outbox) {
        let owners = (0..self.plan.owners.len()).map(|owner| Address::of_owner(&self.plan, owner));
        outbox.extend(owners.map(|owner| (owner, message.clone())));
    }

    /// Starts the next iteration, or first a snapshot if one is wanted.
    fn go_on(&mut self, outbox: &mut Outbox) {
        if std::mem::take(&mut self.wants_snapshot) {
            let everyone = addresses(&self.plan);
            self.stage = Stage::Saving(Snapshot::new(), everyone.len());
            outbox.extend(everyone.into_iter().map(|address| (address, Message::Save)));
        } else {
            self.stage = Stage::Training;
            outbox.extend(
                (0..self.plan.shards()).map(|shard| (Address::Shard(shard), Message::Collect)),
            );
        }
    }

    fn close_iteration(&mut self, outbox: &mut Outbox) {
        self.merged.take();
        self.iteration += 1;
        let columns =
            self.scoreboard.columns(&self.plan, &self.harvests.take(), &self.diagnostics.take());
        announce(Event::Progress { env_steps: self.env_steps(), columns }, outbox);

        let (points, iterations) =
            (self.plan.topology.eval.points, self.plan.topology.run.iterations());
        let points_passed =
            |iteration: usize| iteration as u128 * points as u128 / iterations as u128;
        if points_passed(self.iteration) > points_passed(self.iteration - 1) {
            self.stage = Stage::Testing(Slots::new(self.plan.owners.len()));
            self.tell_owners(&Message::Share, outbox);
        } else {
            self.go_on(outbox);
        }
    }

    fn test(&mut self, policies: Policies, outbox: &mut Outbox) -> Result<()> {
        let outcome = test_team(&self.plan, &policies)?.outcome(self.plan.spec());
        announce(Event::Tested { env_steps: self.env_steps(), outcome }, outbox);
        if self.iteration < self.plan.topology.run.iterations() {
            self.go_on(outbox);
        } else {
            self.stage = Stage::Finished;
            announce(
                Event::Finished(Trained { policies, graph: self.scoreboard.graph.clone() }),
                outbox,
            );
        }
        Ok(())
    }
}

impl Machine for Coordinator {
    fn receive(&mut self, message: Message, outbox: &mut Outbox) -> Result<()> {
        match (message, &mut self.stage) {
            (Message::WantSnapshot, _) => self.wants_snapshot = true,
            (Message::Start, Stage::Unstarted) => {
                self.tell_owners(&Message::Start, outbox);
                self.go_on(outbox);
            }
            (Message::Collected { shard, harvest }, Stage::Training) => {
                self.harvests.put(shard, harvest)?
            }
            (Message::Learned { owner, diagnostics }, Stage::Training) => {
                self.diagnostics.put(owner, diagnostics)?
            }
            (Message::Merged { graph, diffuse_agents }, Stage::Training) => {
                self.merged.put(0, ())?;
                self.scoreboard.merged(&self.plan, graph, diffuse_agents);
            }
            (Message::Policy { owner, parameters }, Stage::Testing(policies)) => {
                policies.put(owner, parameters)?
            }
            (Message::Saved { address, state }, Stage::Saving(snapshot, everyone)) => {
                snapshot.insert(address, state);
                if snapshot.len() == *everyone {
                    outbox.push((Address::Supervisor, Message::Snapshot(std::mem::take(snapshot))));
                    self.wants_snapshot = false;
                    self.go_on(outbox);
                }
            }
            (other, _) => return unexpected(&other),
        }
        if self.harvests.is_full() && self.diagnostics.is_full() && self.merged.is_full() {
            self.close_iteration(outbox);
        }
        Ok(())
    }

    fn is_ready(&self) -> bool {
        matches!(&self.stage, Stage::Testing(policies) if policies.is_full())
    }

    fn work(&mut self, outbox: &mut Outbox) -> Result<()> {
        let Stage::Testing(policies) = &mut self.stage else { return Ok(()) };
        let policies = policies.take().into_iter().enumerate().collect();
        self.test(policies, outbox)
    }

    fn snapshot(&self) -> Result<Vec<u8>> {
        codec::encode(SNAPSHOT_VERSION, &(self.iteration, &self.scoreboard))
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<()> {
        (self.iteration, self.scoreboard) = codec::decode(SNAPSHOT_VERSION, snapshot)?;
        Ok(())
    }
}
