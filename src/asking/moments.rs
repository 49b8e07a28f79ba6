//! Plays test episodes, and works out for moments in them what would have followed an intervention.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use macm_agents::{
    Choice, Experience,
    model::{Cell, Source, TeamModel},
};
use macm_causal::mechanism::Mechanism;
use macm_envs::{Ending, Error, Key, Node, Result, Spec, Take, World};
use rayon::prelude::*;

use super::{
    Question,
    cone::Cone,
    question::{Arm, Resolved},
};
use crate::{Actions, acting::Team, evaluation::Trial};

const REPLICAS: usize = 16;
/// An episode gives at most so many moments, from so many first steps.
const MOMENTS_PER_EPISODE: usize = 32;
const FIRST_STEPS: usize = 512;
/// By default so many moments are averaged, or fewer so that about so many cells are worked out.
const MOMENTS: (usize, usize) = (4096, 1 << 20);
/// One moment is worked out so often, since what happened leaves the noise partly open.
const REPEATS: usize = 64;

/// Sums over the moments of one episode, or one repeat of a counterfactual.
#[derive(Clone, Default)]
pub(super) struct Sums {
    pub(super) moments: f64,
    pub(super) actual: f64,
    /// By resample.
    pub(super) imagined: Vec<f64>,
    pub(super) simulated: f64,
}

/// A step that was played, with its actions' keys and, for a check, the world before it.
struct Played {
    take: Take,
    keys: Vec<Key>,
    snapshot: Option<Vec<u8>>,
    /// What each agent remembered before it.
    minds: Vec<Experience>,
}

pub(super) struct Stage<'a> {
    pub(super) team: Team<'a>,
    pub(super) trial: Trial<'a>,
    pub(super) model: &'a TeamModel<'a>,
    pub(super) cone: &'a Cone,
    pub(super) question: &'a Resolved,
    /// Each with one for each resample.
    pub(super) mechanisms: BTreeMap<Cell, Vec<Mechanism>>,
    pub(super) resamples: usize,
}

fn value(spec: &Spec, take: &Take, replica: usize, source: &Source) -> f32 {
    let column = source.node.columns(spec).start + source.column;
    match source.node {
        Node::Action(_) => take.actions[replica * spec.action_width() + column],
        _ if source.is_new => take.after[replica * spec.width() + column],
        _ => take.before[replica * spec.width() + column],
    }
}

