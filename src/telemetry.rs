//! Prometheus metrics. Every series carries the run's name, and none is per agent.

use std::net::SocketAddr;

use macm_envs::{Error, Result};
use metrics::{counter, describe_counter, describe_gauge, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::Columns;

/// Serves the metrics on `address` for the rest of the process's life.
pub(crate) fn serve(address: SocketAddr) -> Result<()> {
    let installed = PrometheusBuilder::new().with_http_listener(address).install();
    installed.map_err(|cause| Error::Input(format!("cannot serve metrics on {address}: {cause}")))
}

/// Records one run's metrics. Unless they are served, it does nothing.
pub(crate) struct Telemetry {
    run: String,
}

impl Telemetry {
    pub(crate) fn new(run: String, agents: usize, planned_steps: usize) -> Self {
        describe_counter!("macm_env_steps_total", "Joint environment steps so far.");
        describe_counter!("macm_recoveries_total", "Returns to a snapshot after a panic.");
        describe_gauge!("macm_planned_env_steps", "The steps that the run will take.");
        describe_gauge!("macm_agents", "The size of the team.");
        describe_gauge!("macm_return", "The mean return of the latest training episodes.");
        describe_gauge!("macm_test_return", "The mean return in the latest test.");
        describe_gauge!("macm_progress", "The latest value of each column of progress.csv.");
        gauge!("macm_agents", "run" => run.clone()).set(agents as f64);
        gauge!("macm_planned_env_steps", "run" => run.clone()).set(planned_steps as f64);
        let telemetry = Self { run };
        telemetry.recovered(0);
        telemetry.progress(0, &Columns::new());
        telemetry
    }

    pub(crate) fn progress(&self, env_steps: usize, columns: &Columns) {
        counter!("macm_env_steps_total", "run" => self.run.clone()).absolute(env_steps as u64);
        if let Some(&value) = columns.get("return") {
            gauge!("macm_return", "run" => self.run.clone()).set(value);
        }
        for (name, &value) in columns {
            gauge!("macm_progress", "run" => self.run.clone(), "column" => name.clone()).set(value);
        }
    }

    pub(crate) fn tested(&self, mean_return: f64) {
        gauge!("macm_test_return", "run" => self.run.clone()).set(mean_return);
    }

    pub(crate) fn recovered(&self, recoveries: usize) {
        counter!("macm_recoveries_total", "run" => self.run.clone()).absolute(recoveries as u64);
    }
}
