//! Structural causal models: each variable is a function of others and of noise of its own.

mod abduction;
mod bif;
mod effects;
mod expression;
mod laws;
mod syntax;

use std::ops::Range;

pub use effects::{Paths, Simulation};
use indexmap::{IndexMap, IndexSet};
use rand::Rng;
use rayon::prelude::*;
use serde::Deserialize;
use toml::{Spanned, Value};

use self::{expression::Expression, laws::Law};
use crate::{
    Diagram, Error, Graph, Result,
    draws::stream,
    error::{find, from_toml, list, refuse},
    estimation::Setting,
    table::{Column, Table},
};

const MAX_VARIABLES: usize = 100_000;
/// So many rows share a random stream.
pub const BLOCK_ROWS: usize = 1024;

/// A model without cycles.
#[derive(Clone, Debug, Default)]
pub struct Model {
    names: IndexSet<String>,
    /// The names of each variable's values 0, 1, 2 and so on, if it has categories.
    labels: Vec<Vec<String>>,
    equations: Vec<Expression>,
    /// The law of each draw in the equations.
    noises: Vec<Law>,
    hidden: Vec<usize>,
    diagram: Diagram,
    order: Vec<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Option<u32>,
    #[serde(default)]
    hidden: Vec<Spanned<String>>,
    equations: IndexMap<String, Spanned<Value>>,
}

impl Model {
    /// Whether `text` is meant as a model, and not as a table or a graph.
    pub fn is_meant(text: &str) -> bool {
        let mut lines =
            text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        bif::is_bif(text)
            || lines.by_ref().take(100).any(|line| line.to_lowercase().starts_with("[equations]"))
    }

    /// Reads a TOML file of equations, or BIF.
    pub fn parse(text: &str) -> Result<Self> {
        if bif::is_bif(text) {
            return bif::parse(text);
        }
        let (File { version, hidden, equations }, mut model) = (from_toml(text)?, Self::default());
        if let Some(version @ 2..) = version {
            return refuse(format!("this macm reads version 1 of the format, not {version}"));
        }
        equations.keys().try_for_each(|name| model.declare(name.clone(), Vec::new()))?;
        for (variable, equation) in equations.values().enumerate() {
            let written = equation
                .get_ref()
                .as_str()
                .map_or_else(|| equation.get_ref().to_string(), String::from);
            model.equations[variable] = syntax::parse(&written, variable, &mut model)
                .map_err(|error| error.within(text, equation.span().start))?;
        }
        let names = model.names();
        let number = |name: &Spanned<String>| {
            find("variable", name.get_ref(), &names)
                .map_err(|error| error.within(text, name.span().start))
        };
        model.hidden = hidden.iter().map(number).collect::<Result<_>>()?;
        model.linked()
    }

    fn declare(&mut self, name: String, labels: Vec<String>) -> Result<()> {
        if self.names.len() == MAX_VARIABLES || labels.len() > usize::from(u8::MAX) {
            return refuse(format!(
                "a model may have {MAX_VARIABLES} variables, with {} values each",
                u8::MAX
            ));
        }
        if self.names.contains(&name) {
            return refuse(format!("{name} is declared twice"));
        }
        self.names.insert(name);
        self.labels.push(labels);
        self.equations.push(Expression::Number(f64::NAN));
        Ok(())
    }

    /// With the graph that its equations give.
    fn linked(mut self) -> Result<Self> {
        self.hidden.sort_unstable();
        self.hidden.dedup();
        self.diagram = Diagram::new(self.names.len());
        for (child, equation) in self.equations.iter().enumerate() {
            equation.for_each_variable(&mut |parent| self.diagram.add_edge(parent, child));
        }
        match self.diagram.cycle() {
            Some(cycle) => {
                refuse(format!("the equations have a cycle through {}", list(&self.names(), cycle)))
            }
            None if self.names.len() <= self.hidden.len() => {
                refuse("the model has no observed variable")
            }
            None => Ok(Self { order: self.diagram.order(), ..self }),
        }
    }

    /// The variables, hidden ones too.
    pub fn names(&self) -> Vec<String> {
        self.names.iter().cloned().collect()
    }

