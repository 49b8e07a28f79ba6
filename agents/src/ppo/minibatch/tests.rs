//! The hand-written gradient against finite differences of a loss written independently.

use std::collections::BTreeMap;

use macm_envs::{ActionSpace, Key};

use super::*;
use crate::{Choice, Decisions, Method, Shape, Tensor, View, kernels::floats, ppo::Config};

const SEEN: usize = 5;
/// The features besides the memory.
const FEATURES: usize = 7;

pub(in crate::ppo) fn ppo(hidden: &[usize], action: ActionSpace, memory: usize) -> Ppo {
    let config = Config {
        hidden: hidden.to_vec(),
        clip: 0.2,
        value_clip: Some(0.3),
        entropy: 0.05,
        ..Config::default()
    };
    let (observed, width) = (Vec::new(), FEATURES + memory);
    let shape =
        Shape { observed, policy_width: SEEN, width, memory, action, is_masked: true, horizon: 1 };
    Ppo::new(config, shape).unwrap()
}

pub(in crate::ppo) fn random_tensors(ppo: &Ppo) -> Vec<Tensor> {
    let (mut tensors, mut stream) = (ppo.export(&ppo.initial(Key::new(1))), Key::new(2).stream());
    tensors
        .iter_mut()
        .for_each(|tensor| tensor.values.fill_with(|| 0.6 * (stream.uniform() - 0.5)));
    tensors
}

/// Two agents' rollouts of so many `steps`.
fn random_samples(ppo: &Ppo, replicas: usize, steps: usize) -> Samples {
    let (shape, mut stream) = (&ppo.shape, Key::new(3).stream());
    let stride = shape.width + shape.mask_width() + shape.action.width() + field::COUNT;
    let mut rows: Vec<f32> =
        (0..2 * replicas * steps * stride).map(|_| 2.0 * stream.uniform() - 1.0).collect();
    for row in rows.chunks_mut(stride) {
        let (features, rest) = row.split_at_mut(shape.width);
        let (masks, rest) = rest.split_at_mut(shape.mask_width());
        let (actions, fields) = rest.split_at_mut(shape.action.width());
        if stream.chance(0.25) {
            features[FEATURES..].fill(0.0);
        }
        masks.fill_with(|| f32::from(stream.chance(0.7)));
        for (part, action) in shape.action.parts().zip(&mut *actions) {
            *action = stream.below(part.len()) as f32;
            masks[part.start + *action as usize] = 1.0;
        }
        fields[field::OLD_LOG_PROBABILITY] =
            actions.len() as f32 * (0.2 + 0.5 * stream.uniform()).ln();
        (fields[field::PRESENT], fields[field::BARRIER]) = (1.0, 0.1 * stream.uniform());
    }
    let credit =
        rows.chunks(stride).map(|row| row[stride - field::COUNT + field::CREDIT]).collect();
    Samples { rows, stride, credit, steps, replicas }
}

/// The tensors in double precision.
struct Plain(BTreeMap<String, Vec<f64>>);

impl Plain {
    fn affine(&self, weight: &str, inputs: &[f64]) -> Vec<f64> {
        let rows =
            self.0[weight].chunks(inputs.len()).zip(&self.0[&weight.replace("weight", "bias")]);
        rows.map(|(row, bias)| bias + row.iter().zip(inputs).map(|(w, x)| w * x).sum::<f64>())
            .collect()
    }

    fn network(&self, name: &str, inputs: &[f64]) -> Vec<f64> {
        let layers = (1..)
            .map(|layer| format!("{name}.{layer}.weight"))
            .take_while(|own| self.0.contains_key(own));
        layers.fold(self.affine(&format!("{name}.0.weight"), inputs), |sums, layer| {
            self.affine(&layer, &sums.iter().map(|sum| sum.tanh()).collect::<Vec<_>>())
        })
    }

