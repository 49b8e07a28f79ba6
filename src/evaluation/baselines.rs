//! Compares a team with random play and with the world's fixed rules, on the same seeds.

use macm_envs::{Baseline, Controller, Result, Spec};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::episodes::{Episodes, Outcome, Player, Trial, mean_with_interval};

/// All of a family's candidates play this fraction of the episodes, and so many go on to play all.
const FINALISTS: usize = 8;
/// In a costly world, they play at most so many.
const COSTLY_EPISODES: usize = 2;

/// A baseline beside the team.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comparison {
    /// The baseline's name.
    pub name: String,
    /// The settings that tuning chose, if it has any.
    pub settings: String,
    /// How it did.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// How much more the team earned in the same episodes.
    pub team_lead: f64,
    /// A 95% confidence interval for that.
    pub team_lead_interval: [f64; 2],
    /// The parts of the world that the team clearly served worse, worst first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worse: Vec<Setback>,
}

/// A part of the world, such as a road, whose cost was higher under the team than under a baseline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setback {
    /// The part.
    pub name: String,
    /// Its mean cost in an episode under the team.
    pub team: f64,
    /// The same under the baseline.
    pub baseline: f64,
    /// A 95% confidence interval for the rise, which lies above zero.
    pub rise_interval: [f64; 2],
}

fn setbacks(spec: &Spec, team: &Episodes, baseline: &Episodes) -> Vec<Setback> {
    let setback = |(measure, name): (usize, &String)| {
        let [ours, theirs] = [team, baseline]
            .map(|own| own.tallies(measure).map(|tally| tally.amount).collect::<Vec<_>>());
        let (rise, rise_interval) = lead(&ours, &theirs);
        let team = mean_with_interval(&ours).0;
        (rise_interval[0] > 0.0).then(|| Setback {
            name: name.clone(),
            team,
            baseline: team - rise,
            rise_interval,
        })
    };
    let parts = spec.measures.iter().enumerate().skip(spec.main_measures().len());
    let mut setbacks: Vec<Setback> = parts.filter_map(setback).collect();
    setbacks.sort_by(|a, b| (b.team - b.baseline).total_cmp(&(a.team - a.baseline)));
    setbacks
}

/// The mean of the differences in paired episodes, with its interval.
fn lead(ours: &[f64], theirs: &[f64]) -> (f64, [f64; 2]) {
    mean_with_interval(
        &ours.iter().zip(theirs).map(|(ours, theirs)| ours - theirs).collect::<Vec<_>>(),
    )
}

/// The best candidate, on seeds that are not the test's.
fn tune<'a>(trial: Trial<'_>, baseline: &'a Baseline) -> Result<Option<&'a (String, Controller)>> {
    let topology = &trial.plan.topology;
    let most = if topology.background().is_costly { COSTLY_EPISODES } else { 256 };
    let (mut candidates, episodes): (Vec<_>, _) =
        (baseline.candidates.iter().collect(), topology.eval.episodes);
    for (episodes, kept) in
        [(episodes.div_ceil(FINALISTS).min(32), FINALISTS), (episodes.min(most), 1)]
    {
        if candidates.len() <= kept {
            continue;
        }
        let score = |candidate: &'a (String, Controller)| {
            let played = Episodes::play(trial.keyed("tune"), Player::Rule(&candidate.1), episodes)?;
            Ok((played.mean_return(), candidate))
        };
        let mut scored = candidates.into_par_iter().map(score).collect::<Result<Vec<_>>>()?;
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        candidates = scored.into_iter().take(kept).map(|(_, candidate)| candidate).collect();
    }
    Ok(candidates.first().copied())
}

/// `team` has played this `trial`.
pub(super) fn compare(trial: Trial<'_>, team: &Episodes) -> Result<Vec<Comparison>> {
    let spec = trial.plan.spec();
    let compare = |trial: Trial<'_>, name: &str, settings: &str, player: Player<'_>| {
        let played = Episodes::play(trial, player, team.returns.len())?;
        let (team_lead, team_lead_interval) = lead(&team.returns, &played.returns);
        let (name, settings, outcome) =
            (name.to_owned(), settings.to_owned(), played.outcome(spec));
        Ok(Comparison {
            name,
            settings,
            outcome,
            team_lead,
            team_lead_interval,
            worse: setbacks(spec, team, &played),
        })
    };
    let mut comparisons = vec![compare(trial, "random", "", Player::Random)?];
    for baseline in trial.environment.problem().baselines() {
        let trial = baseline.world.as_deref().map_or(trial, |world| trial.within(world));
        if let Some((settings, rule)) = tune(trial, &baseline)? {
            comparisons.push(compare(trial, &baseline.name, settings, Player::Rule(rule))?);
        }
    }
    comparisons.sort_by(|a, b| a.team_lead.total_cmp(&b.team_lead));
    Ok(comparisons)
}
