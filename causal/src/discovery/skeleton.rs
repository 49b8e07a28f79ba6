//! The adjacencies of a constraint-based search, and the sets that separate all other pairs.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use statrs::function::factorial::binomial;

use super::Constraints;
use crate::{Mark, Pattern, graph::set, statistics::Independence};

/// The settings of a search by tests.
#[derive(Clone, Copy, Debug)]
pub struct Testing {
    /// Above this p-value a pair is taken to be independent.
    pub alpha: f64,
    /// The largest set to condition on. By default, sets grow until they are too many to try.
    pub depth: Option<usize>,
}

pub(super) struct Skeleton<'a> {
    pub(super) test: &'a dyn Independence,
    pub(super) testing: Testing,
    /// Each node's neighbours, in ascending order.
    pub(super) adjacent: Vec<Vec<usize>>,
    /// By the pair with its lower node first. A pair that is not here needs no set.
    pub(super) separators: FxHashMap<(usize, usize), Vec<usize>>,
    /// The edges for which the budget ran out.
    pub(super) unfinished: std::collections::BTreeSet<(usize, usize)>,
    /// Whether a node may be among those given.
    can_be_given: &'a (dyn Fn(usize) -> bool + Sync),
}

/// What a search for a separating set came to.
pub(super) enum Found {
    Separator(Vec<usize>),
    Nothing,
    TooMany,
}

impl<'a> Skeleton<'a> {
    /// Starts from the pairs that `is_candidate` lets through, with their lower nodes first, and that
    /// are dependent or required.
    pub(super) fn new(
        test: &'a dyn Independence,
        testing: Testing,
        constraints: &Constraints,
        is_candidate: impl Fn(usize, usize) -> bool + Sync,
        can_be_given: &'a (dyn Fn(usize) -> bool + Sync),
    ) -> Self {
        let is_kept = |one: usize, other: usize| {
            is_required(constraints, one, other)
                || (is_candidate(one, other)
                    && test.separator(one, other, &[], 0, testing.alpha).is_none())
        };
        let nodes = test.variables();
        let later: Vec<Vec<usize>> = (0..nodes)
            .into_par_iter()
            .map(|one| (one + 1..nodes).filter(|&other| is_kept(one, other)).collect())
            .collect();
        let mut adjacent = vec![Vec::new(); nodes];
        for (one, others) in later.into_iter().enumerate() {
            others.iter().for_each(|&other| adjacent[other].push(one));
            adjacent[one].extend(others);
        }
        let (separators, unfinished) = Default::default();
        let mut skeleton = Self { test, testing, adjacent, separators, unfinished, can_be_given };
        skeleton.thin(constraints);
        skeleton
    }

    /// The order-independent PC search (Colombo and Maathuis): all tests of one size see the same graph.
    fn thin(&mut self, constraints: &Constraints) {
        let mut open: Vec<(usize, usize)> =
            self.pairs().filter(|&(one, other)| !is_required(constraints, one, other)).collect();
        for size in 1..=self.testing.depth.unwrap_or(usize::MAX) {
            open.retain(|&(one, other)| {
                self.adjacent[one].len().max(self.adjacent[other].len()) > size
            });
            if open.is_empty() {
                return;
            }
            let near: Vec<Vec<usize>> =
                (0..self.adjacent.len()).map(|node| self.candidates(node)).collect();
            let search = |&(one, other): &(usize, usize)| {
                self.search([one, other], [&near[one], &near[other]], size, self.test.budget())
            };
            let found: Vec<Found> = open.par_iter().with_min_len(4).map(search).collect();
            open = self.record(open, found);
        }
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        let later = |one: usize| {
            self.adjacent[one]
                .iter()
                .filter(move |&&other| other > one)
                .map(move |&other| (one, other))
        };
        (0..self.adjacent.len()).flat_map(later)
    }

    fn candidates(&self, node: usize) -> Vec<usize> {
        self.adjacent[node].iter().copied().filter(|&other| (self.can_be_given)(other)).collect()
    }

    /// Tries the sets of `size` on each of the `sides` that has no more of them than the `budget`.
    pub(super) fn search(
        &self,
        [one, other]: [usize; 2],
        mut sides: [&[usize]; 2],
        size: usize,
        budget: f64,
    ) -> Found {
        sides.sort_by_key(|side| side.len());
        for side in sides {
            let count = side.len()
                - [one, other].iter().filter(|end| side.binary_search(end).is_ok()).count();
            if size > 1
                && self.testing.depth.is_none()
                && binomial(count as u64, size as u64) > budget
            {
                return Found::TooMany;
            }
            if let Some(given) = self.test.separator(one, other, side, size, self.testing.alpha) {
                return Found::Separator(given);
            }
        }
        Found::Nothing
    }

