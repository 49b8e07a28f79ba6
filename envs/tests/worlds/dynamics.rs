//! Each world against exact values, published optima or a peer.

use macm_envs::{Key, Tally};

use crate::support::{Play, assert_near, outside_data, world};

#[test]
fn pollution_follows_its_equations_until_the_wind_turns() {
    let environment = world("pollution", "agents = 5; noise = 0");
    let reached = |wind: f32, source: usize| {
        let mut play = Play::new(&environment, 1);
        play.hold("wind", Some(&[wind]));
        play.hold(&format!("city-{source}.demand"), Some(&[2.0]));
        let dirty: Vec<f32> = (0..5).map(|city| f32::from(city == source)).collect();
        assert_eq!(play.step(&dirty)[source], 1.1);
        let (first, second) = (play.step(&[0.0; 5]).to_vec(), play.step(&[0.0; 5]).to_vec());
        assert!(first.iter().zip(second).all(|(first, second)| *first == 2.0 * second));
        first
    };
    for source in 0..5 {
        let harm = reached(0.0, source);
        let harmed: Vec<usize> = (0..5).filter(|&city| harm[city] != 0.0).collect();
        assert_eq!(Some(harmed.clone()), environment.problem().influences(source));
        assert!(
            harmed.len() == 2 && harmed.iter().all(|&city| (-0.4..=-0.1).contains(&harm[city]))
        );
        assert!((0..5).all(|city| reached(1.0, city)[source] == harm[city]));
    }
}

#[test]
fn the_pollution_score_is_the_long_run_reward_from_random_to_optimal() {
    // The optimum per city and step, and the demands at which it is dirty. Random play earns 0, or 0.1.
    for (variant, dirty, random, optimum) in [
        ("commons", [0, 0, 1, 1], 0.0, 0.25),
        ("none", [0, 0, 1, 1], 0.0, 0.25),
        ("signed", [0, 1, 0, 1], 0.1, 0.5),
    ] {
        let environment =
            world("pollution", &format!("agents = 8; horizon = 9000; variant = '{variant}'"));
        for (rule, expected_score) in [(dirty, Some(1.0)), ([1, 0, 0, 1], None)] {
            let (mut play, mut score, mut reward) =
                (Play::new(&environment, 1), Tally::default(), 0.0);
            for _ in 0..9000 {
                let act = |city| rule[play.get(&format!("city-{city}.demand"))[0] as usize] as f32;
                let actions: Vec<f32> = (0..8).map(act).collect();
                reward += f64::from(play.step(&actions).iter().sum::<f32>()) / 72_000.0;
                score += play.world.frame().tallies[0];
            }
            let score = score.mean().unwrap();
            assert_near(score, (reward - random) / (optimum - random), 0.03);
            assert_near(score, expected_score.unwrap_or(score), 1e-6);
        }
    }
}

#[test]
fn hearing_its_targets_earns_a_sensitive_city_the_optimum() {
    let (cities, horizon) = (200, 600);
    let environment = world(
        "pollution",
        &format!("agents = {cities}; horizon = {horizon}; variant = 'sensitive'; noise = 0"),
    );
    let targets = |city: usize| {
        let mut play = Play::new(&environment, 1);
        play.step(&Vec::from_iter((0..cities).map(|other| f32::from(other == city))));
        let weight = |target| play.get(&format!("city-{target}.pollution"))[0];
        let sensitivities = environment.problem().needs(city).unwrap();
        let weights = environment.problem().influences(city).unwrap().into_iter().map(weight);
        Vec::from_iter(sensitivities.into_iter().zip(weights))
    };
    let all: Vec<_> = (0..cities).map(targets).collect();
    // A unit of pollution costs 2 on average, and 0.364 or 3.636 once the sensitivity is known.
    for (costs, expected) in [([2.0, 2.0], 0.190), ([0.364, 3.636], 0.279)] {
        let total = Play::new(&environment, 2).mean_return(|row, _, actions| {
            for (city, action) in actions.iter_mut().enumerate() {
                let harm: f32 = all[city]
                    .iter()
                    .map(|&(heard, weight)| weight * costs[row[heard] as usize])
                    .sum();
                *action = f32::from(0.1 + 0.5 * row[8 * city] > harm);
            }
        });
        assert_near(total / (cities * horizon) as f64, expected, 0.02);
    }
}

#[test]
fn sysadmin_rules_earn_their_exact_values() {
    let set_a = "job = 0.2; finish_good = 0.2; finish_faulty = 0.1";
    let set_c = "fault = 0.4; death = 0.1; death_strain = 0.5; job = 0.6; finish_good = 0.9; finish_faulty = 0.6; discount = 0.9";
    // By exact policy evaluation: never reboot, and reboot when dead.
    for (settings, values) in [
        (format!("agents = 3; network = 'one-way-ring'; {set_a}"), [1.040703, 2.847961]),
        ("agents = 3".into(), [2.629132, 7.265651]),
        ("agents = 2; network = 'one-way-ring'".into(), [1.869946, 4.887392]),
        (format!("agents = 3; {set_c}"), [2.628255, 5.661478]),
    ] {
        let environment = world("sysadmin", &settings);
        for (baseline, value) in environment.problem().baselines().iter().zip(values) {
            assert_near(
                Play::new(&environment, 20_000).mean_return(&baseline.candidates[0].1),
                value,
                0.04,
            );
        }
    }
}

