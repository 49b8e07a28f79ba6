//! What a policy's outputs stand for, and how actions are drawn from them.

use std::ops::Range;

use fearless_simd::{dispatch, f32x16, prelude::*};
use macm_envs::{ActionSpace, Error, Result, Stream};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::{
    contract::pick,
    kernels::{Lane, exp, level, log_softmax, tanh},
};

pub(super) enum Distribution {
    /// Independent choices, each with these logits.
    Choices(Vec<Range<usize>>),
    /// Independent normal coordinates, each with the centre and the half width of its bounds, in which
    /// its mean and its standard deviation are measured. The means are the first outputs.
    Gaussian(Vec<(f32, f32)>),
}

/// ln σ and its slope for an output. σ starts at 0.54, and stays between 0.011 and 1.6.
#[inline(always)]
pub(super) fn log_deviation<S: Simd>(simd: S, output: f32x16<S>) -> (f32x16<S>, f32x16<S>) {
    let squashed = tanh(simd, output.mul_add(0.4, 0.62));
    (squashed.mul_add(2.5, -2.0), (-squashed).mul_add(squashed, 1.0))
}

impl Distribution {
    pub(super) fn of(action: &ActionSpace) -> Result<Self> {
        match action {
            ActionSpace::Subset { .. } => Err(Error::setting("algorithm", "cannot choose subsets")),
            ActionSpace::Continuous(bounds) => {
                Ok(Self::Gaussian(bounds.iter().copied().map(ActionSpace::span).collect()))
            }
            _ => Ok(Self::Choices(action.parts().collect())),
        }
    }

    /// Turns the `outputs` of 16 rows into their `odds`.
    pub(super) fn odds(&self, outputs: &mut [Lane], masks: &[Lane], odds: &mut [Lane]) {
        dispatch!(level(), simd => match self {
            Self::Choices(parts) => for part in parts {
                let masks = masks.get(part.clone()).unwrap_or_default();
                log_softmax(simd, &mut outputs[part.clone()], masks, &mut odds[part.clone()]);
            },
            Self::Gaussian(spans) => for (at, &(centre, half)) in spans.iter().enumerate() {
                let (log, _) = log_deviation(simd, outputs[spans.len() + at].load(simd));
                odds[at].store(outputs[at].load(simd).mul_add(half, centre));
                odds[spans.len() + at].store(exp(simd, log) * half);
            },
        });
    }

    /// Draws an action with these `odds`, or takes the likeliest if there is no `stream`.
    #[inline]
    pub(super) fn draw(&self, odds: &[f32], mut stream: Option<Stream>, action: &mut [f32]) {
        match self {
            Self::Choices(parts) => {
                for (number, part) in action.iter_mut().zip(parts) {
                    *number = pick(stream.as_mut(), &odds[part.clone()]) as f32;
                }
            }
            Self::Gaussian(spans) => {
                for (number, (mean, deviation)) in
                    action.iter_mut().zip(odds.iter().zip(&odds[spans.len()..]))
                {
                    *number = mean
                        + deviation * stream.as_mut().map_or(0.0, |own| own.sample(StandardNormal));
                }
            }
        }
    }

    /// Writes `action` in the units of the outputs, and returns its log-likelihood, up to a constant.
    #[inline]
    pub(super) fn note(&self, odds: &[f32], action: &[f32], noted: &mut [f32]) -> f32 {
        let mut sum = 0.0;
        for (at, (&number, noted)) in action.iter().zip(noted).enumerate() {
            let log;
            (*noted, log) = match self {
                Self::Choices(parts) => (number, odds[parts[at].start + number as usize].ln()),
                Self::Gaussian(spans) => {
                    let ((centre, half), deviation) = (spans[at], odds[spans.len() + at]);
                    let departure = (number - odds[at]) / deviation;
                    (
                        (number - centre) / half,
                        -0.5 * departure * departure - (deviation / half).ln(),
                    )
                }
            };
            sum += log;
        }
        sum
    }
}
