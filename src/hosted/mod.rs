//! Worlds that live in Python processes: users' own environments, and towns in SUMO.
//!
//! The program carries the hosts' sources, which are in `python/macm/hosts`. A host first describes its
//! world, and later plays replicas of it.

mod description;
mod pettingzoo;
mod process;
mod sumo;
mod world;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use macm_envs::{Catalogue, Environment, Error, Result, Settings, within};
use serde::Serialize;
use serde_json::{Value, json};

use self::{
    description::Description,
    process::{Fault, Host, Module, Request},
};

/// Imports and constructors may take so many times as long as a step.
const PATIENCE_AT_START: u32 = 5;
const DEFAULT_TIMEOUT: f64 = 60.0;

pub(crate) fn register(worlds: &mut Catalogue<dyn Environment>) {
    worlds.register("pettingzoo", pettingzoo::build);
    worlds.register("sumo", sumo::build);
}

/// Starts the hosts of one world, and keeps those that are idle, as Python is slow to start.
struct Hosts {
    python: PathBuf,
    modules: &'static [Module],
    /// Their working directory, from which they also import.
    folder: Option<PathBuf>,
    timeout: Duration,
    idle: Mutex<Vec<Host>>,
}

impl Hosts {
    /// Takes the keys `python` and `timeout` out of `settings`.
    fn new(settings: &mut Settings<'_>, modules: &'static [Module]) -> Result<Self> {
        let timeout = settings.take("timeout")?.unwrap_or(DEFAULT_TIMEOUT);
        within("timeout", timeout, 0.01..=1e6)?;
        let stated: String = settings.take("python")?.unwrap_or_else(|| "python3".into());
        let is_path = stated.contains('/');
        let python = if is_path { settings.locate("python", &stated)? } else { stated.into() };
        settings.record("timeout", timeout)?;
        settings.record("python", &python)?;
        Ok(Self {
            python: std::env::var_os("MACM_PYTHON").map_or(python, PathBuf::from),
            modules,
            folder: None,
            timeout: Duration::from_secs_f64(timeout),
            idle: Mutex::default(),
        })
    }

    /// A host that has been sent a first `request`, which is `body` and the folder.
    fn engage(&self, request: Request, mut body: Value) -> Result<Host> {
        let idle = self.idle.lock().expect("no holder panics").pop();
        let mut host = idle.map_or_else(|| Host::start(&self.python, self.modules), Ok)?;
        body["folder"] = self.folder.as_deref().map(Path::to_string_lossy).into();
        host.send(request, body.to_string().as_bytes(), PATIENCE_AT_START * self.timeout);
        Ok(host)
    }

    fn release(&self, host: Host) {
        self.idle.lock().expect("no holder panics").extend(host.is_idle().then_some(host));
    }

    /// A fault is blamed on the setting `key`.
    fn describe(&self, key: &str, settings: &impl Serialize) -> Result<Description> {
        let body = json!({ "settings": settings, "seconds": self.timeout.as_secs_f64() });
        let mut host = self.engage(Request::Describe, body)?;
        let reply = host.receive().map_err(|fault| match fault {
            Fault::Refusal(error) => error,
            Fault::Crash(cause) => Error::setting(key, cause),
        })?;
        self.release(host);
        serde_json::from_slice(&reply).map_err(|cause| Error::setting(key, cause.to_string()))
    }
}

/// What all worlds of one environment have in common.
struct Venue {
    hosts: Hosts,
    description: Description,
    spec: macm_envs::Spec,
    background: macm_envs::Background,
    /// The most replicas in one process.
    capacity: usize,
}

impl Venue {
    /// `defaults` is TOML, as [`macm_envs::Background::defaults`] has it.
    fn new(
        hosts: Hosts,
        description: Description,
        capacity: usize,
        defaults: &str,
    ) -> Result<Arc<Self>> {
        let defaults = defaults.parse().map_err(|cause| Error::Failure(format!("{cause}")))?;
        let (spec, background) = (description.spec()?, description.background(defaults));
        Ok(Arc::new(Self { hosts, description, spec, background, capacity }))
    }
}
