//! Finds runs, and sorts them into tasks and learners by what their topologies say.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use macm_envs::{Error, Result};
use rayon::prelude::*;
use serde::Serialize;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::{
    Columns, Summary,
    store::{self, STATUS, SUMMARY, Status, TESTS, TOPOLOGY},
    sweep::{Entry, MANIFEST, Manifest},
    topology::{
        keys::{essence, is_within},
        read_topology, read_whole,
    },
};

/// Keys with their values as text.
type Settings = BTreeMap<String, String>;

pub(super) struct Run {
    pub(super) summary: Summary,
    /// The steps and the columns of each test.
    pub(super) tests: Vec<(usize, Columns)>,
}

/// A run that a comparison lacks, or leaves out.
#[derive(Serialize)]
pub(crate) struct Gap {
    pub(crate) task: String,
    pub(crate) learner: String,
    pub(crate) seed: u64,
    pub(crate) reason: String,
}

/// The finished runs of one task, by learner and seed.
pub(super) type Learners = IndexMap<String, BTreeMap<u64, Run>>;
/// By task.
pub(super) type Grid = IndexMap<String, Learners>;

struct Found {
    path: PathBuf,
    seed: u64,
    /// What makes returns comparable, and all else that bears on them.
    task: Settings,
    learner: Settings,
    /// Its names, which start as those that its sweep gave it.
    labels: [String; 2],
    is_swept: bool,
    /// Or why there is no result.
    run: std::result::Result<Run, String>,
}

fn result(path: &Path) -> std::result::Result<Run, String> {
    if !path.join(SUMMARY).exists() {
        let status: Status = store::read_json(&path.join(STATUS)).unwrap_or_default();
        let failure = status.error.as_deref().and_then(|error| error.lines().next());
        return Err(
            failure.map_or("it is unfinished".into(), |cause| format!("it failed: {cause}"))
        );
    }
    let read = || {
        Ok(Run {
            summary: store::read_json(&path.join(SUMMARY))?,
            tests: store::read_rows(&path.join(TESTS))?,
        })
    };
    read().map_err(|error: Error| error.to_string())
}

/// Of the files in the run `directory` that are at or under `inputs`.
fn digest(directory: &Path, inputs: &[&str]) -> Result<String> {
    let mut hash = Sha256::new();
    let entries =
        inputs.iter().flat_map(|input| WalkDir::new(directory.join(input)).sort_by_file_name());
    for entry in entries {
        let entry = entry.map_err(|cause| Error::Input(cause.to_string()))?;
        if entry.file_type().is_file() {
            hash.update(read_whole(entry.path()).map_err(Error::Input)?);
        }
    }
    Ok(format!("{:.8x}", hash.finalize()))
}

fn inspect(path: PathBuf, entry: Option<&Entry>) -> Result<Found> {
    let mut keys = essence(&read_topology(&path.join(TOPOLOGY))?);
    let seed = keys.shift_remove("run.seed").and_then(|seed| seed.try_into().ok());
    let seed = seed.ok_or_else(|| {
        Error::Input(format!("{}: it is not the topology of a run", path.join(TOPOLOGY).display()))
    })?;
    let [mut task, mut learner] = [(); 2].map(|()| Settings::new());
    for (key, value) in keys {
        let paths = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let inputs: Vec<&str> = paths
            .iter()
            .filter_map(|own| own.as_str().filter(|own| own.starts_with("inputs/")))
            .collect();
        let text = match value.as_str() {
            _ if !inputs.is_empty() => digest(&path, &inputs)?,
            Some(text) => text.to_owned(),
            None => value.to_string().replace(", ", " "),
        };
        // A team reward counts once, so it changes what is learned from, and not what is measured.
        if (is_within(&key, "env") && key != "env.reward") || key == "eval.actions" {
            task.insert(key, text);
        } else if !is_within(&key, "eval") {
            learner.insert(key, text);
        }
    }
    let named = |settings: &Settings, key: &str| settings.get(key).cloned().unwrap_or_default();
    let labels = match entry {
        Some(entry) => [entry.task.clone(), entry.learner.clone()],
        None => [named(&task, "env.name"), named(&learner, "learner.algorithm")],
    };
    Ok(Found { run: result(&path), path, seed, task, learner, labels, is_swept: entry.is_some() })
}

/// The runs that sweeps in, under or around `root` have listed for it, by their directories.
fn listed(root: &Path) -> Result<Vec<(PathBuf, Entry)>> {
    let inside = WalkDir::new(root)
        .into_iter()
        .filter_entry(|entry| entry.file_type().is_dir() && !store::is_run(entry.path()));
    let folders = inside
        .flatten()
        .map(walkdir::DirEntry::into_path)
        .chain(root.ancestors().skip(1).take(3).map(Path::to_owned));
    let mut runs = Vec::new();
    for folder in folders.filter(|folder| folder.join(MANIFEST).is_file()) {
        let manifest: Manifest = store::read_json(&folder.join(MANIFEST))?;
        runs.extend(manifest.runs.into_iter().map(|entry| (folder.join(entry.directory()), entry)));
    }
    runs.retain(|(path, _)| path.starts_with(root));
    Ok(runs)
}

