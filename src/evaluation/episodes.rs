//! Plays whole episodes on given seeds, and sums them up.

use std::ops::Range;

use indexmap::IndexMap;
use macm_agents::Experience;
use macm_envs::{Batch, Controller, Ending, Environment, Key, Result, Spec, Tally, World};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use statrs::{
    distribution::{ContinuousCDF, StudentsT},
    statistics::Statistics,
};

use super::Actions;
use crate::{
    Columns,
    acting::Team,
    earnings::{Running, add_tallies},
    plan::Plan,
};

/// Who acts.
#[derive(Clone, Copy)]
pub(super) enum Player<'a> {
    Team(Team<'a>),
    Rule(&'a Controller),
    Random,
}

/// A world to play episodes in.
#[derive(Clone, Copy)]
pub(crate) struct Trial<'a> {
    pub(super) plan: &'a Plan,
    pub(super) environment: &'a dyn Environment,
    key: Key,
    /// The topology's changes up to these steps are in force.
    env_steps: usize,
}

impl<'a> Trial<'a> {
    /// With the draws for one `purpose`, and as the world was in the last of so many `iterations`.
    pub(crate) fn new(plan: &'a Plan, purpose: &str, iterations: usize) -> Self {
        let env_steps = iterations.saturating_sub(1) * plan.topology.run.steps_per_iteration();
        Self { plan, environment: &*plan.topology.environment, key: plan.key(purpose), env_steps }
    }

    /// The same in another version of the world.
    pub(super) fn within(self, environment: &'a dyn Environment) -> Self {
        Self { environment, ..self }
    }

    /// The same with the draws for another `purpose`.
    pub(super) fn keyed(self, purpose: &str) -> Self {
        Self { key: self.plan.key(purpose), ..self }
    }

    pub(crate) fn open(self, replicas: Range<usize>) -> Result<Box<dyn World>> {
        let (topology, agents) = (&self.plan.topology, 0..self.plan.agents.len());
        let mut world = self.environment.open(Batch { key: self.key, replicas, agents })?;
        topology.changes.apply(&mut *world, self.env_steps).map(|()| world)
    }

    /// The key with which each of `replicas` draws its actions at `age`.
    pub(crate) fn keys(self, replicas: Range<usize>, age: usize) -> Vec<Key> {
        replicas.map(|replica| self.key.purpose("actions").at(replica).at(age)).collect()
    }
}

/// How some episodes went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// The return, summed over agents. A team reward counts once.
    pub mean_return: f64,
    /// A 95% confidence interval for it.
    pub interval: [f64; 2],
    /// The world's own measures.
    #[serde(deserialize_with = "crate::store::columns")]
    pub measures: Columns,
    /// A 95% confidence interval for each, from the episodes in which it was counted, if there were two.
    #[serde(default)]
    pub measure_intervals: IndexMap<String, [f64; 2]>,
}

/// Played episodes. Equal keys give different players the same draws, episode by episode.
pub(crate) struct Episodes {
    pub(super) returns: Vec<f64>,
    /// A row for each episode.
    measures: Vec<Tally>,
}

/// The mean and Student's 95% interval for it.
pub(super) fn mean_with_interval(values: &[f64]) -> (f64, [f64; 2]) {
    let (count, mean) = (values.len() as f64, values.mean());
    let quantile = StudentsT::new(0.0, 1.0, count - 1.0).map_or(f64::NAN, |t| t.inverse_cdf(0.975));
    let margin = quantile * values.std_dev() / count.sqrt();
    (mean, [mean - margin, mean + margin])
}

