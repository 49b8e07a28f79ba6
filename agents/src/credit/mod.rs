//! Credit: whose advantages an agent learns from.
//!
//! With the whole team's, the noise in its gradient grows with the team. With only its own, it
//! ignores the harm that it does. Causal credit sums the advantages of just those agents whose
//! rewards its actions are found to move.
//!
//! An agent draws its action with known odds, so each step is a small randomised trial: the residual
//! (action taken − its probability) is uncorrelated with everything that the action does not cause.
//! `signals` builds the residuals, `pairs` tests them against every other agent's advantage, and
//! `remainder` picks up effects that are spread too thinly for any one pair to show. A
//! [`Ledger`] does that for some of the agents, so that a team's can lie on several nodes.
//!
//! `splitting` makes rewards of the agents' own out of a team reward, and `listening` uses the credit to
//! choose what an agent should hear.

mod ledger;
mod listening;
mod pairs;
mod pooling;
mod regressors;
mod remainder;
mod scheme;
mod signals;
mod split_fit;
mod splitting;

pub use ledger::{Ledger, Turn};
pub use listening::{Ear, Listener};
use macm_envs::{Result, within};
pub use pooling::{Poll, Totals};
pub use scheme::Scheme;
use serde::{Deserialize, Serialize};
pub use signals::{Advantages, Probing, Signals};
pub use split_fit::SplitFit;
pub use splitting::{Equations, Gradients, Split, Splitting};

/// Evidence is kept, saved and moved in tiles of so many consecutive agents.
pub const CAUSES_PER_TILE: usize = 8;

/// Whose advantages an agent learns from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// Its own and those of the agents that it is found to affect.
    Causal,
    /// Everyone's.
    Team,
    /// Its own.
    Local,
    /// Its own and those of the agents that the world says it affects.
    Oracle,
}

/// The settings of the search for influence, which are the `[merger]` table of a topology.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The expected share of false edges among those that pass the test.
    pub false_discovery_rate: f64,
    /// The least share of an agent's total effect that an edge must carry. Influence is transitive,
    /// so without this the graph would fill in as data accumulate.
    pub min_share: f32,
    /// Whether residuals are also multiplied by what the agent saw. That finds effects which cancel
    /// on average, and reveals more to the merger.
    pub context: bool,
    /// In larger teams that have links, only agents within two links of one another are tested.
    pub all_pairs_up_to: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { false_discovery_rate: 0.05, min_share: 0.04, context: true, all_pairs_up_to: 256 }
    }
}

impl Config {
    /// Refuses settings that are out of range.
    pub fn check(&self) -> Result<()> {
        within("false_discovery_rate", self.false_discovery_rate, 1e-9..=0.5)?;
        within("min_share", self.min_share, 0.0..=1.0)
    }
}

/// An agent that another affects.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Influence {
    /// The agent that is affected.
    pub target: usize,
    /// The typical change in its discounted reward, where that was estimated.
    pub size: Option<f32>,
}

/// The sum of rows of `length` numbers, in their order.
fn sum<'a>(length: usize, rows: impl Iterator<Item = &'a [f32]>) -> Vec<f32> {
    let mut total = vec![0.0; length];
    rows.for_each(|row| total.iter_mut().zip(row).for_each(|(total, value)| *total += value));
    total
}
