//! A world's true causal graph, by brute force: change one thing, replay the step with the same draws,
//! and see what else is different. It is for drawings and for scoring, and no learner reads it.
//!
//! The new values are those of other replicas under random play, so an effect that needs rarer ones is
//! missed.

use std::collections::BTreeSet;

use rayon::prelude::*;

use crate::{Batch, Environment, Error, Frame, Key, Node, Result, Spec, Tape, World};

/// The work grows with the square of the team.
pub const MAX_AGENTS: usize = 256;
const REPLICAS: usize = 64;
/// The steps of random play after which the world is probed.
const TIMES: [usize; 8] = [0, 1, 2, 4, 7, 15, 45, 100];

/// A cause, its effect, and the lag: 0 from the first half of a step to the second, and otherwise 1.
pub type Dependence = (Node, Node, usize);

/// A state, what was done in it, and what followed.
struct Scene {
    snapshot: Vec<u8>,
    before: Vec<f32>,
    actions: Vec<f32>,
    midway: Frame,
    settled: Frame,
}

/// Each replica's `columns`, from the row of the replica `shift` places on.
fn gather(rows: &[f32], columns: &[usize], shift: usize) -> Vec<f32> {
    let width = rows.len() / REPLICAS;
    let row = |replica: usize| &rows[(replica + shift) % REPLICAS * width..];
    (0..REPLICAS)
        .flat_map(|replica| columns.iter().map(move |&column| row(replica)[column]))
        .collect()
}

struct Prober<'a> {
    spec: &'a Spec,
    tape: Tape,
    scenes: Vec<Scene>,
    /// The node of each column of the variables, and of the rewards.
    effects: [Vec<Node>; 2],
}

impl Prober<'_> {
    /// The nodes with a late column, or an early one, in which `found` differs from `expected`.
    fn differences(&self, found: &Frame, expected: &Frame, is_late: bool) -> BTreeSet<Node> {
        let buffers = [(&found.values, &expected.values), (&found.rewards, &expected.rewards)];
        let mut nodes = BTreeSet::new();
        for ((found, expected), effects) in buffers.into_iter().zip(&self.effects) {
            let cells = found
                .iter()
                .zip(expected)
                .enumerate()
                .filter(|(_, (found, expected))| found != expected);
            let columns = cells.map(|(cell, _)| cell % effects.len());
            let columns =
                columns.filter(|&column| self.tape.is_late(effects[column], column) == is_late);
            nodes.extend(columns.map(|column| effects[column]));
        }
        nodes
    }

    fn probe(&self, world: &mut dyn World, cause: Node) -> Result<BTreeSet<Dependence>> {
        let columns: Vec<usize> = cause.columns(self.spec).collect();
        let (everything, mut found) = ((0..self.spec.width()).collect::<Vec<_>>(), BTreeSet::new());
        let mut note = |effects: BTreeSet<Node>, lag: usize| {
            let others = effects.into_iter().filter(|&effect| lag > 0 || effect != cause);
            found.extend(others.map(|effect| (cause, effect, lag)));
        };
        for (scene, shift) in self.scenes.iter().zip(1..) {
            world.restore(&scene.snapshot)?;
            let mut actions = scene.actions.clone();
            if matches!(cause, Node::Action(_)) {
                let (rows, others) = (
                    actions.chunks_mut(self.spec.action_width()),
                    gather(&scene.actions, &columns, shift),
                );
                rows.zip(others.chunks(columns.len()))
                    .for_each(|(row, other)| row[cause.columns(self.spec)].copy_from_slice(other));
            } else {
                world.import(&columns, &gather(&scene.before, &columns, shift))?;
            }
            world.advance(&actions)?;
            note(self.differences(world.frame(), &scene.midway, false), 1);
            if matches!(cause, Node::Action(_)) {
                // With the first half undone, only what the second reads of the action itself is left.
                world.import(&everything, &scene.midway.values)?;
                world.settle()?;
                note(self.differences(world.frame(), &scene.settled, true), 1);
                continue;
            }
            // In the middle of a step, a late column still has its old value.
            for is_late in [false, true] {
                let mut part = columns.clone();
                part.retain(|&column| self.tape.is_late(cause, column) == is_late);
                if !part.is_empty() {
                    world.restore(&scene.snapshot)?;
                    world.advance(&scene.actions)?;
                    world.import(&part, &gather(&scene.midway.values, &part, shift))?;
                    world.settle()?;
                    note(
                        self.differences(world.frame(), &scene.settled, true),
                        usize::from(is_late),
                    );
                }
            }
        }
        Ok(found)
    }
}

/// Every direct dependence of a variable or a reward on a variable or an action.
pub fn dependences(environment: &dyn Environment, key: Key) -> Result<BTreeSet<Dependence>> {
    let spec = environment.spec();
    if spec.agents.len() > MAX_AGENTS {
        let cause = format!(
            "a world can be probed with at most {MAX_AGENTS} agents, and this one has {}",
            spec.agents.len()
        );
        return Err(Error::Input(cause));
    }
    let open =
        || environment.open(Batch { key, replicas: 0..REPLICAS, agents: 0..spec.agents.len() });
    let (mut world, mut tape, mut scenes) = (open()?, Tape::default(), Vec::new());
    for time in 0..=TIMES[TIMES.len() - 1] {
        let (before, mut actions) =
            (world.frame().values.clone(), vec![0.0; REPLICAS * spec.action_width()]);
        for (replica, actions) in actions.chunks_mut(spec.action_width()).enumerate() {
            let key = key.purpose("actions").at(time).at(replica);
            spec.sample_actions(&before[replica * spec.width()..], key, actions);
        }
        let unsaved =
            || Error::Input("this world takes no snapshots, so it cannot be probed".into());
        let snapshot = world.snapshot()?.ok_or_else(unsaved)?;
        world.advance(&actions)?;
        let midway = world.frame().clone();
        tape.advanced(Vec::new(), &[], &midway);
        world.settle()?;
        tape.settled(spec, world.frame(), REPLICAS);
        tape.takes.clear();
        if TIMES.contains(&time) {
            scenes.push(Scene {
                snapshot,
                before,
                actions,
                midway,
                settled: world.frame().clone(),
            });
        }
        world.restart_ended()?;
    }
    let by_column = |is_wanted: fn(&Node) -> bool| {
        Node::all(spec)
            .filter(is_wanted)
            .flat_map(|node| node.columns(spec).map(move |_| node))
            .collect()
    };
    let effects = [
        by_column(|node| matches!(node, Node::Variable(_))),
        by_column(|node| matches!(node, Node::Reward(_) | Node::TeamReward)),
    ];
    let prober = Prober { spec, tape, scenes, effects };
    let causes: Vec<Node> =
        Node::all(spec).take(spec.variables.len() + spec.agents.len()).collect();
    let found = causes.into_par_iter().map(|cause| prober.probe(&mut *open()?, cause));
    Ok(found.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}
