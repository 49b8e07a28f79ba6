//! The `.dpomdp` reader and the exact evaluation of policies.

use std::sync::Arc;

use macm_envs::{Environment, Error, Key, Result, Spec, TeamPolicy, conformance};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::support::{Play, assert_near, build, outside_data};

/// A made-up model, with agents that differ and with every form of entry.
pub const MODEL: &str = "\
agents: 2
discount: 0.5
values: reward
states: calm storm
start:
0.25 0.75
actions:
wait sail
3
observations:
clear cloud
2
T: * :
identity
T: sail * :
0.5 0.5
0.2 0.8
T: 5 : storm :
1 0
T: wait 1 : calm : calm : 0.9
T: wait 1 : 0 : 1 : 0.1
O: * :
uniform
O: * : storm :
0.1 0.1 0.4 0.4
O: sail 0 : calm : cloud * : 0
O: sail 0 : calm : clear * : 0.5
R: * : * : * : * : -1
R: sail * : * : calm : * : +4
R: sail 2 : storm : calm : cloud * : 12
R: wait 0 : calm :
1 2 3 4
0 0 0 0
R: wait 2 : storm : storm :
10 20 30 40
";

fn load(text: &str, settings: &str) -> Result<Arc<dyn Environment>> {
    build("dpomdp", &format!("path = 'model.dpomdp'; {settings}"), text)
}

/// Chooses by the agent, the step and its latest observation, which is 0 before the first.
struct Reactive<'a, F>(&'a Spec, F);

impl<F: Fn(usize, usize, usize) -> usize> Reactive<'_, F> {
    fn action(&self, agent: usize, row: &[f32]) -> usize {
        let seen = |variable: &usize| row[self.0.variables[*variable].columns.start] as usize;
        let observes = &self.0.agents[agent].observes;
        (self.1)(agent, seen(&observes[0]), observes.get(1).map_or(0, seen))
    }
}

impl<F: Fn(usize, usize, usize) -> usize> TeamPolicy for Reactive<'_, F> {
    fn probabilities(&self, agent: usize, values: &[f32]) -> Vec<f32> {
        let choices = self.0.agents[agent].action.choices();
        let certain =
            |row| (0..choices).map(move |choice| f32::from(choice == self.action(agent, row)));
        values.chunks(self.0.width()).flat_map(certain).collect()
    }
}

fn value(environment: &dyn Environment, rule: impl Fn(usize, usize, usize) -> usize) -> f64 {
    environment.problem().exact_return(&Reactive(environment.spec(), rule)).unwrap()
}

fn varied(agent: usize, step: usize, seen: usize) -> usize {
    (step + seen) % [2, 3][agent]
}

#[test]
fn rewards_are_averaged_over_what_follows_and_later_entries_win() {
    let environment = load(MODEL, "horizon = 1").unwrap();
    for (actions, expected) in [
        ([0, 0], 0.25 * 2.5 - 0.75),
        ([0, 1], -1.0),
        ([0, 2], -0.25 + 0.75 * 31.0),
        ([1, 0], 0.25 * 1.5 + 0.75 * (0.2 * 4.0 - 0.8)),
        ([1, 2], 0.25 * 1.5 + 0.75 * 8.0),
    ] {
        assert_near(value(&*environment, |agent, _, _| actions[agent]), expected, 1e-12);
    }
    let costs = load(&MODEL.replace("values: reward", "values: cost"), "horizon = 1").unwrap();
    assert_near(value(&*costs, |agent, _, _| agent), 1.0, 1e-12);
}

#[test]
fn each_form_of_start_is_read() {
    // Waiting with action 2 earns −1 in calm and 31 in a storm.
    for (start, storm) in [
        ("start: storm", 1.0),
        ("start: 0", 0.0),
        ("start:\nuniform", 0.5),
        ("start: 0.1 0.9", 0.9),
        ("start include: calm 1", 0.5),
        ("start exclude: calm", 1.0),
    ] {
        let environment = load(&MODEL.replace("start:\n0.25 0.75", start), "horizon = 1").unwrap();
        assert_near(value(&*environment, |agent, _, _| 2 * agent), 32.0 * storm - 1.0, 1e-12);
    }
}

