//! Mechanisms against the rules that made their rows.

use macm_causal::mechanism::{Detail, Mechanism, Series, Verdict, bears_on, purge, search};
use rand::RngExt;

use crate::support::{Random, assert_near, seeded};

const ROWS: usize = 2000;
/// The first columns are switches, and the others numbers from −1 to 1.
const SWITCHES: usize = 4;

struct Rows {
    columns: Vec<Vec<f32>>,
    effect: Vec<f32>,
}

/// `rule` gets a row, its number, and a noise from −1 to 1.
fn rows(random: &mut Random, rule: impl Fn(&[f32], usize, f32) -> f32) -> Rows {
    let mut all = Rows { columns: vec![Vec::new(); 30], effect: Vec::new() };
    for number in 0..ROWS {
        let mut row: Vec<f32> = (0..30).map(|_| random.random_range(-1.0..1.0)).collect();
        row[..SWITCHES].iter_mut().for_each(|own| *own = f32::from(*own > 0.0));
        all.effect.push(rule(&row, number, random.random_range(-1.0..1.0)));
        all.columns.iter_mut().zip(row).for_each(|(column, own)| column.push(own));
    }
    all
}

impl Rows {
    fn with<T>(
        &self,
        places: &[usize],
        levels: Option<usize>,
        work: impl FnOnce(&Series<'_>, &[&Series<'_>]) -> T,
    ) -> T {
        let series =
            |&place: &usize| Series::new(&self.columns[place], (place < SWITCHES).then_some(2));
        let all: Vec<Series<'_>> = places.iter().map(series).collect();
        work(&Series::new(&self.effect, levels), &all.iter().collect::<Vec<_>>())
    }

    fn search(&self, levels: Option<usize>) -> (Vec<usize>, Mechanism) {
        self.with(&Vec::from_iter(0..30), levels, |effect, all| search(effect, all, &[0, 1, 2, 3]))
    }
}

#[test]
fn the_search_finds_the_causes_of_lines_switches_and_tables_and_no_others() {
    type Rule = fn(&[f32], usize, f32) -> f32;
    let cases: [(Rule, _, &[usize]); 6] = [
        (|_, _, noise| noise, None, &[]),
        (|row, _, noise| row[7] - 0.3 * row[20] + noise, None, &[7, 20]),
        (|row, _, noise| row[1] * row[9] + 0.2 * noise, None, &[1, 9]),
        (|row, _, _| row[5].max(row[6]), None, &[5, 6]),
        // No one of these three says anything alone.
        (|row, _, _| if row[0] == row[2] { row[11] + 2.0 } else { 0.0 }, None, &[0, 2, 11]),
        (
            |row, _, noise| f32::from(noise < if row[8] > 0.0 { row[3] - 0.5 } else { 0.9 }),
            Some(2),
            &[3, 8],
        ),
    ];
    for (rule, levels, causes) in cases {
        for mut random in seeded(4) {
            assert_eq!(rows(&mut random, rule).search(levels).0, causes);
        }
    }
}

#[test]
fn slopes_counterfactuals_and_interactions_have_their_exact_values() {
    for mut random in seeded(3) {
        let (_, line) =
            rows(&mut random, |row, _, _| 2.0 * row[7] - 0.5 * row[20] + 3.0).search(None);
        assert!(line.is_exact());
        assert_near(line.slope(1).unwrap().into(), -0.5, 1e-4);

        let data = rows(&mut random, |row, _, noise| row[1] * row[9] + row[12] + 0.1 * noise);
        let (causes, own) = data.search(None);
        assert!(!own.is_exact() && own.slope(1).is_none());
        // The noise was 0.05.
        let imagined =
            own.counterfactual(|at| [0.0, 0.8, 0.2][at], 0.25, |at| [1.0, 0.8, 0.2][at], 0.5);
        assert_near(imagined.into(), 1.05, 0.03);
        data.with(&causes, None, |_, causes| {
            assert_near(own.interaction(causes, 1, 0).into(), 0.5, 0.15);
            assert_near(own.interaction(causes, 2, 0).into(), 0.0, 0.01);
        });
    }
}

#[test]
fn errors_point_to_a_missing_cause_but_not_to_a_copy_of_a_known_one() {
    for mut random in seeded(3) {
        let data = rows(&mut random, |row, _, noise| row[7] + 0.5 * row[8] + 0.5 * row[9] + noise);
        let mut errors = data.with(&[7], None, |effect, causes| {
            Mechanism::fit(effect, causes, &effect.rows(), Detail::Evident).errors(effect, causes)
        });
        data.with(&[7, 8, 9, 10], None, |_, all| {
            let bearing =
                |errors: &[f32]| Vec::from_iter(all.iter().map(|own| bears_on(own, errors)));
            assert_eq!(bearing(&errors), [false, true, true, false]);
            purge(&mut errors, &all[..2]);
            assert_eq!(bearing(&errors), [false, false, true, false]);
        });
    }
}

#[test]
fn a_new_rule_is_a_change_and_new_values_of_a_cause_are_not() {
    const FIRST_NEW: usize = 1500;
    let judge = |data: &Rows| {
        data.with(&[7], None, |effect, causes| {
            let old = &effect.rows()[..FIRST_NEW];
            Mechanism::fit(effect, causes, old, Detail::Evident).judge(effect, causes, FIRST_NEW)
        })
    };
    for mut random in seeded(10) {
        assert_eq!(judge(&rows(&mut random, |_, _, _| 0.0)), Verdict::Holds);
        assert_eq!(judge(&rows(&mut random, |row, _, _| row[7])), Verdict::Holds);
        assert!(judge(&rows(&mut random, |row, _, noise| row[7] + noise)) < Verdict::Failing);
        let moved = |row: &[f32], number, _| if number < FIRST_NEW { row[7] } else { row[8] };
        assert_eq!(judge(&rows(&mut random, moved)), Verdict::Changed);
        let raised = |_: &[f32], number, noise| noise + 0.5 * f32::from(number >= FIRST_NEW);
        assert_eq!(judge(&rows(&mut random, raised)), Verdict::Changed);

        let mut further = rows(&mut random, |_, _, _| 0.0);
        further.columns[7][FIRST_NEW..].iter_mut().for_each(|own| *own += 2.5);
        further.effect = further.columns[7].iter().map(|own| own.min(1.5)).collect();
        assert!(judge(&further) < Verdict::Changed);
    }
}
