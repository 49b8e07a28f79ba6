//! PPO's loss and its derivatives, for 16 samples at a time.
//!
//! L = −min(ρ·A, clip(ρ)·A) − entropy·H + barrier·B + value_weight·½·max((V − G)², (clip(V) − G)²),
//!
//! where ρ is the ratio of the action's new probability to its old one, G the critic's target, and
//! B the mean of −ln π over the allowed actions. The pull of H vanishes as a policy becomes certain.
//! That of B does not, so a policy that was certain too early can recover, and goes on testing.

use fearless_simd::{f32x16, prelude::*};

use crate::kernels::{Lane, exp, log_softmax};

/// The numbers that a sample has besides its features and masks.
pub(super) mod field {
    pub const ACTION: usize = 0;
    pub const OLD_LOG_PROBABILITY: usize = 1;
    pub const CREDIT: usize = 2;
    pub const OLD_VALUE: usize = 3;
    pub const TARGET: usize = 4;
    /// 1, so that places without a sample can be told by their 0.
    pub const PRESENT: usize = 5;
    /// The weight of B.
    pub const BARRIER: usize = 6;
    pub const COUNT: usize = 7;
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
    /// Replaces `logits` by the derivatives with respect to them.
    #[inline(always)]
    pub(super) fn policy<S: Simd>(
        self,
        simd: S,
        fields: &[Lane; field::COUNT],
        masks: &[Lane],
        logits: &mut [Lane],
        probabilities: &mut [Lane],
        sums: &mut Sums,
    ) {
        let (zero, one) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 1.0));
        log_softmax(simd, logits, masks, probabilities);
        let action = fields[field::ACTION].load(simd);
        let (mut chosen, mut entropy, mut allowed) = (zero, zero, zero);
        for (choice, (log, probability)) in logits.iter().zip(&*probabilities).enumerate() {
            chosen = action.simd_eq(choice as f32).select(log.load(simd), chosen);
            entropy -= probability.load(simd) * log.load(simd);
            allowed += probability.load(simd).simd_gt(0.0).select(one, zero);
        }
        let log_ratio = chosen - fields[field::OLD_LOG_PROBABILITY].load(simd);
        let ratio = exp(simd, log_ratio);
        let advantage = (fields[field::CREDIT].load(simd) - self.credit_mean) * self.credit_factor;
        let gain = ratio * advantage;
        let clipped_gain = ratio.max(1.0 - self.clip).min(1.0 + self.clip) * advantage;
        let even = one / allowed;
        let pull = gain.simd_le(clipped_gain).select(gain, zero);
        for (choice, (log, probability)) in logits.iter_mut().zip(&*probabilities).enumerate() {
            let probability = probability.load(simd);
            let taken = action.simd_eq(choice as f32).select(one, zero);
            let excess = probability - probability.simd_gt(0.0).select(even, zero);
            let spreading = probability * (log.load(simd) + entropy) * self.entropy
                + excess * fields[field::BARRIER].load(simd);
            log.store(pull.mul_add(probability - taken, spreading) * self.share);
        }
        record(simd, &mut sums[0], -gain.min(clipped_gain), fields);
        record(simd, &mut sums[1], entropy, fields);
        record(simd, &mut sums[2], ratio - 1.0 - log_ratio, fields);
        record(
            simd,
            &mut sums[3],
            (ratio - 1.0).abs().simd_gt(self.clip).select(one, zero),
            fields,
        );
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
