//! The steps that an agent keeps for its causal model: the first ones of the run, and the latest.

use std::sync::Arc;

use macm_envs::{Node, Spec, Tape, codec};
use serde::{Deserialize, Serialize};

use crate::Experience;

/// One column of a node, in each row of a journal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Track {
    /// Before the step. A reward has none.
    #[serde(with = "codec::buffer")]
    pub(super) old: Vec<f32>,
    /// After it. An action has none.
    #[serde(with = "codec::buffer")]
    pub(super) new: Vec<f32>,
    pub(super) is_late: bool,
}

/// All columns of a node, as one agent gives them to another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tracks(pub(super) Arc<Vec<Track>>);

/// What one agent saw in the recorded steps of one batch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// The rows of each step.
    replicas: usize,
    /// Each column of each node that it holds.
    tracks: Vec<Track>,
}

impl Record {
    /// The `nodes` in the first `replicas` of some `steps`, each given by its place on the `tape` and in
    /// the `experience`.
    pub fn new(
        spec: &Spec,
        nodes: &[Node],
        tape: &Tape,
        experience: &Experience,
        steps: &[(usize, usize)],
        replicas: usize,
    ) -> Self {
        if steps.is_empty() || replicas == 0 {
            return Self::default();
        }
        let track = |node: Node, column: usize| {
            let mut track = Track { is_late: tape.is_late(node, column), ..Track::default() };
            let copy = |rows: &[f32], width: usize, to: &mut Vec<f32>| {
                to.extend(rows.chunks_exact(width).take(replicas).map(|row| row[column]));
            };
            for &(take, step) in steps {
                let take = &tape.takes[take];
                match node {
                    Node::Variable(_) => {
                        copy(&take.before, spec.width(), &mut track.old);
                        copy(&take.after, spec.width(), &mut track.new);
                    }
                    Node::Action(_) => copy(&take.actions, spec.action_width(), &mut track.old),
                    Node::Reward(_) | Node::TeamReward => {
                        track
                            .new
                            .extend(&experience.rewards[step * experience.replicas..][..replicas]);
                    }
                }
            }
            track
        };
        let tracks = nodes
            .iter()
            .flat_map(|&node| node.columns(spec).map(move |column| track(node, column)));
        Self { replicas, tracks: tracks.collect() }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Journal {
    /// The iteration of each row.
    #[serde(with = "codec::buffer")]
    iterations: Vec<u32>,
    /// Of each node that the agent holds.
    pub(super) nodes: Vec<Tracks>,
}

impl Journal {
    pub(super) fn new(spec: &Spec, nodes: &[Node]) -> Self {
        let empty =
            |node: &Node| Tracks(Arc::new(vec![Track::default(); node.columns(spec).len()]));
        Self { iterations: Vec::new(), nodes: nodes.iter().map(empty).collect() }
    }

    pub(super) fn rows(&self) -> usize {
        self.iterations.len()
    }

    /// The first row from `iteration` on.
    pub(super) fn first_row(&self, iteration: usize) -> usize {
        self.iterations.partition_point(|&own| (own as usize) < iteration)
    }

    /// Adds the `records` of consecutive batches, in an order that does not depend on the batches. Past so
    /// many `rows`, it forgets the oldest of its second half.
    pub(super) fn append(&mut self, mut records: Vec<Record>, iteration: usize, rows: usize) {
        records.retain(|record| record.replicas > 0);
        let Some(first) = records.first() else { return };
        let steps = first.tracks[0].old.len().max(first.tracks[0].new.len()) / first.replicas;
        let length = self.rows() + steps * records.iter().map(|own| own.replicas).sum::<usize>();
        // Rows go an eighth at a time, as all later ones have to move.
        let forgotten = (length > rows).then(|| rows / 2..length - (rows / 2 - rows / 8));
        let forgotten = forgotten.unwrap_or(0..0);
        self.iterations.resize(length, iteration as u32);
        self.iterations.drain(forgotten.clone());
        let tracks = self.nodes.iter_mut().flat_map(|own| Arc::make_mut(&mut own.0));
        for (place, track) in tracks.enumerate() {
            for (step, record) in
                (0..steps).flat_map(|step| records.iter().map(move |own| (step, own)))
            {
                let (own, part) =
                    (&record.tracks[place], step * record.replicas..(step + 1) * record.replicas);
                track.is_late |= own.is_late;
                for (all, own) in [(&mut track.old, &own.old), (&mut track.new, &own.new)] {
                    let part = own.get(part.clone()).unwrap_or_default();
                    if all.len() + part.len() > all.capacity() {
                        all.reserve_exact(length - all.len() + rows / 8);
                    }
                    all.extend_from_slice(part);
                }
            }
            for all in [&mut track.old, &mut track.new].into_iter().filter(|all| !all.is_empty()) {
                all.drain(forgotten.clone());
            }
        }
    }
}
