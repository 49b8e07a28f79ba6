//! The coordinator: the barrier between iterations, where the team is tested and snapshots are taken.

use std::sync::Arc;

use macm_agents::{Diagnostics, Parameters, model::Atlas};
use macm_envs::{Result, codec};

use super::{
    Address, Event, Knowledge, Layout, Machine, Message, Outbox, Part, Parts, SNAPSHOT_VERSION,
    Snapshot, Trained, scoreboard::Scoreboard, slots::Slots, unexpected,
};
use crate::{
    Evaluation,
    acting::{Policies, Team},
    earnings::Harvest,
    evaluation::{Episodes, test_team},
    plan::Plan,
};

enum Stage {
    Unstarted,
    /// Waiting for the shards, the mergers, the owners, and so many other reports.
    Training(usize),
    /// Waiting for the modeller's round.
    Modelling,
    /// Waiting for the owners' policies.
    Testing(Slots<Parameters>),
    /// Waiting for the states of so many more machines.
    Saving(Snapshot, usize),
    /// Comparing the final team with the baselines.
    Concluding,
}

pub(super) struct Coordinator {
    plan: Arc<Plan>,
    layout: Arc<Layout>,
    stage: Stage,
    /// How many iterations are over.
    iteration: usize,
    scoreboard: Scoreboard,
    knowledge: Knowledge,
    /// Whether that has changed since the leader was told.
    has_news: bool,
    harvests: Slots<Harvest>,
    diagnostics: Slots<Diagnostics>,
    /// Each merger's number of agents with a diffuse effect.
    merged: Slots<usize>,
    wants_snapshot: bool,
    /// The final team, and its test.
    result: Option<(Policies, Episodes)>,
}

fn announce(event: Event, outbox: &mut Outbox) {
    outbox.push((Address::Leader, Message::Event(Box::new(event))));
}

impl Coordinator {
    pub(super) fn new(plan: Arc<Plan>, layout: Arc<Layout>) -> Self {
        Self {
            stage: Stage::Unstarted,
            iteration: 0,
            scoreboard: Scoreboard::new(&plan),
            knowledge: Knowledge::new(&plan),
            has_news: true,
            harvests: Slots::new(layout.shards()),
            diagnostics: Slots::new(plan.owners.len()),
            merged: Slots::new(layout.mergers.len()),
            wants_snapshot: false,
            result: None,
            layout,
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
            let everyone = self.layout.homes.keys();
            let empty = Snapshot { iteration: self.iteration, ..Snapshot::default() };
            self.stage = Stage::Saving(empty, everyone.len());
            outbox.extend(everyone.map(|&address| (address, Message::Save)));
        } else if self.result.is_some() {
            self.stage = Stage::Concluding;
        } else {
            let (plan, layout) = (&self.plan, &self.layout);
            let orders =
                Arc::new(self.knowledge.orders(plan, self.iteration, &self.scoreboard.graph));
            let subscribers = if plan.tries_offers(orders.calm) { plan.agents.len() } else { 0 };
            self.stage = Stage::Training(subscribers + usize::from(plan.splitting.is_some()));
            let everyone = (0..layout.shards())
                .map(Address::Shard)
                .chain((0..layout.mergers.len()).map(Address::Merger));
            outbox.extend(everyone.map(|address| (address, Message::Collect(orders.clone()))));
        }
    }

    /// Closes the iteration, or first has a round held if one is due.
    fn finish_training(&mut self, outbox: &mut Outbox) {
        let iterations = self.iteration + 1;
        if self.plan.journal_rows == 0 || self.plan.round(iterations).is_none() {
            return self.close_iteration(outbox);
        }
        let near = Atlas::neighbours(self.plan.spec(), &self.scoreboard.graph, false);
        let round = self.knowledge.round(&self.plan, iterations);
        outbox.push((Address::Modeller, Message::Survey { round, near }));
        self.stage = Stage::Modelling;
    }

    fn close_iteration(&mut self, outbox: &mut Outbox) {
        let (harvests, diagnostics) = (self.harvests.take(), self.diagnostics.take());
        let diffuse_agents = self.merged.take().iter().sum();
        self.knowledge.diffuse_agents = diffuse_agents;
        let (mut columns, digest) = self.scoreboard.close(
            &self.plan,
            &harvests,
            &diagnostics,
            diffuse_agents,
            self.iteration,
        );
        self.iteration += 1;
        columns.extend(
            self.knowledge
                .columns(&self.plan)
                .into_iter()
                .map(|(name, value)| (name.to_owned(), value)),
        );
        let is_told =
            self.plan.round(self.iteration).is_some() && std::mem::take(&mut self.has_news);
        let knowledge = is_told.then(|| Box::new(self.knowledge.clone()));
        announce(
            Event::Progress { env_steps: self.env_steps(), columns, digest, knowledge },
            outbox,
        );

        let (points, iterations) =
            (self.plan.topology.eval.points, self.plan.topology.run.iterations());
        let points_passed =
            |iteration: usize| iteration as u128 * points as u128 / iterations as u128;
        if points_passed(self.iteration) > points_passed(self.iteration - 1) {
            self.ask_for_policies(outbox);
        } else {
            self.go_on(outbox);
        }
    }