#[test]
fn exact_evaluation_agrees_with_simulation() {
    for settings in ["horizon = 5", "horizon = 40; memory = 1; discount = 0.9"] {
        let environment = load(MODEL, settings).unwrap();
        let team = Reactive(environment.spec(), varied);
        let act = |row: &[f32], _, actions: &mut [f32]| {
            (0..2).for_each(|agent| actions[agent] = team.action(agent, row) as f32)
        };
        assert_near(
            Play::new(&environment, 200_000).mean_return(act),
            value(&*environment, varied),
            0.25,
        );
    }
}

#[test]
fn exact_evaluation_gives_up_on_too_many_histories() {
    let environment = load(MODEL, "horizon = 30").unwrap();
    assert_eq!(environment.problem().exact_return(&Reactive(environment.spec(), varied)), None);
}

#[test]
fn a_file_as_people_type_it_gives_the_same_model() {
    let expected = value(&*load(MODEL, "horizon = 3").unwrap(), varied);
    for typed in [
        MODEL.replace('\n', "\r\n"),
        MODEL.replace('\n', "  # note: more\n\n"),
        MODEL.replace(' ', "\t"),
        MODEL.replace('\n', "\r"),
        MODEL.replace(" : ", ":"),
        MODEL.replace("agents:", "Agents :").replace("T:", "t:").replace("uniform", "Uniform"),
        MODEL.replace("agents: 2", "agents: crew harbour"),
        MODEL.replace("0.5 0.5\n0.2 0.8", ".5 5e-1 0.2\n0.8"),
        MODEL.replace("T: * :\nidentity", "T: *\nidentity"),
    ] {
        assert_eq!(value(&*load(&typed, "horizon = 3").unwrap(), varied), expected, "{typed}");
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (good, bad, message) in [
        (
            "0.2 0.8",
            "0.2 0.7",
            "line 17: the probabilities of `T: sail 0 : storm` sum to 0.9, not 1",
        ),
        (
            "0.1 0.1 0.4 0.4",
            "0.1 0.1 0.4 0.5",
            "line 25: the probabilities of `O: wait 0 : storm` sum to 1.1",
        ),
        ("0.25 0.75", "0.25 0.25", "line 5: the start probabilities sum to 0.5"),
        ("0.2 0.8", "-0.2 1.2", "line 17: -0.2 is not a probability"),
        ("0.2 0.8", "0,2 0,8", "line 17: `0,2` is not a number; use a decimal point"),
        ("0.2 0.8", "0.2", "line 15: this entry takes 4 number(s), but has 3"),
        ("+4", "\u{1b}4", "line 29: expected a number, found `\\u{1b}4`"),
        ("+4", "NaN", "line 29: `NaN` is not a finite number"),
        ("* : +4", "* +4", "line 29: expected a number, found `*`; is a colon missing?"),
        (
            "T: sail *",
            "T: Sail *",
            "line 15: `Sail` is not one of the actions of agent 0; did you mean `sail`?",
        ),
        (
            "T: wait 1",
            "T: wait 3",
            "line 20: `3` is not one of the actions of agent 1, which are 0 to 2",
        ),
        (
            "T: 5",
            "T: 6",
            "line 18: `6` must be one word for each of 2 agents, `*`, or a joint index below 6",
        ),
        (
            "T: * :\nidentity\n",
            "\n\n",
            "line 35: the file ends without probabilities for `T: wait 0 : calm`",
        ),
        ("discount: 0.5\n", "", "line 2: expected `discount:`, not `values:`"),
        ("calm storm", "calm calm", "line 4: `calm` appears twice"),
        ("calm storm", "calm, storm", "line 4: `calm,` is not a count or a name"),
        ("agents: 2", "My model\nagents: 2", "line 1: expected `agents:`"),
        ("agents: 2", "agents: 3", "line 7: `actions:` needs a line for each of 3 agents, not 2"),
        ("sail\n3", "sail\n1000000", "line 10: the tables would not fit in memory"),
    ] {
        let Err(Error::Input(error)) = load(&MODEL.replacen(good, bad, 1), "") else {
            panic!("{bad} was taken")
        };
        assert!(error.starts_with(&format!("model.dpomdp, {message}")), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_is_refused_with_a_line_or_runs(
        edits in prop::collection::vec((0..MODEL.len(), 0..12usize, "[:*0-9\n ]{0,3}"), 1..3),
    ) {
        let mut text = MODEL.to_owned();
        for (start, length, inserted) in edits {
            text.replace_range(start.min(text.len())..(start + length).min(text.len()), &inserted);
        }
        match load(&text, "horizon = 2") {
            Ok(environment) => prop_assert_eq!(conformance::check(&*environment), Ok(())),
            Err(error) => prop_assert!(error.to_string().starts_with("model.dpomdp, line ")),
        }
    }
}

/// The best value at horizon 2. For each pair of first actions and each reply of the second agent to
/// its observations, the first agent's best reply is found one observation at a time.
fn optimum(environment: &dyn Environment, observations: usize) -> f64 {
    let actions = environment.spec().agents[0].action.choices();
    let mut best = f64::MIN;
    for policy in 0..actions.pow(2 + observations as u32) {
        let digit = |place: usize| policy / actions.pow(place as u32) % actions;
        let value_with = |reply: &[usize]| {
            value(environment, |agent, step, seen| match (agent, step) {
                (_, 0) => digit(agent),
                (0, _) => reply[seen - 1],
                _ => digit(1 + seen),
            })
        };
        let mut reply = vec![0; observations];
        for seen in 0..observations {
            let with = |action: usize| {
                value_with(&[&reply[..seen], &[action], &reply[seen + 1..]].concat())
            };
            reply[seen] = (0..actions)
                .map(|action| (with(action), action))
                .max_by(|a, b| a.0.total_cmp(&b.0))
                .unwrap()
                .1;
        }
        best = best.max(value_with(&reply));
    }
    best
}

#[test]
fn the_toolbox_files_have_their_known_optima() {
    let Some(data) = outside_data("MACM_DATA") else { return };
    let read =
        |name: &str| std::fs::read_to_string(data.join(format!("dpomdp/{name}.dpomdp"))).unwrap();
    for (name, observations, expected) in [
        ("dectiger", 2, -4.0),
        ("broadcastChannel", 2, 2.0),
        ("recycling", 2, 7.0),
        ("GridSmall", 2, 0.91),
        ("boxPushingUAI07", 5, 17.6),
        ("fireFighting_2_3_3", 2, -4.383496),
        ("2generals", 2, -2.0),
        ("prisoners", 2, 0.0),
    ] {
        let environment = load(&read(name), "horizon = 2; discount = 1").unwrap();
        assert_eq!(conformance::check(&*environment), Ok(()), "{name}");
        assert_near(optimum(&*environment, observations), expected, 1e-6);
    }
    // Its policies are too many to search, but nothing can be earned in two steps.
    let corners = load(&read("Grid3x3corners"), "horizon = 2").unwrap();
    assert_eq!(
        value(&*corners, |agent, step, seen| Key::new(0)
            .at(agent)
            .at(step)
            .at(seen)
            .stream()
            .below(5)),
        0.0
    );

    let error = load(&read("example"), "").err().unwrap().to_string();
    let line = 1 + read("example").lines().position(|line| line.starts_with("T: 1 2 :")).unwrap();
    assert!(
        error.contains(&format!("line {line}: `2` is not one of the actions of agent 1")),
        "{error}"
    );
}