/// Gives runs with the same settings one label, and tells others apart by the keys that differ.
fn disambiguate(runs: &mut [&mut Found], which: usize, settings: fn(&Found) -> &Settings) {
    let mut labels = BTreeMap::<Settings, String>::new();
    // A sweep's name for some settings comes first.
    for run in runs.iter().filter(|run| run.is_swept).chain(runs.iter()) {
        labels.entry(settings(run).clone()).or_insert_with(|| run.labels[which].clone());
    }
    let distinct = |(own, label): (&Settings, &String)| {
        let namesakes: Vec<&Settings> =
            labels.iter().filter(|&(_, other)| other == label).map(|(other, _)| other).collect();
        let differing = own
            .iter()
            .filter(|&(key, value)| namesakes.iter().any(|other| other.get(key) != Some(value)));
        let short = |key: &String| {
            key.strip_prefix("learner.").or(key.strip_prefix("env.")).unwrap_or(key).to_owned()
        };
        (
            own.clone(),
            differing.fold(label.clone(), |label, (key, value)| {
                format!("{label} {}={value}", short(key))
            }),
        )
    };
    let labels: BTreeMap<Settings, String> = labels.iter().map(distinct).collect();
    runs.iter_mut().for_each(|run| run.labels[which] = labels[settings(run)].clone());
}

/// The runs at or under `roots`, and those that should be there.
pub(super) fn gather(roots: &[PathBuf]) -> Result<(Grid, Vec<Gap>)> {
    let (mut paths, mut entries) = (BTreeSet::new(), IndexMap::new());
    for root in roots {
        let whole = root
            .canonicalize()
            .map_err(|cause| Error::Input(format!("cannot read {}: {cause}", root.display())))?;
        let runs = store::find_runs(&whole);
        if runs.is_empty() {
            return Err(Error::Input(format!("{} holds no run", root.display())));
        }
        paths.extend(runs);
        entries.extend(listed(&whole)?);
    }
    let inspect = |path: &PathBuf| inspect(path.clone(), entries.get(path));
    let mut found = paths.par_iter().map(inspect).collect::<Result<Vec<_>>>()?;
    found.sort_by_key(|run| entries.get_index_of(&run.path).unwrap_or(usize::MAX));
    disambiguate(&mut found.iter_mut().collect::<Vec<_>>(), 0, |run| &run.task);
    let mut by_task = IndexMap::<String, Vec<&mut Found>>::new();
    found.iter_mut().for_each(|run| by_task.entry(run.labels[0].clone()).or_default().push(run));
    by_task.values_mut().for_each(|runs| disambiguate(runs, 1, |run| &run.learner));

    let gap =
        |[task, learner]: [String; 2], seed, reason: String| Gap { task, learner, seed, reason };
    let unstarted =
        entries.iter().filter(|(path, _)| !paths.contains(*path)).map(|(_, entry)| entry.clone());
    let mut gaps: Vec<Gap> = unstarted
        .map(|run| gap([run.task, run.learner], run.seed, "it has not started".into()))
        .collect();
    let mut grid = Grid::new();
    for Found { path, seed, labels, run, .. } in found {
        let seeds =
            grid.entry(labels[0].clone()).or_default().entry(labels[1].clone()).or_default();
        match run {
            Ok(_) if seeds.contains_key(&seed) => gaps.push(gap(
                labels,
                seed,
                format!("{} repeats it, and is left out", path.display()),
            )),
            Ok(run) => _ = seeds.insert(seed, run),
            Err(reason) => gaps.push(gap(labels, seed, reason)),
        }
    }
    let mut named: BTreeSet<_> =
        gaps.iter().map(|gap| (gap.task.clone(), gap.learner.clone(), gap.seed)).collect();
    for (task, learners) in &mut grid {
        let all: BTreeSet<u64> =
            learners.values().flat_map(|seeds| seeds.keys().copied()).collect();
        for (learner, seeds) in &*learners {
            for &seed in all.iter().filter(|seed| !seeds.contains_key(seed)) {
                if named.insert((task.clone(), learner.clone(), seed)) {
                    gaps.push(gap(
                        [task.clone(), learner.clone()],
                        seed,
                        "only other learners have it".into(),
                    ));
                }
            }
        }
        learners.retain(|_, seeds| !seeds.is_empty());
    }
    grid.retain(|_, learners| !learners.is_empty());
    gaps.sort_by(|a, b| (&a.task, &a.learner, a.seed).cmp(&(&b.task, &b.learner, b.seed)));
    Ok((grid, gaps))
}
