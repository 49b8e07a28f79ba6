//! `policies/team.json`: all that a program needs besides the tensors to act as the team does.
//! `python/macm/team.py` reads it.

use macm_agents::credit::Ear;
use macm_envs::{ActionSpace, Domain};
use serde_json::{Value, json};

use super::FORMAT_VERSION;
use crate::{acting::subscriptions, plan::Plan};

pub(super) const TEAM: &str = "policies/team.json";

/// For a world that has no observations of its own making, they are its variables by name.
fn seat(plan: &Plan, agent: usize) -> Value {
    let (spec, own) = (plan.spec(), &plan.spec().agents[agent]);
    let leaf = |&variable: &usize| {
        let variable = &spec.variables[variable];
        let levels =
            if let Domain::Discrete { levels } = variable.domain { vec![levels] } else { vec![] };
        let (columns, starts) = (&variable.columns, vec![0; levels.len()]);
        json!({ "path": [variable.name], "column": columns.start, "width": columns.len(), "levels": levels, "starts": starts })
    };
    let levels: Vec<usize> = own.action.parts().map(|part| part.len()).collect();
    let bounds = if let ActionSpace::Continuous(bounds) = &own.action { &bounds[..] } else { &[] };
    let is_plain = matches!(own.action, ActionSpace::Discrete(_));
    let columns = |variable: usize| {
        [spec.variables[variable].columns.start, spec.variables[variable].columns.end]
    };
    json!({
        "leaves": own.observes.iter().chain(&own.intent).map(leaf).collect::<Vec<_>>(),
        "presence": own.presence.map(|presence| columns(presence)[0]),
        "mask": own.mask.filter(|mask| !own.observes.contains(mask)).map(columns),
        "action": {
            "starts": vec![0; levels.len()],
            "dtype": if levels.is_empty() { "float32" } else { "int64" },
            "shape": (!is_plain).then_some([own.action.width()]),
            "levels": levels,
            "bounds": bounds,
        },
    })
}

pub(super) fn describe(plan: &Plan, ears: &[Ear]) -> Value {
    let (spec, topology) = (plan.spec(), &plan.topology);
    let seats = topology.background().seats.as_deref();
    let seats: Vec<Value> =
        seats.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let agent = |(number, algorithm): (usize, &str)| {
        let (own, planned) = (&spec.agents[number], &plan.agents[number]);
        json!({
            "name": own.name,
            "algorithm": algorithm,
            "owner": plan.owners[planned.owner].name,
            "seat": seats.get(number).cloned().unwrap_or_else(|| seat(plan, number)),
            "mask_column": own.mask.map(|mask| spec.variables[mask].columns.start),
            "features": planned.senses.policy_features(subscriptions(ears, number)),
        })
    };
    let members = topology
        .teams
        .iter()
        .flat_map(|team| team.members.iter().map(|&own| (own, team.algorithm_name.as_str())));
    let mut members: Vec<_> = members.collect();
    members.sort_unstable();
    json!({
        "format_version": FORMAT_VERSION,
        "actions": topology.eval.actions,
        "width": spec.width(),
        "agents": members.into_iter().map(agent).collect::<Vec<_>>(),
    })
}
