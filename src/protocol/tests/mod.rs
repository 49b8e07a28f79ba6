//! The protocol's promises, under orders of delivery and faults that real runs rarely show.

mod cluster;
mod tapping;

use macm_envs::Key;

use self::cluster::Cluster;
use super::*;
use crate::{Registry, Topology};

fn plan(overrides: &str) -> Arc<Plan> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/topologies/pollution.toml");
    let common = "env.agents=5 env.horizon=9 run.replicas=6 run.rollout=7 run.steps=250 \
                  eval.episodes=2 eval.points=2 eval.baselines=false learner.hidden=[4] learner.epochs=1";
    let common = common
        .split_whitespace()
        .filter(|key| !(overrides.contains("learner.algorithm=q") && key.starts_with("learner")));
    let overrides: Vec<String> =
        common.chain(overrides.split_whitespace()).map(String::from).collect();
    Arc::new(
        Plan::new(Topology::load(path.as_ref(), &overrides, &Registry::default()).unwrap())
            .unwrap(),
    )
}

fn alone(overrides: &str) -> (Cluster, Trained) {
    let mut cluster = Cluster::new(&plan(overrides), Staffing::Alone, None);
    let trained = cluster.run_in_order().unwrap().unwrap();
    (cluster, trained)
}

/// A cluster with a worker of so many threads for each of `threads`.
fn staffed(plan: &Arc<Plan>, threads: &[usize]) -> Cluster {
    let mut cluster = Cluster::new(plan, Staffing::Workers(threads.len()), None);
    threads
        .iter()
        .enumerate()
        .for_each(|(number, &threads)| cluster.join(&format!("w{number}"), threads));
    cluster
}

fn advance_until(cluster: &mut Cluster, is_there: impl Fn(&Cluster) -> bool) {
    while !is_there(cluster) && cluster.end.is_none() {
        cluster.advance(|_| 0);
    }
}

#[test]
fn an_iteration_has_the_documented_messages() {
    use Address::*;
    let expected = [
        (Leader, "Start", Coordinator),
        (Coordinator, "Start", Agent(0)),
        (Coordinator, "Collect", Shard(0)),
        (Agent(0), "Policy", Shard(0)),
        (Shard(0), "Experience", Agent(0)),
        (Shard(0), "Collected", Coordinator),
        (Agent(0), "Policy", Shard(0)),
        (Agent(0), "Learned", Coordinator),
        (Coordinator, "Event", Leader),
        (Coordinator, "Share", Agent(0)),
        (Agent(0), "Policy", Coordinator),
        (Coordinator, "Event", Leader),
        (Coordinator, "Save", Coordinator),
        (Coordinator, "Save", Shard(0)),
        (Coordinator, "Save", Agent(0)),
        (Coordinator, "Saved", Coordinator),
        (Shard(0), "Saved", Coordinator),
        (Agent(0), "Saved", Coordinator),
        (Coordinator, "Snapshot", Leader),
        (Coordinator, "Finished", Leader),
    ];
    assert_eq!(alone("env.agents=1 env.variant=none run.steps=1 model.rows=0").0.trace, expected);
}

#[test]
fn a_learner_that_updates_every_step_sends_no_message_per_step() {
    let messages = |rollout: usize| {
        alone(&format!(
            "learner.algorithm=q-learning learner.credit=local run.steps=1 run.rollout={rollout}"
        ))
        .0
        .trace
        .len()
    };
    assert_eq!(messages(2), messages(200));
}

