//! A table made ready for a search, and the search's result with names.

use std::collections::BTreeMap;

use rand::RngExt;
use rayon::prelude::*;
use serde::Serialize;

use super::{
    Algorithm, Constraints, Local, Options, Statistic, lagged,
    method::{Method, Outcome, Summary},
};
use crate::{
    Class, Edge, EdgeKind, Error, Graph, Result,
    draws::stream,
    error::{list, refuse},
    metrics::pair_of,
    table::{Account, Column, FEWEST_ROWS, LeftOut, Selection, Sheet, Table},
};

/// A graph, and how it was found.
#[derive(Clone, Debug, Serialize)]
pub struct Discovery {
    /// The graph.
    #[serde(flatten)]
    pub graph: Graph,
    /// The search.
    pub algorithm: Algorithm,
    /// Its test or score.
    pub statistic: Statistic,
    /// Both in words, with their settings.
    pub method: String,
    /// What became of the file's rows and columns.
    #[serde(flatten)]
    pub account: Account,
}

/// Data and settings for a search.
pub struct Study {
    /// Its columns are in the order of their names, so that the file's order cannot matter.
    table: Table,
    /// The place in time of each row.
    times: Vec<usize>,
    /// For each regime from 1, whether each row is free of its variables' interventions.
    regimes: Vec<Vec<bool>>,
    constraints: Constraints,
    method: Method,
    account: Account,
}

impl Study {
    /// Prepares the cells of a file.
    pub fn new(sheet: Sheet, options: &Options) -> Result<Self> {
        let ((interventions, markers), all_names) =
            (options.interventions(&sheet)?, sheet.names().to_vec());
        let constraints = options
            .knowledge
            .bind(&all_names)
            .map_err(|error| Error::new(format!("in the knowledge, {error}")))?;
        let ignored = [&options.selection.ignored[..], &markers].concat();
        let (table, times, account) = sheet.table(&Selection {
            ignored,
            is_series: options.is_series(),
            ..options.selection.clone()
        })?;
        let numbers: BTreeMap<&String, usize> = all_names.iter().zip(0..).collect();
        let constraints =
            constraints.among(&table.names.iter().map(|name| numbers[name]).collect::<Vec<_>>());
        let method = options.method(&table)?;
        let mut study = Self { table, times, regimes: Vec::new(), constraints, method, account };
        let constant =
            (0..study.table.names.len()).filter(|&place| study.table.columns[place].is_constant());
        study.leave_out(constant.map(|place| (place, "it is constant".into())).collect())?;

        for (node, name) in study.table.names.iter().enumerate() {
            let Some(is_set) = interventions.get(name) else { continue };
            let is_free: Vec<bool> = study.times.iter().map(|&row| !is_set[row]).collect();
            match is_free.iter().filter(|&&is_free| is_free).count() {
                ..FEWEST_ROWS => {
                    return refuse(format!(
                        "{name} is intervened on in nearly all rows, so its causes cannot be found"
                    ));
                }
                free if free == is_free.len() => continue,
                _ if !study.regimes.contains(&is_free) => study.regimes.push(is_free.clone()),
                _ => {}
            }
            study.constraints.regimes[node] =
                1 + study.regimes.iter().take_while(|&other| *other != is_free).count();
        }
        Ok(study)
    }

    /// Drops some columns for these reasons, and sorts the others by name.
    fn leave_out(&mut self, reasons: Vec<(usize, String)>) -> Result<()> {
        let (names, required) = (&self.table.names, &self.constraints.required);
        for (place, reason) in &reasons {
            if !required.parents(*place).is_empty() || !required.children(*place).is_empty() {
                return refuse(format!(
                    "the knowledge requires an edge of {}, but {reason}",
                    names[*place]
                ));
            }

            self.account.categorical.retain(|name| *name != names[*place]);
            self.account
                .left_out
                .push(LeftOut { column: names[*place].clone(), reason: reason.clone() });
        }
        let mut kept: Vec<usize> = (0..names.len())
            .filter(|place| reasons.iter().all(|reason| reason.0 != *place))
            .collect();
        kept.sort_by_cached_key(|&place| (names[place].to_lowercase(), &names[place]));
        if kept.len() < 2 {
            let reasons = self
                .account
                .left_out
                .iter()
                .take(5)
                .map(|own| format!("; {} is left out, as {}", own.column, own.reason));
            return refuse(format!(
                "a search needs two usable columns{}",
                reasons.collect::<String>()
            ));
        }
        self.constraints = self.constraints.among(&kept);
        let mut take = |&place: &usize| {
            (
                names[place].clone(),
                std::mem::replace(&mut self.table.columns[place], Column::Numbers(Vec::new())),
            )
        };
        let (names, columns) = kept.iter().map(&mut take).unzip();
        self.table = Table { names, columns };
        Ok(())
    }

    /// The rows of each regime, as places among `rows`.
    fn regime_rows(&self, rows: impl Iterator<Item = usize> + Clone) -> Vec<Vec<usize>> {
        let free = |is_free: &Vec<bool>| {
            rows.clone()
                .enumerate()
                .filter(|&(_, row)| is_free[row])
                .map(|(place, _)| place)
                .collect()
        };
        self.regimes.iter().map(free).collect()
    }

    /// For a series, its windows.
    fn windows(&self) -> Result<Option<Vec<Column>>> {
        let windows = (self.method.lags > 0)
            .then(|| lagged::windows(&self.table.columns, &self.times, 2 * self.method.lags));
        match windows.as_ref().map(|windows| windows[0].rows()) {
            Some(count @ ..FEWEST_ROWS) => refuse(format!(
                "only {count} stretches of {} complete rows are there, which is too few",
                2 * self.method.lags + 1
            )),
            _ => Ok(windows),
        }
    }

