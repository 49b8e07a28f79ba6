//! One agent's causal model: the mechanisms of its own variables and reward.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Itertools;
use macm_causal::mechanism::{
    Detail, MAX_CAUSES, Mechanism, Series, Verdict, bears_on, purge, search,
};
use macm_envs::{Domain, Node, Reward, Spec};
use serde::{Deserialize, Serialize};

use super::{
    Access, Atlas, Link, Record, Tracks,
    journal::{Journal, Track},
    needs::Modifier,
};

/// No mechanism is learned from fewer rows.
const MIN_ROWS: usize = 128;
/// If so many rows have left a doubt open, they were only unfamiliar, and the mechanism learns from them.
const DOUBTED_ROWS: usize = 1000;
/// A search starts from so many of the agent's own categories.
const SWITCHES: usize = 4;
/// A variable modifies an effect if this share of it, or more, depends on the variable.
const LEAST_INTERACTION: f32 = 0.2;

/// One column of a node, before a step or in the middle of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Source {
    /// The node.
    pub node: Node,
    /// Counted from the node's first.
    pub column: usize,
    /// Whether it is the value that the first half of the step has set.
    pub is_new: bool,
}

impl Source {
    /// The value of `column` of `node` that an effect can read. The first half of a step sees only old
    /// values, and the second what the first has left.
    fn for_effect(node: Node, column: usize, track: &Track, effect: &Track) -> Self {
        Self { node, column, is_new: effect.is_late && !track.is_late && !track.new.is_empty() }
    }

    /// Its values from row `first` on.
    pub(super) fn series<'a>(self, spec: &Spec, tracks: &'a Tracks, first: usize) -> Series<'a> {
        let track = &tracks.0[self.column];
        let levels = match self.node.domain(spec) {
            Domain::Discrete { levels } => Some(levels),
            Domain::Real { .. } => None,
        };
        Series::new(&if self.is_new { &track.new } else { &track.old }[first..], levels)
    }

    fn link(self, to: Node) -> Link {
        Link { from: self.node, to, lag: usize::from(!self.is_new), weight: None }
    }
}

