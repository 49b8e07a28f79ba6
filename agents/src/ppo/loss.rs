//! PPO's loss and its derivatives, for 16 samples at a time.
//!
//! L = −min(ρ·A, clip(ρ)·A) − entropy·H + barrier·B + value_weight·½·max((V − G)², (clip(V) − G)²),
//!
//! where ρ is the ratio of the action's new probability to its old one, G the critic's target, and
//! B the mean of −ln π over the allowed actions. The pull of H vanishes as a policy becomes certain.
//! That of B does not, so a policy that was certain too early can recover, and goes on testing.
//! For continuous actions B is ½·Σμ², which brings a mean back from beyond the bounds.

use std::ops::Range;

use fearless_simd::{f32x16, prelude::*};

use super::distribution::log_deviation;
use crate::kernels::{Lane, exp, log_softmax};

/// The numbers that a sample has besides its features, masks and action.
pub(super) mod field {
    pub const OLD_LOG_PROBABILITY: usize = 0;
    pub const CREDIT: usize = 1;
    pub const OLD_VALUE: usize = 2;
    pub const TARGET: usize = 3;
    /// 1, so that places without a sample can be told by their 0.
    pub const PRESENT: usize = 4;
    /// The weight of B.
    pub const BARRIER: usize = 5;
    pub const COUNT: usize = 6;
}

/// 16 samples, with a lane for each of their numbers.
#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    pub(super) masks: &'a [Lane],
    pub(super) actions: &'a [Lane],
    pub(super) fields: &'a [Lane; field::COUNT],
}

/// The sums that the loss keeps, by their names in `progress.csv`.
pub(super) const MEASURES: [&str; 5] =
    ["policy_loss", "entropy", "approx_kl", "clip_fraction", "value_loss"];

/// A lane for each of [`MEASURES`].
pub(super) type Sums = [Lane; MEASURES.len()];

/// The constants of one minibatch.
#[derive(Clone, Copy)]
pub(super) struct Loss {
    pub(super) clip: f32,
    pub(super) value_clip: f32,
    pub(super) value_weight: f32,
    pub(super) entropy: f32,
    /// A is (credit − mean)·factor.
    pub(super) credit_mean: f32,
    pub(super) credit_factor: f32,
    /// One over the number of samples.
    pub(super) share: f32,
}

#[inline(always)]
fn record<S: Simd>(simd: S, sum: &mut Lane, term: f32x16<S>, fields: &[Lane; field::COUNT]) {
    sum.store(term.mul_add(fields[field::PRESENT].load(simd), sum.load(simd)));
}

