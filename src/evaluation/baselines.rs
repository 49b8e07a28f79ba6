//! Compares a team with random play and with the world's fixed rules, on the same seeds.

use macm_envs::{Baseline, Controller, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::episodes::{Episodes, Outcome, Player, Trial, mean_with_interval};
use crate::plan::Plan;

/// All of a family's candidates play this fraction of the episodes, and so many go on to play all.
const FINALISTS: usize = 8;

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
}

/// The best candidate, on seeds that are not the test's.
fn tune<'a>(plan: &Plan, baseline: &'a Baseline) -> Result<Option<&'a (String, Controller)>> {
    let (mut candidates, episodes): (Vec<_>, _) =
        (baseline.candidates.iter().collect(), plan.topology.eval.episodes);
    for (episodes, kept) in
        [(episodes.div_ceil(FINALISTS).min(32), FINALISTS), (episodes.min(256), 1)]
    {
        if candidates.len() <= kept {
            continue;
        }
        let score = |candidate: &'a (String, Controller)| {
            let played = Episodes::play(
                Trial::new(plan, "tune", plan.topology.run.iterations()),
                Player::Rule(&candidate.1),
                episodes,
            )?;
            Ok((played.mean_return(), candidate))
        };
        let mut scored = candidates.into_par_iter().map(score).collect::<Result<Vec<_>>>()?;
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        candidates = scored.into_iter().take(kept).map(|(_, candidate)| candidate).collect();
    }
    Ok(candidates.first().copied())
}

pub(super) fn compare(plan: &Plan, team: &Episodes) -> Result<Vec<Comparison>> {
    let compare = |name: &str, settings: &str, player: Player<'_>| {
        let played = Episodes::play(
            Trial::new(plan, "test", plan.topology.run.iterations()),
            player,
            team.returns.len(),
        )?;
        let leads: Vec<f64> =
            team.returns.iter().zip(&played.returns).map(|(ours, theirs)| ours - theirs).collect();
        let (team_lead, team_lead_interval) = mean_with_interval(&leads);
        let (name, settings, outcome) =
            (name.to_owned(), settings.to_owned(), played.outcome(plan.spec()));
        Ok(Comparison { name, settings, outcome, team_lead, team_lead_interval })
    };
    let mut comparisons = vec![compare("random", "", Player::Random)?];
    for baseline in plan.topology.environment.problem().baselines() {
        if let Some((settings, rule)) = tune(plan, &baseline)? {
            comparisons.push(compare(&baseline.name, settings, Player::Rule(rule))?);
        }
    }
    comparisons.sort_by(|a, b| a.team_lead.total_cmp(&b.team_lead));
    Ok(comparisons)
}
