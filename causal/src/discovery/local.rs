//! What one site can say of its own variables, whose other causes it may not see: which pairs nothing
//! separates, and what separates the rest.

use rustc_hash::FxHashMap;

use super::{Constraints, Testing, fci::separate_distant, skeleton::Skeleton};
use crate::{Diagram, Mark, Pattern, statistics::Independence};

/// All that a site tells the merger. It holds no value of any variable.
#[derive(Clone, Debug)]
pub struct Local {
    adjacent: Pattern,
    /// By the pair with its lower node first. A pair that is not here needs no set.
    separators: FxHashMap<(usize, usize), Vec<usize>>,
    unfinished: std::collections::BTreeSet<(usize, usize)>,
    /// The edges of the best DAG that a test has separated.
    disputed: Vec<(usize, usize)>,
}

impl Local {
    /// By tests alone, or from the `best` DAG of a score, which loses far fewer weak edges.
    ///
    /// A DAG cannot show a hidden cause, and makes up for one by edges that some set would separate. Each
    /// of those closes a triangle (Ogarrio, Spirtes and Ramsey), so only such edges are tested.
    pub fn new(test: &dyn Independence, testing: Testing, best: Option<&Diagram>) -> Self {
        let (mut constraints, start) =
            (Constraints::none(test.variables()), best.map(Diagram::class));
        let is_candidate = |one: usize, other: usize| {
            start.as_ref().is_none_or(|start| start.is_adjacent(one, other))
        };
        for (from, to, _) in best.iter().flat_map(|dag| dag.edges()) {
            if start.as_ref().is_some_and(|start| {
                !start.adjacent(from).any(|third| start.is_adjacent(third, to))
            }) {
                constraints.required.add_edge(from, to);
            }
        }
        let mut skeleton = Skeleton::new(test, testing, &constraints, is_candidate, &|_| true);
        if let Some(dag) = best {
            let order = dag.order();
            for (place, &later) in
                order.iter().enumerate().filter(|own| !dag.parents(*own.1).is_empty())
            {
                let apart = order[..place].iter().filter(|&&earlier| !is_candidate(earlier, later));
                skeleton.separators.extend(apart.map(|&earlier| {
                    ((earlier.min(later), earlier.max(later)), dag.parents(later).to_vec())
                }));
            }
        }
        while separate_distant(&mut skeleton, &constraints) {}
        let adjacent = skeleton.pattern(Mark::Tail);
        let edges = best.iter().flat_map(|dag| dag.edges()).map(|edge| (edge.0, edge.1));
        Self {
            disputed: edges.filter(|&(from, to)| !adjacent.is_adjacent(from, to)).collect(),
            adjacent,
            separators: skeleton.separators,
            unfinished: skeleton.unfinished,
        }
    }

    /// Takes back the edges of the best DAG between variables for which `is_surrounded` says that all their
    /// neighbours are here. No hidden cause can have made those, so the test that separated them met paths
    /// that nearly cancel.
    pub(crate) fn trust_score(&mut self, is_surrounded: impl Fn(usize) -> bool) {
        for &(from, to) in &self.disputed {
            if is_surrounded(from) && is_surrounded(to) {
                self.adjacent.set(from, to, [Mark::Tail; 2]);
            }
        }
    }

    /// The pairs that nothing was found to separate.
    pub(crate) fn edges(&self) -> impl Iterator<Item = (usize, usize)> {
        self.adjacent.pairs().map(|pair| (pair.0, pair.1))
    }

    pub(crate) fn separator(&self, one: usize, other: usize) -> Option<&[usize]> {
        let given = self.separators.get(&(one.min(other), one.max(other)));
        (!self.adjacent.is_adjacent(one, other)).then(|| given.map_or(&[][..], Vec::as_slice))
    }

    /// Whether all sets that might separate the pair were tried.
    pub(crate) fn is_finished(&self, one: usize, other: usize) -> bool {
        !self.unfinished.contains(&(one.min(other), one.max(other)))
    }
}
