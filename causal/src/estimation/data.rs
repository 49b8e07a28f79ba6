//! The columns and values of one query, by the numbers of a graph's nodes.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use itertools::Itertools;

use super::{Outcome, Query, Setting, level};
use crate::{Result, error::refuse, identification::Algebra, table::Column};

/// Columns of one length.
pub(crate) type Source = BTreeMap<usize, Column>;

pub(super) fn rows(source: &Source) -> usize {
    source.values().next().map_or(0, Column::rows)
}

fn column(sources: &[Source], node: usize) -> &Column {
    sources
        .iter()
        .find_map(|source| source.get(&node))
        .expect("each node that is needed has a column")
}

/// The same algebra for each source. A probability comes from the first that has all its variables.
pub(super) struct Several<'a, A>(pub(super) &'a [Source], pub(super) Vec<A>);

impl<A: Algebra> Several<'_, A> {
    fn holder(&self, variables: &BTreeSet<usize>) -> &A {
        let place =
            self.0.iter().position(|source| variables.iter().all(|node| source.contains_key(node)));
        &self.1[place.expect("the estimand was made for these sources")]
    }
}

impl<A: Algebra> Algebra for Several<'_, A> {
    type Value = A::Value;

    fn joint(&self, variables: &BTreeSet<usize>) -> Result<A::Value> {
        self.holder(variables).joint(variables)
    }

    fn conditional(&self, of: &BTreeSet<usize>, given: &BTreeSet<usize>) -> Result<A::Value> {
        self.holder(&(of | given)).conditional(of, given)
    }

    fn combine(&self, left: A::Value, right: A::Value, divides: bool) -> Result<A::Value> {
        self.1[0].combine(left, right, divides)
    }

    fn sum(&self, value: A::Value, variable: usize) -> A::Value {
        self.1[0].sum(value, variable)
    }
}

pub(super) struct Data<'a> {
    pub(super) names: &'a [String],
    /// One table, or those of several sites with the longest first.
    pub(super) sources: Vec<Source>,
    pub(super) outcome: Outcome,
    /// Its score in each row that has it.
    pub(super) outcomes: Vec<f64>,
    /// The intervention, and then its baseline if it has one.
    pub(super) arms: Vec<Vec<(usize, f64)>>,
    pub(super) given: Vec<(usize, f64)>,
}

impl<'a> Data<'a> {
    pub(super) fn new(
        names: &'a [String],
        mut sources: Vec<Source>,
        query: &Query,
    ) -> Result<Self> {
        sources.retain(|source| !source.is_empty());
        sources.sort_by_key(|source| Reverse(rows(source)));
        let outcome = query.outcome(names, |node| column(&sources, node).labels())?;
        let values = |settings: &Vec<Setting>| {
            let value = |(node, text): (usize, &str)| {
                Ok((node, level(&names[node], column(&sources, node).labels(), text)?))
            };
            Setting::numbered(settings, names)?.into_iter().map(value).collect::<Result<Vec<_>>>()
        };
        let arms = [&query.treatments, &query.versus]
            .into_iter()
            .filter(|arm| !arm.is_empty())
            .map(values)
            .try_collect()?;
        let (given, seen) = (
            values(&query.given)?,
            sources.iter().filter_map(|source| source.get(&outcome.variable)),
        );
        let outcomes =
            seen.flat_map(|own| (0..own.rows()).map(|row| outcome.score(own.value(row)))).collect();
        Ok(Self { names, sources, outcome, outcomes, arms, given })
    }

    pub(super) fn column(&self, node: usize) -> &Column {
        column(&self.sources, node)
    }

    /// The least and the greatest outcome. An event that never happened still could.
    pub(super) fn range(&self) -> [f64; 2] {
        if self.is_binary() { [0.0, 1.0] } else { extremes(&self.outcomes) }
    }

    pub(super) fn is_binary(&self) -> bool {
        self.outcomes.iter().all(|&outcome| outcome == 0.0 || outcome == 1.0)
    }

    /// The rows that have these categories, of which there must be two.
    pub(super) fn matching<'b>(
        &self,
        values: impl Iterator<Item = &'b (usize, f64)>,
    ) -> Result<Vec<usize>> {
        let values = values.collect_vec();
        let rows = (0..self.outcomes.len())
            .filter(|&row| values.iter().all(|own| self.column(own.0).value(row) == own.1))
            .collect_vec();
        let mut described = values.iter().map(|&&(node, level)| {
            format!("{} = {}", self.names[node], self.column(node).labels()[level as usize])
        });
        if rows.len() < 2 {
            refuse(format!(
                "fewer than two of the rows in question have {}",
                described.join(" and ")
            ))
        } else {
            Ok(rows)
        }
    }

    pub(super) fn select(&self, rows: &[usize]) -> Self {
        Self {
            names: self.names,
            sources: vec![
                self.sources[0]
                    .iter()
                    .map(|(&node, column)| (node, column.select(rows.iter().copied())))
                    .collect(),
            ],
            outcome: self.outcome.clone(),
            outcomes: rows.iter().map(|&row| self.outcomes[row]).collect(),
            arms: self.arms.clone(),
            given: self.given.clone(),
        }
    }

    /// A remark on each number that is set or given beyond those in its column.
    pub(super) fn extrapolations(&self) -> impl Iterator<Item = String> {
        self.arms.iter().flatten().chain(&self.given).filter_map(|&(node, value)| {
            let [low, high] = extremes(&self.column(node).numbers());
            (!(low..=high).contains(&value)).then(|| format!("{} runs from {low} to {high}, so the answer at {value} extends a straight line", self.names[node]))
        })
    }
}

pub(super) fn extremes(values: &[f64]) -> [f64; 2] {
    values.iter().fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], &value| {
        [low.min(value), high.max(value)]
    })
}
