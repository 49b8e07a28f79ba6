//! Joins what several sites have found into one graph.
//!
//! The union of their graphs would be wrong, as a cause that a site does not see shows there as an edge.
//! So an edge is kept only if some site sees the pair, and none separates it. Two variables that are not
//! adjacent are separated by the parents of one of them. So a kept edge is settled if some site sees all
//! neighbours of one end, and some site does so for the other.

use itertools::Itertools;

use crate::{
    Mark, Pattern,
    discovery::Local,
    graph::{DIRECTED, UNDIRECTED},
};

pub(super) const UNDETERMINED: [Mark; 2] = [Mark::Circle; 2];

/// A site's findings, and the number that each of its variables has among those of all sites.
pub struct View {
    /// In the site's own order.
    pub variables: Vec<usize>,
    /// Over the places in that list.
    pub local: Local,
}

/// What a site would have to see as well, so that the edges of one variable could be settled.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// The variable.
    pub about: usize,
    /// The site that lacks the fewest of its neighbours.
    pub site: usize,
    /// Those.
    pub variables: Vec<usize>,
}

struct Merger<'a> {
    views: &'a [View],
    /// For each variable, the sites that see it in ascending order, each with its place there.
    seen_by: Vec<Vec<(usize, usize)>>,
}

impl Merger<'_> {
    fn place(&self, site: usize, variable: usize) -> Option<usize> {
        let seen_by = &self.seen_by[variable];
        seen_by.binary_search_by_key(&site, |own| own.0).ok().map(|found| seen_by[found].1)
    }

    fn unseen(&self, site: usize, variables: impl IntoIterator<Item = usize>) -> Vec<usize> {
        variables.into_iter().filter(|&variable| self.place(site, variable).is_none()).collect()
    }

    /// Each site that sees the pair, with the set that separates it there, if any does.
    fn verdicts(&self, one: usize, other: usize) -> Vec<(usize, Option<Vec<usize>>)> {
        let verdict = |&(site, place): &(usize, usize)| {
            let View { variables, local } = &self.views[site];
            Some((
                site,
                local
                    .separator(place, self.place(site, other)?)
                    .map(|given| given.iter().map(|&own| variables[own]).collect()),
            ))
        };
        self.seen_by[one].iter().filter_map(verdict).collect()
    }

    /// A site is overruled by one that could have used its set, found the edge, and sees more of what lies
    /// around it. That cannot happen with perfect tests. With real ones, paths that nearly cancel do it.
    fn is_vetoed(&self, union: &Pattern, one: usize, other: usize) -> bool {
        let (verdicts, around) =
            (self.verdicts(one, other), union.adjacent(one).merge(union.adjacent(other)).dedup());
        let blindness = |site: usize| self.unseen(site, around.clone()).len();
        let is_overruled = |site: usize, given: &[usize]| {
            verdicts.iter().any(|(rival, own)| {
                own.is_none()
                    && self.unseen(*rival, given.iter().copied()).is_empty()
                    && blindness(*rival) < blindness(site)
            })
        };
        verdicts
            .iter()
            .any(|(site, given)| given.as_ref().is_some_and(|given| !is_overruled(*site, given)))
    }

    fn request(&self, pattern: &Pattern, about: usize) -> Request {
        let own = self.seen_by[about].iter().map(|&(site, _)| Request {
            about,
            site,
            variables: self.unseen(site, pattern.adjacent(about)),
        });
        own.min_by_key(|request| request.variables.len()).expect("some site sees each variable")
    }

    fn is_settled_at(&self, pattern: &Pattern, node: usize, partner: usize) -> bool {
        self.seen_by[node].iter().any(|&(site, place)| {
            let is_finished = |other: usize| self.views[site].local.is_finished(place, other);
            pattern.adjacent(node).all(|next| self.place(site, next).is_some())
                && self.place(site, partner).is_some_and(is_finished)
        })
    }

    /// Whether the middle of a triple is a collider, if any site separates its ends. The site that sees
    /// most around the middle decides.
    fn collides(&self, pattern: &Pattern, [one, middle, other]: [usize; 3]) -> Option<bool> {
        let separating =
            self.verdicts(one, other).into_iter().filter_map(|(site, given)| Some((site, given?)));
        let best = separating.min_by_key(|own| {
            (
                self.place(own.0, middle).is_none(),
                self.unseen(own.0, pattern.adjacent(middle)).len(),
            )
        });
        best.map(|(_, given)| !given.contains(&middle))
    }

    /// Two variables that no site separates are not thereby apart, so the rules must not take them so.
    fn orient(&self, pattern: &mut Pattern) {
        let triples = |middle: usize| {
            pattern
                .with(middle, UNDIRECTED)
                .array_combinations()
                .map(move |[one, other]| [one, middle, other])
        };
        let unshielded = (0..pattern.nodes())
            .flat_map(triples)
            .filter(|triple| !pattern.is_adjacent(triple[0], triple[2]));
        let (mut unknown, judged) = (
            Vec::new(),
            unshielded.map(|triple| (triple, self.collides(pattern, triple))).collect_vec(),
        );
        let is_possible = |pattern: &Pattern, from: usize, to: usize| !pattern.leads(to, from);
        for ([one, middle, other], collides) in judged {
            match collides {
                Some(true)
                    if is_possible(pattern, one, middle) && is_possible(pattern, other, middle) =>
                {
                    [one, other].into_iter().for_each(|end| pattern.set(end, middle, DIRECTED));
                }
                None => unknown.push((one, other)),
                _ => {}
            }
        }
        unknown.iter().for_each(|&(one, other)| pattern.set(one, other, UNDETERMINED));
        pattern.propagate(is_possible);
        unknown.into_iter().for_each(|(one, other)| pattern.remove(one, other));
    }
}

/// The graph over so many `variables`, in which an undetermined edge has two circles, and what would
/// help to settle those.
///
/// Some site must see each direct cause together with its effect, and no common cause may be hidden
/// from all.
pub fn join(variables: usize, views: &[View]) -> (Pattern, Vec<Request>) {
    let (mut merger, mut union) =
        (Merger { views, seen_by: vec![Vec::new(); variables] }, Pattern::new(variables));
    for (site, View { variables, local }) in views.iter().enumerate() {
        variables
            .iter()
            .enumerate()
            .for_each(|(place, &variable)| merger.seen_by[variable].push((site, place)));
        local
            .edges()
            .for_each(|(one, other)| union.set(variables[one], variables[other], UNDETERMINED));
    }
    let mut pattern = union.clone();
    union
        .pairs()
        .filter(|&(one, other, _)| merger.is_vetoed(&union, one, other))
        .for_each(|(one, other, _)| pattern.remove(one, other));
    for (one, other, _) in pattern.pairs().collect_vec() {
        if merger.is_settled_at(&pattern, one, other) && merger.is_settled_at(&pattern, other, one)
        {
            pattern.set(one, other, UNDIRECTED);
        }
    }
    merger.orient(&mut pattern);
    let open = (0..variables).filter(|&node| pattern.with(node, UNDETERMINED).next().is_some());
    let requests = open
        .map(|node| merger.request(&pattern, node))
        .filter(|request| !request.variables.is_empty())
        .collect();
    (pattern, requests)
}
