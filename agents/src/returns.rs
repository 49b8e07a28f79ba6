//! Advantages, as pure functions of arrays. Sample `t·replicas + r` is step t of replica r.

use macm_envs::{Ending, Spec};

/// The γ to learn with by default: the problem's own discount if it states one.
pub fn default_gamma(spec: &Spec) -> f32 {
    spec.discount.unwrap_or(0.97) as f32
}

/// One-step errors δ(t) = r(t) + γ·V(t + 1) − V(t).
///
/// V(t + 1) is zero after a termination. After a truncation it comes from `bootstraps`, which pairs
/// each truncated sample with the value of the state that it reached. No replica's last step may be
/// [`Ending::Continues`].
pub fn td_errors(
    rewards: &[f32],
    values: &[f32],
    endings: &[Ending],
    bootstraps: impl Iterator<Item = (usize, f32)>,
    replicas: usize,
    gamma: f32,
) -> Vec<f32> {
    assert!(rewards.len() == values.len() && values.len() == endings.len());
    let mut errors: Vec<f32> =
        rewards.iter().zip(values).map(|(reward, value)| reward - value).collect();
    for ((error, next), &ending) in errors.iter_mut().zip(&values[replicas..]).zip(endings) {
        *error += if ending == Ending::Continues { gamma * next } else { 0.0 };
    }
    bootstraps.for_each(|(sample, value)| errors[sample] += gamma * value);
    errors
}

/// Generalised advantages (Schulman and others): A(t) = δ(t) + `decay`·A(t + 1) within an episode,
/// where `decay` is γλ.
pub fn advantages(errors: &[f32], endings: &[Ending], replicas: usize, decay: f32) -> Vec<f32> {
    assert_eq!(errors.len(), endings.len());
    let mut advantages = errors.to_vec();
    for start in (0..errors.len() - replicas).step_by(replicas).rev() {
        let (now, next) = advantages[start..].split_at_mut(replicas);
        for ((advantage, next), &ending) in now.iter_mut().zip(next).zip(&endings[start..]) {
            *advantage += if ending == Ending::Continues { decay * *next } else { 0.0 };
        }
    }
    advantages
}

/// n-step advantages: A(t) = δ(t) + γ·δ(t + 1) + … over at most `steps` steps within an episode.
pub fn windowed_advantages(
    errors: &[f32],
    endings: &[Ending],
    replicas: usize,
    gamma: f32,
    steps: usize,
) -> Vec<f32> {
    assert_eq!(errors.len(), endings.len());
    let carried: Vec<f32> = endings
        .iter()
        .map(|&ending| if ending == Ending::Continues { gamma } else { 0.0 })
        .collect();
    let (mut advantages, mut shorter) = (errors.to_vec(), errors.to_vec());
    for _ in 1..steps {
        std::mem::swap(&mut advantages, &mut shorter);
        let terms = errors.iter().zip(&carried).zip(&shorter[replicas..]);
        for (advantage, ((error, carried), next)) in advantages.iter_mut().zip(terms) {
            *advantage = error + carried * next;
        }
    }
    advantages
}

/// The mean and the variance.
pub fn moments(values: impl Iterator<Item = f32>) -> (f32, f32) {
    let (mut count, mut sum, mut squares) = (0.0, 0.0, 0.0);
    for value in values.map(f64::from) {
        (count, sum, squares) = (count + 1.0, sum + value, squares + value * value);
    }
    let mean = sum / count;
    (mean as f32, (squares / count - mean * mean).max(0.0) as f32)
}

#[cfg(test)]
mod tests {
    use Ending::*;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn truncation_bootstraps_and_termination_does_not() {
        // Two replicas, whose first episodes end in different ways after one step.
        let endings = [Terminated, Truncated, Continues, Continues, Truncated, Terminated];
        let values = [2.0, 2.0, 4.0, 4.0, 6.0, 6.0];
        let errors =
            td_errors(&[1.0; 6], &values, &endings, [(1, 10.0), (4, 20.0)].into_iter(), 2, 0.5);
        assert_eq!(errors, [-1.0, 4.0, 0.0, 0.0, 5.0, -5.0]);
        assert_eq!(advantages(&errors, &endings, 2, 0.25), [-1.0, 4.0, 1.25, -1.25, 5.0, -5.0]);
    }

    #[test]
    fn a_window_stops_at_its_length_and_at_the_end_of_an_episode() {
        let (errors, endings) =
            ([1.0, 2.0, 4.0, 8.0, 16.0], [Continues, Continues, Terminated, Continues, Truncated]);
        let windowed = |steps| windowed_advantages(&errors, &endings, 1, 0.5, steps);
        assert_eq!(windowed(1), errors);
        assert_eq!(windowed(2), [2.0, 4.0, 4.0, 16.0, 16.0]);
        assert_eq!(windowed(9), advantages(&errors, &endings, 1, 0.5));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn with_lambda_one_the_advantage_is_the_return_less_the_value(
            steps in prop::collection::vec((-1f32..1.0, -5f32..5.0), 1..30),
            gamma in 0f32..1.0,
        ) {
            let (rewards, values): (Vec<f32>, Vec<f32>) = steps.into_iter().unzip();
            let mut endings = vec![Continues; rewards.len()];
            endings[rewards.len() - 1] = Terminated;
            let errors = td_errors(&rewards, &values, &endings, [].into_iter(), 1, gamma);
            let discounted = rewards.iter().rev().fold(0.0, |later, reward| reward + gamma * later);
            prop_assert!((advantages(&errors, &endings, 1, gamma)[0] - (discounted - values[0])).abs() < 1e-4);
        }
    }
}
