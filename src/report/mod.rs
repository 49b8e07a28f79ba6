//! `report.html`, which needs no other file and no network, and its plots as SVG files.

pub(crate) mod anatomy;
pub(crate) mod comparison;
mod drawing;
mod model;
mod plots;

use macm_agents::credit::Influence;
use macm_envs::{Error, Result, Reward};
use minijinja::{Environment, value::Serde};
use serde::Serialize;
use serde_json::json;

use self::plots::{Line, Plot, Style};
use crate::{
    Summary,
    figures::{self, figure},
    plan::Plan,
    protocol::Trained,
    store::{RunDirectory, Series},
};

/// The table lists so many of the strongest edges.
const LISTED_EDGES: usize = 12;
/// The columns that are plotted beside the model, with their labels.
const MODEL_COLUMNS: [(&str, &str); 2] =
    [("model_edges", "all"), ("undetermined_edges", "undetermined")];

/// Fills in a template, escaping every value that is not marked as safe.
fn render(template: &str, values: &impl Serialize) -> Result<String> {
    let mut templates = Environment::new();
    let rendered = templates
        .add_template("frame.html", include_str!("frame.html"))
        .and_then(|()| templates.render_named_str("page.html", template, Serde(values)));
    rendered.map_err(|cause| Error::Failure(format!("cannot write the report: {cause}")))
}

/// The learning curve in full, and its second half, where the differences that matter are.
fn learning_curves(summary: &Summary, training: &Series, tests: &Series) -> [Plot; 2] {
    let end = summary.env_steps as f64;
    [("return", "Return", 0.0), ("return-late", "Return in the second half", end / 2.0)].map(
        |(name, title, start)| {
            let since = |series: &Series| {
                series
                    .get("return")
                    .into_iter()
                    .flatten()
                    .copied()
                    .filter(|&(steps, _)| steps >= start)
                    .collect()
            };
            let mut lines = vec![
                Line::new("training (sampled)", since(training), Style::Solid),
                Line::new(
                    &format!("test ({})", summary.actions.name()),
                    since(tests),
                    Style::Marked,
                ),
            ];
            // The close view keeps only the strongest baselines, and none as weak as random play.
            let baselines = summary.test.baselines.iter();
            let shown = baselines
                .take_while(|baseline| start == 0.0 || baseline.name != "random")
                .take(if start == 0.0 { 6 } else { 2 });
            lines.extend(shown.map(|baseline| {
                let ends = [start, end].map(|steps| (steps, baseline.outcome.mean_return));
                Line::new(&baseline.name, ends.to_vec(), Style::Dashed)
            }));
            Plot { name: name.into(), title: title.into(), lines }
        },
    )
}

/// Where the graph came from, or why there is none.
fn graph_origin(plan: &Plan, summary: &Summary) -> String {
    if plan.spec().reward == Reward::Team && plan.splitting.is_none() {
        return "The world gives one team reward, which was not split. So there are no separate rewards to test, and every agent learns from the team's.".into();
    }
    if !plan.searches {
        return match summary.edges {
            0 => "No graph was learned: that takes causal credit and at least two agents.".into(),
            edges => format!("These {edges} edges were declared by the world, not learned."),
        };
    }
    let mut text = format!(
        "{} edges were learned from the agents' own randomised actions. An arrow says that one agent's actions move another's reward, and a heavier arrow a larger effect.",
        summary.edges
    );
    if let Some(share) = summary.training.get("reward_explained") {
        text += &format!(
            " The rewards are each agent's learned part of the team's, and explain {:.0}% of its variance.",
            100.0 * share
        );
    }
    if let Some(f1) = summary.edge_f1 {
        text += &format!(
            " Against the direct influences that the world declares, their F1 score is {f1:.2}."
        );
    }
    if let Some(agents) = summary.training.get("diffuse_agents").filter(|&&agents| agents >= 0.5) {
        text += &format!(
            " {agents:.0} agents were also credited with an effect too thinly spread to draw."
        );
    }
    text
}

fn strongest_edges(plan: &Plan, graph: &[Vec<Influence>]) -> Vec<[String; 3]> {
    let name = |agent: usize| plan.spec().agents[agent].name.clone();
    let sized = graph.iter().enumerate().flat_map(|(from, own)| {
        own.iter().filter_map(move |edge| Some((from, edge.target, edge.size?)))
    });
    let mut edges: Vec<_> = sized.collect();
    edges.sort_by(|a, b| b.2.total_cmp(&a.2));
    edges
        .iter()
        .take(LISTED_EDGES)
        .map(|&(from, to, size)| [name(from), name(to), figure(size.into())])
        .collect()
}

pub(crate) fn write(
    directory: &RunDirectory,
    plan: &Plan,
    summary: &Summary,
    training: &Series,
    tests: &Series,
    Trained { graph, knowledge, .. }: &Trained,
) -> Result<()> {
    let draw = |plot: Plot| {
        let svg = plot.svg()?;
        directory.write(&format!("plots/{}.svg", plot.name), &svg)?;
        Ok(json!({ "title": plot.title, "svg": svg }))
    };
    let others = training.iter().enumerate().filter(|(_, (name, points))| {
        *name != "return" && !points.is_empty() && MODEL_COLUMNS.iter().all(|own| own.0 != *name)
    });
    let others = others.map(|(column, (name, points))| {
        let is_plain = name
            .chars()
            .all(|letter| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '_');
        Plot {
            name: if is_plain && !["influence", "model", "listening"].contains(&name.as_str()) {
                name.clone()
            } else {
                format!("column-{column}")
            },
            title: name.replace('_', " "),
            lines: vec![Line::new("", points.clone(), Style::Solid)],
        }
    });
    let curves = learning_curves(summary, training, tests)
        .into_iter()
        .map(draw)
        .collect::<Result<Vec<_>>>()?;
    let others = others.map(draw).collect::<Result<Vec<_>>>()?;
    let line = |(column, label): (&str, &str)| {
        Some(Line::new(label, training.get(column)?.clone(), Style::Solid))
    };
    let lines: Vec<Line> = MODEL_COLUMNS.into_iter().filter_map(line).collect();
    let history = (!lines.is_empty()).then(|| {
        draw(Plot { name: "model-history".into(), title: "Edges of the model".into(), lines })
    });
    let drawing = (plan.searches || summary.edges > 0)
        .then(|| drawing::svg(plan, graph, ["the action of", "moves the reward of"]))
        .transpose()?;
    if let Some(drawing) = &drawing {
        directory.write("plots/influence.svg", drawing)?;
    }
    let page = json!({
        "summary": summary,
        "headline": figures::headline(summary),
        "comparison": figures::comparison(&summary.test),
        "setbacks": figures::setbacks(&summary.test),
        "method": figures::test_method(&summary.test),
        "curves": curves,
        "others": others,
        "history": history.into_iter().collect::<Result<Vec<_>>>()?,
        "drawing": drawing,
        "origin": graph_origin(plan, summary),
        "strongest": strongest_edges(plan, graph),
        "learned": model::sections(directory, plan, knowledge)?,
        "topology": plan.topology.resolved,
    });
    directory.write("report.html", render(include_str!("page.html"), &page)?)
}
