//! The two classic ways to run traffic lights, each as a family of settings to tune over.

use super::{
    Config,
    grid::{Grid, HEADINGS, column::*},
};
use crate::{Baseline, Controller};

/// Every signal repeats one cycle. Signals may be offset from one another by half a cycle, as on a
/// chessboard, or by the travel time, which makes a green wave.
pub(super) fn fixed_time(grid: &Grid, config: &Config) -> Baseline {
    let mut candidates = Vec::new();
    for green in [1, 2, 3, 4, 5, 6, 8, 12] {
        let north_south = green + config.lost_steps;
        for east_west in north_south.saturating_sub(2).max(1)..=north_south + 3 {
            let cycle = north_south + east_west;
            let mut offsets = vec![0, cycle / 2, config.travel_steps % cycle];
            offsets.sort_unstable();
            offsets.dedup();
            for offset in offsets {
                let grid = grid.clone();
                let rule: Controller = Box::new(move |_, age, actions| {
                    for (signal, action) in actions.iter_mut().enumerate() {
                        let (row, column) = grid.cell(signal);
                        let time = (age + (cycle - offset) * (row + column)) % cycle;
                        *action = f32::from(time >= north_south);
                    }
                });
                let settings =
                    format!("phases of {north_south} and {east_west} steps, offset {offset}");
                candidates.push((settings, rule));
            }
        }
    }
    Baseline::new("fixed-time", candidates)
}

/// Each signal serves the phase whose approaches hold the most vehicles, less those on the roads
/// that they lead to (Varaiya's rule). As a change loses time, it waits for a minimum green and a
/// margin of pressure. It may also count vehicles that are still some steps from the stop line.
pub(super) fn max_pressure(grid: &Grid, config: &Config) -> Baseline {
    let mut look_aheads = vec![0, 1, 2.min(config.travel_steps), config.travel_steps];
    look_aheads.dedup();
    let mut candidates = Vec::new();
    for look_ahead in look_aheads {
        for green in [1, 2, 3, 4, 6] {
            for margin in [0.0, 1.0, 2.0, 4.0, 6.0, 9.0] {
                let rule = MaxPressure {
                    grid: grid.clone(),
                    turning: config.turning,
                    look_ahead,
                    earliest_change: (green + config.lost_steps - 1) as f32,
                    margin,
                };
                let rule: Controller =
                    Box::new(move |values, _, actions| rule.act(values, actions));
                let settings =
                    format!("minimum green {green}, margin {margin}, look-ahead {look_ahead}");
                candidates.push((settings, rule));
            }
        }
    }
    Baseline::new("max-pressure", candidates)
}

struct MaxPressure {
    grid: Grid,
    turning: f32,
    look_ahead: usize,
    earliest_change: f32,
    margin: f32,
}

impl MaxPressure {
    fn vehicles(&self, values: &[f32], signal: usize, heading: usize) -> f32 {
        let own = &values[self.grid.columns(signal)];
        let near = own[MOVING + heading..].iter().step_by(HEADINGS).take(self.look_ahead);
        own[QUEUE + heading] + own[OUTSIDE + heading] + near.sum::<f32>()
    }

    fn act(&self, values: &[f32], actions: &mut [f32]) {
        for (signal, action) in actions.iter_mut().enumerate() {
            let own = &values[self.grid.columns(signal)];
            *action = own[PHASE];
            if own[PHASE_AGE] < self.earliest_change {
                continue;
            }
            let (mut approaching, mut beyond) = ([0.0; 2], [0.0; 2]);
            for heading in 0..HEADINGS {
                approaching[heading % 2] += self.vehicles(values, signal, heading);
                if let Some(next) = self.grid.downstream(signal, heading) {
                    beyond[heading % 2] += self.vehicles(values, next, heading);
                }
            }
            let pressure = |phase: usize| {
                let (straight, turned) = (beyond[phase], beyond[1 - phase]);
                approaching[phase] - (1.0 - self.turning) * straight - self.turning * turned
            };
            let phase = own[PHASE] as usize;
            if pressure(1 - phase) > pressure(phase) + self.margin {
                *action = (1 - phase) as f32;
            }
        }
    }
}
