//! Effects across sites, from a product of distributions each of which one site holds.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Merged;
use crate::{
    Mark, Pattern, Result, Set,
    error::{list, refuse},
    estimation::{Effect, Query, across_sites},
    graph::set,
    identification::{Estimand, Question},
    table::{Column, MAX_LEVELS},
};

/// A formula, or why there is none.
type Found<T> = std::result::Result<T, String>;

impl Merged {
    fn is_held(&self, variables: impl Iterator<Item = usize> + Clone) -> bool {
        self.tables
            .iter()
            .any(|table| variables.clone().all(|variable| table.contains_key(&variable)))
    }

    fn nodes(&self, members: impl IntoIterator<Item = usize>) -> Set {
        set(self.pattern.nodes(), members)
    }

    /// The parents of `node`, if they are all known, and some site has them with it.
    fn family(&self, node: usize) -> Found<Vec<usize>> {
        let (pattern, names): (&Pattern, _) = (&self.pattern, &self.graph.nodes);
        match pattern.ends(node).iter().find(|end| !end.1.contains(&Mark::Arrow)) {
            Some((other, [Mark::Circle, _])) => Err(format!(
                "the edge between {} and {} is undetermined",
                names[node], names[*other]
            )),
            Some((other, _)) => Err(format!(
                "the direction between {} and {} is not known",
                names[node], names[*other]
            )),
            None if self.is_held(pattern.parents(node).chain([node])) => {
                Ok(pattern.parents(node).collect())
            }
            None => Err(format!("no site has {} with all its causes", names[node])),
        }
    }

    /// The truncated factorisation. It is cut short where one site has all that is left.
    fn factorised(&self, question: &Question) -> Found<Estimand> {
        let (pattern, outcome, treatments) =
            (&self.pattern, question.outcomes[0], self.nodes(question.treatments.iter().copied()));
        let (nothing, mut terms) = (self.nodes([]), Vec::new());
        let (moved, mut wanted) =
            (pattern.possible_descendants(&treatments, &nothing), self.nodes([outcome]));
        while !wanted.is_clear() {
            let causes = |node: usize| pattern.possible_ancestors(&self.nodes([node]), &treatments);
            let ancestries = wanted.ones().map(|node| (node, causes(node))).collect_vec();
            // Those that may have a cause in common with the first. They are independent of the rest.
            let mut linked = ancestries[0].1.clone();
            while let Some((_, more)) = ancestries
                .iter()
                .find(|own| !own.1.is_disjoint(&linked) && !own.1.is_subset(&linked))
            {
                linked |= more;
            }
            linked &= &wanted;
            if linked.is_disjoint(&moved) && self.is_held(linked.ones()) {
                wanted.difference_with(&linked);
                terms.push((linked.ones().collect_vec(), Vec::new()));
                continue;
            }
            // One that causes none of the others depends on them only through its parents.
            let is_last =
                |node: &usize| ancestries.iter().all(|own| own.0 == *node || !own.1[*node]);
            let families = linked
                .ones()
                .sorted_by_key(|&node| (!is_last(&node), !moved[node]))
                .map(|node| (node, self.family(node)))
                .collect_vec();
            let Some((node, Ok(parents))) =
                families.iter().find(|own| is_last(&own.0) && own.1.is_ok())
            else {
                let reason = families.into_iter().find_map(|own| own.1.err());
                return Err(reason.unwrap_or_else(|| {
                    format!("no site has {} together", list(&self.graph.nodes, linked.ones()))
                }));
            };
            wanted.remove(*node);
            wanted.extend(parents.iter().copied().filter(|&parent| !treatments[parent]));
            terms.push((vec![*node], parents.clone()));
        }
        // Each variable is summed as soon as its own term is in, which keeps the tables small.
        let summed = |formula: Estimand, (of, given): (Vec<usize>, Vec<usize>)| {
            Estimand::probability(of.iter().copied(), given)
                .times(formula)
                .summed(of.into_iter().filter(|&node| node != outcome))
        };
        Ok(terms.into_iter().fold(Estimand::default(), summed))
    }

    /// The `needed` columns of each site, with one kind and one list of labels for each variable.
    fn aligned(&self, needed: impl Iterator<Item = usize>) -> Result<Vec<BTreeMap<usize, Column>>> {
        let mut tables = vec![BTreeMap::new(); self.tables.len()];
        for node in needed {
            let columns = self.tables.iter().map(|table| table.get(&node)).collect_vec();
            let labels = columns
                .iter()
                .flatten()
                .flat_map(|column| column.labels())
                .unique_by(|label| label.to_lowercase())
                .cloned()
                .collect_vec();
            let is_categorical = columns.iter().flatten().all(|column| column.levels().is_some())
                && labels.len() <= MAX_LEVELS;
            for (table, column) in
                tables.iter_mut().zip(columns).filter_map(|(table, column)| Some((table, column?)))
            {
                let recoded = |of_label: &dyn Fn(&String) -> Option<f64>| {
                    let values =
                        column.labels().iter().map(of_label).collect::<Option<Vec<f64>>>()?;
                    Some(
                        column
                            .numbers()
                            .iter()
                            .map(|&own| values.get(own as usize).copied().unwrap_or(own))
                            .collect_vec(),
                    )
                };
                let code = |label: &String| {
                    labels
                        .iter()
                        .position(|own| own.to_lowercase() == label.to_lowercase())
                        .map(|place| place as f64)
                };
                table.insert(
                    node,
                    match (
                        is_categorical,
                        if is_categorical {
                            recoded(&code)
                        } else {
                            recoded(&|label| label.parse().ok())
                        },
                    ) {
                        (true, Some(codes)) => Column::Levels {
                            codes: codes.into_iter().map(|code| code as u8).collect(),
                            labels: labels.clone(),
                        },
                        (false, Some(numbers)) => Column::Numbers(numbers),
                        _ => {
                            return refuse(format!(
                                "the sites do not agree on what kind of values {} has",
                                self.graph.nodes[node]
                            ));
                        }
                    },
                );
            }
        }
        Ok(tables)
    }

    /// Answers `query` if the edges that matter are settled and directed, and each distribution that it
    /// needs is held by some site. Otherwise the effect has just a reason.
    pub fn effect(&self, query: &Query) -> Result<Effect> {
        let (names, question) = (&self.graph.nodes, query.question(&self.graph.nodes)?);
        if !question.given.is_empty() {
            return refuse("an effect across sites cannot have anything given");
        }
        let formula = self.factorised(&question);
        let needed = formula.iter().flat_map(Estimand::variables).chain(question.all()).unique();
        across_sites(
            names,
            self.aligned(needed)?,
            query,
            formula.map(|formula| (formula.text(names, question.all()), formula)),
        )
    }
}
