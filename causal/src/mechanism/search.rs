//! Picks a quantity's causes from many candidates.
//!
//! Those that go with what is still unexplained are offered to the tree, a few at a time. A greedy tree
//! also takes up mere correlates, so at the end each cause must prove that the tree is worse without it.

use itertools::Itertools;

use super::{Detail, MAX_CAUSES, Mechanism, Series, series::sum_of};

const MAX_OFFERS: usize = 5;
/// The log likelihood that a cause must earn, besides that of being one among so many.
const CAUSE_COST: f64 = 3.0;
/// A score test with this chi-square is beyond chance, even after thousands of them.
const BEYOND_CHANCE: f64 = 30.0;
/// Past the first offers, candidates with a lower one are not worth a tree.
const WORTH_A_TRY: f64 = 8.0;

/// The chi-square of a score test for whether `values` go with `errors`, whose mean is zero.
fn association(values: &[f32], mean: f32, errors: &[f32]) -> f64 {
    let sum = sum_of(values, errors, |value, error| (value - mean) * error);
    let variance = sum_of(values, errors, |value, error| ((value - mean) * error).powi(2));
    if variance > 0.0 { sum * sum / variance } else { 0.0 }
}

/// Whether `candidate` predicts a mechanism's `errors` beyond chance, and so is a cause that it lacks or
/// stands in for one.
pub fn bears_on(candidate: &Series<'_>, errors: &[f32]) -> bool {
    let Some(levels) = candidate.levels else {
        return association(candidate.values, candidate.mean, errors) > BEYOND_CHANCE;
    };
    (0..levels).any(|level| {
        let is_level = candidate.values.iter().map(|&own| f32::from(own == level as f32));
        let is_level = is_level.collect_vec();
        association(&is_level, Series::new(&is_level, None).mean, errors) > BEYOND_CHANCE
    })
}

/// Takes out of `errors` what lines in the `candidates` explain, so that no copy of one bears on them.
pub fn purge(errors: &mut [f32], candidates: &[&Series<'_>]) {
    for _ in 0..MAX_CAUSES {
        let rated = candidates.iter().map(|own| (association(own.values, own.mean, errors), own));
        let best = rated.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|own| own.0 > WORTH_A_TRY);
        let Some((_, &&Series { values, mean, spread, .. })) = best else { break };
        let sum = sum_of(values, errors, |value, error| (value - mean) * error) as f32;
        let slope = sum / (spread * spread * values.len() as f32);
        errors.iter_mut().zip(values).for_each(|(error, value)| *error -= slope * (value - mean));
    }
}

/// The places of the causes of `effect` among `candidates`, in ascending order, and its mechanism. The
/// search starts from the `known` ones. Of candidates that are equally good, it takes the first.
pub fn search(
    effect: &Series<'_>,
    candidates: &[&Series<'_>],
    known: &[usize],
) -> (Vec<usize>, Mechanism) {
    let rows = effect.rows();
    let pick = |places: &[usize]| places.iter().map(|&place| candidates[place]).collect_vec();
    let fit = |places: &[usize]| Mechanism::fit(effect, &pick(places), &rows, Detail::Evident);
    let cost = CAUSE_COST + (candidates.len().max(1) as f64).ln();
    // The causes that the tree uses, and the tree as it is without the others.
    let grown = |offered: Vec<usize>| {
        let mut mechanism = fit(&offered);
        let used = (0..offered.len()).filter(|&place| mechanism.uses(place)).collect_vec();
        mechanism.renumber(&used);
        (used.into_iter().map(|place| offered[place]).collect_vec(), mechanism)
    };
    let worth = |own: &(Vec<usize>, Mechanism)| own.1.score - cost * own.0.len() as f64;

    let mut best = grown(known.to_vec());
    let mut offers = vec![0; candidates.len()];
    for offer in 0..MAX_OFFERS {
        if !effect.varies() || best.1.is_exact() && offer > 0 {
            break;
        }
        let errors = best.1.errors(effect, &pick(&best.0));
        let squares = errors.iter().map(|error| error * error).collect_vec();
        let mean_square = Series::new(&squares, None).mean;
        let sizes = squares.iter().map(|square| square - mean_square).collect_vec();
        let promise = |place: usize| {
            let Series { values, mean, .. } = *candidates[place];
            (association(values, mean, &errors) + association(values, mean, &sizes), place)
        };
        let others = (0..candidates.len()).filter(|place| !best.0.contains(place));
        let mut others =
            others.filter(|&place| candidates[place].varies()).map(promise).collect_vec();
        // A cause can matter only together with another, so the first few are tried whatever they promise.
        let is_due = |&(promise, place): &(f64, usize)| {
            (offers[place] == 0 && offer < 2) || (offers[place] < 2 && promise > WORTH_A_TRY)
        };
        others.retain(|own| is_due(own) && !best.1.is_exact());
        others.sort_by(|a, b| b.0.total_cmp(&a.0));
        others.truncate(MAX_CAUSES - best.0.len());
        if others.is_empty() {
            break;
        }
        others.iter().for_each(|own| offers[own.1] += 1);
        let tried = grown(others.iter().map(|own| own.1).chain(best.0.clone()).sorted().collect());
        if worth(&tried) > worth(&best) {
            best = tried;
        }
    }
    for cause in best.0.clone().into_iter().rev() {
        if best.0.contains(&cause) {
            let tried = grown(best.0.iter().copied().filter(|&other| other != cause).collect());
            if worth(&tried) >= worth(&best) {
                best = tried;
            }
        }
    }
    best
}
