//! Answers questions about interventions from the causal model of a stored run.
//!
//! The team plays test episodes. For a moment in one of them, each learned mechanism says what its variable
//! would have been had its causes been different and its noise the same, and each policy what it would then
//! have done. That is a counterfactual, and its mean over many moments is the effect of the intervention.
//! The world supplies only what really happened, unless a check is asked for.

mod cone;
mod moments;
mod question;

use std::path::Path;

use macm_agents::model::TeamModel;
use macm_causal::estimation::{Effect, interval};
use macm_envs::{Error, Result};
pub use question::Question;
use rayon::prelude::*;
use serde::Serialize;
use statrs::statistics::Statistics;

use self::{
    cone::Cone,
    moments::{Stage, Sums},
    question::Resolved,
};
use crate::{
    Registry, Topology,
    acting::Team,
    evaluation::Trial,
    figures::count,
    plan::Plan,
    protocol::Saved,
    store::{self, TOPOLOGY},
};

/// The mechanisms are refitted to so many resamples of the journals.
const RESAMPLES: usize = 32;
/// The relative error of an exact mechanism, which is fitted in single precision.
const ROUNDING: f64 = 1e-5;

/// The answer to a [`Question`].
#[derive(Serialize)]
pub struct Answer {
    /// By the learned model.
    #[serde(flatten)]
    pub effect: Effect,
    /// The mean outcome without any intervention.
    pub actual: Option<f64>,
    /// The estimated quantity as the world itself gives it, if a check was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub simulated: Option<f64>,
    /// The standard error of that, over many episodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub simulated_error: Option<f64>,
}

/// The mean of a ratio over `clusters`, and its variance by the jackknife's first order.
fn ratio(clusters: &[Sums], of: impl Fn(&Sums) -> f64) -> (f64, f64) {
    let (moments, count) =
        (clusters.iter().map(|own| own.moments).sum::<f64>(), clusters.len() as f64);
    let mean = clusters.iter().map(&of).sum::<f64>() / moments;
    let squares: f64 = clusters.iter().map(|own| (of(own) - mean * own.moments).powi(2)).sum();
    (mean, squares / moments.powi(2) * count / (count - 1.0).max(1.0))
}

/// Answers `question` from the latest checkpoint of the run in `directory`.
pub fn ask(directory: &Path, question: &Question, registry: &Registry) -> Result<Answer> {
    let refuse = |cause: &str| Error::Input(format!("{}: {cause}", directory.display()));
    if !store::is_run(directory) {
        return Err(refuse(&format!("it is not a run directory, as it has no {TOPOLOGY}")));
    }
    let plan = Plan::new(Topology::load(&directory.join(TOPOLOGY), &[], registry)?)?;
    let resolved = question.resolve(plan.spec()).map_err(|cause| refuse(&cause))?;
    let snapshot = store::latest_snapshot(directory)?
        .ok_or_else(|| refuse("it has no checkpoint, where its causal model would be"))?;
    let Saved { policies, knowledge, locals } = Saved::read(&plan, &snapshot)?;
    if locals.is_empty() {
        return Err(refuse("this run learned no causal model; set model.rows for one that does"));
    }
    let model = TeamModel::new(plan.spec(), &plan.atlas, locals);
    let mut answer = Answer {
        effect: Effect { query: question.describe(), ..Effect::default() },
        actual: None,
        simulated: None,
        simulated_error: None,
    };
    let cone = match Cone::new(&plan, &model, &knowledge, &resolved) {
        Ok(cone) => cone,
        Err(reason) => {
            (answer.effect.identifiable, answer.effect.reason) = (Some(false), Some(reason));
            return Ok(answer);
        }
    };
    let key = plan.key("resamples").at(question.seed as usize);
    let keys: Vec<_> = (0..RESAMPLES).map(|resample| key.at(resample)).collect();
    let mechanisms = cone
        .cells()
        .into_par_iter()
        .filter_map(|cell| Some((cell, model.resampled(cell, &keys)?)))
        .collect();
    let stage = Stage {
        team: Team { plan: &plan, policies: &policies, ears: &knowledge.ears },
        trial: Trial::new(&plan, "test", snapshot.iteration),
        model: &model,
        cone: &cone,
        question: &resolved,
        mechanisms,
        resamples: RESAMPLES,
    };
    let clusters = stage.play(question)?;
    if clusters.iter().all(|own| own.moments == 0.0) {
        return Err(refuse("the episode is over before those steps are"));
    }
    conclude(&mut answer, &clusters, question, &resolved);
    if cone.is_empty() {
        answer.effect.notes.push(format!(
            "in the model, no path leads to the outcome within {}",
            count(question.steps, "step")
        ));
    }
    Ok(answer)
}

fn conclude(answer: &mut Answer, clusters: &[Sums], question: &Question, resolved: &Resolved) {
    let by_resample: Vec<f64> =
        (0..RESAMPLES).map(|at| ratio(clusters, |own| own.imagined[at]).0).collect();
    let (estimate, sampling) = ratio(clusters, |own| own.imagined.iter().mean());
    let actual = ratio(clusters, |own| own.actual).0;
    let rounding = ROUNDING * (actual.abs() + estimate.abs());
    let error = (by_resample.variance() + sampling).sqrt().max(rounding);
    let moments = count(clusters.iter().map(|own| own.moments as usize).sum(), "moment");
    answer.effect = Effect {
        identifiable: Some(true),
        estimate: Some(estimate),
        interval: Some(interval(estimate, error, (RESAMPLES - 1) as f64)),
        method: match question.moment {
            Some((episode, step)) => format!(
                "the learned mechanisms, with the noise of test episode {episode} from step {step}"
            ),
            None => format!("the learned mechanisms, over {moments} of test episodes"),
        },
        ..std::mem::take(&mut answer.effect)
    };
    answer.actual = Some(actual);
    if resolved.is_checked {
        let (simulated, variance) = ratio(clusters, |own| own.simulated);
        (answer.simulated, answer.simulated_error) =
            (Some(simulated), question.moment.is_none().then(|| variance.sqrt()));
    }
}
