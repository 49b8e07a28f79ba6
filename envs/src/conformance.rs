//! The check that every world must pass, built-in or not.

use std::{collections::HashSet, ops::Range};

use crate::{
    Batch, Cut, Domain, Ending, Environment, Error, Frame, Key, Result, Sharing, Spec, World,
};

const REPLICAS: usize = 4;
const KEY: Key = Key::new(0);

/// Plays `environment` at random, and names the first promise of the contract that it breaks.
/// Snapshots, interventions and regions are checked if the world offers them.
pub fn check(environment: &dyn Environment) -> Result<()> {
    check_spec(environment)?;
    let trial = Trial { environment, steps: (2 * environment.spec().horizon + 3).min(400) };
    let frames = trial.play(&mut *trial.open(0..REPLICAS)?, 0..REPLICAS, 0..trial.steps)?;
    trial.check_frames(&frames)?;
    trial.check_replicas(&frames)?;
    trial.check_snapshots(&frames)?;
    trial.check_interventions(&frames)?;
    trial.check_regions(&frames)
}

fn region(agents: &Range<usize>) -> Batch {
    Batch { key: KEY, replicas: 0..REPLICAS, agents: agents.clone() }
}

fn promise(holds: bool, broken: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Failure(broken())) }
}

fn check_spec(environment: &dyn Environment) -> Result<()> {
    let spec = environment.spec();
    let runs = !spec.agents.is_empty() && spec.horizon > 0 && spec.at_horizon != Ending::Continues;
    promise(runs, || "a world needs an agent, and episodes that end at a horizon".into())?;
    let mut names = HashSet::new();
    for name in spec.agents.iter().map(|a| &a.name).chain(spec.variables.iter().map(|v| &v.name)) {
        promise(names.insert(name), || format!("the name {name} is used twice"))?;
    }
    for (index, agent) in spec.agents.iter().enumerate() {
        let name = &agent.name;
        let special = [agent.mask, agent.presence, agent.intent].into_iter().flatten();
        for id in agent.observes.iter().chain(&agent.critic_sees).copied().chain(special) {
            promise(id < spec.variables.len(), || format!("{name} sees an unknown variable"))?;
            let variable = &spec.variables[id];
            let allowed = variable.sharing != Sharing::Private || variable.owner == Some(index);
            promise(allowed, || format!("{name} sees {}, which is private", variable.name))?;
        }
        let width = |id: usize| spec.variables[id].columns.len();
        let mask_fits = agent.mask.is_none_or(|mask| width(mask) == agent.action.choices());
        promise(mask_fits, || format!("the mask of {name} does not have a column per choice"))?;
        let intent_fits = agent.intent.is_none_or(|intent| width(intent) == agent.action.width());
        promise(intent_fits, || format!("the intent of {name} is not shaped like an action"))?;
        let two_levels = |id: usize| spec.variables[id].domain == Domain::Discrete { levels: 2 };
        let presence_fits = agent.presence.is_none_or(two_levels);
        promise(presence_fits, || format!("the presence of {name} does not have two levels"))?;
        let influences = environment.problem().influences(index).unwrap_or_default();
        let is_other = |&other: &usize| other != index && other < spec.agents.len();
        let listed = influences.iter().chain(&agent.links).all(is_other)
            && influences.is_sorted_by(|a, b| a < b);
        promise(listed, || format!("the links or influences of {name} are not a list of others"))?;
    }
    Ok(())
}

struct Trial<'a> {
    environment: &'a dyn Environment,
    steps: usize,
}

