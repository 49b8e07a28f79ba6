//! What an agent knows besides its parameters: its causal model, and what is worth hearing.

use std::collections::BTreeMap;

use macm_agents::{
    Lesson,
    credit::{Ear, Listener},
    model::{Brief, LocalModel, Record, Round, Task, Tracks},
};
use macm_envs::{Error, Node, Result};
use serde::{Deserialize, Serialize};

use super::{Address, Message, Outbox, unexpected};
use crate::plan::Plan;

#[derive(Serialize, Deserialize)]
pub(crate) struct Mind {
    agent: usize,
    pub(crate) model: Option<LocalModel>,
    listener: Listener,
    /// Within a pass of a round: its task, and how many nodes that needs.
    #[serde(skip)]
    task: Option<(Task, usize, Round)>,
    /// These can come before the task does.
    #[serde(skip)]
    given: BTreeMap<Node, Tracks>,
}

impl Mind {
    pub(super) fn new(plan: &Plan, agent: usize) -> Self {
        let model =
            (plan.journal_rows > 0).then(|| LocalModel::new(plan.spec(), &plan.atlas, agent));
        Self { agent, model, listener: Listener::default(), task: None, given: BTreeMap::new() }
    }

    pub(super) fn record(&mut self, plan: &Plan, records: Vec<Record>, iteration: usize) {
        if let Some(model) = &mut self.model {
            model.record(records, iteration, plan.journal_rows);
        }
    }

    /// Chooses its subscriptions after a trial of offers, so many `calm` iterations after any change.
    pub(super) fn listen(
        &mut self,
        plan: &Plan,
        ear: &Ear,
        calm: usize,
        lesson: &Lesson,
    ) -> Message {
        if calm == 0 {
            self.listener.forget();
        }
        let (own, rate) = (&plan.agents[self.agent], plan.topology.merger.false_discovery_rate);
        let subscriptions = self.listener.revise(ear, own.slots, &own.shape, lesson, rate);
        Message::Subscribed { agent: self.agent, subscriptions }
    }

    pub(super) fn receive(
        &mut self,
        plan: &Plan,
        message: Message,
        outbox: &mut Outbox,
    ) -> Result<()> {
        match (message, &self.model) {
            (Message::Brief { brief: Brief { gives, task }, round }, Some(model)) => {
                for (agent, task, nodes) in gives {
                    let share = |node: Node| {
                        let refusal = || {
                            Error::Failure(format!("{} may not be shared", node.name(plan.spec())))
                        };
                        Ok((node, model.share(&plan.atlas, node, task).ok_or_else(refusal)?))
                    };
                    let shared = nodes.into_iter().map(share).collect::<Result<_>>()?;
                    outbox.push((Address::Agent(agent), Message::Shared(shared)));
                }
                self.task = task.map(|(task, needed)| (task, needed, round));
            }
            (Message::Shared(nodes), Some(_)) => self.given.extend(nodes),
            (other, _) => return unexpected(&other),
        }
        Ok(())
    }

    pub(super) fn is_ready(&self) -> bool {
        self.task.is_some_and(|(_, needed, _)| self.given.len() == needed)
    }

    pub(super) fn work(&mut self, plan: &Plan, outbox: &mut Outbox) {
        if let (Some((task, _, round)), Some(model)) = (self.task.take(), &mut self.model) {
            let findings =
                model.work(plan.spec(), &plan.atlas, task, std::mem::take(&mut self.given), round);
            outbox.push((Address::Modeller, Message::Findings { agent: self.agent, findings }));
        }
    }
}
