//! The multi-agent causal model: each agent's local model, and the graph that joins them.
//!
//! All agents keep a journal of the same steps, each with only what it sees itself. So a
//! variable can be shared long after the fact, and only when someone needs it. From time to time the
//! [`Merger`] opens a round, in which it tells owners what to share with whom. Each [`LocalModel`] then
//! learns the mechanisms of its own variables, and answers with edges, but never with values.

mod atlas;
mod explanation;
mod journal;
mod local;
mod merger;
mod needs;
mod team;

pub use atlas::{Access, Atlas};
pub use explanation::Source;
pub use journal::{Record, Tracks};
pub use local::{Findings, LocalModel, Round, Task};
use macm_envs::Node;
pub use merger::{Brief, Merged, Merger, Request};
use serde::{Deserialize, Serialize};
pub use team::{Cell, TeamModel};

/// What a merged model takes for granted.
pub const ASSUMPTIONS: [&str; 4] = [
    "a step depends only on the variables before it and on the actions",
    "an agent's variables have direct causes only near it: on the map, or among those found to affect it",
    "a private variable has no direct cause that is private to another agent",
    "where a variable is an exact copy of another agent's action, it carries that action's effect",
];

/// A direct cause of a variable or a reward.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// The cause.
    pub from: Node,
    /// The effect.
    pub to: Node,
    /// 0 from the first half of a step to the second, and otherwise 1.
    pub lag: usize,
    /// The slope, if the mechanism is one straight line.
    pub weight: Option<f32>,
}

impl Link {
    /// What tells it from other links.
    pub fn key(&self) -> (Node, Node, usize) {
        (self.to, self.from, self.lag)
    }
}
