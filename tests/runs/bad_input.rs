//! Bad input is refused with its place and cause, before anything is written.

use crate::support::{Sandbox, TOPOLOGIES};

#[test]
fn a_fault_in_a_topology_is_named_with_its_line() {
    let sandbox = Sandbox::new();
    for (lines, message) in [
        ("agnets = 4", "bad.toml, line 3: env.agnets: unknown key; did you mean `agents`?"),
        ("rewrad = 'team'", "line 3: env.rewrad: unknown key; did you mean `reward`?"),
        ("Agents = 4", "did you mean `agents`?"),
        (
            "variant = 'Commons'",
            "line 3: env.variant: unknown value `Commons`; did you mean `commons`?",
        ),
        (
            "agents = 'four'",
            "line 3: env.agents: invalid type: string \"four\", expected a whole number",
        ),
        ("agents = -4", "line 3: env.agents: invalid value"),
        ("agents = 1", "line 3: env.agents: must be from 2 to"),
        ("noise = nan", "line 3: env.noise: must be from 0.0 to 1000.0, not NaN"),
        ("agents = ", "bad.toml, line 3: "),
        ("[lerner]", "line 3: lerner: unknown key; did you mean `learner`?"),
        (
            "[learner]\ncredti = 'team'",
            "line 4: learner.credti: unknown key; did you mean `credit`?",
        ),
        (
            "[learner]\ncredit = 'casual'",
            "line 4: learner.credit: unknown value `casual`; did you mean `causal`?",
        ),
        (
            "[learner]\nalgorithm = 'PPO'",
            "line 4: learner.algorithm: unknown value `PPO`; did you mean `ppo`?",
        ),
        ("[learner]\nhidden = [8, 'x']", "line 4: learner.hidden[1]: invalid type"),
        ("[learner]\nhidden = []", "line 4: learner.hidden: must list"),
        (
            "[learner]\nalgorithm = 'q-learning'\ncredit = 'causal'",
            "line 5: learner.credit: must be `local`",
        ),
        ("[run]\nstep = 5", "line 4: run.step: unknown key; did you mean `steps`?"),
        ("[run]\nsteps = 0.5", "line 4: run.steps: must be a positive whole number"),
        ("[run]\nsteps = 1e300", "line 4: run.steps: must be a positive whole number up to 1e15"),
        ("[run]\nrollout = 0", "line 4: run.rollout: must be at least 1"),
        (
            "reward = 'team'\n[run]\nregions = 2",
            "line 5: run.regions: this world, with this reward, cannot be cut",
        ),
        (
            "[groups.a]\nagents = ['cty-1']",
            "line 4: groups.a.agents: no agent is called `cty-1`; did you mean `city-1`?",
        ),
        (
            "[groups.a]\nagents = ['city-1']\n[groups.b]\nagents = ['*']",
            "line 6: groups.b.agents: city-1 is already",
        ),
    ] {
        sandbox.write("bad.toml", &format!("{}{lines}\n", sandbox.read("pollution")));
        sandbox.refuses("run bad.toml", message);
    }
    sandbox.write("bad.toml", "");
    sandbox.refuses("run bad.toml", "bad.toml: env: needs a `name`");
    sandbox.refuses("run bad.toml version=2", "reads version 1 of the format, not 2");
    sandbox.refuses("run missing.toml", "cannot read missing.toml");
    sandbox.refuses("run pollution run.sted=1", "--set run.sted: unknown key; did you mean");
    sandbox.refuses("run pollution --set steps", "expected KEY=VALUE");
    sandbox.refuses("run pollution --threads 0", "--threads: must be from 1");
    sandbox.refuses("eval nowhere", "cannot read nowhere");
    assert!(!sandbox.path("runs").exists());
}

#[test]
fn a_run_that_cannot_fit_in_memory_is_refused() {
    let sandbox = Sandbox::new();
    for (line, message) in [
        (
            "pollution env.agents=10000000000",
            "env.agents: 10000000000 agents would not fit in memory",
        ),
        ("traffic env.rows=100000 env.columns=100000", "would not fit in memory"),
        ("pollution run.replicas=1000000000000", "is for experience; lower run.replicas"),
        ("pollution run.replicas=9000000000000000000 run.rollout=9000000000000000000", "of memory"),
        ("pollution env.agents=5000 learner.hidden=[4096,4096,4096]", "is for parameters"),
        ("pollution env.agents=200000", "is for testing who affects whom"),
    ] {
        sandbox.refuses(&format!("run {line}"), message);
    }
    assert!(!sandbox.path("runs").exists());
}

#[test]
fn a_model_file_is_found_beside_its_topology_and_checked() {
    let sandbox = Sandbox::new();
    let model = std::fs::read_to_string(format!("{TOPOLOGIES}/handover.dpomdp")).unwrap();
    sandbox.write(
        "deep/topology.toml",
        "\u{feff}[env]\r\nname = 'dpomdp'\r\npath = 'model.dpomdp'\r\n",
    );
    sandbox.refuses("run deep/topology.toml", "line 3: env.path: cannot read deep");
    sandbox.write("deep/model.dpomdp", &model.replace("0.7 0.3", "0.7 0.4"));
    sandbox.refuses("run deep/topology.toml", "sum to 1.1, not 1");
    sandbox.refuses("run dpomdp", "env: `path` is missing");
    // A path on the command line is relative to where the user stands.
    sandbox.write("good.dpomdp", &format!("\u{feff}{model}"));
    sandbox.json("run deep/topology.toml env.path=good.dpomdp run.steps=1");
}
