//! The causal commands' results as they are printed on a terminal.

use macm_causal::{
    Distances, Graph, Status,
    discovery::Discovery,
    estimation::Effect,
    identification::{Answer, Criterion},
    merging::{Merged, SiteReport, Wish},
    table::Account,
};

use crate::cli::printing::table;
use crate::figures::{count, figure};

fn lines(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn rows_used(used: usize, rows: usize) -> String {
    if used == rows {
        count(rows, "row")
    } else {
        format!("{} of {}", indicatif::HumanCount(used as u64), count(rows, "row"))
    }
}

fn notes(notes: &[String]) -> String {
    lines(notes.iter().map(|note| format!("Note: {note}.")))
}

pub(super) fn graph(graph: &Graph) -> String {
    let mut rows =
        vec![["", "lag", "weight", "confidence", "of its marks"].map(String::from).to_vec()];
    rows.extend(graph.edges.iter().map(|edge| {
        let numbers = [edge.lag.map(|lag| lag as f64), edge.weight].map(|own| own.map(figure));
        let shares = [edge.confidence, edge.kind_confidence]
            .map(|own| own.map(|share| format!("{share:.2}")));
        let cells = numbers.into_iter().chain(shares).map(Option::unwrap_or_default);
        [format!("{} {} {}", edge.from, edge.kind.symbol(), edge.to)]
            .into_iter()
            .chain(cells)
            .collect()
    }));
    let is_used: Vec<bool> = (0..rows[0].len())
        .map(|column| column == 0 || rows[1..].iter().any(|row| !row[column].is_empty()))
        .collect();
    let used = |row: Vec<String>| {
        row.into_iter().zip(&is_used).filter(|own| *own.1).map(|own| own.0).collect()
    };
    let edges = table(&rows.into_iter().map(used).collect::<Vec<_>>());
    let hidden = if graph.hidden.is_empty() {
        String::new()
    } else {
        format!(" Hidden: {}.", graph.hidden.join(", "))
    };
    let size = format!(
        "{} among {}.{hidden}",
        count(graph.edges.len(), "edge"),
        count(graph.nodes.len(), "variable")
    );
    lines([edges.trim_matches('\n').to_owned(), size])
}

fn omissions(account: &Account) -> String {
    let left_out =
        account.left_out.iter().map(|own| format!("Left out: {}, as {}.", own.column, own.reason));
    lines(left_out.chain([notes(&account.notes)]))
}

pub(super) fn discovery(found: &Discovery, seconds: f64) -> String {
    let account = &found.account;
    let categorical = match account.categorical.len() {
        0 => String::new(),
        all if all == found.graph.nodes.len() => "All columns are categorical.".into(),
        _ => format!("Categorical: {}.", account.categorical.join(", ")),
    };
    let method = format!(
        "From {} in {} s, by {}.",
        rows_used(account.rows_used, account.rows),
        figure(seconds),
        found.method
    );
    lines([graph(&found.graph), method, categorical, omissions(account)])
}

pub(super) fn merged(own: &Merged) -> String {
    const LISTED: usize = 10;
    let open =
        own.graph.edges.iter().filter(|edge| edge.status == Some(Status::Undetermined)).count();
    let site = |site: &SiteReport| {
        let size = format!(
            "{}: {}, {}.",
            site.name,
            count(site.variables.len(), "column"),
            rows_used(site.account.rows_used, site.account.rows)
        );
        lines([size, omissions(&site.account)]).replace('\n', "\n  ")
    };
    let wish = |wish: &Wish| {
        format!(
            "To settle the edges of {}, {} would need {}.",
            wish.about,
            wish.site,
            wish.variables.join(", ")
        )
    };
    lines([
        graph(&own.graph),
        if open == 0 {
            "All are settled.".into()
        } else {
            format!("The {open} marked o-o are undetermined, and may not be edges at all.")
        },
        match own.explained.len() {
            0 => String::new(),
            pairs => format!(
                "No site separates {} either, but paths in the graph account for that.",
                count(pairs, "further pair")
            ),
        },
        lines(own.requests.iter().take(LISTED).map(wish)),
        if own.requests.len() > LISTED {
            format!("The JSON has all {} such requests.", own.requests.len())
        } else {
            String::new()
        },
        lines(own.sites.iter().map(site)),
        format!("It is assumed that {}.", own.assumptions.join("; that ")),
    ])
}

fn verdict(identifiable: Option<bool>, reason: Option<&String>) -> String {
    let start = if identifiable.is_some() { "Not identifiable" } else { "Not settled" };
    reason.map(|reason| format!("{start}: {reason}.")).unwrap_or_default()
}

fn case(assuming: Option<&String>, text: &str) -> String {
    format!(
        "If {}:\n  {}",
        assuming.filter(|edges| !edges.is_empty()).map_or("other edges run so", String::as_str),
        text.replace('\n', "\n  ")
    )
}

pub(super) fn answer(query: &str, own: &Answer) -> String {
    let set = own.set.as_ref().map(|set| set.join(", ")).unwrap_or_default();
    let criterion = own.criterion.map(|criterion| match criterion {
        Criterion::NoEffect => "The treatment is no cause of the outcome.".into(),
        Criterion::BackDoor if set.is_empty() => "Nothing needs adjusting for.".into(),
        Criterion::BackDoor => format!("By the back door, adjusting for {set}."),
        Criterion::FrontDoor => format!("By the front door, through {set}."),
        Criterion::Id => "By the ID algorithm.".into(),
    });
    lines([
        own.estimand.as_ref().map(|estimand| format!("{query} = {estimand}")).unwrap_or_default(),
        criterion.unwrap_or_default(),
        verdict(own.identifiable, own.reason.as_ref()),
        lines(own.cases.iter().map(|own| case(own.assuming.as_ref(), &answer(query, own)))),
    ])
}

pub(super) fn effect(own: &Effect) -> String {
    let range = |ends: [f64; 2]| ends.map(figure).join(" to ");
    let value = own
        .estimate
        .map(|value| format!("= {}", figure(value)))
        .or(own.bounds.map(|ends| format!("lies in {}", range(ends))));
    let rows = own
        .rows_used
        .zip(own.rows)
        .map(|(used, rows)| format!(", on {}", rows_used(used, rows)))
        .unwrap_or_default();
    let result = value.zip(own.interval).map(|(value, ends)| {
        format!("{} {value} (95% interval {})\nBy {}{rows}.", own.query, range(ends), own.method)
    });
    lines([
        result.unwrap_or(own.query.clone()).trim_start_matches([' ', '=']).to_owned(),
        own.estimand.as_ref().map(|estimand| format!("Estimand: {estimand}")).unwrap_or_default(),
        verdict(own.identifiable, own.reason.as_ref()),
        lines(own.cases.iter().map(|own| case(own.assuming.as_ref(), &effect(own)))),
        notes(&own.notes),
    ])
}

pub(super) fn distances(own: &Distances) -> String {
    let against = own
        .against
        .map(|class| format!(" from the truth's {}", class.name().to_uppercase()))
        .unwrap_or_default();
    let mut rows = vec![["", "precision", "recall", "F1", "FDR"].map(String::from).to_vec()];
    for (name, rates) in [("edges", own.edges), ("adjacent pairs", own.skeleton)] {
        rows.push(
            [name.into()]
                .into_iter()
                .chain(
                    [rates.precision, rates.recall, rates.f1, rates.fdr]
                        .map(|rate| format!("{rate:.3}")),
                )
                .collect(),
        );
    }
    let sid = own
        .sid
        .map(|sid| sid.to_string())
        .or(own.sid_bounds.map(|[low, high]| format!("between {low} and {high}")));
    lines([
        format!(
            "SHD {}{against}: {} missing, {} extra, {} with other marks.",
            own.shd, own.missing, own.extra, own.misoriented
        ),
        sid.map(|sid| format!("SID {sid}.")).unwrap_or_default(),
        own.auprc.map(|area| format!("AUPRC {area:.3}.")).unwrap_or_default(),
        table(&rows).trim_end().to_owned(),
    ])
}
