//! Graphs, and the evidence for their edges.

pub mod evidence;
mod graph;

pub use graph::{Edge, EdgeKind, Graph, edge_f1};
