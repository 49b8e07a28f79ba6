//! Passes what happens in a run on to its files, its metrics and the user.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use indicatif::HumanCount;
use macm_envs::{Error, Result};

use crate::{
    Actions, Columns, Outcome,
    actors::Bulletin,
    digest::{Digest, block_names, listening_graph, model_graph},
    plan::Plan,
    progress::Progress,
    protocol::{COORDINATOR, Event, Knowledge, LEADER, Layout, News, NodeId, Snapshot},
    store::{
        FORMAT_VERSION, MODEL, ModelFile, NodeStatus, PROGRESS, RunDirectory, STATUS, State,
        Status, TESTS, Table, heard,
    },
};

const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// The speed is measured over at least this many seconds.
const SPEED_INTERVAL: f64 = 2.0;
/// Further quantities are counted as `other`, so that metrics have few labels.
const MAX_QUANTITIES: usize = 32;

pub(super) struct Recorder<'a> {
    plan: &'a Plan,
    directory: &'a RunDirectory,
    pub(super) status: Arc<Mutex<Status>>,
    pub(super) training: Table,
    pub(super) tests: Table,
    pub(super) progress: Progress,
    /// When this process began, and how long the run had taken by then.
    clock: (Instant, f64),
    status_written: Instant,
    /// The steps and the time from which the speed is being measured.
    lap: (usize, f64),
    /// Where each node is in the status.
    places: HashMap<NodeId, usize>,
    /// The values of each quantity that cross a border in one step of one replica.
    crossing: BTreeMap<String, u64>,
    /// Those that reach a policy that has subscribed to them.
    subscribed: BTreeMap<String, u64>,
}

impl<'a> Recorder<'a> {
    /// Goes on from `iteration` with the `status`, in a process that began at `started`.
    pub(super) fn open(
        plan: &'a Plan,
        directory: &'a RunDirectory,
        status: Arc<Mutex<Status>>,
        iteration: usize,
        started: Instant,
        progress: Progress,
    ) -> Result<Self> {
        let (run, eval) = (&plan.topology.run, &plan.topology.eval);
        let env_steps = iteration * run.steps_per_iteration();
        let training =
            Table::open(directory, PROGRESS, run.iterations(), Actions::Sampled, env_steps)?;
        let tests = Table::open(directory, TESTS, eval.points, eval.actions, env_steps)?;
        if training.rows != iteration {
            progress.say(&format!("{PROGRESS} has been changed or removed, and will have a gap"));
        }
        let earlier = training.wall_seconds.max(tests.wall_seconds);
        let mut recorder = Self {
            clock: (started, earlier),
            status_written: started,
            lap: (env_steps, earlier),
            places: HashMap::new(),
            crossing: BTreeMap::new(),
            subscribed: BTreeMap::new(),
            plan,
            directory,
            status,
            training,
            tests,
            progress,
        };
        let mut status = recorder.status();
        *status = Status {
            format_version: FORMAT_VERSION,
            agents: plan.agents.len(),
            env_steps,
            planned_env_steps: run.planned_steps(),
            checkpoint_env_steps: env_steps,
            wall_seconds: earlier,
            blocks: block_names(plan.spec()),
            ..std::mem::take(&mut status)
        };
        drop(status);
        recorder.enter(State::Waiting, None).map(|()| recorder)
    }