impl Trial<'_> {
    fn spec(&self) -> &Spec {
        self.environment.spec()
    }

    fn open(&self, replicas: Range<usize>) -> Result<Box<dyn World>> {
        self.environment.open(Batch { key: KEY, replicas, agents: 0..self.spec().agents.len() })
    }

    /// Random actions. Those of absent agents vary with the batch, so a world that heeds them fails
    /// the comparison of batches.
    fn actions(&self, frame: &Frame, replicas: Range<usize>, step: usize) -> Vec<f32> {
        let spec = self.spec();
        let mut actions = vec![0.0; replicas.len() * spec.action_width()];
        let rows = frame.values.chunks(spec.width()).zip(actions.chunks_mut(spec.action_width()));
        for (replica, (values, joint)) in replicas.clone().zip(rows) {
            let key = KEY.purpose("actions").at(replica).at(step);
            spec.sample_actions(values, key, joint);
            for agent in &spec.agents {
                if agent.presence.is_some_and(|id| values[spec.variables[id].columns.start] == 0.0)
                {
                    let action = &mut joint[agent.action_columns.clone()];
                    agent.action.sample(&[], &mut key.at(replicas.len()).stream(), action);
                }
            }
        }
        actions
    }

    /// The frame after each of `steps`, before ended episodes restart.
    fn play(
        &self,
        world: &mut dyn World,
        replicas: Range<usize>,
        steps: Range<usize>,
    ) -> Result<Vec<Frame>> {
        let mut frames = Vec::new();
        for step in steps {
            world.frame().check_shape(self.spec(), replicas.len())?;
            world.advance(&self.actions(world.frame(), replicas.clone(), step))?;
            world.settle()?;
            frames.push(world.frame().clone());
            world.restart_ended()?;
        }
        Ok(frames)
    }

    fn check_frames(&self, frames: &[Frame]) -> Result<()> {
        let (spec, mut ages) = (self.spec(), [0; REPLICAS]);
        for frame in frames {
            frame.check_rewards(spec)?;
            for row in frame.values.chunks(spec.width()) {
                spec.check_values(row)?;
                for mask in spec.agents.iter().filter_map(|agent| agent.mask) {
                    let (name, flags) = (&spec.variables[mask].name, &spec.variables[mask].columns);
                    let flags = &row[flags.clone()];
                    let valid = flags.contains(&1.0) && flags.iter().all(|&f| f == 0.0 || f == 1.0);
                    promise(valid, || format!("{name} must be zeros and at least one 1"))?;
                }
            }
            for (age, &ending) in ages.iter_mut().zip(&frame.endings) {
                *age = if ending == Ending::Continues { *age + 1 } else { 0 };
                promise(*age < spec.horizon, || "an episode runs past the horizon".into())?;
            }
        }
        Ok(())
    }

    fn check_replicas(&self, frames: &[Frame]) -> Result<()> {
        let last = REPLICAS - 1..REPLICAS;
        let alone = self.play(&mut *self.open(last.clone())?, last, 0..self.steps)?;
        let same = frames.iter().zip(&alone).all(|(together, alone)| {
            together.values.ends_with(&alone.values) && together.rewards.ends_with(&alone.rewards)
        });
        promise(same, || {
            "a replica depends on more than its key and the actions of the agents present".into()
        })
    }

    fn check_snapshots(&self, frames: &[Frame]) -> Result<()> {
        let (mut world, middle) = (self.open(0..REPLICAS)?, self.steps / 2);
        self.play(&mut *world, 0..REPLICAS, 0..middle)?;
        let Some(snapshot) = world.snapshot()? else { return Ok(()) };
        let mut restored = self.open(0..REPLICAS)?;
        restored.restore(&snapshot)?;
        let rest = self.play(&mut *restored, 0..REPLICAS, middle..self.steps)?;
        promise(rest == frames[middle..], || "a restored world takes another course".into())?;
        if !self.environment.can_regroup() {
            return Ok(());
        }
        let (mut heir, last) = (self.open(1..REPLICAS)?, 1..REPLICAS);
        heir.adopt(&region(&(0..self.spec().agents.len())), &snapshot)?;
        let rest = self.play(&mut *heir, last, middle..self.steps)?;
        let mut pairs = frames[middle..].iter().zip(&rest);
        let same = pairs.all(|(all, some)| all.values.ends_with(&some.values));
        promise(same, || "a batch that adopts some replicas takes another course".into())
    }

    fn check_interventions(&self, frames: &[Frame]) -> Result<()> {
        let variables = &self.spec().variables;
        for (id, variable) in variables.iter().enumerate().step_by(variables.len().div_ceil(16)) {
            let value = &frames[self.steps / 3].values[variable.columns.clone()];
            let mut world = self.open(0..REPLICAS)?;
            if world.intervene(id, Some(value)).is_err() {
                return promise(id == 0, || format!("{} takes no intervention", variable.name));
            }
            for frame in self.play(&mut *world, 0..REPLICAS, 0..self.steps.min(30))? {
                let mut rows = frame.values.chunks(self.spec().width());
                let held = rows.all(|row| row[variable.columns.clone()] == *value);
                promise(held, || format!("an intervention on {} does not hold", variable.name))?;
            }
        }
        Ok(())
    }

    fn check_regions(&self, frames: &[Frame]) -> Result<()> {
        let (spec, problem) = (self.spec(), self.environment.problem());
        if problem.imports(0..1).is_none() {
            return Ok(());
        }
        let [coarse, fine] = [2, 3].map(|count| Cut::new(problem, spec.agents.len().min(count)));
        let (coarse, fine, middle) = (coarse?, fine?, self.steps / 2);
        self.play_cut(&fine, &mut self.open_cut(&fine)?, frames, 0..self.steps)?;
        let mut worlds = self.open_cut(&coarse)?;
        self.play_cut(&coarse, &mut worlds, frames, 0..middle)?;
        // In the second half, the finer cut takes over.
        if !self.environment.can_regroup() {
            return Ok(());
        }
        let mut heirs = self.open_cut(&fine)?;
        for (world, agents) in worlds.iter().zip(&coarse.regions) {
            let snapshot = world.snapshot()?.unwrap_or_default();
            heirs.iter_mut().try_for_each(|heir| heir.adopt(&region(agents), &snapshot))?;
        }
        self.play_cut(&fine, &mut heirs, frames, middle..self.steps)
    }

    fn open_cut(&self, cut: &Cut) -> Result<Vec<Box<dyn World>>> {
        cut.regions.iter().map(|agents| self.environment.open(region(agents))).collect()
    }

    /// Plays the `worlds` of a `cut` for some `steps`, which must give the `uncut` frames.
    fn play_cut(
        &self,
        cut: &Cut,
        worlds: &mut [Box<dyn World>],
        uncut: &[Frame],
        steps: Range<usize>,
    ) -> Result<()> {
        for step in steps {
            for world in &mut *worlds {
                world.advance(&self.actions(world.frame(), 0..REPLICAS, step))?;
            }
            for border in &cut.borders {
                let values = border.export(worlds[border.from].frame());
                worlds[border.to].import(&border.columns, &values)?;
            }
            for (world, agents) in worlds.iter_mut().zip(&cut.regions) {
                world.settle()?;
                self.compare_region(world.frame(), &uncut[step], agents.clone())?;
                world.restart_ended()?;
            }
        }
        Ok(())
    }

    fn compare_region(&self, region: &Frame, uncut: &Frame, agents: Range<usize>) -> Result<()> {
        let spec = self.spec();
        let same = |of: fn(&Frame) -> &Vec<f32>, columns: Range<usize>| {
            let width = of(uncut).len() / REPLICAS;
            let mut rows = of(region).chunks(width).zip(of(uncut).chunks(width));
            rows.all(|(ours, theirs)| ours[columns.clone()] == theirs[columns.clone()])
        };
        let differs = |name: &str| format!("{name} differs when the world is cut into regions");
        let seen = spec.agents[agents.clone()].iter();
        let seen: HashSet<_> = seen.flat_map(|a| a.observes.iter().chain(&a.critic_sees)).collect();
        for (id, variable) in spec.variables.iter().enumerate() {
            if seen.contains(&id) || variable.owner.is_some_and(|owner| agents.contains(&owner)) {
                let agrees = same(|frame| &frame.values, variable.columns.clone());
                promise(agrees, || differs(&variable.name))?;
            }
        }
        promise(region.endings == uncut.endings, || differs("the end of an episode"))?;
        promise(same(|frame| &frame.rewards, agents.clone()), || differs("a reward"))
    }
}
