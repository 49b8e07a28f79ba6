//! The state of a whole run between two iterations.
//!
//! It is kept in parts that do not depend on which actor held them, so a run can go on from it with
//! any number of nodes.

use std::{collections::BTreeMap, ops::Range};

use bytes::Bytes;
use macm_envs::{Error, Result, codec};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The name of a part. Checkpoints store these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Part {
    Scoreboard,
    /// The evidence about one tile of causes.
    Tile(usize),
    /// One set of parameters, with its trainer.
    Owner(usize),
    World(Plot),
    /// The coordinator's copy of the model, and the subscriptions.
    Knowledge,
    /// One agent's causal model and evidence about offers.
    Mind(usize),
    /// The model merger's state.
    Model,
    /// The fit of a team reward's split.
    Split,
}

/// Some replicas of some agents, each given by the first and the one after the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Plot {
    replicas: (usize, usize),
    agents: (usize, usize),
}

impl Plot {
    pub(crate) fn new(replicas: &Range<usize>, agents: &Range<usize>) -> Self {
        Self { replicas: (replicas.start, replicas.end), agents: (agents.start, agents.end) }
    }

    pub(crate) fn replicas(self) -> Range<usize> {
        self.replicas.0..self.replicas.1
    }

    pub(crate) fn agents(self) -> Range<usize> {
        self.agents.0..self.agents.1
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        let meet = |a: (usize, usize), b: (usize, usize)| a.0 < b.1 && b.0 < a.1;
        meet(self.replicas, other.replicas) && meet(self.agents, other.agents)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// How many iterations are over.
    pub(crate) iteration: usize,
    pub(crate) parts: BTreeMap<Part, Bytes>,
}

impl Snapshot {
    pub(super) fn part(&self, part: Part) -> Result<&[u8]> {
        let missing = || Error::Failure(format!("the snapshot has no part {part:?}"));
        self.parts.get(&part).map(|bytes| &bytes[..]).ok_or_else(missing)
    }

    /// Reads `part` into `state`, which stays as it is if the run was saved without that part.
    pub(crate) fn restore_if_kept<T: DeserializeOwned>(
        &self,
        part: Part,
        state: &mut T,
    ) -> Result<()> {
        if let Some(bytes) = self.parts.get(&part) {
            *state = codec::decode(super::SNAPSHOT_VERSION, bytes)?;
        }
        Ok(())
    }

    pub(super) fn worlds(&self) -> impl Iterator<Item = (Plot, &[u8])> {
        let from_first = self.parts.range(Part::World(Plot::new(&(0..0), &(0..0)))..);
        from_first.filter_map(|(part, bytes)| match part {
            Part::World(plot) => Some((*plot, &bytes[..])),
            _ => None,
        })
    }
}
