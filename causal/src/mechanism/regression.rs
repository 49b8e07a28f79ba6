//! The linear formula of one leaf, by stepwise least squares on standardised values.

use fearless_simd::{Level, dispatch};

use super::MAX_CAUSES;

/// A row's causes, then its effect, and then 1.
pub(super) type Row = [f32; MAX_CAUSES + 2];
pub(super) const EFFECT: usize = MAX_CAUSES;
pub(super) const ONE: usize = MAX_CAUSES + 1;

/// Added to every variance, so that an exact fit has a finite score.
pub(super) const FLOOR: f64 = 1e-3;
/// A cause with less of its variance left than this tells nothing new.
const COLLINEAR: f64 = 1e-4;
/// Products are summed in single precision over so many rows.
const BLOCK: usize = 128;

#[inline(always)]
pub(super) fn add_scaled(sum: &mut Row, factor: f32, row: &Row) {
    for at in 0..row.len() {
        sum[at] += factor * row[at];
    }
}

/// The sums of the products of some rows' numbers.
#[derive(Clone)]
pub(super) struct Moments([[f64; MAX_CAUSES + 2]; MAX_CAUSES + 2]);

/// A fitted formula.
pub(super) struct Line {
    /// The product of this and a row is the row's residual.
    pub(super) weights: Row,
    pub(super) variance: f64,
    /// The log likelihood, less the cost of the terms.
    pub(super) score: f64,
}

impl Moments {
    /// Of the `chosen` rows, which have so many `causes`.
    pub(super) fn new(level: Level, rows: &[Row], chosen: &[u32], causes: usize) -> Self {
        let mut moments = [[0.0; MAX_CAUSES + 2]; MAX_CAUSES + 2];
        // Four sums at a time keep the adders busy.
        let fours = (0..ONE).step_by(4).filter(|&first| first < causes || first + 4 > EFFECT);
        dispatch!(level, _ => for block in chosen.chunks(BLOCK) {
            for first in fours.clone() {
                let mut sums = [Row::default(); 4];
                for &at in block {
                    let row = &rows[at as usize];
                    for place in 0..4 {
                        add_scaled(&mut sums[place], row[first + place], row);
                    }
                }
                for (all, own) in moments[first..first + 4].as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                    *all += f64::from(*own);
                }
            }
        });
        Self(moments)
    }

    pub(super) fn without(&self, part: &Self) -> Self {
        let mut rest = self.clone();
        let pairs = rest.0.as_flattened_mut().iter_mut().zip(part.0.as_flattened());
        pairs.for_each(|(all, part)| *all -= part);
        rest
    }

    pub(super) fn mean(&self, place: usize) -> f64 {
        self.0[ONE][place] / self.0[ONE][ONE]
    }

    pub(super) fn variance(&self, place: usize) -> f64 {
        self.0[place][place] / self.0[ONE][ONE] - self.mean(place).powi(2)
    }

    /// Beaton's sweep, which enters a term or, done again, removes it.
    fn sweep(&mut self, term: usize) {
        let pivot = self.0[term][term];
        let mut row = self.0[term];
        row.iter_mut().for_each(|value| *value /= pivot);
        for other in self.0.iter_mut().filter(|other| other[term] != 0.0) {
            let factor = other[term];
            other.iter_mut().zip(&row).for_each(|(value, own)| *value -= factor * own);
            other[term] = -factor / pivot;
        }
        self.0[term] = row;
        self.0[term][term] = pivot.recip();
    }

    /// The best formula in so many `terms`, each of which must earn its `cost`. Ties go to the first.
    pub(super) fn line(&self, terms: usize, cost: f64) -> Line {
        let (count, mut swept) = (self.0[ONE][ONE], self.clone());
        let likelihood = |squares: f64| -0.5 * count * (squares.max(0.0) / count + FLOOR).ln();
        swept.sweep(ONE);
        let mut is_in = [false; MAX_CAUSES];
        // The factor by which a term must shrink the variance.
        let price = (2.0 * cost / count).exp();
        for _ in 0..3 * terms {
            let (table, mut best) = (&swept.0, (1e-9, None));
            let spread = |squares: f64| squares.max(0.0) + FLOOR * count;
            let now = spread(table[EFFECT][EFFECT]);
            for term in (0..terms).filter(|&t| is_in[t] || table[t][t] > COLLINEAR * count) {
                let change = table[EFFECT][term] * table[term][EFFECT] / table[term][term];
                let paid = if is_in[term] { price.recip() } else { price };
                let gain = now / (spread(table[EFFECT][EFFECT] - change) * paid) - 1.0;
                if gain > best.0 * (1.0 + 1e-4) {
                    best = (gain, Some(term));
                }
            }
            let Some(term) = best.1 else { break };
            swept.sweep(term);
            is_in[term] ^= true;
        }
        let mut weights = Row::default();
        weights[EFFECT] = 1.0;
        let entered = || (0..MAX_CAUSES).filter(|&term| is_in[term]);
        entered().chain([ONE]).for_each(|term| weights[term] = -swept.0[term][EFFECT] as f32);
        let squares = swept.0[EFFECT][EFFECT].max(0.0);
        let score = likelihood(squares) - cost * entered().count() as f64;
        Line { weights, variance: squares / count, score }
    }
}

#[inline(always)]
pub(super) fn residual(weights: &Row, row: &Row) -> f32 {
    let mut sums = [0.0; 4];
    for at in 0..row.len() {
        sums[at % 4] += weights[at] * row[at];
    }
    (sums[0] + sums[2]) + (sums[1] + sums[3])
}
