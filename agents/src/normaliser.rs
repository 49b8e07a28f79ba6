//! Standardises features by running moments, which are kept among the parameters.

use crate::layout::{Place, Slot};

/// A feature is cut off at this many standard deviations.
const LIMIT: f32 = 10.0;
/// For a feature that has not varied yet.
const LEAST_DEVIATION: f32 = 1e-4;

pub(crate) struct Normaliser {
    width: usize,
    /// The means, and then the standard deviations.
    moments: Slot,
}

/// The mean and the standard deviation after the share `rate` has gone to new data with this mean and
/// variance.
pub(crate) fn blend((mean, deviation): (f32, f32), new: (f32, f32), rate: f32) -> (f32, f32) {
    let drift = new.0 - mean;
    let variance = (1.0 - rate) * (deviation.powi(2) + rate * drift * drift) + rate * new.1;
    (mean + rate * drift, variance.sqrt())
}

impl Normaliser {
    /// For the first `width` features of a row.
    pub(crate) fn new(next: &mut usize, width: usize) -> Self {
        Self { width, moments: Slot::take(next, 2, width) }
    }

    pub(crate) fn initialise(&self, parameters: &mut [f32]) {
        parameters[self.moments.at(1, 0)..][..self.width].fill(1.0);
    }

    pub(crate) fn places(&self, prefix: &str) -> Vec<Place> {
        let place = |(row, name)| {
            Place::vector(format!("{prefix}.{name}"), self.width, |at| self.moments.at(row, at))
        };
        ["mean", "deviation"].into_iter().enumerate().map(place).collect()
    }

    pub(crate) fn apply(&self, parameters: &[f32], row: &mut [f32]) {
        let [means, deviations] =
            [0, 1].map(|own| &parameters[self.moments.at(own, 0)..][..self.width]);
        for ((feature, mean), deviation) in row.iter_mut().zip(means).zip(deviations) {
            *feature = ((*feature - mean) / deviation).clamp(-LIMIT, LIMIT);
        }
    }

    /// Gives the share `rate` to `rows`.
    pub(crate) fn observe<'a>(
        &self,
        parameters: &mut [f32],
        rows: impl Iterator<Item = &'a [f32]>,
        rate: f32,
    ) {
        let (mut count, mut sums) = (0.0, vec![[0.0f64; 2]; self.width]);
        for row in rows {
            count += 1.0;
            for ([sum, squares], feature) in sums.iter_mut().zip(row.iter().copied().map(f64::from))
            {
                (*sum, *squares) = (*sum + feature, *squares + feature * feature);
            }
        }
        for (feature, [sum, squares]) in sums.into_iter().enumerate() {
            let (mean, at) = (sum / count, [0, 1].map(|row| self.moments.at(row, feature)));
            let new = (mean as f32, (squares / count - mean * mean).max(0.0) as f32);
            let (mean, deviation) = blend((parameters[at[0]], parameters[at[1]]), new, rate);
            // The rounding of a large constant must not look like a signal.
            let least = LEAST_DEVIATION * mean.abs().max(1.0);
            (parameters[at[0]], parameters[at[1]]) = (mean, deviation.max(least));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::returns::moments;

    #[test]
    fn batches_with_equal_shares_give_the_moments_of_all_rows() {
        let (normaliser, mut parameters) = (Normaliser::new(&mut 0, 2), [0.0; 32]);
        let rows: Vec<[f32; 3]> = (0..30).map(|at| [(at * at) as f32, 1e6, 7.0]).collect();
        normaliser.initialise(&mut parameters);
        for (before, batch) in rows.chunks(10).enumerate() {
            let rate = 1.0 / (before + 1) as f32;
            normaliser.observe(&mut parameters, batch.iter().map(|row| &row[..]), rate);
        }
        let mut rows = rows;
        rows.iter_mut().for_each(|row| normaliser.apply(&parameters, row));
        let (mean, variance) = moments(rows.iter().map(|row| row[0]));
        assert!(mean.abs() < 1e-5 && (variance - 1.0).abs() < 1e-5);
        assert!(rows.iter().all(|row| row[1..] == [0.0, 7.0]));
    }
}
