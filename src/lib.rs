//! Decentralised multi-agent learning with causal models.
//!
//! A [`Topology`] describes an experiment. [`run`] trains it with supervised actors and writes a run
//! directory, [`resume`] goes on from a checkpoint, [`evaluate`] tests a stored team, and [`ask`] puts a
//! question to its causal model. To add worlds or learners, register them in a [`Registry`] and call [`main`].

mod acting;
mod actors;
mod asking;
mod cli;
mod cluster;
mod comparison;
mod digest;
mod earnings;
mod evaluation;
mod figures;
#[cfg(unix)]
mod hosted;
mod memory;
mod plan;
mod progress;
mod protocol;
mod report;
mod rollout;
mod stop;
mod store;
mod sweep;
mod telemetry;
mod topology;
mod training;
mod worker;

pub use asking::{Answer, Question, ask};
pub use cli::main;
pub use cluster::Secret;
pub use evaluation::{Actions, Comparison, Evaluation, Outcome, Scenario, Setback, evaluate};
pub use macm_agents as agents;
pub use macm_causal as causal;
pub use macm_envs::{self as envs, Error, Result};
pub use stop::Stop;
pub use store::Summary;
pub use topology::Topology;
pub use training::{Nodes, RunOptions, resume, run};

/// The worlds and learners that topologies can name. The default has the built-in ones.
pub struct Registry {
    /// By `env.name`.
    pub worlds: envs::Catalogue<dyn envs::Environment>,
    /// By `learner.algorithm`.
    pub learners: envs::Catalogue<dyn agents::Algorithm>,
}

impl Default for Registry {
    fn default() -> Self {
        let mut worlds = envs::worlds::catalogue();
        #[cfg(unix)]
        hosted::register(&mut worlds);
        Self { worlds, learners: agents::catalogue() }
    }
}

impl Registry {
    fn plugins(&self) -> cluster::Plugins {
        cluster::Plugins {
            worlds: self.worlds.names().map(String::from).collect(),
            learners: self.learners.names().map(String::from).collect(),
        }
    }
}

/// Numbers by name, in the order of their columns.
pub type Columns = indexmap::IndexMap<String, f64>;
