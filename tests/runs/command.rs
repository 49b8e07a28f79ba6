//! What `run` and `eval` promise about their files and their results.

use std::{fs, net::TcpListener};

use serde_json::Value;

use crate::{
    process::{scrape, wait_for},
    support::{Sandbox, TOPOLOGIES, number},
};

const QUICK: &str = "run.steps=4000 eval.episodes=4 eval.points=2 eval.baselines=false";

#[test]
fn every_bundled_topology_runs_and_its_stored_team_tests_the_same() {
    let sandbox = Sandbox::new();
    let paths = fs::read_dir(TOPOLOGIES)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    // `tests/python` has the others.
    let is_built_in =
        |name: &String| !sandbox.read(&format!("{TOPOLOGIES}/{name}")).contains("pettingzoo");
    let names: Vec<String> =
        paths.filter(|name| name.ends_with(".toml")).filter(is_built_in).collect();
    assert!(names.len() >= 8);
    for name in names {
        let smaller = if name == "traffic-city.toml" { "env.rows=2" } else { "" };
        let summary =
            sandbox.json(&format!("run TOPOLOGIES/{name} --out {name} {QUICK} {smaller}"));
        assert_eq!(sandbox.json(&format!("eval {name}")), summary["test"], "{name}");
        // The resolved topology and the copied inputs are all that a repeat needs.
        let repeat = sandbox.json(&format!("run {name}/topology.toml --out {name}-again"));
        assert_eq!(repeat["fingerprint"], summary["fingerprint"], "{name}");
        assert_eq!(
            sandbox.read(&format!("{name}-again/topology.toml")),
            sandbox.read(&format!("{name}/topology.toml"))
        );
    }
}

#[test]
fn a_run_directory_has_the_documented_files_and_columns() {
    let sandbox = Sandbox::new();
    let printed = sandbox.json("run pollution --out run env.agents=4 run.steps=1e4 eval.points=4");
    let summary: Value = serde_json::from_str(&sandbox.read("run/summary.json")).unwrap();
    assert_eq!(printed, summary);
    assert_eq!((number(&summary["env_steps"]), number(&summary["recoveries"])), (10_240.0, 0.0));

    let column = |file: &str, name: &str| -> Vec<f64> {
        sandbox.rows(file).iter().map(|row| row[name].parse().unwrap()).collect()
    };
    assert_eq!(
        column("run/progress.csv", "env_steps"),
        (1..=20).map(|row| f64::from(512 * row)).collect::<Vec<_>>()
    );
    assert_eq!(column("run/eval.csv", "env_steps"), [2560.0, 5120.0, 7680.0, 10_240.0]);
    assert!((column("run/eval.csv", "return")[3] - number(&summary["final_return"])).abs() < 1e-3);
    assert!(column("run/progress.csv", "wall_seconds").is_sorted());
    assert_eq!(sandbox.rows("run/progress.csv")[0]["greedy"], "0");
    assert_eq!(sandbox.rows("run/eval.csv")[0]["greedy"], "1");

    let report = sandbox.read("run/report.html");
    for name in
        ["return", "score", "pollution", "edge_f1", "entropy", "approx_kl", "explained_variance"]
    {
        assert_eq!(column("run/progress.csv", name).len(), 20);
        assert!(report.contains(&sandbox.read(&format!("run/plots/{name}.svg"))), "{name}");
    }
    assert!(report.contains(&sandbox.read("run/plots/influence.svg")));
    assert!(!report.contains("src=") && !report.contains("href="));
    let graph: macm::causal::Graph =
        serde_json::from_str(&sandbox.read("run/influence.json")).unwrap();
    assert_eq!(graph.nodes, ["city-0", "city-1", "city-2", "city-3"]);
    assert!(graph.edges.len() >= 8 && graph.edges.len() as f64 == number(&summary["edges"]));
}

#[test]
fn one_seed_gives_one_fingerprint_on_any_threads_shards_and_regions() {
    let sandbox = Sandbox::new();
    for (topology, cut) in [
        ("TOPOLOGIES/spread.toml run.steps=20000", "run.shards=5"),
        ("pollution env.agents=70 run.steps=4000", "run.shards=3 run.regions=2"),
        (
            "traffic env.columns=3 learner.parameters=shared run.replicas=70 run.steps=9000",
            "run.regions=4",
        ),
        ("sysadmin learner.algorithm=q-learning run.steps=4000", "run.regions=2"),
    ] {
        let run = |more: &str| {
            let summary = sandbox.json(&format!(
                "run {topology} eval.episodes=4 eval.points=1 eval.baselines=false {more}"
            ));
            (summary["fingerprint"].clone(), summary["final_return"].clone())
        };
        let expected = run("--threads 1");
        for more in ["--threads 2", "--threads 8", cut] {
            assert_eq!(run(more), expected, "{topology} {more}");
        }
        assert_ne!(run("--seed 1").0, expected.0);
    }
}

