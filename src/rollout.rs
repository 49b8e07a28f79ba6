//! Steps one shard's part of the world, and records what each of its agents experiences.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use macm_agents::{Cadence, Experience, Transition, View, credit::Ear, model::Atlas};
use macm_envs::{Batch, Ending, Key, Result, Reward, Tally, Tape, World, codec};
use serde::{Deserialize, Serialize};

use crate::{
    acting::{Policies, Team, for_each_agent, latest, latest_view, recall, subscriptions},
    earnings::{Harvest, Running, add_tallies},
    plan::Plan,
    protocol::Orders,
};

const SNAPSHOT_VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
struct Snapshot {
    returns: Vec<Running>,
    world: Option<Bytes>,
    #[serde(default)]
    memories: Vec<Memory>,
}

/// What one agent's policy remembers, with a row per replica.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Memory(#[serde(with = "codec::buffer")] Vec<f32>);

/// A rollout that is over.
pub(crate) struct Played {
    /// Each agent's.
    pub(crate) experiences: Vec<Experience>,
    pub(crate) harvest: Harvest,
    /// The steps for the journals, or all if a team reward is to be split.
    pub(crate) tape: Tape,
    /// The place of each step for the journals, on the tape and in the rollout.
    pub(crate) recorded: Vec<(usize, usize)>,
}

pub(crate) struct Rollout {
    plan: Arc<Plan>,
    pub(crate) world: Box<dyn World>,
    pub(crate) replicas: Range<usize>,
    pub(crate) agents: Range<usize>,
    /// Steps since the run began.
    pub(crate) clock: usize,
    returns: Vec<Running>,
    joint: Vec<f32>,
    experiences: Vec<Experience>,
    harvest: Harvest,
    /// Each agent's, between two rollouts.
    memories: Vec<Memory>,
    tape: Tape,
    recorded: Vec<(usize, usize)>,
    /// Whether the step in progress goes on the tape.
    is_taping: bool,
}

impl Rollout {
    pub(crate) fn open(
        plan: Arc<Plan>,
        replicas: Range<usize>,
        agents: Range<usize>,
    ) -> Result<Self> {
        let batch =
            Batch { key: plan.key("train"), replicas: replicas.clone(), agents: agents.clone() };
        let world = plan.topology.environment.open(batch)?;
        world.frame().check_shape(plan.spec(), replicas.len())?;
        let blank =
            |agent: usize| Memory(vec![0.0; replicas.len() * plan.agents[agent].shape.memory]);
        Ok(Self {
            returns: vec![Running::START; replicas.len()],
            joint: vec![0.0; replicas.len() * plan.spec().action_width()],
            experiences: Vec::new(),
            memories: agents.clone().map(blank).collect(),
            harvest: Harvest::default(),
            tape: Tape::default(),
            recorded: Vec::new(),
            is_taping: false,
            clock: 0,
            plan,
            world,
            replicas,
            agents,
        })
    }

    fn begin(&mut self) {
        let (replicas, samples) =
            (self.replicas.len(), self.replicas.len() * self.plan.topology.run.rollout);
        let empty = |(agent, memory): (usize, &Memory)| {
            let shape = &self.plan.agents[agent].shape;
            Experience {
                replicas,
                features: Vec::with_capacity(samples * shape.width),
                actions: Vec::with_capacity(samples * shape.action.width()),
                probabilities: Vec::with_capacity(samples * shape.action.odds_width()),
                memory: memory.0.clone(),
                rewards: Vec::with_capacity(samples),
                ages: Vec::with_capacity(samples),
                endings: Vec::with_capacity(samples),
                ..Experience::default()
            }
        };
        self.experiences = self.agents.clone().zip(&self.memories).map(empty).collect();
        self.harvest.measures = vec![Tally::default(); self.plan.spec().measures.len()];
    }

