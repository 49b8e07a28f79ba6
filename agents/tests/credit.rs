//! The credit rules on made-up trials whose true effects are known.

use std::{ops::Range, sync::Arc};

use macm_agents::{
    Experience, Lesson, Shape,
    credit::{Config, Ledger, Probing, Rule, Scheme, Signals, Turn},
};
use macm_envs::{ActionSpace, Domain, Ending, Key, Reward, Sharing, Spec};
use rand::RngExt;
use rand_distr::StandardNormal;

const SAMPLES: usize = 512;

/// One-step episodes. Each agent sees a sign and acts with probability `odds`. A reward is noise,
/// plus a shock common to all, plus `effect(cause, target, the cause's sign)` for each that acted.
struct Game<F> {
    spec: Spec,
    odds: f32,
    effect: F,
    seed: u64,
    /// How many agents each ledger has.
    per_ledger: usize,
}

#[derive(Debug, PartialEq)]
struct Outcome {
    edges: Vec<(usize, usize)>,
    /// Each agent's mean credit for acting, less that for not acting, in the last rollout.
    credited: Vec<f32>,
    diffuse_agents: usize,
}

fn game<F: Fn(usize, usize, f32) -> f32>(agents: usize, effect: F) -> Game<F> {
    let mut spec = Spec::new(Reward::PerAgent, 1, Ending::Terminated);
    for agent in 0..agents {
        spec.add_agent(agent.to_string(), ActionSpace::Discrete(2));
        spec.add_observed(agent, "sign", Sharing::Private, Domain::SCALAR);
    }
    Game { spec, odds: 0.5, effect, seed: 0, per_ledger: agents }
}

impl<F: Fn(usize, usize, f32) -> f32> Game<F> {
    fn rollout(&self, iteration: usize) -> Vec<Experience> {
        let mut stream = Key::new(self.seed).at(iteration).stream();
        let blank = Experience {
            replicas: SAMPLES,
            endings: vec![Ending::Terminated; SAMPLES],
            ..Default::default()
        };
        let mut all = vec![blank; self.spec.agents.len()];
        for sample in 0..SAMPLES {
            // Everyone sees the sign of the shock, which confounds contexts and rewards.
            let shock: f32 = 0.1 * stream.sample::<f32, _>(StandardNormal);
            for own in &mut all {
                own.features.push(shock.signum());
                own.actions.push(f32::from(stream.chance(self.odds)));
                own.probabilities.extend([1.0 - self.odds, self.odds]);
            }
            for target in 0..all.len() {
                let caused = |cause: usize| {
                    all[cause].actions[sample] * (self.effect)(cause, target, shock.signum())
                };
                let reward = 3.0 + shock + (0..all.len()).map(caused).sum::<f32>();
                all[target].rewards.push(reward + 0.5 * stream.sample::<f32, _>(StandardNormal));
            }
        }
        all
    }

    fn play(&self, config: Config, rule: Rule, rollouts: usize) -> Outcome {
        let (shape, agents) =
            (Shape::of(&self.spec, 0, Default::default()), self.spec.agents.len());
        let probing = Probing::new(&shape, config.context);
        let oracle = |agent: usize| vec![(agent + 1) % agents];
        let (shapes, rules) = (vec![&shape; agents], vec![rule; agents]);
        let scheme = Arc::new(Scheme::new(config, &self.spec, &shapes, rules, oracle));
        let firsts = (0..agents).step_by(self.per_ledger);
        let stretches = firsts.map(|first| first..agents.min(first + self.per_ledger));
        let mut ledgers: Vec<_> =
            stretches.map(|own| (Ledger::new(scheme.clone(), own.clone()), own)).collect();
        let mut credited = Vec::new();
        for iteration in 0..rollouts {
            let all = self.rollout(iteration);
            let signal = |own: &Experience| {
                let (advantages, credit) = (own.rewards.clone(), Vec::new());
                let lesson =
                    Lesson { experience: own.clone(), values: Vec::new(), advantages, credit };
                probing.signals(&lesson, own.rewards.clone(), (1.0, 0.5), rule, true)
            };
            let credits =
                settle(&scheme, &mut ledgers, iteration, all.iter().map(signal).collect());
            let contrast = |(own, credit): (&Experience, Vec<f32>)| {
                let mean = |action: f32| {
                    let of_action =
                        || credit.iter().zip(&own.actions).filter(|&(_, &taken)| taken == action);
                    of_action().map(|(credit, _)| credit).sum::<f32>() / of_action().count() as f32
                };
                mean(1.0) - mean(0.0)
            };
            credited = all.iter().zip(credits).map(contrast).collect();
        }
        let lists = ledgers.iter().flat_map(|(ledger, _)| ledger.graph()).enumerate();
        let edges = lists
            .flat_map(|(cause, own)| own.iter().map(move |edge| (cause, edge.target)))
            .collect();
        let diffuse_agents = ledgers.iter().map(|(ledger, _)| ledger.diffuse_agents()).sum();
        Outcome { edges, credited, diffuse_agents }
    }

    fn causal(&self, rollouts: usize) -> Outcome {
        self.play(Config::default(), Rule::Causal, rollouts)
    }
}

