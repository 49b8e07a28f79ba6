//! Between a DAG and its equivalence class.

use super::{
    Diagram, Mark, Pattern,
    pattern::{DIRECTED, REVERSED, UNDIRECTED},
};

impl Diagram {
    /// The class of DAGs with its independences that also agree with it on the edges that are `fixed`.
    pub fn class_with(&self, fixed: impl Fn(usize, usize) -> bool) -> Pattern {
        let mut pattern = Pattern::new(self.nodes());
        let is_parent =
            |cause: usize, effect: usize| self.parents(effect).binary_search(&cause).is_ok();
        for child in 0..self.nodes() {
            for &parent in self.parents(child) {
                let is_apart = |&other: &usize| {
                    other != parent && !is_parent(other, parent) && !is_parent(parent, other)
                };
                let is_compelled = self.parents(child).iter().any(is_apart) || fixed(parent, child);
                pattern.set(parent, child, if is_compelled { DIRECTED } else { UNDIRECTED });
            }
        }
        pattern.propagate(|_, _, _| true);
        pattern
    }

    /// The CPDAG: the class of all DAGs with its independences.
    pub fn class(&self) -> Pattern {
        self.class_with(|_, _| false)
    }
}

impl Pattern {
    /// Whether Meek's four rules direct the undirected edge from `from` to `to`.
    fn is_implied(&self, from: usize, to: usize) -> bool {
        let beside =
            || self.parents(to).filter(|&parent| self.marks(from, parent) == Some(UNDIRECTED));
        let is_apart = |one: usize, other: usize| one != other && !self.is_adjacent(one, other);
        self.parents(from).any(|parent| is_apart(parent, to))
            || self.parents(to).any(|parent| self.is_parent(from, parent))
            || beside().any(|one| beside().any(|other| is_apart(one, other)))
            || beside().any(|near| {
                self.parents(near).any(|far| {
                    self.marks(from, far).is_some_and(|own| own[0] != Mark::Circle)
                        && is_apart(far, to)
                })
            })
    }

    /// Directs every edge that would otherwise make a cycle or a new collider, if that is `allowed`.
    pub(crate) fn propagate(&mut self, allowed: impl Fn(&Self, usize, usize) -> bool) {
        let mut open: Vec<[usize; 2]> = self
            .pairs()
            .filter(|pair| pair.2 == UNDIRECTED)
            .map(|(one, other, _)| [one, other])
            .collect();
        loop {
            let before = open.len();
            open.retain(|&[one, other]| {
                let mut ways = [(one, other), (other, one)].into_iter();
                let way =
                    ways.find(|&(from, to)| self.is_implied(from, to) && allowed(self, from, to));
                way.inspect(|&(from, to)| self.set(from, to, DIRECTED)).is_none()
            });
            if open.len() == before {
                return;
            }
        }
    }

    /// A DAG of the class, and whether it has just the same colliders (Dor and Tarsi). A pattern from
    /// fallible tests may have no such DAG. One with a directed cycle has none at all.
    pub fn member(&self) -> Option<(Diagram, bool)> {
        let (mut rest, mut diagram, mut is_faithful) =
            (self.clone(), Diagram::new(self.nodes()), true);
        let (mut stack, mut left): (Vec<usize>, _) =
            ((0..self.nodes()).collect(), super::set(self.nodes(), 0..self.nodes()));
        let is_sink = |rest: &Self, node: usize| rest.with(node, DIRECTED).next().is_none();
        while !left.is_clear() {
            let node = match stack.pop() {
                Some(node) => {
                    let is_shielded = |beside: usize| {
                        rest.adjacent(node)
                            .all(|other| other == beside || rest.is_adjacent(beside, other))
                    };
                    if !(left[node]
                        && is_sink(&rest, node)
                        && rest.with(node, UNDIRECTED).all(is_shielded))
                    {
                        continue;
                    }
                    node
                }
                None => {
                    is_faithful = false;
                    left.ones().find(|&node| is_sink(&rest, node))?
                }
            };
            left.remove(node);
            for (other, marks) in rest.ends(node).to_vec() {
                match marks {
                    REVERSED | UNDIRECTED => diagram.add_edge(other, node),
                    _ => diagram.add_confounder(other, node),
                }
                rest.remove(other, node);
                stack.push(other);
            }
        }
        Some((diagram, is_faithful))
    }

    /// A maximal ancestral graph of a PAG (Zhang).
    pub(crate) fn ancestral_member(&self) -> Option<Diagram> {
        let mut circles = Pattern::new(self.nodes());
        self.pairs()
            .filter(|pair| pair.2 == [Mark::Circle; 2])
            .for_each(|(one, other, _)| circles.set(one, other, UNDIRECTED));
        let mut diagram = circles.member()?.0;
        for (from, to, kind) in self.edges() {
            match kind.marks() {
                DIRECTED | [Mark::Circle, Mark::Arrow] => diagram.add_edge(from, to),
                [Mark::Arrow, Mark::Arrow] => diagram.add_confounder(from, to),
                UNDIRECTED => return None,
                _ => {}
            }
        }
        diagram.cycle().is_none().then_some(diagram)
    }

    /// The parts of the class that come of directing, in both ways, each edge that `next` picks. There
    /// are none if they would be more than `limit`.
    pub fn split(
        &self,
        limit: usize,
        next: impl Fn(&Self) -> Option<(usize, usize)>,
    ) -> Option<Vec<Self>> {
        let (mut open, mut parts) = (vec![self.clone()], Vec::new());
        let is_acyclic = |pattern: &Self, from, to| !pattern.leads(to, from);
        open[0].propagate(is_acyclic);
        while let Some(pattern) = open.pop() {
            let Some((one, other)) = next(&pattern) else {
                parts.push(pattern);
                continue;
            };
            for (from, to) in [(other, one), (one, other)]
                .into_iter()
                .filter(|&(from, to)| is_acyclic(&pattern, from, to))
            {
                let mut part = pattern.clone();
                part.set(from, to, DIRECTED);
                part.propagate(is_acyclic);
                open.push(part);
            }
            if parts.len() + open.len() > limit {
                return None;
            }
        }
        Some(parts)
    }

    /// All DAGs of the class, unless they are more than `limit`.
    pub fn members(&self, limit: usize) -> Option<Vec<Diagram>> {
        let next = |pattern: &Self| {
            pattern.pairs().find(|pair| pair.2 == UNDIRECTED).map(|(one, other, _)| (one, other))
        };
        Some(self.split(limit, next)?.iter().filter_map(|part| Some(part.member()?.0)).collect())
    }

    /// Each subset of `nodes` whose members are all adjacent, up to `limit` of them, smallest first.
    pub(crate) fn cliques(&self, nodes: &[usize], limit: usize) -> Vec<Vec<usize>> {
        let (mut cliques, mut done) = (vec![Vec::<usize>::new()], 0);
        while done < cliques.len() && cliques.len() < limit {
            let clique = cliques[done].clone();
            let fits = |&&node: &&usize| {
                clique.iter().all(|&member| member < node && self.is_adjacent(member, node))
            };
            cliques.extend(nodes.iter().filter(fits).map(|&node| [&clique[..], &[node]].concat()));
            done += 1;
        }
        cliques
    }
}