    /// The first half of a step: the agents act, and the world advances to its borders.
    pub(crate) fn advance(&mut self, policies: &Policies, orders: &Orders) -> Result<()> {
        if self.experiences.is_empty() {
            self.begin();
            let topology = &self.plan.topology;
            topology.changes.apply(&mut *self.world, self.clock * topology.run.replicas)?;
        }
        let key = self.plan.key("actions");
        let keys: Vec<Key> =
            self.replicas.clone().map(|replica| key.at(replica).at(self.clock)).collect();
        let (values, agents) = (&self.world.frame().values, self.agents.clone());
        let (plan, run) = (&*self.plan, &self.plan.topology.run);
        let team = Team { plan, policies, ears: &orders.ears };
        team.decide_all(agents, values, Some(&keys), &mut self.experiences, &mut self.joint);

        let (step, rows) = (self.clock % run.rollout, plan.journal_rows);
        let is_recorded = rows > 0
            && Atlas::records(rows, run.replicas, self.clock, orders.calm * run.rollout + step);
        self.recorded.extend(is_recorded.then_some((self.tape.takes.len(), step)));
        self.is_taping = is_recorded || plan.splitting.is_some();
        let before = self.is_taping.then(|| values.clone());
        self.world.advance(&self.joint)?;
        before
            .into_iter()
            .for_each(|before| self.tape.advanced(before, &self.joint, self.world.frame()));
        Ok(())
    }

    /// The second half, which may end the rollout.
    pub(crate) fn settle(
        &mut self,
        policies: &mut Policies,
        ears: &[Ear],
    ) -> Result<Option<Played>> {
        self.world.settle()?;
        if self.is_taping {
            self.tape.settled(
                self.plan.spec(),
                self.world.frame(),
                Atlas::recorded(&self.replicas),
            );
        }
        self.world.frame().check_rewards(self.plan.spec())?;
        self.clock += 1;
        let is_last = self.clock.is_multiple_of(self.plan.topology.run.rollout);
        self.record(is_last, ears);
        self.practise(policies);
        self.count(is_last);
        self.world.restart_ended()?;
        for (memory, experience) in
            self.memories.iter_mut().zip(&mut self.experiences).filter(|_| is_last)
        {
            memory.0 = std::mem::take(&mut experience.memory);
        }
        Ok(is_last.then(|| Played {
            experiences: std::mem::take(&mut self.experiences),
            harvest: std::mem::take(&mut self.harvest),
            tape: std::mem::take(&mut self.tape),
            recorded: std::mem::take(&mut self.recorded),
        }))
    }

    fn record(&mut self, is_last: bool, ears: &[Ear]) {
        let (plan, spec, frame) = (&self.plan, self.plan.spec(), self.world.frame());
        let cut_short = |&ending: &Ending| {
            if is_last && ending == Ending::Continues { Ending::Truncated } else { ending }
        };
        let endings: Vec<Ending> = frame.endings.iter().map(cut_short).collect();
        let rows = frame.values.chunks_exact(spec.width()).zip(&endings);
        let truncated: Vec<&[f32]> =
            rows.filter(|&(_, &ending)| ending == Ending::Truncated).map(|(row, _)| row).collect();
        for_each_agent(self.agents.start, &mut self.experiences, |agent, experience| {
            let column = if spec.reward == Reward::Team { 0 } else { agent };
            experience
                .rewards
                .extend(frame.rewards.chunks_exact(spec.reward_width()).map(|row| row[column]));
            experience.endings.extend_from_slice(&endings);
            experience.ages.extend(self.returns.iter().map(|running| running.age as f32));
            for row in &truncated {
                plan.agents[agent].senses.features(
                    row,
                    subscriptions(ears, agent),
                    &mut experience.successors,
                );
            }
            let shape = &plan.agents[agent].shape;
            let memories = experience.memory.chunks(shape.memory.max(1)).zip(&endings);
            let kept = memories.filter(|&(_, &ending)| ending == Ending::Truncated);
            recall(shape, kept.map(|(memory, _)| memory), &mut experience.successors);
            let memories = experience.memory.chunks_mut(shape.memory.max(1)).zip(&frame.endings);
            memories.filter(|own| *own.1 != Ending::Continues).for_each(|own| own.0.fill(0.0));
        });
    }

