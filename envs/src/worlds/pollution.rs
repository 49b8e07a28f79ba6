//! Cities that earn from dirty production and pay for the pollution that reaches them.
//!
//! City i sees its demand d and its pollution p, and produces cleanly (a = 0) or dirtily (a = 1):
//!
//! r(i) = a·gain(d) − p(i) + noise·ε,  p′(j) = ½ p(j) + Σ a(i)·W(i, j).
//!
//! A unit of pollution costs 1 + ½ + ¼ + … = 2 in all, so the optimum is known: be dirty exactly
//! when gain(d) exceeds 2·Σ W(i, ·).

use std::{ops::Range, sync::Arc};

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::{
    ActionSpace, Baseline, Domain, Ending, Environment, Key, MAX_HORIZON, Mechanisms, Problem,
    Result, Reward, Settings, Sharing, Simulated, Spec, Step, Tally, VariableId, team_size, within,
};

const DEMANDS: usize = 4;
const PERSISTENCE: f32 = 0.5;
/// What a city of the commons emits in all.
const COMMONS_WEIGHT: f32 = 0.425;

// A city's columns. Every variable has one column, so these are also variable numbers.
const DEMAND: usize = 0;
const POLLUTION: usize = 1;
const EMISSION: usize = 2;
const COLUMNS: usize = 3;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Variant {
    /// Each city pollutes two others, with weights from 0.1 to 0.4.
    Downwind,
    /// Each city pollutes one other when its demand is even, and cleans it when it is odd.
    Signed,
    /// Each city pollutes all others a little.
    Commons,
    /// No city affects another.
    None,
}

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    agents: usize,
    variant: Variant,
    noise: f32,
    horizon: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { agents: 16, variant: Variant::Downwind, noise: 0.3, horizon: 128 }
    }
}

/// For each city, other cities with the weight of the link to them.
type Links = Vec<Vec<(usize, f32)>>;

struct Pollution {
    spec: Spec,
    config: Config,
    /// Whom each city pollutes. The commons are not listed.
    targets: Links,
    /// Who pollutes each city. When the wind turns, this and `targets` change places.
    sources: Links,
    /// The long-run gain to the team of a dirty step, by city and demand, under the usual wind.
    net_gains: Vec<[f32; DEMANDS]>,
    /// What random play loses against the optimum, per city and step.
    random_regret: f64,
}

pub(super) fn build(settings: &mut Settings<'_>) -> Result<Arc<dyn Environment>> {
    let config: Config = settings.read()?;
    team_size("agents", config.agents, if config.variant == Variant::None { 1 } else { 2 })?;
    within("noise", config.noise, 0.0..=1000.0)?;
    within("horizon", config.horizon, 1..=MAX_HORIZON)?;
    Ok(Simulated::environment(Pollution::new(config, settings.key())))
}

impl Variant {
    fn gain(self, demand: f32) -> f32 {
        match self {
            Self::Downwind | Self::Commons => 0.1 + 0.5 * demand,
            Self::Signed => 0.2,
            Self::None => 0.1 + 0.5 * demand - 0.85,
        }
    }

    fn emission(self, demand: f32) -> f32 {
        if self == Self::Signed && demand as usize % 2 == 1 { -1.0 } else { 1.0 }
    }

    fn draw_targets(self, city: usize, cities: usize, key: Key) -> Vec<(usize, f32)> {
        let mut stream = key.at(city).stream();
        let count = match self {
            Self::Downwind => 2.min(cities - 1),
            Self::Signed => 1,
            Self::Commons | Self::None => 0,
        };
        let others = rand::seq::index::sample(&mut stream, cities - 1, count);
        let mut weight = || if self == Self::Signed { 0.4 } else { 0.1 + 0.3 * stream.uniform() };
        let mut targets: Vec<_> =
            others.iter().map(|other| (other + usize::from(other >= city), weight())).collect();
        targets.sort_by_key(|&(target, _)| target);
        targets
    }
}

