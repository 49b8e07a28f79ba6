//! Simple Spread of the particle environments, with the rules of JaxMARL 0.2.0.
//!
//! Agents must cover as many landmarks as there are agents, without colliding.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    ActionSpace, Domain, Ending, Environment, Key, MAX_HORIZON, Mechanisms, Problem, Result,
    Reward, Settings, Sharing, Simulated, Spec, Step, Tally, within,
};

const SECONDS_PER_STEP: f32 = 0.1;
const DAMPING: f32 = 0.25;
/// The distance at which two agents touch.
const DIAMETER: f32 = 0.3;
const CONTACT_FORCE: f32 = 100.0;
const CONTACT_MARGIN: f32 = 0.001;
/// The force of each action.
const THRUST: [[f32; 2]; 5] = [[0.0, 0.0], [-5.0, 0.0], [5.0, 0.0], [0.0, -5.0], [0.0, 5.0]];

// An agent's first columns.
const VELOCITY: usize = 0;
const POSITION: usize = 2;
const VIEW: usize = 4;

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    agents: usize,
    horizon: usize,
    /// Whether critics see the step count. In JaxMARL they do not, and have to guess the time left.
    timed_critic: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self { agents: 3, horizon: 26, timed_critic: true }
    }
}

/// Each agent has `stride` columns, and the landmarks and the step count follow the last agent's.
struct Spread {
    spec: Spec,
    agents: usize,
    stride: usize,
}

pub(super) fn build(settings: &mut Settings<'_>) -> Result<Arc<dyn Environment>> {
    let Config { agents, horizon, timed_critic } = settings.read()?;
    // Every agent sees every other, so memory grows with the square of the team.
    within("agents", agents, 1..=1000)?;
    within("horizon", horizon, 1..=MAX_HORIZON)?;
    let real = |width| Domain::Real { width, scale: 1.0 };
    // The landmarks and the others relative to the agent, then the others' unused speech channels.
    let view = 2 * agents + 4 * (agents - 1);
    let mut spec = Spec::new(Reward::PerAgent, horizon, Ending::Terminated);
    spec.measures = vec!["landmark_distance".into(), "collisions".into()];
    for agent in 0..agents {
        spec.add_agent(format!("agent-{agent}"), ActionSpace::Discrete(THRUST.len()));
        spec.add_observed(agent, "velocity", Sharing::Private, real(2));
        spec.add_observed(agent, "position", Sharing::Shared, real(2));
        spec.add_observed(agent, "view", Sharing::Private, real(view));
    }
    spec.add_variable(None, "landmarks", Sharing::Shared, real(2 * agents));
    let clock = spec.add_variable(
        None,
        "step",
        Sharing::Shared,
        Domain::Real { width: 1, scale: horizon as f32 },
    );
    spec.agents
        .iter_mut()
        .for_each(|agent| agent.critic_sees.extend(timed_critic.then_some(clock)));
    Ok(Simulated::environment(Spread { spec, agents, stride: VIEW + view }))
}

/// The vector from the point at column `from` to the point at column `to`.
#[inline]
fn offset(values: &[f32], from: usize, to: usize) -> [f32; 2] {
    [values[to] - values[from], values[to + 1] - values[from + 1]]
}

#[inline]
fn squared([x, y]: [f32; 2]) -> f32 {
    x * x + y * y
}

impl Spread {
    fn position(&self, agent: usize) -> usize {
        agent * self.stride + POSITION
    }

    fn landmark(&self, landmark: usize) -> usize {
        self.agents * self.stride + 2 * landmark
    }

    fn look(&self, values: &mut [f32]) {
        for agent in 0..self.agents {
            let mut column = agent * self.stride + VIEW;
            let mut see = |target: usize| {
                let seen = offset(values, self.position(agent), target);
                values[column..column + 2].copy_from_slice(&seen);
                column += 2;
            };
            (0..self.agents).for_each(|landmark| see(self.landmark(landmark)));
            (0..self.agents).filter(|&other| other != agent).for_each(|o| see(self.position(o)));
        }
    }
}

impl Problem for Spread {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn influences(&self, agent: usize) -> Option<Vec<usize>> {
        Some((0..self.agents).filter(|&other| other != agent).collect())
    }
}

impl Mechanisms for Spread {
    fn reset(&self, values: &mut [f32], key: Key) {
        let mut stream = key.stream();
        for point in (0..self.agents).flat_map(|i| [self.position(i), self.landmark(i)]) {
            values[point..point + 2].fill_with(|| 2.0 * stream.uniform() - 1.0);
        }
        self.look(values);
    }

    fn advance(&self, step: &mut Step<'_>) {
        // Forces come from the positions before the move, and the move from the old velocity. The
        // view is rewritten in `settle`, so until then its first columns can hold the force.
        let values = &mut *step.values;
        for agent in 0..self.agents {
            let mut force = THRUST[step.actions[agent] as usize];
            for other in (0..self.agents).filter(|&other| other != agent) {
                let away = offset(values, self.position(other), self.position(agent));
                let distance = squared(away).sqrt();
                let overlap = (DIAMETER - distance) / CONTACT_MARGIN;
                // Further apart than this, the push is below 1e-9.
                if overlap > -20.0 && distance > 0.0 {
                    let softplus = overlap.max(0.0) + (-overlap.abs()).exp().ln_1p();
                    let push = CONTACT_FORCE * CONTACT_MARGIN * softplus / distance;
                    force = [force[0] + push * away[0], force[1] + push * away[1]];
                }
            }
            values[agent * self.stride + VIEW..][..2].copy_from_slice(&force);
        }
        for own in values.chunks_exact_mut(self.stride).take(self.agents) {
            for axis in 0..2 {
                let (velocity, force) = (own[VELOCITY + axis], own[VIEW + axis]);
                own[POSITION + axis] += SECONDS_PER_STEP * velocity;
                own[VELOCITY + axis] = (1.0 - DAMPING) * velocity + SECONDS_PER_STEP * force;
            }
        }
    }

    fn settle(&self, step: &mut Step<'_>) {
        self.look(step.values);
        step.values[self.spec.width() - 1] = (step.age + 1) as f32;
        let squared_to = |target: usize| {
            let values = &*step.values;
            (0..self.agents).map(move |agent| squared(offset(values, self.position(agent), target)))
        };
        let nearest =
            |landmark| squared_to(self.landmark(landmark)).fold(f32::MAX, f32::min).sqrt();
        let distances: f32 = (0..self.agents).map(nearest).sum();
        step.tallies[0] = Tally { amount: distances.into(), weight: self.agents as f64 };
        for agent in 0..self.agents {
            let touching = squared_to(self.position(agent)).filter(|&d| d < DIAMETER * DIAMETER);
            let collisions = touching.count().saturating_sub(1) as f32;
            step.rewards[agent] = -0.5 * collisions - 0.5 * distances;
            step.tallies[1] += Tally::of(collisions.into());
        }
    }
}
