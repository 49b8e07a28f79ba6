//! Turns the reports of one iteration into a row of `progress.csv`.

use std::collections::HashSet;

use indexmap::IndexMap;
use macm_agents::Diagnostics;
use macm_causal::edge_f1;
use macm_envs::Tally;
use serde::{Deserialize, Serialize};

use super::message::InfluenceLists;
use crate::{
    Columns,
    plan::Plan,
    rollout::{Harvest, add_tallies},
};

#[derive(Serialize, Deserialize)]
pub(super) struct Scoreboard {
    pub(super) graph: InfluenceLists,
    /// The graph's agreement with the world's declared influences, which only reports may read.
    edge_f1: Option<f64>,
    /// Edges added or dropped in this iteration.
    edge_changes: usize,
    diffuse_agents: usize,
    /// The mean return in the latest iteration in which episodes ended.
    last_return: Option<f64>,
}

fn edges(graph: &InfluenceLists) -> HashSet<(usize, usize)> {
    let lists = graph.iter().enumerate();
    lists.flat_map(|(cause, own)| own.iter().map(move |edge| (cause, edge.target))).collect()
}

impl Scoreboard {
    pub(super) fn new(plan: &Plan) -> Self {
        let graph = vec![Vec::new(); plan.agents.len()];
        Self { graph, edge_f1: None, edge_changes: 0, diffuse_agents: 0, last_return: None }
    }

    pub(super) fn merged(
        &mut self,
        plan: &Plan,
        graph: Option<InfluenceLists>,
        diffuse_agents: usize,
    ) {
        (self.diffuse_agents, self.edge_changes) = (diffuse_agents, 0);
        let Some(graph) = graph else { return };
        let before = std::mem::replace(&mut self.graph, graph);
        if !plan.searches {
            return;
        }
        let (problem, found) = (plan.topology.environment.problem(), edges(&self.graph));
        self.edge_changes = found.symmetric_difference(&edges(&before)).count();
        if (self.edge_changes > 0 || self.edge_f1.is_none()) && problem.influences(0).is_some() {
            let declared =
                |cause| problem.influences(cause).into_iter().flatten().map(move |to| (cause, to));
            self.edge_f1 = Some(edge_f1((0..plan.agents.len()).flat_map(declared), &found));
        }
    }

    /// A measure with nothing counted in this iteration is NaN.
    pub(super) fn columns(
        &mut self,
        plan: &Plan,
        harvests: &[Harvest],
        diagnostics: &[Diagnostics],
    ) -> Columns {
        let names = &plan.spec().measures;
        let mut total =
            Harvest { measures: vec![Tally::default(); names.len()], ..Harvest::default() };
        for harvest in harvests {
            total.finished += harvest.finished;
            total.unfinished += harvest.unfinished;
            add_tallies(&mut total.measures, &harvest.measures);
        }
        self.last_return = total.finished.mean().or(self.last_return);

        let mut columns = Columns::new();
        let mut add = |name: &str, value: Option<f64>| {
            columns.insert(name.to_owned(), value.unwrap_or(f64::NAN))
        };
        add("return", self.last_return.or(total.unfinished.mean()));
        for (name, tally) in names.iter().zip(total.measures) {
            add(name, tally.mean());
        }
        if plan.searches {
            add("edges", Some(self.graph.iter().map(Vec::len).sum::<usize>() as f64));
            add("edge_changes", Some(self.edge_changes as f64));
            add("diffuse_agents", Some(self.diffuse_agents as f64));
        }
        if self.edge_f1.is_some() {
            add("edge_f1", self.edge_f1);
        }
        let mut means = IndexMap::<&str, Tally>::new();
        for (name, value) in diagnostics.iter().flatten() {
            *means.entry(name).or_default() += Tally::of(*value);
        }
        for (name, tally) in means {
            add(name, tally.mean());
        }
        columns
    }
}
