//! Matrix products, with the step that follows each fused into it.
//!
//! One routine computes C = finish(A·B). It broadcasts single numbers of A, which may therefore have
//! any strides, against whole lanes of B, and keeps a tile of C in registers. The three products of
//! a layer all have this form, so no activation is ever transposed or repacked.

use fearless_simd::{dispatch, f32x16, prelude::*};

use super::{Lane, WIDTH, level, math::tanh};

/// The left factor of a product.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    // Invariant: `data` holds the last column of the last row.
    data: &'a [f32],
    rows: usize,
    columns: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a> Matrix<'a> {
    /// Rows that start every `row_stride` numbers.
    pub(crate) fn new(data: &'a [f32], rows: usize, columns: usize, row_stride: usize) -> Self {
        let last_row = rows.saturating_sub(1).saturating_mul(row_stride);
        assert!(rows == 0 || last_row.saturating_add(columns) <= data.len());
        Self { data, rows, columns, row_stride, column_stride: 1 }
    }

    pub(crate) fn rows(self) -> usize {
        self.rows
    }

    pub(crate) fn transposed(self) -> Self {
        let Self { data, rows, columns, row_stride, column_stride } = self;
        Self {
            data,
            rows: columns,
            columns: rows,
            row_stride: column_stride,
            column_stride: row_stride,
        }
    }
}

/// What becomes of a finished sum.
trait Finish: Copy {
    fn apply<S: Simd>(self, simd: S, sum: f32x16<S>, lane: usize, old: &Lane) -> f32x16<S>;
}

#[derive(Clone, Copy)]
struct BiasTanh<'a>(&'a [Lane]);

impl Finish for BiasTanh<'_> {
    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, sum: f32x16<S>, lane: usize, _: &Lane) -> f32x16<S> {
        tanh(simd, sum + self.0[lane].load(simd))
    }
}

#[derive(Clone, Copy)]
struct TanhSlope;

impl Finish for TanhSlope {
    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, sum: f32x16<S>, _: usize, old: &Lane) -> f32x16<S> {
        let activation = old.load(simd);
        sum * (-activation).mul_add(activation, 1.0)
    }
}

#[derive(Clone, Copy)]
struct Accumulate;

impl Finish for Accumulate {
    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, sum: f32x16<S>, _: usize, old: &Lane) -> f32x16<S> {
        sum + old.load(simd)
    }
}

/// B and C have `lanes` to a row.
struct Product<'a, F> {
    a: Matrix<'a>,
    b: &'a [Lane],
    c: &'a mut [Lane],
    lanes: usize,
    finish: F,
}

impl<F: Finish> Product<'_, F> {
    fn run(mut self) {
        dispatch!(level(), simd => self.all_tiles(simd));
    }

    /// Picks tiles that fill the registers: 16 lanes of AVX-512's 32, or 4 on narrower hardware.
    #[inline(always)]
    fn all_tiles<S: Simd>(&mut self, simd: S) {
        let mut lane = 0;
        while lane < self.lanes {
            lane += match self.lanes - lane {
                _ if S::f32s::LEN < WIDTH => self.strip::<S, 4, 1>(simd, lane),
                4.. => self.strip::<S, 4, 4>(simd, lane),
                2.. => self.strip::<S, 8, 2>(simd, lane),
                _ => self.strip::<S, 8, 1>(simd, lane),
            };
        }
    }

    #[inline(always)]
    fn strip<S: Simd, const ROWS: usize, const LANES: usize>(
        &mut self,
        simd: S,
        lane: usize,
    ) -> usize {
        let mut row = 0;
        while row < self.a.rows {
            row += match self.a.rows - row {
                left if left >= ROWS => self.tile::<S, ROWS, LANES>(simd, row, lane),
                4.. if ROWS > 4 => self.tile::<S, 4, LANES>(simd, row, lane),
                2.. => self.tile::<S, 2, LANES>(simd, row, lane),
                _ => self.tile::<S, 1, LANES>(simd, row, lane),
            };
        }
        LANES
    }

    #[inline(always)]
    #[expect(
        unsafe_code,
        reason = "bounds checks would take as many instructions as the arithmetic"
    )]
    #[expect(clippy::needless_range_loop, reason = "constant bounds keep the tile in registers")]
    fn tile<S: Simd, const ROWS: usize, const LANES: usize>(
        &mut self,
        simd: S,
        row: usize,
        lane: usize,
    ) -> usize {
        let Self { a, b, lanes, finish, .. } = *self;
        assert!(row + ROWS <= a.rows && lane + LANES <= lanes);
        assert!(a.columns.saturating_mul(lanes) <= b.len());
        let mut sums = [[f32x16::splat(simd, 0.0); LANES]; ROWS];
        for k in 0..a.columns {
            for r in 0..ROWS {
                // SAFETY: the row and the column are within the matrix, which `data` covers.
                let left =
                    unsafe { a.data.get_unchecked((row + r) * a.row_stride + k * a.column_stride) };
                let left = f32x16::splat(simd, *left);
                for l in 0..LANES {
                    // SAFETY: the index is below `a.columns * lanes`, by the assertions above.
                    let right = unsafe { b.get_unchecked(k * lanes + lane + l) };
                    sums[r][l] = left.mul_add(right.load(simd), sums[r][l]);
                }
            }
        }
        for r in 0..ROWS {
            let out = &mut self.c[(row + r) * lanes + lane..][..LANES];
            for l in 0..LANES {
                let finished = finish.apply(simd, sums[r][l], lane + l, &out[l]);
                out[l].store(finished);
            }
        }
        ROWS
    }
}

