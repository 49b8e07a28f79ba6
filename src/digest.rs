//! Graphs over the agents, at a size that does not grow with the team, for metrics.

use std::collections::BTreeMap;

use macm_agents::credit::{Ear, Influence};
use macm_agents::model::Merged;
use macm_envs::Spec;
use serde::{Deserialize, Serialize};

use crate::{plan::Plan, store::heard};

/// A larger team is divided into so many blocks of consecutive agents.
const BLOCKS: usize = 16;
/// Agents that affect this many others or more are counted together.
const MAX_DEGREE: usize = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Digest {
    /// From which block to which, and the summed sizes of those edges. A declared edge counts as 1.
    pub(crate) flows: Vec<(usize, usize, f64)>,
    /// How many agents affect no other, one other, and so on.
    pub(crate) degrees: [usize; MAX_DEGREE + 1],
}

fn block_of(agent: usize, agents: usize) -> usize {
    agent * agents.min(BLOCKS) / agents
}

/// The name of each block: that of its agent, or those of its first and last.
pub(crate) fn block_names(spec: &Spec) -> Vec<String> {
    let agents: Vec<usize> = (0..spec.agents.len()).collect();
    let blocks = agents.chunk_by(|&a, &b| block_of(a, agents.len()) == block_of(b, agents.len()));
    let name = |block: &[usize]| match block {
        [first, .., last] => format!("{} to {}", spec.agents[*first].name, spec.agents[*last].name),
        only => spec.agents[only[0]].name.clone(),
    };
    blocks.map(name).collect()
}

/// For each agent, the others that `pairs` lead to, with how many do as the size.
fn counted(
    plan: &Plan,
    pairs: impl Iterator<Item = (Option<usize>, Option<usize>)>,
) -> Vec<Vec<Influence>> {
    let mut counts = vec![BTreeMap::<usize, f32>::new(); plan.agents.len()];
    for (from, to) in pairs.filter_map(|(from, to)| from.zip(to)).filter(|(from, to)| from != to) {
        *counts[from].entry(to).or_default() += 1.0;
    }
    let edges = |own: BTreeMap<usize, f32>| {
        own.into_iter().map(|(target, count)| Influence { target, size: Some(count) }).collect()
    };
    counts.into_iter().map(edges).collect()
}

/// Whose variables each agent's variables and actions are direct causes of.
pub(crate) fn model_graph(plan: &Plan, merged: &Merged) -> Vec<Vec<Influence>> {
    counted(
        plan,
        merged
            .edges
            .iter()
            .map(|(link, _)| (link.from.owner(plan.spec()), link.to.owner(plan.spec()))),
    )
}

/// Who subscribes to each agent's variables: with their policies, or else `in_training` only.
pub(crate) fn listening_graph(plan: &Plan, ears: &[Ear], in_training: bool) -> Vec<Vec<Influence>> {
    let chosen = heard(plan, ears).filter(|own| own.3 != in_training);
    counted(
        plan,
        chosen
            .map(|(agent, _, heard, _)| (plan.spec().variables[heard.variable].owner, Some(agent))),
    )
}

impl Digest {
    pub(crate) fn of(graph: &[Vec<Influence>]) -> Self {
        let (mut flows, mut degrees) = (BTreeMap::new(), [0; MAX_DEGREE + 1]);
        for (cause, edges) in graph.iter().enumerate() {
            degrees[edges.len().min(MAX_DEGREE)] += 1;
            for edge in edges {
                let blocks = (block_of(cause, graph.len()), block_of(edge.target, graph.len()));
                *flows.entry(blocks).or_insert(0.0) += f64::from(edge.size.unwrap_or(1.0));
            }
        }
        Self {
            flows: flows.into_iter().map(|((from, to), size)| (from, to, size)).collect(),
            degrees,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_thousand_agents_fit_in_sixteen_blocks() {
        let edges = |cause: usize| {
            (1..=20)
                .map(move |hop| Influence { target: (cause + 499 * hop) % 10_000, size: Some(0.5) })
        };
        let digest =
            Digest::of(&(0..10_000).map(|cause| edges(cause).collect()).collect::<Vec<_>>());
        assert_eq!((digest.flows.len(), digest.degrees[MAX_DEGREE]), (256, 10_000));
        assert_eq!(digest.flows.iter().map(|flow| flow.2).sum::<f64>(), 100_000.0);
    }
}
