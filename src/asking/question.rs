//! A question to a run's causal model, as a user puts it and in the world's numbers.

use std::collections::BTreeMap;

use macm_causal::{estimation::Setting, find};
use macm_envs::{Node, Spec, Take};

use crate::{figures::count, topology::changes::fill};

/// Errors add up from step to step, and so does the work.
const MAX_STEPS: usize = 100;

/// What would some variable or reward be, some steps on, under an intervention?
#[derive(Clone, Debug)]
pub struct Question {
    /// Variables, or actions as `AGENT.action`, each with one number or with one for each column.
    pub treatments: Vec<Setting>,
    /// If there are any, the answer is the difference from this intervention.
    pub versus: Vec<Setting>,
    /// A name, whose columns are summed; `NAME[COLUMN]`; or either with `=VALUE`, for a probability.
    pub outcome: String,
    /// After how many steps the outcome is read.
    pub steps: usize,
    /// For how many of those the treatments are held. By default, for all.
    pub duration: Option<usize>,
    /// The test episode, and the step in it, of a counterfactual.
    pub moment: Option<(usize, usize)>,
    /// About how many moments are averaged otherwise. By default 4,096, or fewer where the paths are many.
    pub samples: Option<usize>,
    /// Fixes the resamples.
    pub seed: u64,
    /// Whether the intervention is also carried out in the world.
    pub check: bool,
}

/// The nodes that are set, with the value of each column.
pub(super) type Arm = BTreeMap<Node, Vec<f32>>;

pub(super) struct Resolved {
    /// The treatments, and then what they are compared with, if anything.
    pub(super) arms: Vec<Arm>,
    pub(super) outcome: Node,
    /// Counted from the outcome's first.
    pub(super) columns: std::ops::Range<usize>,
    level: Option<f32>,
    pub(super) steps: usize,
    pub(super) duration: usize,
    pub(super) is_checked: bool,
}

fn number(text: &str) -> Result<f32, String> {
    text.trim().parse().map_err(|_| {
        format!("`{text}` is not a number; categories and actions are numbered from 0")
    })
}

impl Question {
    pub(super) fn describe(&self) -> String {
        let arm = |settings: &[Setting]| {
            let settings: Vec<String> =
                settings.iter().map(|own| format!("{} = {}", own.name, own.value)).collect();
            let kind = if self.outcome.contains('=') { "P" } else { "E" };
            let held = self
                .duration
                .map(|steps| format!(" for {}", count(steps, "step")))
                .unwrap_or_default();
            format!(
                "{kind}({} after {} | do({}{held}))",
                self.outcome,
                count(self.steps, "step"),
                settings.join(", ")
            )
        };
        let arms: Vec<String> = [&self.treatments, &self.versus]
            .into_iter()
            .filter(|own| !own.is_empty())
            .map(|own| arm(own))
            .collect();
        arms.join(" − ")
    }

    pub(super) fn resolve(&self, spec: &Spec) -> Result<Resolved, String> {
        let (steps, most) = (self.steps, MAX_STEPS.min(spec.horizon));
        let duration = self.duration.unwrap_or(steps).min(steps);
        if !(1..=most).contains(&steps) {
            return Err(format!("--steps must be from 1 to {most}, not {steps}"));
        }
        if let Some((_, step)) = self.moment.filter(|own| own.1 > spec.horizon - steps) {
            return Err(format!(
                "an episode has {}, so it ends before {} from step {step}",
                count(spec.horizon, "step"),
                count(steps, "step")
            ));
        }
        let mut nodes: Vec<Node> = Node::all(spec).collect();
        nodes.extend(
            nodes.last().filter(|&&last| last != Node::TeamReward).map(|_| Node::TeamReward),
        );
        let names: Vec<String> = nodes.iter().map(|node| node.name(spec)).collect();
        let node = |name: &str| {
            find("variable", name, &names).map(|place| nodes[place]).map_err(|error| error.cause)
        };
        let arm = |settings: &[Setting]| {
            let mut arm = Arm::new();
            for Setting { name, value } in settings {
                let numbers = value
                    .trim_matches(['[', ']'])
                    .split(',')
                    .map(number)
                    .collect::<Result<Vec<_>, _>>()?;
                match node(name)? {
                    Node::Reward(_) | Node::TeamReward => {
                        return Err(format!("{name} is a reward, and causes nothing"));
                    }
                    Node::Action(_) if duration == 0 => {
                        return Err(format!("{name} must be held for at least one step"));
                    }
                    own if arm.insert(own, fill(name, own.domain(spec), &numbers)?).is_some() => {
                        return Err(format!("{name} has two values"));
                    }
                    _ => {}
                }
            }
            Ok(arm)
        };
        let (text, level) = self
            .outcome
            .split_once('=')
            .map_or((&self.outcome[..], None), |(name, level)| (name, Some(level)));
        let indexed = text.trim().strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
        let outcome = node(indexed.map_or(text, |own| own.0))?;
        let width = outcome.columns(spec).len();
        let columns = match indexed.map(|own| own.1.trim().parse::<usize>()) {
            None => 0..width,
            Some(Ok(column)) if column < width => column..column + 1,
            Some(_) => {
                return Err(format!("{} has the columns 0 to {}", outcome.name(spec), width - 1));
            }
        };
        let level = level.map(number).transpose()?;
        if let Some(level) = level {
            if matches!(outcome, Node::Reward(_) | Node::TeamReward) {
                return Err("only the mean of a reward can be asked for".into());
            }
            fill(text, outcome.domain(spec), &[level])?;
        }
        let arms = [&self.treatments, &self.versus]
            .into_iter()
            .filter(|own| !own.is_empty())
            .map(|own| arm(own));
        Ok(Resolved {
            arms: arms.collect::<Result<_, _>>()?,
            outcome,
            columns,
            level,
            steps,
            duration,
            is_checked: self.check,
        })
    }
}

impl Resolved {
    /// The outcome of `replica` in the `last` step.
    pub(super) fn read(&self, spec: &Spec, last: &Take, replica: usize) -> f64 {
        let first = self.outcome.columns(spec).start;
        let cells = match self.outcome {
            Node::Variable(_) => {
                &last.after[replica * spec.width() + first..][self.columns.clone()]
            }
            Node::Action(_) => {
                &last.actions[replica * spec.action_width() + first..][self.columns.clone()]
            }
            Node::Reward(_) => &last.rewards[replica * spec.reward_width() + first..][..1],
            Node::TeamReward => {
                &last.rewards[replica * spec.reward_width()..][..spec.reward_width()]
            }
        };
        let sum: f32 = cells.iter().sum();
        self.level
            .map_or(sum, |level| f32::from((sum - level).abs() <= 1e-3 * level.abs().max(1.0)))
            .into()
    }
}
