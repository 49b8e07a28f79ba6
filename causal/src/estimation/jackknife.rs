//! Standard errors from leaving out one random group of rows at a time.

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::{
    Estimate,
    data::{Source, rows},
};
use crate::{Result, draws::stream};

const MAX_GROUPS: usize = 64;

pub(super) struct Groups {
    pub(super) count: usize,
    /// For each source.
    pub(super) of_row: Vec<Vec<usize>>,
}

impl Groups {
    pub(super) fn new(sources: &[Source]) -> Self {
        let count = sources.iter().map(rows).fold(MAX_GROUPS, usize::min);
        let of_row = |(place, source)| {
            let mut groups: Vec<usize> = (0..rows(source)).map(|row| row % count).collect();
            groups.shuffle(&mut stream(0, place));
            groups
        };
        Self { count, of_row: sources.iter().enumerate().map(of_row).collect() }
    }

    /// `statistic` takes the group to leave out.
    pub(super) fn estimate(
        &self,
        statistic: impl Fn(Option<usize>) -> Result<f64> + Sync,
    ) -> Result<Estimate> {
        let (value, count) = (statistic(None)?, self.count as f64);
        let others: Vec<Result<f64>> =
            (0..self.count).into_par_iter().map(|group| statistic(Some(group))).collect();
        let others = others.into_iter().collect::<Result<Vec<f64>>>()?;
        let mean = others.iter().sum::<f64>() / count;
        let variance =
            others.iter().map(|own| (own - mean).powi(2)).sum::<f64>() * (count - 1.0) / count;
        Ok(Estimate { value, error: variance.sqrt(), freedom: count - 1.0, ..Estimate::default() })
    }
}