#[test]
fn two_hundred_schedules_of_faults_end_as_the_undisturbed_run() {
    let mixed = "groups.tables.agents=['city-0','city-1'] groups.tables.learner.algorithm=q-learning groups.tables.learner.parameters=shared";
    for (learner, layout) in [
        // Enough agents that the regions and the mergers follow the nodes.
        ("env.agents=97 run.steps=170", ""),
        (
            "env.agents=19 learner.parameters=shared learner.credit=team",
            "run.shards=3 run.regions=2",
        ),
        // With a split reward, subscriptions, and a round of the merger that sends variables.
        ("env.reward=team env.agents=8 env.variant=sensitive", "placement.w0=['shard-1','city-4']"),
        ("learner.algorithm=q-learning learner.credit=local", "run.regions=3"),
        (mixed, "run.regions=2 placement.coordinator=['merger']"),
    ] {
        let (calm, expected) = alone(learner);
        let plan = plan(&format!("{learner} {layout} run.snapshot_seconds=0.2"));
        // A few faults in each schedule, however long the run is.
        let odds = 2.0 / calm.trace.len() as f32;
        let (mut faults, mut stale, mut epochs) = (0, 0, 0);
        for seed in 0..40 {
            let (mut stream, mut budget) = (Key::new(seed).stream(), [2; 5]);
            let mut cluster = staffed(&plan, &[1, 2, 1][..1 + stream.below(3)]);
            while cluster.end.is_none() {
                let (workers, kind) = (cluster.workers(), stream.below(budget.len()));
                let victim = workers.get(stream.below(workers.len().max(1))).copied();
                let is_due = stream.chance(odds) && budget[kind] > 0;
                budget[kind] -= usize::from(is_due);
                match victim {
                    None => cluster.join(&format!("spare{}", stream.below(1 << 20)), 1),
                    Some(node) if is_due && !cluster.layouts().is_empty() => match kind {
                        0 => cluster.panic(if stream.chance(0.2) { LEADER } else { node }),
                        1 => cluster.kill(node, &mut stream),
                        2 => cluster.join(&format!("new{}", budget[kind]), 1 + stream.below(2)),
                        3 => cluster.tell_leader(node, Input::Leaving(node)),
                        _ => {
                            cluster.lose_mail(node, &mut stream);
                            cluster.report(node, Report::CutOff(LEADER));
                        }
                    },
                    Some(_) => {}
                }
                // The oldest packets are the least likely, so some come very late.
                cluster.advance(|count| stream.below(count).max(stream.below(count)));
            }
            let found = cluster.end.take().unwrap().unwrap().unwrap();
            assert!(
                found.policies == expected.policies
                    && found.graph == expected.graph
                    && found.knowledge.merged == expected.knowledge.merged
                    && found.knowledge.ears == expected.knowledge.ears,
                "{learner}, seed {seed}"
            );
            assert_eq!(cluster.rows(), calm.rows(), "{learner}, seed {seed}");
            (faults, stale, epochs) = (
                faults + cluster.faults(),
                stale + cluster.stale,
                epochs + cluster.layouts().len(),
            );
        }
        assert!(
            faults >= 30 && stale >= 30 && epochs >= 80,
            "{learner}: {faults} faults, {stale} stale, {epochs} epochs"
        );
    }
}

#[test]
fn agents_and_their_merger_live_with_their_region_and_shares_follow_threads() {
    let mut cluster = staffed(&plan("env.agents=128 run.steps=1"), &[1, 3]);
    cluster.run_in_order().unwrap();
    let layout = cluster.layouts()[0];
    assert_eq!(
        (&layout.cut.regions[..], &layout.mergers[..]),
        (&[0..32, 32..128][..], &[0..32, 32..128][..])
    );
    for (from, kind, to) in &cluster.trace {
        let is_bulky = ["Experience", "Signals", "Credit"].contains(kind)
            || (*kind == "Policy" && *to != Address::Coordinator);
        assert!(
            !is_bulky || layout.home(*from) == layout.home(*to),
            "{kind} from {from:?} to {to:?}"
        );
    }
}

