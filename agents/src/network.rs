//! A multilayer perceptron with tanh, and its gradient.
//!
//! A network is only a layout: its weights live in a slice of lanes that the caller owns. Rows are
//! processed in blocks small enough for all their activations to stay in the first-level cache.

use macm_envs::Key;

use crate::{
    kernels::{self, Lane, Matrix, WIDTH, floats, floats_mut, lanes},
    layout::{Place, Slot, orthogonal},
};

/// The most rows in one pass.
pub(crate) const BLOCK: usize = 32;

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
    /// Lays out a network whose parameters begin at lane `next`, and moves that past them.
    pub(crate) fn new(next: &mut usize, inputs: usize, hidden: &[usize], outputs: usize) -> Self {
        let mut slot = |rows, columns| Slot::take(next, rows, columns);
        let (mut layers, mut inputs) = (Vec::new(), inputs);
        for &outputs in hidden {
            let (weights, bias) = (slot(inputs, outputs), slot(1, outputs));
            layers.push(Layer { inputs, outputs, weights, bias });
            inputs = outputs;
        }
        let (weights, bias) = (slot(outputs, inputs), slot(1, outputs));
        Self { hidden: layers, head: Layer { inputs, outputs, weights, bias } }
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

    /// Orthogonal weights with gain √2, and `head_gain` for the head.
    pub(crate) fn initialise(&self, parameters: &mut [f32], head_gain: f32, key: Key) {
        for (index, (Layer { inputs, outputs, .. }, at)) in self.layers().enumerate() {
            let gain = if index == self.hidden.len() { head_gain } else { 2f32.sqrt() };
            let basis = orthogonal(inputs, outputs, key.at(index).stream());
            for (input, output) in (0..inputs).flat_map(|i| (0..outputs).map(move |o| (i, o))) {
                parameters[at(input, output)] = gain * basis[(input, output)];
            }
        }
    }

    /// Spreads the hidden biases evenly over ±1.5. Without them the network is an odd function, and
    /// is slow to learn even ones of centred features, such as distances.
    pub(crate) fn offset(&self, parameters: &mut [f32], key: Key) {
        let mut stream = key.stream();
        for &Layer { outputs, bias, .. } in &self.hidden {
            parameters[bias.at(0, 0)..][..outputs].fill_with(|| 3.0 * (stream.uniform() - 0.5));
        }
    }

    pub(crate) fn places(&self, prefix: &str) -> Vec<Place> {
        let of_layer = |(index, (Layer { inputs, outputs, bias, .. }, at))| {
            [
                Place::weights(format!("{prefix}.{index}.weight"), (inputs, outputs), at),
                Place::vector(format!("{prefix}.{index}.bias"), outputs, |own| bias.at(0, own)),
            ]
        };
        self.layers().enumerate().flat_map(of_layer).collect()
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
        self.hidden[1..].iter().map(|layer| layer.weights.transposed(parameters, 0)).collect()
    }

    /// The weights of the inputs from `first` on, as [`add_input_slopes`](Self::add_input_slopes) needs them.
    pub(crate) fn transpose_inputs(&self, parameters: &[Lane], first: usize) -> Vec<Lane> {
        self.hidden[0].weights.transposed(parameters, first)
    }

    /// After [`backward`](Self::backward), adds the derivatives with respect to those inputs to the `rows`
    /// of `slopes`.
    pub(crate) fn add_input_slopes(
        &self,
        transposed: &[Lane],
        workspace: &Workspace,
        rows: usize,
        slopes: &mut [Lane],
    ) {
        let Layer { outputs, bias, .. } = self.hidden[0];
        let deltas =
            Matrix::new(floats(&workspace.activations[0]), rows, outputs, bias.lanes() * WIDTH);
        kernels::add_product(deltas, transposed, slopes.len() / rows, slopes);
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
