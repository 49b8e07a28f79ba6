//! Whole runs, through the command and through the library.

mod bad_input;
mod causal;
#[cfg(unix)]
mod cluster;
mod command;
mod learning;
mod models;
mod plugins;
mod process;
#[cfg(unix)]
mod resuming;
mod support;
mod sweeps;
