//! Learns a graph from data.
//!
//! A [`Study`] does it all for a file. The searches below it take any [test](crate::statistics::Independence)
//! or [score](crate::statistics::Score), and work on numbered variables.

mod families;
mod fci;
mod ges;
mod knowledge;
mod lagged;
mod lingam;
mod local;
mod method;
mod options;
mod order_search;
mod ordering;
mod pag;
mod pc;
mod redundancy;
mod skeleton;
mod study;

pub use fci::{fci, true_pag};
pub use ges::ges;
pub use knowledge::{Constraints, Knowledge};
pub use lingam::lingam;
pub use local::Local;
pub use method::{Algorithm, Statistic};
pub use options::Options;
pub use order_search::order_search;
pub use pc::{Tested, pc};
pub use skeleton::Testing;
pub use study::{Discovery, Study};
