//! A town in SUMO, with an agent at each signal, and the controllers that a team is compared with.

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use macm_envs::{
    Background, Baseline, Batch, Controller, Environment, Error, Problem, Result, Settings, Spec,
    World, require, within,
};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::{Description, Hosts, Venue, process::modules, world::HostedWorld};

/// By default a team trains for so many simulated seconds.
const BUDGET: f64 = 100.0 * 3600.0;
const REPLICAS: usize = 4;
const ROLLOUT: usize = 100;
/// The least green times among which a rule of thumb is tuned, in seconds.
const HOLDS: [f32; 3] = [0.0, 10.0, 20.0];

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Control {
    #[default]
    Agents,
    Programme,
    Actuated,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    path: PathBuf,
    /// These five come from the configuration if they are left out.
    network: Option<PathBuf>,
    #[serde(deserialize_with = "paths")]
    routes: Option<Vec<PathBuf>>,
    #[serde(deserialize_with = "paths")]
    additional: Option<Vec<PathBuf>>,
    begin: Option<f64>,
    end: Option<f64>,
    /// Patterns of the names of the signals that are agents.
    signals: Vec<String>,
    /// The seconds between two decisions.
    interval: f64,
    min_green: f64,
    max_red: Option<f64>,
    /// A factor on the number of vehicles.
    demand: f64,
    /// What `eval` also tries.
    other_demands: Vec<f64>,
    #[serde(deserialize_with = "paths")]
    other_routes: Option<Vec<PathBuf>>,
    /// A folder for the signal states and the trips of each episode.
    log: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            path: PathBuf::new(),
            network: None,
            routes: None,
            additional: None,
            begin: None,
            end: None,
            signals: vec!["*".into()],
            interval: 4.0,
            min_green: 5.0,
            max_red: None,
            demand: 1.0,
            other_demands: vec![0.8, 1.2],
            other_routes: None,
            log: None,
        }
    }
}

/// One path, or a list of them.
fn paths<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> std::result::Result<Option<Vec<PathBuf>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "must be a path, or a list of paths")]
    enum Paths {
        One(PathBuf),
        Several(Option<Vec<PathBuf>>),
    }
    Ok(match Paths::deserialize(from)? {
        Paths::One(path) => Some(vec![path]),
        Paths::Several(paths) => paths,
    })
}

impl Config {
    /// Each file that it names, with its key.
    fn files(&mut self) -> impl Iterator<Item = (&'static str, &mut PathBuf)> {
        let lists = [
            ("routes", &mut self.routes),
            ("additional", &mut self.additional),
            ("other_routes", &mut self.other_routes),
        ];
        let listed = lists
            .into_iter()
            .flat_map(|(key, paths)| paths.iter_mut().flatten().map(move |path| (key, path)));
        [("path", &mut self.path)]
            .into_iter()
            .chain(self.network.iter_mut().map(|path| ("network", path)))
            .chain(listed)
    }

    fn check(&self) -> Result<()> {
        require(self.path != Path::new(""), "", "needs a `path` to a .sumocfg file")?;
        require(!self.signals.is_empty(), "signals", "must name a signal")?;
        within("interval", self.interval, 0.1..=600.0)?;
        within("min_green", self.min_green, 1.0..=600.0)?;
        within("max_red", self.max_red.unwrap_or(1.0), 1.0..=1e6)?;
        within("begin", self.begin.unwrap_or(0.0), 0.0..=1e9)?;
        within("end", self.end.unwrap_or(0.0), 0.0..=1e9)?;
        within("demand", self.demand, 0.01..=100.0)?;
        self.other_demands.iter().try_for_each(|&own| within("other_demands", own, 0.01..=100.0))
    }
}

