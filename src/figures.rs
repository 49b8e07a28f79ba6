//! Results as people read them, the same on the terminal and in the report.

use indexmap::IndexMap;
use indicatif::HumanCount;
use macm_agents::credit::Rule;

use crate::{
    Columns, Evaluation, Summary,
    comparison::{Gap, Standing, Standings, Task},
    protocol::Layout,
};

const LISTED_SETBACKS: usize = 3;

/// A number with four significant digits, and a whole number as it is.
pub(crate) fn figure(value: f64) -> String {
    match value.abs() {
        size if !size.is_finite() => "-".into(),
        size if size.fract() == 0.0 => format!("{:.0}", value + 0.0),
        size => format!("{value:.*}", (3.0 - size.log10().floor()).clamp(0.0, 6.0) as usize),
    }
}

/// So many of `noun`, in the singular or the plural.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number as u64), if number == 1 { "" } else { "s" })
}

/// How the work is divided.
pub(crate) fn layout(layout: &Layout) -> String {
    let shards = match (layout.cut.regions.len(), layout.batches.len()) {
        (1, batches) => count(batches, "replica shard"),
        (regions, 1) => count(regions, "region"),
        (regions, batches) => format!("{regions} regions of {batches} batches"),
    };
    format!("training on {}, with {shards}", count(layout.hosts.len(), "worker"))
}

fn with_margin(mean: f64, [low, high]: [f64; 2]) -> String {
    let mean = figure(mean);
    let decimals =
        mean.split_once('.').map_or(usize::from(high - low < 10.0), |(_, decimals)| decimals.len());
    format!("{mean} ± {:.decimals$}", (high - low) / 2.0)
}

/// The team and the baselines, as rows of cells under a row of headings.
pub(crate) fn comparison(test: &Evaluation) -> Vec<Vec<String>> {
    let row = |name: &str,
               mean: String,
               measures: (&Columns, &IndexMap<String, [f64; 2]>),
               lead: String| {
        let cell = |(name, &mean): (&String, &f64)| match measures.1.get(name) {
            Some(&[low, high]) if high - low > 1e-9 * mean.abs() => with_margin(mean, [low, high]),
            _ => figure(mean),
        };
        [name.to_owned(), mean]
            .into_iter()
            .chain(measures.0.iter().map(cell))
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
        (&test.measures, &test.measure_intervals),
        String::new(),
    ));
    for baseline in &test.baselines {
        let (outcome, lead) =
            (&baseline.outcome, with_margin(baseline.team_lead, baseline.team_lead_interval));
        rows.push(row(
            &baseline.name,
            with_margin(outcome.mean_return, outcome.interval),
            (&outcome.measures, &outcome.measure_intervals),
            lead,
        ));
    }
    rows
}

/// The parts of the world that did worst under the team, against each baseline, as
/// rows of cells under a row of headings.
pub(crate) fn setbacks(test: &Evaluation) -> Option<Vec<Vec<String>>> {
    let mut rows = vec![
        ["worse off", "than under", "cost there", "cost now", "rise"].map(String::from).to_vec(),
    ];
    for baseline in test.baselines.iter().filter(|own| own.name != "random") {
        rows.extend(baseline.worse.iter().take(LISTED_SETBACKS).map(|own| {
            let rise = with_margin(own.team - own.baseline, own.rise_interval);
            vec![
                own.name.clone(),
                baseline.name.clone(),
                figure(own.baseline),
                figure(own.team),
                rise,
            ]
        }));
    }
    (rows.len() > 1).then_some(rows)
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
    let (agents, steps) = (count(*agents, "agent"), count(summary.env_steps, "step"));
    format!(
        "{agents} on {world}, {algorithm} with {credit} credit: {steps} in {wall_seconds:.1} s."
    )
}

pub(crate) const OVERALL: &str = "All tasks, with returns scaled from 0 to 1";

pub(crate) fn task_title(task: &Task) -> String {
    format!("{}, with {} actions", task.task, task.actions.name())
}

/// The learners, as rows of cells under a row of headings.
pub(crate) fn standings(learners: &[Standing]) -> Vec<Vec<String>> {
    let row = |own: &Standing| {
        let interval = own.estimate.interval.map(|ends| ends.map(figure).join(" to "));
        let seeds = (!own.final_returns.is_empty()).then(|| own.final_returns.len().to_string());
        [own.learner.clone(), figure(own.estimate.iqm), interval.unwrap_or("-".into())]
            .into_iter()
            .chain(seeds)
            .collect()
    };
    let mut rows: Vec<Vec<String>> = learners.iter().map(row).collect();
    let headings = ["learner", "IQM", "95% interval", "seeds"].into_iter().take(rows[0].len());
    rows.insert(0, headings.map(String::from).collect());
    rows
}

/// A line for each learner's seeds that are missing for one reason.
pub(crate) fn gaps(gaps: &[Gap]) -> Vec<String> {
    let line = |alike: &[Gap]| {
        let Gap { task, learner, reason, .. } = &alike[0];
        let seeds: Vec<String> = alike.iter().map(|gap| gap.seed.to_string()).collect();
        format!(
            "{task}, {learner}, seed{} {}: {reason}",
            if seeds.len() > 1 { "s" } else { "" },
            seeds.join(", ")
        )
    };
    gaps.chunk_by(|a, b| (&a.task, &a.learner, &a.reason) == (&b.task, &b.learner, &b.reason))
        .map(line)
        .collect()
}

/// What the standings rest on.
pub(crate) fn comparison_method(all: &Standings) -> String {
    let mut text =
        "IQM is the interquartile mean of the runs' final test returns, with a bootstrap interval."
            .to_owned();
    if all.tasks.iter().flat_map(|task| &task.learners).any(|own| own.final_returns.len() < 5) {
        text += " With fewer than five seeds, an interval is too narrow.";
    }
    if all.not_exported > 0 {
        text += &format!(
            " marl-eval.json lacks {}, as every learner must have as many there.",
            count(all.not_exported, "run")
        );
    }
    text
}
