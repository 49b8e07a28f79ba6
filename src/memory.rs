//! Refuses a run that would not fit in memory, before any of it is allocated.

use indicatif::HumanBytes;
use macm_agents::credit::Probing;
use macm_envs::{Error, Result};
use sysinfo::{Process, ProcessesToUpdate, System};

use crate::plan::Plan;

const FLOAT: f64 = size_of::<f32>() as f64;
/// An actor's mailbox and task, and its share of the plan.
const BYTES_PER_AGENT: f64 = 8192.0;
/// A sample's reward, action, value, advantages, credit and the learner's notes.
const NUMBERS_PER_SAMPLE: usize = 16;
/// The parameters, the copy that shards hold, and two moments.
const COPIES_OF_PARAMETERS: f64 = 4.0;
/// A snapshot holds all of those but the copy.
const SAVED_COPIES: f64 = 3.0;
/// The partial gradients of an update in progress.
const GRADIENTS_PER_THREAD: f64 = 32.0;

/// For all that is not counted, and for the allocator's slack.
const HEADROOM: f64 = 1.15;

/// How much of a run one machine must hold.
#[derive(Clone, Copy)]
pub(crate) struct Burden {
    /// The share of the agents.
    pub(crate) agents: f64,
    /// How many whole snapshots.
    pub(crate) snapshots: f64,
}

impl Burden {
    /// The leader keeps a snapshot while the next one is taken.
    pub(crate) const LEADING: Self = Self { agents: 0.0, snapshots: 2.0 };
    pub(crate) const WHOLE: Self = Self { agents: 1.0, ..Self::LEADING };
}

/// The bytes that this process could take when it was measured.
#[derive(Clone, Copy)]
pub(crate) struct Room(f64);

fn available() -> f64 {
    let mut limits = Vec::new();
    if let (Ok(mut system), Ok(pid)) = (System::new(), sysinfo::get_current_pid()) {
        system.refresh_memory();
        limits.push(system.available_memory());
        // A container's limit is on the root control group, and a batch job's on its own.
        let _ = system.refresh_processes(ProcessesToUpdate::Some(&[pid]), false);
        let groups = [system.cgroup_limits(), system.process(pid).and_then(Process::cgroup_limits)];
        limits.extend(groups.into_iter().flatten().map(|group| group.total_memory));
    }
    #[cfg(unix)]
    limits.extend(rlimit::Resource::AS.get_soft().ok());
    limits.into_iter().filter(|&limit| limit > 0).min().map_or(f64::INFINITY, |limit| limit as f64)
}

/// The large needs of training, each with the settings that drive it.
fn needs(plan: &Plan, threads: usize, burden: Burden) -> [(f64, &'static str); 5] {
    let (spec, run, merger) = (plan.spec(), &plan.topology.run, &plan.topology.merger);
    let per_sample = plan.agents.iter().map(|agent| {
        let probes =
            if plan.searches { Probing::new(&agent.shape, merger.context).count() } else { 0 };
        (2 * agent.shape.width + 3 * agent.shape.action.odds_width() + probes + NUMBERS_PER_SAMPLE)
            as f64
    });
    let samples = run.replicas as f64 * (run.rollout as f64 + 1.0);
    let counts = || plan.owners.iter().map(|owner| owner.method.parameter_count() as f64);
    let updates = threads.min(plan.owners.len()) as f64;
    let copies = COPIES_OF_PARAMETERS * burden.agents + SAVED_COPIES * burden.snapshots;
    let parameters = copies * counts().sum::<f64>()
        + GRADIENTS_PER_THREAD * updates * counts().fold(0.0, f64::max);
    let row = (spec.width() + 2 * spec.action_width() + spec.reward_width()) as f64;
    let world = 3.0
        * FLOAT
        * row
        * run.replicas as f64
        * if plan.journal_rows > 0 || plan.splitting.is_some() {
            1.0 + run.rollout as f64
        } else {
            1.0
        }
        * (burden.agents * run.regions.unwrap_or(1) as f64).max(1.0);
    let search = plan.scheme.as_ref().map_or(0.0, |scheme| scheme.memory());
    [
        (
            burden.agents * FLOAT * samples * per_sample.sum::<f64>(),
            "experience; lower run.replicas, run.rollout or the number of agents",
        ),
        (
            FLOAT * parameters,
            "parameters; use smaller networks, or set learner.parameters = \"shared\"",
        ),
        (
            world + BYTES_PER_AGENT * plan.agents.len() as f64,
            "the world; lower run.replicas or the number of agents",
        ),
        (
            (burden.agents + burden.snapshots) * search,
            "testing who affects whom; use fewer agents, or set merger.context = false",
        ),
        (
            FLOAT * plan.journal_numbers() * (burden.agents + burden.snapshots),
            "the local causal models; lower model.rows, or set it to 0",
        ),
    ]
}

fn total(needs: &[(f64, &str)]) -> f64 {
    HEADROOM * needs.iter().map(|&(bytes, _)| bytes).sum::<f64>()
}

impl Room {
    pub(crate) fn now() -> Self {
        Self(available())
    }

    /// How many such runs fit side by side.
    pub(crate) fn copies(self, plan: &Plan, threads: usize) -> usize {
        (self.0 / total(&needs(plan, threads, Burden::WHOLE))) as usize
    }

    pub(crate) fn check(self, plan: &Plan, threads: usize, burden: Burden) -> Result<()> {
        let (needs, available) = (needs(plan, threads, burden), self.0);
        let total = total(&needs);
        if total <= available {
            return Ok(());
        }
        let (largest, purpose) =
            needs.into_iter().fold(needs[0], |a, b| if b.0 > a.0 { b } else { a });
        let [total, available, largest] =
            [total, available, largest].map(|bytes| HumanBytes(bytes as u64));
        let file = plan.topology.path().display();
        Err(Error::Input(format!(
            "{file}: the run needs about {total} of memory, and {available} is available. {largest} is for {purpose}"
        )))
    }
}
