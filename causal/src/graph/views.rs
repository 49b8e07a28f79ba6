//! What follows from a named graph.

use super::{Class, Diagram, EdgeKind, Graph, Set, set};
use crate::{Result, discovery::true_pag, error::refuse};

impl Graph {
    pub(crate) fn hidden_set(&self) -> Set {
        let numbers = self.numbers();
        set(
            self.nodes.len(),
            self.hidden.iter().filter_map(|name| numbers.get(name.as_str()).copied()),
        )
    }

    /// Whether it is one structure, with no lags, and not a class.
    pub(crate) fn is_diagram(&self) -> bool {
        !self.is_pag()
            && self.edges.iter().all(|edge| {
                matches!(edge.kind, EdgeKind::Directed | EdgeKind::Bidirected)
                    && edge.lag.unwrap_or(0) == 0
            })
    }

    fn whole_diagram(&self) -> Result<Diagram> {
        if self.is_diagram() {
            self.diagram()
        } else {
            refuse("that needs a graph with only directed and bidirected edges, and no lags")
        }
    }

    /// The latent projection on the nodes that are not hidden.
    pub fn observed(&self) -> Result<Self> {
        if self.hidden.is_empty() {
            return Ok(self.clone());
        }
        let mut projected = self.whole_diagram()?.project(&self.hidden_set()).named(&self.nodes);
        projected.nodes.retain(|name| !self.hidden.contains(name));
        Ok(projected)
    }

    /// What data on its observed nodes can tell of it: a CPDAG or, with hidden common causes, a PAG.
    pub fn equivalence_class(&self) -> Result<Self> {
        let observed = self.observed()?;
        let diagram = observed.whole_diagram()?;
        let is_confounded = diagram.edges().any(|edge| edge.2 == EdgeKind::Bidirected);
        let (pattern, class) = if is_confounded {
            (true_pag(&diagram), Class::Pag)
        } else {
            (diagram.class(), Class::Cpdag)
        };
        Ok(Self { class: Some(class), ..pattern.named(&observed.nodes) })
    }

    /// The sets of observed nodes that hidden causes hold together. A class has none to give.
    pub fn c_components(&self) -> Option<Vec<Vec<&str>>> {
        let hidden = self.hidden_set();
        let diagram = self.whole_diagram().ok()?.project(&hidden);
        let named =
            |district: &Set| district.ones().map(|node| self.nodes[node].as_str()).collect();
        Some(diagram.districts(&diagram.set(hidden.zeroes())).iter().map(named).collect())
    }

    /// Whether the nodes `given` d-separate `one` from `other`, on which all of a class agree.
    pub fn separates(&self, one: usize, other: usize, given: &[usize]) -> Result<bool> {
        if one == other || given.contains(&one) || given.contains(&other) {
            return refuse("a node comes twice in the question");
        }
        let member =
            match self.is_diagram() || self.edges.iter().any(|edge| edge.lag.unwrap_or(0) > 0) {
                true => Some(self.whole_diagram()?),
                false if self.class == Some(Class::Merged) => None,
                false if self.is_pag() => self.pattern()?.ancestral_member(),
                false => self.pattern()?.member().filter(|own| own.1).map(|own| own.0),
            };
        let Some(diagram) = member else {
            return refuse("the graph does not settle which independences hold");
        };
        Ok(diagram.separates(
            &diagram.set([one]),
            &diagram.set([other]),
            &diagram.set(given.iter().copied()),
        ))
    }
}
