//! Any estimand in a linear model. Its means depend on the covariances alone, so the distribution may
//! be taken for Gaussian, and each function for the exponential of a quadratic form.

use std::collections::BTreeSet;

use itertools::Itertools;
use nalgebra::{DMatrix, DVector};

use super::{
    Data, Estimate,
    data::{Several, Source},
    jackknife::Groups,
    query::numbers,
};
use crate::{
    Error, Result,
    error::refuse,
    identification::{Algebra, Estimand},
    table::Column,
};

struct Moments<'a> {
    /// In ascending order.
    variables: &'a [usize],
    /// The means of their products, with a constant 1 as the last of them.
    values: DMatrix<f64>,
}

impl Moments<'_> {
    fn place(&self, variable: usize) -> usize {
        self.variables.partition_point(|&other| other < variable)
    }
}

impl Algebra for Moments<'_> {
    /// The quadratic form in the variables and the constant.
    type Value = DMatrix<f64>;

    fn joint(&self, variables: &BTreeSet<usize>) -> Result<DMatrix<f64>> {
        let places = variables
            .iter()
            .map(|&variable| self.place(variable))
            .chain([self.variables.len()])
            .collect_vec();
        let own = self.values.select_rows(&places).select_columns(&places);
        let precision = own
            .cholesky()
            .ok_or_else(|| Error::new("the estimand's columns are collinear"))?
            .inverse();
        let mut form = self.values.map(|_| 0.0);
        precision
            .iter()
            .zip(places.iter().cartesian_product(&places))
            .for_each(|(&value, (&one, &other))| form[(one, other)] = value);
        Ok(form)
    }

    fn combine(
        &self,
        left: DMatrix<f64>,
        right: DMatrix<f64>,
        divides: bool,
    ) -> Result<DMatrix<f64>> {
        Ok(if divides { left - right } else { left + right })
    }

    fn sum(&self, form: DMatrix<f64>, variable: usize) -> DMatrix<f64> {
        let column = form.column(self.place(variable));
        &form - column * column.transpose() / column[self.place(variable)]
    }
}

pub(super) fn linear(data: &Data, formula: &Estimand) -> Result<Estimate> {
    let variables = formula.variables().into_iter().collect_vec();
    let scale = |&node: &usize| {
        match data.column(node) {
        Column::Levels { labels, .. } if labels.len() > 2 && node != data.outcome.variable => {
            numbers(labels).map_or_else(|| refuse(format!("the estimand mixes numbers with the categories of {}, and macm cannot estimate that", data.names[node])), Ok)
        }
        _ => Ok(Vec::new()),
    }
    };
    let scales: Vec<Vec<f64>> = variables.iter().map(scale).try_collect()?;
    let number = |place: usize, value: f64| match variables[place] == data.outcome.variable {
        true => data.outcome.score(value),
        false => scales[place].get(value as usize).copied().unwrap_or(value),
    };
    // Values are measured from one of their own, which keeps the sums of their products exact.
    let (size, groups) = (variables.len(), Groups::new(&data.sources));
    let origin =
        (0..size).map(|place| number(place, data.column(variables[place]).value(0))).collect_vec();
    let sums = |(source, of_row): (&Source, &Vec<usize>)| {
        let columns = variables
            .iter()
            .enumerate()
            .filter_map(|(place, node)| Some((place, source.get(node)?)))
            .collect_vec();
        let (mut own, mut sums) = (
            DVector::from_fn(size + 1, |place, _| f64::from(place == size)),
            vec![DMatrix::zeros(size + 1, size + 1); groups.count],
        );
        for (row, &group) in of_row.iter().enumerate() {
            columns.iter().for_each(|&(place, column)| {
                own[place] = number(place, column.value(row)) - origin[place]
            });
            sums[group].ger(1.0, &own, &own, 1.0);
        }
        (sums.iter().sum::<DMatrix<f64>>(), sums)
    };
    let sums = data.sources.iter().zip(&groups.of_row).map(sums).collect_vec();
    let estimate = groups.estimate(|skipped| {
        let moments = sums.iter().map(|(total, parts)| {
            let kept = skipped.map_or(total.clone(), |group| total - &parts[group]);
            Moments { variables: &variables, values: &kept / kept[(size, size)] }
        });
        let form = formula.evaluate(&Several(&data.sources, moments.collect()))?;
        let outcome = variables.partition_point(|&node| node < data.outcome.variable);
        let pull = |&(node, value): &(usize, f64)| {
            variables.binary_search(&node).map_or(0.0, |place| {
                form[(outcome, place)] * (number(place, value) - origin[place])
            })
        };
        let under = |arm: &Vec<(usize, f64)>| {
            origin[outcome]
                - (form[(outcome, size)] + arm.iter().chain(&data.given).map(pull).sum::<f64>())
                    / form[(outcome, outcome)]
        };
        Ok(data.arms.iter().zip([1.0, -1.0]).map(|(arm, sign)| sign * under(arm)).sum())
    })?;
    Ok(Estimate { method: "the estimand in a linear model, which it assumes", ..estimate })
}
