//! A shard: one region of one batch of replicas, played with the policies that owners lend it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use macm_agents::{
    Cadence,
    credit::Split,
    model::{Atlas, Record},
};
use macm_envs::Result;
use rayon::prelude::*;

use super::{
    Address, Layout, Machine, Message, Orders, Outbox, Part, Parts, Snapshot, message::Delivery,
    unexpected,
};
use crate::{
    acting::Policies,
    plan::Plan,
    rollout::{Played, Rollout},
};

enum Stage {
    Idle,
    /// The next half step is `advance`.
    Acting(Arc<Orders>),
    /// The next half step is `settle`, which needs the neighbours' borders.
    Settling(Arc<Orders>),
    /// The rollout is over, and its reward waits for the split.
    Splitting(Arc<Orders>, Played, Option<Arc<Split>>),
}

pub(super) struct Shard {
    plan: Arc<Plan>,
    layout: Arc<Layout>,
    number: usize,
    batch: usize,
    rollout: Rollout,
    stage: Stage,
    /// The owners of its agents' parameters, and the policies that they have lent so far.
    owners: BTreeSet<usize>,
    policies: Policies,
    /// The borders that it reads and writes, by their numbers in the cut.
    imports: Vec<usize>,
    exports: Vec<usize>,
    /// Values by border and clock. A neighbour that reads nothing from this shard can be a whole
    /// rollout ahead.
    borders: HashMap<(usize, usize), Vec<f32>>,
}

impl Shard {
    pub(super) fn new(plan: Arc<Plan>, layout: Arc<Layout>, number: usize) -> Result<Self> {
        let (cut, regions) = (&layout.cut, layout.cut.regions.len());
        let (batch, region) = (number / regions, number % regions);
        let agents = cut.regions[region].clone();
        Ok(Self {
            number,
            batch,
            stage: Stage::Idle,
            owners: plan.agents[agents.clone()].iter().map(|agent| agent.owner).collect(),
            policies: Policies::new(),
            imports: (0..cut.borders.len())
                .filter(|&border| cut.borders[border].to == region)
                .collect(),
            exports: (0..cut.borders.len())
                .filter(|&border| cut.borders[border].from == region)
                .collect(),
            borders: HashMap::new(),
            rollout: Rollout::open(plan.clone(), layout.batches[batch].clone(), agents)?,
            layout,
            plan,
        })
    }

    /// How many of its replicas the split is refitted to.
    fn examined(&self, orders: &Orders) -> usize {
        if Plan::is_trial(orders.calm) { Atlas::recorded(&self.rollout.replicas) } else { 0 }
    }

    /// Replaces each agent's rewards by its part of them.
    fn divide(&self, orders: &Orders, played: &mut Played, split: &Split, outbox: &mut Outbox) {
        let Some(splitting) = &self.plan.splitting else { return };
        let (parts, gradients) =
            splitting.parts(self.plan.spec(), &played.tape, split, self.examined(orders));
        let steps = played.tape.takes.len();
        for (agent, experience) in played.experiences.iter_mut().enumerate() {
            for (step, rewards) in experience.rewards.chunks_mut(parts.len()).enumerate() {
                rewards
                    .iter_mut()
                    .zip(&parts)
                    .for_each(|(reward, own)| *reward = own[agent * steps + step]);
            }
        }
        outbox.push((Address::Splitter, Message::Gradients { shard: self.number, gradients }));
    }

    fn deliver(&mut self, orders: &Orders, played: Played, outbox: &mut Outbox) {
        let Played { experiences, harvest, tape, recorded } = played;
        for (owner, parameters) in std::mem::take(&mut self.policies) {
            if self.plan.owners[owner].cadence == Cadence::EveryStep {
                outbox.push((Address::of_owner(&self.plan, owner), Message::Practised(parameters)));
            }
        }
        let (plan, batch, replicas) =
            (&*self.plan, self.batch, Atlas::recorded(&self.rollout.replicas));
        let agents = self.rollout.agents.clone().into_par_iter().zip(experiences).with_min_len(64);
        outbox.par_extend(agents.map(|(agent, experience)| {
            let record = Record::new(
                plan.spec(),
                plan.atlas.holds(agent),
                &tape,
                &experience,
                &recorded,
                replicas,
            );
            let trial =
                plan.tries_offers(orders.calm).then(|| (orders.ears[agent].clone(), orders.calm));
            let delivery = Box::new(Delivery { experience, record, trial });
            (Address::Agent(agent), Message::Experience { batch, delivery })
        }));
        if let restarts @ 1.. = self.rollout.world.take_restarts() {
            outbox.push((Address::Leader, Message::Restarted(restarts)));
        }
        outbox.push((Address::Coordinator, Message::Collected { shard: self.number, harvest }));
    }
}

