//! The hand-written gradient against finite differences of a loss written independently.

use macm_envs::ActionSpace;

use super::*;
use crate::{Choice, Decisions, Shape, Tensor, View, kernels::floats, ppo::Config};

const WIDTH_OF_ROW: usize = 7;
const CHOICES: usize = 3;
const STRIDE: usize = WIDTH_OF_ROW + CHOICES + field::COUNT;

fn ppo(hidden: &[usize]) -> Ppo {
    let config = Config {
        hidden: hidden.to_vec(),
        clip: 0.2,
        value_clip: Some(0.3),
        entropy: 0.05,
        ..Config::default()
    };
    let shape = Shape {
        observed: Vec::new(),
        policy_width: 5,
        width: WIDTH_OF_ROW,
        action: ActionSpace::Discrete(CHOICES),
        is_masked: true,

        horizon: 1,
    };
    Ppo::new(config, shape).unwrap()
}

fn random_tensors(ppo: &Ppo) -> Vec<Tensor> {
    let (mut tensors, mut stream) = (ppo.export(&ppo.initial(Key::new(1))), Key::new(2).stream());
    tensors
        .iter_mut()
        .for_each(|tensor| tensor.values.fill_with(|| 0.6 * (stream.uniform() - 0.5)));
    tensors
}

fn random_samples(count: usize) -> Samples {
    let mut stream = Key::new(3).stream();
    let mut rows: Vec<f32> = (0..count * STRIDE).map(|_| 2.0 * stream.uniform() - 1.0).collect();
    for row in rows.chunks_mut(STRIDE) {
        let (masks, fields) = row[WIDTH_OF_ROW..].split_at_mut(CHOICES);
        let action = stream.below(CHOICES);
        masks.fill_with(|| f32::from(stream.chance(0.7)));
        masks[action] = 1.0;
        fields[field::ACTION] = action as f32;
        fields[field::OLD_LOG_PROBABILITY] = (0.2 + 0.5 * stream.uniform()).ln();
        (fields[field::PRESENT], fields[field::BARRIER]) = (1.0, 0.1 * stream.uniform());
    }
    let credit =
        rows.chunks(STRIDE).map(|row| row[STRIDE - field::COUNT + field::CREDIT]).collect();
    Samples { rows, stride: STRIDE, credit }
}

/// Weights and biases in turn, in double precision.
fn plain_forward(layers: &[Vec<f64>], inputs: &[f64]) -> Vec<f64> {
    let mut values = inputs.to_vec();
    for (index, layer) in layers.chunks(2).enumerate() {
        if index > 0 {
            values.iter_mut().for_each(|value| *value = value.tanh());
        }
        let sum = |(row, bias): (&[f64], &f64)| {
            bias + row.iter().zip(&values).map(|(w, x)| w * x).sum::<f64>()
        };
        values = layer[0].chunks(values.len()).zip(&layer[1]).map(sum).collect();
    }
    values
}

fn plain_loss(tensors: &[Vec<f64>], samples: &Samples) -> f64 {
    let (policy, critic) = tensors[..tensors.len() - 1].split_at(tensors.len() / 2);
    let credit: Vec<f64> = samples.credit.iter().copied().map(f64::from).collect();
    let (count, mean) = (credit.len() as f64, credit.iter().sum::<f64>() / credit.len() as f64);
    let spread = (credit.iter().map(|credit| (credit - mean).powi(2)).sum::<f64>() / count).sqrt();
    let sample_loss = |row: &[f32]| {
        let row: Vec<f64> = row.iter().copied().map(f64::from).collect();
        let (masks, fields) = row[WIDTH_OF_ROW..].split_at(CHOICES);
        let logits = plain_forward(policy, &row[..5]);
        let allowed: Vec<usize> = (0..CHOICES).filter(|&choice| masks[choice] == 1.0).collect();
        let log = |choice: usize| {
            logits[choice] - allowed.iter().map(|&a| logits[a].exp()).sum::<f64>().ln()
        };
        let entropy: f64 = allowed.iter().map(|&a| -log(a).exp() * log(a)).sum();
        let barrier = allowed.iter().map(|&a| -log(a)).sum::<f64>() / allowed.len() as f64;
        let ratio =
            (log(fields[field::ACTION] as usize) - fields[field::OLD_LOG_PROBABILITY]).exp();
        let advantage = (fields[field::CREDIT] - mean) / spread;
        let gain = (ratio * advantage).min(ratio.clamp(0.8, 1.2) * advantage);
        let (value, old) =
            (plain_forward(critic, &row[..WIDTH_OF_ROW])[0], fields[field::OLD_VALUE]);
        let error = |value: f64| (value - fields[field::TARGET]).powi(2);
        let value_loss = 0.5 * error(value).max(error(value.clamp(old - 0.3, old + 0.3)));
        0.5 * value_loss - gain - 0.05 * entropy + fields[field::BARRIER] * barrier
    };
    samples.rows.chunks(STRIDE).map(sample_loss).sum::<f64>() / count
}

