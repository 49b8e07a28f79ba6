//! Turns the reports of one iteration into a row of `progress.csv`.

use std::collections::HashSet;

use indexmap::IndexMap;
use macm_agents::Diagnostics;
use macm_causal::edge_f1;
use macm_envs::{Hold, Tally};
use serde::{Deserialize, Serialize};

use super::message::InfluenceLists;
use crate::{
    Columns,
    digest::Digest,
    earnings::{Harvest, add_tallies},
    plan::Plan,
};

#[derive(Serialize, Deserialize)]
pub(super) struct Scoreboard {
    pub(super) graph: InfluenceLists,
    /// The graph's agreement with the world's declared influences, which only reports may read.
    pub(super) edge_f1: Option<f64>,
    /// How many edges were added or dropped in this iteration, if the graph was revised.
    #[serde(skip)]
    edge_changes: Option<usize>,
    /// The mean return in the latest iteration in which episodes ended.
    last_return: Option<f64>,
}

impl Scoreboard {
    pub(super) fn new(plan: &Plan) -> Self {
        let graph = vec![Vec::new(); plan.agents.len()];
        Self { graph, edge_f1: None, edge_changes: None, last_return: None }
    }

    /// Takes in whom the agents from `first` affect.
    pub(super) fn revise(&mut self, first: usize, graph: InfluenceLists) {
        let changes = self.edge_changes.get_or_insert(0);
        for (old, new) in self.graph[first..].iter_mut().zip(graph) {
            let is_old = |target| old.binary_search_by_key(&target, |edge| edge.target).is_ok();
            let kept = new.iter().filter(|edge| is_old(edge.target)).count();
            *changes += old.len() + new.len() - 2 * kept;
            *old = new;
        }
    }

    fn score_graph(&mut self, plan: &Plan, held: &[Hold]) {
        let problem = plan.topology.environment.problem();
        if problem.influences(0).is_some() {
            let lists = self.graph.iter().enumerate();
            let found: HashSet<(usize, usize)> = lists
                .flat_map(|(cause, own)| own.iter().map(move |edge| (cause, edge.target)))
                .collect();
            let declared = |cause| {
                problem
                    .influences_while(cause, held)
                    .into_iter()
                    .flatten()
                    .map(move |to| (cause, to))
            };
            self.edge_f1 = Some(edge_f1((0..plan.agents.len()).flat_map(declared), &found));
        }
    }

    /// The iteration's row, in which a measure with nothing counted is NaN, and a digest of the graph
    /// if it was revised.
    pub(super) fn close(
        &mut self,
        plan: &Plan,
        harvests: &[Harvest],
        diagnostics: &[Diagnostics],
        diffuse_agents: usize,
        iteration: usize,
    ) -> (Columns, Option<Digest>) {
        let digest = self.edge_changes.map(|_| Digest::of(&self.graph));
        let edge_changes = self.edge_changes.take().unwrap_or(0);
        let steps = |iteration: usize| iteration * plan.topology.run.steps_per_iteration();
        let [before, held] = [iteration.saturating_sub(1), iteration]
            .map(|own| plan.topology.changes.held(steps(own)));
        if plan.searches && (edge_changes > 0 || self.edge_f1.is_none() || held != before) {
            self.score_graph(plan, &held);
        }
        let names = plan.spec().main_measures();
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
        let so_far = total.unfinished.mean().filter(|_| !plan.topology.background().ends_early);
        add("return", self.last_return.or(so_far));
        for (name, tally) in names.iter().zip(total.measures) {
            add(name, tally.mean());
        }
        if plan.searches {
            add("edges", Some(self.graph.iter().map(Vec::len).sum::<usize>() as f64));
            add("edge_changes", Some(edge_changes as f64));
            add("diffuse_agents", Some(diffuse_agents as f64));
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
        (columns, digest)
    }
}
