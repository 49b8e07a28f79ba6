//! Teams learn what they should. The margins are wide; `benches/` holds the measured claims.

use crate::support::{Sandbox, number};

const QUIET: &str = "eval.points=1 eval.baselines=false eval.episodes=8";

fn final_score(sandbox: &Sandbox, settings: &str) -> f64 {
    number(
        &sandbox.json(&format!("run pollution {QUIET} run.steps=30000 {settings}"))["training"]["score"],
    )
}

#[test]
fn causal_credit_finds_the_graph_and_the_optimum_that_local_credit_misses() {
    let sandbox = Sandbox::new();
    let summary = sandbox.json(&format!("run pollution {QUIET} run.steps=30000 env.agents=24"));
    assert!(
        number(&summary["training"]["score"]) > 0.95 && number(&summary["edge_f1"]) > 0.95,
        "{summary}"
    );
    assert!(final_score(&sandbox, "learner.credit=local") < 0.6);
    assert!(final_score(&sandbox, "learner.credit=oracle") > 0.95);
    assert!(final_score(&sandbox, "learner.credit=team env.agents=4") > 0.9);
}

#[test]
fn causal_credit_handles_signed_thin_and_absent_effects() {
    let sandbox = Sandbox::new();
    for variant in ["signed", "commons", "none"] {
        let score = final_score(&sandbox, &format!("env.agents=32 env.variant={variant}"));
        assert!(score > 0.9, "{variant}: {score}");
    }
}

#[test]
fn in_a_small_team_with_one_reward_causal_credit_is_team_credit() {
    let sandbox = Sandbox::new();
    let run = |credit: &str| {
        let settings =
            format!("env.agents=3 env.reward=team run.steps=30000 learner.credit={credit}");
        sandbox.json(&format!("run pollution {QUIET} {settings}"))
    };
    let causal = run("causal");
    assert_eq!(causal["fingerprint"], run("team")["fingerprint"]);
    assert!(number(&causal["training"]["score"]) > 0.5, "{causal}");
}

#[test]
fn q_learning_finds_the_optimum_in_a_world_cut_in_two() {
    let settings = "env.variant=none env.agents=2 run.regions=2 learner.algorithm=q-learning learner.gamma=0.5";
    let summary = Sandbox::new().json(&format!("run pollution {QUIET} run.steps=30000 {settings}"));
    assert_eq!(summary["test"]["score"], 1.0);
}

#[test]
fn the_main_job_beats_both_tuned_controllers() {
    let summary = Sandbox::new()
        .json("run TOPOLOGIES/traffic-grid.toml run.steps=200000 eval.points=1 eval.episodes=128");
    let baselines = summary["test"]["baselines"].as_array().unwrap();
    let names: Vec<_> =
        baselines.iter().map(|baseline| baseline["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["max-pressure", "fixed-time", "random"]);
    assert!(
        baselines.iter().all(|baseline| number(&baseline["team_lead_interval"][0]) > 0.0),
        "{summary}"
    );
}

#[test]
fn the_exact_return_of_a_learned_team_lies_in_its_sampled_interval() {
    let sandbox = Sandbox::new();
    sandbox.json("run TOPOLOGIES/dpomdp.toml --out run run.steps=20000");
    for actions in ["greedy", "sampled"] {
        let test = sandbox.json(&format!("eval run --episodes 50000 eval.actions={actions}"));
        let margin = number(&test["interval"][1]) - number(&test["mean_return"]);
        assert!(
            (number(&test["exact_return"]) - number(&test["mean_return"])).abs() < 2.0 * margin,
            "{test}"
        );
        assert!(number(&test["baselines"][0]["team_lead"]) > 1.0);
    }
}