    fn remember(&self, inputs: &[f64], old: &[f64]) -> Vec<f64> {
        let (x, h) =
            (self.affine("memory.weight_ih", inputs), self.affine("memory.weight_hh", old));
        let gate = |at: usize| 1.0 / (1.0 + (-x[at] - h[at]).exp());
        let new = |at: usize| {
            let (keep, last) = (gate(old.len() + at), 2 * old.len() + at);
            (1.0 - keep) * (x[last] + gate(at) * h[last]).tanh() + keep * old[at]
        };
        (0..old.len()).map(new).collect()
    }

    fn loss(&self, shape: &Shape, samples: &Samples) -> f64 {
        let credit: Vec<f64> = samples.credit.iter().copied().map(f64::from).collect();
        let (count, mean) = (credit.len() as f64, credit.iter().sum::<f64>() / credit.len() as f64);
        let spread =
            (credit.iter().map(|credit| (credit - mean).powi(2)).sum::<f64>() / count).sqrt();
        let (mut total, mut memories) = (0.0, Vec::<Vec<f64>>::new());
        for (at, row) in samples.rows.chunks(samples.stride).enumerate() {
            let row: Vec<f64> = row.iter().copied().map(f64::from).collect();
            let (masks, rest) = row[shape.width..].split_at(shape.mask_width());
            let (actions, fields) = rest.split_at(shape.action.width());
            let played = &row[FEATURES..shape.width];
            let goes_on = !(at / samples.replicas).is_multiple_of(samples.steps)
                && played.iter().any(|&own| own != 0.0);
            let old = if goes_on { &memories[at - samples.replicas] } else { played };
            memories.push(if old.is_empty() {
                Vec::new()
            } else {
                self.remember(&row[..SEEN], old)
            });
            let outputs = self.network("policy", &[&row[..SEEN], &memories[at]].concat());
            let [log, entropy, barrier, weight] = odds(&shape.action, &outputs, masks, actions);
            let ratio = (log - fields[field::OLD_LOG_PROBABILITY]).exp();
            let advantage = (fields[field::CREDIT] - mean) / spread;
            let gain = (ratio * advantage).min(ratio.clamp(0.8, 1.2) * advantage);
            let (value, old) =
                (self.network("critic", &row[..shape.width])[0], fields[field::OLD_VALUE]);
            let error = |value: f64| (value - fields[field::TARGET]).powi(2);
            let value_loss = 0.5 * error(value).max(error(value.clamp(old - 0.3, old + 0.3)));
            total += 0.5 * value_loss
                + weight * (fields[field::BARRIER] * barrier - gain - 0.05 * entropy);
        }
        total / count
    }
}

/// The action's log-likelihood, the entropy, the barrier, and whether the sample counts.
fn odds(space: &ActionSpace, outputs: &[f64], masks: &[f64], actions: &[f64]) -> [f64; 4] {
    let (mut chosen, mut entropy, mut barrier) = (0.0, 0.0, 0.0);
    if let ActionSpace::Continuous(_) = space {
        for ((mean, spread), action) in outputs.iter().zip(&outputs[actions.len()..]).zip(actions) {
            let log = 2.5 * (0.4 * spread + 0.62).tanh() - 2.0;
            chosen += -0.5 * ((action - mean) / log.exp()).powi(2) - log;
            (entropy, barrier) = (entropy + log, barrier + 0.5 * mean * mean);
        }
        return [chosen, entropy, barrier, masks[0]];
    }
    for (part, &action) in space.parts().zip(actions) {
        let allowed: Vec<usize> = part.clone().filter(|&choice| masks[choice] == 1.0).collect();
        let log = |choice: usize| {
            outputs[choice] - allowed.iter().map(|&a| outputs[a].exp()).sum::<f64>().ln()
        };
        chosen += log(part.start + action as usize);
        entropy += allowed.iter().map(|&a| -log(a).exp() * log(a)).sum::<f64>();
        barrier += allowed.iter().map(|&a| -log(a)).sum::<f64>() / allowed.len() as f64;
    }
    [chosen, entropy, barrier, 1.0]
}

