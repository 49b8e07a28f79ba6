//! The causal commands where their source is a topology or a run directory.

use std::path::Path;

use macm_agents::model::Link;
use macm_causal::{Graph, Status};
use macm_envs::{Error, Result, probing::dependences};

use super::{arguments::Effect, files, printing};
use crate::{
    Answer, Question, Topology,
    cli::Session,
    figures::figure,
    plan::Plan,
    report::anatomy,
    store::{self, MODEL, ModelFile, policy_links},
    topology::read_topology,
};

const MAX_MOMENTS: u32 = 1_000_000;

/// The true model of a topology's world.
pub(super) struct Probed {
    pub(super) file: ModelFile,
    pub(super) svg: String,
}

fn describe(answer: &Answer) -> String {
    let error =
        answer.simulated_error.map(|error| format!(", with a standard error of {}", figure(error)));
    let lines = [
        Some(printing::effect(&answer.effect)),
        answer
            .actual
            .map(|actual| format!("Without an intervention the outcome was {}.", figure(actual))),
        answer.simulated.map(|own| {
            format!("The world itself gives {}{}.", figure(own), error.unwrap_or_default())
        }),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

impl Session<'_> {
    /// None unless `source` is a topology.
    pub(super) fn probe(&self, source: &Path, overrides: &[String]) -> Result<Option<Probed>> {
        // A pipe can be read only once.
        let text = source.is_file().then(|| read_topology(source).ok()).flatten();
        let table = text.and_then(|text| text.parse::<toml::Table>().ok());
        if table.is_none_or(|table| table.get("env").and_then(|env| env.get("name")).is_none()) {
            let misplaced = || {
                Error::Input(format!("--set needs a topology, and {} is none", source.display()))
            };
            return overrides.is_empty().then_some(None).ok_or_else(misplaced);
        }
        let plan = Plan::new(Topology::load(source, overrides, self.registry)?)?;
        let found = dependences(&*plan.topology.environment, plan.key("probing"));
        let found =
            found.map_err(|error| Error::Input(format!("{}: {error}", source.display())))?;
        let links = found.into_iter().map(|(from, to, lag)| Link { from, to, lag, weight: None });
        let links: Vec<_> = links
            .chain(policy_links(&plan, &plan.first_ears()))
            .map(|link| (link, Status::Settled))
            .collect();
        let file = ModelFile::of_links(&plan, links.iter().map(|own| (own.0, None)));
        Ok(Some(Probed { file, svg: anatomy::svg(&plan, &links)? }))
    }

    /// The graph of any source: also the learned one of a run, and the true one of a topology.
    pub(super) fn graph(&self, source: &Path) -> Result<Graph> {
        match self.probe(source, &[])? {
            Some(probed) => Ok(probed.file.graph),
            None if store::is_run(source) => files::graph(&source.join(MODEL)),
            None => files::graph(source),
        }
    }

    pub(super) fn ask(&self, arguments: &Effect) -> Result<()> {
        let Effect { given, graph, observed, direct, indirect, path, run, .. } = arguments;
        if !given.is_empty()
            || graph.is_some()
            || !observed.is_empty()
            || *direct
            || *indirect
            || !path.is_empty()
        {
            let cause = "a run takes no --given, --graph, --observed, --direct, --indirect or --path; --episode and --at ask it a counterfactual";
            return Err(Error::Input(cause.into()));
        }
        if arguments.samples > Some(MAX_MOMENTS) {
            return Err(Error::Input(format!("--samples can be at most {MAX_MOMENTS} for a run")));
        }
        let question = Question {
            treatments: arguments.treatments.clone(),
            versus: arguments.versus.clone(),
            outcome: arguments.outcome.clone(),
            steps: run.steps.unwrap_or(1),
            duration: run.duration,
            moment: run.at.map(|step| (run.episode.unwrap_or(0) as usize, step)),
            samples: arguments.samples.map(|own| own as usize),
            seed: arguments.work.seed,
            check: run.check,
        };
        self.print(&crate::ask(&arguments.source, &question, self.registry)?, describe)
    }
}