#[test]
fn returns_count_once_however_the_world_is_cut_or_rewarded() {
    let sandbox = Sandbox::new();
    // Nothing is learned in the first two rollouts, so all three runs play the same steps.
    let returns = |out: &str, more: &str| -> Vec<f64> {
        sandbox
            .json(&format!("run traffic --out {out} {QUICK} run.steps=1024 env.horizon=50 {more}"));
        sandbox
            .rows(&format!("{out}/progress.csv"))
            .iter()
            .map(|row| row["return"].parse().unwrap())
            .collect()
    };
    let whole = returns("whole", "");
    assert_eq!(returns("cut", "run.regions=3 run.shards=2"), whole);
    assert_eq!(returns("team", "env.reward=team"), whole);
}

#[test]
fn an_existing_run_is_never_overwritten() {
    let sandbox = Sandbox::new();
    let run = format!("run traffic {QUICK}");
    assert_ne!(sandbox.json(&run)["directory"], sandbox.json(&run)["directory"]);
    let before = sandbox.read("runs/traffic-1/summary.json");
    sandbox.refuses(&format!("{run} --out runs/traffic-1 --seed 5"), "already exists");
    sandbox.refuses(&format!("{run} --out traffic"), "cannot use traffic as the run directory");
    assert_eq!(sandbox.read("runs/traffic-1/summary.json"), before);
}

#[test]
fn eval_takes_overrides_that_fit_the_stored_team() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("run traffic --out shared {QUICK} learner.parameters=shared"));
    let delay =
        |more: &str| number(&sandbox.json(&format!("eval shared --episodes 8 {more}"))["delay"]);
    assert!(delay("env.east_west_demand=1.5") > delay("") && delay("env.rows=3") > 0.0);
    assert_eq!(sandbox.json("eval shared eval.actions=sampled")["actions"], "sampled");
    sandbox.refuses("eval shared env.travel_steps=4", "the policy of team does not fit");
    sandbox.refuses("eval shared learner.parameters=private", "holds no policy for signal-0-0");
    fs::write(sandbox.path("shared/policies/part-0.safetensors"), "damaged").unwrap();
    sandbox.refuses("eval shared", "part-0.safetensors");
}

#[test]
fn groups_have_their_own_learners_and_inherit_the_rest() {
    let sandbox = Sandbox::new();
    let groups = "[learner]\nhidden = [8]\n[groups.north]\nagents = ['signal-0-*']\nlearner.parameters = 'shared'\n";
    sandbox.write("groups.toml", &(sandbox.read("traffic") + groups));
    sandbox.json(&format!("run groups.toml --out run {QUICK}"));
    let bytes = fs::read(sandbox.path("run/policies/part-0.safetensors")).unwrap();
    let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    let mut owners: Vec<&str> =
        tensors.names().iter().filter_map(|name| name.strip_suffix("/policy.1.weight")).collect();
    owners.sort_unstable();
    assert_eq!(owners, ["north", "signal-1-0", "signal-1-1"]);
    assert_eq!(tensors.tensor("north/policy.1.weight").unwrap().shape(), [2, 8]);
}

#[test]
fn metrics_are_served_while_a_run_goes_on() {
    let sandbox = Sandbox::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command =
        sandbox.command(&format!("run pollution run.steps=1e8 --threads 1 --metrics {port} --out"));
    command.arg("my run");
    let _run = sandbox.spawn(command);
    let has_score = |page: &String| page.contains("macm_progress{run=\"my run\",column=\"score\"}");
    let page = wait_for("metrics", || scrape(&format!("127.0.0.1:{port}")).filter(has_score));
    let second = sandbox.output(&format!("run pollution run.steps=1 --metrics {port}"));
    assert!(
        page.contains("macm_agents{run=\"my run\"} 16")
            && page.contains("macm_env_steps_total{run=\"my run\"}")
    );
    assert!(String::from_utf8_lossy(&second.stderr).contains("cannot serve metrics"));
}

#[test]
fn a_run_stored_in_format_1_opens() {
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/format-1");
    let recorded: Value =
        serde_json::from_str(&fs::read_to_string(format!("{stored}/summary.json")).unwrap())
            .unwrap();
    let test = macm::evaluate(stored.as_ref(), &[], None, &macm::Registry::default()).unwrap();
    assert!((test.exact_return.unwrap() - number(&recorded["test"]["exact_return"])).abs() < 1e-9);
}
