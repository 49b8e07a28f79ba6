//! Worlds from outside the crate: odd agents, crashes and bad numbers.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use macm::{
    Error, Registry, Result, RunOptions, Stop, Summary, Topology,
    envs::{
        ActionSpace, Batch, Domain, Ending, Environment, Frame, Key, Mechanisms, Problem, Reward,
        Sharing, Simulated, Spec, Step, World, conformance,
    },
};

use crate::support::Sandbox;

const NAME: &str = "<script>alert(1)</script>&\"/";

const CUE: usize = 0;
const PRESENT: usize = 1;
const MASK: std::ops::Range<usize> = 2..5;

/// The first agent earns 1 for repeating a cue, which its mask sometimes forbids, and it comes and
/// goes. The second sees nothing, pays the first 1 with its second action, and can end the episode
/// with its third. The optimum is ten steps of 1 + ½·⅔.
struct Odd {
    spec: Spec,
    /// Gives the first agent's reward from its true one.
    tamper: Box<dyn Fn(f32) -> f32 + Send + Sync>,
}

fn odd(tamper: impl Fn(f32) -> f32 + Send + Sync + 'static) -> Odd {
    let mut spec = Spec::new(Reward::PerAgent, 10, Ending::Terminated);
    spec.add_agent(NAME.into(), ActionSpace::Discrete(3));
    spec.add_agent("blind".into(), ActionSpace::Discrete(4));
    spec.add_observed(0, "cue", Sharing::Private, Domain::Discrete { levels: 3 });
    spec.agents[0].presence = Some(spec.add_variable(
        Some(0),
        "present",
        Sharing::Private,
        Domain::Discrete { levels: 2 },
    ));
    spec.agents[0].mask = Some(spec.add_variable(
        Some(0),
        "mask",
        Sharing::Private,
        Domain::Real { width: 3, scale: 1.0 },
    ));
    Odd { spec, tamper: Box::new(tamper) }
}

impl Problem for Odd {
    fn spec(&self) -> &Spec {
        &self.spec
    }
}

impl Mechanisms for Odd {
    fn reset(&self, values: &mut [f32], key: Key) {
        let mut stream = key.stream();
        (values[CUE], values[PRESENT]) = (stream.below(3) as f32, stream.below(2) as f32);
        values[MASK].fill(1.0);
        values[MASK][stream.below(3)] = 0.0;
    }

    fn advance(&self, step: &mut Step<'_>) {
        let is_present = step.values[PRESENT] == 1.0;
        assert!(
            !is_present || step.values[MASK][step.actions[0] as usize] == 1.0,
            "a forbidden action"
        );
        let earned = f32::from(is_present && step.actions[0] == step.values[CUE]);
        step.rewards[0] = (self.tamper)(earned + f32::from(step.actions[1] == 1.0));
        if step.actions[1] == 2.0 {
            *step.ending = Ending::Terminated;
        }
        self.reset(step.values, step.key);
    }
}

fn train(
    sandbox: &Sandbox,
    out: &str,
    world: Arc<dyn Environment>,
    overrides: &str,
) -> Result<Summary> {
    let mut registry = Registry::default();
    registry.worlds.register("odd", move |_| Ok(world.clone()));
    sandbox.write("odd.toml", "env.name = 'odd'\nrun.steps = 30_000\neval.points = 1\n");
    let overrides: Vec<String> = overrides.split_whitespace().map(String::from).collect();
    let topology = Topology::load(&sandbox.path("odd.toml"), &overrides, &registry)?;
    macm::run(topology, &RunOptions { out: Some(sandbox.path(out)), ..RunOptions::default() })
}

/// Panics at each of the given steps, counted over all replicas and attempts.
fn crashing(at: &'static [usize]) -> Arc<dyn Environment> {
    let calls = AtomicUsize::new(0);
    Simulated::environment(odd(move |reward| {
        assert!(!at.contains(&calls.fetch_add(1, Ordering::Relaxed)), "a planned crash");
        reward
    }))
}

#[test]
fn masked_absent_and_blind_agents_learn_and_their_names_stay_text() {
    let sandbox = Sandbox::new();
    assert_eq!(conformance::check(&*crashing(&[])), Ok(()));
    let summary = train(&sandbox, "ppo", crashing(&[]), "").unwrap();
    assert!((summary.final_return - 40.0 / 3.0).abs() < 0.3, "{}", summary.final_return);
    let report = sandbox.read("ppo/report.html");
    assert!(report.contains("&lt;script&gt;") && !report.contains("<script"));
    assert!(sandbox.read("ppo/influence.json").contains("\"from\": \"blind\""));

    let tabular = train(
        &sandbox,
        "q",
        crashing(&[]),
        "learner.algorithm=q-learning env.reward=team learner.gamma=0.5",
    );
    assert!((tabular.unwrap().final_return - 40.0 / 3.0).abs() < 0.3);
}

