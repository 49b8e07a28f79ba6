//! The causal engine, against brute force, exact values and peers' results.

mod discovery;
mod estimation;
mod formats;
mod graphs;
mod identification;
mod mechanisms;
mod merging;
mod models;
mod reference;
mod statistics;
mod support;
mod tables;
