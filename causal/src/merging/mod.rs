//! One graph, and effects, from sites whose tables have overlapping columns and different rows.

mod effects;
mod parsimony;
mod rule;

use std::collections::BTreeMap;

use itertools::Itertools;
pub use rule::{Request, View, join};
use serde::Serialize;

use crate::{
    Class, EdgeKind, Graph, Pattern, Result, Status,
    discovery::{Local, Options, Study},
    error::refuse,
    graph::set,
    table::{Account, Sheet, Table},
};

/// What a merged graph takes for granted.
pub const ASSUMPTIONS: [&str; 3] = [
    "the rows of all sites come from one system",
    "some site sees each direct cause together with its effect",
    "no common cause is hidden from all sites",
];

/// One table, and what was found in it.
pub struct Site {
    name: String,
    table: Table,
    local: Local,
    account: Account,
}

impl Site {
    /// Searches the `sheet` of the site called `name`.
    pub fn new(name: String, sheet: Sheet, options: &Options) -> Result<Self> {
        let (table, local, account) = Study::new(sheet, options)?.into_local()?;
        match table.names.iter().duplicates_by(|name| name.to_lowercase()).next() {
            Some(name) => refuse(format!(
                "`{name}` differs from another column only in case, so it cannot be matched with other sites"
            )),
            None => Ok(Self { name, table, local, account }),
        }
    }
}

/// What became of a site's table.
#[derive(Clone, Debug, Serialize)]
pub struct SiteReport {
    /// The site's.
    pub name: String,
    /// The columns that were used.
    pub variables: Vec<String>,
    /// The rest.
    #[serde(flatten)]
    pub account: Account,
}

/// A [`Request`] with names.
#[derive(Clone, Debug, Serialize)]
pub struct Wish {
    /// The variable whose edges are open.
    pub about: String,
    /// A site that has it.
    pub site: String,
    /// What that would have to see as well.
    pub variables: Vec<String>,
}

/// The sites' joint result.
#[derive(Serialize)]
pub struct Merged {
    /// Each edge has a status.
    #[serde(flatten)]
    pub graph: Graph,
    /// Pairs that no site separates, but that a path through unseen variables joins at every site. They
    /// are undetermined too, and left out of the graph.
    pub explained: Vec<[String; 2]>,
    /// What would help to settle the undetermined edges.
    pub requests: Vec<Wish>,
    /// In the order of their names.
    pub sites: Vec<SiteReport>,
    /// See [`ASSUMPTIONS`].
    pub assumptions: [&'static str; 3],
    #[serde(skip)]
    pattern: Pattern,
    /// Each site's columns, by the numbers of the graph's nodes.
    #[serde(skip)]
    tables: Vec<BTreeMap<usize, crate::table::Column>>,
}

/// Columns whose names differ only in case are one variable. The order of the `sites` does not matter.
pub fn merge(mut sites: Vec<Site>) -> Result<Merged> {
    sites.sort_by(|a, b| a.name.cmp(&b.name));
    let all = sites.iter().flat_map(|site| &site.table.names);
    let names = all
        .clone()
        .cloned()
        .sorted_by_cached_key(|name| (name.to_lowercase(), name.clone()))
        .dedup_by(|a, b| a.to_lowercase() == b.to_lowercase())
        .collect_vec();
    let (numbers, holders): (BTreeMap<String, usize>, _) = (
        names.iter().map(|name| name.to_lowercase()).zip(0..).collect(),
        all.counts_by(|name| name.to_lowercase()),
    );
    let (mut views, mut reports, mut tables) = (Vec::new(), Vec::new(), Vec::new());
    for Site { name, table, local, account } in sites {
        if table.names.iter().all(|name| holders[&name.to_lowercase()] == 1) {
            return refuse(format!("{name} has no usable column in common with any other table"));
        }
        let variables = table.names.iter().map(|name| numbers[&name.to_lowercase()]).collect_vec();
        tables.push(variables.iter().copied().zip(table.columns).collect());
        views.push(View { variables, local });
        reports.push(SiteReport { name, variables: table.names, account });
    }
    let mut draft = join(names.len(), &views).0;
    parsimony::explain_away(&mut draft, &views);
    for View { variables, local } in &mut views {
        let seen = set(names.len(), variables.iter().copied());
        local.trust_score(|place| draft.adjacent(variables[place]).all(|next| seen[next]));
    }
    let (pattern, requests) = join(names.len(), &views);
    let mut needed = pattern.clone();
    let explained = parsimony::explain_away(&mut needed, &views).into_iter().sorted();
    let explained = explained.map(|pair| <[usize; 2]>::from(pair).map(|end| names[end].clone()));
    let mut graph = Graph { class: Some(Class::Merged), ..needed.named(&names) };
    for edge in &mut graph.edges {
        edge.status = Some(if edge.kind == EdgeKind::Unknown {
            Status::Undetermined
        } else {
            Status::Settled
        });
    }
    let wish = |Request { about, site, variables }| Wish {
        about: names[about].clone(),
        site: reports[site].name.clone(),
        variables: variables.into_iter().map(|own: usize| names[own].clone()).collect(),
    };
    Ok(Merged {
        graph,
        explained: explained.collect(),
        requests: requests.into_iter().map(wish).collect(),
        sites: reports,
        assumptions: ASSUMPTIONS,
        pattern,
        tables,
    })
}
