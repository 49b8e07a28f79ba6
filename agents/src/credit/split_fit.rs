//! Fits the [`Split`] of a team reward to the equations and gradients of many rollouts.

use macm_envs::codec;
use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use super::{
    Equations, Gradients, Split, Splitting,
    remainder::{priors, scatter_terms, solve},
};

/// What is kept of the evidence at each look, so that the split follows a reward that changes. Departures
/// need far more data, and are kept longer.
const SHARED_MEMORY: f64 = 0.95;
const DEPARTURE_MEMORY: f64 = 0.995;
/// The least share of each feature's information that is added to it, as sums are in single precision.
const LEAST_RIDGE: f64 = 1e-5;
/// If the shared function explains this share of the reward's variance, nothing is left for departures.
const ALL_EXPLAINED: f64 = 0.99;
/// Departures are refitted all at once, as if agents were independent, and can overshoot where they are not.
/// They are halved whenever they leave this much more over than the shared function does alone.
const OVERSHOOT: f64 = 1.05;

/// The evidence about one pool's departures.
#[derive(Serialize, Deserialize)]
struct Departures {
    /// A member's sums of products of its features, taken to be the pool's over its size.
    #[serde(with = "codec::buffer")]
    gram: Vec<f64>,
    /// Member by member, each feature's sum with what the others' parts leave over.
    #[serde(with = "codec::buffer")]
    sums: Vec<f64>,
    /// The variance of such a sum by chance.
    variances: Vec<f64>,
}

/// All that is known about the split.
#[derive(Serialize, Deserialize)]
pub struct SplitFit {
    #[serde(with = "codec::buffer")]
    products: Vec<f64>,
    rows: f64,
    pools: Vec<Departures>,
    split: Split,
    /// The share of the reward's variance that the shared function explains.
    explained: f64,
    /// Within a look: its own sums of products, and rows.
    #[serde(skip)]
    latest: (Vec<f64>, f64),
}

impl SplitFit {
    /// Before any data, everything is left over.
    pub fn new(splitting: &Splitting) -> Self {
        let (width, zeros) = (splitting.width(), |count: usize| vec![0.0; count]);
        let pools = splitting.pools.iter().map(|pool| {
            let width = pool.features.len();
            Departures {
                gram: zeros(width * width),
                sums: zeros(width * pool.members.len()),
                variances: zeros(width),
            }
        });
        Self {
            products: zeros((width + 1).pow(2)),
            rows: 0.0,
            pools: pools.collect(),
            split: Split {
                shared: vec![0.0; width],
                departures: vec![Vec::new(); splitting.agents()],
            },
            explained: 0.0,
            latest: Default::default(),
        }
    }

    /// The present function.
    pub fn split(&self) -> &Split {
        &self.split
    }

    /// The share of the reward's variance that the shared function explains.
    pub fn explained(&self) -> f64 {
        self.explained
    }

    /// Refits the shared function with one rollout's `equations`, in the order of their replicas.
    pub fn observe(&mut self, equations: &[Equations]) {
        if equations.is_empty() {
            return;
        }
        self.latest =
            (vec![0.0; self.products.len()], equations.iter().map(|own| own.rows as f64).sum());
        for own in equations {
            self.latest
                .0
                .iter_mut()
                .zip(&own.products)
                .for_each(|(sum, &own)| *sum += f64::from(own));
        }
        self.products
            .iter_mut()
            .zip(&self.latest.0)
            .for_each(|(sum, new)| *sum = SHARED_MEMORY * *sum + new);
        self.rows = SHARED_MEMORY * self.rows + self.latest.1;

        let width = self.split.shared.len();
        let at = |row: usize, column: usize| self.products[row * (width + 1) + column];
        // This ridge is the prior that any one feature might explain all of the reward.
        let ridge = 1.0 + LEAST_RIDGE.max(self.rows.recip());
        let gram = DMatrix::from_fn(width, width, |row, column| {
            if row == column { ridge * at(row, row) + 1e-3 } else { at(row, column) }
        });
        let sums = DVector::from_fn(width, |row, _| at(row, width));
        if let Some(weights) = gram.cholesky().map(|factor| factor.solve(&sums)) {
            self.explained = weights.dot(&sums) / at(width, width).max(f64::MIN_POSITIVE);
            self.split.shared = weights.iter().map(|&weight| weight as f32).collect();
        }
    }

    /// The sum of the squares that the shared function leaves over in the latest look.
    fn left_by_shared(&self) -> f64 {
        let weights = self.split.shared.iter().map(|&weight| -f64::from(weight)).chain([1.0]);
        let weights = DVector::from_iterator(self.split.shared.len() + 1, weights);
        weights.dot(
            &(DMatrix::from_column_slice(weights.len(), weights.len(), &self.latest.0) * &weights),
        )
    }

    /// Refits the departures with the same rollout's `gradients`.
    pub fn depart(&mut self, splitting: &Splitting, gradients: &[Gradients]) {
        if gradients.is_empty() {
            return;
        }
        let noise = gradients.iter().map(|own| f64::from(own.variance)).sum::<f64>()
            / gradients.len() as f64;
        let is_needless = self.explained >= ALL_EXPLAINED;
        if is_needless || noise * self.latest.1 > OVERSHOOT * self.left_by_shared() {
            let kept = if is_needless { 0.0 } else { 0.5 };
            self.pools.iter_mut().flat_map(|own| &mut own.sums).for_each(|sum| *sum *= kept);
            for own in &mut self.split.departures {
                own.retain(|_| !is_needless);
                own.iter_mut().for_each(|weight| *weight *= kept as f32);
            }
            return;
        }
        let (stride, mut first) = (splitting.width() + 1, 0);
        for (pool, known) in splitting.pools.iter().zip(&mut self.pools) {
            let (width, start) = (pool.features.len(), pool.features.start);
            let gram = DMatrix::from_fn(width, width, |row, column| {
                self.latest.0[(start + row) * stride + start + column] / pool.members.len() as f64
            });
            known
                .gram
                .iter_mut()
                .zip(&gram)
                .for_each(|(sum, new)| *sum = DEPARTURE_MEMORY * *sum + new);
            for (sum, new) in known.variances.iter_mut().zip(&gram.diagonal()) {
                *sum = DEPARTURE_MEMORY.powi(2) * *sum + noise * new;
            }
            let mut scatter = vec![0.0; 3 * width];
            for (&agent, sums) in pool.members.iter().zip(known.sums.chunks_mut(width.max(1))) {
                for (feature, sum) in sums.iter_mut().enumerate() {
                    let new: f64 =
                        gradients.iter().map(|own| f64::from(own.sums[first + feature])).sum();
                    let own = self.split.departures[agent]
                        .iter()
                        .zip(gram.column(feature))
                        .map(|(&weight, product)| f64::from(weight) * product)
                        .sum::<f64>();
                    *sum = DEPARTURE_MEMORY * *sum + new + own;
                    let terms = scatter_terms(
                        *sum,
                        known.variances[feature],
                        known.gram[feature * (width + 1)],
                    );
                    scatter[3 * feature..].iter_mut().zip(terms).for_each(|(all, own)| *all += own);
                }
                first += width;
            }
            let priors = priors(&scatter);
            let differ = pool.members.len() > 1 && priors.iter().any(|&prior| prior > 0.0);
            for (&agent, sums) in pool.members.iter().zip(known.sums.chunks(width.max(1))) {
                let weights = differ.then(|| solve(&known.gram, sums, &known.variances, &priors));
                self.split.departures[agent] =
                    weights.iter().flatten().map(|&weight| weight as f32).collect();
            }
        }
    }
}