    /// Lets the learners that update after every step do so.
    fn practise(&self, policies: &mut Policies) {
        let (frame, rows) = (self.world.frame(), self.replicas.len());
        let (mut features, mut masks) = (Vec::new(), Vec::new());
        for (agent, experience) in self.agents.clone().zip(&self.experiences) {
            let own = &self.plan.agents[agent];
            if self.plan.owners[own.owner].cadence == Cadence::EveryStep
                && let Some(parameters) = policies.get_mut(&own.owner)
            {
                features.clear();
                masks.clear();
                own.senses.features(&frame.values, &[], &mut features);
                own.senses.masks(&frame.values, &mut masks);
                let transition = Transition {
                    before: latest_view(&self.plan, agent, experience),
                    actions: latest(&experience.actions, rows * own.shape.action.width()),
                    rewards: latest(&experience.rewards, rows),
                    endings: &frame.endings,
                    after: View { rows, features: &features, masks: &masks },
                };
                self.plan.method(agent).learn_step(parameters, &transition);
            }
        }
    }

    fn count(&mut self, is_last: bool) {
        let (spec, frame, harvest) = (self.plan.spec(), self.world.frame(), &mut self.harvest);
        // All regions add to an episode's return, but only the first counts the episode.
        let weight = f64::from(self.agents.start == 0);
        let own = if spec.reward == Reward::Team { 0..1 } else { self.agents.clone() };
        let rows = frame.rewards.chunks_exact(spec.reward_width()).zip(&frame.endings);
        for (running, (rewards, &ending)) in self.returns.iter_mut().zip(rows) {
            running.add(spec, &rewards[own.clone()]);
            if ending != Ending::Continues {
                harvest.finished +=
                    Tally { amount: std::mem::replace(running, Running::START).sum, weight };
            } else if is_last {
                harvest.unfinished +=
                    Tally { amount: running.sum, weight: weight * running.share(spec) };
            }
        }
        for tallies in frame.tallies.chunks(spec.measures.len().max(1)) {
            add_tallies(&mut harvest.measures, tallies);
        }
    }

    /// The state between two rollouts.
    pub(crate) fn snapshot(&self) -> Result<Vec<u8>> {
        let world = self.world.snapshot()?.map(Bytes::from);
        let (returns, memories) = (self.returns.clone(), self.memories.clone());
        codec::encode(SNAPSHOT_VERSION, &Snapshot { returns, world, memories })
    }

    /// A world that cannot be snapshotted goes on from the new episodes with which it was opened.
    pub(crate) fn restore(&mut self, snapshot: &[u8]) -> Result<()> {
        let Snapshot { returns, world: Some(world), memories } =
            codec::decode(SNAPSHOT_VERSION, snapshot)?
        else {
            return Ok(());
        };
        self.returns = returns;
        self.memories.iter_mut().zip(memories).for_each(|(ours, theirs)| *ours = theirs);
        self.world.restore(&world)
    }

    /// Takes what it needs from the snapshot of a rollout of other `replicas` and `agents`.
    pub(crate) fn adopt(
        &mut self,
        replicas: Range<usize>,
        agents: Range<usize>,
        snapshot: &[u8],
    ) -> Result<()> {
        let Snapshot { returns, world, memories } = codec::decode(SNAPSHOT_VERSION, snapshot)?;
        // What the other region has earned so far goes to just one of its heirs.
        let is_heir = self.agents.contains(&agents.start);
        for (replica, theirs) in replicas.clone().zip(returns) {
            if let Some(ours) = self.returns.get_mut(replica.wrapping_sub(self.replicas.start)) {
                (*ours, ours.sum) = (theirs, ours.sum + if is_heir { theirs.sum } else { 0.0 });
            }
        }
        for (agent, theirs) in
            agents.clone().zip(memories).filter(|own| self.agents.contains(&own.0))
        {
            let (width, ours) = (
                self.plan.agents[agent].shape.memory,
                &mut self.memories[agent - self.agents.start],
            );
            let rows = replicas.clone().zip(theirs.0.chunks(width.max(1)));
            for (replica, row) in rows.filter(|own| self.replicas.contains(&own.0)) {
                ours.0[(replica - self.replicas.start) * width..][..width].copy_from_slice(row);
            }
        }
        let from = Batch { key: self.plan.key("train"), replicas, agents };
        self.world.adopt(&from, &world.unwrap_or_default())
    }
}
