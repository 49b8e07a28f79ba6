//! Results as they are printed on a terminal.

use crate::{Evaluation, Summary, comparison::Standings, figures, sweep::Entry};

/// Lines up `rows`, with the first column on the left and the others on the right.
pub(super) fn table(rows: &[Vec<String>]) -> String {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let numbers = (1..row.len()).map(|column| format!("  {:>1$}", row[column], widths[column]));
        let line = format!("  {:1$}", row[0], widths[0]) + &numbers.collect::<String>();
        format!("{}\n", line.trim_end())
    };
    rows.iter().map(line).collect()
}

fn tables(test: &Evaluation) -> String {
    let setbacks = figures::setbacks(test).map(|rows| table(&rows) + "\n");
    format!("{}\n{}", table(&figures::comparison(test)), setbacks.unwrap_or_default())
}

pub(super) fn test(test: &Evaluation) -> String {
    let others =
        test.scenarios.iter().map(|own| format!("With {}:\n{}", own.name, tables(&own.test)));
    format!("{}{}{}", tables(test), others.collect::<String>(), figures::test_method(test))
}

pub(super) fn run(summary: &Summary) -> String {
    let edges = match summary.edges {
        0 => String::new(),
        edges => format!("Who affects whom: {}.\n", figures::count(edges, "edge")),
    };
    let (headline, report) = (figures::headline(summary), summary.directory.join("report.html"));
    format!("{headline}\n\n{}\n{edges}Report: {}", test(&summary.test), report.display())
}

pub(super) fn entries(entries: &[Entry]) -> String {
    let line = |entry: &Entry| format!("{}\t{}", entry.index, entry.directory().display());
    entries.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub(super) fn standings(all: &Standings) -> String {
    let tasks = all.tasks.iter().map(|task| (figures::task_title(task), &task.learners));
    let overall = (!all.overall.is_empty()).then(|| (figures::OVERALL.to_owned(), &all.overall));
    let tables = tasks
        .chain(overall)
        .map(|(title, learners)| format!("{title}\n{}\n", table(&figures::standings(learners))));
    let missing = figures::gaps(&all.missing).into_iter().map(|line| format!("Missing: {line}\n"));
    format!(
        "{}{}\nReport: {}",
        tables.chain(missing).collect::<String>(),
        figures::comparison_method(all),
        all.report
    )
}
