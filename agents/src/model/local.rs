//! One agent's causal model: the mechanisms of its own variables and reward.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Itertools;
use macm_causal::mechanism::{bears_on, purge};
use macm_envs::{Node, Spec};
use serde::{Deserialize, Serialize};

use super::{
    Access, Atlas, Link, Record, Source, Tracks,
    explanation::{Candidates, Explanation, MIN_ROWS, View},
    journal::{Journal, Track},
    needs::Modifier,
};

/// Among more columns than this, one can seem to have changed by chance, so it takes two to tell the team.
const FEW_COLUMNS: usize = 16;

/// What the merger asks of an agent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    /// To see whether its mechanisms still hold. It is given their causes.
    Check,
    /// That, and to search among all that it is given for the mechanisms that are missing, or whose
    /// errors something new to it predicts. In a thorough round it searches for all.
    Search,
    /// To see whether what it keeps to itself explains the errors that it is given.
    Audit,
}

/// When the merger asks.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Round {
    /// So many iterations are over.
    pub iterations: usize,
    /// If a change of the world has lately been noticed, after how many iterations.
    pub change: Option<usize>,
    /// Whether every mechanism is searched for again.
    pub is_thorough: bool,
}

/// An agent's answer, which holds no value of any variable.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    /// After an audit, those from what it keeps to itself. Otherwise all into its own nodes.
    pub(super) links: Vec<Link>,
    /// Its nodes whose mechanisms have just changed, and whether that is enough for the team to act on.
    pub(super) changed: Vec<Node>,
    pub(super) is_alarmed: bool,
    /// Whether some column has no mechanism.
    pub(super) is_incomplete: bool,
    /// Its shared variables that a search has left partly to chance. It keeps their errors for this round.
    pub(super) uncertain: Vec<Node>,
    /// After a search, the variables on offer to policies that change the effects of its links.
    pub(super) modifiers: Option<Vec<Modifier>>,
}

/// An agent's journal and mechanisms.
#[derive(Serialize, Deserialize)]
pub struct LocalModel {
    agent: usize,
    pub(super) journal: Journal,
    pub(super) explanations: Vec<Explanation>,
    /// The nodes that its searches have had, and the iterations after which the latest was.
    seen: BTreeSet<Node>,
    searched: usize,
    #[serde(skip)]
    errors: BTreeMap<Node, Tracks>,
}

impl LocalModel {
    /// The model of `agent` before any step.
    pub fn new(spec: &Spec, atlas: &Atlas, agent: usize) -> Self {
        let effects = atlas.keeps(agent).filter(|node| !matches!(node, Node::Action(_)));
        let columns = effects.flat_map(|node| {
            (0..node.columns(spec).len()).map(move |column| Source { node, column, is_new: true })
        });
        let explanations = columns.map(Explanation::new).collect();
        Self {
            agent,
            journal: Journal::new(spec, atlas.holds(agent)),
            explanations,
            seen: BTreeSet::new(),
            searched: 0,
            errors: BTreeMap::new(),
        }
    }

    /// Takes in the `records` of one `iteration`, batch by batch, and keeps at most so many `rows`.
    pub fn record(&mut self, records: Vec<Record>, iteration: usize, rows: usize) {
        self.errors.clear();
        self.journal.append(records, iteration, rows);
    }

    pub(super) fn tracks(&self, atlas: &Atlas, node: Node) -> Option<&Tracks> {
        atlas.holds(self.agent).binary_search(&node).ok().map(|place| &self.journal.nodes[place])
    }

    /// What another agent needs of `node` for its `task`, or none if that may not leave this one.
    pub fn share(&self, atlas: &Atlas, node: Node, task: Task) -> Option<Tracks> {
        let own =
            if task == Task::Audit { self.errors.get(&node) } else { self.tracks(atlas, node) };
        own.filter(|_| atlas.access(node) > Access::Private).cloned()
    }

