//! How the work of one epoch is divided, and on which node each actor lives.
//!
//! None of this can change what is learned, so it is free to follow the nodes and their threads.

use std::{collections::BTreeMap, net::SocketAddr, ops::Range};

use macm_agents::{Cadence, credit::CAUSES_PER_TILE};
use macm_envs::{Cut, Result};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::{Address, Part, Plot, Snapshot};
use crate::plan::Plan;

/// On one node, a shard is not worth its messages for fewer replicas than this.
const REPLICAS_PER_SHARD: usize = 32;
/// A region with fewer agents would spend its steps waiting for borders.
const AGENTS_PER_REGION: usize = 32;

/// Unique to one stay of a worker in a run.
pub(crate) type NodeId = u64;
/// The node that leads the run and writes its directory.
pub(crate) const LEADER: NodeId = 0;
/// Its name, which no worker may have.
pub(crate) const COORDINATOR: &str = "coordinator";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) id: NodeId,
    pub(crate) name: String,
    pub(crate) threads: usize,
    /// Where other workers can dial it.
    pub(crate) address: Option<SocketAddr>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Layout {
    /// The nodes that share the work.
    pub(crate) hosts: Vec<Member>,
    pub(crate) cut: Cut,
    /// The replicas of each batch. Shard `batch·regions + region` simulates one region of one batch.
    pub(crate) batches: Vec<Range<usize>>,
    /// The agents of each merger.
    pub(crate) mergers: Vec<Range<usize>>,
    /// The node of every machine.
    pub(crate) homes: BTreeMap<Address, NodeId>,
}

/// Divides `count` items among `hosts` by their threads, with edges at multiples of `unit`.
fn shares(count: usize, unit: usize, hosts: &[Member]) -> Vec<Range<usize>> {
    let total: usize = hosts.iter().map(|host| host.threads).sum();
    let edge = |threads: usize| count.min((count.div_ceil(unit) * threads).div_ceil(total) * unit);
    let mut before = 0;
    let share = |host: &Member| {
        before += host.threads;
        edge(before - host.threads)..edge(before)
    };
    hosts.iter().map(share).collect()
}

/// The place of the range that holds `item`, among consecutive `ranges`.
fn holder(ranges: &[Range<usize>], item: usize) -> usize {
    ranges.partition_point(|range| range.end <= item)
}

/// The regions and batches that suit `hosts`, unless the topology states them.
fn division(plan: &Plan, hosts: &[Member]) -> Result<(Cut, Vec<Range<usize>>)> {
    let (run, agents) = (&plan.topology.run, plan.agents.len());
    let problem = plan.topology.environment.problem();
    let mut in_step = plan.owners.iter().filter(|owner| owner.cadence == Cadence::EveryStep);
    let is_cut_by_host = run.regions.is_none()
        && hosts.len() > 1
        && agents >= AGENTS_PER_REGION * hosts.len()
        && problem.imports(0..1).is_some()
        && !plan.listens
        && in_step.clone().all(|owner| !owner.is_group);
    let cut = match is_cut_by_host {
        true => {
            let mut regions = shares(agents, CAUSES_PER_TILE, hosts);
            regions.retain(|region| !region.is_empty());
            Cut::along(problem, regions)?
        }
        false => Cut::new(problem, run.regions.unwrap_or(1))?,
    };
    let threads: usize = hosts.iter().map(|host| host.threads).sum();
    let count = run.shards.unwrap_or(match in_step.next() {
        None if !is_cut_by_host => {
            let least = hosts.len().div_ceil(cut.regions.len());
            let least_replicas =
                if problem.background().is_costly { 1 } else { REPLICAS_PER_SHARD };
            (run.replicas / least_replicas).clamp(least, threads).min(run.replicas)
        }
        _ => 1,
    });
    let edge = |batch: usize| (batch as u128 * run.replicas as u128 / count as u128) as usize;
    Ok((cut, (0..count).map(|batch| edge(batch)..edge(batch + 1)).collect()))
}

/// The regions and batches of the shards that took `snapshot`.
fn former_division(plan: &Plan, snapshot: &Snapshot) -> Result<(Cut, Vec<Range<usize>>)> {
    let plots = || snapshot.worlds().map(|(plot, _)| plot);
    let regions = plots().filter(|plot| plot.replicas().start == 0).map(Plot::agents).collect();
    let batches = plots().filter(|plot| plot.agents().start == 0).map(Plot::replicas).collect();
    Ok((Cut::along(plan.topology.environment.problem(), regions)?, batches))
}