/// `out` = tanh(`inputs`·`weights` + `bias`).
pub(crate) fn tanh_layer(inputs: Matrix<'_>, weights: &[Lane], bias: &[Lane], out: &mut [Lane]) {
    Product { a: inputs, b: weights, c: out, lanes: bias.len(), finish: BiasTanh(bias) }.run();
}

/// Replaces the activations h by the gradient before the tanh, (`deltas`·`weights`)·(1 − h²).
pub(crate) fn back_through_tanh(
    deltas: Matrix<'_>,
    weights: &[Lane],
    lanes: usize,
    h: &mut [Lane],
) {
    Product { a: deltas, b: weights, c: h, lanes, finish: TanhSlope }.run();
}

/// `c` += `a`·`b`.
pub(crate) fn add_product(a: Matrix<'_>, b: &[Lane], lanes: usize, c: &mut [Lane]) {
    Product { a, b, c, lanes, finish: Accumulate }.run();
}

/// Adds each row of `rows`, which are as long as `sum`, to `sum`.
pub(crate) fn add_rows(rows: &[Lane], sum: &mut [Lane]) {
    let width = sum.len();
    dispatch!(level(), simd => for (lane, sum) in sum.iter_mut().enumerate() {
        let mut total = sum.load(simd);
        for row in rows.chunks_exact(width) {
            total += row[lane].load(simd);
        }
        sum.store(total);
    });
}

/// The sum of all the numbers.
pub(crate) fn total(numbers: &[Lane]) -> f32 {
    let mut sum = [Lane::default()];
    add_rows(numbers, &mut sum);
    sum[0].0.iter().sum()
}

/// The sum of the products of the numbers of `a` and `b`.
pub(crate) fn dot(a: &[Lane], b: &[Lane]) -> f32 {
    dispatch!(level(), simd => {
        let mut sum = f32x16::splat(simd, 0.0);
        for (a, b) in a.iter().zip(b) {
            sum = a.load(simd).mul_add(b.load(simd), sum);
        }
        sum.reduce_sum()
    })
}

/// A linear layer with few outputs, for 16 `rows` of activations. `weights` has a row per output,
/// and `out` gets a lane per output, which is the layout that a vector loss wants.
pub(crate) fn head(rows: &[Lane], weights: &[Lane], bias: &[f32], out: &mut [Lane]) {
    let lanes = rows.len() / WIDTH;
    dispatch!(level(), simd => for ((weights, &bias), out) in weights.chunks_exact(lanes).zip(bias).zip(out) {
        let mut sums = [f32x16::splat(simd, 0.0); WIDTH];
        for (lane, weight) in weights.iter().enumerate() {
            for (row, sum) in sums.iter_mut().enumerate() {
                *sum = rows[row * lanes + lane].load(simd).mul_add(weight.load(simd), *sum);
            }
        }
        // Each round adds neighbouring numbers and packs two vectors into one.
        for pairs in [8, 4, 2, 1] {
            for pair in 0..pairs {
                let (even, odd) = sums[2 * pair].deinterleave(sums[2 * pair + 1]);
                sums[pair] = even + odd;
            }
        }
        out.store(sums[0] + bias);
    });
}

#[cfg(test)]
mod tests {
    use macm_envs::Key;

    use super::{
        super::{floats, floats_mut, zeros},
        *,
    };

    fn random(lanes: usize, seed: usize) -> Vec<Lane> {
        let (mut numbers, mut stream) = (zeros(lanes), Key::new(7).at(seed).stream());
        floats_mut(&mut numbers).fill_with(|| stream.uniform() - 0.5);
        numbers
    }

    #[test]
    fn every_tile_shape_agrees_with_three_plain_loops() {
        for (rows, lanes, depth) in
            (1..20).flat_map(|rows| (1..9).map(move |l| (rows, l, rows * l % 7)))
        {
            let (a, b, before) = (random(40, 0), random(depth * lanes, 1), random(rows * lanes, 2));
            let (a, width) = (floats(&a), lanes * WIDTH);
            let layouts =
                [Matrix::new(a, rows, depth, 23), Matrix::new(a, depth, rows, 23).transposed()];
            for (matrix, (row_stride, column_stride)) in layouts.into_iter().zip([(23, 1), (1, 23)])
            {
                let mut c = before.clone();
                add_product(matrix, &b, lanes, &mut c);
                for (index, found) in floats(&c).iter().enumerate() {
                    let (row, column) = (index / width, index % width);
                    let term = |k| {
                        a[row * row_stride + k * column_stride] * floats(&b)[k * width + column]
                    };
                    let expected = floats(&before)[index] + (0..depth).map(term).sum::<f32>();
                    assert!((found - expected).abs() < 1e-5, "{rows} rows, {lanes} lanes");
                }
            }
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[test]
    fn avx2_gives_the_bits_of_the_best_level() {
        let Some(avx2) = level().as_avx2() else { return eprintln!("skipped: no AVX2") };
        let (a, b, bias) = (random(40, 0), random(19 * 7, 1), random(7, 2));
        let (a, mut best, mut narrow) = (Matrix::new(floats(&a), 13, 19, 19), zeros(91), zeros(91));
        tanh_layer(a, &b, &bias, &mut best);
        Product { a, b: &b, c: &mut narrow, lanes: 7, finish: BiasTanh(&bias) }.all_tiles(avx2);
        assert_eq!(best, narrow);
    }
}
