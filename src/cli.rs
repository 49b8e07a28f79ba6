//! The command line.

use std::{
    io::Write,
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    path::PathBuf,
    process::ExitCode,
};

use clap::{Args, Parser, Subcommand};
use macm_envs::{Error, Result};
use serde::Serialize;

use crate::{Evaluation, Registry, RunOptions, Summary, Topology, figures, telemetry};

/// Decentralised multi-agent learning with causal models.
#[derive(Parser)]
#[command(name = "macm", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON value, and nothing else, on standard output
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Args)]
struct Common {
    /// Override a key of the topology; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// Compute threads [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

#[derive(Subcommand)]
enum Command {
    /// Train the team of a topology
    #[command(
        after_help = "Example:\n  macm run topologies/pollution.toml --set env.agents=256 --seed 1"
    )]
    Run {
        /// A TOML file that describes the experiment
        topology: PathBuf,
        /// The run directory, which must be new or empty [default: runs/NAME-N]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Override run.seed
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..))]
        seed: Option<i64>,
        /// Serve Prometheus metrics on HOST:PORT, or on PORT of this machine alone
        #[arg(long, value_name = "ADDR", value_parser = socket_address)]
        metrics: Option<SocketAddr>,
        #[command(flatten)]
        common: Common,
    },
    /// Test a trained team on held-out seeds
    #[command(
        after_help = "Example:\n  macm eval runs/traffic-grid-1 --episodes 1000 --set env.east_west_demand=0.9"
    )]
    Eval {
        /// The directory of a finished run
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        /// Override eval.episodes
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
        episodes: Option<u32>,
        #[command(flatten)]
        common: Common,
    },
}

fn socket_address(text: &str) -> std::result::Result<SocketAddr, String> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok(SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port));
    }
    let mut addresses = text.to_socket_addrs().map_err(|cause| cause.to_string())?;
    addresses.next().ok_or_else(|| "the host has no address".into())
}

fn describe_test(test: &Evaluation) -> String {
    let rows = figures::comparison(test);
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let line = |row: &Vec<String>| {
        let numbers = (1..row.len()).map(|column| format!("  {:>1$}", row[column], width(column)));
        let line = format!("  {:1$}", row[0], width(0)) + &numbers.collect::<String>();
        format!("{}\n", line.trim_end())
    };
    format!("{}\n{}", rows.iter().map(line).collect::<String>(), figures::test_method(test))
}

fn describe_run(summary: &Summary) -> String {
    let (headline, test) = (figures::headline(summary), describe_test(&summary.test));
    let edges = if summary.edges > 0 {
        format!("Who affects whom: {} edges.\n", summary.edges)
    } else {
        String::new()
    };
    format!(
        "{headline}\n\n{test}\n{edges}Report: {}",
        summary.directory.join("report.html").display()
    )
}

fn render<T: Serialize>(json: bool, result: &T, describe: fn(&T) -> String) -> Result<String> {
    if !json {
        return Ok(describe(result));
    }
    serde_json::to_string_pretty(result).map_err(|cause| Error::Failure(cause.to_string()))
}

/// Carries out the command, and returns what it has to print.
fn execute(Cli { command, json }: Cli, registry: &Registry) -> Result<String> {
    match command {
        Command::Run {
            topology,
            out,
            seed,
            metrics,
            common: Common { mut overrides, threads },
        } => {
            overrides.extend(seed.map(|seed| format!("run.seed={seed}")));
            let topology = Topology::load(&topology, &overrides, registry)?;
            metrics.map(telemetry::serve).transpose()?;
            render(
                json,
                &crate::run(topology, &RunOptions { out, threads, show_progress: true })?,
                describe_run,
            )
        }
        Command::Eval { directory, episodes, common: Common { mut overrides, threads } } => {
            overrides.extend(episodes.map(|episodes| format!("eval.episodes={episodes}")));
            render(
                json,
                &crate::evaluate(&directory, &overrides, threads, registry)?,
                describe_test,
            )
        }
    }
}

/// Runs the `macm` command with the worlds and learners of `registry`.
/// Bad input exits with 2, and any other failure with 1.
pub fn main(registry: Registry) -> ExitCode {
    let print = |text: String| {
        let printed = writeln!(std::io::stdout(), "{text}");
        printed.map_err(|cause| Error::Failure(format!("cannot print the result: {cause}")))
    };
    let Err(error) = execute(Cli::parse(), &registry).and_then(print) else {
        return ExitCode::SUCCESS;
    };
    let _ = writeln!(std::io::stderr(), "error: {error}");
    ExitCode::from(if matches!(error, Error::Failure(_)) { 1 } else { 2 })
}
