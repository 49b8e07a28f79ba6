//! The causal engine of macm: graphs and models, and from a table to a graph and to an effect.
//!
//! ```
//! use macm_causal::{Graph, identification::{Question, identify}};
//!
//! let graph = Graph::parse("Z -> X -> Y; Z -> Y")?;
//! let question = Question::new(&graph.nodes, &["X"], &["Y"], &[])?;
//! assert_eq!(identify(&graph, &question)?.estimand.unwrap(), "Σ_{Z} P(Y | Z, X) P(Z)");
//! # Ok::<(), macm_causal::Error>(())
//! ```
//!
//! It reads and returns text, and leaves files to its caller. No result depends on the number of threads.

pub mod discovery;
mod draws;
mod error;
pub mod estimation;
pub mod evidence;
mod formats;
mod graph;
pub mod identification;
pub mod mechanism;
pub mod merging;
mod metrics;
pub mod model;
mod scanner;
pub mod statistics;
pub mod table;

pub use draws::mix;
pub use error::{Error, Result, find, suggestion};
pub use formats::Format;
pub use graph::{Class, Diagram, Edge, EdgeKind, Graph, Mark, Pattern, Set, Status};
pub use metrics::{Distances, Rates, compare, edge_f1};