impl Pollution {
    fn new(config: Config, key: Key) -> Self {
        let (cities, variant) = (config.agents, config.variant);
        let mut spec = Spec::new(Reward::PerAgent, config.horizon, Ending::Truncated);
        spec.measures = vec!["score".into(), "pollution".into()];
        for city in 0..cities {
            spec.add_agent(format!("city-{city}"), ActionSpace::Discrete(2));
            spec.add_observed(
                city,
                "demand",
                Sharing::Private,
                Domain::Discrete { levels: DEMANDS },
            );
            let level = Domain::Real { width: 1, scale: 0.5 };
            spec.add_observed(city, "pollution", Sharing::Shared, level);
            spec.add_variable(Some(city), "emission", Sharing::Shared, Domain::SCALAR);
        }
        spec.add_variable(None, "wind", Sharing::Private, Domain::Discrete { levels: 2 });

        let targets: Links =
            (0..cities).map(|city| variant.draw_targets(city, cities, key)).collect();
        let mut sources: Links = vec![Vec::new(); cities];
        for (city, links) in targets.iter().enumerate() {
            links.iter().for_each(|&(target, weight)| sources[target].push((city, weight)));
        }
        let net_gain = |links: &Vec<(usize, f32)>| {
            let listed: f32 = links.iter().map(|&(_, weight)| weight).sum();
            let reach = if variant == Variant::Commons { COMMONS_WEIGHT } else { listed };
            let harm = reach / (1.0 - PERSISTENCE);
            std::array::from_fn(|d| variant.gain(d as f32) - harm * variant.emission(d as f32))
        };
        let net_gains: Vec<[f32; DEMANDS]> = targets.iter().map(net_gain).collect();
        let stakes: f64 = net_gains.iter().flatten().map(|&gain| f64::from(gain.abs())).sum();
        let random_regret = 0.5 * stakes / (cities * DEMANDS) as f64;
        Self { spec, config, targets, sources, net_gains, random_regret }
    }
}

impl Problem for Pollution {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn influences(&self, city: usize) -> Option<Vec<usize>> {
        Some(match self.config.variant {
            Variant::Commons => (0..self.config.agents).filter(|&other| other != city).collect(),
            _ => self.targets[city].iter().map(|&(target, _)| target).collect(),
        })
    }

    fn imports(&self, cities: Range<usize>) -> Option<Vec<VariableId>> {
        let read: Vec<usize> = match self.config.variant {
            Variant::Commons => (0..self.config.agents).collect(),
            _ => {
                let links = self.sources[cities.clone()].iter().chain(&self.targets[cities]);
                links.flatten().map(|&(other, _)| other).collect()
            }
        };
        Some(read.into_iter().map(|city| city * COLUMNS + EMISSION).collect())
    }

    fn baselines(&self) -> Vec<Baseline> {
        let always = |name: &str, action: f32| {
            Baseline::single(name, Box::new(move |_, _, actions| actions.fill(action)))
        };
        vec![always("always clean", 0.0), always("always dirty", 1.0)]
    }
}

impl Mechanisms for Pollution {
    fn reset(&self, values: &mut [f32], key: Key) {
        for (city, own) in values.chunks_exact_mut(COLUMNS).enumerate() {
            own[DEMAND] = key.at(city).stream().below(DEMANDS) as f32;
        }
    }

    fn advance(&self, step: &mut Step<'_>) {
        let (variant, mut regret, mut pollution) = (self.config.variant, 0.0, 0.0);
        for city in step.agents.clone() {
            let own = &mut step.values[city * COLUMNS..][..COLUMNS];
            let (dirty, mut stream) = (step.actions[city], step.key.at(city).stream());
            let noise = self.config.noise * stream.sample::<f32, _>(StandardNormal);
            step.rewards[city] = dirty * variant.gain(own[DEMAND]) - own[POLLUTION] + noise;
            let net_gain = self.net_gains[city][own[DEMAND] as usize];
            regret += f64::from(net_gain.max(0.0) - dirty * net_gain);
            pollution += f64::from(own[POLLUTION]);
            own[EMISSION] = dirty * variant.emission(own[DEMAND]);
            own[DEMAND] = stream.below(DEMANDS) as f32;
        }
        // Counting regret rather than reward leaves the reward's noise out of the score.
        let weight = step.agents.len() as f64;
        step.tallies[0] = Tally { amount: weight - regret / self.random_regret, weight };
        step.tallies[1] = Tally { amount: pollution, weight };
    }

    fn settle(&self, step: &mut Step<'_>) {
        let (cities, values) = (self.config.agents, &mut *step.values);
        let turned = values[cities * COLUMNS] == 1.0;
        let sources = if turned { &self.targets } else { &self.sources };
        let emission = |values: &[f32], city: usize| values[city * COLUMNS + EMISSION];
        let commons = (self.config.variant == Variant::Commons)
            .then(|| (0..cities).map(|city| emission(values, city)).sum::<f32>());
        for city in step.agents.clone() {
            let arriving = match commons {
                Some(all) => (all - emission(values, city)) * COMMONS_WEIGHT / (cities - 1) as f32,
                None => sources[city].iter().map(|&(from, w)| w * emission(values, from)).sum(),
            };
            let pollution = &mut values[city * COLUMNS + POLLUTION];
            *pollution = PERSISTENCE * *pollution + arriving;
        }
    }
}
