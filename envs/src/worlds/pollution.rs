//! Cities that earn from dirty production and pay for the pollution that reaches them.
//!
//! City i sees its demand d and its pollution p, and produces cleanly (a = 0) or dirtily (a = 1):
//!
//! r(i) = a·gain(d) − p(i) + noise·ε,  p′(j) = ½ p(j) + Σ a(i)·W(i, j).
//!
//! A unit of pollution costs 1 + ½ + ¼ + … = 2 in all, so the optimum is known: be dirty exactly
//! when gain(d) exceeds 2·Σ W(i, ·).
//!
//! In the `sensitive` variant p(j) costs 2·s(j)·p(j), where s(j) is 0 or 1, flips now and then, and is
//! seen by j alone. So a city does best if it hears the s of those that it pollutes.

use std::{ops::Range, sync::Arc};

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::{
    ActionSpace, Baseline, Domain, Ending, Environment, Hold, Key, MAX_HORIZON, Mechanisms,
    Problem, Result, Reward, Settings, Sharing, Simulated, Spec, Step, Tally, VariableId,
    team_size, within,
};

const DEMANDS: usize = 4;
const PERSISTENCE: f32 = 0.5;
/// What a city of the commons emits in all.
const COMMONS_WEIGHT: f32 = 0.425;
/// The chance that a sensitivity or a rumour flips in a step.
const FLIP: f32 = 0.05;

// A city's columns. Every variable has one column, so these are also variable numbers.
const DEMAND: usize = 0;
const POLLUTION: usize = 1;
const EMISSION: usize = 2;
/// From here on, only in the `sensitive` variant. Rumours behave as the sensitivity does, and mean nothing.
const SENSITIVITY: usize = 3;
const RUMOURS: usize = 4;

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
    /// As `Downwind`, but pollution harms a city only at times, which it alone sees.
    Sensitive,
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
    /// The columns of a city.
    stride: usize,
    /// Whom each city pollutes, under the usual wind and when it has turned. So each is also who pollutes
    /// the city under the other. The commons are not listed.
    targets: [Links; 2],
    /// What random play loses against the optimum, per city and step, under each wind.
    random_regret: [f64; 2],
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
            Self::Downwind | Self::Commons | Self::Sensitive => 0.1 + 0.5 * demand,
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
            Self::Downwind | Self::Sensitive => 2.min(cities - 1),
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
            if variant == Variant::Sensitive {
                let switch = Domain::Discrete { levels: 2 };
                spec.add_observed(city, "sensitivity", Sharing::Offered, switch);
                for rumour in 0..RUMOURS {
                    spec.add_variable(
                        Some(city),
                        &format!("rumour-{rumour}"),
                        Sharing::Offered,
                        switch,
                    );
                }
            }
        }
        spec.add_variable(None, "wind", Sharing::Private, Domain::Discrete { levels: 2 });

        let targets: Links =
            (0..cities).map(|city| variant.draw_targets(city, cities, key)).collect();
        let mut sources: Links = vec![Vec::new(); cities];
        for (city, links) in targets.iter().enumerate() {
            links.iter().for_each(|&(target, weight)| sources[target].push((city, weight)));
        }
        let stride = (spec.width() - 1) / cities;
        let mut world =
            Self { spec, config, stride, targets: [targets, sources], random_regret: [0.0; 2] };
        world.random_regret = [0, 1].map(|wind| {
            (0..cities).map(|city| world.stakes(wind, city)).sum::<f64>() / (2 * cities) as f64
        });
        world
    }

    /// The long-run gain to the team of a dirty step, given the `sensitivity` of each of the city's targets.
    fn net_gain(
        &self,
        links: &[(usize, f32)],
        demand: f32,
        sensitivity: impl Fn(usize) -> f32,
    ) -> f32 {
        let (variant, lasting) = (self.config.variant, (1.0 - PERSISTENCE).recip());
        // What is known of a sensitivity fades by this factor in each step.
        let fading = 1.0 - 2.0 * FLIP;
        let cost = |place: usize| match variant {
            Variant::Sensitive => {
                lasting + (2.0 * sensitivity(place) - 1.0) * fading / (1.0 - PERSISTENCE * fading)
            }
            _ => lasting,
        };
        let listed: f32 = links.iter().enumerate().map(|(place, link)| link.1 * cost(place)).sum();
        let harm = if variant == Variant::Commons { COMMONS_WEIGHT * lasting } else { listed };
        variant.gain(demand) - harm * variant.emission(demand)
    }

    /// The mean size of the net gain of `city`, over its demands and its targets' sensitivities.
    fn stakes(&self, wind: usize, city: usize) -> f64 {
        let links = &self.targets[wind][city];
        let states = if self.config.variant == Variant::Sensitive { 1 << links.len() } else { 1 };
        let stake = |case: usize| {
            let sensitivity = |place: usize| (((case / DEMANDS) >> place) & 1) as f32;
            f64::from(self.net_gain(links, (case % DEMANDS) as f32, sensitivity).abs())
        };
        (0..states * DEMANDS).map(stake).sum::<f64>() / (states * DEMANDS) as f64
    }

    fn wind(&self) -> VariableId {
        self.config.agents * self.stride
    }
}

