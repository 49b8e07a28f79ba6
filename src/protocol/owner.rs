//! What an agent with private parameters and a group have in common: they hold and train them.

use std::sync::Arc;

use macm_agents::{Cadence, Lesson, Parameters, Trainer};
use macm_envs::{Error, Result, codec};
use serde::{Deserialize, Serialize};

use super::{
    Address, Layout, Message, Outbox, Part, Parts, SNAPSHOT_VERSION, Snapshot, unexpected,
};
use crate::plan::Plan;

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    pub(super) parameters: Parameters,
    #[serde(with = "codec::buffer")]
    trainer: Vec<u8>,
}

/// The state of the owner with this `number` in `snapshot`.
pub(super) fn saved(plan: &Plan, snapshot: &Snapshot, number: usize) -> Result<State> {
    let state: State = codec::decode(SNAPSHOT_VERSION, snapshot.part(Part::Owner(number))?)?;
    let expected = Parameters::zeros(plan.owners[number].method.parameter_count());
    match state.parameters.values().len() == expected.values().len() {
        true => Ok(state),
        false => Err(Error::Failure("the snapshot has parameters of another size".into())),
    }
}

pub(super) struct Owner {
    plan: Arc<Plan>,
    number: usize,
    pub(super) parameters: Parameters,
    trainer: Box<dyn Trainer>,
    iteration: usize,
    /// Whether a shard is changing the parameters and has yet to return them.
    is_practising: bool,
    /// The shards where its agents act, and a group's members.
    borrowers: Vec<Address>,
}

impl Owner {
    pub(super) fn new(plan: Arc<Plan>, layout: &Layout, number: usize) -> Self {
        let own = &plan.owners[number];
        let mut regions: Vec<usize> =
            own.members.iter().map(|&agent| layout.cut.region_of(agent)).collect();
        regions.dedup();
        let mut borrowers = Vec::new();
        for batch in 0..layout.batches.len() {
            borrowers.extend(regions.iter().map(|&region| layout.shard(batch, region)));
        }
        borrowers.extend(own.members.iter().filter(|_| own.is_group).copied().map(Address::Agent));
        let parameters = own.method.initial(plan.key("parameters").at(own.members[0]));
        let trainer = own.method.clone().trainer();
        Self { plan, number, parameters, trainer, iteration: 0, is_practising: false, borrowers }
    }

    fn policy(&self) -> Message {
        Message::Policy { owner: self.number, parameters: self.parameters.clone() }
    }

    fn lend(&mut self, outbox: &mut Outbox) {
        outbox.extend(self.borrowers.iter().map(|&borrower| (borrower, self.policy())));
        self.is_practising = self.plan.owners[self.number].cadence == Cadence::EveryStep;
    }

    pub(super) fn receive(&mut self, message: Message, outbox: &mut Outbox) -> Result<()> {
        match message {
            Message::Start => self.lend(outbox),
            Message::Share => outbox.push((Address::Coordinator, self.policy())),
            Message::Practised(parameters) if self.is_practising => {
                (self.parameters, self.is_practising) = (parameters, false);
            }
            other => return unexpected(&other),
        }
        Ok(())
    }

    /// Whether it has the parameters as they were at the end of the rollout.
    pub(super) fn has_parameters(&self) -> bool {
        !self.is_practising
    }

    pub(super) fn learn(&mut self, lessons: &[Lesson], outbox: &mut Outbox) -> Result<()> {
        let own = &self.plan.owners[self.number];
        let progress = self.iteration as f32 / self.plan.topology.run.iterations() as f32;
        let key = self.plan.key("learning").at(own.members[0]).at(self.iteration);
        let diagnostics = self.trainer.learn(&mut self.parameters, lessons, progress, key);
        self.iteration += 1;
        if !self.parameters.values().iter().fold(true, |all, value| all & value.is_finite()) {
            return Err(Error::Failure(format!(
                "the parameters stopped being finite in update {}; check that observations and rewards are of a sane size, or lower the learning rate",
                self.iteration
            )));
        }
        self.lend(outbox);
        outbox.push((Address::Coordinator, Message::Learned { owner: self.number, diagnostics }));
        Ok(())
    }

    pub(super) fn save(&self) -> Result<Parts> {
        let state =
            State { parameters: self.parameters.clone(), trainer: self.trainer.snapshot()? };
        Ok(vec![(Part::Owner(self.number), codec::encode(SNAPSHOT_VERSION, &state)?.into())])
    }

    pub(super) fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        let state = saved(&self.plan, snapshot, self.number)?;
        (self.iteration, self.parameters) = (snapshot.iteration, state.parameters);
        self.trainer.restore(&state.trainer)
    }
}
