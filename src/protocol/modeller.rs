//! The merger of the local causal models. It leads a round between two iterations, pass by pass: it briefs
//! the agents, and waits for the findings of all that have a task.

use std::{collections::BTreeMap, sync::Arc};

use macm_agents::model::{Brief, Findings, Merger, Round};
use macm_envs::{Result, codec};

use super::{
    Address, Machine, Message, Outbox, Part, Parts, SNAPSHOT_VERSION, Snapshot, unexpected,
};
use crate::plan::Plan;

enum Stage {
    Idle,
    Opening {
        near: Vec<Vec<usize>>,
    },
    /// Waiting for the findings of so many agents.
    Briefed(usize),
}

pub(super) struct Modeller {
    plan: Arc<Plan>,
    merger: Merger,
    stage: Stage,
    round: Round,
    findings: BTreeMap<usize, Findings>,
}

impl Modeller {
    pub(super) fn new(plan: Arc<Plan>) -> Self {
        Self {
            merger: Merger::new(plan.agents.len()),
            stage: Stage::Idle,
            round: Round::default(),
            findings: BTreeMap::new(),
            plan,
        }
    }

    fn brief(&mut self, briefs: BTreeMap<usize, Brief>, outbox: &mut Outbox) {
        let (spec, atlas, round) = (self.plan.spec(), &self.plan.atlas, self.round);
        if briefs.is_empty() {
            let changed = self.merger.close();
            let (merged, needs) =
                (Arc::new(self.merger.merged(atlas)), self.merger.needs(spec, atlas));
            return outbox
                .push((Address::Coordinator, Message::Modelled { merged, changed, needs }));
        }
        self.stage = Stage::Briefed(briefs.values().filter(|brief| brief.task.is_some()).count());
        outbox.extend(
            briefs
                .into_iter()
                .map(|(agent, brief)| (Address::Agent(agent), Message::Brief { brief, round })),
        );
    }
}

impl Machine for Modeller {
    fn receive(&mut self, message: Message, _: &mut Outbox) -> Result<()> {
        match (message, &self.stage) {
            (Message::Survey { round, near }, Stage::Idle) => {
                (self.round, self.stage) = (round, Stage::Opening { near });
            }
            (Message::Findings { agent, findings }, Stage::Briefed(_)) => {
                _ = self.findings.insert(agent, findings)
            }
            (other, _) => return unexpected(&other),
        }
        Ok(())
    }

    fn is_ready(&self) -> bool {
        match self.stage {
            Stage::Idle => false,
            Stage::Opening { .. } => true,
            Stage::Briefed(expected) => self.findings.len() == expected,
        }
    }

    fn work(&mut self, outbox: &mut Outbox) -> Result<()> {
        let (spec, atlas) = (self.plan.spec(), &self.plan.atlas);
        let briefs = match std::mem::replace(&mut self.stage, Stage::Idle) {
            Stage::Opening { near } => self.merger.open(spec, atlas, near, self.round.is_thorough),
            _ => self.merger.proceed(
                spec,
                atlas,
                std::mem::take(&mut self.findings),
                self.round.iterations,
            ),
        };
        self.brief(briefs, outbox);
        Ok(())
    }

    fn save(&self) -> Result<Parts> {
        Ok(vec![(Part::Model, codec::encode(SNAPSHOT_VERSION, &self.merger)?.into())])
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        snapshot.restore_if_kept(Part::Model, &mut self.merger)
    }
}