    /// Its graph.
    pub fn graph(&self) -> Graph {
        Graph {
            hidden: self.hidden.iter().map(|&variable| self.names[variable].clone()).collect(),
            ..self.diagram.named(&self.names())
        }
    }

    fn is_table(&self, variable: usize) -> bool {
        matches!(self.equations[variable], Expression::Table(..))
    }

    /// The value that a label or a number stands for.
    fn level(&self, variable: usize, text: &str) -> Result<f64> {
        crate::estimation::level(&self.names[variable], &self.labels[variable], text)
    }

    /// The model in which some variables are set: each to a label, a number, or an expression, which
    /// may depend on other variables and on chance.
    pub fn intervened(&self, settings: &[Setting]) -> Result<Self> {
        let mut model = self.clone();
        for (variable, text) in Setting::numbered(settings, &self.names())? {
            model.equations[variable] = match self.level(variable, text) {
                Ok(value) => Expression::Number(value),
                Err(error) if !self.labels[variable].is_empty() && !text.contains('(') => {
                    return Err(error);
                }
                Err(_) => syntax::parse(text, variable, &mut model)?,
            };
        }
        model.linked()
    }

    /// The same with these variables hidden too.
    pub fn hiding(mut self, hidden: &[String]) -> Result<Self> {
        let names = self.names();
        for name in hidden {
            self.hidden.push(find("variable", name, &names)?);
        }
        self.linked()
    }

    fn draw(&self, random: &mut impl Rng, noise: &mut Vec<f64>) {
        noise.extend(self.noises[noise.len()..].iter().map(|law| law.noise(random)));
    }

    fn checked(&self, variable: usize, value: f64) -> Result<f64> {
        let levels = self.labels[variable].len();
        match value {
            _ if !value.is_finite() => Err(Error::new(format!(
                "the equation of {} gave {value}; is an argument out of range?",
                self.names[variable]
            ))),
            _ if levels > 0 && value != (value as usize).min(levels - 1) as f64 => refuse(format!(
                "the equation of {} gave {value}, which is none of its values",
                self.names[variable]
            )),
            _ => Ok(value),
        }
    }

    /// Computes the `variables`, in that order.
    fn solve(&self, variables: &[usize], noise: &[f64], values: &mut [f64]) -> Result<()> {
        for &variable in variables {
            values[variable] = self.checked(
                variable,
                self.equations[variable].value(&|parent| values[parent], noise),
            )?;
        }
        Ok(())
    }

    /// Some `rows` of the endless sample of a `seed`, without the hidden variables. They must start at
    /// a multiple of [`BLOCK_ROWS`].
    pub fn sample(&self, rows: Range<usize>, seed: u64) -> Result<Table> {
        let shown: Vec<usize> = (0..self.names.len())
            .filter(|variable| self.hidden.binary_search(variable).is_err())
            .collect();
        let block = |first: usize| {
            let (mut random, mut noise, mut values) =
                (stream(seed, first / BLOCK_ROWS), Vec::new(), vec![0.0; self.names.len()]);
            let mut cells = Vec::with_capacity(BLOCK_ROWS * shown.len());
            for _ in first..rows.end.min(first + BLOCK_ROWS) {
                noise.clear();
                self.draw(&mut random, &mut noise);
                self.solve(&self.order, &noise, &mut values)?;
                cells.extend(shown.iter().map(|&variable| values[variable]));
            }
            Ok(cells)
        };
        let blocks: Vec<Result<Vec<f64>>> =
            rows.clone().into_par_iter().step_by(BLOCK_ROWS).map(block).collect();
        let blocks = blocks.into_iter().collect::<Result<Vec<_>>>()?;
        let column = |(place, &variable): (usize, &usize)| {
            let values =
                blocks.iter().flat_map(|cells| cells[place..].iter().step_by(shown.len()).copied());
            match &self.labels[variable][..] {
                [] => Column::Numbers(values.collect()),
                labels => Column::Levels {
                    codes: values.map(|value| value as u8).collect(),
                    labels: labels.to_vec(),
                },
            }
        };
        Ok(Table {
            names: shown.iter().map(|&variable| self.names[variable].clone()).collect(),
            columns: shown.par_iter().enumerate().map(column).collect(),
        })
    }
}