    /// Takes in what was `found` for each of the `pairs`, and returns those that are still adjacent.
    pub(super) fn record(
        &mut self,
        pairs: Vec<(usize, usize)>,
        found: Vec<Found>,
    ) -> Vec<(usize, usize)> {
        let (mut kept, nodes) = (Vec::new(), self.adjacent.len());
        let mut gone = vec![set(nodes, []); nodes];
        for (pair @ (one, other), found) in pairs.into_iter().zip(found) {
            let Found::Separator(given) = found else {
                self.unfinished.extend(matches!(found, Found::TooMany).then_some(pair));
                kept.push(pair);
                continue;
            };
            gone[one].insert(other);
            gone[other].insert(one);
            self.unfinished.remove(&pair);
            self.separators.insert(pair, given);
        }
        self.adjacent
            .iter_mut()
            .zip(gone)
            .for_each(|(own, gone)| own.retain(|&other| !gone[other]));
        kept
    }

    /// With `mark` at every end.
    pub(super) fn pattern(&self, mark: Mark) -> Pattern {
        let mut pattern = Pattern::new(self.adjacent.len());
        self.pairs().for_each(|(one, other)| pattern.set(one, other, [mark; 2]));
        pattern
    }

    /// For two nodes that are not adjacent, how much more independent they look without each of the
    /// `middles` than with it. That is positive for a collider. It is 0 unless, with it, they are
    /// dependent at this `level`.
    ///
    /// The first set that passed the test often barely did, or did because two paths cancel. So better
    /// sets are sought, with the middle and without, by adding or dropping one neighbour at a time.
    pub(super) fn collisions(
        &self,
        one: usize,
        other: usize,
        middles: &[usize],
        level: f64,
    ) -> Vec<f64> {
        let given =
            self.separators.get(&(one.min(other), one.max(other))).cloned().unwrap_or_default();
        let mut near =
            [self.candidates(one), self.candidates(other), given.clone(), middles.to_vec()]
                .concat();
        near.sort_unstable();
        near.dedup();
        let toggled = |given: &[usize], node: usize| match given.contains(&node) {
            true => given.iter().copied().filter(|&kept| kept != node).collect(),
            false => [given, &[node]].concat(),
        };
        // The best set within so many steps that leaves `kept` as it is, with its p-value.
        let improved = |mut given: Vec<usize>, kept: Option<usize>, steps: usize| {
            let mut best = self.test.p_value(one, other, &given);
            for _ in 0..steps {
                let tried = near
                    .iter()
                    .filter(|&&node| Some(node) != kept)
                    .map(|&node| (self.test.p_value(one, other, &toggled(&given, node)), node));
                let Some((p_value, node)) =
                    tried.filter(|tried| tried.0 > best).max_by(|a, b| a.0.total_cmp(&b.0))
                else {
                    break;
                };
                (given, best) = (toggled(&given, node), p_value);
            }
            (given, best)
        };
        let [first_steps, steps] = if self.test.has_power_to_spare() { [1, 2] } else { [2, 0] };
        let (given, without) = improved(given, None, first_steps);
        let collision = |&middle: &usize| {
            let with = if given.contains(&middle) {
                1.0
            } else {
                improved(toggled(&given, middle), Some(middle), steps).1
            };
            if with <= level { without - with } else { 0.0 }
        };
        middles.iter().map(collision).collect()
    }
}

pub(super) fn is_required(constraints: &Constraints, one: usize, other: usize) -> bool {
    constraints.requires(one, other) || constraints.requires(other, one)
}

/// Says for two nodes that are not adjacent how surely each of some others is a collider between them.
pub(super) type Collisions<'a> = &'a (dyn Fn(usize, usize, &[usize]) -> Vec<f64> + Sync);

/// The unshielded colliders of `pattern`, as an end, the middle and the other end, the surest first.
pub(super) fn colliders(pattern: &Pattern, collisions: Collisions<'_>) -> Vec<[usize; 3]> {
    let from = |one: usize| {
        let mut ways: Vec<(usize, usize)> = pattern
            .adjacent(one)
            .flat_map(|middle| pattern.adjacent(middle).map(move |other| (other, middle)))
            .collect();
        ways.retain(|&(other, _)| other > one && !pattern.is_adjacent(one, other));
        ways.sort_unstable();
        let mut found = Vec::new();
        for alike in ways.chunk_by(|a, b| a.0 == b.0) {
            let (other, middles): (_, Vec<usize>) =
                (alike[0].0, alike.iter().map(|way| way.1).collect());
            let triples = middles.iter().map(|&middle| [one, middle, other]);
            found.extend(
                collisions(one, other, &middles)
                    .into_iter()
                    .zip(triples)
                    .filter(|triple| triple.0 > 0.0),
            );
        }
        found
    };
    let mut found: Vec<(f64, [usize; 3])> =
        (0..pattern.nodes()).into_par_iter().flat_map_iter(from).collect();
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found.into_iter().map(|(_, triple)| triple).collect()
}
