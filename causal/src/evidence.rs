//! Tests that stay valid however often one looks at accumulating data.
//!
//! Evidence is an e-value: a non-negative statistic whose mean is at most 1 under the null
//! hypothesis at any stopping time. E-values may be averaged, whatever their dependence.

/// The logarithm of the normal-mixture e-value for a martingale `sum` with accumulated `variance`:
///
/// ln E = sum² / (2 (variance + ρ)) − ½ ln(1 + variance / ρ).
///
/// `prior_variance` is ρ. It must be fixed beforehand, and sets when the test is most powerful.
pub fn log_e_value(sum: f64, variance: f64, prior_variance: f64) -> f64 {
    0.5 * (sum * sum / (variance + prior_variance) - (variance / prior_variance).ln_1p())
}

/// The e-BH procedure: rejecting every hypothesis whose log e-value reaches the returned threshold
/// keeps the false discovery rate at `rate` under any dependence.
///
/// `log_e_values` may leave out those of the `hypotheses` that are below ln(1 / `rate`), which can
/// never be rejected.
pub fn discovery_threshold(mut log_e_values: Vec<f64>, hypotheses: usize, rate: f64) -> f64 {
    log_e_values.sort_unstable_by(|a, b| b.total_cmp(a));
    let needed = |discoveries: usize| (hypotheses as f64 / (rate * discoveries as f64)).ln();
    (1..=log_e_values.len())
        .rfind(|&discoveries| log_e_values[discoveries - 1] >= needed(discoveries))
        .map_or(f64::INFINITY, needed)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

    #[test]
    fn the_e_value_equals_its_defining_integral() {
        let (sum, variance, prior): (f64, f64, f64) = (7.0, 11.0, 3.0);
        let density =
            |x: f64| (prior / std::f64::consts::TAU).sqrt() * (-prior * x * x / 2.0).exp();
        let integral: f64 = (-5000..5000)
            .map(|step| f64::from(step) * 1e-3)
            .map(|x| (x * sum - x * x * variance / 2.0).exp() * density(x) * 1e-3)
            .sum();
        assert!((log_e_value(sum, variance, prior) - integral.ln()).abs() < 1e-9);
    }

    #[test]
    fn looking_after_every_toss_keeps_the_error_rate() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut alarms = |heads: f64| {
            let mut ever_rejects = || {
                let mut sum = 0.0;
                (1..=2000).any(|tosses| {
                    sum += if rng.random_bool(heads) { 1.0 } else { -1.0 };
                    log_e_value(sum, f64::from(tosses), 25.0) >= 20f64.ln()
                })
            };
            (0..1000).filter(|_| ever_rejects()).count()
        };
        assert!(alarms(0.5) <= 50);
        assert!(alarms(0.56) >= 950);
    }

    #[test]
    fn the_threshold_steps_up_past_a_gap() {
        // Of 10 hypotheses at rate 0.1, one discovery needs 100, two 50 and three 33.3.
        let logs = |values: &[f64]| values.iter().map(|value| value.ln()).collect();
        let threshold = discovery_threshold(logs(&[40.0, 90.0, 35.0, 12.0]), 10, 0.1);
        assert!((threshold.exp() - 100.0 / 3.0).abs() < 1e-9);
        assert_eq!(discovery_threshold(logs(&[90.0, 40.0]), 10, 0.1), f64::INFINITY);
    }
}
