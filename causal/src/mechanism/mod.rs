//! How one quantity depends on others, learned from rows: which are its causes, and by what rule.
//!
//! A [`Mechanism`] is a tree. Each leaf has a linear formula and the noise that was seen around it, or,
//! for categories, their frequencies. So it can be a table, a line, or lines that a switch chooses from.
//! The caller offers only quantities that come earlier in time, so no direction has to be found.

mod cuts;
mod growth;
mod interaction;
mod regression;
mod search;
mod series;
mod shift;

pub use growth::Detail;
pub use search::{bears_on, purge, search};
use serde::{Deserialize, Serialize};
pub use series::Series;
pub use shift::Verdict;

/// The most causes of one mechanism.
pub const MAX_CAUSES: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Test {
    Is(f32),
    AtMost(f32),
    /// It is in the same category as the cause at this place.
    Matches(usize),
}

impl Test {
    fn holds(self, place: usize, cause: &impl Fn(usize) -> f32) -> bool {
        match self {
            Self::Is(level) => cause(place) == level,
            Self::AtMost(limit) => cause(place) <= limit,
            Self::Matches(other) => cause(place) == cause(other),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Leaf {
    intercept: f32,
    /// By the place among the causes.
    slopes: Vec<(usize, f32)>,
    /// What is added to the formula, in ascending order, each with how often.
    noise: Vec<(f32, u32)>,
}

impl Leaf {
    fn formula(&self, cause: &impl Fn(usize) -> f32) -> f32 {
        self.slopes.iter().fold(self.intercept, |sum, &(place, slope)| sum + slope * cause(place))
    }

    fn count(&self, is_counted: impl Fn(f32) -> bool) -> f32 {
        self.noise.iter().filter(|own| is_counted(own.0)).map(|own| own.1).sum::<u32>() as f32
    }

    fn mean_noise(&self) -> f32 {
        let sum: f32 = self.noise.iter().map(|&(value, count)| value * count as f32).sum();
        sum / self.count(|_| true)
    }

    /// The noise that has the share `rank` of the rest below it.
    fn quantile(&self, rank: f32) -> f32 {
        let mut left = rank * self.count(|_| true);
        let found = self.noise.iter().find(|own| {
            left -= own.1 as f32;
            left < 0.0
        });
        found.or(self.noise.last()).map_or(0.0, |own| own.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Node {
    /// The next node if the test holds, and the one at `otherwise` if not.
    Split {
        cause: usize,
        test: Test,
        otherwise: usize,
    },
    Leaf(Leaf),
}

/// The rule by which some causes set a quantity. Its methods read those causes by their places.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mechanism {
    nodes: Vec<Node>,
    /// The log probability of its rows, less what its splits and terms cost.
    score: f64,
    /// Differences up to this are rounding.
    tolerance: f32,
    is_categorical: bool,
}

impl Mechanism {
    /// The mechanism of `effect` with these `causes`, fitted to `rows`, which may repeat.
    pub fn fit(effect: &Series<'_>, causes: &[&Series<'_>], rows: &[u32], detail: Detail) -> Self {
        growth::grow(effect, causes, rows, detail)
    }

    fn leaf(&self, cause: &impl Fn(usize) -> f32) -> (usize, &Leaf) {
        let mut at = 0;
        loop {
            match &self.nodes[at] {
                Node::Leaf(leaf) => return (at, leaf),
                Node::Split { cause: place, test, .. } if test.holds(*place, cause) => at += 1,
                Node::Split { otherwise, .. } => at = *otherwise,
            }
        }
    }

    fn uses(&self, place: usize) -> bool {
        self.nodes.iter().any(|node| match node {
            Node::Split { cause, test, .. } => *cause == place || *test == Test::Matches(place),
            Node::Leaf(leaf) => leaf.slopes.iter().any(|term| term.0 == place),
        })
    }

    /// Numbers its causes by their places among the `used` ones.
    fn renumber(&mut self, used: &[usize]) {
        let renumber = |place: &mut usize| *place = used.partition_point(|other| other < place);
        for node in &mut self.nodes {
            match node {
                Node::Split { cause, test: Test::Matches(other), .. } => {
                    [cause, other].into_iter().for_each(renumber)
                }
                Node::Split { cause, .. } => renumber(cause),
                Node::Leaf(leaf) => leaf.slopes.iter_mut().for_each(|term| renumber(&mut term.0)),
            }
        }
    }

    /// Whether its causes leave nothing to chance.
    pub fn is_exact(&self) -> bool {
        self.nodes.iter().all(|node| match node {
            Node::Leaf(Leaf { noise, .. }) => {
                noise[noise.len() - 1].0 - noise[0].0 <= self.tolerance
            }
            Node::Split { .. } => true,
        })
    }

    /// The slope in the cause at `place`, if the mechanism is one straight line.
    pub fn slope(&self, place: usize) -> Option<f32> {
        let [Node::Leaf(leaf)] = &self.nodes[..] else { return None };
        leaf.slopes.iter().find(|term| term.0 == place).map(|term| term.1)
    }

    /// The mean effect, given each `cause`. A category counts as its number.
    pub fn expected(&self, cause: impl Fn(usize) -> f32) -> f32 {
        let (_, leaf) = self.leaf(&cause);
        leaf.formula(&cause) + leaf.mean_noise()
    }

    /// The effect in each row, less its expected value. A category counts as its number.
    pub fn errors(&self, effect: &Series<'_>, causes: &[&Series<'_>]) -> Vec<f32> {
        let mean = |node: &Node| if let Node::Leaf(leaf) = node { leaf.mean_noise() } else { 0.0 };
        let means: Vec<f32> = self.nodes.iter().map(mean).collect();
        let error = |row: usize| {
            let cause = |place: usize| causes[place].values[row];
            let (at, leaf) = self.leaf(&cause);
            effect.values[row] - leaf.formula(&cause) - means[at]
        };
        (0..effect.values.len()).map(error).collect()
    }

    /// What the effect would have been with the `imagined` causes, given that it was `outcome` with the
    /// `actual` ones. Its noise keeps its rank, and the uniform `draw` breaks ties.
    pub fn counterfactual(
        &self,
        actual: impl Fn(usize) -> f32,
        outcome: f32,
        imagined: impl Fn(usize) -> f32,
        draw: f32,
    ) -> f32 {
        let ((from, old), (to, new)) = (self.leaf(&actual), self.leaf(&imagined));
        let noise = outcome - old.formula(&actual);
        if from == to {
            return new.formula(&imagined) + noise;
        }
        let distance = |value: f32| (value - noise).abs();
        let nearest = old.noise.iter().map(|own| distance(own.0)).fold(f32::MAX, f32::min);
        let is_alike = |value: f32| distance(value) <= nearest + self.tolerance;
        let below = old.count(|value| value < noise && !is_alike(value));
        let rank = (below + draw * old.count(is_alike)) / old.count(|_| true);
        new.formula(&imagined) + new.quantile(rank)
    }
}
