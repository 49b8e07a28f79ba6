//! Whole runs, through the command and through the library.

mod bad_input;
mod command;
mod learning;
mod plugins;
mod support;