#[test]
fn a_run_that_crashes_ends_as_one_that_does_not() {
    let sandbox = Sandbox::new();
    let calm = train(&sandbox, "calm", crashing(&[]), "").unwrap();
    let without_time = |out: &str| {
        let mut rows = sandbox.rows(&format!("{out}/progress.csv"));
        rows.iter_mut().for_each(|row| _ = row.remove("wall_seconds"));
        rows
    };
    for (out, snapshots) in
        [("often", "run.snapshot_seconds=0"), ("never", "run.snapshot_seconds=1e6")]
    {
        let shaken = train(&sandbox, out, crashing(&[5, 3000, 9000, 25_000]), snapshots).unwrap();
        assert_eq!((shaken.recoveries, &shaken.fingerprint), (4, &calm.fingerprint));
        assert_eq!(without_time(out), without_time("calm"));
    }
}

#[test]
fn a_fault_that_repeats_or_a_nan_reward_ends_the_run_with_its_cause() {
    let sandbox = Sandbox::new();
    let failure = |out: &str, world| match train(&sandbox, out, world, "") {
        Err(Error::Failure(cause)) => cause,
        other => panic!("{other:?}"),
    };
    assert_eq!(
        failure("panic", crashing(&[0, 1, 2])),
        "shard 0 panicked 3 times in a row: a planned crash"
    );
    let nan = failure("nan", Simulated::environment(odd(|_| f32::NAN)));
    assert_eq!(nan, format!("shard 0: the world gave {NAME} a reward of NaN"));
    assert!(
        failure("huge", Simulated::environment(odd(|reward| reward * 1e38)))
            .contains("stopped being finite")
    );
}

#[test]
fn a_learner_refuses_actions_that_it_cannot_take() {
    let mut world = odd(|reward| reward);
    world.spec.agents[1].action = ActionSpace::Subset { items: 1, at_most: 1 };
    let error = train(&Sandbox::new(), "run", Simulated::environment(world), "").unwrap_err();
    assert!(error.to_string().contains("learner.algorithm: cannot choose subsets"), "{error}");
}

/// Offers only what a world in another process can: no snapshots, interventions or regions.
struct Outside<T>(T);

impl Environment for Outside<Arc<dyn Environment>> {
    fn problem(&self) -> &dyn Problem {
        self.0.problem()
    }

    fn open(&self, batch: Batch) -> Result<Box<dyn World>> {
        Ok(Box::new(Outside(self.0.open(batch)?)))
    }
}

impl World for Outside<Box<dyn World>> {
    fn frame(&self) -> &Frame {
        self.0.frame()
    }

    fn advance(&mut self, actions: &[f32]) -> Result<()> {
        self.0.advance(actions)
    }

    fn settle(&mut self) -> Result<()> {
        self.0.settle()
    }

    fn restart_ended(&mut self) -> Result<()> {
        self.0.restart_ended()
    }
}

#[test]
fn a_world_without_snapshots_conforms_and_its_learning_survives_a_crash() {
    assert_eq!(conformance::check(&Outside(crashing(&[]))), Ok(()));
    let world = Arc::new(Outside(crashing(&[29_000])));
    let summary = train(&Sandbox::new(), "run", world, "run.snapshot_seconds=0").unwrap();
    assert!(summary.recoveries == 1 && summary.final_return > 13.0, "{summary:?}");
}

/// Takes snapshots, but cannot adopt another batch's.
struct Rigid(Arc<dyn Environment>);

impl Environment for Rigid {
    fn problem(&self) -> &dyn Problem {
        self.0.problem()
    }

    fn open(&self, batch: Batch) -> Result<Box<dyn World>> {
        self.0.open(batch)
    }
}

#[test]
fn a_world_that_cannot_regroup_keeps_its_shards_when_it_is_resumed() {
    let (sandbox, stop, mut registry) = (Sandbox::new(), Stop::default(), Registry::default());
    let calm = train(&sandbox, "calm", crashing(&[]), "").unwrap();
    let (calls, trigger) = (AtomicUsize::new(0), stop.clone());
    let world = Simulated::environment(odd(move |reward| {
        if calls.fetch_add(1, Ordering::Relaxed) == 5000 {
            trigger.request();
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
        reward
    }));
    registry.worlds.register("odd", move |_| Ok(Arc::new(Rigid(world.clone()))));
    let topology =
        Topology::load(&sandbox.path("odd.toml"), &["run.shards=3".into()], &registry).unwrap();
    let stopped = macm::run(
        topology,
        &RunOptions { out: Some(sandbox.path("run")), stop, ..RunOptions::default() },
    );
    assert!(stopped.unwrap_err().to_string().contains("the run was stopped"));
    let resumed = macm::resume(
        &sandbox.path("run"),
        &["run.shards=2".into()],
        &RunOptions::default(),
        &registry,
    );
    assert_eq!(resumed.unwrap().fingerprint, calm.fingerprint);
}