#[derive(Clone, Serialize)]
struct Town {
    #[serde(skip)]
    venue: Arc<Venue>,
    #[serde(flatten)]
    config: Config,
    control: Control,
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The scenario as a folder that stands alone.
#[derive(Deserialize)]
struct Portable {
    /// It names `files` by their keys.
    configuration: String,
    files: BTreeMap<String, PathBuf>,
}

/// Has the run keep the scenario, and the files that `config` puts in place of the scenario's. What the host
/// has found stays out of the settings, so that another `path` still brings its own.
fn keep(settings: &mut Settings<'_>, mut config: Config, description: &Description) -> Result<()> {
    let failure =
        |cause: &dyn Display| Error::Failure(format!("cannot copy the scenario: {cause}"));
    let Portable { configuration, mut files } =
        Portable::deserialize(&description.layout).map_err(|cause| failure(&cause))?;
    let rewritten =
        NamedTempFile::new().and_then(|file| fs::write(&file, configuration).map(|()| file));
    let rewritten = rewritten.map_err(|cause| failure(&cause))?;
    for (key, path) in config.files() {
        let own = file_name(path);
        let name = if files.contains_key(&own) { format!("{}/{own}", files.len()) } else { own };
        let original = std::mem::replace(path, Path::new(Settings::KEPT).join(&name));
        files.insert(name, if key == "path" { rewritten.path().into() } else { original });
    }
    files.iter().try_for_each(|(name, path)| settings.keep_file("path", path, name))?;
    settings.keep(&config)
}

pub(super) fn build(settings: &mut Settings<'_>) -> Result<Arc<dyn Environment>> {
    let modules = modules!(
        "description",
        "serving",
        "naming",
        "signals",
        "scenario",
        "town",
        "sensors",
        "sumo"
    );
    let (hosts, mut config): (_, Config) = (Hosts::new(settings, modules)?, settings.read()?);
    config.check()?;
    config.log =
        config.log.map(|log| settings.locate("log", &log.to_string_lossy())).transpose()?;
    for (key, path) in config.files() {
        *path = settings.locate(key, &path.to_string_lossy())?;
        require(path.is_file(), key, format!("there is no file {}", path.display()))?;
    }
    let description = hosts.describe("path", &config)?;
    keep(settings, config.clone(), &description)?;
    let config = description.complete(&config)?;
    let steps =
        ((BUDGET / config.interval) as usize / (REPLICAS * ROLLOUT)).max(1) * REPLICAS * ROLLOUT;
    let defaults = format!(
        "run = {{ steps = {steps}, replicas = {REPLICAS}, rollout = {ROLLOUT} }}
        eval = {{ episodes = 10, points = 1 }}
        learner.ppo = {{ hidden = [64], normalise_observations = true, learning_rate = 0.003, gamma = 0.9, lambda = 0.7, clip = 0.2 }}"
    );
    let venue = Venue::new(hosts, description, 1, &defaults)?;
    Ok(Arc::new(Town { venue, config, control: Control::Agents }))
}

impl Town {
    /// After each least green, every signal takes the allowed stage with the most of `quantity`.
    fn rule_of_thumb(&self, name: &str, quantity: &str) -> Baseline {
        let spec = &self.venue.spec;
        let columns = |agent: &macm_envs::AgentSpec| {
            ["stage", "green_seconds", "allowed", quantity].map(|own| {
                let name = format!("{}.{own}", agent.name);
                let mut variables =
                    agent.observes.iter().map(|&variable| &spec.variables[variable]);
                variables
                    .find(|variable| variable.name == name)
                    .map_or(0..0, |own| own.columns.clone())
            })
        };
        let candidate = |hold: f32| {
            let signals: Vec<_> = spec.agents.iter().map(columns).collect();
            let rule: Controller = Box::new(move |values, _, actions| {
                for (columns, action) in signals.iter().zip(actions) {
                    let [stage, green, allowed, amounts] = columns.clone().map(|own| &values[own]);
                    let present = stage[0] as usize;
                    let rank = |own: usize| {
                        (allowed[own], own == present && green[0] < hold, amounts[own])
                    };
                    let better = |best, own| if rank(own) > rank(best) { own } else { best };
                    *action = (0..allowed.len()).fold(present, better) as f32;
                }
            });
            (format!("greens of at least {} s", hold.max(self.config.min_green as f32)), rule)
        };
        Baseline::new(name, HOLDS.into_iter().map(candidate).collect())
    }

    fn with(&self, config: Config) -> Arc<dyn Environment> {
        Arc::new(Self { config, ..self.clone() })
    }
}

impl Problem for Town {
    fn spec(&self) -> &Spec {
        &self.venue.spec
    }

    fn background(&self) -> &Background {
        &self.venue.background
    }

    fn baselines(&self) -> Vec<Baseline> {
        let own = |name: &str, control: Control| Baseline {
            world: Some(Arc::new(Self { control, ..self.clone() })),
            ..Baseline::single(name, Box::new(|_, _, _| {}))
        };
        vec![
            own("programme", Control::Programme),
            own("actuated", Control::Actuated),
            self.rule_of_thumb("max-pressure", "pressure"),
            self.rule_of_thumb("greedy", "wave"),
        ]
    }

    fn scenarios(&self) -> Vec<(String, Arc<dyn Environment>)> {
        let config = &self.config;
        let demands = config.other_demands.iter().map(|factor| {
            let world = self.with(Config { demand: config.demand * factor, ..config.clone() });
            (format!("{:.0}% demand", 100.0 * factor), world)
        });
        let routes = config.other_routes.iter().flatten().map(|path| {
            (
                file_name(path),
                self.with(Config { routes: Some(vec![path.clone()]), ..config.clone() }),
            )
        });
        demands.chain(routes).collect()
    }
}

impl Environment for Town {
    fn problem(&self) -> &dyn Problem {
        self
    }

    fn open(&self, batch: Batch) -> Result<Box<dyn World>> {
        HostedWorld::open(self.venue.clone(), self, batch)
    }

    fn can_regroup(&self) -> bool {
        true
    }
}
