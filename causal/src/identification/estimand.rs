//! A formula in the observed distribution, kept in its lowest terms as it is built.

use std::collections::BTreeSet;

use itertools::Itertools;

pub(super) type Variables = BTreeSet<usize>;

/// One factor of an [`Estimand`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Factor {
    /// Of the first variables, given the second.
    Probability(Variables, Variables),
    /// Over these variables, which hide any of the same number outside.
    Sum(Variables, Estimand),
}

/// A ratio of two products.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Estimand {
    /// The numerator's factors.
    pub above: Vec<Factor>,
    /// The denominator's.
    pub below: Vec<Factor>,
}

impl Factor {
    fn free(&self) -> Variables {
        match self {
            Self::Probability(of, given) => of | given,
            Self::Sum(over, term) => &term.free() - over,
        }
    }
}

/// The values that an estimand can be computed in, such as tables of numbers.
pub trait Algebra {
    /// A function of some variables.
    type Value;

    /// The joint probability of `variables`, which is 1 if there are none.
    fn joint(&self, variables: &BTreeSet<usize>) -> crate::Result<Self::Value>;

    /// The probability `of` some variables, `given` others.
    fn conditional(
        &self,
        of: &BTreeSet<usize>,
        given: &BTreeSet<usize>,
    ) -> crate::Result<Self::Value> {
        self.combine(self.joint(&(of | given))?, self.joint(given)?, true)
    }

    /// The product of two, or their ratio.
    fn combine(
        &self,
        left: Self::Value,
        right: Self::Value,
        divides: bool,
    ) -> crate::Result<Self::Value>;

    /// The sum over one of its variables.
    fn sum(&self, value: Self::Value, variable: usize) -> Self::Value;
}

impl Estimand {
    pub(crate) fn probability(
        of: impl IntoIterator<Item = usize>,
        given: impl IntoIterator<Item = usize>,
    ) -> Self {
        let of: Variables = of.into_iter().collect();
        let factor = (!of.is_empty()).then(|| Factor::Probability(of, given.into_iter().collect()));
        Self { above: factor.into_iter().collect(), below: Vec::new() }
    }

    fn factors(&self) -> impl Iterator<Item = &Factor> {
        self.above.iter().chain(&self.below)
    }

    pub(super) fn free(&self) -> Variables {
        self.factors().flat_map(Factor::free).collect()
    }

    /// Each probability in it, as the variables that it is of and those that are given.
    pub(crate) fn probabilities(&self) -> Vec<(&Variables, &Variables)> {
        let mut all = Vec::new();
        for factor in self.factors() {
            match factor {
                Factor::Probability(of, given) => all.push((of, given)),
                Factor::Sum(_, term) => all.extend(term.probabilities()),
            }
        }
        all
    }

    /// All that occur in it.
    pub fn variables(&self) -> BTreeSet<usize> {
        self.probabilities().into_iter().flat_map(|(of, given)| of | given).collect()
    }

    pub(crate) fn times(mut self, other: Self) -> Self {
        for (factor, is_above) in other
            .above
            .into_iter()
            .map(|own| (own, true))
            .chain(other.below.into_iter().map(|own| (own, false)))
        {
            let (same, opposite) = if is_above {
                (&mut self.above, &mut self.below)
            } else {
                (&mut self.below, &mut self.above)
            };
            match opposite.iter().position(|own| *own == factor) {
                Some(place) => _ = opposite.remove(place),
                None => same.push(factor),
            }
        }
        self
    }

    pub(super) fn over(self, other: Self) -> Self {
        self.times(Self { above: other.below, below: other.above })
    }

    /// Its sum over `variables`.
    pub(crate) fn summed(mut self, variables: impl IntoIterator<Item = usize>) -> Self {
        let mut over: Variables = variables.into_iter().collect();
        // A probability of a variable that nothing else mentions adds up to 1.
        let mut mentions = self.factors().flat_map(Factor::free).counts();
        let mut has_dropped = !over.is_empty();
        while std::mem::take(&mut has_dropped) {
            self.above.retain_mut(|factor| {
                let Factor::Probability(of, given) = factor else { return true };
                of.retain(|variable| !(mentions[variable] == 1 && over.remove(variable)));
                if of.is_empty() {
                    given.iter().for_each(|variable| {
                        _ = mentions.entry(*variable).and_modify(|count| *count -= 1)
                    });
                    has_dropped = true;
                }
                !of.is_empty()
            });
        }
        let split = |factors: Vec<Factor>| {
            factors.into_iter().partition::<Vec<_>, _>(|factor| factor.free().is_disjoint(&over))
        };
        let ((above, inner_above), (below, inner_below)) = (split(self.above), split(self.below));
        let inner = Self { above: inner_above, below: inner_below };
        let sum = match (&inner.above[..], &inner.below[..]) {
            ([], []) => Self::default(),
            ([Factor::Sum(more, term)], []) => term.clone().summed(more | &over),
            _ => Self { above: vec![Factor::Sum(over, inner)], below: Vec::new() },
        };
        Self { above, below }.times(sum)
    }

    /// Its value, as a function of its free variables.
    pub fn evaluate<A: Algebra>(&self, algebra: &A) -> crate::Result<A::Value> {
        let value = |factor: &Factor| match factor {
            Factor::Probability(of, given) => algebra.conditional(of, given),
            Factor::Sum(over, term) => Ok(over
                .iter()
                .fold(term.evaluate(algebra)?, |value, &variable| algebra.sum(value, variable))),
        };
        let mut factors = self
            .above
            .iter()
            .map(|own| (own, false))
            .chain(self.below.iter().map(|own| (own, true)));
        factors.try_fold(algebra.joint(&Variables::new())?, |product, (factor, divides)| {
            algebra.combine(product, value(factor)?, divides)
        })
    }

    /// As people write it. A summed variable gets a prime if its name is in use already.
    pub fn text(&self, names: &[String], in_use: impl IntoIterator<Item = usize>) -> String {
        let mut uses = vec![0usize; names.len()];
        in_use.into_iter().for_each(|variable| uses[variable] = 1);
        self.write(names, &mut uses)
    }

    fn write(&self, names: &[String], uses: &mut [usize]) -> String {
        let list = |variables: &Variables, uses: &[usize]| {
            variables
                .iter()
                .map(|&own| names[own].clone() + &"'".repeat(uses[own].saturating_sub(1)))
                .join(", ")
        };
        let mut product = |factors: &[Factor]| {
            // Sums come last, so that the last needs no brackets.
            let ordered = factors.iter().sorted_by_key(|factor| matches!(factor, Factor::Sum(..)));
            let text = |(place, factor): (usize, &Factor)| match factor {
                Factor::Probability(of, given) if given.is_empty() => {
                    format!("P({})", list(of, uses))
                }
                Factor::Probability(of, given) => {
                    format!("P({} | {})", list(of, uses), list(given, uses))
                }
                Factor::Sum(over, term) => {
                    over.iter().for_each(|&variable| uses[variable] += 1);
                    let text = format!("Σ_{{{}}} {}", list(over, uses), term.write(names, uses));
                    over.iter().for_each(|&variable| uses[variable] -= 1);
                    if place + 1 < factors.len() { format!("[{text}]") } else { text }
                }
            };
            if factors.is_empty() {
                "1".to_owned()
            } else {
                ordered.enumerate().map(text).join(" ")
            }
        };
        match self.below.is_empty() {
            true => product(&self.above),
            false => format!("[{}] / [{}]", product(&self.above), product(&self.below)),
        }
    }
}
