//! The team's causal model: what a run learns of its world, and what can be asked of it.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Sandbox, number};

const QUIET: &str = "eval.points=1 eval.baselines=false eval.episodes=8";

fn edges(graph: &Value) -> BTreeSet<[&str; 2]> {
    let all = graph["edges"].as_array().unwrap().iter();
    all.map(|edge| ["from", "to"].map(|end| edge[end].as_str().unwrap())).collect()
}

fn model(sandbox: &Sandbox, run: &str) -> Value {
    serde_json::from_str(&sandbox.read(&format!("{run}/model.json"))).unwrap()
}

#[test]
fn the_merged_model_is_the_worlds_and_answers_as_the_world_does() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("run pollution {QUIET} env.agents=12 run.steps=30000 --out run"));
    let learned = model(&sandbox, "run");
    assert_eq!(edges(&learned), edges(&sandbox.json("graph run/topology.toml --out true.svg")));
    assert!(sandbox.read("true.svg").contains("each of 12 agents"));
    assert_eq!(sandbox.json("compare run/topology.toml run")["skeleton"]["f1"], 1.0);

    let all = learned["edges"].as_array().unwrap();
    assert!(all.iter().all(|edge| edge["status"] == "settled"));
    let edge = all.iter().find(|edge| edge["from"] == "city-0.emission").unwrap();
    let ask = |rest: &str| {
        let question = format!(
            "--do=city-0.action=1 --versus=city-0.action=0 --outcome {}",
            edge["to"].as_str().unwrap()
        );
        sandbox.json(&format!("effect run {question} --check {rest}"))
    };
    // Half of the pollution stays for another step.
    let weight = number(&edge["weight"]);
    for (rest, expected) in [
        ("", weight),
        ("--steps 2", 1.5 * weight),
        ("--steps 2 --for 1 --episode 3 --at 20", 0.5 * weight),
    ] {
        let answer = ask(rest);
        for key in ["estimate", "simulated"] {
            assert!((number(&answer[key]) - expected).abs() < 2e-3, "{rest}: {answer}");
        }
    }
    for (question, reason) in
        [("--do=wind=1", "no agent sees wind"), ("--do=city-0.pollution=50", "hardly ever seen")]
    {
        let answer = sandbox.json(&format!("effect run {question} --outcome city-1.reward"));
        assert!(
            answer["identifiable"] == false && answer["reason"].as_str().unwrap().contains(reason),
            "{answer}"
        );
    }
    for (question, cause) in [
        ("--do=city-0.acton=1 --outcome city-1.reward", "did you mean `city-0.action`?"),
        ("--do=city-0.action=2 --outcome city-1.reward", "takes whole numbers from 0 to 1, not 2"),
        ("--do=city-0.action=dirty --outcome city-1.reward", "`dirty` is not a number"),
        ("--do=city-0.reward=1 --outcome city-1.reward", "is a reward, and causes nothing"),
        ("--do=city-0.action=1 --outcome city-1.pollution[1]", "has the columns 0 to 0"),
        ("--do=city-0.action=1 --outcome city-1.reward --steps 101", "from 1 to 100"),
        ("--do=city-0.action=1 --outcome city-1.reward --at 128", "an episode has 128 steps"),
    ] {
        sandbox.refuses(&format!("effect run {question}"), cause);
    }
    sandbox.json(&format!("run pollution {QUIET} run.steps=1 model.rows=0 --out none"));
    sandbox.refuses(
        "effect none --do=city-0.action=1 --outcome city-1.reward",
        "learned no causal model",
    );
}

#[test]
fn a_queue_downstream_is_predicted_for_a_light_that_is_held() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!(
        "run TOPOLOGIES/traffic-grid.toml {QUIET} env.rows=1 run.steps=100000 --out run"
    ));
    let question = "--do=signal-0-0.action=1 --versus=signal-0-0.action=0 --outcome signal-0-1.queue --steps 5";
    let answer = sandbox.json(&format!("effect run {question} --samples 1024 --check"));
    let (estimate, simulated) = (number(&answer["estimate"]), number(&answer["simulated"]));
    assert!(
        number(&answer["interval"][0]) > 0.0 && (estimate - simulated).abs() < 0.3 * simulated,
        "{answer}"
    );
}

