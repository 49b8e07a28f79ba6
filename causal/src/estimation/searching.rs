//! An effect from a table alone, by way of the graphs that a search finds in it.

use itertools::Itertools;

use super::{Effect, Query, data::extremes, effect};
use crate::{
    Error, Graph, Result,
    discovery::{Options, Study},
    identification::identify,
    table::Sheet,
};

const RESAMPLES: usize = 20;
/// An answer that fewer resamples lead to lies outside a 95% interval.
const FEWEST_VOTES: usize = 2;

/// The answer to `query` over the class that the search finds. The interval also holds the answers of
/// the classes that it finds in resamples of the rows.
pub fn effect_by_search(sheet: Sheet, query: &Query, options: &Options) -> Result<Effect> {
    let mut study = Study::new(sheet.clone(), options)?;
    let found = study.search()?;
    let left_out = found
        .account
        .left_out
        .iter()
        .map(|own| format!("{} is left out, as {}", own.column, own.reason))
        .collect_vec();
    let explained = |error: Error| Error {
        cause: [&error.cause].into_iter().chain(left_out.iter().take(5)).join("; "),
        ..error
    };
    let within = |graph: &Graph| effect(sheet.clone(), graph, query, &options.selection);
    let mut result = within(&found.graph).map_err(explained)?;

    let question = query.question(&found.graph.nodes)?;
    let estimands = |graph: &Graph| {
        identify(graph, &question).map(|answer| {
            answer
                .cases
                .iter()
                .chain([&answer])
                .filter_map(|own| own.estimand.clone())
                .sorted()
                .collect_vec()
        })
    };
    let (own, others) = (estimands(&found.graph)?, study.resample(RESAMPLES, || ())?);
    let answers: Vec<_> = others.iter().map(estimands).try_collect()?;
    let differing = answers.iter().zip(&others).filter(|other| *other.0 != own).collect_vec();
    let interval = |graph: &Graph| within(graph).ok()?.interval;
    let intervals = differing
        .iter()
        .unique_by(|other| other.0)
        .map(|other| (other.0, interval(other.1)))
        .collect_vec();
    if let Some([low, high]) = &mut result.interval {
        let ends = |side: usize| {
            differing
                .iter()
                .filter_map(|other| {
                    Some(intervals.iter().find(|known| known.0 == other.0)?.1?[side])
                })
                .sorted_by(f64::total_cmp)
        };
        let further =
            ends(0).nth(FEWEST_VOTES - 1).into_iter().chain(ends(1).nth_back(FEWEST_VOTES - 1));
        [*low, *high] = extremes(&further.chain([*low, *high]).collect_vec());
    }
    result.notes.extend(left_out.clone());
    result.notes.push(format!(
        "the graph was found by {}, which assumes no hidden common causes",
        found.method
    ));
    if !differing.is_empty() {
        result.notes.push(format!(
            "{} of {RESAMPLES} resamples lead to another estimand, which the interval allows for",
            differing.len()
        ));
    }
    Ok(result)
}
