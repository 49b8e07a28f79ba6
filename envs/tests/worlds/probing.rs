//! The graphs that probing finds, against those that the worlds' equations have.

use std::collections::BTreeSet;

use macm_envs::{Key, probing::dependences};

use crate::support::world;

/// The causes of the node called `effect`, each with its lag.
fn causes(name: &str, settings: &str, effect: &str) -> BTreeSet<String> {
    let environment = world(name, settings);
    let (spec, found) = (environment.spec(), dependences(&*environment, Key::new(1)).unwrap());
    let into = found.into_iter().filter(|own| own.1.name(spec) == effect);
    into.map(|(from, _, lag)| format!("{} {lag}", from.name(spec))).collect()
}

fn set(names: &str) -> BTreeSet<String> {
    names.split_terminator(", ").map(String::from).collect()
}

#[test]
fn probing_finds_the_causes_in_the_equations() {
    let of = |effect| causes("pollution", "agents = 3; variant = 'sensitive'", effect);
    assert_eq!(
        of("city-0.pollution"),
        set("city-0.pollution 1, city-1.emission 0, city-2.emission 0")
    );
    assert_eq!(
        of("city-0.reward"),
        set("city-0.action 1, city-0.demand 1, city-0.pollution 1, city-0.sensitivity 1")
    );
    assert_eq!(of("city-0.rumour-2"), set("city-0.rumour-2 1"));
    assert_eq!(of("city-0.demand"), set(""));
    assert_eq!(
        causes("sysadmin", "agents = 5", "machine-2.strain"),
        set("machine-1.status 1, machine-3.status 1")
    );
}
