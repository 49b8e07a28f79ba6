//! Joins the local models, and asks owners for what would settle their edges.
//!
//! Time directs every edge, so the only doubt is whether a cause stands in for one that the effect's owner
//! has not seen. Such a *rival* belongs to the cause's owner, or is a cause of the cause. Rivals that may be
//! shared are sent, and the search is repeated. For the others the test goes the other way: their owner is
//! sent the mechanism's errors, and says whether its rivals predict them. An edge is settled when no rival
//! is left.

use std::collections::{BTreeMap, BTreeSet};

use macm_causal::Status;
use macm_envs::{Heard, Node, Spec};
use serde::{Deserialize, Serialize};

use super::{
    Access, Atlas, Findings, Link, Task,
    needs::{Modifier, needs},
};

/// Each search can turn up new rivals. Those that are left after so many wait for the next round.
const MAX_SEARCHES: usize = 3;
/// The history keeps so many changes.
const MAX_CHANGES: usize = 1000;

/// What the merger knows of one agent.
#[derive(Default, Serialize, Deserialize)]
struct Site {
    /// Into its nodes, in the order of their keys.
    links: Vec<Link>,
    /// Others' nodes that its searches have been given.
    seen: BTreeSet<Node>,
    /// Links into its nodes from what others may not share.
    suspects: Vec<Link>,
    modifiers: Vec<Modifier>,
    is_complete: bool,
    /// Within a round: the nodes whose errors it holds.
    #[serde(skip)]
    uncertain: Vec<Node>,
}

/// One agent's part in one pass of a round.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Brief {
    /// To whom it gives which nodes, for what.
    pub gives: Vec<(usize, Task, Vec<Node>)>,
    /// What it does once it has been given so many nodes.
    pub task: Option<(Task, usize)>,
}

/// What would settle some edges, but may not be shared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// Who would have to see it.
    pub agent: usize,
    /// It.
    pub node: Node,
}

/// The team's graph.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Merged {
    /// Agent by agent.
    pub edges: Vec<(Link, Status)>,
    /// What is still lacking.
    pub requests: Vec<Request>,
    /// The nodes whose mechanisms have changed, each with the iterations after which that was noticed.
    pub changes: Vec<(usize, Node)>,
}

/// The merger's state.
#[derive(Serialize, Deserialize)]
pub struct Merger {
    sites: Vec<Site>,
    changes: Vec<(usize, Node)>,
    /// Within a round: who is near whom, the tasks of the passes so far, and who has raised an alarm.
    #[serde(skip)]
    near: Vec<Vec<usize>>,
    #[serde(skip)]
    passes: Vec<Task>,
    #[serde(skip)]
    alarmed: BTreeSet<usize>,
}

impl Merger {
    /// For so many `agents`.
    pub fn new(agents: usize) -> Self {
        let sites = (0..agents).map(|_| Site::default()).collect();
        Self {
            sites,
            changes: Vec::new(),
            near: Vec::new(),
            passes: Vec::new(),
            alarmed: BTreeSet::new(),
        }
    }

    /// What `link` may stand in for, apart from what its effect's keeper holds.
    fn rivals(&self, atlas: &Atlas, agent: usize, link: &Link) -> Vec<Node> {
        let Some(keeper) = atlas.keeper(link.from).filter(|&keeper| keeper != agent) else {
            return Vec::new();
        };
        let causes = self.sites[keeper].links.iter().filter(|own| own.to == link.from);
        let all = atlas.keeps(keeper).chain(causes.map(|own| own.from));
        all.filter(|node| {
            atlas.access(*node) > Access::Private && !atlas.holds(agent).contains(node)
        })
        .collect()
    }

    /// The causes of the mechanisms of `agent` that it does not hold.
    fn causes(&self, atlas: &Atlas, agent: usize) -> BTreeSet<Node> {
        let causes = self.sites[agent].links.iter().map(|link| link.from);
        causes.filter(|node| !atlas.holds(agent).contains(node)).collect()
    }

    /// All that a search by `agent` should be given.
    fn candidates(&self, spec: &Spec, atlas: &Atlas, agent: usize) -> BTreeSet<Node> {
        let near = self.near[agent].iter().flat_map(|&other| atlas.keeps(other));
        let rivals =
            self.sites[agent].links.iter().flat_map(|link| self.rivals(atlas, agent, link));
        let mut all = self.causes(atlas, agent);
        all.extend(near.chain(rivals).filter(|node| {
            atlas.allows(spec, agent, *node, Access::Models) && !atlas.holds(agent).contains(node)
        }));
        all
    }

    fn briefs(atlas: &Atlas, tasks: Vec<(usize, Task, BTreeSet<Node>)>) -> BTreeMap<usize, Brief> {
        let mut briefs = BTreeMap::<usize, Brief>::new();
        for (agent, task, nodes) in tasks {
            briefs.entry(agent).or_default().task = Some((task, nodes.len()));
            for (keeper, node) in
                nodes.into_iter().filter_map(|node| Some((atlas.keeper(node)?, node)))
            {
                match &mut briefs.entry(keeper).or_default().gives {
                    gives if gives.last().is_none_or(|last| last.0 != agent) => {
                        gives.push((agent, task, vec![node]))
                    }
                    gives => gives.last_mut().into_iter().for_each(|last| last.2.push(node)),
                }
            }
        }
        briefs
    }

