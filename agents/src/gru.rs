//! A gated recurrent unit (Cho and others), in PyTorch's form, and its gradient through time.
//!
//! r = σ(Wᵣx + Uᵣh), z = σ(W_z x + U_z h), n = tanh(Wₙx + r·Uₙh), h′ = (1 − z)·n + z·h,
//!
//! where each product has a bias of its own.

use fearless_simd::{dispatch, f32x16, prelude::*};
use macm_envs::Key;

use crate::{
    kernels::{Lane, Matrix, WIDTH, add_product, add_rows, floats, floats_mut, lanes, level, tanh},
    layout::{Place, Slot, orthogonal},
};

const GATES: usize = 3;

/// The weights and bias of one source of all three gates, each gate padded to whole lanes.
#[derive(Clone, Copy)]
struct Source {
    inputs: usize,
    weights: Slot,
    bias: Slot,
}

pub(crate) struct Gru {
    width: usize,
    /// W, and then U.
    sources: [Source; 2],
}

/// One step of a block of rows.
#[derive(Default)]
pub(crate) struct Step {
    rows: usize,
    before: Vec<Lane>,
    /// r, z and n, and then the derivatives with respect to Wx.
    gates: Vec<Lane>,
    /// Uh, and then the derivatives with respect to it.
    recalled: Vec<Lane>,
    /// x and h′, side by side.
    joined: Vec<f32>,
    /// The loss's derivatives with respect to h′.
    pub(crate) slopes: Vec<Lane>,
}

#[inline(always)]
fn sigmoid<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    tanh(simd, x * 0.5).mul_add(0.5, 0.5)
}

impl Gru {
    pub(crate) fn new(next: &mut usize, inputs: usize, width: usize) -> Self {
        let columns = GATES * lanes(width) * WIDTH;
        let sources = [inputs, width].map(|inputs| Source {
            inputs,
            weights: Slot::take(next, inputs, columns),
            bias: Slot::take(next, 1, columns),
        });
        Self { width, sources }
    }

    pub(crate) fn lanes(&self) -> usize {
        lanes(self.width)
    }

    /// The column of an output, counted through all gates.
    fn column(&self, output: usize) -> usize {
        output / self.width * self.lanes() * WIDTH + output % self.width
    }

    pub(crate) fn initialise(&self, parameters: &mut [f32], key: Key) {
        for (index, Source { inputs, weights, .. }) in self.sources.into_iter().enumerate() {
            for gate in 0..GATES {
                let basis = orthogonal(inputs, self.width, key.at(index).at(gate).stream());
                for (cell, &weight) in basis.iter().enumerate() {
                    let column = self.column(gate * self.width + cell / inputs);
                    parameters[weights.at(cell % inputs, column)] = weight;
                }
            }
        }
    }

    pub(crate) fn places(&self, prefix: &str) -> Vec<Place> {
        let outputs = GATES * self.width;
        let of_source = |(Source { inputs, weights, bias }, name)| {
            let weight = |input, output| weights.at(input, self.column(output));
            let bias = |output| bias.at(0, self.column(output));
            [
                Place::weights(format!("{prefix}.weight_{name}"), (inputs, outputs), weight),
                Place::vector(format!("{prefix}.bias_{name}"), outputs, bias),
            ]
        };
        self.sources.into_iter().zip(["ih", "hh"]).flat_map(of_source).collect()
    }

