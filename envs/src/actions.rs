//! The kinds of action.

use std::ops::Range;

use crate::Stream;

/// What an agent can do in one step. Actions are stored as real numbers.
#[derive(Clone, Debug, PartialEq)]
pub enum ActionSpace {
    /// One of so many choices, as its index.
    Discrete(usize),
    /// Several such choices at once.
    MultiDiscrete(Vec<usize>),
    /// A point of a box, with the lower and upper bound of each coordinate. Either may be infinite.
    Continuous(Vec<(f32, f32)>),
    /// A set of items, as one 0 or 1 per item.
    Subset {
        /// How many items there are.
        items: usize,
        /// The size of the largest set allowed.
        at_most: usize,
    },
}

impl ActionSpace {
    /// How many numbers make one action.
    pub fn width(&self) -> usize {
        match self {
            Self::Discrete(_) => 1,
            Self::MultiDiscrete(counts) => counts.len(),
            Self::Continuous(bounds) => bounds.len(),
            Self::Subset { items, .. } => *items,
        }
    }

    /// How many choices or items a mask covers.
    pub fn choices(&self) -> usize {
        match self {
            Self::Discrete(count) | Self::Subset { items: count, .. } => *count,
            Self::MultiDiscrete(counts) => counts.iter().sum(),
            Self::Continuous(_) => 0,
        }
    }

    /// The places of each discrete part's choices among all [`choices`](Self::choices).
    pub fn parts(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        let counts = match self {
            Self::Discrete(count) => std::slice::from_ref(count),
            Self::MultiDiscrete(counts) => counts,
            Self::Continuous(_) | Self::Subset { .. } => &[],
        };
        counts.iter().scan(0, |next, count| Some(std::mem::replace(next, *next + count)..*next))
    }

    /// How many numbers give a policy's odds: the probability of each choice, or the mean of each coordinate
    /// and then its standard deviation.
    pub fn odds_width(&self) -> usize {
        if let Self::Continuous(bounds) = self { 2 * bounds.len() } else { self.choices() }
    }

    /// The centre and the half width of a coordinate's bounds. An open side counts as 2 from the other.
    pub fn span((low, high): (f32, f32)) -> (f32, f32) {
        match (low.is_finite(), high.is_finite()) {
            (true, true) => (low.midpoint(high), if low < high { (high - low) / 2.0 } else { 1.0 }),
            (true, false) => (low + 1.0, 1.0),
            (false, true) => (high - 1.0, 1.0),
            (false, false) => (0.0, 1.0),
        }
    }

    /// The nearest number to `value` that an action can have in this `place`.
    pub fn clamp(&self, place: usize, value: f32) -> f32 {
        let Self::Continuous(bounds) = self else { return value };
        value.max(bounds[place].0).min(bounds[place].1)
    }

    /// Draws an action at random. An empty `mask` allows everything.
    pub fn sample(&self, mask: &[f32], stream: &mut Stream, action: &mut [f32]) {
        let among = |part: Range<usize>| part.filter(|&index| mask.get(index) != Some(&0.0));
        let allowed = || among(0..self.choices());
        match self {
            Self::Discrete(_) | Self::MultiDiscrete(_) => {
                for (value, part) in action.iter_mut().zip(self.parts()) {
                    let drawn = stream.below(among(part.clone()).count());
                    *value =
                        among(part.clone()).nth(drawn).map_or(0, |own| own - part.start) as f32;
                }
            }
            Self::Continuous(bounds) => {
                for (place, (value, &bounds)) in action.iter_mut().zip(bounds).enumerate() {
                    let (centre, half) = Self::span(bounds);
                    *value = self.clamp(place, centre + half * (2.0 * stream.uniform() - 1.0));
                }
            }
            Self::Subset { at_most, .. } => {
                action.fill(0.0);
                for _ in 0..stream.below(at_most + 1) {
                    if let Some(item) = allowed().nth(stream.below(allowed().count())) {
                        action[item] = 1.0;
                    }
                }
            }
        }
    }
}
