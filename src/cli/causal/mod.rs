//! Runs the commands on tables, graphs and models.

mod arguments;
mod files;
mod learning;
mod printing;
mod teams;

use std::{
    io::{self, ErrorKind, Write},
    path::Path,
};

use macm_causal::{
    Format, Graph,
    discovery::Options,
    estimation::{self, Query},
    find,
    identification::{Question, identify},
    model::{BLOCK_ROWS, Model, Paths, Simulation},
};
use macm_envs::{Error, Result};
use serde::Serialize;
use serde_json::{Value, json};

pub(super) use self::arguments::CausalCommand;
use self::{
    arguments::{Asking, Drawing, Effect, Sample, Show},
    files::in_file,
};
use super::Session;
use crate::{actors::thread_pool, figures::count, progress::log, topology::decode};

const DEFAULT_SAMPLES: u32 = 100_000;
/// A sample is drawn and written in pieces of about so many cells.
const PIECE_CELLS: usize = 1 << 21;

/// The JSON of a graph with more beside it.
#[derive(Serialize)]
struct Stored<'a, T> {
    version: u32,
    #[serde(flatten)]
    result: &'a T,
    #[serde(flatten)]
    more: Value,
}

impl Session<'_> {
    pub(super) fn causal(&self, command: CausalCommand) -> Result<()> {
        match command {
            CausalCommand::Discover(own) => {
                thread_pool(own.work.threads)?.install(|| self.discover(&own))
            }
            CausalCommand::Merge(own) => {
                thread_pool(own.work.threads)?.install(|| self.merge(&own))
            }
            CausalCommand::Effect(own) => {
                thread_pool(own.work.threads)?.install(|| self.effect(&own))
            }
            CausalCommand::Sample(own) => {
                thread_pool(own.work.threads)?.install(|| self.sample(&own))
            }
            CausalCommand::Graph(own) => self.show(&own),
            CausalCommand::Compare { truth, guess, as_given } => {
                let distances =
                    macm_causal::compare(&self.graph(&truth)?, &self.graph(&guess)?, as_given);
                self.print(&distances.map_err(in_file(&guess))?, printing::distances)
            }
            CausalCommand::Identify { graph: source, treatments, outcomes, given } => {
                let graph = files::graph(&source)?;
                // A value, as `effect` takes it, makes no difference here.
                let bare = |name: String| {
                    if graph.nodes.contains(&name) {
                        name
                    } else {
                        name.split('=').take(1).collect()
                    }
                };
                let names = [treatments, outcomes, given].map(|own| {
                    files::names(&own, &graph.nodes).into_iter().map(bare).collect::<Vec<_>>()
                });
                let [treatments, outcomes, given] =
                    names.each_ref().map(|own| own.iter().map(String::as_str).collect::<Vec<_>>());
                let question = Question::new(&graph.nodes, &treatments, &outcomes, &given)
                    .map_err(in_file(&source))?;
                let answer = identify(&graph, &question).map_err(in_file(&source))?;
                self.print(&answer, |answer| {
                    printing::answer(&question.describe(&graph.nodes), answer)
                })
            }
        }
    }

    /// Prints `graph` or the `stored` whole, and writes it to the files that were asked for. It may come with
    /// its own drawing.
    fn present<T: Serialize>(
        &self,
        (graph, svg): (&Graph, Option<&str>),
        stored: &Stored<'_, T>,
        drawing: &Drawing,
        source: &Path,
        text: String,
    ) -> Result<()> {
        let written = |format: Format| match (format, svg) {
            (Format::Svg, Some(svg)) => Ok(svg.to_owned()),
            (Format::Json, _) => serde_json::to_string_pretty(stored)
                .map(|text| text + "\n")
                .map_err(|cause| Error::Failure(cause.to_string())),
            _ => graph.write(format).map_err(|error| Error::Input(error.cause)),
        };
        // All is done that can be, so that one failure loses no other result.
        let write = |(path, format)| {
            written(format).and_then(|text| files::write(path, |to| to.write_all(text.as_bytes())))
        };
        let saved: Vec<Result<()>> = drawing.files(source)?.into_iter().map(write).collect();
        let text = drawing.format.map_or(Ok(text), written)?;
        self.print(stored, |_| text.trim_end().to_owned()).and(saved.into_iter().collect())
    }

    fn effect(&self, arguments: &Effect) -> Result<()> {
        let Effect { source, observed, reading, .. } = arguments;
        if source.is_dir() {
            return self.ask(arguments);
        }
        if arguments.run != Asking::default() {
            let cause = "--steps, --for, --at and --check need a run directory";
            return Err(Error::Input(format!("{}: {cause}", source.display())));
        }
        let query = Query {
            treatments: arguments.treatments.clone(),
            versus: arguments.versus.clone(),
            outcome: arguments.outcome.clone(),
            given: arguments.given.clone(),
        };
        let paths = match &arguments.path[..] {
            _ if arguments.direct => Paths::Direct,
            _ if arguments.indirect => Paths::Indirect,
            [] => Paths::All,
            paths => Paths::Listed(
                paths
                    .iter()
                    .map(|path| path.split("->").map(|name| name.trim().into()).collect())
                    .collect(),
            ),
        };
        let (bytes, graph, seed) = (
            files::table_bytes(source)?,
            arguments.graph.as_deref().map(files::graph).transpose()?,
            arguments.work.seed,
        );
        let refuse = |cause: &str| Err(macm_causal::Error::new(cause));
        let effect = match (Model::is_meant(&decode(&bytes)), graph) {
            (true, Some(_)) => refuse("a model has its own graph, and takes no --graph"),
            (true, None) => {
                let simulation = Simulation {
                    observed: observed.clone(),
                    paths,
                    samples: arguments.samples.unwrap_or(DEFAULT_SAMPLES) as usize,
                    seed,
                };
                Model::parse(&decode(&bytes)).and_then(|model| model.effect(&query, &simulation))
            }
            _ if paths != Paths::All || !observed.is_empty() || arguments.samples.is_some() => {
                refuse(
                    "--observed, --direct, --indirect, --path and --samples need a model, and this is a table",
                )
            }
            (false, Some(graph)) => reading.sheet(bytes).and_then(|(sheet, selection)| {
                estimation::effect(sheet, &graph, &query, &selection)
            }),
            (false, None) => reading.sheet(bytes).and_then(|(sheet, selection)| {
                log("no --graph was given, so one is searched for");
                estimation::effect_by_search(
                    sheet,
                    &query,
                    &Options { seed, selection, ..Options::default() },
                )
            }),
        };
        self.print(&effect.map_err(in_file(source))?, printing::effect)
    }

    fn sample(
        &self,
        Sample { model: source, rows, treatments, hide, out, work }: &Sample,
    ) -> Result<()> {
        let model = files::parsed(source, |text| Model::parse(text)?.intervened(treatments))?;
        let (hidden, rows) = (files::names(hide, &model.names()), *rows as usize);
        let model = model.hiding(&hidden).map_err(in_file(source))?;
        if self.json && out.is_none() {
            return self.print(&model.sample(0..rows, work.seed).map_err(in_file(source))?, |_| {
                String::new()
            });
        }
        let (piece, mut fault) =
            ((PIECE_CELLS / model.names().len()).next_multiple_of(BLOCK_ROWS), None);
        let mut fill = |to: &mut dyn Write| {
            (0..rows).step_by(piece).try_for_each(|first| {
                let table = model.sample(first..rows.min(first + piece), work.seed);
                table
                    .inspect_err(|error| fault = Some(error.clone()))
                    .map_err(io::Error::other)?
                    .write_csv(to, first == 0)
            })
        };
        let written = match out {
            Some(path) => files::check_apart(path, source).and_then(|()| files::write(path, fill)),
            None => match fill(&mut io::stdout().lock()) {
                Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
                    Err(Error::Failure(format!("cannot print the rows: {cause}")))
                }
                _ => Ok(()),
            },
        };
        fault.map_or(written, |error| Err(in_file(source)(error)))?;
        out.as_ref().map_or(Ok(()), |path| {
            self.print(&json!({ "rows": rows, "file": path.to_string_lossy() }), |_| {
                format!("Wrote {} to {}.", count(rows, "row"), path.display())
            })
        })
    }

    fn show(&self, arguments: &Show) -> Result<()> {
        let Show { graph: source, hide, observed, class, separated, .. } = arguments;
        let is_whole = hide.is_empty() && separated.is_empty() && !observed && !class;
        let mut graph = match self.probe(source, &arguments.overrides)? {
            Some(teams::Probed { file, svg }) if is_whole => {
                let stored = Stored { version: 1, result: &file, more: json!({}) };
                let text = printing::graph(&file.graph);
                return self.present(
                    (&file.graph, Some(&svg)),
                    &stored,
                    &arguments.drawing,
                    source,
                    text,
                );
            }
            Some(probed) => probed.file.graph,
            None => self.graph(source)?,
        };
        let nodes = graph.nodes.clone();
        let numbers = |names: &[String]| {
            names
                .iter()
                .map(|name| find("node", name, &nodes).map_err(in_file(source)))
                .collect::<Result<Vec<_>>>()
        };
        graph.hidden.extend(
            numbers(&files::names(&arguments.hide, &nodes))?
                .into_iter()
                .map(|node| nodes[node].clone()),
        );
        if let [one, other] = numbers(&arguments.separated)?[..] {
            let is_separated = graph
                .separates(one, other, &numbers(&files::names(&arguments.given, &nodes))?)
                .map_err(in_file(source))?;
            let verdict = if is_separated { "d-separated" } else { "d-connected" };
            return self.print(&json!({ "separated": is_separated }), |_| {
                format!("{} and {} are {verdict}.", nodes[one], nodes[other])
            });
        }
        if arguments.class || arguments.observed {
            graph = if arguments.class { graph.equivalence_class() } else { graph.observed() }
                .map_err(in_file(source))?;
        }
        let components = graph.c_components();
        let joined = components
            .iter()
            .flatten()
            .filter(|own| own.len() > 1)
            .map(|own| format!("\nA c-component: {}.", own.join(", ")));
        let text = printing::graph(&graph) + &joined.collect::<String>();
        self.present(
            (&graph, None),
            &Stored { version: 1, result: &graph, more: json!({ "c_components": components }) },
            &arguments.drawing,
            source,
            text,
        )
    }
}
