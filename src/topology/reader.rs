//! Checks a topology's tables one by one, and fills in their defaults.

use std::sync::Arc;

use macm_agents::{
    Cadence,
    credit::{self, Rule},
    model::Access,
};
use macm_envs::{
    Environment, Error, Result, Reward, Settings, Spec, require, suggestion, with_team_reward,
};
use serde::{Serialize, de::DeserializeOwned};
use toml::Table;
use wildmatch::WildMatch;

use super::{
    EvalConfig, Ownership, RunConfig, Source, Team, Topology,
    changes::{ChangeConfig, Changes},
    inputs::{Inputs, Keeper},
    is_plain_name,
    sections::{Document, ModelConfig, VERSION},
    sharing::SharingConfig,
};
use crate::Registry;

/// The name of the agents that are in no group.
const REST: &str = "team";
const DEFAULT_ALGORITHM: &str = "ppo";

pub(super) struct Reader<'a> {
    source: Arc<Source>,
    registry: &'a Registry,
    seed: u64,
    /// Present once it has been read.
    world: Option<Arc<dyn Environment>>,
    inputs: Inputs,
}

impl<'a> Reader<'a> {
    pub(super) fn new(source: Arc<Source>, registry: &'a Registry) -> Self {
        Self { source, registry, seed: 0, world: None, inputs: Vec::new() }
    }

