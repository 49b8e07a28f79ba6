//! Grows a mechanism's tree, for as long as a split earns more log likelihood than it costs.

use fearless_simd::Level;
use itertools::Itertools;

use super::{
    Leaf, MAX_CAUSES, Mechanism, Node, Series,
    cuts::{self, Cut, LEAF_ROWS},
    regression::{EFFECT, FLOOR, Line, Moments, ONE, Row, residual},
    series::BINS,
};

const CATEGORY: usize = MAX_CAUSES + 1;
const MAX_DEPTH: usize = 12;
/// A leaf keeps its noise as so many means of its sorted residuals, from so many rows each.
const NOISE_POINTS: usize = 32;
const ROWS_PER_POINT: usize = 8;

/// How readily a tree grows.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Only by what is clearly there, which suits a search for causes.
    Evident,
    /// By whatever seems to help. It has little bias, so refits to resamples give honest intervals.
    Fine,
}

struct Grower<'a> {
    level: Level,
    effect: &'a Series<'a>,
    causes: &'a [&'a Series<'a>],
    cuts: Vec<Cut>,
    /// Each row's bin of each cause, then that of the cut that matches two, and at `CATEGORY` its effect's.
    bins: Vec<[u8; MAX_CAUSES + 2]>,
    /// Each row's standardised values, if the effect is a number.
    rows: Vec<Row>,
    /// Of one free parameter, and of choosing among the causes.
    costs: (f64, f64),
    nodes: Vec<Node>,
}

