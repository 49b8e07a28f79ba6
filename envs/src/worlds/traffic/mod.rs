//! A grid of signalised intersections, one agent each.
//!
//! Every road has one lane each way. A vehicle takes `travel_steps` to reach the stop line, queues
//! there, and leaves on green, straight on or turning. A full road blocks the vehicle that wants to
//! enter it and all behind that one, so jams spill back. A change of phase loses `lost_steps`.
//! An agent's reward is minus the vehicles waiting at its intersection, including those that could
//! not yet get onto a full entry road.

mod controllers;
mod grid;

use std::{ops::Range, sync::Arc};

use rand::RngExt;
use rand_distr::Poisson;
use serde::{Deserialize, Serialize};

use self::grid::{Grid, HEADINGS, column::*};
use crate::{
    ActionSpace, Baseline, Domain, Ending, Environment, Key, MAX_HORIZON, Mechanisms, Problem,
    Result, Reward, Settings, Sharing, Simulated, Spec, Step, Stream, Tally, VariableId, team_size,
    within,
};

const SECONDS_PER_STEP: f64 = 4.0;
/// The count of steps since the last change of phase stops here.
const LONGEST_COUNT: f32 = 32.0;

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    rows: usize,
    columns: usize,
    /// Mean arrivals per step on each entry road that runs east or west.
    east_west_demand: f32,
    /// The same for north and south.
    north_south_demand: f32,
    /// The share of vehicles that turn at an intersection, half of them each way.
    turning: f32,
    /// The most vehicles that leave one approach in a green step.
    saturation: usize,
    /// The most vehicles on one road, moving or queued.
    capacity: usize,
    travel_steps: usize,
    lost_steps: usize,
    horizon: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            rows: 2,
            columns: 2,
            east_west_demand: 0.7,
            north_south_demand: 0.5,
            turning: 0.2,
            saturation: 2,
            capacity: 20,
            travel_steps: 3,
            lost_steps: 1,
            horizon: 150,
        }
    }
}

/// The last column is `demand`, which multiplies all arrivals and is 1 unless intervened on.
struct Traffic {
    spec: Spec,
    config: Config,
    grid: Grid,
    /// Each intersection's border variables.
    borders: Vec<[VariableId; 4]>,
}

pub(super) fn build(settings: &mut Settings<'_>) -> Result<Arc<dyn Environment>> {
    let config: Config = settings.read()?;
    team_size("rows", config.rows, 1)?;
    team_size("columns", config.columns, 1)?;
    team_size("rows", config.rows.saturating_mul(config.columns), 1)?;
    within("east_west_demand", config.east_west_demand, 0.0..=100.0)?;
    within("north_south_demand", config.north_south_demand, 0.0..=100.0)?;
    within("turning", config.turning, 0.0..=1.0)?;
    within("saturation", config.saturation, 1..=100)?;
    within("capacity", config.capacity, 1..=10_000)?;
    within("travel_steps", config.travel_steps, 1..=100)?;
    within("lost_steps", config.lost_steps, 0..=16)?;
    within("horizon", config.horizon, 1..=MAX_HORIZON)?;
    Ok(Simulated::environment(Traffic::new(config)))
}

impl Traffic {
    fn new(config: Config) -> Self {
        let grid = Grid::new(config.rows, config.columns, config.travel_steps);
        let mut spec = Spec::new(Reward::PerAgent, config.horizon, Ending::Truncated);
        spec.measures = vec!["delay".into(), "queue".into(), "trips_per_hour".into()];
        let (flow, room) = (config.saturation as f32, config.capacity as f32);
        let per_heading = |scale: f32| Domain::Real { width: HEADINGS, scale };
        let mut borders = Vec::new();
        for signal in 0..grid.signals() {
            let (row, column) = grid.cell(signal);
            spec.add_agent(format!("signal-{row}-{column}"), ActionSpace::Discrete(2));
            let (private, shared, owner) = (Sharing::Private, Sharing::Shared, Some(signal));
            // In the order of `grid::column`.
            let phase = spec.add_observed(signal, "phase", shared, Domain::Discrete { levels: 2 });
            spec.add_observed(signal, "phase_age", private, Domain::Real { width: 1, scale: 8.0 });
            let queue = spec.add_observed(signal, "queue", shared, per_heading(2.0 * flow));
            spec.add_observed(signal, "ahead", private, per_heading(room));
            let outside = spec.add_variable(owner, "outside", private, per_heading(2.0 * room));
            spec.add_variable(owner, "blocked_exit", private, per_heading(1.0));
            let outflow = spec.add_variable(owner, "outflow", shared, per_heading(flow));
            let load = spec.add_variable(owner, "load", shared, per_heading(room));
            let upstream = [
                ("upstream_phase", 1.0),
                ("upstream_queue", 2.0 * flow),
                ("upstream_cross_queue", 4.0 * flow),
            ]
            .map(|(name, scale)| spec.add_variable(owner, name, private, per_heading(scale)));
            let moving = Domain::Real { width: HEADINGS * config.travel_steps, scale: flow };
            spec.add_observed(signal, "moving", private, moving);
            borders.push([phase, queue, outflow, load]);
            let agent = &mut spec.agents[signal];
            // A critic that cannot see what is waiting upstream takes each arrival for an avoidable harm.
            agent.critic_sees.extend([outside].into_iter().chain(upstream));
            agent.links = grid.neighbours(signal).collect();
            agent.position = Some([column as f32, row as f32]);
        }
        spec.add_variable(None, "demand", Sharing::Private, Domain::SCALAR);
        Self { spec, config, grid, borders }
    }

