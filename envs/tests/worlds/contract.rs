//! Every world passes the conformance check, and the check catches worlds that should not.

use std::{
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering},
};

use macm_envs::{
    ActionSpace, Domain, Encoder, Ending, Key, Mechanisms, Problem, Reward, Senses, Sharing,
    Simulated, Spec, Step, VariableId, conformance, with_team_reward, worlds,
};

use crate::{
    dpomdp::MODEL,
    support::{Play, build, world},
};

#[test]
fn every_world_conforms_with_either_reward() {
    let cases = [
        ("dpomdp", "path = 'model'; horizon = 5; memory = 2"),
        ("dpomdp", "path = 'model'; horizon = 70"),
        ("firefighting", "agents = 5"),
        ("firefighting", "agents = 1; horizon = 1"),
        ("pollution", "agents = 2"),
        ("pollution", "agents = 300; horizon = 20"),
        ("pollution", "agents = 7; variant = 'signed'"),
        ("pollution", "agents = 7; variant = 'commons'"),
        ("pollution", "agents = 3; variant = 'sensitive'"),
        ("pollution", "agents = 1; variant = 'none'"),
        ("spread", ""),
        ("spread", "agents = 1"),
        ("spread", "agents = 6"),
        ("sysadmin", "agents = 2"),
        ("sysadmin", "agents = 5; network = 'one-way-ring'"),
        ("sysadmin", "agents = 9; network = 'grid'"),
        ("sysadmin", "agents = 4; network = 'torus'"),
        ("traffic", ""),
        ("traffic", "rows = 1; columns = 1; travel_steps = 1; lost_steps = 0"),
        ("traffic", "rows = 3; columns = 5; capacity = 4; north_south_demand = 0"),
    ];
    for name in worlds::catalogue().names() {
        assert!(cases.iter().any(|&(tested, _)| tested == name), "{name} has no case");
    }
    for (name, settings) in cases {
        let own = build(name, settings, MODEL).unwrap();
        for environment in [own.clone(), with_team_reward(own)] {
            assert_eq!(conformance::check(&*environment), Ok(()), "{name} with {settings}");
        }
    }
}

#[test]
fn the_team_reward_is_the_sum_and_counts_once() {
    let own = world("pollution", "agents = 3");
    let (mut apart, mut summed) =
        (Play::new(&own, 1), Play::new(&with_team_reward(own.clone()), 1));
    let expected: f32 = apart.step(&[1.0, 0.0, 1.0]).iter().sum();
    assert!(matches!(summed.step(&[1.0, 0.0, 1.0]), [sum] if (sum - expected).abs() < 1e-6));
}

