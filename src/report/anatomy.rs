//! Draws a multi-agent causal model as one step in time, with a box for each agent.
//!
//! A team of more than a few is folded into one agent and another beside it. So the picture has the same
//! size for any team, and an arrow's weight tells how many agents have that edge.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexMap;
use macm_agents::model::Link;
use macm_causal::Status;
use macm_envs::{Node, Result, Spec};
use serde_json::{Value, json};

use super::render;
use crate::{plan::Plan, store::reach};

/// The largest team in which each agent has a box.
const MAX_UNFOLDED: usize = 3;
/// A folded picture leaves out the edges that fewer than this share of the agents have.
const LEAST_SHARE: f32 = 0.1;
/// The middles of the columns: before the step, the action, and the two halves of the step.
const COLUMNS: [f32; 4] = [105.0, 335.0, 565.0, 795.0];
const HALF_WIDTH: f32 = 76.0;
const ROW: f32 = 30.0;

/// Where a node is drawn: its box, and its row's name.
type Place = (usize, String);

/// Names without their owners. A numbered name that only one agent has, such as `house-7`, loses its number.
fn quantities(spec: &Spec, nodes: &BTreeSet<Node>, is_folded: bool) -> HashMap<Node, String> {
    let bare = |node: Node| {
        let (name, owner) = (
            node.name(spec),
            node.owner(spec).map(|owner| format!("{}.", spec.agents[owner].name)),
        );
        owner.and_then(|owner| name.strip_prefix(&owner).map(String::from)).unwrap_or(name)
    };
    let mut counts = HashMap::<String, usize>::new();
    nodes.iter().for_each(|&node| *counts.entry(bare(node)).or_default() += 1);
    let folded = |node: Node| match bare(node) {
        name if is_folded && counts[&name] == 1 && node.owner(spec).is_some() => name
            .trim_end_matches(|letter: char| letter.is_ascii_digit())
            .trim_end_matches('-')
            .to_owned(),
        name => name,
    };
    nodes.iter().map(|&node| (node, folded(node))).collect()
}

/// The agents with an edge, and whether any of theirs is undetermined.
#[derive(Default)]
struct Arrow {
    agents: BTreeSet<Option<usize>>,
    is_open: bool,
}

pub(crate) fn svg(plan: &Plan, links: &[(Link, Status)]) -> Result<String> {
    let (spec, agents) = (plan.spec(), plan.agents.len());
    let is_folded = agents > MAX_UNFOLDED;
    let mut boxes: Vec<String> = match is_folded {
        true => vec![format!("each of {agents} agents"), "another agent".into()],
        false => spec.agents.iter().map(|agent| agent.name.clone()).collect(),
    };
    boxes.push("the world".into());
    let nodes: BTreeSet<Node> =
        Node::all(spec).chain(links.iter().flat_map(|own| [own.0.from, own.0.to])).collect();
    let names = quantities(spec, &nodes, is_folded);
    // The place of `node` as seen from the agent at the other end of an edge.
    let place = |node: Node, from: Option<usize>| -> Place {
        let band = match node.owner(spec) {
            None => boxes.len() - 1,
            Some(owner) if is_folded => usize::from(from.is_some_and(|from| from != owner)),
            Some(owner) => owner,
        };
        (band, names[&node].clone())
    };

    let mut arrows = BTreeMap::<(Place, Place, usize), Arrow>::new();
    for (Link { from, to, lag, .. }, status) in links {
        let arrow =
            arrows.entry((place(*from, to.owner(spec)), place(*to, None), *lag)).or_default();
        arrow.agents.insert(to.owner(spec).or(from.owner(spec)));
        arrow.is_open |= *status == Status::Undetermined;
    }
    let share = |arrow: &Arrow| {
        if is_folded && !arrow.agents.contains(&None) {
            arrow.agents.len() as f32 / agents as f32
        } else {
            1.0
        }
    };
    arrows.retain(|_, arrow| share(arrow) >= LEAST_SHARE);

    let mut rows = IndexMap::<Place, Node>::new();
    for &node in &nodes {
        let (own, other) = (place(node, None), (1, names[&node].clone()));
        let is_drawn = |at: &Place| arrows.keys().any(|key| key.0 == *at || key.1 == *at);
        if !rows.contains_key(&own) {
            let has_twin = is_folded && node.owner(spec).is_some() && is_drawn(&other);
            rows.extend(has_twin.then_some((other, node)));
            rows.extend((node.owner(spec).is_some() || is_drawn(&own)).then_some((own, node)));
        }
    }
    rows.sort_by(|a, _, b, _| a.0.cmp(&b.0));
    let (mut heights, mut bands, mut y) = (HashMap::new(), Vec::new(), 34.0);
    for (band, name) in boxes.iter().enumerate() {
        let own: Vec<&Place> = rows.keys().filter(|place| place.0 == band).collect();
        let height = 30.0 + ROW * own.len() as f32;
        heights.extend(
            own.iter().zip(0u16..).map(|(&place, row)| (place, y + 40.0 + ROW * f32::from(row))),
        );
        if !own.is_empty() {
            bands.push(json!({ "name": name, "y": y, "height": height }));
            y += height + 10.0;
        }
    }
    let is_action = |place: &Place| matches!(rows[place], Node::Action(_));
    let new_column = |place: &Place| match place {
        _ if is_action(place) => 1,
        _ => 2 + usize::from(arrows.keys().any(|(_, to, lag)| *lag == 0 && to.1 == place.1)),
    };
    let mut drawn: BTreeSet<(&Place, usize)> = rows
        .keys()
        .filter(|own| !is_folded || own.0 != 1)
        .map(|own| (own, new_column(own)))
        .collect();
    let mut paths = Vec::new();
    for ((from, to, lag), arrow) in &arrows {
        let column =
            if is_action(from) || (*lag == 0 && !is_action(to)) { new_column(from) } else { 0 };
        drawn.insert((from, column));
        let ([x0, y0], [x1, y1]) = (
            [COLUMNS[column] + HALF_WIDTH, heights[from]],
            [COLUMNS[new_column(to)] - HALF_WIDTH - 7.0, heights[to]],
        );
        let bend = ((x1 - x0) / 2.0).max(40.0);
        let count = if is_folded {
            format!(", in {} of {agents} agents", arrow.agents.len())
        } else {
            String::new()
        };
        paths.push(json!({
            "path": format!("M{x0} {y0}C{} {y0} {} {y1} {x1} {y1}", x0 + bend, x1 - bend),
            "width": format!("{:.1}", 0.5 + 1.3 * share(arrow)),
            "crosses": from.0 != to.0,
            "is_open": arrow.is_open,
            "title": format!("{} → {}{count}", from.1, to.1),
        }));
    }
    let node = |&(place, column): &(&Place, usize)| json!({ "name": place.1, "x": COLUMNS[column], "y": heights[place], "reach": reach(plan, rows[place]) });
    let nodes: Vec<Value> = drawn.iter().map(node).collect();
    let picture = json!({ "height": y + 30.0, "columns": COLUMNS, "half": HALF_WIDTH, "bands": bands, "arrows": paths, "nodes": nodes });
    render(include_str!("anatomy.svg"), &picture)
}