    /// Reads the table at `key` with `build`, and replaces it by its resolved form.
    fn table<T>(
        &mut self,
        key: &str,
        table: &mut Table,
        build: impl FnOnce(&mut Settings<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut files =
            Keeper { source: &self.source, key, inputs: &mut self.inputs, copies: Table::new() };
        let mut settings = Settings::new(std::mem::take(table), self.seed)
            .with_files(&mut files)
            .with_spec(self.world.as_deref().map(Environment::spec));
        let built = build(&mut settings).map_err(|error| error.under(key))?;
        *table = settings.resolved();
        table.extend(files.copies);
        Ok(built)
    }

    /// Adds what the world suggests for the table at `path` to `table`.
    fn suggest(&self, path: &[&str], table: &mut Table) {
        let all = self.world.as_ref().map(|world| &world.problem().background().defaults);
        let own = path.iter().fold(all, |table, &key| table?.get(key)?.as_table());
        for (key, value) in own.into_iter().flatten() {
            table.entry(key).or_insert_with(|| value.clone());
        }
    }

    fn section<T: DeserializeOwned + Serialize>(
        &mut self,
        key: &str,
        table: &mut Table,
        check: impl FnOnce(&mut T) -> Result<()>,
    ) -> Result<T> {
        self.table(key, table, |settings| {
            let mut section = settings.read()?;
            check(&mut section)?;
            settings.keep(&section)?;
            Ok(section)
        })
    }

    fn world(&mut self, table: &mut Table) -> Result<(String, Arc<dyn Environment>)> {
        let worlds = &self.registry.worlds;
        let other_case = table.keys().find(|key| key.eq_ignore_ascii_case("name")).cloned();
        self.table("env", table, |settings| {
            let Some(name) = settings.take::<String>("name")? else {
                let names = worlds.names().collect::<Vec<_>>().join(", ");
                return Err(match other_case {
                    Some(key) => Error::setting(key, "unknown key; did you mean `name`?"),
                    None => Error::setting("", format!("needs a `name`, one of {names}")),
                });
            };
            let reward = settings.take("reward")?;
            let mut world = worlds.build("name", &name, settings)?;
            match reward {
                Some(Reward::Team) => world = with_team_reward(world),
                Some(own) => require(
                    world.spec().reward == own,
                    "reward",
                    "this world has only a team reward",
                )?,
                None => {}
            }
            settings.record("name", &name)?;
            settings.record("reward", world.spec().reward)?;
            Ok((name, world))
        })
    }

    fn team(
        &mut self,
        name: &str,
        key: String,
        members: Vec<usize>,
        table: &mut Table,
    ) -> Result<Team> {
        let learners = &self.registry.learners;
        let stated = table
            .get("algorithm")
            .and_then(toml::Value::as_str)
            .unwrap_or(DEFAULT_ALGORITHM)
            .to_owned();
        self.suggest(&["learner", &stated], table);
        self.table(&key.clone(), table, |settings| {
            let algorithm_name: String = settings.take("algorithm")?.unwrap_or(stated);
            let (rule, ownership) = (settings.take("credit")?, settings.take("parameters")?);
            let algorithm = learners.build("algorithm", &algorithm_name, settings)?;
            let takes_credit = algorithm.cadence() == Cadence::EveryRollout;
            let rule = rule.unwrap_or(if takes_credit { Rule::Causal } else { Rule::Local });
            let cause = format!(
                "must be `local`, as {algorithm_name} learns within each step; \
                 `env.reward = \"team\"` gives it the team's reward"
            );
            require(takes_credit || rule == Rule::Local, "credit", cause)?;
            let ownership = ownership.unwrap_or(Ownership::Private);
            settings.record("algorithm", &algorithm_name)?;
            settings.record("credit", rule)?;
            settings.record("parameters", ownership)?;
            let name = name.to_owned();
            Ok(Team { name, key, members, algorithm_name, algorithm, rule, ownership })
        })
    }

    fn teams(&mut self, document: &mut Document, spec: &Spec) -> Result<Vec<Team>> {
        let common = document.learner.clone();
        let mut teams =
            vec![self.team(REST, "learner".into(), Vec::new(), &mut document.learner)?];
        let mut is_grouped = vec![false; spec.agents.len()];
        for (name, group) in &mut document.groups {
            let key = format!("groups.{name}");
            let is_free = name != REST && spec.agents.iter().all(|agent| agent.name != *name);
            require(
                is_plain_name(name),
                &key,
                "a group's name may have only letters, digits, `-` and `_`",
            )?;
            require(
                is_free,
                &key,
                format!("a group cannot be called `{REST}`, or after an agent"),
            )?;
            let members =
                members(&group.agents, spec, &mut is_grouped).map_err(|e| e.under(&key))?;
            // A group that keeps the algorithm also keeps the settings that it does not change.
            let algorithm = group.learner.get("algorithm");
            if algorithm.is_none_or(|name| name.as_str() == Some(&teams[0].algorithm_name)) {
                group.learner = common.clone().into_iter().chain(group.learner.clone()).collect();
            }
            teams.push(self.team(name, format!("{key}.learner"), members, &mut group.learner)?);
        }
        teams[0].members = (0..spec.agents.len()).filter(|&agent| !is_grouped[agent]).collect();
        teams.retain(|team| !team.members.is_empty());
        Ok(teams)
    }

    pub(super) fn read(mut self, table: Table) -> Result<Topology> {
        // Before the other keys, which a later version may have added to.
        let version = table.get("version").and_then(toml::Value::as_integer).unwrap_or(1);
        let cause = format!("this macm reads version {VERSION} of the format, not {version}");
        require(version == VERSION as i64, "version", cause)?;
        let mut document: Document = Settings::new(table, 0).read()?;
        document.version = Some(VERSION);

        self.seed =
            self.section("run", &mut document.run.clone(), |_: &mut RunConfig| Ok(()))?.seed;
        let merger =
            self.section("merger", &mut document.merger, |merger: &mut credit::Config| {
                merger.check()
            })?;
        let (world_name, environment) = self.world(&mut document.env)?;
        self.world = Some(environment.clone());
        self.suggest(&["run"], &mut document.run);
        self.suggest(&["eval"], &mut document.eval);
        let run = self.section("run", &mut document.run, |run: &mut RunConfig| run.check())?;
        let agents = environment.spec().agents.len();
        let eval =
            self.section("eval", &mut document.eval, |eval: &mut EvalConfig| eval.resolve(agents))?;
        let teams = self.teams(&mut document, environment.spec())?;
        let model =
            self.section("model", &mut document.model, |own: &mut ModelConfig| own.check())?;
        let (is_stated, spec) = (!document.sharing.is_empty(), environment.spec());
        let sharing: SharingConfig = self.section("sharing", &mut document.sharing, |_| Ok(()))?;
        let access = sharing.access(spec).map_err(|error| error.under("sharing"))?;
        if !is_stated && access.iter().all(|&own| own < Access::Critics) {
            document.sharing.clear();
        }
        let change = |(place, table): (usize, &mut Table)| {
            self.table(&format!("changes[{place}]"), table, |settings| {
                settings.read::<ChangeConfig>()?.resolve(spec)
            })
        };
        let changes = Changes::new(
            document.changes.iter_mut().enumerate().map(change).collect::<Result<_>>()?,
        );
        let resolved =
            toml::to_string(&document).map_err(|cause| Error::Failure(cause.to_string()))?;
        let Self { source, inputs, registry, .. } = self;
        let name = source.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Topology {
            source,
            name,
            world_name,
            environment,
            teams,
            merger,
            model,
            sharing,
            access,
            changes,
            run,
            eval,
            placement: document.placement,
            resolved,
            inputs,
            plugins: registry.plugins(),
        })
    }
}

/// The agents that `patterns` name, which are then marked in `is_grouped`.
fn members(patterns: &[String], spec: &Spec, is_grouped: &mut [bool]) -> Result<Vec<usize>> {
    let names = || spec.agents.iter().map(|agent| agent.name.as_str());
    let mut members = Vec::new();
    for pattern in patterns {
        let (matcher, before) = (WildMatch::new(pattern), members.len());
        members.extend(
            names().enumerate().filter(|(_, name)| matcher.matches(name)).map(|(agent, _)| agent),
        );
        if members.len() == before {
            let cause = format!("no agent is called `{pattern}`; {}", suggestion(pattern, names()));
            return Err(Error::setting("agents", cause));
        }
    }
    members.sort_unstable();
    members.dedup();
    for &agent in &members {
        let is_taken = std::mem::replace(&mut is_grouped[agent], true);
        require(
            !is_taken,
            "agents",
            format!("{} is already in another group", spec.agents[agent].name),
        )?;
    }
    Ok(members)
}
