//! The effect of an intervention, from a table and a graph.

mod adjusting;
mod bounds;
mod data;
mod frequencies;
mod jackknife;
mod linear;
mod query;
mod regression;
mod searching;

use std::collections::BTreeSet;

pub use frequencies::{Cells, Frequencies};
use itertools::Itertools;
pub(crate) use query::{Outcome, level};
pub use query::{Query, Setting};
pub use searching::effect_by_search;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use self::data::{Data, Source, extremes};
use crate::{
    Graph, Result,
    error::{find, refuse},
    identification::{Answer, Criterion, Estimand, Question, identify, instruments},
    table::{Selection, Sheet},
};

/// A column with such a name, which the graph lacks, may count how often each row occurred.
const COUNTS: [&str; 6] = ["count", "counts", "n", "freq", "frequency", "cases"];

/// The answer to a [`Query`].
#[derive(Clone, Debug, Default, Serialize)]
pub struct Effect {
    /// The question, in symbols.
    pub query: String,
    /// See [`Answer::identifiable`].
    pub identifiable: Option<bool>,
    /// The mean outcome, or the difference between two.
    pub estimate: Option<f64>,
    /// It holds the truth 95 times in 100. Where there are bounds, it holds those.
    pub interval: Option<[f64; 2]>,
    /// The range of the truth, if it is not identifiable.
    pub bounds: Option<[f64; 2]>,
    /// The formula that was estimated.
    pub estimand: Option<String>,
    /// How.
    pub method: String,
    /// Why there is no estimate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The different answers within a class of graphs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cases: Vec<Effect>,
    /// See [`Answer::assuming`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assuming: Option<String>,
    /// The rows of the table, and those of them that were complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<usize>,
    /// See `rows`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows_used: Option<usize>,
    /// All else that the user should know.
    pub notes: Vec<String>,
}

#[derive(Default)]
struct Estimate {
    value: f64,
    error: f64,
    freedom: f64,
    /// The share of the population whose outcome no data tell.
    uncovered: f64,
    method: &'static str,
}

/// Student's 95% interval.
pub fn interval(value: f64, error: f64, freedom: f64) -> [f64; 2] {
    let quantile =
        StudentsT::new(0.0, 1.0, freedom.min(1e4)).map_or(f64::NAN, |law| law.inverse_cdf(0.975));
    [value - quantile * error, value + quantile * error]
}

impl Data<'_> {
    /// A probability, or a difference of two, cannot lie beyond these.
    fn possible(&self, value: f64) -> f64 {
        if self.is_binary() { value.clamp(1.0 - self.arms.len() as f64, 1.0) } else { value }
    }

    fn interval(&self, own: &Estimate) -> [f64; 2] {
        let ([low, high], [least, most]) =
            (interval(own.value, own.error, own.freedom), self.range());
        [low - own.uncovered * (most - least), high + own.uncovered * (most - least)]
            .map(|end| self.possible(end))
    }

    fn effect(&self, answer: &Answer, instruments: &[usize]) -> Result<Effect> {
        let Answer { identifiable, estimand, reason, assuming, .. } = answer.clone();
        let mut effect = Effect { identifiable, estimand, reason, assuming, ..Effect::default() };
        if let Some(formula) = &answer.formula {
            let set: Vec<usize> = answer
                .set
                .iter()
                .flatten()
                .map(|name| find("variable", name, self.names))
                .try_collect()?;
            let estimate = match answer.criterion {
                Some(Criterion::NoEffect | Criterion::BackDoor) => {
                    adjusting::adjusted(self, &set, answer.criterion == Some(Criterion::BackDoor))?
                }
                _ if frequencies::suffice(self, formula) => frequencies::plugged_in(self, formula)?,
                _ => linear::linear(self, formula)?,
            };
            if !(estimate.value + estimate.error).is_finite() {
                return refuse("the estimate is not finite; rescale any very large values");
            }
            if estimate.uncovered > 1e-3 {
                effect.notes.push(format!("{:.1}% of the rows have none like them with the treatment; the interval allows them any outcome", 100.0 * estimate.uncovered.min(1.0)));
            }
            (effect.estimate, effect.interval, effect.method) = (
                Some(self.possible(estimate.value)),
                Some(self.interval(&estimate)),
                estimate.method.into(),
            );
        } else if !answer.cases.is_empty() {
            effect.cases = answer.cases.iter().map(|case| self.effect(case, &[])).try_collect()?;
            let hull = |ends: &dyn Fn(&Effect) -> Option<[f64; 2]>| {
                Some(extremes(&effect.cases.iter().map(ends).collect::<Option<Vec<_>>>()?.concat()))
            };
            (effect.bounds, effect.interval) = (
                hull(&|case| case.estimate.map(|value| [value; 2]).or(case.bounds)),
                hull(&|case| case.interval),
            );
            effect.method = "the range of the cases".into();
        } else if let Some(([low, high], instrument)) = bounds::bounds(self, instruments)? {
            (effect.bounds, effect.interval) = (
                Some([low.value, high.value]),
                Some([self.interval(&low)[0], self.interval(&high)[1]]),
            );
            effect.method = instrument.map_or("Manski's bounds".into(), |node| {
                format!("bounds with the instrument {}", self.names[node])
            });
            effect.notes.extend((!self.is_binary()).then(|| {
                "the bounds assume that the outcome keeps to the range in the table".into()
            }));
        }
        Ok(effect)
    }
}

