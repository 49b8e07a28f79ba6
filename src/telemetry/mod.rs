//! Prometheus metrics. Each page is made afresh, so no series outlives what it describes.

mod server;

use std::{cmp::Reverse, path::Path};

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;
pub(crate) use server::Server;
use sysinfo::{ProcessesToUpdate, System};

use crate::store::{self, STATUS, State, Status};

/// A monitor shows only so many runs, those that were active last.
const MAX_RUNS: usize = 200;

/// The series of one subject, which all carry its labels.
struct Subject(Vec<Label>);

impl Subject {
    fn new(labels: &[(&'static str, &str)]) -> Self {
        Self(Vec::new()).with(labels)
    }

    fn with(&self, labels: &[(&'static str, &str)]) -> Self {
        // The exporter takes a backslash before a quote or a backslash as already escaped.
        let more = labels.iter().map(|&(key, value)| Label::new(key, value.replace('\\', "\\\\")));
        Self(self.0.iter().cloned().chain(more).collect())
    }

    fn gauge(&self, name: &'static str, help: &'static str, value: f64) {
        describe_gauge!(name, help);
        gauge!(name, self.0.clone()).set(value);
    }

    fn counter(&self, name: &'static str, help: &'static str, value: u64) {
        describe_counter!(name, help);
        counter!(name, self.0.clone()).absolute(value);
    }
}

fn page(record: impl FnOnce()) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, record);
    recorder.handle().render()
}

fn record_progress(run: &Subject, status: &Status) {
    let states = "0 waiting for workers, 1 running, 2 stopped, 3 killed, 4 failed, 5 finished.";
    run.gauge("macm_run_state", states, f64::from(status.state as u8));
    run.gauge("macm_agents", "The size of the team.", status.agents as f64);
    run.counter("macm_env_steps_total", "Joint environment steps so far.", status.env_steps as u64);
    run.gauge(
        "macm_planned_env_steps",
        "The steps that the run will take.",
        status.planned_env_steps as f64,
    );
    run.gauge(
        "macm_checkpoint_env_steps",
        "The steps in the newest checkpoint.",
        status.checkpoint_env_steps as f64,
    );
    let speed = if status.state == State::Running { status.steps_per_second } else { 0.0 };
    run.gauge("macm_steps_per_second", "Joint environment steps a second, lately.", speed);
    run.gauge("macm_wall_seconds", "The time that training has taken.", status.wall_seconds);
    if let Some(&value) = status.progress.get("return") {
        run.gauge("macm_return", "The mean return of the latest training episodes.", value);
    }
    if let Some(value) = status.test_return {
        run.gauge("macm_test_return", "The mean return in the latest test.", value);
    }
    for (column, &value) in &status.progress {
        run.with(&[("column", column)]).gauge(
            "macm_progress",
            "The latest value of each column of progress.csv.",
            value,
        );
    }
}

fn record_coordination(run: &Subject, status: &Status) {
    run.counter(
        "macm_edge_changes_total",
        "Edges added to or dropped from the graph.",
        status.edge_changes,
    );
    run.counter(
        "macm_model_edge_changes_total",
        "Edges added to or dropped from the merged model.",
        status.model_edge_changes,
    );
    run.counter(
        "macm_mechanism_changes_total",
        "How often an agent has found a mechanism changed.",
        status.mechanism_changes,
    );
    for (name, help, digest) in [
        (
            "macm_influence",
            "The summed sizes of the edges from one block of agents to another.",
            &status.influence,
        ),
        (
            "macm_model_links",
            "The merged model's edges from one block of agents to another.",
            &status.model,
        ),
        (
            "macm_subscriptions",
            "The columns of one block of agents that the policies of another hear.",
            &status.listening,
        ),
    ] {
        for &(from, to, size) in &digest.flows {
            if let (Some(from), Some(to)) = (status.blocks.get(from), status.blocks.get(to)) {
                run.with(&[("from", from), ("to", to)]).gauge(name, help, size);
            }
        }
    }
    let degrees = &status.influence.degrees;
    for (degree, &agents) in degrees.iter().enumerate() {
        let label = format!("{degree}{}", if degree + 1 == degrees.len() { "+" } else { "" });
        run.with(&[("affected", &label)]).gauge(
            "macm_agents_by_reach",
            "The agents that affect so many others.",
            agents as f64,
        );
    }
    for (variable, &count) in &status.shared_values {
        let help = "Values of shared variables that have crossed a border or reached a subscriber.";
        run.with(&[("variable", variable)]).counter("macm_shared_values_total", help, count);
    }
}

fn record_cluster(run: &Subject, status: &Status) {
    run.counter(
        "macm_recoveries_total",
        "Faults that the run has recovered from.",
        status.recoveries() as u64,
    );
    run.counter("macm_resumes_total", "Starts from a checkpoint.", status.resumes as u64);
    for kind in ["panic", "node", "link", "host"] {
        let count = status.faults.get(kind).copied().unwrap_or(0);
        run.with(&[("kind", kind)]).counter(
            "macm_faults_total",
            "The recoveries, by what failed.",
            count as u64,
        );
    }
    for (kind, &count) in &status.bytes {
        let help = "What nodes have sent one another, by kind of message.";
        run.with(&[("kind", kind)]).counter("macm_sent_bytes_total", help, count);
    }
    for own in &status.nodes {
        let node = run.with(&[("node", &own.name)]);
        node.gauge("macm_node_threads", "Its compute threads.", own.threads as f64);
        node.gauge("macm_node_actors", "The actors that live on it.", own.actors as f64);
        node.gauge(
            "macm_node_round_trip_seconds",
            "From the coordinator to it and back.",
            own.round_trip_seconds,
        );
        let help = "The time in which any of its actors was working.";
        node.counter("macm_node_busy_milliseconds_total", help, (1e3 * own.busy_seconds) as u64);
    }
}

/// The metrics of `runs`, each with its label.
pub(crate) fn of_runs<'a>(runs: impl IntoIterator<Item = (&'a str, &'a Status)>) -> String {
    page(|| {
        for (label, status) in runs {
            let run = Subject::new(&[("run", label)]);
            record_progress(&run, status);
            record_coordination(&run, status);
            record_cluster(&run, status);
        }
    })
}

/// The metrics of the runs that are stored under `root`, whether or not they are going on.
pub(crate) fn of_directory(root: &Path) -> String {
    let mut paths = store::find_runs(root);
    paths.sort_by_cached_key(|path| {
        Reverse(path.join(STATUS).metadata().and_then(|file| file.modified()).ok())
    });
    let read = |path: &Path| {
        // In this order, a run that ends meanwhile is not taken for killed.
        let (is_live, mut status) =
            (store::is_live(path), store::read_json::<Status>(&path.join(STATUS)).ok()?);
        if !is_live && matches!(status.state, State::Waiting | State::Running) {
            status.state = State::Killed;
        }
        let inner = path.strip_prefix(root).ok().filter(|inner| *inner != Path::new(""));
        Some((
            inner
                .map(Path::as_os_str)
                .or(path.file_name())
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            status,
        ))
    };
    let runs: Vec<(String, Status)> =
        paths.iter().take(MAX_RUNS).filter_map(|path| read(path)).collect();
    of_runs(runs.iter().map(|(label, status)| (label.as_str(), status)))
}

/// The metrics of this process, as the worker `name` that works for `run`, if for any.
pub(crate) fn of_worker(name: &str, run: Option<&str>) -> String {
    page(|| {
        let worker = Subject::new(&[("run", run.unwrap_or_default()), ("node", name)]);
        worker.gauge("macm_worker_joined", "1 while it works for a run.", run.is_some().into());
        if let (Ok(mut system), Ok(pid)) = (System::new(), sysinfo::get_current_pid()) {
            let _ = system.refresh_processes(ProcessesToUpdate::Some(&[pid]), false);
            if let Some(process) = system.process(pid) {
                worker.gauge(
                    "macm_worker_memory_bytes",
                    "Its resident memory.",
                    process.memory() as f64,
                );
                worker.counter(
                    "macm_worker_cpu_milliseconds_total",
                    "Its processor time.",
                    process.accumulated_cpu_time(),
                );
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text() {
        let page = of_runs([("a\\\"} 1\nb\\\\n\\", &Status::default())]);
        assert!(page.contains(r#"macm_agents{run="a\\\"} 1\nb\\\\n\\"} 0"#), "{page}");
    }
}
