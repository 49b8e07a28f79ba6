//! A leader and its nodes under a network that delivers in any order, with no actors or threads.

use std::{collections::BTreeMap, sync::Arc};

use macm_envs::{Result, Stream};

use crate::{cluster::wire, plan::Plan, protocol::*};

enum Packet {
    Assign(NodeId, Assignment),
    Input(Input),
    /// Encoded, as it would be between nodes.
    Mail(NodeId, Vec<u8>),
}

/// Packets with the same lane keep their order. Mail between machines has none.
type Lane = Option<(NodeId, NodeId)>;

#[derive(Default)]
struct Node {
    epoch: usize,
    layout: Option<Arc<Layout>>,
    machines: BTreeMap<Address, Participant>,
}

pub(super) struct Cluster {
    plan: Arc<Plan>,
    leader: Leader,
    nodes: BTreeMap<NodeId, Node>,
    /// With the node that sent each.
    in_flight: Vec<(NodeId, Lane, Packet)>,
    now: f64,
    joins: NodeId,
    /// The sender, the kind and the receiver of each message.
    pub(super) trace: Vec<(Address, &'static str, Address)>,
    /// If there is one, it gets the bytes of each message of the trace.
    pub(super) tap: Option<Vec<Vec<u8>>>,
    pub(super) news: Vec<News>,
    /// How much mail came in another epoch than its own.
    pub(super) stale: usize,
    pub(super) end: Option<Result<Option<Trained>>>,
}

impl Cluster {
    pub(super) fn new(plan: &Arc<Plan>, staffing: Staffing, snapshot: Option<Snapshot>) -> Self {
        let own = Member { id: LEADER, name: "coordinator".into(), threads: 1, address: None };
        let (in_flight, trace, news) = Default::default();
        let (leader, nodes) = (
            Leader::new(plan.clone(), own, staffing, snapshot),
            [(LEADER, Node::default())].into(),
        );
        Self {
            plan: plan.clone(),
            leader,
            nodes,
            in_flight,
            now: 0.0,
            joins: 0,
            trace,
            tap: None,
            news,
            stale: 0,
            end: None,
        }
    }

    pub(super) fn workers(&self) -> Vec<NodeId> {
        self.nodes.keys().copied().filter(|&node| node != LEADER).collect()
    }

    pub(super) fn tell_leader(&mut self, from: NodeId, input: Input) {
        self.in_flight.push((from, Some((from, LEADER)), Packet::Input(input)));
    }

    pub(super) fn join(&mut self, name: &str, threads: usize) {
        self.joins += 1;
        self.nodes.insert(self.joins, Node::default());
        self.tell_leader(
            self.joins,
            Input::Joined(Member { id: self.joins, name: name.into(), threads, address: None }),
        );
    }

    pub(super) fn report(&mut self, node: NodeId, report: Report) {
        self.tell_leader(node, Input::Report { node, epoch: self.nodes[&node].epoch, report });
    }

    /// Some actor of `node` panics, if it has any.
    pub(super) fn panic(&mut self, node: NodeId) {
        if !std::mem::take(&mut self.nodes.get_mut(&node).unwrap().machines).is_empty() {
            self.report(node, Report::Panicked { who: "an actor".into(), cause: "planned".into() });
        }
    }

    /// Loses about half of the mail that `node` has sent to machines.
    pub(super) fn lose_mail(&mut self, node: NodeId, stream: &mut Stream) {
        self.in_flight
            .retain(|(from, lane, _)| *from != node || lane.is_some() || stream.chance(0.5));
    }

    /// Some of its mail may still come, however late.
    pub(super) fn kill(&mut self, node: NodeId, stream: &mut Stream) {
        self.nodes.remove(&node);
        self.lose_mail(node, stream);
        self.tell_leader(node, Input::Lost(node, "planned".into()));
    }

    fn send(&mut self, node: NodeId, from: Address, envelope: &Envelope) {
        self.trace.push((from, envelope.message.kind(), envelope.to));
        self.tap.iter_mut().for_each(|tap| tap.push(wire::encode(envelope)));
        let home = self.nodes[&node].layout.as_ref().unwrap().home(envelope.to);
        let lane = (envelope.to == Address::Leader).then_some((node, LEADER));
        self.in_flight.push((node, lane, Packet::Mail(home, wire::encode(envelope))));
    }

