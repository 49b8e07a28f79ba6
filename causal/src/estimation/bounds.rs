//! Bounds on a mean that is not identifiable.
//!
//! The rows that did not get the treatment might have had any outcome in the range (Manski). An
//! instrument narrows that, and for a treatment of two levels as far as can be (Balke and Pearl, in
//! Richardson and Robins's form).

use itertools::Itertools;

use super::{Data, Estimate, jackknife::Groups};
use crate::Result;

/// Rarer levels of an instrument are passed over, as their noise would pass for information.
const FEWEST_ROWS: f64 = 30.0;

/// The shares of some rows, by whether they got the treatment and by their outcome, which counts partly
/// as the least and partly as the greatest.
type Shares = [[f64; 2]; 2];

/// The most that the outcome's share at `end` can be under the treatment.
fn at_most(strata: &[Shares], end: usize, is_binary: bool) -> f64 {
    let single = strata.iter().map(|[others, own]| own[end] + others[0] + others[1]);
    let pairs = strata
        .iter()
        .permutations(2)
        .filter(|_| is_binary)
        .map(|pair| pair[0][1][end] + pair[0][0][0] + pair[1][1][end] + pair[1][0][1]);
    single.chain(pairs).fold(1.0, f64::min)
}

fn with_instrument(data: &Data, instrument: Option<(&[u8], usize)>) -> Result<[Estimate; 2]> {
    let (groups, [low, high], levels) =
        (Groups::new(&data.sources), data.range(), instrument.map_or(1, |own| own.1));
    let is_binary = matches!(data.arms[0][..], [(node, _)] if data.column(node).levels().is_some_and(|own| own.1 == 2));
    // By arm, level and group.
    let mut counts = vec![vec![vec![Shares::default(); groups.count]; levels]; data.arms.len()];
    for (row, &group) in groups.of_row[0].iter().enumerate() {
        let (upper, level) = (
            if high > low { (data.outcomes[row] - low) / (high - low) } else { 0.0 },
            instrument.map_or(0, |own| own.0[row].into()),
        );
        for (arm, counts) in data.arms.iter().zip(&mut counts) {
            let own = &mut counts[level][group][usize::from(
                arm.iter().all(|&(node, value)| data.column(node).value(row) == value),
            )];
            *own = [own[0] + 1.0 - upper, own[1] + upper];
        }
    }
    let rows = |shares: &Shares| shares.as_flattened().iter().sum::<f64>();
    let bound = |arm: usize, end: usize, skipped: Option<usize>| {
        let shares = |groups: &Vec<Shares>| {
            let kept =
                || groups.iter().enumerate().filter(|own| Some(own.0) != skipped).map(|own| own.1);
            let total = kept().map(rows).sum::<f64>();
            [0, 1].map(|treated| {
                [0, 1].map(|end| kept().map(|own| own[treated][end]).sum::<f64>() / total)
            })
        };
        let strata = counts[arm]
            .iter()
            .filter(|groups| levels == 1 || groups.iter().map(rows).sum::<f64>() >= FEWEST_ROWS)
            .map(shares)
            .collect_vec();
        [high, low][end] + [low - high, high - low][end] * at_most(&strata, end, is_binary)
    };
    let estimate = |end: usize| {
        groups.estimate(|skipped| {
            Ok(bound(0, end, skipped)
                - if data.arms.len() > 1 { bound(1, 1 - end, skipped) } else { 0.0 })
        })
    };
    Ok([estimate(0)?, estimate(1)?])
}

/// The narrowest bounds from any one of the `instruments`, and which that is. Bounds that cross refute
/// their instrument. Without categorical treatments there are none.
pub(super) fn bounds(
    data: &Data,
    instruments: &[usize],
) -> Result<Option<([Estimate; 2], Option<usize>)>> {
    if !data.given.is_empty()
        || data.arms[0].iter().any(|own| data.column(own.0).levels().is_none())
    {
        return Ok(None);
    }
    let (mut best, width) =
        ((with_instrument(data, None)?, None), |[low, high]: &[Estimate; 2]| {
            high.value - low.value
        });
    for &node in instruments.iter().filter(|&&node| data.column(node).levels().is_some()) {
        let ends = with_instrument(data, data.column(node).levels())?;
        if (-1e-12..width(&best.0)).contains(&width(&ends)) {
            best = (ends, Some(node));
        }
    }
    Ok(Some(best))
}
