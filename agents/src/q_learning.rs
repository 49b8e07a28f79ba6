//! Tabular Q-learning (Watkins), with an update after every step and ε-greedy exploration.

use std::sync::Arc;

use macm_envs::{Domain, Ending, Key, Result, Settings, require, within};
use serde::{Deserialize, Serialize};

use crate::{
    Algorithm, Cadence, Choice, Decisions, Diagnostics, Lesson, Method, Parameters, Shape, Tensor,
    Trainer, Transition, View, returns::default_gamma,
};

/// The most values in one table.
const MAX_CELLS: usize = 1 << 24;
/// Real features are binned evenly between minus and plus this many times their scale.
const BINNED_RANGE: f32 = 2.0;

// The parameters start with the present schedule, and the table follows.
const EPSILON: usize = 0;
const RATE: usize = 1;
const TABLE: usize = 2;

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// Falls linearly to zero over the run.
    learning_rate: f32,
    gamma: Option<f32>,
    /// The chance of a random action at the start, which moves linearly to `final_epsilon`.
    epsilon: f32,
    final_epsilon: f32,
    /// Into how many levels each real number of an observation is sorted.
    bins: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { learning_rate: 0.05, gamma: None, epsilon: 0.3, final_epsilon: 0.01, bins: 4 }
    }
}

pub(crate) fn build(settings: &mut Settings<'_>) -> Result<Arc<dyn Algorithm>> {
    let mut config: Config = settings.read()?;
    let gamma = *config.gamma.get_or_insert(default_gamma(settings.spec()?));
    settings.keep(&config)?;
    within("learning_rate", config.learning_rate, 0.0..=1.0)?;
    within("gamma", gamma, 0.0..=1.0)?;
    within("epsilon", config.epsilon, 0.0..=1.0)?;
    within("final_epsilon", config.final_epsilon, 0.0..=1.0)?;
    within("bins", config.bins, 1..=1000)?;
    Ok(Arc::new(config))
}

impl Algorithm for Config {
    fn cadence(&self) -> Cadence {
        Cadence::EveryStep
    }

    fn method(&self, shape: &Shape) -> Result<Arc<dyn Method>> {
        let levels = |domain: &Domain| match *domain {
            Domain::Discrete { levels } => levels,
            Domain::Real { width, .. } => self.bins.saturating_pow(width as u32),
        };
        let states = shape.observed.iter().map(levels).fold(1, usize::saturating_mul);
        let choices = shape.discrete_choices()?;
        let cause = format!(
            "a table for these observations would pass the memory limit of {MAX_CELLS} values"
        );
        require(states.saturating_mul(choices) <= MAX_CELLS, "algorithm", cause)?;
        Ok(Arc::new(QLearning { config: self.clone(), shape: shape.clone(), states, choices }))
    }
}

struct QLearning {
    config: Config,
    shape: Shape,
    states: usize,
    choices: usize,
}

impl QLearning {
    /// Where the action values of a row of features start among the parameters.
    fn cells(&self, features: &[f32], row: usize) -> usize {
        let (mut features, bins, mut state) =
            (features[row * self.shape.width..].iter(), self.config.bins, 0);
        for domain in &self.shape.observed {
            state = match *domain {
                Domain::Discrete { levels } => {
                    let level: f32 =
                        (0..levels).zip(&mut features).map(|(level, hot)| level as f32 * hot).sum();
                    state * levels + level as usize
                }
                Domain::Real { width, .. } => {
                    (&mut features).take(width).fold(state, |state, feature| {
                        let bin = (feature + BINNED_RANGE) / (2.0 * BINNED_RANGE) * bins as f32;
                        state * bins + (bin as usize).min(bins - 1)
                    })
                }
            };
        }
        TABLE + state * self.choices
    }

    fn allowed(&self, view: View<'_>, row: usize) -> impl Iterator<Item = usize> {
        let first = row * self.choices;
        (0..self.choices).filter(move |choice| view.masks.get(first + choice) != Some(&0.0))
    }