impl Layout {
    /// The layout for a run that goes on from `snapshot`, with its coordinator on `seat`.
    pub(crate) fn new(
        plan: &Plan,
        hosts: Vec<Member>,
        seat: &Member,
        snapshot: Option<&Snapshot>,
    ) -> Result<Self> {
        let (cut, batches) = match snapshot.filter(|_| !plan.topology.environment.can_regroup()) {
            Some(snapshot) => former_division(plan, snapshot)?,
            None => division(plan, &hosts)?,
        };
        let (agents, regions) = (plan.agents.len(), cut.regions.len());
        let spread = |count: usize, unit: usize| {
            let (shares, hosts) = (shares(count, unit, &hosts), &hosts);
            move |item: usize| hosts[holder(&shares, item)].id
        };
        let is_tiled = agents >= AGENTS_PER_REGION * hosts.len();
        let by_agent = spread(agents, if is_tiled { CAUSES_PER_TILE } else { 1 });
        let by_shard = spread(batches.len() * regions, 1);
        // Where there are regions enough for all nodes, agents live with theirs.
        let is_regional =
            regions > 1 && (regions >= hosts.len() || plan.topology.run.regions.is_none());
        let of_region = |region: usize| {
            by_agent(cut.regions[region].start.midpoint(cut.regions[region].end - 1))
        };
        let of_agent =
            |agent| if is_regional { of_region(cut.region_of(agent)) } else { by_agent(agent) };

        let mut homes = BTreeMap::from([(Address::Coordinator, seat.id)]);
        homes.extend((plan.journal_rows > 0).then_some((Address::Modeller, seat.id)));
        homes.extend(plan.splitting.as_ref().map(|_| (Address::Splitter, seat.id)));
        homes.extend((0..agents).map(|agent| (Address::Agent(agent), of_agent(agent))));
        for shard in 0..batches.len() * regions {
            let home = if is_regional { of_region(shard % regions) } else { by_shard(shard) };
            homes.insert(Address::Shard(shard), home);
        }
        for (number, owner) in plan.owners.iter().enumerate().filter(|(_, owner)| owner.is_group) {
            homes.insert(Address::Group(number), of_agent(owner.members[owner.members.len() / 2]));
        }
        let firsts: Vec<usize> =
            (0..agents).step_by(CAUSES_PER_TILE).filter(|_| plan.scheme.is_some()).collect();
        let mut mergers = Vec::new();
        for tiles in firsts.chunk_by(|&a, &b| of_agent(a) == of_agent(b)) {
            homes.insert(Address::Merger(mergers.len()), of_agent(tiles[0]));
            mergers.push(tiles[0]..agents.min(tiles[0] + tiles.len() * CAUSES_PER_TILE));
        }
        drop((by_agent, by_shard));
        let mut layout = Self { hosts, cut, batches, mergers, homes };
        layout.pin(plan, seat);
        Ok(layout)
    }

    /// Moves the actors that the topology pins to a node, if that node is there.
    fn pin(&mut self, plan: &Plan, seat: &Member) {
        for (name, patterns) in &plan.topology.placement {
            let Some(node) = self.hosts.iter().chain([seat]).find(|node| node.name == *name) else {
                continue;
            };
            let patterns: Vec<WildMatch> =
                patterns.iter().map(|text| WildMatch::new(text)).collect();
            for (address, home) in &mut self.homes {
                if address.names(plan).iter().any(|name| patterns.iter().any(|p| p.matches(name))) {
                    *home = node.id;
                }
            }
        }
    }

    pub(super) fn shards(&self) -> usize {
        self.batches.len() * self.cut.regions.len()
    }

    pub(super) fn shard(&self, batch: usize, region: usize) -> Address {
        Address::Shard(batch * self.cut.regions.len() + region)
    }

    pub(super) fn merger_of(&self, agent: usize) -> Address {
        Address::Merger(holder(&self.mergers, agent))
    }

    /// What `shard` simulates, and then what it imports from.
    pub(super) fn plots(&self, shard: usize) -> Vec<Plot> {
        let (batch, region) = (shard / self.cut.regions.len(), shard % self.cut.regions.len());
        let sources = self.cut.borders.iter().filter(|border| border.to == region);
        let regions = [region].into_iter().chain(sources.map(|border| border.from));
        regions.map(|region| Plot::new(&self.batches[batch], &self.cut.regions[region])).collect()
    }

    /// The node of the actor at `address`.
    pub(crate) fn home(&self, address: Address) -> NodeId {
        self.homes.get(&address).copied().unwrap_or(LEADER)
    }

    pub(crate) fn residents(&self, node: NodeId) -> impl Iterator<Item = Address> {
        self.homes.iter().filter(move |&(_, &home)| home == node).map(|(&address, _)| address)
    }

    /// The parts of `snapshot` that the machines on `node` need.
    pub(super) fn portion(&self, plan: &Plan, snapshot: &Snapshot, node: NodeId) -> Snapshot {
        let shards = (0..self.shards()).filter(|&shard| self.home(Address::Shard(shard)) == node);
        let plots: Vec<Plot> = shards.flat_map(|shard| self.plots(shard)).collect();
        let is_needed = |part: Part| match part {
            Part::Scoreboard | Part::Knowledge => self.home(Address::Coordinator) == node,
            Part::Model => self.home(Address::Modeller) == node,
            Part::Split => self.home(Address::Splitter) == node,
            Part::Mind(agent) => self.home(Address::Agent(agent)) == node,
            Part::Tile(tile) => self.home(self.merger_of(tile * CAUSES_PER_TILE)) == node,
            Part::Owner(owner) => {
                owner < plan.owners.len() && self.home(Address::of_owner(plan, owner)) == node
            }
            Part::World(plot) => plots.iter().any(|own| own.overlaps(plot)),
        };
        let parts = snapshot.parts.iter().filter(|&(&part, _)| is_needed(part));
        let parts = parts.map(|(&part, bytes)| (part, bytes.clone())).collect();
        Snapshot { iteration: snapshot.iteration, parts }
    }
}