/// The nodes whose columns an answer needs.
fn needs(answer: &Answer) -> BTreeSet<usize> {
    answer
        .formula
        .iter()
        .flat_map(|formula| formula.variables())
        .chain(answer.cases.iter().flat_map(needs))
        .collect()
}

fn instruments_of(graph: &Graph, question: &Question) -> Result<Vec<usize>> {
    if !graph.is_diagram() {
        return Ok(Vec::new());
    }
    let diagram = graph.diagram()?.project(&graph.hidden_set());
    Ok(instruments(
        &diagram,
        &diagram.set(question.treatments.iter().copied()),
        &diagram.set(question.outcomes.iter().copied()),
    ))
}

/// Answers `query` from the rows that are complete in the columns it needs. A node of the `graph` that
/// has no column, or one that is ignored, is taken to be hidden.
pub fn effect(sheet: Sheet, graph: &Graph, query: &Query, selection: &Selection) -> Result<Effect> {
    let (question, names) = (query.question(&graph.nodes)?, sheet.names().to_vec());
    let ignored: Vec<usize> =
        selection.ignored.iter().map(|name| find("column", name, &names)).try_collect()?;
    let (mut graph, mut notes, mut places) = (graph.clone(), Vec::new(), Vec::new());
    for (node, name) in graph.nodes.iter().enumerate() {
        let place = find("column", name, &names);
        places.push(place.clone().ok().filter(|place| !ignored.contains(place)));
        match place {
            Err(error) if question.all().contains(&node) => return Err(error),
            Err(_) if !graph.hidden.contains(name) => {
                notes.push(format!("{name} has no column, so it is taken to be hidden"))
            }
            _ => {}
        }
        graph.hidden.extend(places[node].is_none().then(|| name.clone()));
    }
    if let Some(&place) = places.iter().flatten().duplicates().next() {
        return refuse(format!(
            "two nodes of the graph, which differ in case, stand for the column {}",
            names[place]
        ));
    }
    let is_count = |&place: &usize| {
        COUNTS.contains(&names[place].to_lowercase().as_str())
            && !places.contains(&Some(place))
            && !ignored.contains(&place)
    };
    if let Some(name) = (0..names.len()).find(is_count).map(|place| &names[place]) {
        return refuse(format!(
            "the column {name} may count how often each row occurred; use --counts '{name}' if so, or else --ignore '{name}'"
        ));
    }
    let answer = identify(&graph, &question)?;
    let instruments =
        if answer.formula.is_none() { instruments_of(&graph, &question)? } else { Vec::new() };
    let needed = needs(&answer)
        .into_iter()
        .chain(question.all())
        .chain(instruments.iter().copied())
        .unique();
    let (needed, only): (Vec<usize>, Vec<String>) =
        needed.filter_map(|node| Some((node, names[places[node]?].clone()))).unzip();
    let (table, _, account) =
        sheet.table(&Selection { only: only.clone(), ..selection.clone() })?;
    let node = |name: &String| {
        needed[only.iter().position(|other| other == name).expect("it was asked for")]
    };
    let data = Data::new(
        &graph.nodes,
        vec![table.names.iter().map(node).zip(table.columns).collect()],
        query,
    )?;
    let effect = data.effect(&answer, &instruments)?;
    let notes = [account.notes, notes, data.extrapolations().collect(), effect.notes].concat();
    Ok(Effect {
        query: query.describe(&data.outcome),
        rows: Some(account.rows),
        rows_used: Some(account.rows_used),
        notes,
        ..effect
    })
}

/// The same from several tables, by an estimand with its text. Without one there is a reason.
pub(crate) fn across_sites(
    names: &[String],
    sources: Vec<Source>,
    query: &Query,
    found: std::result::Result<(String, Estimand), String>,
) -> Result<Effect> {
    let data = Data::new(names, sources, query)?;
    let effect = match found {
        Ok((text, formula)) => data.effect(
            &Answer {
                identifiable: Some(true),
                estimand: Some(text),
                formula: Some(formula),
                ..Answer::default()
            },
            &[],
        )?,
        Err(reason) => Effect { reason: Some(reason), ..Effect::default() },
    };
    Ok(Effect { query: query.describe(&data.outcome), ..effect })
}
