//! The commands that learn a graph from tables.

use std::{path::PathBuf, time::Instant};

use macm_causal::{
    discovery::{Knowledge, Options, Study},
    estimation::Query,
    find,
    merging::{Site, merge},
    table::{Selection, Sheet},
};
use macm_envs::{Error, Result};
use rayon::prelude::*;
use serde_json::json;

use super::{
    Session, Stored,
    arguments::{Discover, Merge},
    files::{self, in_file},
    printing,
};

impl Session<'_> {
    pub(super) fn discover(&self, arguments: &Discover) -> Result<()> {
        let &Discover {
            ref table,
            algorithm,
            statistic,
            alpha,
            depth,
            penalty,
            effort,
            lags,
            ref drawing,
            ..
        } = arguments;
        drawing.files(table)?;
        let knowledge = arguments
            .knowledge
            .as_ref()
            .map(|path| files::parsed(path, Knowledge::parse))
            .transpose()?
            .unwrap_or_default();
        let (sheet, selection) =
            arguments.reading.sheet(files::table_bytes(table)?).map_err(in_file(table))?;
        if let Some(path) = &arguments.knowledge {
            knowledge.bind(sheet.names()).map_err(in_file(path))?;
        }
        let (seed, intervened) = (arguments.work.seed, arguments.intervened.clone());
        let options = Options {
            algorithm,
            statistic,
            alpha,
            depth,
            penalty,
            effort,
            lags,
            seed,
            knowledge,
            intervened,
            selection,
        };
        let mut study = Study::new(sheet, &options).map_err(in_file(table))?;
        let start = Instant::now();
        let (mut found, seconds) =
            (study.search().map_err(in_file(table))?, start.elapsed().as_secs_f64());
        if let Some(resamples) = arguments.bootstrap {
            let bar = indicatif::ProgressBar::new(resamples.into());
            study
                .bootstrap(&mut found.graph, resamples as usize, || bar.inc(1))
                .map_err(in_file(table))?;
            bar.finish_and_clear();
        }
        let stored = Stored { version: 1, result: &found, more: json!({ "seconds": seconds }) };
        self.present(
            (&found.graph, None),
            &stored,
            drawing,
            table,
            printing::discovery(&found, seconds),
        )
    }

    pub(super) fn merge(
        &self,
        Merge { tables, treatments, outcome, versus, drawing, work, reading }: &Merge,
    ) -> Result<()> {
        let bad_input = |error: macm_causal::Error| Error::Input(error.cause);
        tables.iter().try_for_each(|table| drawing.files(table).map(drop))?;
        let read = tables
            .iter()
            .map(|table| reading.sheet(files::table_bytes(table)?).map_err(in_file(table)))
            .collect::<Result<Vec<_>>>()?;
        // An option may name a column of any site.
        let names: Vec<String> = read.iter().flat_map(|own| own.0.names()).cloned().collect();
        for name in read
            .iter()
            .flat_map(|(_, own)| [&own.ignored, &own.categorical, &own.continuous])
            .flatten()
        {
            if read.iter().all(|own| find("column", name, own.0.names()).is_err()) {
                find("column", name, &names).map_err(bad_input)?;
            }
        }
        let search = |(table, (sheet, mut selection)): (&PathBuf, (Sheet, Selection))| {
            for own in
                [&mut selection.ignored, &mut selection.categorical, &mut selection.continuous]
            {
                own.retain(|name| find("column", name, sheet.names()).is_ok());
            }
            Site::new(
                table.display().to_string(),
                sheet,
                &Options { seed: work.seed, selection, ..Options::default() },
            )
            .map_err(in_file(table))
        };
        let start = Instant::now();
        let sites: Vec<Result<Site>> = tables.par_iter().zip(read).map(search).collect();
        let merged = merge(sites.into_iter().collect::<Result<_>>()?).map_err(bad_input)?;
        let (mut more, mut text) =
            (json!({ "seconds": start.elapsed().as_secs_f64() }), printing::merged(&merged));
        if let Some(outcome) = outcome.clone() {
            let effect = merged
                .effect(&Query {
                    treatments: treatments.clone(),
                    versus: versus.clone(),
                    outcome,
                    given: Vec::new(),
                })
                .map_err(bad_input)?;
            (more["effect"], text) =
                (json!(effect), format!("{text}\n\n{}", printing::effect(&effect)));
        }
        self.present(
            (&merged.graph, None),
            &Stored { version: 1, result: &merged, more },
            drawing,
            &tables[0],
            text,
        )
    }
}
