//! Randomness that depends on what is drawn, never on who draws it or when.
//!
//! A [`Key`] is a path such as seed, replica, step, entity. Two shards that follow the same path
//! get the same numbers, which is why results do not depend on threads, shards or restarts.

use std::convert::Infallible;

use macm_causal::mix;
use serde::{Deserialize, Serialize};

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// A node in the tree of random streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key(u64);

impl Key {
    /// The root of the tree for one seed.
    pub const fn new(seed: u64) -> Self {
        Self(mix(seed.wrapping_add(GOLDEN_RATIO)))
    }

    /// The child for a numbered replica, step or entity.
    #[inline]
    pub const fn at(self, index: usize) -> Self {
        Self(mix(self.0 ^ (index as u64 + 1).wrapping_mul(0xd134_2543_de82_ef95)))
    }

    /// The child for a named purpose.
    // Inlined into a loop, its long chain of hashes takes LLVM's vectoriser exponential time.
    #[inline(never)]
    pub fn purpose(self, name: &str) -> Self {
        name.bytes().fold(self, |key, byte| key.at(usize::from(byte)))
    }

    /// The numbers at this node.
    #[inline]
    pub const fn stream(self) -> Stream {
        Stream(self.0)
    }
}

/// A SplitMix64 generator, for use with `rand` and `rand_distr`.
#[derive(Clone, Debug)]
pub struct Stream(u64);

impl Stream {
    #[inline]
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN_RATIO);
        mix(self.0)
    }

    /// Uniform on [0, 1).
    #[inline]
    pub fn uniform(&mut self) -> f32 {
        (self.bits() >> 40) as f32 / (1 << 24) as f32
    }

    /// True with the given probability.
    #[inline]
    pub fn chance(&mut self, probability: f32) -> bool {
        self.uniform() < probability
    }

    /// Uniform on `0..count`.
    #[inline]
    pub fn below(&mut self, count: usize) -> usize {
        ((u128::from(self.bits()) * count as u128) >> 64) as usize
    }

    /// An index drawn from `probabilities`, and never one whose probability is zero.
    #[inline]
    pub fn pick(&mut self, probabilities: &[f32]) -> usize {
        let drawn = self.uniform();
        let (mut before, mut picked) = (0.0, 0);
        for (index, &probability) in probabilities.iter().enumerate() {
            picked = if (before <= drawn) & (probability > 0.0) { index } else { picked };
            before += probability;
        }
        picked
    }
}

impl rand::TryRng for Stream {
    type Error = Infallible;

    #[inline]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok((self.bits() >> 32) as u32)
    }

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.bits())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        rand::rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_keys_give_independent_draws() {
        let mut cells = [0.0f64; 64];
        for index in 0..64_000 {
            let draw = |step, agent| Key::new(0).at(step).at(agent).stream().below(4);
            let (step, agent) = (2 * (index / 100), 2 * (index % 100));
            cells[16 * draw(step, agent) + 4 * draw(step + 1, agent) + draw(step, agent + 1)] +=
                1.0;
        }
        let chi_square: f64 = cells.iter().map(|count| (count - 1000.0).powi(2) / 1000.0).sum();
        assert!(chi_square < 103.4, "{chi_square} is past the 99.9th percentile");
    }

    #[test]
    fn pick_follows_the_probabilities_and_skips_impossible_choices() {
        let mut stream = Key::new(3).stream();
        let mut counts = [0i32; 4];
        // The total falls short of 1, as rounding can make it.
        (0..40_000).for_each(|_| counts[stream.pick(&[0.0, 0.25, 0.74, 0.0])] += 1);
        assert_eq!((counts[0], counts[3]), (0, 0));
        assert!((counts[1] - 10_000).abs() < 300);
    }
}
