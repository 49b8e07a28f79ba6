//! The choice of a search and its statistics, and one run of it on complete columns.

use std::str::FromStr;

use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IntoDeserializer},
};

use super::{
    Constraints, Local, Testing, fci, ges, lagged, lingam, order_search, pc,
    redundancy::{self, Repeat},
};
use crate::{
    Error, Pattern, Result,
    error::refuse,
    statistics::{
        BDeu, ChiSquare, Counts, Gaussian, Independence, Interventional, Kernel, Mixed, Moments,
        Score,
    },
    table::Column,
};

/// How many rows the prior of the BDeu score is worth.
const PRIOR_ROWS: f64 = 4.0;

/// A search for a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    /// A score search over orders of the variables.
    Order,
    /// Greedy equivalence search.
    Ges,
    /// The order-independent PC algorithm.
    Pc,
    /// Like PC, but allowing hidden common causes.
    Fci,
    /// DirectLiNGAM, for linear models with non-Gaussian noise.
    Lingam,
    /// PCMCI+, for a time series.
    Pcmci,
}

/// What a search learns from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Statistic {
    /// Fisher's z test, or the linear Gaussian BIC. Categories count as their codes.
    Gaussian,
    /// The chi-square test, or the BDeu score.
    Discrete,
    /// The G test.
    GTest,
    /// The degenerate Gaussian test or score.
    Mixed,
    /// The randomised conditional correlation test.
    Kernel,
}

/// The variant that serde calls `name`, in any case.
fn named<T: DeserializeOwned>(name: &str) -> Result<T> {
    T::deserialize(name.to_lowercase().into_deserializer()).map_err(
        |cause: serde::de::value::Error| Error::new(cause.to_string().replace("variant", "name")),
    )
}

impl FromStr for Algorithm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        named(name)
    }
}

impl FromStr for Statistic {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        named(name)
    }
}

/// A search with all its settings.
#[derive(Clone, Copy, Debug)]
pub(super) struct Method {
    pub(super) algorithm: Algorithm,
    pub(super) statistic: Statistic,
    pub(super) testing: Testing,
    /// What an edge costs, in logarithms of the rows.
    pub(super) penalty: Option<f64>,
    pub(super) effort: f64,
    pub(super) lags: usize,
    pub(super) seed: u64,
}

/// A statistic, computed.
pub(super) enum Summary {
    Gaussian(Moments, Gaussian),
    Counts(Counts),
    Mixed(Mixed),
    Kernel(Kernel),
}

/// What one search has found.
pub(super) struct Outcome {
    pub(super) pattern: Pattern,
    /// The cause, the effect and the weight of each edge, if the search gives them.
    pub(super) weights: Vec<(usize, usize, f64)>,
    pub(super) unfinished: usize,
}

impl Summary {
    pub(super) fn repeats(&self, columns: &[Column]) -> Vec<Repeat> {
        match self {
            Self::Gaussian(_, own) => redundancy::collinear(
                &own.correlations,
                &(0..columns.len()).map(|place| place..place + 1).collect::<Vec<_>>(),
            ),
            Self::Counts(_) => redundancy::relabelled(columns),
            Self::Mixed(own) => redundancy::collinear(&own.exact, &own.blocks),
            Self::Kernel(_) => Self::Mixed(Mixed::new(columns, 0.0)).repeats(columns),
        }
    }
}

impl Method {
    pub(super) fn is_scored(self) -> bool {
        matches!(self.algorithm, Algorithm::Order | Algorithm::Ges | Algorithm::Lingam)
    }

    /// For the user to read.
    pub(super) fn describe(self, rows: usize, variables: usize) -> String {
        let search = ["a search over orders", "GES", "PC", "FCI", "DirectLiNGAM", "PCMCI+"]
            [self.algorithm as usize];
        let scores =
            ["the linear Gaussian BIC", "the BDeu score", "", "the degenerate Gaussian BIC", ""];
        let tests = [
            "Fisher's z test",
            "the chi-square test",
            "the G test",
            "the degenerate Gaussian test",
            "the randomised conditional correlation test",
        ];
        match self.is_scored() {
            true => format!(
                "{search}, with {} and a penalty of {:.2}",
                scores[self.statistic as usize],
                self.price(rows, variables) / (rows as f64).ln()
            ),
            false => format!(
                "{search}, with {} at alpha {}",
                tests[self.statistic as usize], self.testing.alpha
            ),
        }
    }

    /// What an edge costs. By default that grows with the variables, as the chances of a false one do
    /// (the extended BIC of Foygel and Drton).
    fn price(self, rows: usize, variables: usize) -> f64 {
        let (sample, rivals) = ((rows as f64).ln(), (variables as f64).ln());
        match (self.penalty, self.statistic) {
            (Some(penalty), _) => penalty * sample,
            (None, Statistic::Discrete) => 2.0 * rivals,
            (None, _) => sample + sample.max(3.0 * rivals),
        }
    }

