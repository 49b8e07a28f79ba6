//! A multilayer perceptron with tanh, and its gradient.
//!
//! A network is only a layout: its weights live in a slice of lanes that the caller owns. Rows are
//! processed in blocks small enough for all their activations to stay in the first-level cache.

use std::ops::Range;

use macm_envs::{Key, Result};
use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::{
    Tensor,
    kernels::{self, Lane, Matrix, WIDTH, floats, floats_mut, lanes, zeros},
};

/// The most rows in one pass.
pub(crate) const BLOCK: usize = 32;

/// A matrix among the parameters. Its rows are padded to whole lanes with zeros, which stay zero
/// because their gradient is.
#[derive(Clone, Copy)]
struct Slot {
    start: usize,
    rows: usize,
    columns: usize,
}

impl Slot {
    fn lanes(self) -> usize {
        lanes(self.columns)
    }

    fn range(self) -> Range<usize> {
        self.start..self.start + self.rows * self.lanes()
    }

    /// The position of an entry among the parameters' numbers.
    fn at(self, row: usize, column: usize) -> usize {
        (self.start + row * self.lanes()) * WIDTH + column
    }
}

#[derive(Clone, Copy)]
struct Layer {
    inputs: usize,
    outputs: usize,
    /// A row per input in a hidden layer, and a row per output in the head.
    weights: Slot,
    bias: Slot,
}

pub(crate) struct Network {
    /// At least one.
    hidden: Vec<Layer>,
    head: Layer,
}

/// The activations of one block, reusable with any network.
#[derive(Default)]
pub(crate) struct Workspace {
    activations: Vec<Vec<Lane>>,
    /// For each group of 16 rows, a lane per output.
    outputs: Vec<Lane>,
    /// The same numbers with a row per output.
    by_output: Vec<Lane>,
}

/// Grows `buffer` to at least `length` and returns that much of it.
fn at_least(buffer: &mut Vec<Lane>, length: usize) -> &mut [Lane] {
    buffer.resize(length.max(buffer.len()), Lane::default());
    &mut buffer[..length]
}

impl Network {
    /// Lays out a network whose parameters begin at lane `start`.
    pub(crate) fn new(mut start: usize, inputs: usize, hidden: &[usize], outputs: usize) -> Self {
        let mut slot = |rows, columns| {
            let slot = Slot { start, rows, columns };
            start = slot.range().end;
            slot
        };
        let (mut layers, mut inputs) = (Vec::new(), inputs);
        for &outputs in hidden {
            let (weights, bias) = (slot(inputs, outputs), slot(1, outputs));
            layers.push(Layer { inputs, outputs, weights, bias });
            inputs = outputs;
        }
        let (weights, bias) = (slot(outputs, inputs), slot(1, outputs));
        Self { hidden: layers, head: Layer { inputs, outputs, weights, bias } }
    }

    /// The lane after its last parameter.
    pub(crate) fn end(&self) -> usize {
        self.head.bias.range().end
    }

    pub(crate) fn inputs(&self) -> usize {
        self.hidden[0].inputs
    }

    /// Each layer, with the position of the weight from an input to an output.
    fn layers(&self) -> impl Iterator<Item = (Layer, impl Fn(usize, usize) -> usize)> {
        let layers = self.hidden.iter().map(|&layer| (layer, false)).chain([(self.head, true)]);
        layers.map(|(layer, is_head)| {
            let at = move |input, output| match is_head {
                true => layer.weights.at(output, input),
                false => layer.weights.at(input, output),
            };
            (layer, at)
        })
    }

    /// Orthogonal weights (Saxe and others) with gain √2, and `head_gain` for the head.
    pub(crate) fn initialise(&self, parameters: &mut [f32], head_gain: f32, key: Key) {
        for (index, (Layer { inputs, outputs, .. }, at)) in self.layers().enumerate() {
            let gain = if index == self.hidden.len() { head_gain } else { 2f32.sqrt() };
            let (long, short) = (inputs.max(outputs), inputs.min(outputs));
            let mut stream = key.at(index).stream();
            let qr =
                DMatrix::<f32>::from_fn(long, short, |_, _| stream.sample(StandardNormal)).qr();
            let basis = if inputs < outputs { qr.q().transpose() } else { qr.q() };
            for (input, output) in (0..inputs).flat_map(|i| (0..outputs).map(move |o| (i, o))) {
                parameters[at(input, output)] = gain * basis[(input, output)];
            }
        }
    }

    /// For each tensor, its name after `prefix`, its shape, and the positions of its numbers.
    /// Weights have a row per output, as PyTorch's do.
    fn tensors(&self, prefix: &str) -> Vec<(String, Vec<usize>, Vec<usize>)> {
        let mut tensors = Vec::new();
        for (index, (Layer { inputs, outputs, bias, .. }, at)) in self.layers().enumerate() {
            let weights = (0..inputs * outputs).map(|cell| at(cell % inputs, cell / inputs));
            let biases = (0..outputs).map(|output| bias.at(0, output));
            tensors.push((
                format!("{prefix}.{index}.weight"),
                vec![outputs, inputs],
                weights.collect(),
            ));
            tensors.push((format!("{prefix}.{index}.bias"), vec![outputs], biases.collect()));
        }
        tensors
    }

    pub(crate) fn export(&self, prefix: &str, parameters: &[f32]) -> Vec<Tensor> {
        let tensor = |(name, shape, positions): (_, _, Vec<usize>)| Tensor {
            name,
            shape,
            values: positions.iter().map(|&at| parameters[at]).collect(),
        };
        self.tensors(prefix).into_iter().map(tensor).collect()
    }

