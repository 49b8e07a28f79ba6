//! Finds where a run starts: in a new directory, or at a checkpoint in an old one.

use std::path::Path;

use bytes::Bytes;
use indicatif::HumanCount;
use macm_envs::{Error, Result};

use super::RunOptions;
use crate::{
    Summary, Topology,
    protocol::Snapshot,
    store::{self, RunDirectory, STATUS, SUMMARY, Status, TOPOLOGY},
    topology::{
        keys::{essence, first_change},
        read_topology, read_whole,
    },
};

pub(super) enum Opening {
    Finished(Box<Summary>),
    Start(Box<Start>),
}

pub(super) struct Start {
    pub(super) directory: RunDirectory,
    pub(super) snapshot: Option<Snapshot>,
    pub(super) status: Status,
}

/// How the run stored at `path` differs from `topology`, its length aside.
fn difference(path: &Path, topology: &Topology) -> Result<Option<String>> {
    let (stored, given) =
        (essence(&read_topology(&path.join(TOPOLOGY))?), essence(&topology.resolved));
    let is_changed =
        |(name, bytes): &&(String, Bytes)| read_whole(&path.join(name)).as_deref() != Ok(bytes);
    let input = || topology.inputs.iter().find(is_changed).map(|(name, _)| name.as_str());
    Ok(first_change(&stored, &given)
        .or(first_change(&given, &stored))
        .or_else(input)
        .map(String::from))
}

/// The directory of the earlier run that `options` ask to go on with, if there is one.
pub(super) fn earlier(topology: &Topology, options: &RunOptions) -> Result<Option<RunDirectory>> {
    match &options.out {
        _ if !options.resume => Ok(None),
        Some(out) if !store::is_run(out) => Ok(None),
        Some(out) => match difference(out, topology)? {
            None => RunDirectory::open(out).map(Some),
            Some(key) => Err(Error::Input(format!(
                "{} holds a run with another {key}; choose another --out",
                out.display()
            ))),
        },
        None => {
            let is_alike = |path: &Path| {
                let is_as_long =
                    |status: Status| status.planned_env_steps == topology.run.planned_steps();
                difference(path, topology) == Ok(None)
                    && store::read_json(&path.join(STATUS)).is_ok_and(is_as_long)
            };
            let mut unfinished = store::numbered(&topology.name);
            unfinished.retain(|path| !path.join(SUMMARY).exists() && is_alike(path));
            // One that cannot be claimed is still going on.
            Ok(unfinished.iter().find_map(|path| RunDirectory::open(path).ok()))
        }
    }
}

pub(super) fn create(topology: &Topology, options: &RunOptions) -> Result<Opening> {
    let directory = RunDirectory::create(options.out.as_deref(), topology)?;
    let status = Status { name: topology.name.clone(), ..Status::default() };
    Ok(Opening::Start(Box::new(Start { directory, snapshot: None, status })))
}

/// Prepares to go on in `directory` with `topology`, which may be longer than the stored one.
pub(super) fn reopen(
    directory: RunDirectory,
    topology: &Topology,
    say: impl Fn(&str),
) -> Result<Opening> {
    let (place, planned) = (directory.path.display(), topology.run.planned_steps());
    let summary = directory.path.join(SUMMARY);
    let summary: Option<Summary> =
        summary.exists().then(|| store::read_json(&summary)).transpose()?;
    if let Some(summary) = summary.as_ref().filter(|summary| summary.env_steps == planned) {
        say(&format!("{place} is finished already; --set run.steps=N would extend it"));
        return Ok(Opening::Finished(Box::new(Summary {
            directory: directory.path.clone(),
            ..summary.clone()
        })));
    }
    let snapshot = directory.read_checkpoint(&say)?;
    if summary.is_some() && snapshot.is_none() {
        return Err(Error::Input(format!("{place} has no checkpoint, so it cannot be extended")));
    }
    // The status holds nothing that the run cannot do without.
    let mut status: Status = store::read_json(&directory.path.join(STATUS)).unwrap_or_default();
    let saved =
        snapshot.as_ref().map_or(0, |last| last.iteration * topology.run.steps_per_iteration());
    let reached = summary.as_ref().map_or(saved, |summary| summary.env_steps);
    let is_replanned = summary.is_some() || ![0, planned].contains(&status.planned_env_steps);
    if planned < reached || (planned == reached && is_replanned) {
        let reached = HumanCount(reached as u64);
        return Err(Error::Input(format!(
            "{place} has already taken {reached} steps, so run.steps must be more than that"
        )));
    }

    directory.sweep_up("");
    if let Some(summary) = &summary {
        directory.set_results_aside(summary, topology)?;
    }
    directory.keep(TOPOLOGY, &topology.resolved)?;
    if status.name.is_empty() {
        status.name = summary.map_or_else(|| super::label(&directory.path), |summary| summary.name);
    }
    status.replanned_at.extend((is_replanned && saved > 0).then_some(saved));
    status.resumes += 1;
    say(&format!("going on with {place} from step {}", HumanCount(saved as u64)));
    Ok(Opening::Start(Box::new(Start { directory, snapshot, status })))
}
