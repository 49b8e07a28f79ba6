//! A checked experiment, as a topology file describes it.

pub(crate) mod changes;
mod inputs;
pub(crate) mod keys;
mod reader;
mod sections;
mod sharing;
mod source;

use std::{collections::BTreeMap, path::Path, sync::Arc};

use indexmap::IndexMap;
pub(crate) use inputs::Inputs;
use macm_agents::{
    Algorithm,
    credit::{self, Rule},
    model::Access,
};
use macm_envs::{Background, Environment, Error, Result, Spec};
pub(crate) use sections::{EvalConfig, MAX_SHARDS, Ownership, RunConfig, SECTIONS};
use serde::{Deserialize, Serialize};
pub(crate) use sharing::{Links, Subscribing};
pub(crate) use source::{
    Override, Source, decode, read_bytes, read_text, read_topology, read_whole,
};
use toml::Table;

use self::{changes::Changes, reader::Reader, sections::ModelConfig, sharing::SharingConfig};
use crate::{Registry, cluster::Plugins, store::TOPOLOGY};

/// Whether `name` is safe as the name of a file or a tensor.
pub(crate) fn is_plain_name(name: &str) -> bool {
    !name.is_empty()
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
}

/// Agents with one learner.
pub(crate) struct Team {
    pub(crate) name: String,
    /// The key of its learner's table.
    pub(crate) key: String,
    pub(crate) members: Vec<usize>,
    pub(crate) algorithm_name: String,
    pub(crate) algorithm: Arc<dyn Algorithm>,
    pub(crate) rule: Rule,
    pub(crate) ownership: Ownership,
}

/// An experiment: a world, its agents' learners, and how long to train them.
pub struct Topology {
    source: Arc<Source>,
    pub(crate) name: String,
    pub(crate) world_name: String,
    pub(crate) environment: Arc<dyn Environment>,
    pub(crate) teams: Vec<Team>,
    pub(crate) merger: credit::Config,
    pub(crate) model: ModelConfig,
    pub(crate) sharing: SharingConfig,
    /// To whom each variable, and then each action, may be given.
    pub(crate) access: Vec<Access>,
    pub(crate) changes: Changes,
    pub(crate) run: RunConfig,
    pub(crate) eval: EvalConfig,
    /// The patterns of the actors that are pinned to each node.
    pub(crate) placement: IndexMap<String, Vec<String>>,
    /// The file with every default filled in, and with paths that point at `inputs`.
    pub(crate) resolved: String,
    pub(crate) inputs: Inputs,
    /// What the registry that read it has, which every worker must have too.
    pub(crate) plugins: Plugins,
}

/// All that another node needs to build a topology.
#[derive(Serialize, Deserialize)]
pub(crate) struct Bundle {
    resolved: String,
    inputs: Inputs,
    packages: BTreeMap<String, String>,
}

impl Topology {
    /// Reads the file at `path`. Each of `overrides` has the form `KEY=VALUE`.
    pub fn load(path: &Path, overrides: &[String], registry: &Registry) -> Result<Self> {
        Self::build(Source::read(path, Override::parse_all(overrides)?)?, registry)
    }

    pub(crate) fn bundle(&self) -> Bundle {
        Bundle {
            resolved: self.resolved.clone(),
            inputs: self.inputs.clone(),
            packages: self.background().packages.clone(),
        }
    }

    /// Builds it from `bundle` alone, unless this node's world runs on other packages.
    pub(crate) fn unbundle(
        Bundle { resolved, inputs, packages }: Bundle,
        registry: &Registry,
    ) -> Result<Self> {
        let topology =
            Self::build(Source::parse(TOPOLOGY.as_ref(), resolved, Some(inputs))?, registry)?;
        // A package that only one of them imports is none that the world needs.
        let own = &topology.background().packages;
        let difference = |(name, theirs): (&String, &String)| {
            let ours = own.get(name).filter(|&ours| ours != theirs)?;
            Some(format!("{name} {ours}, and the coordinator {theirs}"))
        };
        match packages.iter().filter_map(difference).collect::<Vec<_>>().join("; ") {
            differences if differences.is_empty() => Ok(topology),
            differences => Err(Error::Input(format!("the worker has {differences}"))),
        }
    }

    pub(crate) fn build((source, table): (Source, Table), registry: &Registry) -> Result<Self> {
        let source = Arc::new(source);
        let reader = Reader::new(source.clone(), registry);
        reader.read(table).map_err(|error| source.locate(error))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.source.path
    }

    /// Adds the file and the line to an error about a setting.
    pub(crate) fn locate(&self, error: Error) -> Error {
        self.source.locate(error)
    }

    pub(crate) fn background(&self) -> &Background {
        self.environment.problem().background()
    }

    pub(crate) fn spec(&self) -> &Spec {
        self.environment.spec()
    }
}
