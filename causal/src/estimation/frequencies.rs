//! Any estimand over categories, with the table's frequencies for its probabilities.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use itertools::Itertools;

use super::{
    Data, Estimate,
    data::{Several, Source},
    jackknife::Groups,
};
use crate::{
    Result,
    error::refuse,
    identification::{Algebra, Estimand},
};

const MAX_CELLS: usize = 1 << 22;

/// A function of some variables.
pub struct Cells {
    /// In ascending order, each with its number of levels. The last varies fastest.
    variables: Vec<(usize, usize)>,
    values: Vec<f64>,
}

impl Cells {
    fn zeros(variables: Vec<(usize, usize)>) -> Result<Self> {
        match variables.iter().fold(1usize, |cells, own| cells.saturating_mul(own.1)) {
            cells @ ..=MAX_CELLS => Ok(Self { variables, values: vec![0.0; cells] }),
            _ => refuse(format!("the estimand needs a table of more than {MAX_CELLS} cells")),
        }
    }

    fn place(&self, level_of: impl Fn(usize) -> usize) -> usize {
        self.variables
            .iter()
            .fold(0, |place, &(variable, levels)| place * levels + level_of(variable))
    }

    /// Its value where each variable has the level that `level_of` gives.
    pub fn at(&self, level_of: impl Fn(usize) -> usize) -> f64 {
        self.values[self.place(level_of)]
    }

    /// For each cell of a table over more `variables`, the place of its own cell.
    fn places(&self, variables: &[(usize, usize)]) -> Vec<usize> {
        variables.iter().fold(vec![0], |places, &(variable, levels)| {
            let stride = self.place(|other| usize::from(other == variable));
            places
                .into_iter()
                .flat_map(|place| (0..levels).map(move |level| place + level * stride))
                .collect()
        })
    }
}

/// A joint distribution of categorical variables.
pub struct Frequencies<'a> {
    /// How many levels each variable has.
    pub levels: &'a [usize],
    /// Combinations of levels, and their probabilities.
    pub cells: Vec<(&'a [u8], f64)>,
}

impl Algebra for Frequencies<'_> {
    type Value = Cells;

    fn joint(&self, variables: &BTreeSet<usize>) -> Result<Cells> {
        let mut joint = Cells::zeros(
            variables.iter().map(|&variable| (variable, self.levels[variable])).collect(),
        )?;
        for (codes, probability) in &self.cells {
            let place = joint.place(|variable| codes[variable].into());
            joint.values[place] += probability;
        }
        Ok(joint)
    }

    /// What is given a thing that never occurs has no probability at all.
    fn combine(&self, left: Cells, right: Cells, divides: bool) -> Result<Cells> {
        let mut both =
            Cells::zeros(left.variables.iter().merge(&right.variables).dedup().copied().collect())?;
        for (value, one, other) in itertools::izip!(
            &mut both.values,
            left.places(&both.variables),
            right.places(&both.variables)
        ) {
            let (one, other) = (left.values[one], right.values[other]);
            *value = if divides && other > 0.0 { one / other } else { one * other };
        }
        Ok(both)
    }

    fn sum(&self, cells: Cells, variable: usize) -> Cells {
        let mut sum =
            Cells::zeros(cells.variables.iter().copied().filter(|own| own.0 != variable).collect())
                .expect("it is smaller");
        sum.places(&cells.variables)
            .into_iter()
            .zip(cells.values)
            .for_each(|(place, value)| sum.values[place] += value);
        sum
    }
}

/// Whether all is categorical, but for an outcome that is never given.
pub(super) fn suffice(data: &Data, formula: &Estimand) -> bool {
    let is_given = formula.probabilities().iter().any(|own| own.1.contains(&data.outcome.variable));
    formula.variables().into_iter().all(|node| {
        data.column(node).levels().is_some() || (node == data.outcome.variable && !is_given)
    })
}

/// How often each combination of levels occurs in each group of rows. A numeric outcome counts partly as
/// its least value and partly as its greatest, which keeps all means.
fn tally(
    data: &Data,
    source: &Source,
    groups: &[usize],
    count: usize,
) -> IndexMap<Vec<u8>, Vec<f64>> {
    let (outcome, [low, high]) = (data.outcome.variable, data.range());
    let (mut codes, mut counts) = (vec![0; data.names.len()], IndexMap::<Vec<u8>, Vec<f64>>::new());
    let numeric = source.get(&outcome).filter(|column| column.levels().is_none());
    for (row, &group) in groups.iter().enumerate() {
        source
            .iter()
            .for_each(|(&node, column)| codes[node] = column.levels().map_or(0, |own| own.0[row]));
        let upper = numeric
            .filter(|_| high > low)
            .map_or(0.0, |own| (data.outcome.score(own.value(row)) - low) / (high - low));
        for (code, weight) in
            [(codes[outcome], 1.0 - upper), (1, upper)].into_iter().filter(|part| part.1 > 0.0)
        {
            codes[outcome] = code;
            let place = counts
                .get_index_of(&codes)
                .unwrap_or_else(|| counts.insert_full(codes.clone(), vec![0.0; count]).0);
            counts[place][group] += weight;
        }
    }
    counts
}

pub(super) fn plugged_in(data: &Data, formula: &Estimand) -> Result<Estimate> {
    let (outcome, variables, [low, high]) =
        (data.outcome.variable, formula.variables(), data.range());
    let groups = Groups::new(&data.sources);
    let scores = data.column(outcome).levels().map_or(vec![low, high], |own| {
        (0..own.1).map(|level| data.outcome.score(level as f64)).collect()
    });
    let mut levels = vec![0; data.names.len()];
    variables
        .iter()
        .for_each(|&node| levels[node] = data.column(node).levels().map_or(2, |own| own.1));
    let tallies = data
        .sources
        .iter()
        .zip(&groups.of_row)
        .map(|(source, own)| tally(data, source, own, groups.count))
        .collect_vec();
    // The difference between the arms, and the probability that is lost where a stratum is empty.
    let evaluate = |skipped: Option<usize>| {
        let kept = |counts: &[f64]| {
            counts
                .iter()
                .enumerate()
                .filter(|own| Some(own.0) != skipped)
                .map(|own| own.1)
                .sum::<f64>()
        };
        let frequencies = tallies.iter().map(|tally| {
            let rows: f64 = tally.values().map(|counts| kept(counts)).sum();
            Frequencies {
                levels: &levels,
                cells: tally
                    .iter()
                    .map(|(codes, counts)| (&codes[..], kept(counts) / rows))
                    .collect(),
            }
        });
        let table = formula.evaluate(&Several(&data.sources, frequencies.collect()))?;
        let (mut mean, mut lost) = (0.0, 0.0);
        for (arm, sign) in data.arms.iter().zip([1.0, -1.0]) {
            let chance = |level: usize| {
                table.at(|node| {
                    arm.iter()
                        .chain(&data.given)
                        .find(|own| own.0 == node)
                        .map_or(level, |own| own.1 as usize)
                })
            };
            let total: f64 = (0..scores.len()).map(chance).sum();
            if total <= 0.0 {
                return refuse("too few rows have the values that the estimand needs");
            }
            mean += sign
                * scores
                    .iter()
                    .enumerate()
                    .map(|(level, score)| score * chance(level))
                    .sum::<f64>()
                / total;
            lost += 1.0 - total;
        }
        Ok((mean, lost))
    };
    let estimate = groups.estimate(|skipped| Ok(evaluate(skipped)?.0))?;
    Ok(Estimate {
        uncovered: evaluate(None)?.1.max(0.0),
        method: "the estimand with the table's frequencies",
        ..estimate
    })
}
