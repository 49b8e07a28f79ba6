//! What a host says of its world. `python/macm/hosts/description.py` writes it.

use std::collections::{BTreeMap, HashSet};

use macm_envs::{
    ActionSpace, Background, Domain, Ending, Error, MAX_HORIZON, Result, Reward, Sharing, Spec,
    team_size, within,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

#[derive(Deserialize)]
struct Variable {
    owner: Option<usize>,
    name: String,
    width: usize,
    levels: Option<usize>,
    is_shared: bool,
}

#[derive(Deserialize)]
struct Agent {
    name: String,
    levels: Vec<usize>,
    bounds: Vec<(Option<f32>, Option<f32>)>,
    observes: Vec<usize>,
    critic_sees: Vec<usize>,
    mask: Option<usize>,
    presence: Option<usize>,
    links: Vec<usize>,
    position: Option<[f32; 2]>,
}

#[derive(Deserialize)]
pub(super) struct Description {
    horizon: usize,
    ends_early: bool,
    agents: Vec<Agent>,
    variables: Vec<Variable>,
    has_team_reward: bool,
    measures: Vec<String>,
    parts: usize,
    roads: Vec<Vec<[f32; 2]>>,
    packages: BTreeMap<String, String>,
    found: Map<String, Value>,
    pub(super) layout: Value,
}

impl Agent {
    fn action(&self) -> ActionSpace {
        let bounds = |&(low, high): &(Option<f32>, Option<f32>)| {
            (low.unwrap_or(f32::NEG_INFINITY), high.unwrap_or(f32::INFINITY))
        };
        match self.levels[..] {
            [] => ActionSpace::Continuous(self.bounds.iter().map(bounds).collect()),
            [choices] => ActionSpace::Discrete(choices),
            _ => ActionSpace::MultiDiscrete(self.levels.clone()),
        }
    }
}

impl Description {
    /// `config` with the settings that the host has found.
    pub(super) fn complete<T: Serialize + DeserializeOwned>(&self, config: &T) -> Result<T> {
        let mut all = serde_json::json!(config);
        self.found.iter().for_each(|(key, value)| all[key] = value.clone());
        serde_json::from_value(all).map_err(|cause| Error::setting("", cause.to_string()))
    }

    pub(super) fn spec(&self) -> Result<Spec> {
        team_size("", self.agents.len(), 1)?;
        within("horizon", self.horizon, 1..=MAX_HORIZON)?;
        let reward = if self.has_team_reward { Reward::Team } else { Reward::PerAgent };
        let mut spec = Spec::new(reward, self.horizon, Ending::Truncated);
        (spec.measures, spec.parts) = (self.measures.clone(), self.parts);
        for own in &self.agents {
            let number = spec.add_agent(own.name.clone(), own.action());
            let agent = &mut spec.agents[number];
            (agent.observes, agent.critic_sees) = (own.observes.clone(), own.critic_sees.clone());
            (agent.mask, agent.presence) = (own.mask, own.presence);
            (agent.links, agent.position) = (own.links.clone(), own.position);
        }
        for &Variable { owner, ref name, width, levels, is_shared } in &self.variables {
            let domain = levels
                .map_or(Domain::Real { width, scale: 1.0 }, |levels| Domain::Discrete { levels });
            spec.add_variable(
                owner,
                name,
                if is_shared { Sharing::Shared } else { Sharing::Private },
                domain,
            );
        }
        let mut names = HashSet::new();
        let repeated = spec.variables.iter().find(|own| !names.insert(&own.name));
        match repeated.map(|own| format!("two variables are called {}", own.name)) {
            Some(cause) => Err(Error::setting("", cause)),
            None => Ok(spec),
        }
    }

    pub(super) fn background(&self, defaults: toml::Table) -> Background {
        Background {
            defaults,
            is_costly: true,
            ends_early: self.ends_early,
            packages: self.packages.clone(),
            roads: self.roads.clone(),
            seats: self.layout.get("seats").map(Value::to_string),
        }
    }
}
