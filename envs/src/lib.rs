//! The environment contract and the built-in worlds.
//!
//! A world is a table: one row per replica, and one or more columns per named variable. Its
//! [`Spec`] says who owns and who sees each variable, so observations, interventions, borders and
//! snapshots are the same code for every world.
//!
//! Most worlds implement [`Mechanisms`] and get the rest from [`Simulated`]. A world that lives
//! outside the process implements [`Environment`] and [`World`] itself. Either must pass
//! [`conformance::check`].

mod actions;
pub mod codec;
pub mod conformance;
mod contract;
mod draws;
mod error;
mod nodes;
pub mod probing;
mod regions;
mod registry;
mod senses;
mod settings;
mod simulator;
mod spec;
mod team_reward;
pub mod worlds;

pub use actions::ActionSpace;
pub use contract::{
    Background, Baseline, Batch, Controller, Ending, Environment, Frame, Hold, Problem, Tally,
    TeamPolicy, World,
};
pub use draws::{Key, Stream};
pub use error::{Error, Result};
pub use macm_causal::suggestion;
pub use nodes::{Node, Take, Tape};
pub use regions::{Border, Cut};
pub use registry::Catalogue;
pub use senses::{Encoder, Feature, Heard, Senses, Slots, Subscriptions};
pub use settings::{Files, MAX_AGENTS, MAX_HORIZON, Settings, require, team_size, within};
pub use simulator::{Mechanisms, Simulated, Step};
pub use spec::{AgentSpec, Domain, Reward, Sharing, Spec, Variable, VariableId};
pub use team_reward::with_team_reward;
