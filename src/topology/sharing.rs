//! The `[sharing]` table: who may be given which variables, and when.

use macm_agents::model::Access;
use macm_envs::{Error, Node, Result, Sharing, Spec, suggestion, within};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

const MAX_SLOTS: usize = 64;

/// Between which agents variables may pass.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Links {
    Any,
    Map,
}

/// How subscriptions are chosen.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Subscribing {
    Learned,
    /// As the world declares.
    Oracle,
}

/// The lists hold names, in which `*` and `?` are wildcards.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SharingConfig {
    /// What policies may subscribe to. By default, what the world offers.
    execution: Option<Vec<String>>,
    /// What only critics may subscribe to.
    training: Vec<String>,
    /// What stays with its owner, whatever else is said of it.
    never: Vec<String>,
    pub(crate) links: Links,
    /// The most columns that a policy subscribes to, and that a critic does besides.
    pub(crate) slots: usize,
    pub(crate) subscriptions: Subscribing,
}

impl Default for SharingConfig {
    fn default() -> Self {
        Self {
            execution: None,
            training: Vec::new(),
            never: Vec::new(),
            links: Links::Any,
            slots: 4,
            subscriptions: Subscribing::Learned,
        }
    }
}

impl SharingConfig {
    /// To whom each variable, and then each action, may be given.
    pub(super) fn access(&self, spec: &Spec) -> Result<Vec<Access>> {
        within("slots", self.slots, 1..=MAX_SLOTS)?;
        let declared = spec.variables.iter().map(|variable| match variable.sharing {
            Sharing::Private => Access::Private,
            Sharing::Offered if self.execution.is_none() => Access::Policies,
            Sharing::Shared | Sharing::Offered => Access::Models,
        });
        let mut access: Vec<Access> =
            declared.chain(spec.agents.iter().map(|_| Access::Models)).collect();
        let variables = spec.variables.len();
        // An action comes too late for those who act in the same step.
        for (key, patterns, level, nodes) in [
            ("training", &self.training[..], Access::Critics, variables),
            (
                "execution",
                self.execution.as_deref().unwrap_or_default(),
                Access::Policies,
                variables,
            ),
            ("never", &self.never[..], Access::Private, access.len()),
        ] {
            let owned = Node::all(spec)
                .take(nodes)
                .enumerate()
                .filter(|own| !patterns.is_empty() && own.1.owner(spec).is_some());
            let names: Vec<(usize, String)> =
                owned.map(|(place, node)| (place, node.name(spec))).collect();
            for pattern in patterns {
                let matcher = WildMatch::new(pattern);
                let named = names.iter().filter(|own| matcher.matches(&own.1));
                if named.map(|own| access[own.0] = level).count() == 0 {
                    let hint = suggestion(pattern, names.iter().map(|own| own.1.as_str()));
                    return Err(Error::setting(
                        key,
                        format!("no agent has a variable called `{pattern}`; {hint}"),
                    ));
                }
            }
        }
        Ok(access)
    }
}