    /// Does a `task` with what it has been `given`.
    pub fn work(
        &mut self,
        spec: &Spec,
        atlas: &Atlas,
        task: Task,
        mut given: View,
        round: Round,
    ) -> Findings {
        if task == Task::Audit {
            return Findings { links: self.audit(spec, atlas, &given), ..Findings::default() };
        }
        given.extend(atlas.holds(self.agent).iter().copied().zip(self.journal.nodes.clone()));
        let check = |own: &mut Explanation| {
            own.has_changed(spec, &self.journal, &given, round).then_some(own.effect.node)
        };
        let mut changed = self.explanations.iter_mut().filter_map(check).collect_vec();
        let is_alarmed = changed.len() > usize::from(self.explanations.len() > FEW_COLUMNS);
        changed.dedup();
        let modifiers = (task == Task::Search).then(|| self.search(spec, atlas, &given, round));
        let mut links = Vec::new();
        for Explanation { effect, causes, mechanism, .. } in &self.explanations {
            let Some(mechanism) = mechanism else { continue };
            for (place, cause) in causes.iter().enumerate() {
                let is_plain = [cause, effect].iter().all(|end| end.node.columns(spec).len() == 1);
                links.push(Link {
                    weight: mechanism.slope(place).filter(|_| is_plain),
                    ..cause.link(effect.node)
                });
            }
        }
        links.retain(|link| link.lag > 0 || link.from != link.to);
        links.sort_by_key(Link::key);
        links.dedup_by_key(|link| link.key());
        let is_incomplete = self.explanations.iter().any(|own| own.mechanism.is_none());
        Findings {
            links,
            changed,
            is_alarmed,
            is_incomplete,
            modifiers,
            uncertain: self.errors.keys().copied().collect(),
        }
    }

    /// Brings its mechanisms up to date with the `view`, and returns the modifiers of their links.
    fn search(&mut self, spec: &Spec, atlas: &Atlas, view: &View, round: Round) -> Vec<Modifier> {
        let is_first_pass =
            std::mem::replace(&mut self.searched, round.iterations) != round.iterations;
        // Of equally good causes the search takes the first: its own, and a variable before an action.
        let nodes =
            view.keys().copied().filter(|node| matches!(node, Node::Variable(_) | Node::Action(_)));
        let nodes = nodes
            .sorted_by_key(|node| node.owner(spec).is_some_and(|owner| owner != self.agent))
            .collect_vec();
        let (mut prepared, mut modifiers) = (BTreeMap::new(), Vec::new());
        let mut errors = BTreeMap::<Node, Vec<Track>>::new();
        for own in &mut self.explanations {
            let (effect, first) = (own.effect, self.journal.first_row(own.since));
            let track = &view[&effect.node].0[effect.column];
            if self.journal.rows() - first < MIN_ROWS {
                continue;
            }
            let candidates = prepared
                .entry((first, track.is_late))
                .or_insert_with(|| Candidates::new(spec, view, &nodes, track, first));
            let values = effect.series(spec, &view[&effect.node], first);
            let is_due = (round.is_thorough && is_first_pass)
                || !own.stands(&values, candidates, &self.seen);
            if is_due {
                own.search(spec, self.agent, &values, candidates, round.iterations);
            }
            modifiers.extend(own.modifiers(atlas, candidates));
            if atlas.access(effect.node) > Access::Private
                && let Some(mut new) = own.errors(&values, candidates)
            {
                purge(&mut new, &candidates.series.iter().collect_vec());
                errors.entry(effect.node).or_default().push(Track {
                    old: Vec::new(),
                    new,
                    is_late: track.is_late,
                });
            }
        }
        self.seen.extend(nodes);
        self.errors = errors.into_iter().map(|(node, own)| (node, Tracks(Arc::new(own)))).collect();
        modifiers
    }

    /// The links from what it may not share into the variables whose `errors` it was given.
    fn audit(&self, spec: &Spec, atlas: &Atlas, errors: &View) -> Vec<Link> {
        let held = atlas.holds(self.agent).iter().zip(&self.journal.nodes);
        let hidden = held.filter(|(node, own)| {
            node.owner(spec) == Some(self.agent)
                && atlas.access(**node) == Access::Private
                && own.0.iter().all(|track| !track.old.is_empty())
        });
        let mut links = Vec::new();
        for (&node, tracks) in hidden {
            for (&to, error) in
                errors.iter().flat_map(|(to, own)| own.0.iter().map(move |own| (to, own)))
            {
                let sources = tracks
                    .0
                    .iter()
                    .enumerate()
                    .map(|(column, own)| Source::for_effect(node, column, own, error));
                let first = self.journal.rows() - error.new.len();
                let found = sources
                    .filter(|source| bears_on(&source.series(spec, tracks, first), &error.new));
                links.extend(found.map(|source| source.link(to)));
            }
        }
        links.sort_by_key(Link::key);
        links.dedup();
        links
    }
}
