//! Graphs. A [`Graph`] has names and is what files hold. The algorithms work on numbered nodes: in a
//! [`Diagram`], which is one causal structure, or a [`Pattern`], which stands for a class of them.

mod classes;
mod diagram;
mod pattern;
mod views;

use std::collections::HashMap;

pub use diagram::Diagram;
pub(crate) use diagram::closure;
pub(crate) use pattern::{DIRECTED, UNDIRECTED};
pub use pattern::{Mark, Pattern};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    error::{list, refuse},
};

/// A set of nodes.
pub type Set = fixedbitset::FixedBitSet;

/// The set of `members` among so many `nodes`.
pub fn set(nodes: usize, members: impl IntoIterator<Item = usize>) -> Set {
    let mut set = Set::with_capacity(nodes);
    set.extend(members);
    set
}

/// The marks at the two ends of an edge.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum EdgeKind {
    /// `from` causes `to`.
    #[default]
    #[serde(rename = "-->")]
    Directed,
    /// One causes the other.
    #[serde(rename = "---")]
    Undirected,
    /// They have a hidden common cause.
    #[serde(rename = "<->")]
    Bidirected,
    /// `to` does not cause `from`.
    #[serde(rename = "o->")]
    PartlyDirected,
    /// Either may cause the other, or something hidden both.
    #[serde(rename = "o-o")]
    Unknown,
}

impl EdgeKind {
    const ALL: [(Self, &str, [Mark; 2]); 5] = [
        (Self::Directed, "-->", [Mark::Tail, Mark::Arrow]),
        (Self::Undirected, "---", [Mark::Tail, Mark::Tail]),
        (Self::Bidirected, "<->", [Mark::Arrow, Mark::Arrow]),
        (Self::PartlyDirected, "o->", [Mark::Circle, Mark::Arrow]),
        (Self::Unknown, "o-o", [Mark::Circle, Mark::Circle]),
    ];

    /// As it is written.
    pub fn symbol(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// At `from`, and at `to`.
    pub fn marks(self) -> [Mark; 2] {
        Self::ALL[self as usize].2
    }

    /// The kind with these marks, and whether it runs the other way.
    pub(crate) fn of([first, second]: [Mark; 2]) -> Option<(Self, bool)> {
        let with = |marks| Self::ALL.iter().find(|kind| kind.2 == marks).map(|kind| kind.0);
        with([first, second])
            .map(|kind| (kind, false))
            .or_else(|| Some((with([second, first])?, true)))
    }
}

/// Whether sites that each see some variables can vouch for an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// It is there.
    Settled,
    /// It may be due to variables that no site sees with its ends.
    Undetermined,
}

/// An edge between two named nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// The name of the first node.
    pub from: String,
    /// The name of the second node.
    pub to: String,
    /// The marks at its ends.
    #[serde(default)]
    pub kind: EdgeKind,
    /// How many steps `from` comes before `to`, in a time series.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lag: Option<usize>,
    /// The size of the effect, where one was estimated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<f64>,
    /// The share of bootstrap samples in which the two are adjacent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
    /// The share in which the edge also has these marks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind_confidence: Option<f64>,
    /// In a merged graph.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
}

/// What a graph stands for, where its edges do not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    /// All DAGs with the same independences.
    Cpdag,
    /// All structures with the same independences, hidden causes allowed. Even `-->` may be confounded.
    Pag,
    /// All DAGs that fit what several sites see. An edge with two circles may be absent, and undirected
    /// edges may meet in a collider.
    Merged,
}

impl Class {
    const ALL: [(Self, &str); 3] =
        [(Self::Cpdag, "cpdag"), (Self::Pag, "pag"), (Self::Merged, "merged")];

    /// As it is written.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub(crate) fn of(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|own| own.1 == name).map(|own| own.0)
    }
}

/// A graph over named nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    /// Distinct names.
    #[serde(default)]
    pub nodes: Vec<String>,
    /// Edges between those names.
    pub edges: Vec<Edge>,
    /// The nodes that are not observed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hidden: Vec<String>,
    /// The class that it stands for, if it is a whole one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<Class>,
    /// Pairs that it has no edge for, but some bootstrap samples had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<Edge>,
}

impl Graph {
    /// Whether it is a partial ancestral graph.
    pub fn is_pag(&self) -> bool {
        let has_circle = || self.edges.iter().any(|edge| edge.kind.marks()[0] == Mark::Circle);
        self.class == Some(Class::Pag) || (self.class != Some(Class::Merged) && has_circle())
    }

    /// The number of each node, by its name.
    pub fn numbers(&self) -> HashMap<&str, usize> {
        self.nodes.iter().map(String::as_str).zip(0..).collect()
    }

    /// Each edge within a step, with the numbers of its ends.
    pub(crate) fn numbered_edges(&self) -> Result<Vec<(usize, usize, EdgeKind)>> {
        let numbers = self.numbers();
        let number = |name: &str| {
            numbers.get(name).copied().ok_or_else(|| {
                Error::new(format!("`{name}` has an edge, but is not among the nodes"))
            })
        };
        let instant = self.edges.iter().filter(|edge| edge.lag.unwrap_or(0) == 0);
        instant.map(|edge| Ok((number(&edge.from)?, number(&edge.to)?, edge.kind))).collect()
    }

    /// Its directed and bidirected edges within a step. A directed cycle is refused.
    pub fn diagram(&self) -> Result<Diagram> {
        let mut diagram = Diagram::new(self.nodes.len());
        for (from, to, kind) in self.numbered_edges()? {
            match kind {
                EdgeKind::Directed => diagram.add_edge(from, to),
                EdgeKind::Bidirected => diagram.add_confounder(from, to),
                _ => {}
            }
        }
        match diagram.cycle() {
            Some(cycle) => refuse(format!(
                "the graph has a directed cycle through {}",
                list(&self.nodes, cycle)
            )),
            None => Ok(diagram),
        }
    }

    /// Its edges within a step, of which a pair may have only one.
    pub fn pattern(&self) -> Result<Pattern> {
        let mut pattern = Pattern::new(self.nodes.len());
        for (from, to, kind) in self.numbered_edges()? {
            if from == to || pattern.is_adjacent(from, to) {
                return refuse(format!(
                    "a class of graphs can have only one edge between {}",
                    list(&self.nodes, [from, to])
                ));
            }
            pattern.set(from, to, kind.marks());
        }
        Ok(pattern)
    }

    pub(crate) fn of_edges(
        nodes: &[String],
        edges: impl IntoIterator<Item = (usize, usize, EdgeKind)>,
    ) -> Self {
        let edge = |(from, to, kind): (usize, usize, _)| Edge {
            from: nodes[from].clone(),
            to: nodes[to].clone(),
            kind,
            ..Edge::default()
        };
        Self {
            nodes: nodes.to_vec(),
            edges: edges.into_iter().map(edge).collect(),
            ..Self::default()
        }
    }
}
