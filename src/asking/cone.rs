//! The part of the model that a question needs: what the treatments reach, and the outcome depends on.

use std::collections::{BTreeMap, BTreeSet};

use macm_agents::model::{Atlas, Cell, TeamModel};
use macm_causal::Status;
use macm_envs::{Domain, Node};

use super::question::Resolved;
use crate::{figures::figure, plan::Plan, protocol::Knowledge, store::policy_links};

/// A treatment's value must have come up in so many rows of the journal.
const LEAST_SEEN: usize = 10;

/// A cell in the step with this number, from 1. A variable's value is that after the step, so at 0 it is
/// that at the start.
type Event = (usize, Cell);

/// For each step, the cells that have to be worked out anew, causes first.
pub(super) struct Cone(pub(super) Vec<Vec<Cell>>);

struct Unrolled<'a> {
    plan: &'a Plan,
    model: &'a TeamModel<'a>,
    question: &'a Resolved,
    /// The causes of each node that no mechanism holds: what a policy reads, and the undetermined ones.
    others: BTreeMap<Node, Vec<(Node, usize, Status)>>,
}

impl Unrolled<'_> {
    fn cells(&self, node: Node) -> impl Iterator<Item = Cell> + use<> {
        (0..node.columns(self.plan.spec()).len()).map(move |column| (node, column))
    }

    fn is_held_in(&self, arm: usize, (step, (node, _)): Event) -> bool {
        step <= self.question.duration && self.question.arms[arm].contains_key(&node)
    }

    /// The direct causes of `event`, each with whether it is certain.
    fn causes(&self, event @ (step, cell): Event) -> Vec<(Event, bool)> {
        if step == 0 || (0..self.question.arms.len()).all(|arm| self.is_held_in(arm, event)) {
            return Vec::new();
        }
        let at = |node: Node, is_new: bool| {
            if is_new || matches!(node, Node::Action(_)) { step } else { step - 1 }
        };
        let learned = self.model.causes(cell).unwrap_or_default().iter();
        let mut causes: Vec<_> =
            learned.map(|own| ((at(own.node, own.is_new), (own.node, own.column)), true)).collect();
        for &(node, lag, status) in self.others.get(&cell.0).into_iter().flatten() {
            let is_new = lag == 0 && !matches!(cell.0, Node::Action(_));
            // Within a step, only what comes early can cause what comes late.
            let possible = self
                .cells(node)
                .filter(|&own| !is_new || (self.model.is_late(cell) && !self.model.is_late(own)));
            causes.extend(possible.map(|own| ((at(node, is_new), own), status == Status::Settled)));
        }
        causes
    }

    /// Orders events by time.
    fn rank(&self, (step, cell): Event) -> (usize, u8) {
        (
            step,
            match cell.0 {
                Node::Action(_) => 0,
                Node::Variable(_) => 1 + u8::from(self.model.is_late(cell)),
                Node::Reward(_) | Node::TeamReward => 3,
            },
        )
    }

    /// Why nothing can be said of these treatments, if they lie outside what was seen.
    fn check_support(&self) -> Result<(), String> {
        let spec = self.plan.spec();
        for (&node, numbers) in self.question.arms.iter().flatten() {
            for (cell, &number) in self.cells(node).zip(numbers) {
                let seen = self.model.values(cell);
                let count = |is_counted: &dyn Fn(f32) -> bool| {
                    seen.iter().filter(|&&own| is_counted(own)).count()
                };
                let is_seen = match node.domain(spec) {
                    Domain::Discrete { .. } => count(&|own| own == number) >= LEAST_SEEN,
                    Domain::Real { .. } => {
                        count(&|own| own <= number).min(count(&|own| own >= number)) >= LEAST_SEEN
                    }
                };
                let (name, number) = (node.name(spec), figure(number.into()));
                match seen.first() {
                    None => return Err(format!("no agent sees {name}")),
                    Some(&first) if count(&|own| own != first) == 0 => {
                        return Err(format!(
                            "{name} never varied, so nothing is known of its effects"
                        ));
                    }
                    _ if !is_seen => {
                        return Err(format!("{name} was hardly ever seen at or around {number}"));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

impl Cone {
    /// The cone of `question`, or the reason that the model cannot answer it.
    pub(super) fn new(
        plan: &Plan,
        model: &TeamModel<'_>,
        knowledge: &Knowledge,
        question: &Resolved,
    ) -> Result<Self, String> {
        let (spec, mut others) = (plan.spec(), BTreeMap::<Node, Vec<_>>::new());
        let open =
            knowledge.merged.edges.iter().copied().filter(|edge| edge.1 == Status::Undetermined);
        for (link, status) in policy_links(plan, &knowledge.ears)
            .into_iter()
            .map(|link| (link, Status::Settled))
            .chain(open)
        {
            others.entry(link.to).or_default().push((link.from, link.lag, status));
        }
        let unrolled = Unrolled { plan, model, question, others };
        unrolled.check_support()?;
        let outcomes: Vec<Cell> = match question.outcome {
            Node::TeamReward if plan.atlas.keeper(Node::TeamReward).is_none() => {
                (0..plan.agents.len()).map(|agent| (Node::Reward(agent), 0)).collect()
            }
            node => question.columns.clone().map(|column| (node, column)).collect(),
        };
        let treated: BTreeSet<Option<usize>> =
            question.arms.iter().flat_map(|arm| arm.keys()).map(|node| node.owner(spec)).collect();
        if treated != BTreeSet::from([question.outcome.owner(spec)]) {
            if knowledge.diffuse_agents > 0 {
                return Err("agents were found to affect others too thinly for any edge to show it, so the model lacks those paths".into());
            }
            if !plan.searches && !Atlas::has_neighbours(spec) {
                return Err(
                    "this run did not search for who affects whom, which takes causal credit"
                        .into(),
                );
            }
        }

        let mut ancestors = BTreeMap::<Event, Vec<(Event, bool)>>::new();
        let mut open: Vec<Event> =
            outcomes.into_iter().map(|cell| (question.steps, cell)).collect();
        while let Some(event) = open.pop() {
            ancestors.entry(event).or_insert_with(|| {
                let causes = unrolled.causes(event);
                open.extend(causes.iter().map(|cause| cause.0));
                causes
            });
        }
        let mut events: Vec<Event> = ancestors.keys().copied().collect();
        events.sort_by_key(|&event| unrolled.rank(event));
        let (mut reached, mut steps) = (BTreeSet::new(), vec![Vec::new(); question.steps + 1]);
        for event @ (step, cell) in events {
            let name = |cell: Cell| cell.0.name(spec);
            let is_held = |arm: usize| unrolled.is_held_in(arm, event);
            let is_free = step > 0 && !(0..question.arms.len()).all(is_held);
            if is_free && !matches!(cell.0, Node::Action(_)) && model.causes(cell).is_none() {
                return Err(format!(
                    "{} has no mechanism: no agent sees it, or too few steps have passed since it changed",
                    name(cell)
                ));
            }
            if let Node::Action(agent) = cell.0
                && is_free
                && step > 1
                && plan.agents[agent].shape.memory > 0
            {
                return Err(format!(
                    "the answer may depend on what {} remembers, which the model does not follow",
                    spec.agents[agent].name
                ));
            }
            let mut moved = ancestors[&event].iter().filter(|cause| reached.contains(&cause.0));
            if let Some(((_, cause), _)) = moved.clone().find(|cause| !cause.1) {
                return Err(format!(
                    "the answer depends on the edge from {} to {}, which is undetermined; `requests` in model.json says what would settle it",
                    name(*cause),
                    name(cell)
                ));
            }
            if moved.next().is_some() || (0..question.arms.len()).any(is_held) {
                reached.insert(event);
                steps[step].push(cell);
            }
        }
        Ok(Self(steps))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(Vec::is_empty)
    }

    pub(super) fn cells(&self) -> BTreeSet<Cell> {
        self.0.iter().skip(1).flatten().copied().collect()
    }
}
