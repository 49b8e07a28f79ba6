//! The commands on tables, graphs and models, and their arguments.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum, value_parser};
use macm_causal::{
    Format,
    discovery::{Algorithm, Statistic},
    estimation::Setting,
};

#[derive(Subcommand)]
pub(crate) enum CausalCommand {
    /// Learn a causal graph from a table
    #[command(
        after_help = "Example:\n  macm discover data.csv --bootstrap 100 --out graph.json --out graph.svg"
    )]
    Discover(Discover),
    /// Join the graphs of tables with overlapping columns and different rows
    #[command(
        after_help = "Example:\n  macm merge farm.csv lab.csv --out graph.svg\n  macm merge farm.csv lab.csv --do watering=8 --outcome harvest"
    )]
    Merge(Merge),
    /// Say whether an effect follows from a graph, and by what formula
    #[command(after_help = "Example:\n  macm identify 'X -> M -> Y; X <-> Y' --do X --outcome Y")]
    Identify {
        /// A file with a graph or a model, or the edges themselves
        graph: PathBuf,
        /// A variable that is set; may be repeated
        #[arg(long = "do", value_name = "X", required = true)]
        treatments: Vec<String>,
        /// A variable that is asked about; may be repeated
        #[arg(long = "outcome", value_name = "Y", required = true)]
        outcomes: Vec<String>,
        /// A variable that is seen after the intervention; may be repeated
        #[arg(long, value_name = "Z")]
        given: Vec<String>,
    },
    /// Estimate the effect of an intervention from a table, a model or a run
    #[command(
        after_help = "Example:\n  macm effect data.csv --graph 'Z -> X -> Y; Z -> Y' --do X=1 --versus X=0 --outcome Y\n  macm effect runs/traffic-grid-1 --do signal-0-0.action=1 --outcome signal-0-1.queue --steps 5"
    )]
    Effect(Effect),
    /// Measure how far a guessed graph is from the true one
    #[command(after_help = "Example:\n  macm compare configs/models/clinic.toml graph.json")]
    Compare {
        /// A graph, a model, a topology or a run directory
        truth: PathBuf,
        /// Another, over the same variables
        guess: PathBuf,
        /// Hold a class against the truth itself, and not against the truth's class
        #[arg(long)]
        as_given: bool,
    },
    /// Draw rows from a model, as CSV
    #[command(
        after_help = "Example:\n  macm sample configs/models/clinic.toml --rows 5000 --out data.csv"
    )]
    Sample(Sample),
    /// Show, convert or draw a graph, or test a d-separation in it
    #[command(
        after_help = "Example:\n  macm graph configs/models/clinic.toml --observed --out graph.svg\n  macm graph topologies/two-cities.toml --out model.svg"
    )]
    Graph(Show),
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

#[derive(Args)]
#[command(next_help_heading = "Reading a table")]
pub(crate) struct Reading {
    /// Leave out these columns
    #[arg(long, value_name = "COLUMNS")]
    pub(super) ignore: Vec<String>,
    /// Take these columns for categories
    #[arg(long, value_name = "COLUMNS")]
    pub(super) categorical: Vec<String>,
    /// Take these columns for quantities, however few their values
    #[arg(long, value_name = "COLUMNS")]
    pub(super) continuous: Vec<String>,
    /// A column that says how often each row occurred
    #[arg(long, value_name = "COLUMN")]
    pub(super) counts: Option<String>,
    /// A further cell that means a missing value; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(super) missing: Vec<String>,
    /// The decimal mark [default: told from the cells]
    #[arg(long, value_name = "MARK", ignore_case = true)]
    pub(super) decimal: Option<DecimalMark>,
}

#[derive(Args)]
pub(crate) struct Work {
    /// Fix the random choices
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) seed: u64,
    /// Compute threads [default: one per core]
    #[arg(long, value_name = "N")]
    pub(super) threads: Option<usize>,
}

#[derive(Args)]
pub(crate) struct Drawing {
    /// Write the graph as .json, .dot, .dagitty, .txt (Tetrad) or .svg; may be repeated
    #[arg(long, value_name = "FILE")]
    pub(super) out: Vec<PathBuf>,
    /// Print the graph as json, dot, dagitty, tetrad or svg
    #[arg(long, conflicts_with = "json")]
    pub(super) format: Option<Format>,
}

#[derive(Args)]
pub(crate) struct Discover {
    /// A table with a header
    pub(super) table: PathBuf,
    /// The search: order, ges, pc, fci, lingam or pcmci [default: order]
    #[arg(long, value_name = "A")]
    pub(super) algorithm: Option<Algorithm>,
    /// Its test or score: gaussian, discrete, g-test, mixed or kernel [default: by the columns]
    #[arg(long, visible_alias = "test", value_name = "S")]
    pub(super) statistic: Option<Statistic>,
    /// The level of the tests [default: 0.05, and 0.01 for pcmci]
    #[arg(long, value_name = "P")]
    pub(super) alpha: Option<f64>,
    /// The largest set to condition on [default: as large as time allows]
    #[arg(long, value_name = "N")]
    pub(super) depth: Option<usize>,
    /// What an edge costs a score, where 1 is the plain BIC [default: by the table's size]
    #[arg(long, value_name = "X")]
    pub(super) penalty: Option<f64>,
    /// Multiplies how long the search over orders tries to do better [default: 1 to 10, by the rows]
    #[arg(long, value_name = "X")]
    pub(super) effort: Option<f64>,
    /// Take the rows for a time series, with causes up to N steps back
    #[arg(long, value_name = "N")]
    pub(super) lags: Option<usize>,
    /// Tiers, and forbidden and required edges, as TOML or in Tetrad's form
    #[arg(long, value_name = "FILE")]
    pub(super) knowledge: Option<PathBuf>,
    /// A column that names each row's targets, or COLUMN=TARGET for one of 0 and 1; may be repeated
    #[arg(long, value_name = "COLUMN")]
    pub(super) intervened: Vec<String>,
    /// Give each edge a confidence from N resamples
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000))]
    pub(super) bootstrap: Option<u32>,
    #[command(flatten)]
    pub(super) drawing: Drawing,
    #[command(flatten)]
    pub(super) work: Work,
    #[command(flatten)]
    pub(super) reading: Reading,
}