impl Loss {
    /// The weight of the gradient of ln π in the gain, for actions whose ln π is now `chosen`.
    #[inline(always)]
    fn pull<S: Simd>(
        self,
        simd: S,
        fields: &[Lane; field::COUNT],
        chosen: f32x16<S>,
        sums: &mut Sums,
    ) -> f32x16<S> {
        let (zero, one) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 1.0));
        let log_ratio = chosen - fields[field::OLD_LOG_PROBABILITY].load(simd);
        let ratio = exp(simd, log_ratio);
        let advantage = (fields[field::CREDIT].load(simd) - self.credit_mean) * self.credit_factor;
        let gain = ratio * advantage;
        let clipped_gain = ratio.max(1.0 - self.clip).min(1.0 + self.clip) * advantage;
        let is_clipped = (ratio - 1.0).abs().simd_gt(self.clip);
        record(simd, &mut sums[0], -gain.min(clipped_gain), fields);
        record(simd, &mut sums[2], ratio - 1.0 - log_ratio, fields);
        record(simd, &mut sums[3], is_clipped.select(one, zero), fields);
        gain.simd_le(clipped_gain).select(gain, zero)
    }

    /// Replaces the `logits` of all `parts` of an action by the derivatives with respect to them.
    #[inline(always)]
    pub(super) fn choices<S: Simd>(
        self,
        simd: S,
        parts: &[Range<usize>],
        Group { masks, actions, fields }: Group<'_>,
        logits: &mut [Lane],
        probabilities: &mut [Lane],
        sums: &mut Sums,
    ) {
        let (zero, one) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 1.0));
        let mut chosen = zero;
        for (part, action) in parts.iter().zip(actions) {
            let (logits, masks) = (&mut logits[part.clone()], masks.get(part.clone()));
            log_softmax(simd, logits, masks.unwrap_or_default(), &mut probabilities[part.clone()]);
            for (choice, log) in logits.iter().enumerate() {
                chosen += action.load(simd).simd_eq(choice as f32).select(log.load(simd), zero);
            }
        }
        let pull = self.pull(simd, fields, chosen, sums);
        for (part, action) in parts.iter().zip(actions) {
            let (logs, probabilities) = (&mut logits[part.clone()], &probabilities[part.clone()]);
            let (mut entropy, mut allowed) = (zero, zero);
            for (log, probability) in logs.iter().zip(probabilities) {
                entropy -= probability.load(simd) * log.load(simd);
                allowed += probability.load(simd).simd_gt(0.0).select(one, zero);
            }
            let even = one / allowed;
            for (choice, (log, probability)) in logs.iter_mut().zip(probabilities).enumerate() {
                let probability = probability.load(simd);
                let taken = action.load(simd).simd_eq(choice as f32).select(one, zero);
                let excess = probability - probability.simd_gt(0.0).select(even, zero);
                let spreading = probability * (log.load(simd) + entropy) * self.entropy
                    + excess * fields[field::BARRIER].load(simd);
                log.store(pull.mul_add(probability - taken, spreading) * self.share);
            }
            record(simd, &mut sums[1], entropy, fields);
        }
    }

    /// The same for the `outputs` of normal distributions.
    #[inline(always)]
    pub(super) fn gaussian<S: Simd>(
        self,
        simd: S,
        Group { masks, actions, fields }: Group<'_>,
        outputs: &mut [Lane],
        sums: &mut Sums,
    ) {
        const ENTROPY_AT_ONE: f32 = 1.418_938_5;
        let (means, spreads) = outputs.split_at_mut(actions.len());
        let mut chosen = f32x16::splat(simd, 0.0);
        for ((mean, spread), action) in means.iter().zip(&*spreads).zip(actions) {
            let (log, _) = log_deviation(simd, spread.load(simd));
            let departure = (action.load(simd) - mean.load(simd)) * exp(simd, -log);
            chosen -= (departure * 0.5).mul_add(departure, log);
            record(simd, &mut sums[1], log + ENTROPY_AT_ONE, fields);
        }
        let pull = self.pull(simd, fields, chosen, sums);
        let share = masks.first().unwrap_or(&Lane([1.0; 16])).load(simd) * self.share;
        for ((mean, spread), action) in means.iter_mut().zip(spreads).zip(actions) {
            let (log, slope) = log_deviation(simd, spread.load(simd));
            let precision = exp(simd, -log);
            let departure = (action.load(simd) - mean.load(simd)) * precision;
            let barrier = fields[field::BARRIER].load(simd) * mean.load(simd);
            mean.store((barrier - pull * departure * precision) * share);
            spread.store(
                (pull * (-departure).mul_add(departure, 1.0) - self.entropy) * slope * share,
            );
        }
    }

    /// Replaces `values` by the derivatives with respect to them.
    #[inline(always)]
    pub(super) fn value<S: Simd>(
        self,
        simd: S,
        fields: &[Lane; field::COUNT],
        values: &mut Lane,
        sums: &mut Sums,
    ) {
        let (old, target) = (fields[field::OLD_VALUE].load(simd), fields[field::TARGET].load(simd));
        let value = values.load(simd);
        let near = value.max(old - self.value_clip).min(old + self.value_clip);
        let (error, near_error) = (value - target, near - target);
        let slope = error.abs().simd_ge(near_error.abs()).select(error, f32x16::splat(simd, 0.0));
        values.store(slope * (self.value_weight * self.share));
        record(simd, &mut sums[4], (error * error).max(near_error * near_error) * 0.5, fields);
    }
}