#[test]
fn the_gradient_matches_finite_differences() {
    let (three, plane) = (ActionSpace::Discrete(3), ActionSpace::Continuous(vec![(-1.0, 1.0); 2]));
    for (hidden, action, memory, replicas, steps) in [
        (&[5][..], three.clone(), 0, 2, 1),
        (&[16, 33], three.clone(), 0, 19, 1),
        (&[70, 20, 64], three.clone(), 0, 34, 1),
        (&[9], ActionSpace::MultiDiscrete(vec![2, 4, 3]), 0, 19, 1),
        (&[9], plane.clone(), 0, 19, 1),
        (&[9], three, 3, 19, 5),
        (&[20, 6], plane, 18, 3, 7),
    ] {
        let ppo = ppo(hidden, action, memory);
        let (samples, tensors) = (random_samples(&ppo, replicas, steps), random_tensors(&ppo));
        let (parameters, chosen) =
            (ppo.import(&tensors).unwrap(), Vec::from_iter(0..2 * replicas as u32));
        let mut gradient = Parameters::zeros(ppo.parameter_count());
        let minibatch = Minibatch::new(&ppo, parameters.lanes(), &samples, &chosen, 0.0);
        minibatch.part(&chosen, gradient.lanes_mut(), &mut Sums::default());

        let slopes = ppo.export(&gradient);
        assert_eq!(ppo.import(&slopes).unwrap(), gradient, "the padding must have no gradient");
        assert!(floats(gradient.lanes()).iter().any(|slope| slope.abs() > 1e-2));
        let precise = |own: Tensor| (own.name, own.values.into_iter().map(f64::from).collect());
        let mut plain = Plain(tensors.into_iter().map(precise).collect());
        for Tensor { name, values, .. } in &slopes {
            for (index, &slope) in values.iter().enumerate().step_by(1 + values.len() / 23) {
                let mut loss_after = |change: f64| {
                    plain.0.get_mut(name).unwrap()[index] += change;
                    plain.loss(&ppo.shape, &samples)
                };
                let (up, down, _) = (loss_after(1e-6), loss_after(-2e-6), loss_after(1e-6));
                let expected = (up - down) / 2e-6;
                assert!(
                    (f64::from(slope) - expected).abs() < 2e-5,
                    "{name}[{index}]: {slope} and {expected}"
                );
            }
        }
    }
}

#[test]
fn a_row_gets_the_same_bits_in_any_batch() {
    for memory in [0, 20] {
        let ppo = ppo(&[40, 64], ActionSpace::Discrete(3), memory);
        let (samples, parameters) =
            (random_samples(&ppo, 37, 1), ppo.import(&random_tensors(&ppo)).unwrap());
        let columns = |from: usize, to: usize| -> Vec<f32> {
            samples.rows.chunks(samples.stride).flat_map(|row| row[from..to].to_vec()).collect()
        };
        let width = ppo.shape.width;
        let (features, masks) = (columns(0, width), columns(width, width + 3));
        let act = |first: usize, rows: usize| {
            let [mut actions, mut odds, mut kept] =
                [1, 3, memory].map(|width| vec![0.0; rows * width]);
            let features = &features[first * width..][..rows * width];
            let view = View { rows, features, masks: &masks[first * 3..][..rows * 3] };
            let out =
                Decisions { actions: &mut actions, probabilities: &mut odds, memory: &mut kept };
            ppo.act(&parameters, view, Choice::Greedy, out);
            (odds, kept)
        };
        let (together, (odds, kept)) =
            (act(0, 74), (0..74).map(|row| act(row, 1)).unzip::<_, _, Vec<_>, Vec<_>>());
        assert_eq!(together, (odds.concat(), kept.concat()));
        assert!(together.0.iter().zip(&masks).all(|(&odds, &mask)| (odds > 0.0) == (mask == 1.0)));
    }
}
