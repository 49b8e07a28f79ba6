//! Where a layer's numbers lie among the parameters, and how they are stored.

use std::ops::Range;

use macm_envs::{Result, Stream};
use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::{
    Tensor,
    kernels::{Lane, WIDTH, floats, floats_mut, lanes, zeros},
};

/// A matrix among the parameters. Its rows are padded to whole lanes with zeros, which stay zero
/// because their gradient is.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    start: usize,
    rows: usize,
    columns: usize,
}

impl Slot {
    /// Takes the lanes from `next` on, and moves that past them.
    pub(crate) fn take(next: &mut usize, rows: usize, columns: usize) -> Self {
        let slot = Self { start: *next, rows, columns };
        *next = slot.range().end;
        slot
    }

    pub(crate) fn lanes(self) -> usize {
        lanes(self.columns)
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.start..self.start + self.rows * self.lanes()
    }

    /// The position of an entry among the parameters' numbers.
    pub(crate) fn at(self, row: usize, column: usize) -> usize {
        (self.start + row * self.lanes()) * WIDTH + column
    }

    /// Its rows from `first` on, as columns.
    pub(crate) fn transposed(self, parameters: &[Lane], first: usize) -> Vec<Lane> {
        let width = lanes(self.rows - first);
        let mut buffer = zeros(self.columns * width);
        for (place, row) in parameters[self.range()].chunks(self.lanes()).skip(first).enumerate() {
            let column = floats_mut(&mut buffer).chunks_exact_mut(width * WIDTH);
            column.zip(floats(row)).for_each(|(out, &weight)| out[place] = weight);
        }
        buffer
    }
}

/// A random matrix whose rows or columns, whichever are fewer, are orthonormal (Saxe and others).
pub(crate) fn orthogonal(rows: usize, columns: usize, mut stream: Stream) -> DMatrix<f32> {
    let (long, short) = (rows.max(columns), rows.min(columns));
    let qr = DMatrix::<f32>::from_fn(long, short, |_, _| stream.sample(StandardNormal)).qr();
    if rows < columns { qr.q().transpose() } else { qr.q() }
}

/// The place of a stored tensor among the parameters.
pub(crate) struct Place {
    name: String,
    shape: Vec<usize>,
    positions: Vec<usize>,
}

impl Place {
    pub(crate) fn vector(name: String, length: usize, at: impl Fn(usize) -> usize) -> Self {
        Self { name, shape: vec![length], positions: (0..length).map(at).collect() }
    }

    /// With a row per output, as PyTorch's weights have. `at` takes an input and an output.
    pub(crate) fn weights(
        name: String,
        (inputs, outputs): (usize, usize),
        at: impl Fn(usize, usize) -> usize,
    ) -> Self {
        let positions = (0..inputs * outputs).map(|cell| at(cell % inputs, cell / inputs));
        Self { name, shape: vec![outputs, inputs], positions: positions.collect() }
    }

    pub(crate) fn export(self, parameters: &[f32]) -> Tensor {
        let values = self.positions.iter().map(|&at| parameters[at]).collect();
        Tensor { name: self.name, shape: self.shape, values }
    }

    pub(crate) fn import(&self, tensors: &[Tensor], parameters: &mut [f32]) -> Result<()> {
        let values = Tensor::find(tensors, &self.name, &self.shape)?;
        self.positions.iter().zip(values).for_each(|(&at, &value)| parameters[at] = value);
        Ok(())
    }
}