impl Machine for Shard {
    fn receive(&mut self, message: Message, _: &mut Outbox) -> Result<()> {
        match (message, &mut self.stage) {
            (Message::Collect(orders), Stage::Idle) => self.stage = Stage::Acting(orders),
            (Message::Split(split), Stage::Splitting(.., awaited @ None)) => *awaited = Some(split),
            (Message::Policy { owner, parameters }, _)
                if self.owners.contains(&owner) && !self.policies.contains_key(&owner) =>
            {
                self.policies.insert(owner, parameters);
            }
            (Message::Border { border, clock, values }, _) if self.imports.contains(&border) => {
                self.borders.insert((border, clock), values);
            }
            (other, _) => return unexpected(&other),
        }
        Ok(())
    }

    fn is_ready(&self) -> bool {
        let has_arrived =
            |&border: &usize| self.borders.contains_key(&(border, self.rollout.clock));
        match &self.stage {
            Stage::Idle => false,
            Stage::Acting(_) => self.policies.len() == self.owners.len(),
            Stage::Settling(_) => self.imports.iter().all(has_arrived),
            Stage::Splitting(.., split) => split.is_some(),
        }
    }

    fn work(&mut self, outbox: &mut Outbox) -> Result<()> {
        let (cut, clock) = (&self.layout.cut, self.rollout.clock);
        match std::mem::replace(&mut self.stage, Stage::Idle) {
            Stage::Acting(orders) => {
                self.rollout.advance(&self.policies, &orders)?;
                for &border in &self.exports {
                    let to = self.layout.shard(self.batch, cut.borders[border].to);
                    let values = cut.borders[border].export(self.rollout.world.frame());
                    outbox.push((to, Message::Border { border, clock, values }));
                }
                self.stage = Stage::Settling(orders);
            }
            Stage::Settling(orders) => {
                for &border in &self.imports {
                    let values = self.borders.remove(&(border, clock)).unwrap_or_default();
                    self.rollout.world.import(&cut.borders[border].columns, &values)?;
                }
                match (self.rollout.settle(&mut self.policies, &orders.ears)?, &self.plan.splitting)
                {
                    (None, _) => self.stage = Stage::Acting(orders),
                    (Some(played), None) => self.deliver(&orders, played, outbox),
                    (Some(played), Some(splitting)) => {
                        let equations = splitting.equations(
                            self.plan.spec(),
                            &played.tape,
                            self.examined(&orders),
                        );
                        outbox.push((
                            Address::Splitter,
                            Message::Equations { shard: self.number, equations },
                        ));
                        self.stage = Stage::Splitting(orders, played, None);
                    }
                }
            }
            Stage::Splitting(orders, mut played, Some(split)) => {
                self.divide(&orders, &mut played, &split, outbox);
                self.deliver(&orders, played, outbox);
            }
            waiting => self.stage = waiting,
        }
        Ok(())
    }

    fn save(&self) -> Result<Parts> {
        Ok(vec![(Part::World(self.layout.plots(self.number)[0]), self.rollout.snapshot()?.into())])
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.rollout.clock = snapshot.iteration * self.plan.topology.run.rollout;
        let plots = self.layout.plots(self.number);
        if !self.plan.topology.environment.can_regroup() {
            return self.rollout.restore(snapshot.part(Part::World(plots[0]))?);
        }
        let mut needed =
            snapshot.worlds().filter(|&(old, _)| plots.iter().any(|own| own.overlaps(old)));
        needed.try_for_each(|(old, state)| self.rollout.adopt(old.replicas(), old.agents(), state))
    }
}