/// What is known of one column.
#[derive(Serialize, Deserialize)]
pub(super) struct Explanation {
    pub(super) effect: Source,
    pub(super) causes: Vec<Source>,
    /// None until there are rows enough.
    pub(super) mechanism: Option<Mechanism>,
    /// Rows before this iteration followed another mechanism.
    pub(super) since: usize,
    /// Rows from this iteration on have yet to be judged.
    unjudged: usize,
    /// Whether it held, more or less, when it was last judged. One that never fits new rows cannot tell of a change.
    has_held: bool,
}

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
    /// Its nodes whose mechanisms have just changed.
    pub(super) changed: Vec<Node>,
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
        let explanations = columns
            .map(|effect| Explanation {
                effect,
                causes: Vec::new(),
                mechanism: None,
                since: 0,
                unjudged: 0,
                has_held: false,
            })
            .collect();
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
        mut given: BTreeMap<Node, Tracks>,
        round: Round,
    ) -> Findings {
        if task == Task::Audit {
            return Findings { links: self.audit(spec, atlas, &given), ..Findings::default() };
        }
        given.extend(atlas.holds(self.agent).iter().copied().zip(self.journal.nodes.clone()));
        let mut changed = self.check(spec, &given, round);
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
            is_incomplete,
            modifiers,
            uncertain: self.errors.keys().copied().collect(),
        }
    }

    /// Drops the mechanisms that the latest rows refute, and returns their nodes.
    fn check(
        &mut self,
        spec: &Spec,
        view: &BTreeMap<Node, Tracks>,
        Round { iterations, change, .. }: Round,
    ) -> Vec<Node> {
        let mut changed = Vec::new();
        for Explanation { effect, causes, mechanism, since, unjudged, has_held } in
            &mut self.explanations
        {
            // A part of the team's reward follows a split that is still being learned.
            let is_part = matches!(effect.node, Node::Reward(_)) && spec.reward == Reward::Team;
            let (first, first_new) =
                (self.journal.first_row(*since), self.journal.first_row(*unjudged));
            let new = self.journal.rows() - first_new;
            let Some(own) = mechanism.as_mut().filter(|_| !is_part && new >= MIN_ROWS) else {
                continue;
            };
            let series = |source: &Source| source.series(spec, &view[&source.node], first);
            let (values, all): (_, Vec<Series<'_>>) =
                (series(effect), causes.iter().map(series).collect());
            let all: Vec<&Series<'_>> = all.iter().collect();
            let verdict = own.judge(&values, &all, first_new - first);
            match verdict {
                Verdict::Holds => {}
                // Once the world is known to have changed, a failure is enough.
                _ if *has_held
                    && verdict
                        >= if change.is_some() { Verdict::Failing } else { Verdict::Changed } =>
                {
                    (*mechanism, *since) =
                        (None, change.filter(|&own| own > *since).unwrap_or(iterations));
                    causes.clear();
                    changed.push(effect.node);
                }
                _ if *has_held && new < DOUBTED_ROWS => continue,
                _ => *own = Mechanism::fit(&values, &all, &values.rows(), Detail::Evident),
            }
            *has_held = verdict < Verdict::Failing;
            *unjudged = iterations;
        }
        changed
    }

    fn search(
        &mut self,
        spec: &Spec,
        atlas: &Atlas,
        view: &BTreeMap<Node, Tracks>,
        round: Round,
    ) -> Vec<Modifier> {
        let is_first = std::mem::replace(&mut self.searched, round.iterations) != round.iterations;
        let mut modifiers = Vec::new();
        // Of equally good causes the search takes the first: its own, and a variable before an action.
        let mut nodes: Vec<Node> = view
            .keys()
            .copied()
            .filter(|node| matches!(node, Node::Variable(_) | Node::Action(_)))
            .collect();
        nodes.sort_by_key(|&node| node.owner(spec).is_some_and(|owner| owner != self.agent));
        let mut prepared = BTreeMap::<_, (Vec<Source>, Vec<Series<'_>>)>::new();
        let mut errors = BTreeMap::<Node, Vec<Track>>::new();
        for Explanation { effect, causes, mechanism, since, unjudged, .. } in &mut self.explanations
        {
            let (first, track) =
                (self.journal.first_row(*since), &view[&effect.node].0[effect.column]);
            if self.journal.rows() - first < MIN_ROWS {
                continue;
            }
            let (sources, all) = prepared.entry((first, track.is_late)).or_insert_with(|| {
                let columns = nodes.iter().flat_map(|&node| {
                    view[&node]
                        .0
                        .iter()
                        .enumerate()
                        .map(move |(column, own)| Source::for_effect(node, column, own, track))
                });
                let both =
                    columns.map(|source| (source, source.series(spec, &view[&source.node], first)));
                both.filter(|own| own.1.varies()).unzip()
            });
            if mechanism.is_none() {
                *unjudged = round.iterations;
            }
            let values = effect.series(spec, &view[&effect.node], first);
            let place = |cause: &Source| sources.iter().position(|own| own == cause);
            let kept = mechanism.take().filter(|_| !(round.is_thorough && is_first));
            let kept = causes.iter().map(place).collect::<Option<Vec<_>>>().zip(kept);
            let kept = kept.filter(|(places, own)| {
                let mut novel =
                    sources.iter().zip(&*all).filter(|own| !self.seen.contains(&own.0.node));
                own.is_exact() || {
                    let errors =
                        own.errors(&values, &places.iter().map(|&place| &all[place]).collect_vec());
                    !novel.any(|candidate| bears_on(candidate.1, &errors))
                }
            });
            let (found, fitted) = kept.unwrap_or_else(|| {
                // Its action and its switches can matter in ways that no one of them shows.
                let is_switch = |node: Node| {
                    node.owner(spec) == Some(self.agent)
                        && matches!(node.domain(spec), Domain::Discrete { .. })
                };
                let switches = (0..sources.len()).filter(|&place| is_switch(sources[place].node));
                let known = causes.iter().filter_map(place).chain(switches.take(SWITCHES));
                search(
                    &values,
                    &all.iter().collect_vec(),
                    &known.unique().take(MAX_CAUSES).sorted().collect_vec(),
                )
            });
            *causes = found.iter().map(|&place| sources[place]).collect();
            let series: Vec<_> = found.iter().map(|&place| &all[place]).collect();
            let offered = causes
                .iter()
                .enumerate()
                .filter(|own| atlas.access(own.1.node) == Access::Policies);
            for ((place, &variable), (other, cause)) in
                offered.cartesian_product(causes.iter().enumerate())
            {
                if place != other && fitted.interaction(&series, other, place) >= LEAST_INTERACTION
                {
                    modifiers.push(Modifier { link: cause.link(effect.node), variable });
                }
            }
            if atlas.access(effect.node) > Access::Private && !fitted.is_exact() {
                let mut new = fitted.errors(&values, &series);
                purge(&mut new, &all.iter().collect_vec());
                errors.entry(effect.node).or_default().push(Track {
                    old: Vec::new(),
                    new,
                    is_late: track.is_late,
                });
            }
            *mechanism = Some(fitted);
        }
        self.seen.extend(nodes);
        self.errors = errors.into_iter().map(|(node, own)| (node, Tracks(Arc::new(own)))).collect();
        modifiers
    }

    /// The links from what it may not share into the variables whose `errors` it was given.
    fn audit(&self, spec: &Spec, atlas: &Atlas, errors: &BTreeMap<Node, Tracks>) -> Vec<Link> {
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
