//! An agent's latest observations, kept as variables so that a memoryless policy can act on them.

use std::ops::Range;

use crate::{Domain, Sharing, Spec, VariableId};

/// The longest history that a world keeps.
pub(super) const MAX_MEMORY: usize = 256;

/// One column per remembered observation, newest first. Zero means that there is none yet.
pub(super) struct History {
    columns: Range<usize>,
}

impl History {
    /// Gives `agent` its last `length` observations of `quantity`, which has so many `levels`.
    pub(super) fn add(
        spec: &mut Spec,
        agent: usize,
        quantity: &str,
        levels: usize,
        length: usize,
    ) -> Self {
        let start = spec.width();
        for age in 0..length {
            let domain = Domain::Discrete { levels: levels + 1 };
            spec.add_observed(agent, &format!("{quantity}-{age}"), Sharing::Private, domain);
        }
        Self { columns: start..spec.width() }
    }

    /// The columns of the history.
    pub(super) fn columns(&self) -> Range<usize> {
        self.columns.clone()
    }

    /// Records `observation` in a replica's `values`, and forgets the oldest.
    pub(super) fn push(&self, values: &mut [f32], observation: usize) {
        let history = &mut values[self.columns()];
        if let Some(kept) = history.len().checked_sub(1) {
            history.copy_within(..kept, 1);
            history[0] = (observation + 1) as f32;
        }
    }
}

/// Longer episodes give the step count as a real number, which is cheaper but tells less apart.
const MAX_DISCRETE_CLOCK: usize = 64;

/// Adds the step count, which every agent sees, since the best action can depend on the time left.
pub(super) fn add_clock(spec: &mut Spec) -> VariableId {
    let domain = match spec.horizon {
        horizon @ ..=MAX_DISCRETE_CLOCK => Domain::Discrete { levels: horizon + 1 },
        horizon => Domain::Real { width: 1, scale: horizon as f32 },
    };
    let clock = spec.add_variable(None, "step", Sharing::Shared, domain);
    spec.agents.iter_mut().for_each(|agent| agent.observes.push(clock));
    clock
}
