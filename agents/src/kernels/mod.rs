//! The vector arithmetic, on instructions chosen at run time.
//!
//! All of it works on 16 numbers at a time, whatever the hardware's width, and each result is summed
//! in one fixed order. So a row's bits do not depend on the rows around it, and AVX2, AVX-512 and
//! NEON, which all fuse multiply and add, follow the same sequence of roundings.
//!
//! Functions that take a [`Simd`](fearless_simd::Simd) token must be inlined into a `dispatch!`, or
//! they compile without the chosen instructions.

mod math;
mod product;

use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, f32x16, prelude::*};
pub(crate) use math::{exp, log_softmax, tanh};
pub(crate) use product::{
    Matrix, add_product, add_rows, back_through_tanh, dot, head, tanh_layer, total,
};

/// The numbers in a [`Lane`].
pub(crate) const WIDTH: usize = 16;

/// One cache line of numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Lane(pub(crate) [f32; WIDTH]);

impl Lane {
    #[inline(always)]
    pub(crate) fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub(crate) fn store<S: Simd>(&mut self, vector: f32x16<S>) {
        vector.store_array(&mut self.0);
    }
}

/// How many lanes hold `count` numbers.
pub(crate) const fn lanes(count: usize) -> usize {
    count.div_ceil(WIDTH)
}

pub(crate) fn zeros(lanes: usize) -> Vec<Lane> {
    vec![Lane::default(); lanes]
}

pub(crate) fn floats(lanes: &[Lane]) -> &[f32] {
    bytemuck::cast_slice(lanes)
}

pub(crate) fn floats_mut(lanes: &mut [Lane]) -> &mut [f32] {
    bytemuck::cast_slice_mut(lanes)
}

/// The best instructions of this processor.
pub(crate) fn level() -> Level {
    static LEVEL: LazyLock<Level> = LazyLock::new(Level::new);
    *LEVEL
}

/// The name of the vector instructions in use, such as `Avx512`.
pub fn instruction_level() -> String {
    format!("{:?}", level()).chars().take_while(|&letter| letter != '(').collect()
}

/// Whether this processor rounds a multiply-add once. Those that agree on it learn the same bits.
pub fn fuses_multiply_add() -> bool {
    let factor = std::hint::black_box(1.0 + f32::EPSILON);
    let mut residue = Lane::default();
    fearless_simd::dispatch!(level(), simd => {
        residue.store(f32x16::splat(simd, factor).mul_add(factor, -(factor * factor)));
    });
    residue.0[0] != 0.0
}
