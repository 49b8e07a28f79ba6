//! A merger: it keeps the evidence about whom some agents affect, and answers their signals with
//! their credit. There is one on each node that has agents, and the first adds up their polls.

use std::{collections::HashMap, ops::Range, sync::Arc};

use macm_agents::credit::{
    Advantages, CAUSES_PER_TILE, Ledger, Poll, Scheme, Signals, Totals, Turn,
};
use macm_envs::Result;

use super::{
    Address, Layout, Machine, Message, Orders, Outbox, Part, Parts, Snapshot, slots::Slots,
    unexpected,
};

pub(super) struct Merger {
    scheme: Arc<Scheme>,
    number: usize,
    mergers: usize,
    own: Range<usize>,
    ledger: Ledger,
    /// For the iteration in progress.
    orders: Option<Arc<Orders>>,
    signals: Slots<Signals>,
    /// The other mergers that need advantages of its agents, and of which.
    listeners: Vec<(usize, Vec<usize>)>,
    /// How many advantages it needs from others, and those that have come.
    needed: usize,
    heard: HashMap<usize, Advantages>,
    has_told_listeners: bool,
    polls: Slots<Poll>,
    totals: Option<Totals>,
}

impl Merger {
    pub(super) fn new(scheme: Arc<Scheme>, layout: &Layout, number: usize) -> Self {
        let (own, mergers) = (layout.mergers[number].clone(), layout.mergers.len());
        let listener = |other: usize| {
            let mut targets = scheme.targets(&layout.mergers[other]);
            targets.retain(|target| own.contains(target));
            (other != number && !targets.is_empty()).then_some((other, targets))
        };
        Self {
            listeners: (0..mergers).filter_map(listener).collect(),
            needed: scheme.targets(&own).iter().filter(|target| !own.contains(target)).count(),
            ledger: Ledger::new(scheme.clone(), own.clone()),
            signals: Slots::new(own.len()),
            polls: Slots::new(mergers),
            heard: HashMap::new(),
            has_told_listeners: false,
            totals: None,
            orders: None,
            scheme,
            number,
            mergers,
            own,
        }
    }

    fn tell_listeners(&mut self, outbox: &mut Outbox) {
        let signals: Vec<&Signals> = self.signals.iter().collect();
        for (listener, agents) in &self.listeners {
            let of = |&agent: &usize| (agent, signals[agent - self.own.start].advantages.clone());
            outbox.push((
                Address::Merger(*listener),
                Message::Advantages(agents.iter().map(of).collect()),
            ));
        }
        self.has_told_listeners = true;
    }

    fn take(&mut self, turn: Turn, outbox: &mut Outbox) -> Result<()> {
        match turn {
            Turn::Ask(poll) if self.number == 0 => self.polls.put(0, poll)?,
            Turn::Ask(poll) => {
                outbox.push((Address::Merger(0), Message::Poll { merger: self.number, poll }))
            }
            Turn::Done(credits) => {
                let agents = self.own.clone().map(Address::Agent);
                outbox.extend(agents.zip(credits.into_iter().map(Message::Credit)));
                let is_new = self
                    .orders
                    .take()
                    .is_some_and(|own| own.calm == 0 || self.scheme.looks_at(own.calm));
                let merged = Message::Merged {
                    merger: self.number,
                    graph: is_new.then(|| self.ledger.graph().cloned().collect()),
                    diffuse_agents: self.ledger.diffuse_agents(),
                };
                outbox.push((Address::Coordinator, merged));
            }
        }
        Ok(())
    }

    fn tiles(&self) -> impl Iterator<Item = Part> + use<> {
        self.own.clone().step_by(CAUSES_PER_TILE).map(|first| Part::Tile(first / CAUSES_PER_TILE))
    }
}

impl Machine for Merger {
    fn receive(&mut self, message: Message, _: &mut Outbox) -> Result<()> {
        match message {
            Message::Signals { agent, signals } => {
                self.signals.put(agent.wrapping_sub(self.own.start), *signals)?
            }
            Message::Collect(orders) if self.orders.is_none() => self.orders = Some(orders),
            Message::Advantages(advantages) => self.heard.extend(advantages),
            Message::Poll { merger, poll } if self.number == 0 => self.polls.put(merger, poll)?,
            Message::Totals(totals) if self.totals.is_none() => self.totals = Some(totals),
            other => return unexpected(&other),
        }
        Ok(())
    }

    fn is_ready(&self) -> bool {
        let can_open =
            !self.has_told_listeners || (self.heard.len() == self.needed && self.orders.is_some());
        (self.signals.is_full() && can_open) || self.polls.is_full() || self.totals.is_some()
    }

    fn work(&mut self, outbox: &mut Outbox) -> Result<()> {
        if self.polls.is_full() {
            let totals = self.ledger.total(self.polls.take());
            let others = (1..self.mergers).map(Address::Merger);
            outbox.extend(others.map(|other| (other, Message::Totals(totals.clone()))));
            self.totals = Some(totals);
        } else if let Some(totals) = self.totals.take() {
            let turn = self.ledger.proceed(&totals);
            self.take(turn, outbox)?;
        } else if !self.has_told_listeners {
            self.tell_listeners(outbox);
        } else if let Some(orders) = &self.orders {
            self.has_told_listeners = false;
            self.ledger.forget(&orders.changed);
            self.ledger.set_rough(orders.is_split_rough);
            let heard = std::mem::take(&mut self.heard);
            let turn = self.ledger.open(orders.calm, self.signals.take(), heard);
            self.take(turn, outbox)?;
        }
        Ok(())
    }

    fn save(&self) -> Result<Parts> {
        Ok(self.tiles().zip(self.ledger.snapshot()?.into_iter().map(Into::into)).collect())
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        // A run with a team reward may have been saved before that was split.
        if self.tiles().all(|tile| !snapshot.parts.contains_key(&tile)) {
            return Ok(());
        }
        self.ledger
            .restore(&self.tiles().map(|tile| snapshot.part(tile)).collect::<Result<Vec<_>>>()?)
    }
}
