//! Multi-agent SysAdmin (Guestrin, Lagoudakis and Parr), with the dynamics of AI-Toolbox.
//!
//! Each machine earns 1 for a finished job. Faulty and dead machines strain their neighbours, and
//! a reboot mends a machine at the cost of its job. An agent sees its own machine and the status of
//! its neighbours.

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    ActionSpace, Baseline, Controller, Domain, Ending, Environment, Key, MAX_HORIZON, Mechanisms,
    Problem, Result, Reward, Settings, Sharing, Simulated, Spec, Step, Tally, VariableId, require,
    team_size, within,
};

// A machine's columns. Every variable has one column, so these are also variable numbers.
const STATUS: usize = 0;
const LOAD: usize = 1;
const STRAIN: usize = 2;
const COLUMNS: usize = 3;

const GOOD: usize = 0;
const FAULTY: usize = 1;
const DEAD: usize = 2;

const IDLE: usize = 0;
const LOADED: usize = 1;
const DONE: usize = 2;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Network {
    OneWayRing,
    Ring,
    Grid,
    Torus,
}

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    agents: usize,
    network: Network,
    /// The chance that a good machine turns faulty, before strain.
    fault: f32,
    /// The strain if all neighbours are faulty.
    fault_strain: f32,
    /// The chance that a faulty machine dies, before strain.
    death: f32,
    /// The strain if all neighbours are dead.
    death_strain: f32,
    job: f32,
    finish_good: f32,
    finish_faulty: f32,
    discount: f64,
    horizon: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            agents: 16,
            network: Network::Ring,
            fault: 0.1,
            fault_strain: 0.2,
            death: 0.3,
            death_strain: 0.4,
            job: 0.4,
            finish_good: 0.4,
            finish_faulty: 0.3,
            discount: 0.95,
            horizon: 128,
        }
    }
}

struct SysAdmin {
    spec: Spec,
    config: Config,
    /// The machines that strain each machine.
    neighbours: Vec<Vec<usize>>,
}

pub(super) fn build(settings: &mut Settings<'_>) -> Result<Arc<dyn Environment>> {
    let config: Config = settings.read()?;
    let (machines, network) = (config.agents, config.network);
    team_size("agents", machines, 2)?;
    let (side, is_ring) =
        (machines.isqrt(), matches!(network, Network::OneWayRing | Network::Ring));
    require(is_ring || side * side == machines, "agents", "must be a square on a grid or torus")?;
    for (key, probability) in [
        ("fault", config.fault),
        ("fault_strain", config.fault_strain),
        ("death", config.death),
        ("death_strain", config.death_strain),
        ("job", config.job),
        ("finish_good", config.finish_good),
        ("finish_faulty", config.finish_faulty),
    ] {
        within(key, probability, 0.0..=1.0)?;
    }
    within("discount", config.discount, 0.0..=1.0)?;
    within("horizon", config.horizon, 1..=MAX_HORIZON)?;

    let neighbours: Vec<_> = (0..machines).map(|one| network.neighbours(one, machines)).collect();
    let mut spec = Spec::new(Reward::PerAgent, config.horizon, Ending::Truncated);
    spec.discount = Some(config.discount);
    spec.measures = vec!["dead_share".into(), "jobs_per_machine_step".into()];
    for (machine, near) in neighbours.iter().enumerate() {
        spec.add_agent(format!("machine-{machine}"), ActionSpace::Discrete(2));
        spec.add_observed(machine, "status", Sharing::Shared, Domain::Discrete { levels: 3 });
        spec.add_observed(machine, "load", Sharing::Private, Domain::Discrete { levels: 3 });
        spec.add_variable(Some(machine), "strain", Sharing::Private, Domain::SCALAR);
        let agent = &mut spec.agents[machine];
        agent.observes.extend(near.iter().map(|other| other * COLUMNS + STATUS));
        // A cable has two ends, whichever way the strain runs.
        agent.links = if is_ring { Network::Ring } else { network }.neighbours(machine, machines);
        agent.position = (!is_ring).then_some([(machine % side) as f32, (machine / side) as f32]);
    }
    Ok(Simulated::environment(SysAdmin { spec, config, neighbours }))
}

