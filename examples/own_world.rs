//! A `macm` command with one more world: farms along a river, where pumping leaves less downstream.
//!
//! ```sh
//! cargo run --release --example own_world -- run examples/river.toml
//! ```

use std::{process::ExitCode, sync::Arc};

use macm::envs::{
    ActionSpace, Domain, Ending, Environment, Key, Mechanisms, Problem, Result, Reward, Settings,
    Sharing, Simulated, Spec, Step, team_size,
};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    farms: usize,
}

/// Column i is the dryness of farm i.
struct River(Spec);

fn build(settings: &mut Settings<'_>) -> Result<Arc<dyn Environment>> {
    let Config { farms } = settings.read()?;
    team_size("farms", farms, 1)?;
    let mut spec = Spec::new(Reward::PerAgent, 50, Ending::Truncated);
    for farm in 0..farms {
        spec.add_agent(format!("farm-{farm}"), ActionSpace::Discrete(2));
        spec.add_observed(farm, "dryness", Sharing::Private, Domain::SCALAR);
    }
    Ok(Simulated::environment(River(spec)))
}

impl Problem for River {
    fn spec(&self) -> &Spec {
        &self.0
    }
}

impl Mechanisms for River {
    fn reset(&self, values: &mut [f32], key: Key) {
        for (farm, dryness) in values.iter_mut().enumerate() {
            *dryness = key.at(farm).stream().uniform();
        }
    }

    fn advance(&self, step: &mut Step<'_>) {
        for farm in step.agents.clone() {
            let pumped_upstream = if farm > 0 { step.actions[farm - 1] } else { 0.0 };
            step.rewards[farm] = step.actions[farm] * step.values[farm] - 0.5 * pumped_upstream;
            step.values[farm] = step.key.at(farm).stream().uniform();
        }
    }
}

fn main() -> ExitCode {
    let mut registry = macm::Registry::default();
    registry.worlds.register("river", build);
    macm::main(registry)
}

#[test]
fn the_river_keeps_the_contract() {
    let river = build(&mut Settings::new(toml::toml!(farms = 4), 0)).unwrap();
    assert_eq!(macm::envs::conformance::check(&*river), Ok(()));
}