    /// The tasks of a pass in which those search who have something new to see, or for whom it `is_due`.
    fn searches(
        &mut self,
        spec: &Spec,
        atlas: &Atlas,
        is_due: impl Fn(&Site) -> bool,
    ) -> Vec<(usize, Task, BTreeSet<Node>)> {
        let mut tasks = Vec::new();
        for agent in 0..self.sites.len() {
            let candidates = self.candidates(spec, atlas, agent);
            let site = &mut self.sites[agent];
            if is_due(site) || !candidates.is_subset(&site.seen) {
                site.seen.extend(&candidates);
                site.suspects.clear();
                tasks.push((agent, Task::Search, candidates));
            } else if self.passes.is_empty() {
                tasks.push((agent, Task::Check, self.causes(atlas, agent)));
            }
        }
        self.passes.push(Task::Search);
        tasks
    }

    fn audits(&mut self, spec: &Spec, atlas: &Atlas) -> Vec<(usize, Task, BTreeSet<Node>)> {
        let mut audits = BTreeMap::<usize, BTreeSet<Node>>::new();
        for (agent, site) in self.sites.iter_mut().enumerate() {
            for node in std::mem::take(&mut site.uncertain) {
                let causes = site.links.iter().filter(|link| link.to == node);
                let others = causes
                    .filter_map(|link| atlas.keeper(link.from))
                    .chain(self.near[agent].iter().copied());
                for other in others.filter(|&other| {
                    other != agent && atlas.allows(spec, other, node, Access::Models)
                }) {
                    audits.entry(other).or_default().insert(node);
                }
            }
        }
        self.passes.push(Task::Audit);
        audits.into_iter().map(|(agent, nodes)| (agent, Task::Audit, nodes)).collect()
    }

    /// Starts a round, given who is `near` whom. In a `thorough` one every agent searches.
    pub fn open(
        &mut self,
        spec: &Spec,
        atlas: &Atlas,
        near: Vec<Vec<usize>>,
        thorough: bool,
    ) -> BTreeMap<usize, Brief> {
        (self.near, self.passes) = (near, Vec::new());
        Self::briefs(atlas, self.searches(spec, atlas, |site| thorough || !site.is_complete))
    }

    /// Takes in the `findings` of all that had a task, after so many `iterations`, and returns the briefs
    /// of the next pass. There are none when the round is over.
    pub fn proceed(
        &mut self,
        spec: &Spec,
        atlas: &Atlas,
        findings: BTreeMap<usize, Findings>,
        iterations: usize,
    ) -> BTreeMap<usize, Brief> {
        if self.passes.last() == Some(&Task::Audit) {
            for link in findings.into_values().flat_map(|own| own.links) {
                atlas
                    .keeper(link.to)
                    .into_iter()
                    .for_each(|keeper| self.sites[keeper].suspects.push(link));
            }
            return BTreeMap::new();
        }
        for (agent, Findings { links, changed, is_alarmed, is_incomplete, uncertain, modifiers }) in
            findings
        {
            let site = &mut self.sites[agent];
            (site.links, site.is_complete, site.uncertain) = (links, !is_incomplete, uncertain);
            site.modifiers = modifiers.unwrap_or(std::mem::take(&mut site.modifiers));
            site.suspects.retain(|link| !changed.contains(&link.to));
            self.alarmed.extend(is_alarmed.then_some(agent));
            self.changes.extend(changed.into_iter().map(|node| (iterations, node)));
        }
        let tasks = if self.passes.len() < MAX_SEARCHES {
            self.searches(spec, atlas, |_| false)
        } else {
            Vec::new()
        };
        Self::briefs(atlas, if tasks.is_empty() { self.audits(spec, atlas) } else { tasks })
    }

    /// Ends a round, and returns the agents that found their part of the world changed.
    pub fn close(&mut self) -> Vec<usize> {
        self.changes.drain(..self.changes.len().saturating_sub(MAX_CHANGES));
        std::mem::take(&mut self.alarmed).into_iter().collect()
    }

    /// What the policy of each agent needs to hear. The list is empty if none needs anything.
    pub fn needs(&self, spec: &Spec, atlas: &Atlas) -> Vec<Vec<Heard>> {
        let sites = || self.sites.iter();
        needs(
            spec,
            atlas,
            sites().flat_map(|own| &own.links),
            sites().flat_map(|own| &own.modifiers),
        )
    }

    /// The graph as it stands.
    pub fn merged(&self, atlas: &Atlas) -> Merged {
        let mut merged = Merged { changes: self.changes.clone(), ..Merged::default() };
        for (agent, site) in self.sites.iter().enumerate() {
            let mut lacking: BTreeSet<Node> = site.suspects.iter().map(|link| link.from).collect();
            for link in &site.links {
                let mut unseen = self.rivals(atlas, agent, link);
                unseen.retain(|node| !site.seen.contains(node));
                let is_rival = |other: &Link| {
                    other.to == link.to && atlas.keeper(other.from) == atlas.keeper(link.from)
                };
                let is_settled = unseen.is_empty() && !site.suspects.iter().any(is_rival);
                merged
                    .edges
                    .push((*link, if is_settled { Status::Settled } else { Status::Undetermined }));
                lacking.extend(unseen);
            }
            merged.edges.extend(site.suspects.iter().map(|&link| (link, Status::Undetermined)));
            merged.requests.extend(lacking.into_iter().map(|node| Request { agent, node }));
        }
        merged
    }
}
