//! A whole run: plan it, train it, test it and write its directory.

use std::{path::PathBuf, sync::Arc, time::Instant};

use macm_causal::{Edge, EdgeKind, Graph};
use macm_envs::{Error, Result, within};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{
    Actions, Columns, Evaluation, Outcome, Summary, Topology,
    actors::{self, News},
    memory,
    plan::Plan,
    progress::Progress,
    protocol::{Event, Trained},
    report,
    store::{FORMAT_VERSION, RunDirectory, Table, write_policies},
    telemetry::Telemetry,
};

const MAX_THREADS: usize = 1024;

/// The choices about a run that cannot change its result.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// The run directory, which must be new or empty. By default a new one under `runs`.
    pub out: Option<PathBuf>,
    /// The compute threads. By default one per core.
    pub threads: Option<usize>,
    /// Whether to show progress on standard error.
    pub show_progress: bool,
}

pub(crate) fn thread_pool(threads: Option<usize>) -> Result<Arc<ThreadPool>> {
    within("--threads", threads.unwrap_or(1), 1..=MAX_THREADS)?;
    let builder = ThreadPoolBuilder::new().thread_name(|index| format!("compute-{index}"));
    let pool = builder.num_threads(threads.unwrap_or_default()).build();
    pool.map(Arc::new).map_err(|cause| Error::Failure(format!("cannot start the threads: {cause}")))
}

/// Passes the news of a run on to its files, its metrics and the user.
struct Recorder {
    started: Instant,
    training: Table,
    tests: Table,
    telemetry: Telemetry,
    progress: Progress,
    recoveries: usize,
    edge_f1: Option<f64>,
}

impl Recorder {
    fn listen(&mut self, news: News) -> Result<()> {
        let seconds = self.started.elapsed().as_secs_f64();
        match news {
            News::Event(Event::Progress { env_steps, columns }) => {
                self.telemetry.progress(env_steps, &columns);
                self.progress.advance(env_steps, &columns);
                self.edge_f1 = columns.get("edge_f1").copied();
                self.training.append(env_steps, seconds, &columns)?;
            }
            News::Event(Event::Tested { env_steps, outcome }) => {
                let Outcome { mean_return, interval: [low, high], measures } = outcome;
                self.telemetry.tested(mean_return);
                let returns = [("return", mean_return), ("return_low", low), ("return_high", high)];
                let columns: Columns = returns
                    .map(|(name, value)| (name.to_owned(), value))
                    .into_iter()
                    .chain(measures)
                    .collect();
                self.tests.append(env_steps, seconds, &columns)?;
            }
            News::Event(Event::Finished(_)) => {}
            News::Recovered(cause) => {
                self.recoveries += 1;
                self.telemetry.recovered(self.recoveries);
                self.progress.say(&format!("{cause}; going back to the last snapshot"));
            }
        }
        Ok(())
    }
}

fn influence_graph(plan: &Plan, trained: &Trained) -> Graph {
    let nodes: Vec<String> = plan.spec().agents.iter().map(|agent| agent.name.clone()).collect();
    let mut edges = Vec::new();
    for (from, influences) in nodes.iter().zip(&trained.graph) {
        edges.extend(influences.iter().map(|influence| Edge {
            from: from.clone(),
            to: nodes[influence.target].clone(),
            kind: EdgeKind::Directed,
            weight: influence.size.map(f64::from),
        }));
    }
    Graph { nodes, edges }
}

/// Trains the team of `topology`, and writes its run directory.
pub fn run(topology: Topology, options: &RunOptions) -> Result<Summary> {
    let (started, pool) = (Instant::now(), thread_pool(options.threads)?);
    let plan = Arc::new(Plan::new(topology, pool.current_num_threads())?);
    memory::check(&plan, pool.current_num_threads())?;
    let (topology, run) = (&plan.topology, &plan.topology.run);
    let directory = RunDirectory::create(options.out.as_deref(), topology)?;

    let env_steps = run.iterations() * run.steps_per_iteration();
    let label = directory.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut recorder = Recorder {
        started,
        training: Table::create(&directory, "progress.csv", run.iterations(), Actions::Sampled)?,
        tests: Table::create(&directory, "eval.csv", topology.eval.points, topology.eval.actions)?,
        telemetry: Telemetry::new(label, plan.agents.len(), env_steps),
        progress: Progress::new(env_steps, options.show_progress),
        recoveries: 0,
        edge_f1: None,
    };
    let trained = actors::train(plan.clone(), pool.clone(), |news| recorder.listen(news))?;
    let wall_seconds = started.elapsed().as_secs_f64();

    // What was learned is stored first, so that no later failure can lose it.
    let fingerprint = write_policies(&directory, &plan, &trained.policies)?;
    let graph = influence_graph(&plan, &trained);
    directory.write_json("influence.json", &graph)?;
    recorder.progress.testing();
    let test = pool.install(|| Evaluation::of(&plan, &trained.policies))?;
    let summary = Summary {
        format_version: FORMAT_VERSION,
        directory: directory.path.clone(),
        name: topology.name.clone(),
        world: topology.world_name.clone(),
        agents: plan.agents.len(),
        algorithm: topology.teams[0].algorithm_name.clone(),
        credit: topology.teams[0].rule,
        seed: run.seed,
        env_steps,
        wall_seconds,
        final_return: test.mean_return,
        actions: test.actions,
        fingerprint,
        recoveries: recorder.recoveries,
        instructions: macm_agents::instruction_level(),
        edges: graph.edges.len(),
        edge_f1: recorder.edge_f1,
        training: recorder.training.final_means(),
        test,
    };
    directory.write_json("summary.json", &summary)?;
    report::write(
        &directory,
        &plan,
        &summary,
        &recorder.training.series(),
        &recorder.tests.series(),
        &trained.graph,
    )?;
    Ok(summary)
}