#[test]
fn the_gradient_matches_finite_differences() {
    for (hidden, count) in [(&[5][..], 3), (&[16, 33], 37), (&[70, 20, 64], 67)] {
        let (ppo, samples) = (ppo(hidden), random_samples(count));
        let tensors = random_tensors(&ppo);
        let (parameters, chosen) = (ppo.import(&tensors).unwrap(), Vec::from_iter(0..count as u32));
        let mut gradient = Parameters::zeros(ppo.parameter_count());
        let minibatch = Minibatch::new(&ppo, parameters.lanes(), &samples, &chosen, 0.0);
        minibatch.part(&chosen, gradient.lanes_mut(), &mut Sums::default());

        let slopes = ppo.export(&gradient);
        assert_eq!(ppo.import(&slopes).unwrap(), gradient, "the padding must have no gradient");
        assert!(floats(gradient.lanes()).iter().any(|slope| slope.abs() > 1e-2));
        let mut plain: Vec<Vec<f64>> =
            tensors.iter().map(|t| t.values.iter().copied().map(f64::from).collect()).collect();
        for (tensor, Tensor { name, values, .. }) in slopes.iter().enumerate() {
            for (index, &slope) in values.iter().enumerate().step_by(1 + values.len() / 23) {
                let mut loss_after = |change: f64| {
                    plain[tensor][index] += change;
                    plain_loss(&plain, &samples)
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
    let (ppo, samples) = (ppo(&[40, 64]), random_samples(75));
    let parameters = ppo.import(&random_tensors(&ppo)).unwrap();
    let columns = |from: usize, to: usize| -> Vec<f32> {
        samples.rows.chunks(STRIDE).flat_map(|row| row[from..to].to_vec()).collect()
    };
    let (features, masks) =
        (columns(0, WIDTH_OF_ROW), columns(WIDTH_OF_ROW, WIDTH_OF_ROW + CHOICES));
    let act = |first: usize, rows: usize| {
        let (mut actions, mut probabilities) = (vec![0.0; rows], vec![0.0; rows * CHOICES]);
        let features = &features[first * WIDTH_OF_ROW..][..rows * WIDTH_OF_ROW];
        let view = View { rows, features, masks: &masks[first * CHOICES..][..rows * CHOICES] };
        ppo.act(
            &parameters,
            view,
            Choice::Greedy,
            Decisions { actions: &mut actions, probabilities: &mut probabilities },
        );
        probabilities
    };
    let together = act(0, 75);
    assert_eq!(together, (0..75).flat_map(|row| act(row, 1)).collect::<Vec<_>>());
    assert!(
        together
            .iter()
            .zip(&masks)
            .all(|(&probability, &mask)| (probability > 0.0) == (mask == 1.0))
    );
}

#[test]
fn rescaling_the_critic_keeps_its_predictions() {
    let ppo = Arc::new(ppo(&[8]));
    let mut parameters = ppo.import(&random_tensors(&ppo)).unwrap();
    parameters.values_mut()[VALUE_SPREAD] = 2.0;
    let (mut trainer, features) = (PpoTrainer::new(ppo.clone()), [0.5; WIDTH_OF_ROW]);
    trainer.state.updates = 3;
    let before = ppo.values(&parameters, 1, &features)[0];
    trainer.rescale_critic(&mut parameters, (100.0, 400.0));
    assert!(parameters.values()[VALUE_SPREAD] > 10.0);
    assert!((ppo.values(&parameters, 1, &features)[0] - before).abs() < 1e-4);
}

#[test]
fn every_sample_is_in_exactly_one_minibatch() {
    let split = split(103, 4, Key::new(5));
    assert_eq!(split.iter().map(Vec::len).collect::<Vec<_>>(), [26, 26, 26, 25]);
    let mut all = split.concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..103));
}