#[derive(Args)]
pub(crate) struct Merge {
    /// A table for each site
    #[arg(value_name = "TABLE", num_args = 2.., required = true)]
    pub(super) tables: Vec<PathBuf>,
    /// Also estimate the effect of setting a variable; may be repeated
    #[arg(long = "do", value_name = "X=VALUE", requires = "outcome")]
    pub(super) treatments: Vec<Setting>,
    /// On the mean of Y, or on the probability of Y=VALUE
    #[arg(long, value_name = "Y", requires = "treatments")]
    pub(super) outcome: Option<String>,
    /// As the difference from this intervention
    #[arg(long, value_name = "X=VALUE", requires = "treatments")]
    pub(super) versus: Vec<Setting>,
    #[command(flatten)]
    pub(super) drawing: Drawing,
    #[command(flatten)]
    pub(super) work: Work,
    #[command(flatten)]
    pub(super) reading: Reading,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Asking a run")]
pub(crate) struct Asking {
    /// Read the outcome so many steps on [default: 1]
    #[arg(long, value_name = "N")]
    pub(super) steps: Option<usize>,
    /// Hold the treatments for only so many of them; 0 sets a variable once
    #[arg(long = "for", value_name = "N")]
    pub(super) duration: Option<usize>,
    /// Ask a counterfactual about this step of one test episode
    #[arg(long, value_name = "STEP")]
    pub(super) at: Option<usize>,
    /// That episode [default: 0]
    #[arg(long, value_name = "N", requires = "at")]
    pub(super) episode: Option<u32>,
    /// Also carry out the intervention in the world itself
    #[arg(long)]
    pub(super) check: bool,
}

#[derive(Args)]
pub(crate) struct Effect {
    /// A table, a model or a run directory
    pub(super) source: PathBuf,
    /// Set a variable, in a model also to an expression; may be repeated
    #[arg(long = "do", value_name = "X=VALUE", required = true)]
    pub(super) treatments: Vec<Setting>,
    /// The variable whose mean is asked for, or Y=VALUE for a probability
    #[arg(long, value_name = "Y")]
    pub(super) outcome: String,
    /// Give the difference from this intervention
    #[arg(long, value_name = "X=VALUE")]
    pub(super) versus: Vec<Setting>,
    /// Keep to those with this value after the intervention; may be repeated
    #[arg(long, value_name = "Z=VALUE")]
    pub(super) given: Vec<Setting>,
    /// A table's graph [default: the class that discover finds]
    #[arg(long)]
    pub(super) graph: Option<PathBuf>,
    /// Ask a model a counterfactual: this is what really happened; may be repeated
    #[arg(long, value_name = "Z=VALUE")]
    pub(super) observed: Vec<Setting>,
    /// A model's natural direct effect
    #[arg(long, group = "paths")]
    pub(super) direct: bool,
    /// A model's natural indirect effect
    #[arg(long, group = "paths")]
    pub(super) indirect: bool,
    /// A model's effect along a path such as 'X -> M -> Y'; may be repeated
    #[arg(long, group = "paths")]
    pub(super) path: Vec<String>,
    /// How many samples to draw from a model, or moments of a run [default: 100000, and up to 4096]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(100..=50_000_000))]
    pub(super) samples: Option<u32>,
    #[command(flatten)]
    pub(super) work: Work,
    #[command(flatten)]
    pub(super) run: Asking,
    #[command(flatten)]
    pub(super) reading: Reading,
}

#[derive(Args)]
pub(crate) struct Sample {
    /// A TOML file of equations, or BIF
    pub(super) model: PathBuf,
    /// How many rows
    #[arg(long, short = 'n', value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    pub(super) rows: u32,
    /// Set a variable to a value or an expression; may be repeated
    #[arg(long = "do", value_name = "X=VALUE")]
    pub(super) treatments: Vec<Setting>,
    /// Leave out these variables, as a site would that does not see them
    #[arg(long, value_name = "VARIABLES")]
    pub(super) hide: Vec<String>,
    /// The file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub(super) out: Option<PathBuf>,
    #[command(flatten)]
    pub(super) work: Work,
}

#[derive(Args)]
pub(crate) struct Show {
    /// A file with a graph, a model or a topology; a run directory; or the edges themselves
    pub(super) graph: PathBuf,
    /// Override a key of a topology; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub(super) overrides: Vec<String>,
    /// Take this node for hidden; may be repeated
    #[arg(long, value_name = "U")]
    pub(super) hide: Vec<String>,
    /// Replace the hidden nodes by their effects on the others (the latent projection)
    #[arg(long)]
    pub(super) observed: bool,
    /// Give the equivalence class: a CPDAG, or a PAG if anything is hidden
    #[arg(long)]
    pub(super) class: bool,
    /// Say whether two nodes are d-separated
    #[arg(long, num_args = 2, value_names = ["X", "Y"], conflicts_with_all = ["class", "out", "format"])]
    pub(super) separated: Vec<String>,
    /// By this node; may be repeated
    #[arg(long, value_name = "Z", requires = "separated")]
    pub(super) given: Vec<String>,
    #[command(flatten)]
    pub(super) drawing: Drawing,
}
