//! What a run writes when it has finished.

use macm_causal::{Edge, EdgeKind, Graph};
use macm_envs::Result;

use super::recorder::Recorder;
use crate::{
    Summary,
    plan::Plan,
    protocol::Trained,
    report,
    store::{FORMAT_VERSION, MODEL, ModelFile, RunDirectory, SUMMARY, write_policies},
};

fn influence_graph(plan: &Plan, trained: &Trained) -> Graph {
    let nodes: Vec<String> = plan.spec().agents.iter().map(|agent| agent.name.clone()).collect();
    let mut edges = Vec::new();
    for (from, influences) in nodes.iter().zip(&trained.graph) {
        edges.extend(influences.iter().map(|influence| Edge {
            from: from.clone(),
            to: nodes[influence.target].clone(),
            kind: EdgeKind::Directed,
            weight: influence.size.map(f64::from),
            ..Edge::default()
        }));
    }
    Graph { nodes, edges, ..Graph::default() }
}

pub(super) fn write(
    directory: &RunDirectory,
    plan: &Plan,
    recorder: &Recorder<'_>,
    trained: &Trained,
) -> Result<Summary> {
    let fingerprint = write_policies(directory, plan, &trained.policies, &trained.knowledge.ears)?;
    let (graph, test) = (influence_graph(plan, trained), trained.test()?);
    directory.keep_json("influence.json", &graph)?;
    if plan.journal_rows > 0 {
        directory.keep_json(MODEL, &ModelFile::new(plan, &trained.knowledge))?;
    }
    let (topology, status) = (&plan.topology, recorder.status().clone());
    let summary = Summary {
        format_version: FORMAT_VERSION,
        directory: directory.path.clone(),
        name: status.name.clone(),
        world: topology.world_name.clone(),
        agents: plan.agents.len(),
        algorithm: topology.teams[0].algorithm_name.clone(),
        credit: topology.teams[0].rule,
        seed: topology.run.seed,
        env_steps: status.env_steps,
        wall_seconds: status.wall_seconds,
        final_return: test.mean_return,
        actions: test.actions,
        fingerprint,
        recoveries: status.recoveries(),
        resumes: status.resumes,
        replanned_at: status.replanned_at,
        instructions: macm_agents::instruction_level(),
        edges: graph.edges.len(),
        edge_f1: trained.edge_f1,
        training: recorder.training.final_means(),
        test,
    };
    let (training, tests) = (recorder.training.series(), recorder.tests.series());
    report::write(directory, plan, &summary, &training, &tests, trained)?;
    directory.keep_json(SUMMARY, &summary).map(|()| summary)
}
