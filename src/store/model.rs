//! `model.json`, the team's causal model as a graph over named variables, and the policies' subscriptions.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use macm_agents::{
    credit::Ear,
    model::{ASSUMPTIONS, Access, Link},
};
use macm_causal::{Edge, Graph, Status};
use macm_envs::{Error, Heard, Node, Result};
use serde::{Deserialize, Serialize};

use super::{FORMAT_VERSION, read_json};
use crate::{plan::Plan, protocol::Knowledge};

pub(crate) const MODEL: &str = "model.json";
pub(super) const SUBSCRIPTIONS: &str = "policies/subscriptions.json";

/// When a variable reaches others.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Reach {
    Private,
    Training,
    Execution,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Subscription {
    pub(crate) agent: String,
    pub(crate) variable: String,
    /// Counted from the variable's first.
    column: usize,
    /// Among the agent's, the policy's first.
    slot: usize,
    pub(crate) when: Reach,
}

#[derive(Serialize)]
pub(crate) struct Variable {
    name: String,
    owner: Option<String>,
    sharing: Reach,
}

/// A variable that an agent would have to see, for some of its edges to be settled.
#[derive(Serialize)]
pub(crate) struct Request {
    pub(crate) agent: String,
    pub(crate) variable: String,
}

/// A mechanism that was found changed.
#[derive(Serialize)]
pub(crate) struct Change {
    pub(crate) env_steps: usize,
    pub(crate) variable: String,
}

#[derive(Serialize)]
pub(crate) struct ModelFile {
    /// That of the format of graphs.
    version: u32,
    #[serde(flatten)]
    pub(crate) graph: Graph,
    variables: Vec<Variable>,
    pub(crate) subscriptions: Vec<Subscription>,
    pub(crate) requests: Vec<Request>,
    pub(crate) changes: Vec<Change>,
    pub(crate) assumptions: &'static [&'static str],
}

#[derive(Serialize, Deserialize)]
pub(super) struct Subscriptions {
    format_version: u32,
    subscriptions: Vec<Subscription>,
}

/// Each agent with what fills one of its slots, and whether its policy hears that.
pub(crate) fn heard<'a>(
    plan: &'a Plan,
    ears: &'a [Ear],
) -> impl Iterator<Item = (usize, usize, Heard, bool)> {
    ears.iter().enumerate().flat_map(move |(agent, ear)| {
        let slots = ear.subscriptions.iter().enumerate();
        slots.filter_map(move |(slot, &heard)| {
            Some((agent, slot, heard?, slot < plan.agents[agent].slots.policy))
        })
    })
}

impl Subscriptions {
    pub(super) fn of(plan: &Plan, ears: &[Ear]) -> Self {
        let named = |(agent, slot, heard, is_policy): (usize, usize, Heard, bool)| {
            let variable = &plan.spec().variables[heard.variable];
            Subscription {
                agent: plan.spec().agents[agent].name.clone(),
                variable: variable.name.clone(),
                column: heard.column - variable.columns.start,
                when: if is_policy { Reach::Execution } else { Reach::Training },
                slot,
            }
        };
        Self {
            format_version: FORMAT_VERSION,
            subscriptions: heard(plan, ears).map(named).collect(),
        }
    }
}

/// What each agent of the team in `directory` hears.
pub(crate) fn read_ears(directory: &Path, plan: &Plan) -> Result<Vec<Ear>> {
    if !plan.listens {
        return Ok(Vec::new());
    }
    let (path, spec) = (directory.join(SUBSCRIPTIONS), plan.spec());
    let stored: Subscriptions = read_json(&path)?;
    let agents: HashMap<&str, usize> =
        spec.agents.iter().map(|own| own.name.as_str()).zip(0..).collect();
    let variables: HashMap<&str, usize> =
        spec.variables.iter().map(|own| own.name.as_str()).zip(0..).collect();
    let empty = |own: &crate::plan::AgentPlan| Ear {
        subscriptions: vec![None; own.slots.policy + own.slots.critic],
        offers: Vec::new(),
    };
    let mut ears: Vec<Ear> = plan.agents.iter().map(empty).collect();
    for Subscription { agent, variable, column, slot, when } in stored.subscriptions {
        // An agent that the settings leave out needs none.
        let Some(&number) = agents.get(agent.as_str()) else { continue };
        let purpose = if when == Reach::Execution { Access::Policies } else { Access::Critics };
        let found =
            variables.get(variable.as_str()).and_then(|&own| Heard::all(spec, own).nth(column));
        let (Some(heard), Some(slot)) = (found, ears[number].subscriptions.get_mut(slot)) else {
            return Err(Error::Input(format!(
                "{}: the subscription of {agent} to {variable} does not fit these settings",
                path.display()
            )));
        };
        *slot = plan
            .atlas
            .allows(spec, number, Node::Variable(heard.variable), purpose)
            .then_some(heard);
    }
    Ok(ears)
}