impl Stage<'_> {
    fn spec(&self) -> &Spec {
        self.team.plan.spec()
    }

    fn sampling<'k>(&self, keys: &'k [Key]) -> Option<&'k [Key]> {
        (self.team.plan.topology.eval.actions == Actions::Sampled).then_some(keys)
    }

    /// Plays one step, in which the actions of `arm` are forced.
    fn step(
        &self,
        world: &mut dyn World,
        keys: &[Key],
        minds: &mut [Experience],
        arm: Option<&Arm>,
    ) -> Result<Take> {
        let (spec, before) = (self.spec(), world.frame().values.clone());
        let mut actions = vec![0.0; keys.len() * spec.action_width()];
        self.team.decide_all(
            0..spec.agents.len(),
            &before,
            self.sampling(keys),
            minds,
            &mut actions,
        );
        minds.iter_mut().for_each(Experience::forget_decisions);
        for (node, numbers) in
            arm.into_iter().flatten().filter(|own| matches!(own.0, Node::Action(_)))
        {
            actions
                .chunks_mut(spec.action_width())
                .for_each(|row| row[node.columns(spec)].copy_from_slice(numbers));
        }
        world.advance(&actions).and_then(|()| world.settle())?;
        Ok(Take {
            before,
            actions,
            after: world.frame().values.clone(),
            rewards: world.frame().rewards.clone(),
        })
    }

    /// The last of the steps of `window` as the world plays it under `arm`.
    fn simulate(
        &self,
        world: &mut dyn World,
        window: &VecDeque<Played>,
        arm: &Arm,
    ) -> Result<Take> {
        let unsaved =
            || Error::Input("this world takes no snapshots, so --check cannot replay it".into());
        world.restore(window[0].snapshot.as_ref().ok_or_else(unsaved)?)?;
        let hold = |world: &mut dyn World, is_held: bool| {
            arm.iter().try_for_each(|(node, numbers)| match node {
                &Node::Variable(variable) => world.intervene(variable, is_held.then_some(numbers)),
                _ => Ok(()),
            })
        };
        hold(world, true)?;
        let (mut last, mut minds) = (Take::default(), window[0].minds.clone());
        for (step, played) in window.iter().enumerate() {
            if step == self.question.duration {
                hold(world, false)?;
            }
            last = self.step(
                world,
                &played.keys,
                &mut minds,
                (step < self.question.duration).then_some(arm),
            )?;
        }
        Ok(last)
    }

    /// Turns `imagined`, which is as `window` outside the cone, into what would have happened under `arm`.
    fn imagine(
        &self,
        window: &VecDeque<Played>,
        imagined: &mut [Take],
        arm: &Arm,
        resample: usize,
        key: Key,
    ) {
        let (spec, replicas) = (self.spec(), window[0].keys.len());
        let mut numbers = vec![0.0; replicas];
        imagined[window.len() - 1].rewards.clone_from(&window[window.len() - 1].take.rewards);
        for (step, cells) in self.cone.0.iter().enumerate() {
            let at = step.saturating_sub(1);
            let (Played { take: actual, keys, .. }, mut stream) =
                (&window[at], key.at(step).stream());
            for &cell @ (node, column) in cells {
                let (held, own) = (
                    arm.get(&node).filter(|_| step <= self.question.duration),
                    Source { node, column, is_new: step > 0 },
                );
                let (now, causes) = (&imagined[at], self.model.causes(cell).unwrap_or_default());
                // Every arm takes the same draws.
                numbers.iter_mut().for_each(|number| *number = stream.uniform());
                match (held, node) {
                    (Some(held), _) => numbers.fill(held[column]),
                    _ if step == 0 => (0..replicas)
                        .for_each(|replica| numbers[replica] = value(spec, actual, replica, &own)),
                    (None, Node::Action(agent)) => {
                        let choice = self
                            .sampling(keys)
                            .map_or(Choice::Greedy, |keys| Choice::Sampled { keys, agent });
                        let mut decided = window[at].minds[agent].clone();
                        self.team.decide(agent, &now.before, choice, &mut decided);
                        let (space, rows) = (
                            &spec.agents[agent].action,
                            decided.actions.chunks(node.columns(spec).len()),
                        );
                        numbers
                            .iter_mut()
                            .zip(rows)
                            .for_each(|(number, row)| *number = space.clamp(column, row[column]));
                    }
                    (None, _) => {
                        let mechanism = &self.mechanisms[&cell][resample];
                        for (replica, number) in numbers.iter_mut().enumerate() {
                            let [old, new] = [actual, now].map(|take| {
                                move |place: usize| value(spec, take, replica, &causes[place])
                            });
                            *number = match node {
                                Node::Variable(_) => mechanism.counterfactual(
                                    old,
                                    value(spec, actual, replica, &own),
                                    new,
                                    *number,
                                ),
                                // No one reads a reward, so the change in its mean is all that matters.
                                _ => mechanism.expected(new) - mechanism.expected(old),
                            };
                        }
                    }
                }
                let column = node.columns(spec).start + column;
                let write = |rows: &mut [f32], keeps: f32| {
                    let cells = rows.chunks_mut(rows.len() / replicas).map(|row| &mut row[column]);
                    cells.zip(&numbers).for_each(|(cell, number)| *cell = keeps * *cell + number);
                };
                match node {
                    Node::Variable(_) => {
                        imagined
                            .get_mut(step)
                            .into_iter()
                            .for_each(|next| write(&mut next.before, 0.0));
                        imagined[..step]
                            .last_mut()
                            .into_iter()
                            .for_each(|own| write(&mut own.after, 0.0));
                    }
                    Node::Action(_) => write(&mut imagined[at].actions, 0.0),
                    Node::Reward(_) | Node::TeamReward => write(&mut imagined[at].rewards, 1.0),
                }
            }
        }
    }

    /// Adds the moment at the start of `window` to the sums of each replica that is `alive`.
    fn weigh(
        &self,
        window: &VecDeque<Played>,
        spare: &mut Option<Box<dyn World>>,
        alive: &[bool],
        key: Key,
        sums: &mut [Sums],
    ) -> Result<()> {
        let (question, last) = (self.question, window.len() - 1);
        let mut add = |take: &Take, sign: f64, to: &dyn Fn(&mut Sums) -> &mut f64| {
            for (replica, sums) in sums.iter_mut().enumerate().filter(|own| alive[own.0]) {
                *to(sums) += sign * question.read(self.spec(), take, replica);
            }
        };
        add(&window[last].take, 1.0, &|own| &mut own.actual);
        let mut imagined: Vec<Take> = window.iter().map(|own| own.take.clone()).collect();
        for (arm, sign) in question.arms.iter().zip([1.0, -1.0]) {
            for resample in 0..self.resamples {
                self.imagine(window, &mut imagined, arm, resample, key.at(resample));
                add(&imagined[last], sign, &|own| &mut own.imagined[resample]);
            }
            if let Some(world) = spare {
                add(&self.simulate(&mut **world, window, arm)?, sign, &|own| &mut own.simulated);
            }
        }
        sums.iter_mut().zip(alive).for_each(|(own, &is_alive)| own.moments += f64::from(is_alive));
        Ok(())
    }

    /// The sums of the first episodes of `replicas`, over the moments at these `starts`.
    fn play_batch(&self, replicas: Range<usize>, starts: &[usize], key: Key) -> Result<Vec<Sums>> {
        let (steps, mut world) = (self.question.steps, self.trial.open(replicas.clone())?);
        let mut spare =
            self.question.is_checked.then(|| self.trial.open(replicas.clone())).transpose()?;
        let mut sums =
            vec![Sums { imagined: vec![0.0; self.resamples], ..Sums::default() }; replicas.len()];
        let (mut window, mut alive) = (VecDeque::new(), vec![true; replicas.len()]);
        let mut minds = vec![
            Experience { replicas: replicas.len(), ..Experience::default() };
            self.spec().agents.len()
        ];
        for age in 0..starts[starts.len() - 1] + steps {
            let snapshot =
                if spare.is_some() && starts.contains(&age) { world.snapshot()? } else { None };
            let keys = self.trial.keys(replicas.clone(), age);
            let (before, take) = (minds.clone(), self.step(&mut *world, &keys, &mut minds, None)?);
            window.push_back(Played { take, keys, snapshot, minds: before });
            if window.len() == steps {
                if starts.contains(&(age + 1 - steps)) {
                    self.weigh(&window, &mut spare, &alive, key.at(age), &mut sums)?;
                }
                window.pop_front();
            }
            alive
                .iter_mut()
                .zip(&world.frame().endings)
                .for_each(|(own, &ending)| *own &= ending == Ending::Continues);
            if !alive.contains(&true) {
                break;
            }
            world.restart_ended()?;
        }
        Ok(sums)
    }

    /// The sums of each episode, or of each repeat of the one moment that `question` is about.
    pub(super) fn play(&self, question: &Question) -> Result<Vec<Sums>> {
        let (starts, batches): (Vec<usize>, Vec<Range<usize>>) = match question.moment {
            Some((episode, step)) => (vec![step], vec![episode..episode + 1; REPEATS]),
            None => {
                let possible = (self.spec().horizon - question.steps + 1).min(FIRST_STEPS);
                let count = possible.min(MOMENTS_PER_EPISODE);
                let cells: usize = self.cone.0.iter().map(Vec::len).sum();
                let moments = question.samples.unwrap_or(MOMENTS.0.min(MOMENTS.1 / cells.max(1)));
                let batches = 0..moments.div_ceil(count * REPLICAS).max(2);
                (
                    (0..count).map(|moment| moment * possible / count).collect(),
                    batches.map(|batch| batch * REPLICAS..(batch + 1) * REPLICAS).collect(),
                )
            }
        };
        let key = self.team.plan.key("noise").at(question.seed as usize);
        let sums = batches
            .into_par_iter()
            .enumerate()
            .map(|(batch, replicas)| self.play_batch(replicas, &starts, key.at(batch)));
        Ok(sums.collect::<Result<Vec<_>>>()?.concat())
    }
}
