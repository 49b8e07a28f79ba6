//! Results as people read them, the same on the terminal and in the report.

use indicatif::HumanCount;
use macm_agents::credit::Rule;

use crate::{Columns, Evaluation, Summary};

/// A number with four significant digits, and a whole number as it is.
pub(crate) fn figure(value: f64) -> String {
    match value.abs() {
        size if !size.is_finite() => "-".into(),
        size if size.fract() == 0.0 => format!("{:.0}", value + 0.0),
        size => format!("{value:.*}", (3.0 - size.log10().floor()).clamp(0.0, 6.0) as usize),
    }
}

fn with_margin(mean: f64, [low, high]: [f64; 2]) -> String {
    let mean = figure(mean);
    let decimals = mean.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    format!("{mean} ± {:.decimals$}", (high - low) / 2.0)
}

/// The team and the baselines, as rows of cells under a row of headings.
pub(crate) fn comparison(test: &Evaluation) -> Vec<Vec<String>> {
    let row = |name: &str, mean: String, measures: &Columns, lead: String| {
        [name.to_owned(), mean]
            .into_iter()
            .chain(measures.values().copied().map(figure))
            .chain([lead])
            .collect()
    };
    let lead = if test.baselines.is_empty() { "" } else { "team's lead" };
    let headings =
        ["", "return"].into_iter().chain(test.measures.keys().map(String::as_str)).chain([lead]);
    let mut rows = vec![headings.map(str::to_owned).collect()];
    rows.push(row(
        "learned team",
        with_margin(test.mean_return, test.interval),
        &test.measures,
        String::new(),
    ));
    for baseline in &test.baselines {
        let (outcome, lead) =
            (&baseline.outcome, with_margin(baseline.team_lead, baseline.team_lead_interval));
        rows.push(row(
            &baseline.name,
            with_margin(outcome.mean_return, outcome.interval),
            &outcome.measures,
            lead,
        ));
    }
    rows
}

/// What the comparison rests on.
pub(crate) fn test_method(test: &Evaluation) -> String {
    let (episodes, actions) = (HumanCount(test.episodes as u64), test.actions.name());
    let exact = test.exact_return.map(|value| format!(" The team's exact return is {value:.6}."));
    format!(
        "{episodes} test episodes, {actions} actions, 95% intervals.{}",
        exact.unwrap_or_default()
    )
}

/// What was trained, and for how long.
pub(crate) fn headline(summary: &Summary) -> String {
    let Summary { agents, world, algorithm, wall_seconds, .. } = summary;
    let credit = match summary.credit {
        Rule::Causal => "causal",
        Rule::Team => "team",
        Rule::Local => "local",
        Rule::Oracle => "oracle",
    };
    let (steps, plural) =
        (HumanCount(summary.env_steps as u64), if *agents == 1 { "" } else { "s" });
    format!(
        "{agents} agent{plural} on {world}, {algorithm} with {credit} credit: {steps} steps in {wall_seconds:.1} s."
    )
}