/// To whom `node` may be given, or is given by the world itself.
pub(crate) fn reach(plan: &Plan, node: Node) -> Reach {
    match plan.atlas.access(node) {
        Access::Private => Reach::Private,
        Access::Models | Access::Critics => Reach::Training,
        Access::Policies => Reach::Execution,
    }
}

/// The edges into the actions, which need no learning: each policy reads what it observes and hears.
pub(crate) fn policy_links(plan: &Plan, ears: &[Ear]) -> Vec<Link> {
    let agents = plan.spec().agents.iter().enumerate();
    let observed = agents.flat_map(|(agent, own)| {
        own.observes
            .iter()
            .chain(&own.intent)
            .chain(&own.mask)
            .map(move |&variable| (agent, variable))
    });
    let subscribed = heard(plan, ears).filter(|own| own.3).map(|own| (own.0, own.2.variable));
    let pairs: BTreeSet<_> = observed.chain(subscribed).collect();
    let link = |(agent, variable)| Link {
        from: Node::Variable(variable),
        to: Node::Action(agent),
        lag: 0,
        weight: None,
    };
    pairs.into_iter().map(link).collect()
}

impl ModelFile {
    /// A graph of just these `links`.
    pub(crate) fn of_links(
        plan: &Plan,
        links: impl Iterator<Item = (Link, Option<Status>)> + Clone,
    ) -> Self {
        let spec = plan.spec();
        let ends = links.clone().flat_map(|(link, _)| [link.from, link.to]);
        let nodes: BTreeSet<Node> = Node::all(spec).chain(ends).collect();
        let edge = |(link, status): (Link, Option<Status>)| Edge {
            from: link.from.name(spec),
            to: link.to.name(spec),
            lag: Some(link.lag),
            weight: link.weight.map(f64::from),
            status,
            ..Edge::default()
        };
        let variable = |&node: &Node| Variable {
            name: node.name(spec),
            owner: node.owner(spec).map(|owner| spec.agents[owner].name.clone()),
            sharing: reach(plan, node),
        };
        Self {
            version: 1,
            graph: Graph {
                nodes: nodes.iter().map(|node| node.name(spec)).collect(),
                edges: links.map(edge).collect(),
                ..Graph::default()
            },
            variables: nodes.iter().map(variable).collect(),
            subscriptions: Vec::new(),
            requests: Vec::new(),
            changes: Vec::new(),
            assumptions: &[],
        }
    }

    /// What a run has learned.
    pub(crate) fn new(plan: &Plan, knowledge: &Knowledge) -> Self {
        let (spec, merged) = (plan.spec(), &knowledge.merged);
        let links = knowledge.links(plan);
        let request = |own: &macm_agents::model::Request| Request {
            agent: spec.agents[own.agent].name.clone(),
            variable: own.node.name(spec),
        };
        let change = |&(iterations, node): &(usize, Node)| Change {
            env_steps: iterations * plan.topology.run.steps_per_iteration(),
            variable: node.name(spec),
        };
        Self {
            subscriptions: Subscriptions::of(plan, &knowledge.ears).subscriptions,
            requests: merged.requests.iter().map(request).collect(),
            changes: merged.changes.iter().map(change).collect(),
            assumptions: &ASSUMPTIONS,
            ..Self::of_links(plan, links.iter().map(|&(link, status)| (link, Some(status))))
        }
    }
}
