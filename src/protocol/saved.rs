//! Reads a team out of a snapshot, for questions to its model.

use macm_agents::model::LocalModel;
use macm_envs::Result;

use super::{Knowledge, Part, Snapshot, mind::Mind, owner};
use crate::{acting::Policies, plan::Plan};

pub(crate) struct Saved {
    pub(crate) policies: Policies,
    pub(crate) knowledge: Knowledge,
    /// Each agent's, or none if the run has learned no model.
    pub(crate) locals: Vec<LocalModel>,
}

impl Saved {
    pub(crate) fn read(plan: &Plan, snapshot: &Snapshot) -> Result<Self> {
        let mut knowledge = Knowledge::new(plan);
        snapshot.restore_if_kept(Part::Knowledge, &mut knowledge)?;
        let mut locals = Vec::new();
        for agent in (0..plan.agents.len()).filter(|_| !knowledge.merged.edges.is_empty()) {
            let mut mind = Mind::new(plan, agent);
            snapshot.restore_if_kept(Part::Mind(agent), &mut mind)?;
            locals.extend(mind.model);
        }
        let parameters =
            |number: usize| Ok((number, owner::saved(plan, snapshot, number)?.parameters));
        let policies = (0..plan.owners.len()).map(parameters).collect::<Result<_>>()?;
        Ok(Self { policies, knowledge, locals })
    }
}