#[test]
fn cities_subscribe_to_what_they_need_and_a_stored_team_still_hears_it() {
    let sandbox = Sandbox::new();
    let run = |name: &str, settings: &str| {
        let summary = sandbox.json(&format!("run TOPOLOGIES/sensitive.toml {QUIET} env.agents=10 run.steps=70000 {settings} --out {name}"));
        let subscriptions = model(&sandbox, name)["subscriptions"].as_array().unwrap().clone();
        let heard = subscriptions.iter().filter(|own| own["when"] == "execution");
        (
            summary,
            heard
                .map(|own| format!("{} {}", own["agent"], own["variable"]))
                .collect::<BTreeSet<_>>(),
        )
    };
    let [learned, right, silent] = [
        run("learned", ""),
        run("right", "sharing.subscriptions=oracle"),
        run("silent", "sharing.execution=[] sharing.training=['*.sensitivity']"),
    ];
    assert_eq!((&learned.1, right.1.len(), silent.1.len()), (&right.1, 20, 0));
    let [ours, none] = [&learned, &silent].map(|own| number(&own.0["training"]["score"]));
    assert!(ours > none + 0.1, "{ours} and {none}");
    assert_eq!(sandbox.json("eval learned")["mean_return"], learned.0["final_return"]);
}

#[test]
fn a_team_reward_is_split_and_the_graph_is_found_from_the_parts() {
    let summary = Sandbox::new()
        .json(&format!("run pollution {QUIET} env.agents=32 env.reward=team run.steps=20000"));
    assert!(
        number(&summary["training"]["score"]) > 0.93 && number(&summary["edge_f1"]) > 0.9,
        "{summary}"
    );
}

#[test]
fn when_the_wind_turns_the_model_and_the_credit_follow_on_any_number_of_nodes() {
    let sandbox = Sandbox::new();
    sandbox.write("wind.toml", "env = { name = 'pollution', agents = 12 }\nchanges = [{ at = 30_000, variable = 'wind', value = 1 }]");
    let run = |rest: &str| sandbox.json(&format!("run wind.toml {QUIET} run.steps=70000 {rest}"));
    let (summary, learned) = (run("--out run"), model(&sandbox, "run"));
    assert!(
        number(&summary["training"]["score"]) > 0.9 && number(&summary["edge_f1"]) > 0.9,
        "{summary}"
    );
    let changes = learned["changes"].as_array().unwrap();
    assert!(changes.len() >= 10 && changes.iter().all(|own| number(&own["env_steps"]) > 30_000.0));
    let (before, now) = (sandbox.json("graph run/topology.toml"), edges(&learned));
    let reversed =
        edges(&before).into_iter().filter(|edge| edge[0].ends_with("emission")).filter(|edge| {
            let [from, to] = [
                edge[1].replace("pollution", "emission"),
                edge[0].replace("emission", "pollution"),
            ];
            now.contains(&[&from[..], &to[..]])
        });
    assert_eq!(reversed.count(), 24);

    assert_eq!(run("--nodes 2 --out nodes")["fingerprint"], summary["fingerprint"]);
    assert_eq!(model(&sandbox, "nodes"), learned);
}

#[test]
fn bad_sharing_and_changes_are_named_with_their_line() {
    let sandbox = Sandbox::new();
    for (lines, message) in [
        (
            "[sharing]\nexecution = ['city-0.polution']",
            "line 4: sharing.execution: no agent has a variable called `city-0.polution`; did you mean `city-0.pollution`?",
        ),
        ("[sharing]\nslots = 65", "line 4: sharing.slots: must be from 1 to 64"),
        ("[sharing]\nnever = 'city-0.pollution'", "line 4: sharing.never: invalid type"),
        (
            "[sharing]\nexecution = ['*.demand']\n[run]\nregions = 2",
            "line 6: run.regions: a world whose agents subscribe",
        ),
        ("[[changes]]\nat = 5\nvariable = 'wnid'\nvalue = 1", "line 5: changes[0].variable"),
        (
            "[[changes]]\nat = 5\nvariable = 'wind'\nvalue = 2",
            "line 6: changes[0].value: wind takes whole numbers from 0 to 1, not 2",
        ),
        (
            "[[changes]]\nat = 5\nvariable = 'wind'\n[[changes]]\nat = 9",
            "line 6: changes[1]: `variable` is missing",
        ),
        ("[model]\nrows = 5", "line 4: model.rows: must be"),
    ] {
        sandbox.write("bad.toml", &format!("[env]\nname = 'pollution'\n{lines}\n"));
        sandbox.refuses("run bad.toml", message);
    }
}
