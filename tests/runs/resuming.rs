//! Checkpoints, and what `resume` makes of them.

use std::{fs, path::PathBuf};

use crate::{
    process::{scrape, wait_for},
    support::{LONG, Sandbox, number},
};

const SHORT: &str = "pollution env.agents=4 run.steps=4096 eval.points=2 eval.episodes=4";

fn checkpoints(sandbox: &Sandbox, out: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(sandbox.path(out).join("checkpoints")).unwrap();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

#[test]
fn a_signal_saves_first_and_a_damaged_checkpoint_gives_way_to_the_one_before() {
    let sandbox = Sandbox::new();
    for (line, signal, code) in [
        (format!("run {LONG} --out run"), "INT", 130),
        ("resume run --nodes 2".into(), "TERM", 143),
    ] {
        let mut run = sandbox.start(&line);
        sandbox.let_run("run", 4);
        run.signal(signal);
        assert_eq!(run.exit_code(), Some(code));
        let reached: u64 =
            sandbox.rows("run/progress.csv").last().unwrap()["env_steps"].parse().unwrap();
        assert!(
            checkpoints(&sandbox, "run").last().unwrap().ends_with(format!("{reached:012}.ckpt"))
        );
        assert!(run.log().contains("`macm resume run` goes on from step"));
    }
    sandbox.refuses("eval run", "did not finish");
    let [older, newest] = &checkpoints(&sandbox, "run")[..] else { panic!("not two checkpoints") };
    let (sound, mut flipped) = (fs::read(older).unwrap(), fs::read(newest).unwrap());
    flipped[sound.len() / 2] ^= 1;
    fs::write(newest, flipped).unwrap();
    fs::write(older, &sound[..sound.len() - 1]).unwrap();
    sandbox.refuses("resume run", "is damaged, and there is no sound checkpoint before it");
    fs::write(older, sound).unwrap();
    // As a crash would leave it.
    sandbox.write("run/progress.csv", &(sandbox.read("run/progress.csv") + "12"));
    let mut run = sandbox.start("resume run");
    run.says("is damaged, so the one before it is used");
    assert_eq!(number(&run.result()["resumes"]), 2.0);
    sandbox.is_undisturbed("run");
}

#[test]
fn a_finished_run_is_extended_and_its_results_are_kept() {
    let sandbox = Sandbox::new();
    // Without schedules, a longer run starts as a shorter one does.
    let line = format!(
        "run {SHORT} learner.anneal_learning_rate=false learner.entropy=0 learner.barrier=0"
    );
    let short = sandbox.json(&format!("{line} --out run"));
    assert_eq!(sandbox.json("resume run"), short);
    sandbox.refuses("resume run run.steps=2000", "has already taken 4,096 steps");
    sandbox.refuses(
        "resume run learner.clip=0.1",
        "--set learner.clip: a run that has begun can change only",
    );
    sandbox.refuses("resume nowhere", "is not a run directory");

    let long = sandbox.json("resume run run.steps=8192 --nodes 2");
    assert_eq!(long["fingerprint"], sandbox.json(&format!("{line} run.steps=8192"))["fingerprint"]);
    assert_eq!((&long["name"], &long["replanned_at"]), (&short["name"], &[4096].into()));
    assert_eq!(
        sandbox.steps("run/progress.csv"),
        (1..=16).map(|row| 512 * row).collect::<Vec<_>>()
    );
    assert_eq!(sandbox.steps("run/eval.csv"), [2048, 4096, 8192]);
    assert_eq!(sandbox.json("eval run/earlier/4096"), short["test"]);
    assert_eq!(sandbox.json("eval run"), long["test"]);
}

#[test]
fn a_run_killed_after_its_last_checkpoint_only_writes_its_results() {
    let sandbox = Sandbox::new();
    let whole = sandbox.json(&format!("run {SHORT} --out run"));
    let tables = || [sandbox.read("run/progress.csv"), sandbox.read("run/eval.csv")];
    let before = tables();
    fs::remove_file(sandbox.path("run/summary.json")).unwrap();
    let topology = sandbox.read("run/topology.toml");
    sandbox.write("run/topology.toml", &topology.replace("seed = 0", "seed = 1"));
    sandbox.refuses("resume run", "run.seed has been changed since");
    sandbox.write("run/topology.toml", &topology);
    let again = sandbox.json("resume run");
    assert!(
        ["fingerprint", "test", "training", "edge_f1"].iter().all(|key| again[key] == whole[key])
    );
    assert_eq!(tables(), before);
}

#[test]
fn the_resume_flag_goes_on_with_an_unfinished_run_or_starts_a_new_one() {
    let sandbox = Sandbox::new();
    let directory =
        |more: &str| sandbox.json(&format!("run {SHORT} --resume {more}"))["directory"].clone();
    assert_eq!(directory(""), "runs/pollution-1");
    assert_eq!(directory(""), "runs/pollution-2");
    fs::remove_file(sandbox.path("runs/pollution-1/summary.json")).unwrap();
    assert_eq!(directory("--seed 1"), "runs/pollution-3");
    assert_eq!(directory("run.steps=512"), "runs/pollution-4");
    assert_eq!(directory("run.regions=2"), "runs/pollution-1");
    sandbox.refuses(
        &format!("run {SHORT} --resume --out runs/pollution-3"),
        "holds a run with another run.seed",
    );
}

#[test]
fn a_monitor_shows_finished_running_and_killed_runs() {
    let sandbox = Sandbox::new();
    let finished = sandbox.json(&format!("run {SHORT} --out runs/group/done"));
    let run = sandbox.start("run pollution run.steps=1e9 --threads 1 --out runs/going");
    let mut monitor = sandbox.start("monitor --metrics 0");
    let address = monitor.address();
    let page_with =
        |text: &str| wait_for(text, || scrape(&address).filter(|page| page.contains(text)));
    page_with("macm_run_state{run=\"going\"} 1");
    drop(run);
    let page = page_with("macm_run_state{run=\"going\"} 3");
    assert!(page.contains("macm_run_state{run=\"group/done\"} 5"));
    assert!(page.contains(&format!(
        "macm_test_return{{run=\"group/done\"}} {}",
        number(&finished["final_return"])
    )));
    let graph: macm::causal::Graph =
        serde_json::from_str(&sandbox.read("runs/group/done/influence.json")).unwrap();
    let edge = &graph.edges[0];
    assert!(page.contains(&format!(
        "macm_influence{{run=\"group/done\",from=\"{}\",to=\"{}\"}} {}",
        edge.from,
        edge.to,
        edge.weight.unwrap()
    )));
}

/// A copy, since resuming writes.
fn stored(sandbox: &Sandbox, name: &str) {
    let from = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(name);
    for file in walkdir::WalkDir::new(&from)
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file())
    {
        let to = sandbox.path(name).join(file.path().strip_prefix(&from).unwrap());
        fs::create_dir_all(to.parent().unwrap()).and_then(|()| fs::copy(file.path(), to)).unwrap();
    }
}

