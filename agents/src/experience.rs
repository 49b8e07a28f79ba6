//! What one agent saw, did and earned in one rollout.

use macm_envs::{Ending, codec};
use serde::{Deserialize, Serialize};

use crate::{Method, Parameters, returns};

/// Flat buffers with a row per sample. Sample `t·replicas + r` is step t of replica r.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Experience {
    /// How many replicas there are.
    pub replicas: usize,
    /// What the agent saw.
    #[serde(with = "codec::buffer")]
    pub features: Vec<f32>,
    /// What it was allowed to do, or nothing if it is not masked.
    #[serde(with = "codec::buffer")]
    pub masks: Vec<f32>,
    /// What it did.
    #[serde(with = "codec::buffer")]
    pub actions: Vec<f32>,
    /// The [odds](macm_envs::ActionSpace::odds_width) with which it drew that.
    #[serde(with = "codec::buffer")]
    pub probabilities: Vec<f32>,
    /// What it earned.
    #[serde(with = "codec::buffer")]
    pub rewards: Vec<f32>,
    /// How many steps its episode had before.
    #[serde(with = "codec::buffer")]
    pub ages: Vec<f32>,
    /// How the step ended. The end of the rollout counts as a truncation.
    pub endings: Vec<Ending>,
    /// The features after each truncated sample, in the order of the samples.
    #[serde(with = "codec::buffer")]
    pub successors: Vec<f32>,
    /// The variables that it was offered to subscribe to, if any.
    #[serde(with = "codec::buffer")]
    pub overheard: Vec<f32>,
    /// What its policy remembers in each replica after the latest step. It stays on the shard.
    #[serde(skip)]
    pub memory: Vec<f32>,
}

/// A critic's view of an [`Experience`], with a number per sample.
pub struct Assessment {
    /// The predicted values.
    pub values: Vec<f32>,
    /// The one-step errors of those predictions.
    pub errors: Vec<f32>,
}

impl Experience {
    /// The number of samples.
    pub fn samples(&self) -> usize {
        self.rewards.len()
    }

    /// Drops what was seen and done, but keeps the buffers, for an agent that only acts.
    pub fn forget_decisions(&mut self) {
        let Self { features, masks, actions, probabilities, .. } = self;
        [features, masks, actions, probabilities].into_iter().for_each(Vec::clear);
    }

    /// Puts the rollouts of consecutive batches of replicas side by side.
    pub fn join(mut pieces: Vec<Self>) -> Self {
        if pieces.len() == 1 {
            return pieces.remove(0);
        }
        let steps = pieces[0].samples() / pieces[0].replicas;
        fn interleave<T: Copy>(buffers: Vec<&[T]>, steps: usize) -> Vec<T> {
            let mut joined = Vec::with_capacity(buffers.iter().map(|buffer| buffer.len()).sum());
            for (step, buffer) in (0..steps).flat_map(|step| buffers.iter().map(move |b| (step, b)))
            {
                let length = buffer.len() / steps;
                joined.extend_from_slice(&buffer[step * length..][..length]);
            }
            joined
        }
        let join = |of: fn(&Self) -> &[f32]| interleave(pieces.iter().map(of).collect(), steps);

        let width = pieces[0].features.len() / pieces[0].samples();
        let mut unread: Vec<&[f32]> = pieces.iter().map(|piece| &piece.successors[..]).collect();
        let mut successors = Vec::new();
        for step in 0..steps {
            for (piece, unread) in pieces.iter().zip(&mut unread) {
                let endings = &piece.endings[step * piece.replicas..][..piece.replicas];
                let truncated =
                    endings.iter().filter(|&&ending| ending == Ending::Truncated).count();
                successors.extend(unread.split_off(..truncated * width).unwrap_or_default());
            }
        }
        Self {
            replicas: pieces.iter().map(|piece| piece.replicas).sum(),
            features: join(|piece| &piece.features),
            masks: join(|piece| &piece.masks),
            actions: join(|piece| &piece.actions),
            probabilities: join(|piece| &piece.probabilities),
            rewards: join(|piece| &piece.rewards),
            overheard: join(|piece| &piece.overheard),
            ages: join(|piece| &piece.ages),
            endings: interleave(pieces.iter().map(|piece| &piece.endings[..]).collect(), steps),
            successors,
            memory: Vec::new(),
        }
    }

    /// Runs the critic over the rollout.
    pub fn assess(&self, method: &dyn Method, parameters: &Parameters) -> Assessment {
        let is_truncated = |&sample: &usize| self.endings[sample] == Ending::Truncated;
        let truncated: Vec<usize> = (0..self.samples()).filter(is_truncated).collect();
        let values = method.values(parameters, self.samples(), &self.features);
        let later = method.values(parameters, truncated.len(), &self.successors);
        let (bootstraps, (gamma, _)) = (truncated.into_iter().zip(later), method.discounting());
        let Self { rewards, endings, replicas, .. } = self;
        let errors = returns::td_errors(rewards, &values, endings, bootstraps, *replicas, gamma);
        Assessment { values, errors }
    }

    /// The advantages from the one-step `errors`, where `decay` is γλ.
    pub fn advantages(&self, errors: &[f32], decay: f32) -> Vec<f32> {
        returns::advantages(errors, &self.endings, self.replicas, decay)
    }
}
