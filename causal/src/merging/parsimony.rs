//! Finds the undetermined edges that the rest of the graph accounts for.
//!
//! Two variables at the rim of a site's view look adjacent there whenever a path joins them through
//! variables that it lacks. If that is so at every site that sees the pair, no data speak for an edge.

use itertools::Itertools;

use super::{View, rule::UNDETERMINED};
use crate::{Pattern, Set, graph::set};

/// Whether a path without a known collider joins `one` and `other` through variables that are not `seen`.
fn has_hidden_path(pattern: &Pattern, seen: &Set, one: usize, other: usize) -> bool {
    // A variable is visited once with an arrowhead into it, and once without.
    let mut visited = [seen.clone(), seen.clone()];
    let mut open = vec![(one, false)];
    while let Some((node, is_entered)) = open.pop() {
        for next in pattern.adjacent(node) {
            if is_entered && pattern.is_parent(next, node) {
                continue;
            }
            if next == other && node != one {
                return true;
            }
            let enters = pattern.is_parent(node, next);
            if !visited[usize::from(enters)].put(next) {
                open.push((next, enters));
            }
        }
    }
    false
}

/// Takes those edges out of `pattern`, from the worst seen on, and returns them.
pub(super) fn explain_away(pattern: &mut Pattern, views: &[View]) -> Vec<(usize, usize)> {
    let sights = views.iter().map(|view| set(pattern.nodes(), view.variables.iter().copied()));
    let sights = sights.collect_vec();
    let witnesses = |one, other| sights.iter().filter(move |seen| seen[one] && seen[other]);
    let open = pattern.pairs().filter(|pair| pair.2 == UNDETERMINED);
    let mut open = open.map(|pair| (pair.0, pair.1)).collect_vec();
    let is_explained = |pattern: &Pattern, one: usize, other: usize| {
        witnesses(one, other).all(|seen| has_hidden_path(pattern, seen, one, other))
    };
    open.sort_by_cached_key(|&(one, other)| {
        // The largest share of an end's neighbours that any witness sees, in thousandths.
        let sight = |seen: &Set, end: usize| {
            1000 * pattern.adjacent(end).filter(|&next| seen[next]).count()
                / pattern.adjacent(end).count()
        };
        witnesses(one, other).map(|seen| sight(seen, one).max(sight(seen, other))).max()
    });
    open.retain(|&(one, other)| {
        is_explained(pattern, one, other).then(|| pattern.remove(one, other)).is_some()
    });
    // A path may since have lost one of its own edges.
    open.reverse();
    open.retain(|&(one, other)| {
        (!is_explained(pattern, one, other))
            .then(|| pattern.set(one, other, UNDETERMINED))
            .is_none()
    });
    open
}