/// Every agent's credit, from ledgers that each hear only their targets.
fn settle(
    scheme: &Scheme,
    ledgers: &mut [(Ledger, Range<usize>)],
    iteration: usize,
    signals: Vec<Signals>,
) -> Vec<Vec<f32>> {
    let open = |(ledger, own): &mut (Ledger, Range<usize>)| {
        let heard =
            scheme.targets(own).into_iter().map(|other| (other, signals[other].advantages.clone()));
        ledger.open(iteration, signals[own.clone()].to_vec(), heard.collect())
    };
    let mut turns: Vec<Turn> = ledgers.iter_mut().map(open).collect();
    loop {
        let (mut polls, mut credits) = (Vec::new(), Vec::new());
        for turn in turns {
            match turn {
                Turn::Ask(poll) => polls.push(poll),
                Turn::Done(own) => credits.extend(own),
            }
        }
        if polls.is_empty() {
            return credits;
        }
        let totals = ledgers[0].0.total(polls);
        turns = ledgers.iter_mut().map(|(ledger, _)| ledger.proceed(&totals)).collect();
    }
}

fn mean(values: &[f32]) -> f32 {
    values.iter().sum::<f32>() / values.len() as f32
}

#[test]
fn each_rule_credits_the_effects_that_it_covers() {
    // An agent moves itself by 1, the next by −0.6 and the one after that by 0.4.
    let ring =
        game(6, |cause, target, _| [1.0, -0.6, 0.4, 0.0, 0.0, 0.0][(target + 6 - cause) % 6]);
    for (rule, expected) in
        [(Rule::Local, 0.0), (Rule::Oracle, -0.6), (Rule::Team, -0.2), (Rule::Causal, -0.2)]
    {
        let credited = mean(&ring.play(Config::default(), rule, 4).credited);
        assert!((credited - expected).abs() < 0.1, "{rule:?} credits {credited}");
    }
    let outcome = ring.causal(4);
    assert_eq!(outcome.edges.len(), 12);
    assert!(outcome.edges.iter().all(|(cause, target)| matches!((target + 6 - cause) % 6, 1 | 2)));
    assert_eq!(
        outcome.diffuse_agents, 0,
        "an effect must leave the remainder once its edge is found"
    );
}

#[test]
fn an_effect_that_cancels_on_average_is_found_through_the_context() {
    let signed =
        game(20, |cause, target, sign| if (cause, target) == (3, 18) { 0.5 * sign } else { 0.0 });
    assert_eq!(signed.causal(4).edges, [(3, 18)]);
    assert_eq!(
        signed.play(Config { context: false, ..Config::default() }, Rule::Causal, 4).edges,
        []
    );
}

#[test]
fn a_real_but_small_share_of_an_effect_is_no_edge() {
    let effects =
        game(3, |cause, target, _| if cause == 0 { [5.0, 1.0, 0.15][target] } else { 0.0 });
    assert_eq!(effects.causal(12).edges, [(0, 1)]);
    assert_eq!(
        effects.play(Config { min_share: 0.0, ..Config::default() }, Rule::Causal, 12).edges,
        [(0, 1), (0, 2)]
    );
}

#[test]
fn a_thin_effect_is_credited_without_edges() {
    let outcome =
        game(40, |cause, target, _| if cause == target { 1.0 } else { -0.8 / 39.0 }).causal(10);
    assert_eq!(outcome.edges, []);
    assert!(
        outcome.credited.iter().all(|credited| (credited + 0.8).abs() < 0.1),
        "{:?}",
        outcome.credited
    );
}

#[test]
fn thin_effects_that_differ_between_agents_are_told_apart() {
    let thin = |cause: usize| if cause < 20 { -1.0 } else { 1.0 };
    let outcome =
        game(40, |cause, target, _| if cause == target { 1.0 } else { thin(cause) / 39.0 })
            .causal(10);
    assert!(
        outcome
            .credited
            .iter()
            .enumerate()
            .all(|(cause, credited)| (credited - thin(cause)).abs() < 0.5)
    );
    assert!((mean(&outcome.credited[..20]) + 1.0).abs() < 0.15);
}

#[test]
fn no_edges_are_invented_even_for_very_unlikely_actions() {
    for odds in [0.5, 0.02, 0.0005] {
        let unrelated =
            |seed| Game { odds, seed, ..game(12, |cause, target, _| f32::from(cause == target)) };
        let alarms = (0..20).filter(|&seed| !unrelated(seed).causal(20).edges.is_empty()).count();
        assert!(alarms <= 1, "{alarms} of 20 runs found an edge at odds of {odds}");
    }
}

#[test]
fn a_large_team_is_tested_along_its_links() {
    let mut line =
        game(100, |cause, target, _| f32::from(cause == 15 && matches!(target, 17 | 90)));
    for (agent, own) in line.spec.agents.iter_mut().enumerate() {
        own.links =
            [agent.wrapping_sub(1), agent + 1].into_iter().filter(|&other| other < 100).collect();
    }
    assert_eq!(line.causal(2).edges, [(15, 17), (15, 90)]);
    assert_eq!(
        line.play(Config { all_pairs_up_to: 50, ..Config::default() }, Rule::Causal, 2).edges,
        [(15, 17)]
    );
}

#[test]
fn dividing_a_team_among_ledgers_changes_no_bit() {
    let effect = |cause: usize, target: usize, _| match (target + 43 - cause) % 43 {
        0 => 1.0,
        1 | 20 => 0.5,
        _ if cause < 20 => -0.04,
        _ => 0.02,
    };
    for rule in [Rule::Causal, Rule::Team, Rule::Oracle] {
        let play =
            |per_ledger| Game { per_ledger, ..game(43, effect) }.play(Config::default(), rule, 6);
        let whole = play(43);
        assert!(rule != Rule::Causal || (whole.edges.len() > 60 && whole.diffuse_agents > 0));
        assert_eq!(play(8), whole);
        assert_eq!(play(24), whole);
    }
}