    pub(super) fn summarise(self, columns: &[Column]) -> Result<Summary> {
        let price = self.price(columns[0].rows(), columns.len());
        Ok(match self.statistic {
            Statistic::Gaussian => {
                let mut moments = Moments::new(columns.len());
                moments.add(&columns.iter().map(Column::numbers).collect::<Vec<_>>());
                if (0..columns.len()).any(|own| !moments.covariance(own, own).is_finite()) {
                    return refuse("some values are too large to be squared; rescale them");
                }
                let gaussian = Gaussian::new(moments.correlations(), price);
                Summary::Gaussian(moments, gaussian)
            }
            Statistic::Discrete | Statistic::GTest => {
                let (codes, levels): (Vec<&[u8]>, _) =
                    columns.iter().filter_map(Column::levels).unzip();
                let mut counts = Counts::new(levels);
                counts.add(&codes);
                Summary::Counts(counts)
            }
            Statistic::Mixed => Summary::Mixed(Mixed::new(columns, price)),
            Statistic::Kernel => Summary::Kernel(Kernel::new(columns)),
        })
    }

    fn test(self, summary: Summary) -> Box<dyn Independence> {
        match summary {
            Summary::Gaussian(_, test) => Box::new(test),
            Summary::Counts(counts) => Box::new(ChiSquare {
                counts,
                is_likelihood_ratio: self.statistic == Statistic::GTest,
            }),
            Summary::Mixed(test) => Box::new(test),
            Summary::Kernel(test) => Box::new(test),
        }
    }

    fn score(self, summary: Summary, columns: &[Column]) -> Result<Box<dyn Score>> {
        Ok(match summary {
            Summary::Gaussian(_, score) => Box::new(score),
            Summary::Counts(counts) => Box::new(BDeu {
                counts,
                prior_rows: PRIOR_ROWS,
                penalty: self.price(columns[0].rows(), columns.len()),
            }),
            Summary::Mixed(score) => Box::new(score),
            Summary::Kernel(_) => return refuse("the kernel test has no score"),
        })
    }

    /// Searches the `columns` of a site, which may lack some of their causes.
    pub(super) fn local(self, columns: &[Column], summary: Summary) -> Result<Local> {
        let free = Constraints::none(columns.len());
        let search = || {
            Ok(order_search(
                &*self.score(self.summarise(columns)?, columns)?,
                &free,
                self.effort,
                self.seed,
            ))
        };
        let best = self.is_scored().then(search).transpose()?;
        Ok(Local::new(&*self.test(summary), self.testing, best.as_ref()))
    }

    /// Searches `columns`, whose `summary` this is. `regimes` has the rows to use for the variables with
    /// each number from 1 in the constraints' regimes.
    pub(super) fn run(
        self,
        columns: &[Column],
        summary: Summary,
        constraints: &Constraints,
        regimes: &[Vec<usize>],
    ) -> Result<Outcome> {
        let mut weights = Vec::new();
        let (pattern, unfinished) = match (self.algorithm, summary) {
            (Algorithm::Lingam, Summary::Gaussian(moments, score)) => {
                let (dag, spread) =
                    (lingam(columns, &moments, &score, constraints), |node: usize| {
                        moments.covariance(node, node).sqrt()
                    });
                for node in 0..dag.nodes() {
                    let own = dag
                        .parents(node)
                        .iter()
                        .zip(score.correlations.weights(node, dag.parents(node)));
                    weights.extend(own.map(|(&parent, weight)| {
                        (parent, node, weight * spread(node) / spread(parent))
                    }));
                }
                (dag.class_with(|_, _| true), 0)
            }
            (Algorithm::Pc | Algorithm::Fci | Algorithm::Pcmci, summary) => {
                let test = self.test(summary);
                let found = match self.algorithm {
                    Algorithm::Pc => pc(&*test, self.testing, constraints),
                    Algorithm::Fci => fci(&*test, self.testing, constraints),
                    _ => lagged::pcmci(&*test, self.lags, self.testing, constraints),
                };
                (found.pattern, found.unfinished)
            }
            (_, summary) => {
                let mut scores = vec![self.score(summary, columns)?];
                for rows in regimes {
                    let columns: Vec<Column> =
                        columns.iter().map(|column| column.select(rows.iter().copied())).collect();
                    scores.push(self.score(self.summarise(&columns)?, &columns)?);
                }
                let score = Interventional { scores, of_node: constraints.regimes.clone() };
                let class =
                    |dag: crate::Diagram| dag.class_with(|from, to| constraints.fixes(from, to));
                (
                    if self.algorithm == Algorithm::Ges {
                        ges(&score, constraints)
                    } else {
                        class(order_search(&score, constraints, self.effort, self.seed))
                    },
                    0,
                )
            }
        };
        Ok(Outcome { pattern, weights, unfinished })
    }
}
