//! The merger: it keeps the graph of influence, and answers all agents' signals with their credit.

use std::sync::Arc;

use macm_agents::credit::{Ledger, Signals};
use macm_envs::{Result, codec};

use super::{Address, Machine, Message, Outbox, SNAPSHOT_VERSION, slots::Slots, unexpected};
use crate::plan::Plan;

pub(super) struct Merger {
    ledger: Ledger,
    iteration: usize,
    signals: Slots<Signals>,
}

impl Merger {
    pub(super) fn new(plan: Arc<Plan>) -> Self {
        let rules = plan.agents.iter().map(|agent| agent.rule).collect();
        let oracle =
            |agent| plan.topology.environment.problem().influences(agent).unwrap_or_default();
        let ledger =
            Ledger::new(plan.topology.merger.clone(), plan.spec(), &plan.shapes(), rules, oracle);
        Self { ledger, iteration: 0, signals: Slots::new(plan.agents.len()) }
    }
}

impl Machine for Merger {
    fn receive(&mut self, message: Message, _: &mut Outbox) -> Result<()> {
        match message {
            Message::Signals { agent, signals } => self.signals.put(agent, *signals),
            other => unexpected(&other),
        }
    }

    fn is_ready(&self) -> bool {
        self.signals.is_full()
    }

    fn work(&mut self, outbox: &mut Outbox) -> Result<()> {
        let credits = self.ledger.settle(self.iteration, &self.signals.take());
        outbox.extend((0..).map(Address::Agent).zip(credits.into_iter().map(Message::Credit)));
        let is_new = self.iteration == 0 || self.ledger.looks_at(self.iteration);
        let graph = is_new.then(|| self.ledger.graph().to_vec());
        outbox.push((
            Address::Coordinator,
            Message::Merged { graph, diffuse_agents: self.ledger.diffuse_agents() },
        ));
        self.iteration += 1;
        Ok(())
    }

    fn snapshot(&self) -> Result<Vec<u8>> {
        codec::encode(SNAPSHOT_VERSION, &(self.iteration, &self.ledger))
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<()> {
        (self.iteration, self.ledger) = codec::decode(SNAPSHOT_VERSION, snapshot)?;
        Ok(())
    }
}
