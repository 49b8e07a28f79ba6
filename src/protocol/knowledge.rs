//! What the coordinator knows of the team's model and subscriptions, and the orders that follow from it.

use std::{collections::BTreeSet, sync::Arc};

use macm_agents::{
    credit::{Ear, Influence},
    model::{Link, Merged, Round},
};
use macm_causal::Status;
use macm_envs::{Heard, Node};
use serde::{Deserialize, Serialize};

use crate::{
    plan::Plan,
    store::{heard, policy_links},
};

/// Changes that are noticed within so many rounds are taken for one.
const ECHO_ROUNDS: usize = 4;
/// A split of the team's reward is rough if it explains less than this share of its variance.
const ROUGH_SPLIT: f64 = 0.5;

/// What shards and mergers must know before an iteration.
#[derive(Serialize, Deserialize)]
pub(crate) struct Orders {
    /// The iterations since the start, or since a mechanism was last found changed.
    pub(crate) calm: usize,
    /// If that was just now, whose mechanisms.
    pub(crate) changed: Vec<usize>,
    pub(crate) is_split_rough: bool,
    /// Each agent's, or none if they cannot subscribe.
    pub(crate) ears: Vec<Ear>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Knowledge {
    pub(crate) merged: Arc<Merged>,
    /// As in [`Orders`], without offers.
    pub(crate) ears: Vec<Ear>,
    /// The iterations after which the latest change was found, and whose mechanisms it was in.
    latest_change: (usize, Vec<usize>),
    /// How many edges this iteration's round added or dropped, and how many agents it found changed.
    revisions: usize,
    changed_agents: usize,
    /// The share of a team reward's variance that its split explains.
    pub(super) explained: f64,
    /// How many agents are credited with an effect that no edge shows.
    pub(crate) diffuse_agents: usize,
}

impl Knowledge {
    pub(crate) fn new(plan: &Plan) -> Self {
        Self {
            merged: Arc::default(),
            ears: plan.first_ears(),
            latest_change: (0, Vec::new()),
            revisions: 0,
            changed_agents: 0,
            explained: 0.0,
            diffuse_agents: 0,
        }
    }

    /// The merged edges, those into the actions, and those from the parts of a team reward.
    pub(crate) fn links(&self, plan: &Plan) -> Vec<(Link, Status)> {
        let known = policy_links(plan, &self.ears).into_iter().map(|link| (link, Status::Settled));
        let part = |agent| {
            (
                Link { from: Node::Reward(agent), to: Node::TeamReward, lag: 0, weight: Some(1.0) },
                Status::Settled,
            )
        };
        let parts = (0..plan.agents.len()).filter(|_| plan.splitting.is_some()).map(part);
        self.merged.edges.iter().copied().chain(known).chain(parts).collect()
    }

    /// The orders after so many `iterations`, with this `graph` of influence.
    pub(super) fn orders(
        &self,
        plan: &Plan,
        iterations: usize,
        graph: &[Vec<Influence>],
    ) -> Orders {
        let (calm, mut ears) = (iterations - self.latest_change.0, self.ears.clone());
        if plan.tries_offers(calm) {
            plan.offer(graph, &mut ears);
        }
        Orders {
            calm,
            is_split_rough: plan.splitting.is_some() && self.explained < ROUGH_SPLIT,
            changed: if calm == 0 { self.latest_change.1.clone() } else { Vec::new() },
            ears,
        }
    }

    /// The round after so many `iterations`.
    pub(super) fn round(&self, plan: &Plan, iterations: usize) -> Round {
        let is_recent = |&change: &usize| {
            change > 0 && iterations <= change + ECHO_ROUNDS * plan.round_period()
        };
        Round {
            iterations,
            change: Some(self.latest_change.0).filter(is_recent),
            is_thorough: plan.round(iterations) == Some(true),
        }
    }

    /// Subscribes each policy to its `needs`, as far as its slots go, and returns whether any was new.
    pub(super) fn subscribe(&mut self, plan: &Plan, needs: Vec<Vec<Heard>>) -> bool {
        let mut is_news = false;
        for ((ear, own), needs) in self.ears.iter_mut().zip(&plan.agents).zip(needs) {
            for heard in needs.into_iter().filter(|_| plan.learns_subscriptions()) {
                is_news |= ear.subscribe(heard, 0..own.slots.policy);
            }
        }
        is_news
    }

    /// Takes in the result of the round after so many `iterations`.
    pub(super) fn revise(
        &mut self,
        plan: &Plan,
        iterations: usize,
        merged: Arc<Merged>,
        changed: Vec<usize>,
    ) {
        let keys =
            |own: &Merged| own.edges.iter().map(|edge| edge.0.key()).collect::<BTreeSet<_>>();
        if merged != self.merged {
            self.revisions = keys(&merged).symmetric_difference(&keys(&self.merged)).count();
            self.merged = merged;
        }
        self.changed_agents = changed.len();
        // Some agents notice a change later than others. What has been gathered since the first did is good.
        if self.round(plan, iterations).change.is_none() && !changed.is_empty() {
            self.latest_change = (iterations, changed);
        }
    }

    /// Its columns of `progress.csv`.
    pub(super) fn columns(&mut self, plan: &Plan) -> Vec<(&'static str, f64)> {
        let mut columns = Vec::new();
        if plan.journal_rows > 0 {
            let edges = &self.merged.edges;
            columns.extend([
                ("model_edges", edges.len()),
                (
                    "undetermined_edges",
                    edges.iter().filter(|edge| edge.1 == Status::Undetermined).count(),
                ),
                ("model_edge_changes", std::mem::take(&mut self.revisions)),
                ("changed_agents", std::mem::take(&mut self.changed_agents)),
            ]);
        }
        if plan.listens {
            let (all, acted_on) = (
                heard(plan, &self.ears).count(),
                heard(plan, &self.ears).filter(|own| own.3).count(),
            );
            columns.extend([("subscriptions", acted_on), ("critic_subscriptions", all - acted_on)]);
        }
        let counts = columns.into_iter().map(|(name, count)| (name, count as f64));
        counts
            .chain(plan.splitting.as_ref().map(|_| ("reward_explained", self.explained)))
            .collect()
    }
}
