//! The mechanism of one column: how it is found, and how it is kept true.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use macm_causal::mechanism::{Detail, MAX_CAUSES, Mechanism, Series, Verdict, bears_on, search};
use macm_envs::{Domain, Node, Reward, Spec};
use serde::{Deserialize, Serialize};

use super::{
    Access, Atlas, Link, Round, Tracks,
    journal::{Journal, Track},
    needs::Modifier,
};

/// No mechanism is learned from fewer rows.
pub(super) const MIN_ROWS: usize = 128;
/// If so many rows have left a doubt open, they were only unfamiliar, and the mechanism learns from them.
const DOUBTED_ROWS: usize = 1000;
/// A search starts from so many of the agent's own categories.
const SWITCHES: usize = 4;
/// A variable modifies an effect if this share of it, or more, depends on the variable.
const LEAST_INTERACTION: f32 = 0.2;

/// What an agent holds and has been given.
pub(super) type View = BTreeMap<Node, Tracks>;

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
    pub(super) fn for_effect(node: Node, column: usize, track: &Track, effect: &Track) -> Self {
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

    pub(super) fn link(self, to: Node) -> Link {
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

/// The columns that vary, as possible causes.
pub(super) struct Candidates<'a> {
    sources: Vec<Source>,
    pub(super) series: Vec<Series<'a>>,
}

impl<'a> Candidates<'a> {
    /// Those of `nodes` as `effect` can read them, from row `first` on.
    pub(super) fn new(
        spec: &Spec,
        view: &'a View,
        nodes: &[Node],
        effect: &Track,
        first: usize,
    ) -> Self {
        let columns = nodes.iter().flat_map(|&node| {
            let tracks = view[&node].0.iter().enumerate();
            tracks.map(move |(column, own)| Source::for_effect(node, column, own, effect))
        });
        let both = columns.map(|source| (source, source.series(spec, &view[&source.node], first)));
        let (sources, series) = both.filter(|own| own.1.varies()).unzip();
        Self { sources, series }
    }

    fn place(&self, source: &Source) -> Option<usize> {
        self.sources.iter().position(|own| own == source)
    }

    fn pick(&self, sources: &[Source]) -> Option<Vec<&Series<'a>>> {
        sources.iter().map(|own| Some(&self.series[self.place(own)?])).collect()
    }
}

impl Explanation {
    pub(super) fn new(effect: Source) -> Self {
        Self { effect, causes: Vec::new(), mechanism: None, since: 0, unjudged: 0, has_held: false }
    }

    /// Judges the mechanism by the latest rows, and drops it if they refute it.
    pub(super) fn has_changed(
        &mut self,
        spec: &Spec,
        journal: &Journal,
        view: &View,
        round: Round,
    ) -> bool {
        // A part of the team's reward follows a split that is still being learned.
        let is_part = matches!(self.effect.node, Node::Reward(_)) && spec.reward == Reward::Team;
        let (first, first_new) = (journal.first_row(self.since), journal.first_row(self.unjudged));
        let new = journal.rows() - first_new;
        let Some(own) = self.mechanism.as_mut().filter(|_| !is_part && new >= MIN_ROWS) else {
            return false;
        };
        let series = |source: &Source| source.series(spec, &view[&source.node], first);
        let (values, causes) = (series(&self.effect), self.causes.iter().map(series).collect_vec());
        let causes = causes.iter().collect_vec();
        let verdict = own.judge(&values, &causes, first_new - first);
        // Once the world is known to have changed, a failure is enough.
        if self.has_held
            && verdict >= if round.change.is_some() { Verdict::Failing } else { Verdict::Changed }
        {
            let since = round.change.filter(|&own| own > self.since).unwrap_or(round.iterations);
            *self = Self { since, has_held: true, ..Self::new(self.effect) };
            return true;
        }
        if verdict != Verdict::Holds {
            if self.has_held && new < DOUBTED_ROWS {
                return false;
            }
            *own = Mechanism::fit(&values, &causes, &values.rows(), Detail::Evident);
        }
        (self.has_held, self.unjudged) = (verdict < Verdict::Failing, round.iterations);
        false
    }

    /// What its mechanism leaves to chance in each row, if anything.
    pub(super) fn errors(
        &self,
        values: &Series<'_>,
        candidates: &Candidates<'_>,
    ) -> Option<Vec<f32>> {
        let own = self.mechanism.as_ref().filter(|own| !own.is_exact())?;
        Some(own.errors(values, &candidates.pick(&self.causes)?))
    }

    /// Whether it has a mechanism, whose errors none of the `candidates` that have not been `seen` predicts.
    pub(super) fn stands(
        &self,
        values: &Series<'_>,
        candidates: &Candidates<'_>,
        seen: &BTreeSet<Node>,
    ) -> bool {
        let mut novel = candidates
            .sources
            .iter()
            .zip(&candidates.series)
            .filter(|own| !seen.contains(&own.0.node));
        self.mechanism.is_some()
            && candidates.pick(&self.causes).is_some()
            && self
                .errors(values, candidates)
                .is_none_or(|errors| !novel.any(|own| bears_on(own.1, &errors)))
    }

    /// Searches for the mechanism of `agent`, after so many `iterations`.
    pub(super) fn search(
        &mut self,
        spec: &Spec,
        agent: usize,
        values: &Series<'_>,
        candidates: &Candidates<'_>,
        iterations: usize,
    ) {
        // Its action and its switches can matter in ways that no one of them shows.
        let switches = candidates.sources.iter().positions(|Source { node, .. }| {
            node.owner(spec) == Some(agent) && matches!(node.domain(spec), Domain::Discrete { .. })
        });
        let known = self
            .causes
            .iter()
            .filter_map(|own| candidates.place(own))
            .chain(switches.take(SWITCHES));
        let known = known.unique().take(MAX_CAUSES).sorted().collect_vec();
        let (found, mechanism) = search(values, &candidates.series.iter().collect_vec(), &known);
        self.causes = found.into_iter().map(|place| candidates.sources[place]).collect();
        if self.mechanism.replace(mechanism).is_none() {
            self.unjudged = iterations;
        }
    }

    /// Those of its causes that policies may hear, and that change the effect of another.
    pub(super) fn modifiers(&self, atlas: &Atlas, candidates: &Candidates<'_>) -> Vec<Modifier> {
        let Some((own, series)) = self.mechanism.as_ref().zip(candidates.pick(&self.causes)) else {
            return Vec::new();
        };
        let offered =
            self.causes.iter().positions(|own| atlas.access(own.node) == Access::Policies);
        let pairs = offered.cartesian_product(0..self.causes.len());
        pairs
            .filter(|&(place, other)| {
                place != other && own.interaction(&series, other, place) >= LEAST_INTERACTION
            })
            .map(|(place, other)| Modifier {
                link: self.causes[other].link(self.effect.node),
                variable: self.causes[place],
            })
            .collect()
    }
}