#[test]
fn the_best_firefighting_policy_has_the_published_value() {
    let environment = world("firefighting", "agents = 2; horizon = 2");
    let spec = environment.spec();
    let flames = [0, 1].map(|crew| {
        spec.variables[spec.variable(&format!("crew-{crew}.flames-0")).unwrap()].columns.start
    });
    // Three bits per agent: its first action, and its second without and with flames.
    let value = |policy: usize, episodes| {
        Play::new(&environment, episodes).mean_return(|values, age, actions| {
            for crew in 0..2 {
                let bit = if age == 0 { 0 } else { 1 + (values[flames[crew]] as usize - 1) % 2 };
                actions[crew] = (policy >> (3 * crew + bit) & 1) as f32;
            }
        })
    };
    let mut policies: Vec<_> = (0..64).map(|policy| (value(policy, 20_000), policy)).collect();
    policies.sort_by(|a, b| b.0.total_cmp(&a.0));
    assert_near(value(policies[0].1, 1_000_000), -4.394252, 0.012);
}

#[test]
fn random_play_in_spread_scores_as_in_jaxmarl() {
    let environment = world("spread", "");
    let key = |values: &[f32], age| Key::new(values[2].to_bits().into()).at(age);
    let random = |values: &[f32], age, actions: &mut [f32]| {
        environment.spec().sample_actions(values, key(values, age), actions)
    };
    assert_near(Play::new(&environment, 10_000).mean_return(random), -82.0, 1.5);
}

/// `tests/reference/spread_steps.py` writes the file.
#[test]
fn spread_steps_as_jaxmarl_does() {
    let Some(path) = outside_data("MACM_SPREAD_STEPS") else { return };
    let steps: Vec<std::collections::HashMap<String, Vec<f32>>> =
        serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let mut collisions = 0;
    for step in &steps {
        let mut play = Play::new(&world("spread", ""), 1);
        play.set("landmarks", &step["positions"][6..]);
        for agent in 0..3 {
            play.set(&format!("agent-{agent}.position"), &step["positions"][2 * agent..][..2]);
            play.set(&format!("agent-{agent}.velocity"), &step["velocities"][2 * agent..][..2]);
        }
        play.step(&step["actions"]);
        let frame = play.world.frame();
        let ours = frame.values[..54].iter().chain(&frame.rewards);
        for (ours, theirs) in ours.zip(step["observations"].iter().chain(&step["rewards"])) {
            assert_near((*ours).into(), (*theirs).into(), 1e-4);
        }
        collisions += frame.tallies[1].amount as usize;
    }
    assert!(steps.len() >= 1000 && collisions >= 20);
}

#[test]
fn a_platoon_loses_a_step_to_the_phase_change_and_travels_to_the_next_signal() {
    let mut play = Play::new(&world("traffic", "rows = 1; columns = 2; turning = 0"), 1);
    play.hold("demand", Some(&[0.0]));
    play.set("signal-0-0.queue", &[0.0, 3.0, 0.0, 0.0]);
    // The first signal turns green for the east, and the second stays red.
    let rewards: Vec<Vec<f32>> = (0..7).map(|_| play.step(&[1.0, 0.0]).to_vec()).collect();
    let waiting = [[3, 0], [1, 0], [0, 0], [0, 0], [0, 2], [0, 3], [0, 3]];
    assert_eq!(rewards, waiting.map(|step| step.map(|vehicles| -vehicles as f32)));
}

#[test]
fn a_full_road_spills_back() {
    let mut play = Play::new(
        &world(
            "traffic",
            "rows = 1; columns = 2; turning = 0; capacity = 5; north_south_demand = 0",
        ),
        1,
    );
    (0..100).for_each(|_| _ = play.step(&[1.0, 0.0]));
    assert_eq!([play.get("signal-0-0.queue")[1], play.get("signal-0-1.queue")[1]], [5.0, 5.0]);
    assert!(play.get("signal-0-0.outside")[1] > 30.0);
}

#[test]
fn traffic_conserves_vehicles_and_respects_capacity() {
    let environment =
        world("traffic", "rows = 3; columns = 4; capacity = 6; turning = 0.4; horizon = 400");
    let (spec, mut play) = (environment.spec(), Play::new(&environment, 1));
    let (mut actions, mut in_network) = (vec![0.0; 12], 0.0);
    for step in 0..400 {
        spec.sample_actions(&play.world.frame().values, Key::new(0).at(step / 4), &mut actions);
        play.step(&actions);
        in_network += play.world.frame().tallies[0].weight - play.world.frame().tallies[2].amount;
        let mut counted = 0.0;
        for (agent, heading) in
            spec.agents.iter().flat_map(|agent| (0..4).map(move |heading| (agent, heading)))
        {
            let count = |variable| {
                play.get(&format!("{}.{variable}", agent.name))[heading..]
                    .iter()
                    .step_by(4)
                    .sum::<f32>()
            };
            assert!(count("queue") + count("moving") <= 6.0);
            counted += count("queue") + count("moving") + count("outside");
        }
        assert_eq!(f64::from(counted), in_network);
    }
}
