//! The report's sections on the merged model, and on who listens to whom.

use std::collections::BTreeMap;

use macm_causal::Status;
use macm_envs::Result;
use serde_json::{Value, json};

use super::{anatomy, drawing};
use crate::{
    digest::{listening_graph, model_graph},
    figures::count,
    plan::Plan,
    protocol::Knowledge,
    store::{ModelFile, Reach, RunDirectory},
};

/// A table has at most so many rows, and a cell so many names.
const LISTED_ROWS: usize = 12;
const LISTED_NAMES: usize = 4;

fn some(names: &[&str]) -> String {
    let more =
        names.len().checked_sub(LISTED_NAMES + 1).map(|rest| format!(" and {} more", rest + 1));
    names[..names.len().min(LISTED_NAMES)].join(", ") + &more.unwrap_or_default()
}

pub(super) fn sections(
    directory: &RunDirectory,
    plan: &Plan,
    knowledge: &Knowledge,
) -> Result<Value> {
    let (file, mut sections) = (ModelFile::new(plan, knowledge), json!({}));
    let keep =
        |name: &str, svg: String| directory.write(&format!("plots/{name}.svg"), &svg).map(|()| svg);
    if plan.journal_rows > 0 {
        let (edges, graph) = (&knowledge.merged.edges, model_graph(plan, &knowledge.merged));
        let crossing: f32 = graph.iter().flatten().filter_map(|edge| edge.size).sum();
        let mut changes = BTreeMap::<usize, Vec<&str>>::new();
        file.changes
            .iter()
            .for_each(|own| changes.entry(own.env_steps).or_default().push(&own.variable));
        let changes =
            changes.iter().rev().take(LISTED_ROWS).rev().map(|(&steps, names)| {
                [indicatif::HumanCount(steps as u64).to_string(), some(names)]
            });
        let requests =
            file.requests.iter().take(LISTED_ROWS).map(|own| [&own.agent, &own.variable]);
        let between = (crossing > 0.0)
            .then(|| drawing::svg(plan, &graph, ["a variable of", "causes one of"]));
        sections["model"] = json!({
            "edges": count(edges.len(), "edge"),
            "crossing": indicatif::HumanCount(crossing as u64).to_string(),
            "undetermined": edges.iter().filter(|edge| edge.1 == Status::Undetermined).count(),
            "anatomy": keep("model", anatomy::svg(plan, &knowledge.links(plan))?)?,
            "between": between.map(|svg| keep("model-between-agents", svg?)).transpose()?,
            "changes": changes.collect::<Vec<_>>(),
            "requests": requests.collect::<Vec<_>>(),
            "assumptions": file.assumptions.join("; that "),
        });
    }
    if plan.listens {
        let mut quantities = BTreeMap::<&str, [usize; 2]>::new();
        for own in &file.subscriptions {
            let quantity = own.variable.rsplit('.').next().unwrap_or_default();
            quantities.entry(quantity).or_default()[usize::from(own.when == Reach::Training)] += 1;
        }
        let is_acted_on = quantities.values().any(|own| own[0] > 0);
        let graph = listening_graph(plan, &knowledge.ears, !is_acted_on);
        let hearer =
            if is_acted_on { "is heard by the policy of" } else { "is heard by the critic of" };
        let drawing =
            (!quantities.is_empty()).then(|| drawing::svg(plan, &graph, ["a variable of", hearer]));
        sections["listening"] = json!({
            "hearer": if is_acted_on { "policy" } else { "critic" },
            "drawing": drawing.map(|svg| keep("listening", svg?)).transpose()?,
            "quantities": quantities.into_iter().take(LISTED_ROWS).collect::<Vec<_>>(),
        });
    }
    Ok(sections)
}