impl Episodes {
    pub(super) fn play(trial: Trial<'_>, player: Player<'_>, count: usize) -> Result<Self> {
        let plan = trial.plan;
        // No more replicas than in training, so that they fit in memory too.
        let mut size = plan.topology.run.replicas.min(32);
        if plan.topology.background().is_costly {
            // Equal batches, for an equal share of each thread.
            let threads = rayon::current_num_threads();
            size = count.div_ceil(count.div_ceil(size.div_ceil(threads)).next_multiple_of(threads));
        }
        let play = |batch: usize| {
            Self::play_batch(trial, player, batch * size..count.min((batch + 1) * size))
        };
        let batches =
            (0..count.div_ceil(size)).into_par_iter().map(play).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            measures: batches.iter().flat_map(|batch| batch.measures.iter().copied()).collect(),
            returns: batches.into_iter().flat_map(|batch| batch.returns).collect(),
        })
    }

    /// The first episode of each of `replicas`.
    fn play_batch(trial: Trial<'_>, player: Player<'_>, replicas: Range<usize>) -> Result<Self> {
        let (plan, mut world) = (trial.plan, trial.open(replicas.clone())?);
        let (spec, count, everyone) =
            (trial.environment.spec(), replicas.len(), 0..plan.agents.len());
        let (mut returns, mut is_over) = (vec![Running::START; count], vec![false; count]);
        let mut measures = vec![Tally::default(); count * spec.measures.len()];
        let mut joint = vec![0.0; count * spec.action_width()];
        let mut experiences =
            vec![Experience { replicas: count, ..Experience::default() }; everyone.len()];
        for age in 0..spec.horizon {
            let values = &world.frame().values;
            let keys = trial.keys(replicas.clone(), age);
            let rows = values.chunks(spec.width()).zip(joint.chunks_mut(spec.action_width()));
            match player {
                Player::Rule(rule) => rows.for_each(|(values, actions)| rule(values, age, actions)),
                Player::Random => rows
                    .zip(keys)
                    .for_each(|((values, actions), key)| spec.sample_actions(values, key, actions)),
                Player::Team(team) => {
                    experiences.iter_mut().for_each(Experience::forget_decisions);
                    let keys =
                        (plan.topology.eval.actions == Actions::Sampled).then_some(&keys[..]);
                    team.decide_all(everyone.clone(), values, keys, &mut experiences, &mut joint);
                }
            }
            world.advance(&joint)?;
            world.settle()?;
            let frame = world.frame();
            frame.check_rewards(spec)?;
            for (replica, is_over) in
                is_over.iter_mut().enumerate().filter(|(_, is_over)| !**is_over)
            {
                returns[replica].add(
                    spec,
                    &frame.rewards[replica * spec.reward_width()..][..spec.reward_width()],
                );
                let own = replica * spec.measures.len()..(replica + 1) * spec.measures.len();
                add_tallies(&mut measures[own.clone()], &frame.tallies[own]);
                *is_over = frame.endings[replica] != Ending::Continues;
            }
            if !is_over.contains(&false) {
                break;
            }
            world.restart_ended()?;
        }
        Ok(Self { returns: returns.iter().map(|running| running.sum).collect(), measures })
    }

    pub(super) fn mean_return(&self) -> f64 {
        self.returns.iter().mean()
    }

    /// The tally of one `measure` in each episode.
    pub(super) fn tallies(&self, measure: usize) -> impl Iterator<Item = Tally> {
        self.measures
            .iter()
            .skip(measure)
            .step_by(self.measures.len() / self.returns.len())
            .copied()
    }

    pub(crate) fn outcome(&self, spec: &Spec) -> Outcome {
        let (mean_return, interval) = mean_with_interval(&self.returns);
        let (mut measures, mut measure_intervals) = (Columns::new(), IndexMap::new());
        for (measure, name) in spec.main_measures().iter().enumerate() {
            let mut total = Tally::default();
            let counted: Vec<Tally> =
                self.tallies(measure).filter(|own| own.weight > 0.0).collect();
            counted.iter().for_each(|&own| total += own);
            let (mean, weight) =
                (total.mean().unwrap_or(f64::NAN), total.weight / counted.len() as f64);
            // The delta method, for a ratio of sums.
            let linear: Vec<f64> = counted
                .iter()
                .map(|own| mean + (own.amount - mean * own.weight) / weight)
                .collect();
            let (_, interval) = mean_with_interval(&linear);
            measures.insert(name.clone(), mean);
            measure_intervals.extend(interval[0].is_finite().then(|| (name.clone(), interval)));
        }
        Outcome { mean_return, interval, measures, measure_intervals }
    }
}
