//! Whether one cause changes the effect of another, by Friedman and Popescu's H statistic (2008).

use super::{Mechanism, Series};

/// So many pairs of rows are compared.
const PAIRS: usize = 256;

impl Mechanism {
    /// The share of the effect of the cause at `place` that depends on the one at `modifier`: 0 if their
    /// effects add up, and 1 if it is nothing on average.
    pub fn interaction(&self, causes: &[&Series<'_>], place: usize, modifier: usize) -> f32 {
        let rows = causes[place].values.len();
        let (mut whole, mut varying) = (0.0, 0.0);
        for pair in 0..PAIRS {
            // Rows that are far apart are all but independent.
            let [base, other, third] = [0, 1, 2]
                .map(|part| (pair * rows / PAIRS + part * (rows / 3 + 1) + pair % 16) % rows);
            let expected = |of_cause: usize, of_modifier: usize| {
                self.expected(|at| match at {
                    _ if at == place => causes[at].values[of_cause],
                    _ if at == modifier => causes[at].values[of_modifier],
                    _ => causes[at].values[base],
                })
            };
            let [one, another] =
                [base, third].map(|row| expected(other, row) - expected(base, row));
            whole += one * one + another * another;
            varying += (one - another).powi(2);
        }
        if whole > 0.0 { varying / whole } else { 0.0 }
    }
}