    pub(crate) fn import(
        &self,
        prefix: &str,
        tensors: &[Tensor],
        parameters: &mut [f32],
    ) -> Result<()> {
        for (name, shape, positions) in self.tensors(prefix) {
            let values = Tensor::find(tensors, &name, &shape)?;
            positions.iter().zip(values).for_each(|(&at, &value)| parameters[at] = value);
        }
        Ok(())
    }

    /// Makes every output y into `factor`·y + `shift`.
    pub(crate) fn transform_outputs(&self, parameters: &mut [Lane], factor: f32, shift: f32) {
        floats_mut(&mut parameters[self.head.weights.range()])
            .iter_mut()
            .for_each(|w| *w *= factor);
        let bias = &mut floats_mut(&mut parameters[self.head.bias.range()])[..self.head.outputs];
        bias.iter_mut().for_each(|bias| *bias = factor * *bias + shift);
    }

    /// The outputs for at most [`BLOCK`] rows: for each group of 16 rows, a lane per output. The
    /// last group's spare places hold numbers without meaning.
    pub(crate) fn forward<'a>(
        &self,
        parameters: &[Lane],
        inputs: Matrix<'_>,
        workspace: &'a mut Workspace,
    ) -> &'a mut [Lane] {
        let Workspace { activations, outputs, .. } = workspace;
        activations.resize_with(self.hidden.len().max(activations.len()), Vec::new);
        let (rows, mut inputs, mut last) = (inputs.rows(), inputs, &[][..]);
        for (Layer { outputs, weights, bias, .. }, buffer) in self.hidden.iter().zip(activations) {
            let out = at_least(buffer, rows.next_multiple_of(WIDTH) * bias.lanes());
            kernels::tanh_layer(
                inputs,
                &parameters[weights.range()],
                &parameters[bias.range()],
                out,
            );
            last = out;
            inputs = Matrix::new(floats(last), rows, *outputs, bias.lanes() * WIDTH);
        }
        let Layer { outputs: count, weights, bias, .. } = self.head;
        let outputs = at_least(outputs, lanes(rows) * count);
        for (group, out) in last.chunks(WIDTH * weights.lanes()).zip(outputs.chunks_mut(count)) {
            kernels::head(
                group,
                &parameters[weights.range()],
                floats(&parameters[bias.range()]),
                out,
            );
        }
        outputs
    }

    /// The weights that [`backward`](Self::backward) needs transposed: all hidden layers but the first.
    pub(crate) fn transpose(&self, parameters: &[Lane]) -> Vec<Vec<Lane>> {
        let transposed = |layer: &Layer| {
            let (weights, stride) =
                (&parameters[layer.weights.range()], lanes(layer.inputs) * WIDTH);
            let mut buffer = zeros(layer.outputs * lanes(layer.inputs));
            for (input, row) in weights.chunks(layer.weights.lanes()).enumerate() {
                let column = floats_mut(&mut buffer).chunks_exact_mut(stride);
                column.zip(floats(row)).for_each(|(out, &weight)| out[input] = weight);
            }
            buffer
        };
        self.hidden[1..].iter().map(transposed).collect()
    }

    /// Adds to `gradient`, once the caller has replaced the outputs of [`forward`](Self::forward)
    /// by the loss's derivatives with respect to them. It uses up the activations.
    pub(crate) fn backward(
        &self,
        parameters: &[Lane],
        transposed: &[Vec<Lane>],
        inputs: Matrix<'_>,
        workspace: &mut Workspace,
        gradient: &mut [Lane],
    ) {
        let Workspace { activations, outputs, by_output } = workspace;
        let (rows, Layer { outputs: count, weights, bias, .. }) = (inputs.rows(), self.head);
        let by_output = at_least(by_output, count * lanes(rows));
        let bias_gradient = floats_mut(&mut gradient[bias.range()]);
        for (output, row) in by_output.chunks_mut(lanes(rows)).enumerate() {
            row.iter_mut()
                .zip(outputs.chunks(count))
                .for_each(|(lane, group)| *lane = group[output]);
            floats_mut(row)[rows..].fill(0.0);
            bias_gradient[output] += kernels::total(row);
        }
        let deltas = Matrix::new(floats(by_output), count, rows, lanes(rows) * WIDTH);
        let (last, width) = (&mut activations[self.hidden.len() - 1], weights.lanes());
        kernels::add_product(deltas, last, width, &mut gradient[weights.range()]);
        kernels::back_through_tanh(deltas.transposed(), &parameters[weights.range()], width, last);

        for (index, layer) in self.hidden.iter().enumerate().rev() {
            let (earlier, own) = activations.split_at_mut(index);
            let (width, below) = (layer.bias.lanes(), lanes(layer.inputs));
            let deltas = &own[0][..rows * width];
            kernels::add_rows(deltas, &mut gradient[layer.bias.range()]);
            let weight_gradient = &mut gradient[layer.weights.range()];
            let Some(previous) = earlier.last_mut() else {
                return kernels::add_product(inputs.transposed(), deltas, width, weight_gradient);
            };
            let seen = Matrix::new(floats(previous), rows, layer.inputs, below * WIDTH);
            kernels::add_product(seen.transposed(), deltas, width, weight_gradient);
            let deltas = Matrix::new(floats(deltas), rows, layer.outputs, width * WIDTH);
            kernels::back_through_tanh(deltas, &transposed[index - 1], below, previous);
        }
    }
}
