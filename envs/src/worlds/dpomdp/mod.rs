//! Any Dec-POMDP from a `.dpomdp` file. Each agent acts on its own observation history.

mod exact;
mod header;
mod model;
mod parse;
mod syntax;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::model::Model;
use super::history::{History, MAX_MEMORY, add_clock};
use crate::{
    ActionSpace, Domain, Ending, Environment, Error, Key, MAX_HORIZON, Mechanisms, Problem, Result,
    Reward, Settings, Sharing, Simulated, Spec, Step, TeamPolicy, within,
};

const STATE: usize = 0;
const CLOCK: usize = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    path: String,
    #[serde(default = "default_horizon")]
    horizon: usize,
    /// Overrides the file's.
    discount: Option<f64>,
    /// How many of its latest observations an agent sees.
    #[serde(default = "default_memory")]
    memory: usize,
}

fn default_horizon() -> usize {
    10
}

fn default_memory() -> usize {
    32
}

struct DecPomdp {
    spec: Spec,
    model: Model,
    histories: Vec<History>,
}

pub(super) fn build(settings: &mut Settings<'_>) -> Result<Arc<dyn Environment>> {
    let Config { horizon, discount, memory, .. } = settings.read()?;
    within("horizon", horizon, 1..=MAX_HORIZON)?;
    within("discount", discount.unwrap_or(1.0), 0.0..=1.0)?;
    within("memory", memory, 0..=MAX_MEMORY)?;
    let (name, text) = settings.file("path")?;
    let model = parse::model(&text)
        .map_err(|fault| Error::Input(format!("{name}, line {}: {}", fault.line, fault.cause)))?;

    let mut spec = Spec::new(Reward::Team, horizon, Ending::Terminated);
    spec.discount = Some(discount.unwrap_or(model.discount));
    for (name, &actions) in model.agents.iter().zip(&model.actions.sizes) {
        spec.add_agent(name.clone(), ActionSpace::Discrete(actions));
    }
    let states = Domain::Discrete { levels: model.states };
    let state = spec.add_variable(None, "state", Sharing::Shared, states);
    spec.agents.iter_mut().for_each(|agent| agent.critic_sees.push(state));
    add_clock(&mut spec);
    let history = |(agent, &levels)| {
        History::add(&mut spec, agent, "observation", levels, memory.min(horizon - 1))
    };
    let histories = model.observations.sizes.iter().enumerate().map(history).collect();
    Ok(Simulated::environment(DecPomdp { spec, model, histories }))
}

impl Problem for DecPomdp {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn exact_return(&self, team: &dyn TeamPolicy) -> Option<f64> {
        exact::value(self, team)
    }
}

impl Mechanisms for DecPomdp {
    fn reset(&self, values: &mut [f32], key: Key) {
        values[STATE] = self.model.start.draw(&mut key.stream()) as f32;
    }

    fn advance(&self, step: &mut Step<'_>) {
        let (action, state) = (self.model.actions.join(step.actions), step.values[STATE] as usize);
        step.rewards[0] = self.model.reward(action, state) as f32;
        step.values[STATE] =
            self.model.transition(action, state).draw(&mut step.key.stream()) as f32;
        step.values[CLOCK] = (step.age + 1) as f32;
    }

    fn settle(&self, step: &mut Step<'_>) {
        let (action, state) = (self.model.actions.join(step.actions), step.values[STATE] as usize);
        let joint = self.model.observation(action, state).draw(&mut step.key.stream());
        for (agent, history) in self.histories.iter().enumerate() {
            history.push(step.values, self.model.observations.part(joint, agent));
        }
    }
}