#[test]
fn stored_runs_of_released_formats_open() {
    let sandbox = Sandbox::new();
    stored(&sandbox, "format-1");
    let recorded: serde_json::Value =
        serde_json::from_str(&sandbox.read("format-1/summary.json")).unwrap();
    let printed = sandbox.json("resume format-1");
    for key in ["/test/interval", "/test/exact_return", "/test/baselines/0/team_lead_interval"] {
        assert_eq!(printed.pointer(key), recorded.pointer(key));
    }
    assert_eq!(
        sandbox.json("report format-1")["tasks"][0]["learners"][0]["iqm"],
        recorded["final_return"]
    );
    sandbox.refuses("resume format-1 run.steps=1e6", "has no checkpoint, so it cannot be extended");

    // Its last checkpoint holds the team of its summary, and it can be trained on.
    stored(&sandbox, "checkpoint-1");
    let recorded: serde_json::Value =
        serde_json::from_str(&sandbox.read("checkpoint-1/summary.json")).unwrap();
    fs::remove_file(sandbox.path("checkpoint-1/summary.json")).unwrap();
    let again = sandbox.json("resume checkpoint-1");
    assert_eq!(
        (&again["fingerprint"], &again["edges"]),
        (&recorded["fingerprint"], &recorded["edges"])
    );
    let longer = sandbox.json("resume checkpoint-1 run.steps=20480");
    assert!(number(&longer["training"]["score"]) > number(&recorded["training"]["score"]));

    // This one also has journals, mechanisms, subscriptions and a split reward.
    stored(&sandbox, "model-1");
    let [recorded, model]: [serde_json::Value; 2] = ["summary", "model"]
        .map(|name| serde_json::from_str(&sandbox.read(&format!("model-1/{name}.json"))).unwrap());
    assert_eq!(sandbox.json("eval model-1")["mean_return"], recorded["final_return"]);
    assert_eq!(sandbox.json("graph model-1")["edges"], model["edges"]);
    let answer = sandbox.json("effect model-1 --do=city-0.action=1 --outcome city-0.emission");
    assert!((number(&answer["estimate"]) - 1.0).abs() < 1e-3, "{answer}");
    sandbox.json("resume model-1 run.steps=640");
}

#[test]
fn memories_are_kept_when_the_world_is_divided_afresh() {
    let sandbox = Sandbox::new();
    let go_on = |out: &str, layout: &str| {
        let settings =
            "learner.memory=3 env.rows=4 run.replicas=4 eval.episodes=2 eval.baselines=false";
        sandbox.json(&format!("run traffic {settings} run.steps=384 --out {out}"));
        sandbox.json(&format!("resume {out} run.steps=768 {layout}"))["fingerprint"].clone()
    };
    assert_eq!(go_on("whole", ""), go_on("cut", "run.regions=2 run.shards=2"));
}

#[test]
fn a_run_from_a_packed_file_can_be_tested_again() {
    let sandbox = Sandbox::new();
    let file = std::fs::File::create(sandbox.path("own.dpomdp.gz")).unwrap();
    let mut packer = flate2::write::GzEncoder::new(file, flate2::Compression::fast());
    std::io::Write::write_all(&mut packer, include_bytes!("../../topologies/handover.dpomdp"))
        .unwrap();
    packer.finish().unwrap();
    let summary = sandbox.json("run dpomdp env.path=own.dpomdp.gz run.steps=512 --out out");
    assert_eq!(sandbox.json("eval out")["mean_return"], summary["final_return"]);
}