    fn lead(&mut self, input: Input) {
        for output in self.leader.step(input, self.now) {
            match output {
                Output::Assign(node, assignment) => {
                    let assignment = wire::decode(&mut &wire::encode(&assignment)[..]).unwrap();
                    self.in_flight.push((
                        LEADER,
                        Some((LEADER, node)),
                        Packet::Assign(node, assignment),
                    ));
                }
                Output::Mail(envelope) => self.send(LEADER, Address::Leader, &envelope),
                Output::Release(node) => _ = self.nodes.remove(&node),
                Output::News(news) => {
                    if matches!(news, News::Snapshot(_)) {
                        self.in_flight.push((
                            LEADER,
                            Some((LEADER, LEADER)),
                            Packet::Input(Input::Stored),
                        ));
                    }
                    self.news.push(news);
                }
                Output::End(end) => self.end = Some(end),
            }
        }
    }

    fn deliver(&mut self, id: NodeId, envelope: Envelope) {
        let (Some(node), to) = (self.nodes.get_mut(&id), envelope.to) else { return };
        self.stale += usize::from(envelope.epoch != node.epoch);
        if to == Address::Leader {
            return self.lead(Input::Mail(envelope));
        }
        let Some(machine) = node.machines.get_mut(&to) else { return };
        let mut answers = machine.receive(envelope).unwrap();
        while machine.is_ready() {
            answers.extend(machine.work().unwrap());
        }
        answers.iter().for_each(|answer| self.send(id, to, answer));
    }

    /// Delivers the packet that `choose` picks among so many, or the first of its lane. With none in
    /// flight, time passes.
    pub(super) fn advance(&mut self, choose: impl FnOnce(usize) -> usize) {
        if self.in_flight.is_empty() {
            self.now += 0.1;
            assert!(self.now < 60.0, "a deadlock");
            return self.lead(Input::Tick);
        }
        self.now += 1e-3;
        let index = choose(self.in_flight.len());
        let lane = self.in_flight[index].1;
        let first = self.in_flight.iter().position(|other| lane.is_some() && other.1 == lane);
        match self.in_flight.remove(first.unwrap_or(index)).2 {
            Packet::Input(input) => self.lead(input),
            Packet::Mail(node, bytes) => self.deliver(node, wire::decode(&mut &bytes[..]).unwrap()),
            Packet::Assign(id, assignment) => {
                let Some(node) = self.nodes.get_mut(&id) else { return };
                let build = |address| {
                    (address, Participant::new(&self.plan, &assignment, address).unwrap())
                };
                node.machines = assignment.layout.residents(id).map(build).collect();
                (node.epoch, node.layout) = (assignment.epoch, Some(assignment.layout));
                self.report(id, Report::Ready);
            }
        }
    }

    pub(super) fn run_in_order(&mut self) -> Result<Option<Trained>> {
        while self.end.is_none() {
            self.advance(|_| 0);
        }
        self.end.take().unwrap()
    }

    pub(super) fn layouts(&self) -> Vec<&Layout> {
        self.news
            .iter()
            .filter_map(|news| if let News::Began(layout) = news { Some(&**layout) } else { None })
            .collect()
    }

    pub(super) fn faults(&self) -> usize {
        self.news.iter().filter(|news| matches!(news, News::Fault { .. })).count()
    }

    /// The steps and the return of each row of the tables, where tests' steps count as negative.
    pub(super) fn rows(&self) -> Vec<(isize, f32)> {
        let row = |news: &News| match news {
            News::Event(Event::Progress { env_steps, columns, .. }) => {
                Some((*env_steps as isize, columns["return"] as f32))
            }
            News::Event(Event::Tested { env_steps, outcome }) => {
                Some((-(*env_steps as isize), outcome.mean_return as f32))
            }
            _ => None,
        };
        self.news.iter().filter_map(row).collect()
    }
}