#[test]
fn an_intervention_outside_the_domain_is_refused() {
    let mut play = Play::new(&world("pollution", ""), 1);
    let demand = play.environment.spec().variable("city-0.demand").unwrap();
    for value in [&[4.0][..], &[0.5], &[f32::NAN], &[1.0, 1.0]] {
        assert!(
            play.world
                .intervene(demand, Some(value))
                .unwrap_err()
                .to_string()
                .contains("city-0.demand")
        );
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    SeesPrivate,
    HiddenState,
    HeedsAbsent,
    EmptyMask,
    NanReward,
    ForgetsImport,
}

/// Three agents with the three kinds of action. The first has a mask and an intent, and comes and goes.
struct Mixed {
    spec: Spec,
    flaw: Flaw,
    calls: AtomicUsize,
}

const PRESENT: usize = 0;
const INTENT: usize = 1;
const SIGNAL: usize = 2;
const MASK: Range<usize> = 3..6;

fn mixed(flaw: Flaw) -> Mixed {
    let mut spec = Spec::new(Reward::PerAgent, 9, Ending::Truncated);
    spec.add_agent("chooser".into(), ActionSpace::Discrete(3));
    spec.add_agent("steerer".into(), ActionSpace::Continuous(vec![(-1.0, 1.0), (0.0, 5.0)]));
    spec.add_agent("picker".into(), ActionSpace::Subset { items: 4, at_most: 2 });
    let mut add = |name, sharing, domain| Some(spec.add_variable(Some(0), name, sharing, domain));
    let presence = add("present", Sharing::Private, Domain::Discrete { levels: 2 });
    let intent = add("intent", Sharing::Private, Domain::Discrete { levels: 3 });
    add("signal", Sharing::Shared, Domain::Real { width: 1, scale: 2.0 });
    let mask = add("mask", Sharing::Private, Domain::Real { width: 3, scale: 1.0 });
    (spec.agents[0].presence, spec.agents[0].intent, spec.agents[0].mask) =
        (presence, intent, mask);
    spec.agents[2].observes = vec![if flaw == Flaw::SeesPrivate { INTENT } else { SIGNAL }];
    Mixed { spec, flaw, calls: AtomicUsize::new(0) }
}

impl Problem for Mixed {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn imports(&self, _: Range<usize>) -> Option<Vec<VariableId>> {
        Some(if self.flaw == Flaw::ForgetsImport { vec![] } else { vec![SIGNAL] })
    }
}

impl Mechanisms for Mixed {
    fn reset(&self, values: &mut [f32], _: Key) {
        values[MASK].fill(1.0);
    }

    fn advance(&self, step: &mut Step<'_>) {
        if !step.agents.contains(&0) {
            return;
        }
        if step.values[PRESENT] == 1.0 || self.flaw == Flaw::HeedsAbsent {
            step.values[SIGNAL] = step.actions[0];
        }
        let mut stream = step.key.at(0).stream();
        (step.values[PRESENT], step.values[INTENT]) =
            (stream.below(2) as f32, stream.below(3) as f32);
        step.values[MASK].fill(f32::from(self.flaw != Flaw::EmptyMask));
        step.values[MASK.start + stream.below(3)] = 0.0;
    }

    fn settle(&self, step: &mut Step<'_>) {
        for agent in step.agents.clone().filter(|&agent| agent > 0) {
            let action = &step.actions[self.spec.agents[agent].action_columns.clone()];
            let size: f32 = action.iter().sum();
            assert!(if agent == 1 { (-1.0..6.0).contains(&size) } else { size <= 2.0 });
            step.rewards[agent] = match self.flaw {
                Flaw::HiddenState => self.calls.fetch_add(1, Ordering::Relaxed) as f32,
                Flaw::NanReward => f32::NAN,
                _ => size + step.values[SIGNAL],
            };
        }
    }
}

#[test]
fn the_check_passes_every_kind_of_agent_and_names_each_flaw() {
    let check = |flaw| conformance::check(&*Simulated::environment(mixed(flaw)));
    assert_eq!(check(Flaw::None), Ok(()));
    for (flaw, message) in [
        (Flaw::SeesPrivate, "picker sees chooser.intent, which is private"),
        (Flaw::HiddenState, "a replica depends on more than its key"),
        (Flaw::HeedsAbsent, "the actions of the agents present"),
        (Flaw::EmptyMask, "chooser.mask must be zeros and at least one 1"),
        (Flaw::NanReward, "the world gave steerer a reward of NaN"),
        (Flaw::ForgetsImport, "differs when the world is cut"),
    ] {
        let error = check(flaw).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn senses_keep_the_critics_features_last_and_still_an_absent_agent() {
    let spec = mixed(Flaw::None).spec;
    let rows = [1.0, 2.0, 3.0, 0.0, 1.0, 1.0, /* absent: */ 0.0, 0.0, 3.0, 0.0, 1.0, 1.0];
    let (senses, mut features, mut masks, mut state) =
        (Senses::new(&spec, 0, Default::default()), vec![], vec![], vec![]);
    senses.features(&rows, &[], &mut features);
    senses.masks(&rows, &mut masks);
    Encoder::global_state(&spec).encode(&rows[..6], 6, &mut state);
    assert_eq!((senses.policy_width(), senses.width()), (3, 5));
    assert_eq!(features, [0.0, 0.0, 1.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0, 0.0]);
    assert_eq!(masks, [0.0, 1.0, 1.0, 1.0, 0.0, 0.0]);
    assert_eq!(state, [0.0, 1.0, 0.0, 0.0, 1.0, 1.5, 0.0, 1.0, 1.0]);
}
