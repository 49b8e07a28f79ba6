//! The FCI algorithm, for data that may have hidden common causes but no selection bias.

use std::collections::HashSet;

use itertools::iproduct;
use rayon::prelude::*;

use super::{
    Constraints, Tested, Testing,
    pag::{Orienter, with_colliders},
    skeleton::{Found, Skeleton, is_required},
};
use crate::{Diagram, Mark, Pattern, Set, graph::set, statistics::Independence};

/// A search beyond the neighbours of a pair gets this share of a test's budget.
const SHARE_OF_BUDGET: f64 = 1.0 / 64.0;

/// Whether a walk through these three may be on the way to a node that is needed to separate its start.
fn may_collide(pattern: &Pattern, [one, middle, other]: [usize; 3]) -> bool {
    pattern.is_adjacent(one, other)
        || [one, other].iter().all(|&end| pattern.mark(end, middle) == Some(Mark::Arrow))
}

/// Possible-D-Sep of `node`, without its `partner`.
fn possible_separators(pattern: &Pattern, node: usize, partner: usize) -> Vec<usize> {
    let mut stack: Vec<(usize, usize)> =
        pattern.adjacent(node).filter(|&next| next != partner).map(|next| (node, next)).collect();
    let mut seen: HashSet<(usize, usize)> = stack.iter().copied().collect();
    while let Some((before, at)) = stack.pop() {
        let onward = pattern.adjacent(at).filter(|next| {
            ![before, node, partner].contains(next) && may_collide(pattern, [before, at, *next])
        });
        stack.extend(onward.map(|next| (at, next)).filter(|&step| seen.insert(step)));
    }
    set(pattern.nodes(), seen.into_iter().map(|step| step.1)).ones().collect()
}

/// Removes edges that only sets beyond the neighbours of their ends can separate, and returns whether
/// there were any.
///
/// Such an edge looks confounded. So does a further edge at each end, to a cause of the other end, and
/// those two causes are not adjacent (Claassen, Mooij and Heskes). Few edges look so, and the others are
/// spared the search and its chance of error.
pub(super) fn separate_distant(skeleton: &mut Skeleton<'_>, constraints: &Constraints) -> bool {
    let pattern = with_colliders(skeleton.pattern(Mark::Circle), &|one, other, middles| {
        skeleton.collisions(one, other, middles, skeleton.testing.alpha)
    });
    let search = |&(one, other): &(usize, usize)| {
        let [ones, others] = [[one, other], [other, one]].map(|own| {
            pattern.possible_ancestors(
                &set(pattern.nodes(), [own[0]]),
                &set(pattern.nodes(), [own[1]]),
            )
        });
        let witnesses = |node: usize, partner: usize, causes: &Set| {
            pattern
                .adjacent(node)
                .filter(|&next| {
                    next != partner && causes[next] && may_collide(&pattern, [next, node, partner])
                })
                .collect::<Vec<_>>()
        };
        let mut ends = iproduct!(witnesses(one, other, &others), witnesses(other, one, &ones));
        if !ends.any(|(near, far)| near != far && !pattern.is_adjacent(near, far)) {
            return Found::Nothing;
        }
        let mut sides =
            [possible_separators(&pattern, one, other), possible_separators(&pattern, other, one)];
        sides.iter_mut().for_each(|side| side.retain(|&node| ones[node] || others[node]));
        let sizes = 2..=sides[0]
            .len()
            .max(sides[1].len())
            .min(skeleton.testing.depth.unwrap_or(usize::MAX));
        let mut found = sizes.map(|size| {
            skeleton.search(
                [one, other],
                [&sides[0], &sides[1]],
                size,
                SHARE_OF_BUDGET * skeleton.test.budget(),
            )
        });
        found.find(|found| !matches!(found, Found::Nothing)).unwrap_or(Found::Nothing)
    };
    let open: Vec<(usize, usize)> =
        skeleton.pairs().filter(|&(one, other)| !is_required(constraints, one, other)).collect();
    let found: Vec<Found> = open.par_iter().map(search).collect();
    open.len() > skeleton.record(open, found).len()
}

/// The partial ancestral graph that fits the `test`.
pub fn fci(test: &dyn Independence, testing: Testing, constraints: &Constraints) -> Tested {
    let mut skeleton = Skeleton::new(test, testing, constraints, |_, _| true, &|_| true);
    while separate_distant(&mut skeleton, constraints) {}
    let mut pattern = skeleton.pattern(Mark::Circle);
    for (one, other) in skeleton.pairs() {
        let mark = |from: usize, to: usize| match () {
            () if constraints.requires(from, to) => Mark::Tail,
            () if constraints.requires(to, from) || !constraints.allows(from, to) => Mark::Arrow,
            () => Mark::Circle,
        };
        pattern.set(one, other, [mark(one, other), mark(other, one)]);
    }
    let pattern = Orienter::complete(pattern, &|one, other, middles| {
        skeleton.collisions(one, other, middles, skeleton.testing.alpha)
    });
    Tested { pattern, unfinished: skeleton.unfinished.len() }
}

/// The partial ancestral graph of a known structure, without any search.
pub fn true_pag(diagram: &Diagram) -> Pattern {
    let nodes = diagram.nodes();
    let ancestors: Vec<_> =
        (0..nodes).map(|node| diagram.ancestors(&diagram.set([node]))).collect();
    // If anything separates two nodes, their ancestors do.
    let is_inseparable = |one: usize, other: usize| {
        let mut given = &ancestors[one] | &ancestors[other];
        [one, other].into_iter().for_each(|end| given.remove(end));
        !diagram.separates(&diagram.set([one]), &diagram.set([other]), &given)
    };
    let mut pattern = Pattern::new(nodes);
    diagram.edges().for_each(|(one, other, _)| pattern.set(one, other, [Mark::Circle; 2]));
    let is_near_confounder = |node: usize| {
        [node].iter().chain(diagram.children(node)).any(|&own| !diagram.spouses(own).is_empty())
    };
    let near: Vec<usize> = (0..nodes).filter(|&node| is_near_confounder(node)).collect();
    for (place, &one) in near.iter().enumerate() {
        near[..place]
            .iter()
            .filter(|&&other| is_inseparable(one, other))
            .for_each(|&other| pattern.set(one, other, [Mark::Circle; 2]));
    }
    let collisions = |one: usize, other: usize, middles: &[usize]| {
        middles
            .iter()
            .map(
                |&middle| {
                    if ancestors[one][middle] || ancestors[other][middle] { -1.0 } else { 1.0 }
                },
            )
            .collect()
    };
    Orienter::complete(pattern, &collisions)
}