impl Network {
    /// The distinct neighbours, in an order that means the same for every machine of a ring or torus.
    fn neighbours(self, machine: usize, machines: usize) -> Vec<usize> {
        let side = machines.isqrt();
        let (row, column) = (machine / side, machine % side);
        let cells = |back: usize, wrap: usize| {
            [(back, 0), (1, 0), (0, back), (0, 1)]
                .map(|(down, across)| ((row + down) % wrap, (column + across) % wrap))
                .into_iter()
                .filter(|&(row, column)| row < side && column < side)
                .map(|(row, column)| row * side + column)
                .collect()
        };
        let mut found: Vec<usize> = match self {
            Self::OneWayRing => vec![(machine + machines - 1) % machines],
            Self::Ring => vec![(machine + machines - 1) % machines, (machine + 1) % machines],
            // A grid is a torus with one more row and column, which are empty.
            Self::Grid => cells(side, side + 1),
            Self::Torus => cells(side - 1, side),
        };
        found.dedup();
        found
    }
}

impl Problem for SysAdmin {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn influences(&self, machine: usize) -> Option<Vec<usize>> {
        let mut strained = self.spec.agents[machine].links.clone();
        strained.retain(|&other| self.neighbours[other].contains(&machine));
        strained.sort_unstable();
        Some(strained)
    }

    fn imports(&self, machines: Range<usize>) -> Option<Vec<VariableId>> {
        let near = self.neighbours[machines].iter().flatten();
        Some(near.map(|other| other * COLUMNS + STATUS).collect())
    }

    fn baselines(&self) -> Vec<Baseline> {
        let reboot_from = |status: usize| -> Controller {
            Box::new(move |values, _, actions| {
                for (action, own) in actions.iter_mut().zip(values.chunks_exact(COLUMNS)) {
                    *action = f32::from(own[STATUS] as usize >= status);
                }
            })
        };
        vec![
            Baseline::single("never reboot", reboot_from(DEAD + 1)),
            Baseline::single("reboot when dead", reboot_from(DEAD)),
            Baseline::single("reboot when faulty", reboot_from(FAULTY)),
        ]
    }
}

impl Mechanisms for SysAdmin {
    fn reset(&self, _values: &mut [f32], _key: Key) {}

    fn advance(&self, step: &mut Step<'_>) {
        let config = &self.config;
        let strain_from = [0.0, config.fault_strain, config.death_strain];
        for machine in step.agents.clone() {
            let near = &self.neighbours[machine];
            let statuses = near.iter().map(|other| step.values[other * COLUMNS + STATUS] as usize);
            let strain: f32 = statuses.map(|status| strain_from[status]).sum();
            step.values[machine * COLUMNS + STRAIN] = strain / near.len() as f32;
        }
        for machine in step.agents.clone() {
            let own = &mut step.values[machine * COLUMNS..][..COLUMNS];
            let mut stream = step.key.at(machine).stream();
            let (status, load) = (own[STATUS] as usize, own[LOAD] as usize);
            let decays = stream.chance([config.fault, config.death, 0.0][status] + own[STRAIN]);
            let finish = if status == GOOD { config.finish_good } else { config.finish_faulty };
            let next_load = match load {
                _ if status == DEAD => IDLE,
                IDLE => load + usize::from(stream.chance(config.job)),
                LOADED => load + usize::from(stream.chance(finish)),
                _ => IDLE,
            };
            let waited = ((status + usize::from(decays)).min(DEAD), next_load);
            let (status, load) = if step.actions[machine] == 1.0 { (GOOD, IDLE) } else { waited };
            (own[STATUS], own[LOAD]) = (status as f32, load as f32);
        }
    }

    fn settle(&self, step: &mut Step<'_>) {
        for machine in step.agents.clone() {
            let own = &step.values[machine * COLUMNS..][..COLUMNS];
            step.rewards[machine] = f32::from(own[LOAD] as usize == DONE);
            step.tallies[0] += Tally::of(f64::from(own[STATUS] as usize == DEAD));
            step.tallies[1] += Tally::of(step.rewards[machine].into());
        }
    }
}
