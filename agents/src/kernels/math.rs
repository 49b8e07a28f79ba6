//! Vector forms of tanh, exp, ln and softmax, accurate to about 1e-6.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::{f32x16, prelude::*, u32x16};

use super::Lane;

/// The polynomial with these coefficients, highest power first.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: f32x16<S>, coefficients: [f32; N]) -> f32x16<S> {
    let mut sum = f32x16::splat(simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// A minimax rational fit on [−7, 7], which stays inside (−1, 1).
#[inline(always)]
pub(crate) fn tanh<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    let x = x.max(-7.0).min(7.0);
    let above = polynomial(simd, x * x, [3.993_674e-6, 2.292_660_8e-3, 0.123_216_9, 1.0]);
    let below = polynomial(simd, x * x, [1.439_351_6e-4, 2.114_981_5e-2, 0.456_543_5, 1.0]);
    x * above / below
}

/// The argument is held within ±50, which keeps products of results clear of slow subnormals.
#[inline(always)]
pub(crate) fn exp<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    // Adding this rounds to a whole number, and leaves that plus 127 in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    let x = x.max(-50.0).min(50.0);
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let rest = (shifted - ROUNDER).mul_add(-LN_2, x);
    let series = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    polynomial(simd, rest, series) * f32x16::from_bits(shifted.to_bits() << 23)
}

/// For arguments of at least √½. With x = 2ᵉ·m, ln m = 2 artanh((m − 1) / (m + 1)).
#[inline(always)]
fn ln<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    let exponent: u32x16<S> = (x.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 23;
    let mantissa = f32x16::from_bits(x.to_bits() - (exponent << 23));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = polynomial(simd, ratio * ratio, [2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
    exponent.cast_signed().to_float::<f32x16<S>>().mul_add(LN_2, ratio * series)
}

/// Turns the logits of 16 rows, one lane per choice, into log-probabilities in place, and writes
/// the probabilities. A choice whose mask is 0 gets probability 0. Empty `masks` allow all.
#[inline(always)]
pub(crate) fn log_softmax<S: Simd>(
    simd: S,
    logits: &mut [Lane],
    masks: &[Lane],
    probabilities: &mut [Lane],
) {
    const FORBIDDEN: f32 = -1e9;
    let zero = f32x16::splat(simd, 0.0);
    for (logit, mask) in logits.iter_mut().zip(masks) {
        let forbidden = mask.load(simd).simd_eq(0.0);
        logit.store(forbidden.select(f32x16::splat(simd, FORBIDDEN), logit.load(simd)));
    }
    let mut largest = logits[0].load(simd);
    for logit in &logits[1..] {
        largest = largest.max(logit.load(simd));
    }
    let mut total = zero;
    for (logit, probability) in logits.iter().zip(probabilities.iter_mut()) {
        let shifted = logit.load(simd) - largest;
        let weight = shifted.simd_lt(FORBIDDEN / 2.0).select(zero, exp(simd, shifted));
        probability.store(weight);
        total += weight;
    }
    let (log_total, share) = (ln(simd, total), f32x16::splat(simd, 1.0) / total);
    for (logit, probability) in logits.iter_mut().zip(probabilities) {
        logit.store(logit.load(simd) - largest - log_total);
        probability.store(probability.load(simd) * share);
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::{super::level, *};

    #[test]
    fn the_functions_match_the_standard_library() {
        dispatch!(level(), simd => for step in -20_000..=20_000 {
            let x = step as f32 / 1000.0;
            let (vector, exact) = (f32x16::splat(simd, x), f64::from(x));
            assert!((f64::from(tanh(simd, vector)[0]) - exact.tanh()).abs() < 3e-6, "tanh {x}");
            assert!(tanh(simd, vector)[0].abs() <= 1.0);
            assert!((f64::from(exp(simd, vector)[0]) / exact.exp() - 1.0).abs() < 1e-6, "exp {x}");
            let large = 1.0 + x * x;
            let error = f64::from(ln(simd, f32x16::splat(simd, large))[0]) - f64::from(large).ln();
            assert!(error.abs() < 1e-6, "ln {large}");
        });
    }

    #[test]
    fn softmax_gives_a_masked_choice_nothing() {
        let mut logits = [1000.0, 1000.0 + 3f32.ln(), 5000.0].map(|logit| Lane([logit; 16]));
        let masks = [1.0, 1.0, 0.0].map(|flag| Lane([flag; 16]));
        let mut probabilities = [Lane::default(); 3];
        dispatch!(level(), simd => log_softmax(simd, &mut logits, &masks, &mut probabilities));
        assert!((probabilities[1].0[0] - 0.75).abs() < 1e-4);
        assert!((logits[0].0[0] - 0.25f32.ln()).abs() < 1e-4);
        assert_eq!(probabilities[2].0[0], 0.0);
    }
}
