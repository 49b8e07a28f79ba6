//! The value of a team's policy, summed over every joint observation history that can occur.

use std::{collections::HashMap, hash::Hash};

use super::{CLOCK, DecPomdp};
use crate::TeamPolicy;

/// Evaluation is given up when one step would hold more numbers than this,
const MAX_NUMBERS: usize = 1 << 24;
/// or when all steps together would take more multiplications than this.
const MAX_WORK: usize = 1 << 30;
/// A policy expands each history into one-hot features, which can be far wider.
const HISTORIES_PER_CALL: usize = 256;

/// Numbers distinct items in the order in which they first appear, so that sums have a fixed order.
struct Numbering<T> {
    items: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    fn new() -> Self {
        Self { items: Vec::new(), numbers: HashMap::new() }
    }

    fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}

/// All that can have happened after some steps.
struct Stage {
    /// Each agent's histories, as the values of its history columns.
    own: Vec<Numbering<Vec<u32>>>,
    /// Joint histories, as each agent's number in `own`.
    joint: Numbering<Vec<usize>>,
    /// The probability of each joint history together with each state.
    weights: Vec<f64>,
}

impl Stage {
    fn new(agents: usize) -> Self {
        let own = (0..agents).map(|_| Numbering::new()).collect();
        Self { own, joint: Numbering::new(), weights: Vec::new() }
    }

    /// The weights of the states that go with one history per agent.
    fn states(&mut self, histories: impl Iterator<Item = Vec<u32>>, states: usize) -> &mut [f64] {
        let numbers = self.own.iter_mut().zip(histories).map(|(own, history)| own.number(history));
        let joint = self.joint.number(numbers.collect());
        self.weights.resize(self.joint.items.len() * states, 0.0);
        &mut self.weights[joint * states..][..states]
    }
}

/// The expected discounted return, or none if there are too many histories.
pub(super) fn value(world: &DecPomdp, team: &dyn TeamPolicy) -> Option<f64> {
    let DecPomdp { spec, model, histories } = world;
    let (agents, states, joint_observations) =
        (histories.len(), model.states, model.observations.count());
    let mut stage = Stage::new(agents);
    let first = stage.states(histories.iter().map(|own| vec![0; own.columns().len()]), states);
    model.start.0.iter().for_each(|&(state, probability)| first[state] = probability);

    let (mut value, mut discount, mut work) = (0.0, 1.0, 0);
    let mut reached = vec![0.0; joint_observations * states];
    for step in 0..spec.horizon {
        let policies: Vec<_> = (0..agents).map(|i| policy(world, team, &stage, i, step)).collect();
        let (mut next, is_last) = (Stage::new(agents), step + 1 == spec.horizon);
        for (joint, weights) in stage.joint.items.iter().zip(stage.weights.chunks(states)) {
            for action in 0..model.actions.count() {
                let own_chance = |agent: usize| {
                    let row = joint[agent] * model.actions.sizes[agent];
                    policies[agent][row + model.actions.part(action, agent)]
                };
                let chance: f64 = (0..agents).map(own_chance).product();
                work += agents + states;
                for state in (0..states).filter(|&state| chance * weights[state] > 0.0) {
                    let weight = chance * weights[state];
                    value += discount * weight * model.reward(action, state);
                    for &(to, moved) in
                        model.transition(action, state).0.iter().filter(|_| !is_last)
                    {
                        for &(seen, observed) in &model.observation(action, to).0 {
                            reached[seen * states + to] += weight * moved * observed;
                            work += 1;
                        }
                    }
                }
            }
            for (seen, weights) in reached.chunks_mut(states).enumerate() {
                if weights.iter().all(|&weight| weight == 0.0) {
                    continue;
                }
                let extended = (0..agents).map(|agent| {
                    let before = &stage.own[agent].items[joint[agent]];
                    let newest = model.observations.part(seen, agent) as u32 + 1;
                    [newest].iter().chain(before).copied().take(before.len()).collect()
                });
                let sums = next.states(extended, states).iter_mut();
                sums.zip(weights).for_each(|(sum, weight)| *sum += std::mem::take(weight));
                // Numbering a history costs about as much as a hundred multiplications.
                work += 100;
            }
            work += reached.len();
            let own_rows: usize = next.own.iter().map(|own| own.items.len()).sum();
            let held = next.joint.items.len() * (states + 4 * agents) + own_rows * spec.width();
            if held > MAX_NUMBERS || work > MAX_WORK {
                return None;
            }
        }
        (stage, discount) = (next, discount * spec.discount.unwrap_or(1.0));
    }
    Some(value)
}

/// The probabilities of an agent's actions after each of its histories.
fn policy(
    world: &DecPomdp,
    team: &dyn TeamPolicy,
    stage: &Stage,
    agent: usize,
    step: usize,
) -> Vec<f64> {
    let (width, mut probabilities) = (world.spec.width(), Vec::new());
    for histories in stage.own[agent].items.chunks(HISTORIES_PER_CALL) {
        let mut values = vec![0.0; histories.len() * width];
        for (row, history) in values.chunks_mut(width).zip(histories) {
            row[CLOCK] = step as f32;
            let columns = row[world.histories[agent].columns()].iter_mut();
            columns.zip(history).for_each(|(column, &observation)| *column = observation as f32);
        }
        probabilities.extend(team.probabilities(agent, &values));
    }
    // Single-precision rows miss 1 by enough to show in the sixth digit of a value.
    let rescaled = |row: &[f32]| {
        let sum: f64 = row.iter().copied().map(f64::from).sum();
        row.iter().map(|&probability| f64::from(probability) / sum).collect::<Vec<_>>()
    };
    probabilities.chunks(world.model.actions.sizes[agent]).flat_map(rescaled).collect()
}
