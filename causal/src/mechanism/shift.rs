//! Whether a mechanism has changed.
//!
//! New rows that it fits badly may only lie where it had seen few. If so, the old rows do no harm. So it has
//! changed only if half of the new rows predict the other half much better without the old ones. Those are
//! the latest, so that a slow drift of the causes is not taken for a change. A mechanism is only an
//! approximation, and another mix of rows suits another; so one with causes must also have begun to fail.

use itertools::Itertools;
use statrs::statistics::Statistics;

use super::{Detail, Leaf, Mechanism, Node, Series, series::BINS};

/// The log likelihood that new rows must lose to raise a doubt: for each row, and in all.
const DOUBT: (f64, f64) = (0.04, 12.0);
/// The share of a number's values that are expected on each side of the noise that its leaf has kept.
const TAIL: f64 = 0.03;
/// Rows of one step are alike, so the halves take turns by so many.
const BLOCK: usize = 32;
/// The old rows that are used for each new one.
const OLD_PER_NEW: usize = 2;
/// Leaving them out must lower the squared error by this share of the effect's variance, and by so many
/// standard errors if the mechanism has failed, or else if it has no causes.
const LEAST_GAIN: f64 = 0.03;
const LEAST_ERRORS: (f64, f64) = (4.0, 5.0);
/// It is failing if its squared error has grown by this factor, and then by the first share of the variance.
/// Past the second, it has failed.
const GROWTH: f64 = 3.0;
const FAILURE: (f64, f64) = (0.005, 0.15);

/// What new rows say of a mechanism.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Verdict {
    /// They are as it expects.
    Holds,
    /// They are not quite.
    Doubtful,
    /// Its errors have grown far past what they were, but more rows would be needed to say why.
    Failing,
    /// They follow another rule.
    Changed,
}

impl Mechanism {
    /// The G statistic of the `new` rows, less its mean: by category, or by whether a number is below,
    /// within or above the usual noise. For a number, the log likelihood of its mean error is added.
    fn misfit(&self, effect: &Series<'_>, causes: &[&Series<'_>], new: &[u32]) -> f64 {
        let (mut counts, mut noises) = (vec![[0u32; BINS]; self.nodes.len()], Vec::new());
        for &row in new {
            let cause = |place: usize| causes[place].values[row as usize];
            let (at, leaf) = self.leaf(&cause);
            let noise = effect.values[row as usize] - leaf.formula(&cause);
            noises.push(f64::from(noise));
            let (least, most) = (leaf.noise[0].0, leaf.noise[leaf.noise.len() - 1].0);
            let margin = 20.0 * self.tolerance;
            let side = usize::from(noise >= least - margin) + usize::from(noise > most + margin);
            counts[at][if self.is_categorical { noise as usize % BINS } else { side }] += 1;
        }
        let of_leaf = |leaf: &Leaf, counts: &[u32; BINS]| {
            let expected = |kind: usize| match self.is_categorical {
                true => f64::from(
                    (leaf.count(|own| own == kind as f32) + 0.5) / (leaf.count(|_| true) + 1.0),
                ),
                false => [TAIL, 1.0 - 2.0 * TAIL, TAIL][kind],
            };
            let rows = f64::from(counts.iter().sum::<u32>());
            if !self.is_categorical && f64::from(counts[0].max(counts[2])) <= TAIL * rows {
                return 0.0;
            }
            let seen =
                counts.iter().map(|&count| f64::from(count)).enumerate().filter(|own| own.1 > 0.0);
            let terms =
                seen.map(|(kind, count)| count * (count / rows / expected(kind)).ln() - 0.5);
            terms.sum::<f64>() + 0.5 * rows.min(1.0)
        };
        let leaves = self.nodes.iter().zip(&counts).map(|(node, counts)| match node {
            Node::Leaf(leaf) => of_leaf(leaf, counts),
            Node::Split { .. } => 0.0,
        });
        let floor = f64::from(20.0 * self.tolerance).powi(2) + f64::MIN_POSITIVE;
        let bias = noises.iter().mean().powi(2) / (noises.iter().variance() + floor);
        leaves.sum::<f64>() + if self.is_categorical { 0.0 } else { 0.5 * bias * new.len() as f64 }
    }

    /// The squared error in `row`, which for categories is half of Brier's score.
    fn loss(&self, effect: &Series<'_>, causes: &[&Series<'_>], row: u32) -> f64 {
        let (cause, outcome) =
            (|place: usize| causes[place].values[row as usize], effect.values[row as usize]);
        if !self.is_categorical {
            return f64::from(outcome - self.expected(cause)).powi(2);
        }
        let (_, leaf) = self.leaf(&cause);
        let share = |count: f32| f64::from(count / leaf.count(|_| true));
        let squares: f64 = leaf.noise.iter().map(|own| share(own.1 as f32).powi(2)).sum();
        0.5 * (1.0 + squares) - share(leaf.count(|own| own == outcome))
    }

    /// Judges it by the rows from `first_new` on.
    pub fn judge(&self, effect: &Series<'_>, causes: &[&Series<'_>], first_new: usize) -> Verdict {
        let new = (first_new as u32..effect.values.len() as u32).collect_vec();
        if first_new == 0
            || self.misfit(effect, causes, &new) < DOUBT.1.max(DOUBT.0 * new.len() as f64)
        {
            return Verdict::Holds;
        }
        let old = (first_new.saturating_sub(OLD_PER_NEW * new.len()) as u32..first_new as u32)
            .collect_vec();
        let variance = if self.is_categorical { 0.25 } else { f64::from(effect.spread).powi(2) };
        let loss = |own: &Self, row: u32| own.loss(effect, causes, row) / variance;
        let [before, now] = [&old, &new].map(|rows| rows.iter().map(|&row| loss(self, row)).mean());
        let growth = now - GROWTH * before;
        let otherwise = if growth > FAILURE.0 { Verdict::Failing } else { Verdict::Doubtful };
        let errors = match &self.nodes[..] {
            _ if growth > FAILURE.1 => LEAST_ERRORS.0,
            // Where the error has all but gone, rare events of unknown cause have ceased.
            [Node::Leaf(leaf)] if leaf.slopes.is_empty() && GROWTH * now > before => LEAST_ERRORS.1,
            _ => return otherwise,
        };
        let fit = |rows: &[u32]| Self::fit(effect, causes, rows, Detail::Evident);
        let halves = [0, 1]
            .map(|half| new.chunks(BLOCK).skip(half).step_by(2).flatten().copied().collect_vec());
        let mut gains = Vec::new();
        for (seen, unseen) in [(&halves[0], &halves[1]), (&halves[1], &halves[0])] {
            let (together, alone) = (fit(&[&old[..], seen].concat()), fit(seen));
            gains.extend(unseen.iter().map(|&row| loss(&together, row) - loss(&alone, row)));
        }
        let error = gains.iter().std_dev() / (gains.len() as f64).sqrt();
        let is_changed = gains.iter().mean() > LEAST_GAIN.max(errors * error);
        if is_changed { Verdict::Changed } else { otherwise }
    }
}