    /// Lets the vehicles at the head of the queue on `heading` through, until one is blocked.
    fn discharge(&self, own: &mut [f32], heading: usize, stream: &mut Stream) {
        let turn = self.config.turning / 2.0;
        for _ in 0..self.config.saturation.min(own[QUEUE + heading] as usize) {
            // A blocked vehicle keeps its exit, stored plus one.
            let exit = match (own[BLOCKED_EXIT + heading] as usize).checked_sub(1) {
                Some(exit) => exit,
                None => heading + stream.pick(&[1.0 - 2.0 * turn, turn, 0.0, turn]),
            } % HEADINGS;
            if own[AHEAD + exit] + own[OUTFLOW + exit] >= self.config.capacity as f32 {
                own[BLOCKED_EXIT + heading] = (exit + 1) as f32;
                return;
            }
            own[BLOCKED_EXIT + heading] = 0.0;
            own[QUEUE + heading] -= 1.0;
            own[OUTFLOW + exit] += 1.0;
        }
    }
}

impl Problem for Traffic {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn influences(&self, signal: usize) -> Option<Vec<usize>> {
        let mut neighbours: Vec<usize> = self.grid.neighbours(signal).collect();
        neighbours.sort_unstable();
        Some(neighbours)
    }

    fn imports(&self, signals: Range<usize>) -> Option<Vec<VariableId>> {
        let neighbours = signals.flat_map(|signal| self.grid.neighbours(signal));
        Some(neighbours.flat_map(|neighbour| self.borders[neighbour]).collect())
    }

    fn baselines(&self) -> Vec<Baseline> {
        vec![
            controllers::fixed_time(&self.grid, &self.config),
            controllers::max_pressure(&self.grid, &self.config),
        ]
    }
}

impl Mechanisms for Traffic {
    fn reset(&self, values: &mut [f32], _key: Key) {
        values[self.spec.width() - 1] = 1.0;
    }

    fn advance(&self, step: &mut Step<'_>) {
        for signal in step.agents.clone() {
            let own = &mut step.values[self.grid.columns(signal)];
            let changes = own[PHASE] != step.actions[signal];
            own[PHASE] = step.actions[signal];
            own[PHASE_AGE] = if changes { 0.0 } else { (own[PHASE_AGE] + 1.0).min(LONGEST_COUNT) };
            for heading in 0..HEADINGS {
                own[QUEUE + heading] += own[MOVING + heading];
            }
            let last = own.len() - HEADINGS;
            own.copy_within(MOVING + HEADINGS.., MOVING);
            own[last..].fill(0.0);
            own[OUTFLOW..OUTFLOW + HEADINGS].fill(0.0);
            if own[PHASE_AGE] >= self.config.lost_steps as f32 {
                let mut stream = step.key.at(signal).stream();
                // The two green approaches take turns at going first, as they can share an exit.
                let first = own[PHASE] as usize + 2 * (step.age % 2);
                self.discharge(own, first, &mut stream);
                self.discharge(own, (first + 2) % HEADINGS, &mut stream);
            }
            for heading in 0..HEADINGS {
                let moving: f32 = own[MOVING + heading..].iter().step_by(HEADINGS).sum();
                own[LOAD + heading] = own[QUEUE + heading] + moving;
            }
        }
    }

    fn settle(&self, step: &mut Step<'_>) {
        let (values, config, grid) = (&mut *step.values, &self.config, &self.grid);
        let demand = values[self.spec.width() - 1];
        // A rate of zero has no distribution, and no arrivals.
        let arrivals = [config.north_south_demand, config.east_west_demand]
            .map(|rate| Poisson::new(rate * demand).ok());
        let (mut all_waiting, mut arrived, mut left) = (0.0, 0.0, 0.0);
        for signal in step.agents.clone() {
            let (Range { start: own, end }, mut waiting) = (grid.columns(signal), 0.0);
            let of = |other: usize| grid.columns(other).start;
            for heading in 0..HEADINGS {
                let own = own + heading;
                values[end - HEADINGS + heading] = match grid.upstream(signal, heading) {
                    Some(upstream) => {
                        let queue = |turn: usize| {
                            values[of(upstream) + QUEUE + (heading + turn) % HEADINGS]
                        };
                        let is_green = values[of(upstream) + PHASE] == (heading % 2) as f32;
                        (values[own + UPSTREAM_QUEUE], values[own + UPSTREAM_CROSS_QUEUE]) =
                            (queue(0), queue(1) + queue(3));
                        values[own + UPSTREAM_PHASE] = if is_green { 1.0 } else { -1.0 };
                        values[of(upstream) + OUTFLOW + heading]
                    }
                    None => {
                        let mut stream = step.key.at(signal).at(heading).stream();
                        let new = arrivals[heading % 2].map_or(0.0, |rate| stream.sample(rate));
                        let room = (config.capacity as f32 - values[own + LOAD]).max(0.0);
                        let entering = room.min(values[own + OUTSIDE] + new);
                        values[own + OUTSIDE] += new - entering;
                        arrived += f64::from(new);
                        entering
                    }
                };
                match grid.downstream(signal, heading) {
                    Some(next) => {
                        values[own + AHEAD] =
                            values[of(next) + LOAD + heading] + values[own + OUTFLOW];
                    }
                    None => left += f64::from(values[own + OUTFLOW]),
                }
                waiting += values[own + QUEUE] + values[own + OUTSIDE];
            }
            step.rewards[signal] = -waiting;
            all_waiting += f64::from(waiting);
        }
        let signals = step.agents.len() as f64;
        let hours = signals / grid.signals() as f64 * SECONDS_PER_STEP / 3600.0;
        step.tallies[0] = Tally { amount: all_waiting * SECONDS_PER_STEP, weight: arrived };
        step.tallies[1] = Tally { amount: all_waiting, weight: signals };
        step.tallies[2] = Tally { amount: left, weight: hours };
    }
}