    pub(super) fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().expect("no holder panics")
    }

    fn write_status(&mut self) -> Result<()> {
        self.status_written = Instant::now();
        let status = self.status().clone();
        self.directory.write_json(STATUS, &status)
    }

    pub(super) fn enter(&mut self, state: State, error: Option<&Error>) -> Result<()> {
        let mut status = self.status();
        (status.state, status.error) = (state, error.map(Error::to_string));
        drop(status);
        self.write_status()
    }

    pub(super) fn record(&mut self, time: Instant, bulletin: Bulletin) -> Result<()> {
        let seconds = self.clock.1 + (time - self.clock.0).as_secs_f64();
        match bulletin {
            Bulletin::News(News::Event(Event::Progress {
                env_steps,
                columns,
                digest,
                knowledge,
            })) => {
                knowledge.map(|knowledge| self.learn(&knowledge)).transpose()?;
                self.iteration(env_steps, seconds, columns, digest)?
            }
            Bulletin::News(News::Event(Event::Tested { env_steps, outcome })) => {
                self.test(env_steps, seconds, outcome)?
            }
            Bulletin::News(News::Snapshot(snapshot)) => self.checkpoint(&snapshot)?,
            Bulletin::News(News::Began(layout)) => self.epoch(&layout)?,
            Bulletin::News(News::Fault { kind, cause }) => {
                *self.status().faults.entry(kind.into()).or_default() += 1;
                let steps = HumanCount(self.status().checkpoint_env_steps as u64);
                self.progress.say(&format!("{cause}; going back to step {steps}"));
                self.write_status()?;
            }
            Bulletin::News(News::Restarted(count)) => {
                *self.status().faults.entry("host".into()).or_default() += count;
            }
            Bulletin::News(News::Idle) => {
                self.progress.say("waiting for a worker");
                self.enter(State::Waiting, None)?;
            }
            Bulletin::Note(note) => self.progress.say(&note),
            Bulletin::Load { node, load, round_trip } => {
                let mut status = self.status();
                load.bytes
                    .into_iter()
                    .for_each(|(kind, count)| *status.bytes.entry(kind).or_default() += count);
                if let Some(&place) = self.places.get(&node) {
                    status.nodes[place].busy_seconds += load.busy_seconds;
                    status.nodes[place].round_trip_seconds = round_trip;
                }
                drop(status);
                if self.status_written.elapsed() >= STATUS_INTERVAL {
                    self.write_status()?;
                }
            }
        }
        Ok(())
    }

    fn learn(&mut self, knowledge: &Knowledge) -> Result<()> {
        let (plan, mut status) = (self.plan, self.status());
        status.model = Digest::of(&model_graph(plan, &knowledge.merged));
        status.listening = Digest::of(&listening_graph(plan, &knowledge.ears, false));
        drop(status);
        self.subscribed = by_quantity(
            plan,
            heard(plan, &knowledge.ears).filter(|own| own.3).map(|own| own.2.column),
        );
        if plan.journal_rows == 0 {
            return Ok(());
        }
        self.directory.write_json(MODEL, &ModelFile::new(plan, knowledge))
    }

    fn iteration(
        &mut self,
        env_steps: usize,
        seconds: f64,
        columns: Columns,
        digest: Option<Digest>,
    ) -> Result<()> {
        let run = &self.plan.topology.run;
        self.progress.advance(env_steps, &columns);
        self.training.append(env_steps, seconds, &columns)?;
        let mut status = self.status.lock().expect("no holder panics");
        if seconds - self.lap.1 >= SPEED_INTERVAL {
            status.steps_per_second = (env_steps - self.lap.0) as f64 / (seconds - self.lap.1);
            self.lap = (env_steps, seconds);
        }
        if env_steps > status.counted_env_steps {
            status.counted_env_steps = env_steps;
            let count = |name: &str| columns.get(name).copied().unwrap_or(0.0) as u64;
            status.edge_changes += count("edge_changes");
            status.model_edge_changes += count("model_edge_changes");
            status.mechanism_changes += count("changed_agents");
            for (quantity, count) in self.crossing.iter().chain(&self.subscribed) {
                *status.shared_values.entry(quantity.clone()).or_default() +=
                    count * run.steps_per_iteration() as u64;
            }
        }
        if let Some(digest) = digest {
            status.influence = digest;
        }
        (status.env_steps, status.wall_seconds, status.progress) = (env_steps, seconds, columns);
        Ok(())
    }

    fn test(&mut self, env_steps: usize, seconds: f64, outcome: Outcome) -> Result<()> {
        let Outcome { mean_return, interval: [low, high], measures, .. } = outcome;
        let returns = [("return", mean_return), ("return_low", low), ("return_high", high)];
        let columns: Columns = returns
            .map(|(name, value)| (name.to_owned(), value))
            .into_iter()
            .chain(measures)
            .collect();
        self.tests.append(env_steps, seconds, &columns)?;
        if env_steps == self.plan.topology.run.planned_steps() {
            self.progress.testing();
        }
        let mut status = self.status();
        (status.test_return, status.wall_seconds) = (Some(mean_return), seconds);
        Ok(())
    }

    fn checkpoint(&mut self, snapshot: &Snapshot) -> Result<()> {
        // A checkpoint must never be ahead of the tables.
        self.training.sync().and_then(|()| self.tests.sync())?;
        let env_steps = snapshot.iteration * self.plan.topology.run.steps_per_iteration();
        self.directory.write_checkpoint(snapshot, env_steps, &self.plan.topology.resolved)?;
        self.status().checkpoint_env_steps = env_steps;
        Ok(())
    }

    fn epoch(&mut self, layout: &Layout) -> Result<()> {
        let mut status = self.status.lock().expect("no holder panics");
        let (former, places) =
            (std::mem::take(&mut status.nodes), std::mem::take(&mut self.places));
        for (place, host) in layout.hosts.iter().enumerate() {
            let namesakes =
                layout.hosts[..place].iter().filter(|other| other.name == host.name).count();
            status.nodes.push(NodeStatus {
                name: if namesakes == 0 {
                    host.name.clone()
                } else {
                    format!("{} ({})", host.name, namesakes + 1)
                },
                threads: host.threads,
                actors: layout.residents(host.id).count(),
                ..places.get(&host.id).map(|&place| former[place].clone()).unwrap_or_default()
            });
            self.places.insert(host.id, place);
        }
        drop(status);
        if layout.hosts[0].id != LEADER && self.places != places {
            self.progress.say(&crate::figures::layout(layout));
            let is_there = |name: &&String| {
                *name == COORDINATOR || layout.hosts.iter().any(|host| host.name == **name)
            };
            for name in self.plan.topology.placement.keys().filter(|name| !is_there(name)) {
                self.progress
                    .say(&format!("no node is called {name}, so its actors are placed as usual"));
            }
        }
        self.crossing = by_quantity(
            self.plan,
            layout.cut.borders.iter().flat_map(|border| border.columns.iter().copied()),
        );
        self.enter(State::Running, None)
    }
}

/// How many of the `columns` belong to each quantity.
fn by_quantity(plan: &Plan, columns: impl Iterator<Item = usize>) -> BTreeMap<String, u64> {
    let (variables, mut counts) = (&plan.spec().variables, BTreeMap::<&str, u64>::new());
    for column in columns {
        let name =
            &variables[variables.partition_point(|variable| variable.columns.end <= column)].name;
        let quantity = name.rsplit('.').next().unwrap_or(name);
        let has_room = counts.len() < MAX_QUANTITIES || counts.contains_key(quantity);
        *counts.entry(if has_room { quantity } else { "other" }).or_default() += 1;
    }
    counts.into_iter().map(|(quantity, count)| (quantity.to_owned(), count)).collect()
}
