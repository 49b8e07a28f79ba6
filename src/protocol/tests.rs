//! The machines under a network that delivers in any order, with no actors or threads.

use std::collections::BTreeMap;

use macm_envs::{Key, codec};

use super::*;
use crate::{Registry, Topology, acting::Policies};

fn plan(overrides: &str) -> Arc<Plan> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/topologies/pollution.toml");
    let common = "env.agents=5 env.horizon=9 run.replicas=6 run.rollout=7 run.steps=250 eval.episodes=2 eval.points=2";
    let overrides: Vec<String> =
        common.split(' ').chain(overrides.split_whitespace()).map(String::from).collect();
    Arc::new(
        Plan::new(Topology::load(path.as_ref(), &overrides, &Registry::default()).unwrap(), 1)
            .unwrap(),
    )
}

struct Network {
    plan: Arc<Plan>,
    epoch: usize,
    machines: BTreeMap<Address, Participant>,
    /// Encoded, as they would be between nodes.
    in_flight: Vec<Vec<u8>>,
    snapshot: Option<Snapshot>,
    /// The sender, the kind and the receiver of each message.
    trace: Vec<(Address, &'static str, Address)>,
}

impl Network {
    fn new(plan: &Arc<Plan>) -> Self {
        let (machines, in_flight, trace) = Default::default();
        let mut network =
            Self { plan: plan.clone(), epoch: 0, machines, in_flight, snapshot: None, trace };
        network.begin_epoch();
        network
    }

    /// Rebuilds every machine. Messages of earlier epochs stay in flight.
    fn begin_epoch(&mut self) {
        self.epoch += 1;
        let build = |address| {
            (
                address,
                Participant::new(&self.plan, address, self.epoch, self.snapshot.as_ref()).unwrap(),
            )
        };
        self.machines = addresses(&self.plan).into_iter().map(build).collect();
        self.tell_coordinator(Message::Start);
    }

    fn send(&mut self, from: Address, envelope: &Envelope) {
        self.trace.push((from, envelope.message.kind(), envelope.to));
        self.in_flight.push(codec::encode(1, envelope).unwrap());
    }

    fn tell_coordinator(&mut self, message: Message) {
        self.send(
            Address::Supervisor,
            &Envelope { epoch: self.epoch, to: Address::Coordinator, message },
        );
    }

    /// Delivers the message at `index`, and returns the policies if it ends the run.
    fn deliver(&mut self, index: usize) -> Option<Policies> {
        let envelope: Envelope = codec::decode(1, &self.in_flight.remove(index)).unwrap();
        let to = envelope.to;
        match (self.machines.get_mut(&to), envelope) {
            (Some(machine), envelope) => {
                let mut answers = machine.receive(envelope).unwrap();
                answers.extend(machine.work().unwrap());
                answers.iter().for_each(|answer| self.send(to, answer));
            }
            (None, Envelope { epoch, .. }) if epoch != self.epoch => {}
            (None, Envelope { message: Message::Snapshot(snapshot), .. }) => {
                self.snapshot = Some(snapshot)
            }
            (None, Envelope { message: Message::Event(event), .. }) => {
                if let Event::Finished(trained) = *event {
                    return Some(trained.policies);
                }
            }
            (None, envelope) => panic!("the supervisor got {}", envelope.message.kind()),
        }
        None
    }

    fn run_in_order(&mut self) -> Policies {
        std::iter::repeat_with(|| self.deliver(0)).flatten().next().unwrap()
    }
}

#[test]
fn an_iteration_has_the_documented_messages() {
    use Address::*;
    let mut network = Network::new(&plan("env.agents=1 env.variant=none run.steps=1"));
    network.run_in_order();
    let expected = [
        (Supervisor, "Start", Coordinator),
        (Coordinator, "Start", Agent(0)),
        (Coordinator, "Collect", Shard(0)),
        (Agent(0), "Policy", Shard(0)),
        (Shard(0), "Experience", Agent(0)),
        (Shard(0), "Collected", Coordinator),
        (Agent(0), "Policy", Shard(0)),
        (Agent(0), "Learned", Coordinator),
        (Coordinator, "Event", Supervisor),
        (Coordinator, "Share", Agent(0)),
        (Agent(0), "Policy", Coordinator),
        (Coordinator, "Event", Supervisor),
        (Coordinator, "Event", Supervisor),
    ];
    assert_eq!(network.trace, expected);
}

#[test]
fn a_learner_that_updates_every_step_sends_no_message_per_step() {
    let messages = |rollout: usize| {
        let settings = format!(
            "learner.algorithm=q-learning learner.credit=local run.steps=1 run.rollout={rollout}"
        );
        let mut network = Network::new(&plan(&settings));
        network.run_in_order();
        network.trace.len()
    };
    assert_eq!(messages(2), messages(200));
}

#[test]
fn no_order_of_delivery_and_no_crash_changes_the_result() {
    let tabular = "learner.algorithm=q-learning learner.credit=local";
    let mixed = "groups.tables.agents=['city-0','city-1'] groups.tables.learner.algorithm=q-learning groups.tables.learner.parameters=shared";
    for (learner, layout) in [
        ("", "run.shards=2 run.regions=3"),
        ("learner.parameters=shared learner.credit=team", "run.shards=3 run.regions=2"),
        ("env.reward=team", "run.shards=2"),
        (tabular, "run.regions=2"),
        (mixed, "run.regions=2"),
    ] {
        let expected = Network::new(&plan(learner)).run_in_order();
        let (plan, mut restores) = (plan(&format!("{learner} {layout}")), 0);
        for seed in 0..40 {
            let (mut network, mut stream) = (Network::new(&plan), Key::new(seed).stream());
            let found = loop {
                if stream.chance(0.02) {
                    network.tell_coordinator(Message::WantSnapshot);
                }
                if network.epoch < 4 && stream.chance(0.005) {
                    restores += usize::from(network.snapshot.is_some());
                    network.begin_epoch();
                }
                assert!(
                    !network.in_flight.is_empty(),
                    "deadlock with {learner} {layout}, seed {seed}"
                );
                if let Some(policies) = network.deliver(stream.below(network.in_flight.len())) {
                    break policies;
                }
            };
            assert!(found == expected, "{learner} {layout}, seed {seed}");
        }
        assert!(restores >= 5);
    }
}

#[test]
fn a_message_out_of_turn_is_an_error() {
    let mut network = Network::new(&plan(""));
    for (to, machine) in &mut network.machines {
        let envelope = Envelope { epoch: 1, to: *to, message: Message::Credit(Vec::new()) };
        assert_eq!(
            machine.receive(envelope).err(),
            Some(Error::Failure("a Credit message came out of turn".into()))
        );
    }
}