impl Problem for Pollution {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn influences(&self, city: usize) -> Option<Vec<usize>> {
        self.influences_while(city, &[])
    }

    fn influences_while(&self, city: usize, held: &[Hold]) -> Option<Vec<usize>> {
        let wind =
            held.iter().rfind(|hold| hold.0 == self.wind()).map_or(0, |hold| hold.1[0] as usize);
        Some(match self.config.variant {
            Variant::Commons => (0..self.config.agents).filter(|&other| other != city).collect(),
            _ => self.targets[wind][city].iter().map(|&(target, _)| target).collect(),
        })
    }

    fn needs(&self, city: usize) -> Option<Vec<VariableId>> {
        let targets =
            self.targets[0][city].iter().filter(|_| self.config.variant == Variant::Sensitive);
        Some(targets.map(|link| link.0 * self.stride + SENSITIVITY).collect())
    }

    fn imports(&self, cities: Range<usize>) -> Option<Vec<VariableId>> {
        let read: Vec<usize> = match self.config.variant {
            Variant::Commons => (0..self.config.agents).collect(),
            _ => {
                let links = self.targets.iter().flat_map(|all| &all[cities.clone()]);
                links.flatten().map(|&(other, _)| other).collect()
            }
        };
        let columns = || EMISSION..self.stride.min(SENSITIVITY + 1);
        Some(
            read.into_iter()
                .flat_map(|city| columns().map(move |own| city * self.stride + own))
                .collect(),
        )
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
        for (city, own) in values.chunks_exact_mut(self.stride).enumerate() {
            let mut stream = key.at(city).stream();
            own[DEMAND] = stream.below(DEMANDS) as f32;
            own[SENSITIVITY..].iter_mut().for_each(|switch| *switch = stream.below(2) as f32);
        }
    }

    fn advance(&self, step: &mut Step<'_>) {
        let (variant, stride, wind) =
            (self.config.variant, self.stride, step.values[self.wind()] as usize);
        let (mut regret, mut pollution) = (0.0, 0.0);
        for city in step.agents.clone() {
            let (links, own) = (&self.targets[wind][city], &step.values[city * stride..]);
            let sensitivity = |place: usize| step.values[links[place].0 * stride + SENSITIVITY];
            let net_gain = self.net_gain(links, own[DEMAND], sensitivity);
            regret += f64::from(net_gain.max(0.0) - step.actions[city] * net_gain);
            pollution += f64::from(own[POLLUTION]);
        }
        // Counting regret rather than reward leaves the reward's noise out of the score.
        let weight = step.agents.len() as f64;
        step.tallies[0] = Tally { amount: weight - regret / self.random_regret[wind], weight };
        step.tallies[1] = Tally { amount: pollution, weight };

        for city in step.agents.clone() {
            let own = &mut step.values[city * stride..][..stride];
            let (dirty, mut stream) = (step.actions[city], step.key.at(city).stream());
            let noise = self.config.noise * stream.sample::<f32, _>(StandardNormal);
            let harm =
                own.get(SENSITIVITY).map_or(1.0, |sensitivity| 2.0 * sensitivity) * own[POLLUTION];
            step.rewards[city] = dirty * variant.gain(own[DEMAND]) - harm + noise;
            own[EMISSION] = dirty * variant.emission(own[DEMAND]);
            own[DEMAND] = stream.below(DEMANDS) as f32;
            for switch in &mut own[SENSITIVITY..] {
                *switch = (*switch - f32::from(stream.chance(FLIP))).abs();
            }
        }
    }

    fn settle(&self, step: &mut Step<'_>) {
        let (cities, stride, values) = (self.config.agents, self.stride, &mut *step.values);
        let sources = &self.targets[1 - values[self.wind()] as usize];
        let emission = |values: &[f32], city: usize| values[city * stride + EMISSION];
        let commons = (self.config.variant == Variant::Commons)
            .then(|| (0..cities).map(|city| emission(values, city)).sum::<f32>());
        for city in step.agents.clone() {
            let arriving = match commons {
                Some(all) => (all - emission(values, city)) * COMMONS_WEIGHT / (cities - 1) as f32,
                None => sources[city].iter().map(|&(from, w)| w * emission(values, from)).sum(),
            };
            let pollution = &mut values[city * stride + POLLUTION];
            *pollution = PERSISTENCE * *pollution + arriving;
        }
    }
}