    /// The rows of x and h′ side by side, once `step` has been taken.
    pub(crate) fn joined<'a>(&self, step: &'a Step) -> Matrix<'a> {
        let width = self.sources[0].inputs + self.width;
        Matrix::new(&step.joined, step.rows, width, width)
    }

    /// Each row's h′.
    pub(crate) fn after<'a>(&self, step: &'a Step) -> impl Iterator<Item = &'a [f32]> + use<'a> {
        let inputs = self.sources[0].inputs;
        step.joined.chunks_exact(inputs + self.width).map(move |row| &row[inputs..])
    }

    fn factors<'a>(&self, rows: usize, joined: &'a [f32], before: &'a [Lane]) -> [Matrix<'a>; 2] {
        let inputs = self.sources[0].inputs;
        [
            Matrix::new(joined, rows, inputs, inputs + self.width),
            Matrix::new(floats(before), rows, self.width, self.lanes() * WIDTH),
        ]
    }

    /// Takes a step from each of `rows`, which is a pair of x and h.
    pub(crate) fn forward<'a>(
        &self,
        parameters: &[Lane],
        rows: impl Iterator<Item = (&'a [f32], &'a [f32])>,
        step: &mut Step,
    ) {
        let (Step { before, gates, recalled, joined, slopes, .. }, lanes) =
            (&mut *step, self.lanes());
        joined.clear();
        before.clear();
        for (inputs, memory) in rows {
            joined.extend(inputs.iter().chain(memory));
            let start = before.len();
            before.resize(start + lanes, Lane::default());
            floats_mut(&mut before[start..])[..self.width].copy_from_slice(memory);
        }
        let (rows, inputs) = (before.len() / lanes, self.sources[0].inputs);
        let sums =
            [&mut *gates, &mut *recalled].into_iter().zip(self.factors(rows, joined, before));
        for (Source { weights, bias, .. }, (sums, factor)) in self.sources.iter().zip(sums) {
            sums.clear();
            (0..rows).for_each(|_| sums.extend_from_slice(&parameters[bias.range()]));
            add_product(factor, &parameters[weights.range()], GATES * lanes, sums);
        }
        // The slopes' buffer holds h′ for a moment.
        slopes.resize(before.len(), Lane::default());
        dispatch!(level(), simd => for (at, (old, new)) in before.iter().zip(&mut *slopes).enumerate() {
            let [r, z, n] = [0, 1, 2].map(|gate| (at / lanes * GATES + gate) * lanes + at % lanes);
            let reset = sigmoid(simd, gates[r].load(simd) + recalled[r].load(simd));
            let keep = sigmoid(simd, gates[z].load(simd) + recalled[z].load(simd));
            let fresh = tanh(simd, reset.mul_add(recalled[n].load(simd), gates[n].load(simd)));
            gates[r].store(reset);
            gates[z].store(keep);
            gates[n].store(fresh);
            new.store(keep.mul_add(old.load(simd) - fresh, fresh));
        });
        for (row, new) in joined.chunks_exact_mut(inputs + self.width).zip(slopes.chunks(lanes)) {
            row[inputs..].copy_from_slice(&floats(new)[..self.width]);
        }
        slopes.fill(Lane::default());
        step.rows = rows;
    }

    /// U, as [`backward`](Self::backward) needs it.
    pub(crate) fn transpose(&self, parameters: &[Lane]) -> Vec<Lane> {
        self.sources[1].weights.transposed(parameters, 0)
    }

    /// Adds to `gradient` for consecutive `steps`, whose slopes hold the derivatives of their own losses.
    /// A memory of zeros is a fresh one, so nothing passes back through it.
    pub(crate) fn backward(
        &self,
        transposed: &[Lane],
        mut steps: &mut [Step],
        gradient: &mut [Lane],
    ) {
        let (lanes, columns) = (self.lanes(), GATES * self.lanes() * WIDTH);
        while let Some((step, earlier)) = steps.split_last_mut() {
            let Step { rows, before, gates, recalled, joined, slopes } = step;
            dispatch!(level(), simd => for (at, (old, slope)) in before.iter().zip(&mut *slopes).enumerate() {
                let [r, z, n] = [0, 1, 2].map(|gate| (at / lanes * GATES + gate) * lanes + at % lanes);
                let (reset, keep, fresh) = (gates[r].load(simd), gates[z].load(simd), gates[n].load(simd));
                let (kept, passed) = (slope.load(simd) * keep, slope.load(simd) * (-keep + 1.0));
                let of_fresh = passed * (-fresh).mul_add(fresh, 1.0);
                let of_keep = passed * keep * (old.load(simd) - fresh);
                let of_reset = of_fresh * recalled[n].load(simd) * reset * (-reset + 1.0);
                for sums in [&mut *gates, &mut *recalled] {
                    sums[r].store(of_reset);
                    sums[z].store(of_keep);
                }
                gates[n].store(of_fresh);
                recalled[n].store(of_fresh * reset);
                slope.store(kept);
            });
            let sums = [&*gates, &*recalled].into_iter().zip(self.factors(*rows, joined, before));
            for (Source { weights, bias, .. }, (deltas, factor)) in self.sources.iter().zip(sums) {
                add_rows(deltas, &mut gradient[bias.range()]);
                add_product(
                    factor.transposed(),
                    deltas,
                    GATES * lanes,
                    &mut gradient[weights.range()],
                );
            }
            if let Some(previous) = earlier.last_mut() {
                add_product(
                    Matrix::new(floats(recalled), *rows, columns, columns),
                    transposed,
                    lanes,
                    slopes,
                );
                let rows = previous
                    .slopes
                    .chunks_mut(lanes)
                    .zip(slopes.chunks(lanes))
                    .zip(before.chunks(lanes));
                rows.filter(|(_, old)| !is_fresh(floats(old)))
                    .for_each(|((sum, own), _)| add_rows(own, sum));
            }
            steps = earlier;
        }
    }
}

pub(crate) fn is_fresh(memory: &[f32]) -> bool {
    memory.iter().all(|&number| number == 0.0)
}
