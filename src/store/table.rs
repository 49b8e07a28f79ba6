//! A CSV file that grows by a row at a time, so that it can be read while the run goes on.

use std::{fs::File, path::PathBuf};

use indexmap::IndexMap;
use macm_envs::{Result, Tally};

use super::{RunDirectory, cannot_write};
use crate::{Actions, Columns};

/// Each column as points of steps and value.
pub(crate) type Series = IndexMap<String, Vec<(f64, f64)>>;

pub(crate) struct Table {
    path: PathBuf,
    writer: csv::Writer<File>,
    actions: Actions,
    /// Those of the first row. Later rows may lack some, and any others are left out.
    names: Vec<String>,
    /// The steps, and each column's sum, over each stretch of rows. Plots need no more.
    stretches: Vec<(Tally, Vec<Tally>)>,
    rows_per_stretch: usize,
}

impl Table {
    /// So many points make a smooth curve.
    const STRETCHES: usize = 200;

    /// A table that will have about so many `rows`, from a team that acts by `actions`.
    pub(crate) fn create(
        directory: &RunDirectory,
        name: &str,
        rows: usize,
        actions: Actions,
    ) -> Result<Self> {
        Ok(Self {
            path: directory.path.join(name),
            writer: csv::Writer::from_writer(directory.create_file(name)?),
            actions,
            names: Vec::new(),
            stretches: Vec::new(),
            rows_per_stretch: rows.div_ceil(Self::STRETCHES),
        })
    }

    /// Appends a row. A value that is not a number leaves its cell empty.
    pub(crate) fn append(
        &mut self,
        env_steps: usize,
        wall_seconds: f64,
        columns: &Columns,
    ) -> Result<()> {
        if self.stretches.is_empty() {
            self.names = columns.keys().cloned().collect();
            self.write("env_steps".into(), "wall_seconds".into(), self.names.clone(), "greedy")?;
        }
        let values: Vec<Option<f64>> = self
            .names
            .iter()
            .map(|name| columns.get(name).copied().filter(|value| value.is_finite()))
            .collect();
        if self
            .stretches
            .last()
            .is_none_or(|(steps, _)| steps.weight as usize == self.rows_per_stretch)
        {
            self.stretches.push((Tally::default(), vec![Tally::default(); values.len()]));
        }
        if let Some((steps, sums)) = self.stretches.last_mut() {
            *steps += Tally::of(env_steps as f64);
            sums.iter_mut()
                .zip(&values)
                .for_each(|(sum, value)| *sum += value.map(Tally::of).unwrap_or_default());
        }
        let cells = values
            .iter()
            .map(|value| value.map_or_else(String::new, |value| (value as f32).to_string()));
        // As a number, so that the whole file loads as an array.
        let greedy = if self.actions == Actions::Greedy { "1" } else { "0" };
        self.write(env_steps.to_string(), format!("{wall_seconds:.4}"), cells.collect(), greedy)
    }

    fn write(
        &mut self,
        steps: String,
        seconds: String,
        cells: Vec<String>,
        greedy: &str,
    ) -> Result<()> {
        let record = [steps, seconds].into_iter().chain(cells).chain([greedy.to_owned()]);
        let written = self.writer.write_record(record).and_then(|()| Ok(self.writer.flush()?));
        written.map_err(|cause| cannot_write(&self.path, cause))
    }

    /// Every column, averaged down to a few hundred points.
    pub(crate) fn series(&self) -> Series {
        let points = |column: usize| {
            let point = |(steps, sums): &(Tally, Vec<Tally>)| steps.mean().zip(sums[column].mean());
            self.stretches.iter().filter_map(point).collect()
        };
        self.names.iter().cloned().zip((0..).map(points)).collect()
    }

    /// The mean of every column over the last twentieth of the rows.
    pub(crate) fn final_means(&self) -> Columns {
        let last = &self.stretches[self.stretches.len() - self.stretches.len().div_ceil(20)..];
        let mean = |column: usize| {
            let mut total = Tally::default();
            last.iter().for_each(|(_, sums)| total += sums[column]);
            total.mean().unwrap_or(f64::NAN)
        };
        self.names.iter().cloned().zip((0..).map(mean)).collect()
    }
}
