//! The worlds against their definitions, and the contract against its checker.

mod contract;
mod dpomdp;
mod dynamics;
mod probing;
mod support;
