//! One quantity's values, prepared for fitting.

use std::sync::OnceLock;

use fearless_simd::{Level, dispatch};

/// The most ranges into which values are sorted. More categories than this count as numbers.
pub(super) const BINS: usize = 16;
/// The ranges are taken from about so many values.
const SAMPLE: usize = 256;

pub(super) struct Bins {
    /// The largest value of each range but the last.
    pub(super) limits: Vec<f32>,
    pub(super) of_rows: Vec<u8>,
}

/// A quantity with a value in each row.
pub struct Series<'a> {
    pub(super) values: &'a [f32],
    /// How many categories it has, if it is no number.
    pub(super) levels: Option<usize>,
    pub(super) mean: f32,
    pub(super) spread: f32,
    bins: OnceLock<Bins>,
}

/// The sum of `term` over the pairs of `left` and `right`, in a form that compilers vectorise.
pub(super) fn sum_of(left: &[f32], right: &[f32], term: impl Fn(f32, f32) -> f32) -> f64 {
    let ((lefts, left_rest), (rights, right_rest)) = (left.as_chunks(), right.as_chunks::<16>());
    let mut sums = [0.0f32; 16];
    dispatch!(Level::new(), _ => for (left, right) in lefts.iter().zip(rights) {
        let left: &[f32; 16] = left;
        for at in 0..16 {
            sums[at] += term(left[at], right[at]);
        }
    });
    let rest = left_rest.iter().zip(right_rest).map(|(&left, &right)| term(left, right));
    sums.into_iter().chain(rest).map(f64::from).sum()
}

impl<'a> Series<'a> {
    /// With `levels`, the values are whole numbers below that.
    pub fn new(values: &'a [f32], levels: Option<usize>) -> Self {
        let (first, count) = (values.first().copied().unwrap_or(0.0), values.len().max(1) as f64);
        let mean = first + (sum_of(values, values, |value, _| value - first) / count) as f32;
        let variance = sum_of(values, values, |value, _| (value - mean) * (value - mean)) / count;
        let levels = levels.filter(|&levels| levels <= BINS);
        Self { values, levels, mean, spread: variance.sqrt() as f32, bins: OnceLock::new() }
    }

    /// The numbers of all its rows.
    pub fn rows(&self) -> Vec<u32> {
        (0..self.values.len() as u32).collect()
    }

    /// Whether it has more than one value, and only finite ones.
    pub fn varies(&self) -> bool {
        self.spread > 0.0 && self.spread.is_finite()
    }

    /// What standardises it, after its mean has been taken off.
    pub(super) fn factor(&self) -> f32 {
        if self.varies() { self.spread.recip() } else { 0.0 }
    }

    pub(super) fn bins(&self) -> &Bins {
        self.bins.get_or_init(|| {
            if let Some(levels) = self.levels {
                let limits = (1..levels).map(|level| (level - 1) as f32).collect();
                let bin = |&value: &f32| (value as u8).min(BINS as u8 - 1);
                return Bins { limits, of_rows: self.values.iter().map(bin).collect() };
            }
            // An odd stride does not keep to some of the replicas.
            let stride = (self.values.len() / SAMPLE) | 1;
            let mut limits: Vec<f32> = self.values.iter().copied().step_by(stride).collect();
            limits.sort_by(f32::total_cmp);
            let quantiles = (1..BINS).map(|bin| limits[bin * limits.len() / BINS]).collect();
            limits.dedup();
            if limits.len() >= BINS {
                limits = quantiles;
                limits.dedup();
            }
            let mut of_rows = vec![0; self.values.len()];
            for &limit in &limits {
                let rows = of_rows.iter_mut().zip(self.values);
                rows.for_each(|(bin, &value)| *bin += u8::from(value > limit));
            }
            Bins { limits, of_rows }
        })
    }
}
