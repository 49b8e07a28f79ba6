//! One agent: it judges its own experience, trades signals for credit, and learns.

use std::sync::Arc;

use macm_agents::{
    Assessment, Experience, Lesson, Parameters,
    credit::{Ear, Probing},
};
use macm_envs::{Result, codec};

use super::{
    Address, Layout, Machine, Message, Outbox, Part, Parts, SNAPSHOT_VERSION, Snapshot,
    message::Delivery, mind::Mind, owner::Owner, slots::Slots, unexpected,
};
use crate::plan::Plan;

enum Role {
    /// It holds its own parameters.
    Private(Owner),
    /// It borrows its group's for each rollout.
    Member(Option<Parameters>),
}

enum Stage {
    AwaitingExperience,
    AwaitingCredit(Lesson),
    Learning(Lesson),
}

pub(super) struct Agent {
    plan: Arc<Plan>,
    number: usize,
    merger: Address,
    role: Role,
    stage: Stage,
    /// Its experience in each batch of replicas.
    pieces: Slots<Delivery>,
    mind: Mind,
    iteration: usize,
    /// See [`Delivery::trial`].
    trial: Option<(Ear, usize)>,
}

impl Agent {
    pub(super) fn new(plan: Arc<Plan>, layout: &Layout, number: usize) -> Self {
        let owner = plan.agents[number].owner;
        let role = match plan.owners[owner].is_group {
            true => Role::Member(None),
            false => Role::Private(Owner::new(plan.clone(), layout, owner)),
        };
        Self {
            number,
            merger: layout.merger_of(number),
            role,
            stage: Stage::AwaitingExperience,
            pieces: Slots::new(layout.batches.len()),
            mind: Mind::new(&plan, number),
            iteration: 0,
            trial: None,
            plan,
        }
    }

    fn parameters(&self) -> Option<&Parameters> {
        match &self.role {
            Role::Private(owner) => owner.has_parameters().then_some(&owner.parameters),
            Role::Member(borrowed) => borrowed.as_ref(),
        }
    }

    fn assess(
        &self,
        experience: Experience,
        parameters: &Parameters,
        outbox: &mut Outbox,
    ) -> Stage {
        let (plan, own, method) =
            (&self.plan, &self.plan.agents[self.number], self.plan.method(self.number));
        let (gamma, lambda) = method.discounting();
        let Assessment { values, errors } = experience.assess(method, parameters);
        let advantages = experience.advantages(&errors, gamma * lambda);
        let lesson = Lesson { experience, values, credit: advantages.clone(), advantages };
        if plan.scheme.is_none() {
            return Stage::Learning(lesson);
        }
        let probing = Probing::new(&own.shape, plan.topology.merger.context);
        let signals = probing.signals(&lesson, errors, (gamma, lambda), own.rule, plan.searches);
        outbox.push((
            self.merger,
            Message::Signals { agent: self.number, signals: Box::new(signals) },
        ));
        Stage::AwaitingCredit(lesson)
    }
}

impl Machine for Agent {
    fn receive(&mut self, message: Message, outbox: &mut Outbox) -> Result<()> {
        match (message, &mut self.role) {
            (Message::Experience { batch, delivery }, _) => self.pieces.put(batch, *delivery)?,
            (message @ (Message::Brief { .. } | Message::Shared(_)), _) => {
                self.mind.receive(&self.plan, message, outbox)?
            }
            (Message::Credit(credit), _) => {
                let Stage::AwaitingCredit(mut lesson) =
                    std::mem::replace(&mut self.stage, Stage::AwaitingExperience)
                else {
                    return unexpected(&Message::Credit(credit));
                };
                lesson.credit.iter_mut().zip(credit).for_each(|(own, others)| *own += others);
                self.stage = Stage::Learning(lesson);
            }
            (Message::Policy { parameters, .. }, Role::Member(borrowed @ None)) => {
                *borrowed = Some(parameters)
            }
            (other, Role::Private(owner)) => owner.receive(other, outbox)?,
            (other, Role::Member(_)) => return unexpected(&other),
        }
        Ok(())
    }

    fn is_ready(&self) -> bool {
        match self.stage {
            Stage::AwaitingExperience => {
                self.mind.is_ready() || (self.pieces.is_full() && self.parameters().is_some())
            }
            Stage::AwaitingCredit(_) => false,
            Stage::Learning(_) => true,
        }
    }

    fn work(&mut self, outbox: &mut Outbox) -> Result<()> {
        if self.mind.is_ready() {
            self.mind.work(&self.plan, outbox);
            return Ok(());
        }
        if let Stage::Learning(lesson) = &mut self.stage {
            if let Some((ear, calm)) = self.trial.take() {
                outbox
                    .push((Address::Coordinator, self.mind.listen(&self.plan, &ear, calm, lesson)));
            }
            if self.plan.is_experimenting(self.number, self.iteration - 1) {
                lesson.credit.fill(0.0);
            }
        }
        match (std::mem::replace(&mut self.stage, Stage::AwaitingExperience), &mut self.role) {
            (Stage::Learning(lesson), Role::Private(owner)) => owner.learn(&[lesson], outbox)?,
            (Stage::Learning(lesson), Role::Member(borrowed)) => {
                *borrowed = None;
                let owner = self.plan.agents[self.number].owner;
                let member =
                    self.plan.owners[owner].members.partition_point(|&other| other < self.number);
                outbox.push((
                    Address::Group(owner),
                    Message::Lesson { member, lesson: Box::new(lesson) },
                ));
            }
            _ => {
                let mut pieces = self.pieces.take();
                self.trial = pieces[0].trial.take();
                let (experiences, records) =
                    pieces.into_iter().map(|own| (own.experience, own.record)).unzip();
                self.mind.record(&self.plan, records, self.iteration);
                self.iteration += 1;
                let experience = Experience::join(experiences);
                let parameters = self.parameters().expect("a ready agent has parameters");
                self.stage = self.assess(experience, parameters, outbox);
            }
        }
        Ok(())
    }

    fn save(&self) -> Result<Parts> {
        let mut parts =
            if let Role::Private(owner) = &self.role { owner.save()? } else { Vec::new() };
        if self.plan.journal_rows > 0 || self.plan.listens {
            parts.push((
                Part::Mind(self.number),
                codec::encode(SNAPSHOT_VERSION, &self.mind)?.into(),
            ));
        }
        Ok(parts)
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.iteration = snapshot.iteration;
        snapshot.restore_if_kept(Part::Mind(self.number), &mut self.mind)?;
        match &mut self.role {
            Role::Private(owner) => owner.restore(snapshot),
            Role::Member(_) => Ok(()),
        }
    }
}
