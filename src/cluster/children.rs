//! Workers on this machine, as child processes of the running program.

use std::{
    net::SocketAddr,
    process::{Child, Command, Stdio},
};

use macm_envs::{Error, Result};
use tempfile::TempDir;

use super::Secret;

/// A worker that dies so often before it has joined never will.
const FAILED_STARTS: usize = 3;

struct Slot {
    name: String,
    /// None once it has left of its own accord.
    child: Option<Child>,
    /// Its starts since it last joined.
    starts: usize,
}

/// Dropping it ends them all. They also end if this process is killed, as their input then closes.
pub(crate) struct Children {
    address: SocketAddr,
    threads: usize,
    secret: Secret,
    slots: Vec<Slot>,
    /// For their temporary files, which they leave behind when they are killed.
    scratch: Option<TempDir>,
}

impl Children {
    /// A secret for one run, so that no other user of the machine can join it.
    pub(crate) fn secret() -> Secret {
        Secret::random()
    }

    /// Starts `count` workers with so many `threads`, which join the coordinator at `address`.
    pub(crate) fn start(
        count: usize,
        threads: usize,
        address: SocketAddr,
        secret: Secret,
    ) -> Result<Self> {
        let scratch = TempDir::with_prefix("macm-").ok();
        let mut children = Self { address, threads, secret, slots: Vec::new(), scratch };
        for number in 1..=count {
            let name = format!("worker-{number}");
            let child = Some(children.spawn(&name)?);
            children.slots.push(Slot { name, child, starts: 1 });
        }
        Ok(children)
    }

    fn spawn(&self, name: &str) -> Result<Child> {
        let spawn = |program| {
            Command::new(program)
                .args(["worker", "--attached", "--name", name])
                .args(["--join", &self.address.to_string(), "--threads", &self.threads.to_string()])
                .env("MACM_SECRET", &self.secret.0)
                .env_remove("MACM_SECRET_FILE")
                .envs(self.scratch.iter().map(|folder| ("TMPDIR", folder.path())))
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .spawn()
        };
        let spawned = std::env::current_exe().and_then(spawn);
        spawned.map_err(|cause| Error::Failure(format!("cannot start {name}: {cause}")))
    }

    pub(crate) fn has_joined(&mut self, name: &str) {
        self.slots.iter_mut().filter(|slot| slot.name == name).for_each(|slot| slot.starts = 0);
    }

    /// Replaces those that have died.
    pub(crate) fn tend(&mut self) -> Result<()> {
        for index in 0..self.slots.len() {
            let slot = &mut self.slots[index];
            let Some(Ok(Some(status))) = slot.child.as_mut().map(Child::try_wait) else { continue };
            if slot.starts == FAILED_STARTS {
                return Err(Error::Failure(format!("{} cannot start: {status}", slot.name)));
            }
            slot.starts += 1;
            let heir = (!status.success()).then(|| self.spawn(&self.slots[index].name));
            self.slots[index].child = heir.transpose()?;
        }
        match self.slots.iter().all(|slot| slot.child.is_none()) {
            true => Err(Error::Failure("all workers have left".into())),
            false => Ok(()),
        }
    }
}

impl Drop for Children {
    fn drop(&mut self) {
        for child in self.slots.iter_mut().filter_map(|slot| slot.child.as_mut()) {
            // It may be frozen, and it holds nothing that is still needed.
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
