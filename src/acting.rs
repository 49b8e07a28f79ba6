//! Lets agents choose a joint action, in training and in tests alike.

use std::{collections::BTreeMap, ops::Range};

use macm_agents::{Choice, Decisions, Experience, Parameters, Shape, View, credit::Ear};
use macm_envs::{Key, Subscriptions};
use rayon::prelude::*;

use crate::plan::Plan;

/// Fewer decisions than this are not worth handing to another thread.
const DECISIONS_PER_TASK: usize = 1024;

/// Parameters by their owner's number.
pub(crate) type Policies = BTreeMap<usize, Parameters>;

/// Calls `work` with each agent from `first` and its experience, on several threads if that pays.
pub(crate) fn for_each_agent(
    first: usize,
    experiences: &mut [Experience],
    work: impl Fn(usize, &mut Experience) + Sync,
) {
    let agents_per_task = DECISIONS_PER_TASK.div_ceil(experiences[0].replicas);
    let agents = experiences.par_iter_mut().enumerate().with_min_len(agents_per_task);
    agents.for_each(|(index, experience)| work(first + index, experience));
}

/// The last `count` items.
pub(crate) fn latest<T>(items: &[T], count: usize) -> &[T] {
    &items[items.len() - count..]
}

/// What `agent` saw in the latest step of its `experience`.
pub(crate) fn latest_view<'a>(plan: &Plan, agent: usize, experience: &'a Experience) -> View<'a> {
    let (shape, rows) = (&plan.agents[agent].shape, experience.replicas);
    let features = latest(&experience.features, rows * shape.width);
    View { rows, features, masks: latest(&experience.masks, rows * shape.mask_width()) }
}

/// Puts each of `memories` at the end of its row among the last rows of `features`.
pub(crate) fn recall<'a>(
    shape: &Shape,
    memories: impl DoubleEndedIterator<Item = &'a [f32]>,
    features: &mut [f32],
) {
    for (row, memory) in features.rchunks_exact_mut(shape.width.max(1)).zip(memories.rev()) {
        row[shape.width - shape.memory..].copy_from_slice(memory);
    }
}

/// What `agent` subscribes to. `ears` is empty if no agent can.
pub(crate) fn subscriptions(ears: &[Ear], agent: usize) -> &Subscriptions {
    ears.get(agent).map_or(&[], |ear| &ear.subscriptions)
}

/// All that agents act with.
#[derive(Clone, Copy)]
pub(crate) struct Team<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) policies: &'a Policies,
    pub(crate) ears: &'a [Ear],
}

impl Team<'_> {
    /// Lets `agent` look at `values` and act, and appends what it saw and did to its `experience`.
    pub(crate) fn decide(
        self,
        agent: usize,
        values: &[f32],
        choice: Choice<'_>,
        experience: &mut Experience,
    ) {
        let (plan, own, rows) = (self.plan, &self.plan.agents[agent], experience.replicas);
        own.senses.features(values, subscriptions(self.ears, agent), &mut experience.features);
        let mut memory = std::mem::take(&mut experience.memory);
        let remembered = own.shape.memory;
        memory.resize(rows * remembered, 0.0);
        recall(&own.shape, memory.chunks(remembered.max(1)), &mut experience.features);
        own.senses.masks(values, &mut experience.masks);
        if let Some(ear) = self.ears.get(agent) {
            for row in values.chunks_exact(plan.spec().width()) {
                experience.overheard.extend(ear.offers.iter().map(|offer| offer.0.read(row)));
            }
        }
        let mut outputs =
            [&mut experience.actions, &mut experience.probabilities].map(std::mem::take);
        let [actions, probabilities] = &mut outputs;
        let grow = |buffer: &mut Vec<f32>, width: usize| {
            buffer.resize(buffer.len() + rows * width, 0.0);
            buffer.len() - rows * width..
        };
        let new = (
            grow(actions, own.shape.action.width()),
            grow(probabilities, own.shape.action.odds_width()),
        );
        let out = Decisions {
            actions: &mut actions[new.0],
            probabilities: &mut probabilities[new.1],
            memory: &mut memory,
        };
        plan.method(agent).act(
            &self.policies[&own.owner],
            latest_view(plan, agent, experience),
            choice,
            out,
        );
        [experience.actions, experience.probabilities] = outputs;
        let replicas =
            memory.chunks_mut(remembered.max(1)).zip(values.chunks_exact(plan.spec().width()));
        replicas
            .filter(|(_, row)| own.senses.is_absent(row))
            .for_each(|(memory, _)| memory.fill(0.0));
        experience.memory = memory;
    }

    /// Lets all `agents` [decide](Self::decide), and writes their actions into `joint`, which has a row per
    /// replica. They draw with each replica's key of `keys`, or act greedily if there are none.
    pub(crate) fn decide_all(
        self,
        agents: Range<usize>,
        values: &[f32],
        keys: Option<&[Key]>,
        experiences: &mut [Experience],
        joint: &mut [f32],
    ) {
        for_each_agent(agents.start, experiences, |agent, experience| {
            let choice = keys.map_or(Choice::Greedy, |keys| Choice::Sampled { keys, agent });
            self.decide(agent, values, choice, experience);
        });
        let (spec, joint_width) = (self.plan.spec(), self.plan.spec().action_width());
        for (agent, experience) in spec.agents[agents].iter().zip(experiences) {
            let width = agent.action_columns.len();
            let actions = latest(&experience.actions, experience.replicas * width);
            for (place, column) in agent.action_columns.clone().enumerate() {
                let rows = joint.chunks_exact_mut(joint_width).zip(actions.chunks_exact(width));
                rows.for_each(|(row, action)| {
                    row[column] = agent.action.clamp(place, action[place])
                });
            }
        }
    }
}