    fn named(&self, outcome: &Outcome) -> Graph {
        let (names, lags) = (&self.table.names, self.method.lags);
        let weights: BTreeMap<(usize, usize), f64> =
            outcome.weights.iter().map(|&(from, to, weight)| ((from, to), weight)).collect();
        let edge = |(from, to, kind): (usize, usize, EdgeKind)| Edge {
            from: names[from % names.len()].clone(),
            to: names[to].clone(),
            kind,
            lag: (lags > 0).then_some(from / names.len()),
            weight: weights.get(&(from, to)).copied(),
            ..Edge::default()
        };
        let mut edges: Vec<_> = outcome.pattern.edges().collect();
        edges.sort_unstable();
        let class = match self.method.algorithm {
            Algorithm::Fci => Some(Class::Pag),
            Algorithm::Lingam | Algorithm::Pcmci => None,
            _ => (self.constraints.is_silent() && self.regimes.is_empty()).then_some(Class::Cpdag),
        };
        Graph {
            nodes: names.clone(),
            edges: edges.into_iter().map(edge).collect(),
            class,
            ..Graph::default()
        }
    }

    /// Leaves out the columns that repeat others, and summarises the rest.
    fn pruned(&mut self) -> Result<Summary> {
        let summary = self.method.summarise(&self.table.columns)?;
        let repeats = summary.repeats(&self.table.columns);
        if repeats.is_empty() {
            return Ok(summary);
        }
        let reason = |(place, sources)| {
            (place, format!("it is collinear with {}", list(&self.table.names, sources)))
        };
        self.leave_out(repeats.into_iter().map(reason).collect())?;
        self.method.summarise(&self.table.columns)
    }

    /// The columns that are used, and what they say as one site among several.
    pub(crate) fn into_local(mut self) -> Result<(Table, Local, Account)> {
        let summary = self.pruned()?;
        let local = self.method.local(&self.table.columns, summary)?;
        Ok((self.table, local, self.account))
    }

    /// Leaves out the columns that repeat others, and searches.
    pub fn search(&mut self) -> Result<Discovery> {
        let (summary, windows) = (self.pruned()?, self.windows()?);
        let columns = windows.as_ref().unwrap_or(&self.table.columns);
        let summary = if windows.is_some() { self.method.summarise(columns)? } else { summary };
        let outcome = self.method.run(
            columns,
            summary,
            &self.constraints,
            &self.regime_rows(0..self.times.len()),
        )?;
        let mut account = Account { rows_used: columns[0].rows(), ..self.account.clone() };
        account.categorical.sort();
        if outcome.unfinished > 0 {
            account.notes.push(format!("{} edges had too many sets to test them all, and were kept; --depth sets the size instead", outcome.unfinished));
        }
        let Method { algorithm, statistic, .. } = self.method;
        let method = self.method.describe(account.rows_used, columns.len());
        Ok(Discovery { graph: self.named(&outcome), algorithm, statistic, method, account })
    }

    /// The graphs of so many `resamples` of the rows.
    pub fn resample(&self, resamples: usize, after_each: impl Fn() + Sync) -> Result<Vec<Graph>> {
        let windows = self.windows()?;
        let (columns, method) = (windows.as_ref().unwrap_or(&self.table.columns), self.method);
        let search = |resample: usize| {
            let (count, mut random) = (columns[0].rows(), stream(method.seed, resample + 1));
            let rows: Vec<usize> = (0..count).map(|_| random.random_range(0..count)).collect();
            let columns: Vec<Column> =
                columns.iter().map(|column| column.select(rows.iter().copied())).collect();
            let regimes = self.regime_rows(rows.iter().copied());
            let is_empty = regimes.iter().any(Vec::is_empty);
            let run =
                || method.run(&columns, method.summarise(&columns)?, &self.constraints, &regimes);
            if is_empty {
                refuse("a resample has no row without some intervention")
            } else {
                run().map(|outcome| self.named(&outcome))
            }
        };
        (0..resamples).into_par_iter().map(search).inspect(|_| after_each()).collect()
    }

    /// Searches so many `resamples` of the rows, and notes in `graph` how often each pair had an edge.
    pub fn bootstrap(
        &self,
        graph: &mut Graph,
        resamples: usize,
        after_each: impl Fn() + Sync,
    ) -> Result<()> {
        let graphs = self.resample(resamples, after_each)?;
        let mut votes = BTreeMap::<_, BTreeMap<_, (usize, &Edge)>>::new();
        for edge in graphs.iter().flat_map(|graph| &graph.edges) {
            let (pair, marks) = pair_of(edge);
            votes.entry(pair).or_default().entry(marks).or_insert((0, edge)).0 += 1;
        }
        let scored = |edge: &Edge, kinds: &BTreeMap<_, (usize, &Edge)>| Edge {
            confidence: Some(
                kinds.values().map(|vote| vote.0).sum::<usize>() as f64 / resamples as f64,
            ),
            kind_confidence: Some(
                kinds.get(&pair_of(edge).1).map_or(0, |vote| vote.0) as f64 / resamples as f64,
            ),
            ..edge.clone()
        };
        let edges = graph
            .edges
            .iter()
            .map(|edge| scored(edge, &votes.remove(&pair_of(edge).0).unwrap_or_default()))
            .collect();
        let commonest = |kinds: &BTreeMap<_, (usize, &Edge)>| {
            Some(Edge {
                weight: None,
                ..scored(kinds.values().max_by_key(|vote| vote.0)?.1, kinds)
            })
        };
        (graph.rejected, graph.edges) = (votes.values().filter_map(commonest).collect(), edges);
        Ok(())
    }
}