pub(super) fn grow(
    effect: &Series<'_>,
    causes: &[&Series<'_>],
    rows: &[u32],
    detail: Detail,
) -> Mechanism {
    assert!(causes.len() <= MAX_CAUSES && !rows.is_empty());
    let is_categorical = effect.levels.is_some();
    let mut bins = vec![[0; MAX_CAUSES + 2]; rows.len()];
    for (place, series) in
        causes.iter().copied().enumerate().chain(is_categorical.then_some((CATEGORY, effect)))
    {
        let own = &series.bins().of_rows;
        bins.iter_mut().zip(rows).for_each(|(bins, &row)| bins[place] = own[row as usize]);
    }
    let mut cuts = Cut::all(causes);
    if let Some((cut, own)) = Cut::matching(effect, causes, rows) {
        bins.iter_mut().zip(own).for_each(|(bins, own)| bins[cut.column] = own);
        cuts.push(cut);
    }
    let mut blank = Row::default();
    blank[ONE] = 1.0;
    let mut values = vec![blank; if is_categorical { 0 } else { rows.len() }];
    for (place, series) in causes.iter().copied().enumerate().chain([(EFFECT, effect)]) {
        let factor = series.factor();
        for (values, &row) in values.iter_mut().zip(rows) {
            values[place] = (series.values[row as usize] - series.mean) * factor;
        }
    }
    let mut grower = Grower {
        costs: match detail {
            Detail::Evident => (0.5 * (rows.len() as f64).ln(), 3.0),
            Detail::Fine => (0.5, 0.0),
        },
        level: Level::new(),
        cuts,
        rows: values,
        nodes: Vec::new(),
        effect,
        causes,
        bins,
    };
    let mut chosen = (0..rows.len() as u32).collect_vec();
    let score = match effect.levels {
        Some(levels) => grower.classify(&mut chosen, levels, 0),
        None => {
            let moments = Moments::new(grower.level, &grower.rows, &chosen, causes.len());
            grower.regress(&mut chosen, &moments, grower.line(&moments), 0)
        }
    };
    let tolerance = if is_categorical { 0.0 } else { 1e-3 * effect.spread };
    Mechanism { nodes: grower.nodes, score, tolerance, is_categorical }
}

/// The log likelihood of `counts` under their own frequencies, and how many of those are free.
fn multinomial(counts: &[u32]) -> (f64, f64) {
    let seen = || counts.iter().filter(|&&count| count > 0).map(|&count| f64::from(count));
    let total: f64 = seen().sum();
    (seen().map(|count| count * (count / total).ln()).sum(), seen().count() as f64 - 1.0)
}

impl Grower<'_> {
    /// Moves the rows that pass to the front, and returns both parts.
    fn divide<'a>(&self, chosen: &'a mut [u32], cut: Cut) -> (&'a mut [u32], &'a mut [u32]) {
        let mut passed = 0;
        for at in 0..chosen.len() {
            let bin = self.bins[chosen[at] as usize][cut.column];
            chosen.swap(passed, at);
            passed += usize::from((bin >= cut.bins.0) & (bin <= cut.bins.1));
        }
        chosen.split_at_mut(passed)
    }

    /// Adds a split, and returns the summed scores of the two `sides` that are grown under it.
    fn branch(&mut self, cut: Cut, mut sides: impl FnMut(&mut Self, usize) -> f64) -> f64 {
        let (at, Cut { cause, test, .. }) = (self.nodes.len(), cut);
        self.nodes.push(Node::Split { cause, test, otherwise: 0 });
        let first = sides(self, 0);
        self.nodes[at] = Node::Split { cause, test, otherwise: self.nodes.len() };
        first + sides(self, 1)
    }

    fn classify(&mut self, chosen: &mut [u32], levels: usize, depth: usize) -> f64 {
        let mut all = [0u32; BINS];
        chosen
            .iter()
            .for_each(|&row| all[usize::from(self.bins[row as usize][CATEGORY]) % BINS] += 1);
        let (parameter, choice) = self.costs;
        let worth = |counts: &[u32]| {
            let ((likelihood, free), rows) = (multinomial(counts), counts.iter().sum::<u32>());
            likelihood - free * parameter.min(0.5 * f64::from(rows + 1).ln())
        };
        let (own, mut best) = (worth(&all[..levels]), None);
        if multinomial(&all).1 > 0.0 && depth < MAX_DEPTH {
            let mut tables = vec![[[0u32; BINS]; BINS]; self.causes.len() + 1];
            for bins in chosen.iter().map(|&row| &self.bins[row as usize]) {
                for (table, &bin) in tables.iter_mut().zip(bins) {
                    table[usize::from(bin) % BINS][usize::from(bins[CATEGORY]) % BINS] += 1;
                }
            }
            let mut to_beat = own + choice + 1e-6;
            for table in &mut tables {
                for bin in 1..BINS {
                    let before = table[bin - 1];
                    table[bin].iter_mut().zip(before).for_each(|(sum, before)| *sum += before);
                }
            }
            for &cut in &self.cuts {
                let (passed, rest) = cut.sides(&tables[cut.column]);
                if passed != all && rest != all {
                    let score = worth(&passed[..levels]) + worth(&rest[..levels]);
                    if score > to_beat {
                        (to_beat, best) = (score + 1e-6, Some(cut));
                    }
                }
            }
        }
        let Some(cut) = best else {
            let noise = (0u8..).map(f32::from).zip(all).filter(|own| own.1 > 0).collect();
            self.nodes.push(Node::Leaf(Leaf { intercept: 0.0, slopes: Vec::new(), noise }));
            return own;
        };
        let sides: [_; 2] = self.divide(chosen, cut).into();
        self.branch(cut, |grower, side| grower.classify(sides[side], levels, depth + 1)) - choice
    }

    fn line(&self, moments: &Moments) -> Line {
        moments.line(self.causes.len(), self.costs.0 + self.costs.1)
    }

    fn regress(&mut self, chosen: &mut [u32], moments: &Moments, line: Line, depth: usize) -> f64 {
        let can_split =
            line.variance > 1e-3 * FLOOR && chosen.len() >= 2 * LEAF_ROWS && depth < MAX_DEPTH;
        let promising = || {
            let sums = cuts::sums(
                self.level,
                &self.rows,
                &self.bins,
                chosen,
                self.causes.len() + 1,
                &line,
            );
            cuts::promising(self.level, &self.cuts, &sums, moments, &line)
        };
        if let Some(cut) = can_split.then(promising).flatten() {
            let sides: [_; 2] = self.divide(chosen, cut).into();
            let smaller = usize::from(sides[1].len() < sides[0].len());
            let own = Moments::new(self.level, &self.rows, sides[smaller], self.causes.len());
            let mut parts = [moments.without(&own), own];
            parts.rotate_left(1 - smaller);
            let mut lines = parts.each_ref().map(|part| Some(self.line(part)));
            // A side has a mean and a variance of its own.
            let cost = 2.0 * self.costs.0 + self.costs.1;
            if lines.iter().flatten().map(|own| own.score).sum::<f64>() > line.score + cost {
                let side = |grower: &mut Self, side: usize| {
                    let line = lines[side].take().expect("each side is grown once");
                    grower.regress(sides[side], &parts[side], line, depth + 1)
                };
                return self.branch(cut, side) - cost;
            }
        }
        self.nodes.push(Node::Leaf(self.leaf(chosen, &line)));
        line.score
    }

    /// The leaf of `line`, in the quantities' own units.
    fn leaf(&self, chosen: &[u32], line: &Line) -> Leaf {
        let Series { mean, spread, .. } = *self.effect;
        let slope = |term: usize| (term, -line.weights[term] * self.causes[term].factor() * spread);
        let slopes = (0..self.causes.len()).map(slope).filter(|own| own.1 != 0.0).collect_vec();
        let shift: f32 = slopes.iter().map(|&(term, slope)| slope * self.causes[term].mean).sum();

        let sample = chosen.iter().step_by(chosen.len().div_ceil(NOISE_POINTS * ROWS_PER_POINT));
        let residuals = sample.map(|&at| spread * residual(&line.weights, &self.rows[at as usize]));
        let residuals = residuals.sorted_unstable_by(f32::total_cmp).collect_vec();
        let average = |own: &[f32]| own.iter().sum::<f32>() / own.len() as f32;
        let (centre, points) =
            (average(&residuals), residuals.chunks(residuals.len().div_ceil(NOISE_POINTS)));
        Leaf {
            intercept: mean - spread * line.weights[ONE] - shift,
            noise: points.map(|own| (average(own) - centre, own.len() as u32)).collect(),
            slopes,
        }
    }
}
