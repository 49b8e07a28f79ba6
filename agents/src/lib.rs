//! Networks, learners and credit assignment.
//!
//! A learner is an [`Algorithm`]. For each [`Shape`] of agent it gives a [`Method`], which acts and
//! predicts from [`Parameters`], and a [`Trainer`], which improves them.

mod adam;
mod contract;
pub mod credit;
mod experience;
mod gru;
mod kernels;
mod layout;
pub mod model;
mod network;
mod normaliser;
mod ppo;
mod q_learning;
pub mod returns;

pub use contract::{
    Algorithm, Cadence, Choice, Decisions, Diagnostics, Lesson, Method, Parameters, Shape, Tensor,
    Trainer, Transition, View,
};
pub use experience::{Assessment, Experience};
pub use kernels::{fuses_multiply_add, instruction_level};
use macm_envs::Catalogue;

/// Every built-in learner, by its `learner.algorithm`.
pub fn catalogue() -> Catalogue<dyn Algorithm> {
    let mut learners = Catalogue::default();
    learners.register("ppo", ppo::build);
    learners.register("q-learning", q_learning::build);
    learners
}