    /// The best allowed action and its value. A tie goes to the first.
    fn best(&self, table: &[f32], view: View<'_>, row: usize) -> (usize, f32) {
        let values = &table[self.cells(view.features, row)..];
        let candidates = self.allowed(view, row).map(|choice| (choice, values[choice]));
        candidates
            .reduce(|best, other| if other.1 > best.1 { other } else { best })
            .unwrap_or_default()
    }

    fn schedule(&self, parameters: &mut Parameters, progress: f32) {
        let Config { learning_rate, epsilon, final_epsilon, .. } = self.config;
        parameters.values_mut()[EPSILON] = epsilon + (final_epsilon - epsilon) * progress;
        parameters.values_mut()[RATE] = learning_rate * (1.0 - progress);
    }
}

impl Method for QLearning {
    fn parameter_count(&self) -> usize {
        TABLE + self.states * self.choices
    }

    fn initial(&self, _key: Key) -> Parameters {
        let mut parameters = Parameters::zeros(self.parameter_count());
        self.schedule(&mut parameters, 0.0);
        parameters
    }

    fn act(&self, parameters: &Parameters, view: View<'_>, choice: Choice<'_>, out: Decisions<'_>) {
        let (table, epsilon) = (parameters.values(), parameters.values()[EPSILON]);
        for (row, probabilities) in out.probabilities.chunks_exact_mut(self.choices).enumerate() {
            let (best, _) = self.best(table, view, row);
            let explore = epsilon / self.allowed(view, row).count() as f32;
            probabilities.fill(0.0);
            self.allowed(view, row).for_each(|allowed| probabilities[allowed] = explore);
            probabilities[best] += 1.0 - epsilon;
            let action = choice.stream(row).map_or(best, |mut stream| stream.pick(probabilities));
            out.actions[row] = action as f32;
        }
    }

    fn values(&self, parameters: &Parameters, rows: usize, features: &[f32]) -> Vec<f32> {
        let view = View { rows, features, masks: &[] };
        (0..rows).map(|row| self.best(parameters.values(), view, row).1).collect()
    }

    fn discounting(&self) -> (f32, f32) {
        (self.config.gamma.unwrap_or(1.0), 0.0)
    }

    /// Q(s, a) += α·(r + γ·max Q(s′, ·) − Q(s, a)), for one replica after another.
    fn learn_step(&self, parameters: &mut Parameters, step: &Transition<'_>) {
        let (table, (gamma, _)) = (parameters.values_mut(), self.discounting());
        for row in 0..step.before.rows {
            let is_over = step.endings[row] == Ending::Terminated;
            let later = if is_over { 0.0 } else { self.best(table, step.after, row).1 };
            let cell = self.cells(step.before.features, row) + step.actions[row] as usize;
            table[cell] += table[RATE] * (step.rewards[row] + gamma * later - table[cell]);
        }
    }

    fn trainer(self: Arc<Self>) -> Box<dyn Trainer> {
        Box::new(Scheduler(self))
    }

    fn export(&self, parameters: &Parameters) -> Vec<Tensor> {
        let (schedule, table) = parameters.values()[..self.parameter_count()].split_at(TABLE);
        vec![
            Tensor { name: "schedule".into(), shape: vec![TABLE], values: schedule.to_vec() },
            Tensor {
                name: "q".into(),
                shape: vec![self.states, self.choices],
                values: table.to_vec(),
            },
        ]
    }

    fn import(&self, tensors: &[Tensor]) -> Result<Parameters> {
        let mut parameters = Parameters::zeros(self.parameter_count());
        let (schedule, table) =
            parameters.values_mut()[..self.parameter_count()].split_at_mut(TABLE);
        schedule.copy_from_slice(Tensor::find(tensors, "schedule", &[TABLE])?);
        table.copy_from_slice(Tensor::find(tensors, "q", &[self.states, self.choices])?);
        Ok(parameters)
    }
}

/// The table is learned during the rollout, so between rollouts only the schedule moves.
struct Scheduler(Arc<QLearning>);

impl Trainer for Scheduler {
    fn learn(
        &mut self,
        parameters: &mut Parameters,
        _: &[Lesson],
        progress: f32,
        _: Key,
    ) -> Diagnostics {
        let epsilon = parameters.values()[EPSILON];
        self.0.schedule(parameters, progress);
        vec![("epsilon".into(), epsilon.into())]
    }
}