#[test]
fn a_world_that_cannot_be_cut_gets_a_replica_shard_on_each_node_and_pins_hold() {
    let mut cluster = staffed(
        &plan(
            "env.agents=128 env.reward=team run.steps=1 placement.w2=['city-1?'] placement.gone=['city-0']",
        ),
        &[1, 1, 1],
    );
    cluster.run_in_order().unwrap();
    let layout = cluster.layouts()[0];
    assert_eq!(layout.batches, [0..2, 2..4, 4..6]);
    assert_eq!([0, 1, 2].map(|shard| layout.home(Address::Shard(shard))), [1, 2, 3]);
    assert_eq!([0, 9, 10, 19, 20].map(|agent| layout.home(Address::Agent(agent))), [1, 1, 3, 3, 1]);
}

#[test]
fn nodes_come_and_go_at_a_snapshot_and_no_step_is_played_twice() {
    let mut cluster = staffed(&plan("run.steps=420"), &[1]);
    advance_until(&mut cluster, |cluster| cluster.rows().len() == 2);
    cluster.join("second", 1);
    advance_until(&mut cluster, |cluster| cluster.rows().len() == 7);
    cluster.tell_leader(1, Input::Leaving(1));
    cluster.run_in_order().unwrap();
    let hosts: Vec<usize> = cluster.layouts().iter().map(|layout| layout.hosts.len()).collect();
    assert_eq!((hosts, cluster.faults(), cluster.workers()), (vec![1, 2, 1], 0, vec![2]));
    assert_eq!(cluster.trace.iter().filter(|(_, kind, _)| *kind == "Event").count(), 12);
}

#[test]
fn a_stopped_run_goes_on_from_its_snapshot_on_other_nodes() {
    let (plan, (calm, expected)) = (plan("env.agents=70"), alone("env.agents=70"));
    let mut first = staffed(&plan, &[1, 1]);
    advance_until(&mut first, |cluster| cluster.rows().len() == 1);
    first.tell_leader(LEADER, Input::Stop);
    assert!(first.run_in_order().unwrap().is_none());
    let Some(News::Snapshot(snapshot)) = first.news.last() else { panic!("no snapshot came last") };
    let mut second = Cluster::new(&plan, Staffing::Alone, Some((**snapshot).clone()));
    assert!(second.run_in_order().unwrap().unwrap().policies == expected.policies);
    assert_eq!([first.rows(), second.rows()].concat(), calm.rows());
}

#[test]
fn a_node_that_keeps_dying_ends_the_run_but_many_that_die_together_do_not() {
    let (plan, mut stream) = (plan(""), Key::new(0).stream());
    let mut cluster = staffed(&plan, &[1]);
    for epoch in 1..=3 {
        advance_until(&mut cluster, |cluster| cluster.layouts().len() == epoch);
        cluster.kill(epoch as NodeId, &mut stream);
        cluster.join("w0", 1);
    }
    assert_eq!(
        cluster.run_in_order().err(),
        Some(Error::Failure("w0 was lost 3 times in a row: planned".into()))
    );

    let mut cluster = staffed(&plan, &[1; 30]);
    advance_until(&mut cluster, |cluster| cluster.rows().len() == 1);
    (2..=30).for_each(|node| cluster.kill(node, &mut stream));
    assert!(cluster.run_in_order().unwrap().unwrap().policies == alone("").1.policies);
    assert_eq!(cluster.faults(), 1);
}

#[test]
fn a_message_out_of_turn_is_an_error() {
    let (plan, own) =
        (plan(""), Member { id: LEADER, name: String::new(), threads: 1, address: None });
    let layout = Arc::new(Layout::new(&plan, vec![own.clone()], &own, None).unwrap());
    let assignment = Assignment { epoch: 1, layout, snapshot: None };
    for to in assignment.layout.residents(LEADER) {
        let envelope = Envelope { epoch: 1, to, message: Message::Credit(Vec::new()) };
        let error = Participant::new(&plan, &assignment, to).unwrap().receive(envelope).err();
        assert_eq!(error, Some(Error::Failure("a Credit message came out of turn".into())));
    }
}
