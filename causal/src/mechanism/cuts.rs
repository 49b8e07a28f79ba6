//! The ways to split a tree's rows, and which of them a line most needs.

use std::ops::SubAssign;

use fearless_simd::{Level, dispatch};
use itertools::Itertools;

use super::{
    MAX_CAUSES, Series, Test,
    regression::{EFFECT, FLOOR, Line, Moments, ONE, Row, add_scaled, residual},
    series::{BINS, sum_of},
};

/// The fewest rows of a leaf with a formula.
pub(super) const LEAF_ROWS: usize = 16;
/// Pairs of categories are compared in about so many rows.
const MATCHING_ROWS: usize = 512;

/// A test of a cause, as the range of bins that pass in some column of the rows' bins.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub(super) cause: usize,
    pub(super) test: Test,
    pub(super) column: usize,
    pub(super) bins: (u8, u8),
}

impl Cut {
    /// For each cause: the small values from the large, and one category from the rest.
    pub(super) fn all(causes: &[&Series<'_>]) -> Vec<Self> {
        let mut cuts = Vec::new();
        for (cause, series) in causes.iter().enumerate() {
            for (&limit, bin) in series.bins().limits.iter().zip(0..) {
                cuts.push(Self { cause, test: Test::AtMost(limit), column: cause, bins: (0, bin) });
            }
            for bin in 1..series.levels.unwrap_or(0).saturating_sub(1) as u8 {
                cuts.push(Self {
                    cause,
                    test: Test::Is(bin.into()),
                    column: cause,
                    bins: (bin, bin),
                });
            }
        }
        cuts
    }

    /// The test of whether two categories match that says most of `effect`, and the bin of each of `rows`.
    /// Neither may say anything alone, as when a switch is set to where it already is.
    pub(super) fn matching(
        effect: &Series<'_>,
        causes: &[&Series<'_>],
        rows: &[u32],
    ) -> Option<(Self, impl Iterator<Item = u8>)> {
        let is_alike = |&(one, other): &(usize, usize)| {
            causes[one].levels.is_some() && causes[one].levels == causes[other].levels
        };
        let sample =
            || rows.iter().step_by((rows.len() / MATCHING_ROWS) | 1).map(|&row| row as usize);
        let gather = |own: &Series<'_>| sample().map(|row| own.values[row]).collect_vec();
        let sampled = causes
            .iter()
            .map(|own| own.levels.map(|_| gather(own)).unwrap_or_default())
            .collect_vec();
        let (outcomes, mut differs) = (gather(effect), Vec::new());
        let explained = |pair: (usize, usize)| {
            differs.clear();
            differs.extend(
                sampled[pair.0].iter().zip(&sampled[pair.1]).map(|(a, b)| f32::from(a != b)),
            );
            let count = sum_of(&differs, &differs, |own, _| own);
            let sum = sum_of(&differs, &outcomes, |own, outcome| own * (outcome - effect.mean));
            (sum * sum / (1.0 + count * (outcomes.len() as f64 - count)), pair)
        };
        let pairs = (0..causes.len()).array_combinations().map(<(_, _)>::from).filter(is_alike);
        let (_, pair) = pairs.map(explained).min_by(|a, b| b.0.total_cmp(&a.0))?;
        let cut =
            Self { cause: pair.0, test: Test::Matches(pair.1), column: causes.len(), bins: (0, 0) };
        let [one, other] = [pair.0, pair.1].map(|place| &causes[place].bins().of_rows);
        Some((cut, rows.iter().map(|&row| u8::from(one[row as usize] != other[row as usize]))))
    }

    /// The sums of the rows that pass and of the rest, from the `running` sums over its column's bins.
    #[inline(always)]
    pub(super) fn sides<T: Copy + SubAssign, const N: usize>(
        self,
        running: &[[T; N]; BINS],
    ) -> ([T; N], [T; N]) {
        let (mut passed, mut rest) = (running[usize::from(self.bins.1)], running[BINS - 1]);
        if let Some(before) = self.bins.0.checked_sub(1) {
            for at in 0..N {
                passed[at] -= running[usize::from(before)][at];
            }
        }
        for at in 0..N {
            rest[at] -= passed[at];
        }
        (passed, rest)
    }
}

/// Running sums over the bins of one column.
#[derive(Clone, Default)]
pub(super) struct Sums {
    /// Of a row times its residual. The residual stands in for the effect.
    products: [Row; BINS],
    rows: [[u32; 1]; BINS],
}

/// For each of so many `columns` of bins, the sums of the `chosen` rows' residuals from `line`.
pub(super) fn sums(
    level: Level,
    rows: &[Row],
    bins: &[[u8; MAX_CAUSES + 2]],
    chosen: &[u32],
    columns: usize,
    line: &Line,
) -> Vec<Sums> {
    let mut all = vec![Sums::default(); columns];
    dispatch!(level, _ => {
        for &at in chosen {
            let (row, mut products) = (&rows[at as usize], Row::default());
            let residual = residual(&line.weights, row);
            for place in 0..row.len() {
                products[place] = residual * if place == EFFECT { residual } else { row[place] };
            }
            for (sums, &bin) in all.iter_mut().zip(&bins[at as usize]) {
                add_scaled(&mut sums.products[usize::from(bin) % BINS], 1.0, &products);
                sums.rows[usize::from(bin) % BINS][0] += 1;
            }
        }
        for Sums { products, rows } in &mut all {
            for bin in 1..BINS {
                let before = products[bin - 1];
                add_scaled(&mut products[bin], 1.0, &before);
                rows[bin][0] += rows[bin - 1][0];
            }
        }
    });
    all
}

/// The cut whose sides seem to differ most in their residuals' mean, variance or slope, by score tests.
pub(super) fn promising(
    level: Level,
    cuts: &[Cut],
    sums: &[Sums],
    moments: &Moments,
    line: &Line,
) -> Option<Cut> {
    let (mut means, mut precisions) = (Row::default(), Row::default());
    for term in (0..sums.len() - 1).filter(|&term| moments.variance(term) > 1e-3) {
        (means[term], precisions[term]) =
            (moments.mean(term) as f32, moments.variance(term).recip() as f32);
    }
    let (noise, mut best, mut last) = ((line.variance + FLOOR) as f32, (1.0, None), None);
    dispatch!(level, _ => for &cut in cuts {
        let ([passed], [rest]) = cut.sides(&sums[cut.column].rows);
        // Past an empty bin, a cut is the one before it.
        let is_repeated = last.replace((cut.column, cut.bins.0, passed)) == Some((cut.column, cut.bins.0, passed));
        if is_repeated || (passed.min(rest) as usize) < LEAF_ROWS {
            continue;
        }
        let (sides, mut gain) = (cut.sides(&sums[cut.column].products), 0.0);
        for (sums, count) in [(sides.0, passed as f32), (sides.1, rest as f32)] {
            // Numbers without a sign are in the order of their bits.
            let mut through = 0;
            for term in 0..sums.len() {
                let product = sums[term] - means[term] * sums[ONE];
                through = through.max((product * product * precisions[term]).to_bits());
            }
            let explained = sums[ONE] * sums[ONE] + f32::from_bits(through);
            let left = (sums[EFFECT] - explained / count).max(0.0) / count;
            gain -= 0.5 * count * ((left + FLOOR as f32) / noise).ln();
        }
        if gain > best.0 * (1.0 + 1e-4) {
            best = (gain, Some(cut));
        }
    });
    best.1
}
