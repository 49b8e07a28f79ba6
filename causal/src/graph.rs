//! A graph over named nodes, in the form that `influence.json` stores.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

/// The marks at the two ends of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum EdgeKind {
    /// `from` causes `to`.
    #[serde(rename = "-->")]
    Directed,
}

/// An edge between two named nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// The name of the first node.
    pub from: String,
    /// The name of the second node.
    pub to: String,
    /// The marks at its ends.
    pub kind: EdgeKind,
    /// The size of the effect, where one was estimated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<f64>,
}

/// A graph over named nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    /// Distinct names.
    pub nodes: Vec<String>,
    /// Edges between those names.
    pub edges: Vec<Edge>,
}

/// The harmonic mean of precision and recall of `found` distinct edges against `truth`.
/// Finding nothing where there is nothing scores 1.
pub fn edge_f1(
    truth: impl Iterator<Item = (usize, usize)>,
    found: &HashSet<(usize, usize)>,
) -> f64 {
    let (mut true_edges, mut hits) = (0, 0);
    for edge in truth {
        true_edges += 1;
        hits += usize::from(found.contains(&edge));
    }
    match true_edges + found.len() {
        0 => 1.0,
        total => 2.0 * hits as f64 / total as f64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_uses_the_documented_names() {
        let text = r#"{"nodes":["A","B"],"edges":[{"from":"A","to":"B","kind":"-->"}]}"#;
        let graph: Graph = serde_json::from_str(text).unwrap();
        assert_eq!(serde_json::to_string(&graph).unwrap(), text);
    }

    #[test]
    fn f1_counts_a_reversed_edge_as_wrong() {
        let found = HashSet::from([(0, 1), (2, 1)]);
        // Precision 1/2 and recall 1/3.
        assert_eq!(edge_f1([(0, 1), (1, 2), (2, 0)].into_iter(), &found), 0.4);
        assert_eq!(edge_f1([].into_iter(), &found), 0.0);
        assert_eq!(edge_f1([].into_iter(), &HashSet::new()), 1.0);
    }
}
