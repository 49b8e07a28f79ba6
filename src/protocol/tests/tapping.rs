//! Listens to every message of a run, in a world whose values can be told by their bytes.

use std::collections::{BTreeSet, HashMap};

use macm_causal::Status;
use macm_envs::{
    ActionSpace, Domain, Ending, Mechanisms, Node, Problem, Reward, Sharing, Simulated, Spec, Step,
};

use super::*;

const AGENTS: usize = 8;
const VARIABLES: [(&str, Sharing); 4] = [
    ("secret", Sharing::Private),
    ("public", Sharing::Shared),
    ("offer", Sharing::Offered),
    ("mood", Sharing::Shared),
];
const WIDTH: usize = VARIABLES.len();
const MOOD: usize = 3;

/// Each variable but the mood is one of two numbers that nothing else is.
fn mark(column: usize, is_high: bool) -> f32 {
    0.123 + 0.0017 * column as f32 + f32::from(is_high) * 1.7
}

/// A mood is the sum of the next agent's secret and public variables. A reward goes by the next one's offer.
struct Ring(Spec);

impl Problem for Ring {
    fn spec(&self) -> &Spec {
        &self.0
    }
}

impl Mechanisms for Ring {
    fn reset(&self, values: &mut [f32], key: Key) {
        let mut stream = key.stream();
        for (column, value) in values.iter_mut().enumerate().filter(|own| own.0 % WIDTH != MOOD) {
            *value = mark(column, stream.chance(0.5));
        }
    }

    fn advance(&self, step: &mut Step<'_>) {
        for agent in 0..AGENTS {
            let next = &step.values[(agent + 1) % AGENTS * WIDTH..];
            let (mood, reward) = (next[0] + next[1] + 5.0, step.actions[agent] * (next[2] - 1.0));
            (step.values[agent * WIDTH + MOOD], step.rewards[agent]) = (mood, reward);
        }
        self.reset(step.values, step.key);
    }
}

/// A variable's name, who got values of it without being its owner, and in which kind of message.
type Find = (&'static str, &'static str, &'static str);

fn role(address: Address) -> &'static str {
    match address {
        Address::Agent(_) => "agent",
        Address::Merger(_) | Address::Modeller | Address::Splitter => "merger",
        Address::Shard(_) => "shard",
        _ => "coordinator",
    }
}

/// What was found in messages, the kinds of those between agents and to mergers, and the outcome.
fn tap(overrides: &str) -> (BTreeSet<Find>, BTreeSet<&'static str>, Trained) {
    let mut spec = Spec::new(Reward::PerAgent, 16, Ending::Truncated);
    for agent in 0..AGENTS {
        spec.add_agent(format!("a{agent}"), ActionSpace::Discrete(2));
        VARIABLES.into_iter().for_each(|(name, sharing)| {
            _ = spec.add_observed(agent, name, sharing, Domain::SCALAR)
        });
    }
    let (mut registry, world) = (Registry::default(), Simulated::environment(Ring(spec)));
    registry.worlds.register("ring", move |_| Ok(world.clone()));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        "env.name = 'ring'\nrun.steps = 2048\neval = { episodes = 2, points = 1 }",
    )
    .unwrap();
    let overrides: Vec<String> = overrides.split_whitespace().map(String::from).collect();
    let plan = Plan::new(Topology::load(file.path(), &overrides, &registry).unwrap()).unwrap();
    let mut cluster = staffed(&Arc::new(plan), &[1, 1]);
    cluster.tap = Some(Vec::new());
    let trained = cluster.run_in_order().unwrap().unwrap();

    let columns = (0..AGENTS * WIDTH).filter(|column| column % WIDTH != MOOD);
    let marks: HashMap<[u8; 4], usize> = columns
        .flat_map(|own| [false, true].map(|is_high| (mark(own, is_high).to_le_bytes(), own)))
        .collect();
    let (mut finds, mut kinds) = (BTreeSet::new(), BTreeSet::new());
    for (&(from, kind, to), bytes) in cluster.trace.iter().zip(cluster.tap.iter().flatten()) {
        if role(to) == "merger" || [role(from), role(to)] == ["agent"; 2] {
            kinds.insert(kind);
        }
        let mut counts = [0; AGENTS * WIDTH];
        bytes.windows(4).filter_map(|own| marks.get(own)).for_each(|&column| counts[column] += 1);
        // Once or twice can be chance. A checkpoint holds everything, and goes to no agent or merger.
        let found =
            (0..counts.len()).filter(|&own| counts[own] > 2 && to != Address::Agent(own / WIDTH));
        let found =
            found.filter(|_| role(to) != "coordinator" || !["Saved", "Snapshot"].contains(&kind));
        finds.extend(found.map(|column| (VARIABLES[column % WIDTH].0, role(to), kind)));
    }
    (finds, kinds, trained)
}

#[test]
fn messages_hold_only_shared_variables_and_the_declared_signals() {
    let shared = [
        ("offer", "agent", "Experience"),
        ("offer", "agent", "Shared"),
        ("public", "agent", "Shared"),
    ];
    let declared = ["Collect", "Findings", "Save", "Shared", "Signals", "Survey"];
    let (finds, kinds, _) = tap("");
    assert_eq!((finds, kinds), (shared.into(), declared.into()));
    let (finds, kinds, _) = tap("env.reward=team");
    assert_eq!(finds, shared.into());
    assert_eq!(&kinds - &declared.into(), ["Equations", "Gradients"].into());

    assert_eq!(tap("sharing.never=['*.offer','*.public']").0, [].into());
    assert!(tap("sharing.training=['*.secret']").0.contains(&("secret", "agent", "Shared")));
}

#[test]
fn a_private_cause_leaves_an_edge_undetermined_until_it_may_be_shared() {
    let [secret, public, mood] = [WIDTH, WIDTH + 1, MOOD].map(Node::Variable);
    let causes = |trained: &Trained| {
        let into = trained.knowledge.merged.edges.iter().filter(|edge| edge.0.to == mood);
        into.map(|edge| (edge.0.from, edge.1 == Status::Settled)).collect::<BTreeSet<_>>()
    };
    let (_, _, hidden) = tap("");
    assert_eq!(causes(&hidden), [(secret, false), (public, false)].into());
    let requests = &hidden.knowledge.merged.requests;
    assert_eq!((requests.len(), requests[0].agent, requests[0].node), (AGENTS, 0, secret));

    let (_, _, open) = tap("sharing.training=['*.secret']");
    assert_eq!(causes(&open), [(secret, true), (public, true)].into());
    assert!(open.knowledge.merged.requests.is_empty());
    // Its reward depends on the next one's offer, and on no other.
    let heard = open.knowledge.ears[0].subscriptions[..4].iter().flatten().map(|own| own.variable);
    assert_eq!(Vec::from_iter(heard), [WIDTH + 2]);
}