    fn ask_for_policies(&mut self, outbox: &mut Outbox) {
        self.stage = Stage::Testing(Slots::new(self.plan.owners.len()));
        self.tell_owners(&Message::Share, outbox);
    }

    fn is_trained(&self) -> bool {
        self.iteration >= self.plan.topology.run.iterations()
    }

    fn team<'a>(&'a self, policies: &'a Policies) -> Team<'a> {
        Team { plan: &self.plan, policies, ears: &self.knowledge.ears }
    }

    fn test(&mut self, policies: Policies, outbox: &mut Outbox) -> Result<()> {
        let played = test_team(self.team(&policies), self.iteration)?;
        let outcome = played.outcome(self.plan.spec());
        announce(Event::Tested { env_steps: self.env_steps(), outcome }, outbox);
        // The last snapshot lets the run be extended, and no later failure can lose what was learned.
        if self.is_trained() {
            (self.result, self.wants_snapshot) = (Some((policies, played)), true);
        }
        self.go_on(outbox);
        Ok(())
    }
}

impl Machine for Coordinator {
    fn receive(&mut self, message: Message, outbox: &mut Outbox) -> Result<()> {
        let is_trained = self.is_trained();
        match (message, &mut self.stage) {
            (Message::WantSnapshot, _) => self.wants_snapshot = true,
            (Message::Start, Stage::Unstarted) if is_trained => self.ask_for_policies(outbox),
            (Message::Start, Stage::Unstarted) => {
                self.tell_owners(&Message::Start, outbox);
                self.go_on(outbox);
            }
            (Message::Collected { shard, harvest }, Stage::Training(_)) => {
                self.harvests.put(shard, harvest)?
            }
            (Message::Learned { owner, diagnostics }, Stage::Training(_)) => {
                self.diagnostics.put(owner, diagnostics)?
            }
            (Message::Merged { merger, graph, diffuse_agents }, Stage::Training(_)) => {
                self.merged.put(merger, diffuse_agents)?;
                if let Some(graph) = graph {
                    self.scoreboard.revise(self.layout.mergers[merger].start, graph);
                }
            }
            (Message::Explained(share), Stage::Training(missing @ 1..)) => {
                (self.knowledge.explained, *missing) = (share, *missing - 1);
            }
            (Message::Subscribed { agent, subscriptions }, Stage::Training(missing @ 1..)) => {
                *missing -= 1;
                if let Some(ear) = self.knowledge.ears.get_mut(agent) {
                    self.has_news |= ear.subscriptions != subscriptions;
                    ear.subscriptions = subscriptions;
                }
            }
            (Message::Modelled { merged, changed, needs }, Stage::Modelling) => {
                self.has_news |=
                    self.knowledge.subscribe(&self.plan, needs) | (merged != self.knowledge.merged);
                self.knowledge.revise(&self.plan, self.iteration + 1, merged, changed);
                self.close_iteration(outbox);
            }
            (Message::Policy { owner, parameters }, Stage::Testing(policies)) => {
                policies.put(owner, parameters)?
            }
            (Message::Saved(parts), Stage::Saving(snapshot, missing)) => {
                snapshot.parts.extend(parts);
                *missing -= 1;
                if *missing == 0 {
                    outbox.push((Address::Leader, Message::Snapshot(std::mem::take(snapshot))));
                    self.wants_snapshot = false;
                    self.go_on(outbox);
                }
            }
            (other, _) => return unexpected(&other),
        }
        let have_reported =
            self.harvests.is_full() && self.diagnostics.is_full() && self.merged.is_full();
        if have_reported && matches!(self.stage, Stage::Training(0)) {
            self.finish_training(outbox);
        }
        Ok(())
    }

    fn is_ready(&self) -> bool {
        match &self.stage {
            Stage::Testing(policies) => policies.is_full(),
            Stage::Concluding => self.result.is_some(),
            _ => false,
        }
    }

    fn work(&mut self, outbox: &mut Outbox) -> Result<()> {
        if let Stage::Testing(policies) = &mut self.stage {
            let policies = policies.take().into_iter().enumerate().collect();
            self.test(policies, outbox)?;
        } else if let Some((policies, played)) = self.result.take() {
            let test = Evaluation::of(self.team(&policies), &played)?;
            let (graph, test) =
                (self.scoreboard.graph.clone(), codec::encode(SNAPSHOT_VERSION, &test)?);
            let trained = Trained {
                policies,
                graph,
                knowledge: Box::new(self.knowledge.clone()),
                edge_f1: self.scoreboard.edge_f1,
                test,
            };
            outbox.push((Address::Leader, Message::Finished(Box::new(trained))));
        }
        Ok(())
    }

    fn save(&self) -> Result<Parts> {
        Ok(vec![
            (Part::Scoreboard, codec::encode(SNAPSHOT_VERSION, &self.scoreboard)?.into()),
            (Part::Knowledge, codec::encode(SNAPSHOT_VERSION, &self.knowledge)?.into()),
        ])
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.iteration = snapshot.iteration;
        self.scoreboard = codec::decode(SNAPSHOT_VERSION, snapshot.part(Part::Scoreboard)?)?;
        snapshot.restore_if_kept(Part::Knowledge, &mut self.knowledge)
    }
}
