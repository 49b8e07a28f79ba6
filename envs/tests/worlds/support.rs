//! Builds and plays worlds for the tests.

use std::{path::PathBuf, sync::Arc};

use macm_envs::{Batch, Environment, Files, Key, Result, Settings, World, worlds};

struct OneText<'a>(&'a str);

impl Files for OneText<'_> {
    fn read(&mut self, _: &str, path: &str) -> Result<(String, String)> {
        Ok((path.to_owned(), self.0.to_owned()))
    }
}

/// Builds a world. Its `path` setting, if any, stands for a file that holds `file`.
pub fn build(name: &str, settings: &str, file: &str) -> Result<Arc<dyn Environment>> {
    let mut files = OneText(file);
    let table = settings.replace("; ", "\n").parse().unwrap();
    worlds::catalogue().build("name", name, &mut Settings::new(table, 0).with_files(&mut files))
}

pub fn world(name: &str, settings: &str) -> Arc<dyn Environment> {
    build(name, settings, "").unwrap()
}

/// A running batch, with its variables by name.
pub struct Play {
    pub environment: Arc<dyn Environment>,
    pub world: Box<dyn World>,
}

impl Play {
    pub fn new(environment: &Arc<dyn Environment>, replicas: usize) -> Self {
        let batch = Batch {
            key: Key::new(9),
            replicas: 0..replicas,
            agents: 0..environment.spec().agents.len(),
        };
        Self { environment: environment.clone(), world: environment.open(batch).unwrap() }
    }

    pub fn hold(&mut self, name: &str, value: Option<&[f32]>) {
        self.world.intervene(self.environment.spec().variable(name).unwrap(), value).unwrap();
    }

    /// Sets a variable once, and leaves it to the world afterwards.
    pub fn set(&mut self, name: &str, value: &[f32]) {
        self.hold(name, Some(value));
        self.hold(name, None);
    }

    /// A variable in the first replica.
    pub fn get(&self, name: &str) -> &[f32] {
        let spec = self.environment.spec();
        &self.world.frame().values[spec.variables[spec.variable(name).unwrap()].columns.clone()]
    }

    /// Takes a step without restarting ended episodes, and returns the rewards.
    pub fn step(&mut self, actions: &[f32]) -> &[f32] {
        self.world.advance(actions).unwrap();
        self.world.settle().unwrap();
        &self.world.frame().rewards
    }

    /// The mean return of one episode under `rule`, which gets a replica's values and the step.
    pub fn mean_return(mut self, rule: impl Fn(&[f32], usize, &mut [f32])) -> f64 {
        let (spec, replicas) = (self.environment.spec().clone(), self.world.frame().endings.len());
        let (mut actions, mut total) = (vec![0.0; replicas * spec.action_width()], 0.0);
        for age in 0..spec.horizon {
            let rows = self.world.frame().values.chunks(spec.width());
            rows.zip(actions.chunks_mut(spec.action_width()))
                .for_each(|(row, joint)| rule(row, age, joint));
            let reward: f64 = self.step(&actions).iter().copied().map(f64::from).sum();
            total += spec.discount.unwrap_or(1.0).powi(age as i32) * reward;
        }
        total / replicas as f64
    }
}

/// The path in the environment variable `name`. Suites that need outside data skip without it.
pub fn outside_data(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os(name).map(PathBuf::from);
    if path.is_none() {
        // Written directly, because the test harness hides what `eprintln!` prints.
        let note = format!("skipped: this test needs outside data; set {name}\n");
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
    }
    path
}

pub fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance,
        "{found} is not within {tolerance} of {expected}"
    );
}
