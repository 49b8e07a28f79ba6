//! Fits the split of a team reward. In each iteration it answers the shards' equations with the split, and
//! then refines it with their gradients.

use std::sync::Arc;

use macm_agents::credit::{Equations, Gradients, SplitFit, Splitting};
use macm_envs::{Result, codec};

use super::{
    Address, Layout, Machine, Message, Outbox, Part, Parts, SNAPSHOT_VERSION, Snapshot,
    slots::Slots, unexpected,
};

pub(super) struct Splitter {
    splitting: Arc<Splitting>,
    shards: usize,
    fit: SplitFit,
    equations: Slots<Vec<Equations>>,
    gradients: Slots<Vec<Gradients>>,
}

impl Splitter {
    pub(super) fn new(splitting: Arc<Splitting>, layout: &Layout) -> Self {
        let shards = layout.shards();
        Self {
            fit: SplitFit::new(&splitting),
            equations: Slots::new(shards),
            gradients: Slots::new(shards),
            splitting,
            shards,
        }
    }
}

impl Machine for Splitter {
    fn receive(&mut self, message: Message, _: &mut Outbox) -> Result<()> {
        match message {
            Message::Equations { shard, equations } => self.equations.put(shard, equations),
            Message::Gradients { shard, gradients } => self.gradients.put(shard, gradients),
            other => unexpected(&other),
        }
    }

    fn is_ready(&self) -> bool {
        self.equations.is_full() || self.gradients.is_full()
    }

    fn work(&mut self, outbox: &mut Outbox) -> Result<()> {
        if self.equations.is_full() {
            self.fit.observe(&self.equations.take().concat());
            let split = Arc::new(self.fit.split().clone());
            outbox.extend(
                (0..self.shards)
                    .map(|shard| (Address::Shard(shard), Message::Split(split.clone()))),
            );
        } else {
            self.fit.depart(&self.splitting, &self.gradients.take().concat());
            outbox.push((Address::Coordinator, Message::Explained(self.fit.explained())));
        }
        Ok(())
    }

    fn save(&self) -> Result<Parts> {
        Ok(vec![(Part::Split, codec::encode(SNAPSHOT_VERSION, &self.fit)?.into())])
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        snapshot.restore_if_kept(Part::Split, &mut self.fit)
    }
}
