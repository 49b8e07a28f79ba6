//! Gives any world one summed reward.

use std::sync::Arc;

use crate::{
    Background, Baseline, Batch, Environment, Frame, Hold, Problem, Result, Reward, Spec,
    TeamPolicy, VariableId, World,
};

/// The same world, in which every agent receives the sum of all rewards. It cannot be cut, because
/// no region could compute that sum.
pub fn with_team_reward(inner: Arc<dyn Environment>) -> Arc<dyn Environment> {
    if inner.spec().reward == Reward::Team {
        return inner;
    }
    Arc::new(Summed { spec: Spec { reward: Reward::Team, ..inner.spec().clone() }, inner })
}

struct Summed {
    inner: Arc<dyn Environment>,
    spec: Spec,
}

impl Problem for Summed {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn influences(&self, agent: usize) -> Option<Vec<usize>> {
        self.inner.problem().influences(agent)
    }

    fn influences_while(&self, agent: usize, held: &[Hold]) -> Option<Vec<usize>> {
        self.inner.problem().influences_while(agent, held)
    }

    fn needs(&self, agent: usize) -> Option<Vec<VariableId>> {
        self.inner.problem().needs(agent)
    }

    fn baselines(&self) -> Vec<Baseline> {
        self.inner.problem().baselines()
    }

    fn scenarios(&self) -> Vec<(String, Arc<dyn Environment>)> {
        self.inner.problem().scenarios()
    }

    fn background(&self) -> &Background {
        self.inner.problem().background()
    }

    fn exact_return(&self, team: &dyn TeamPolicy) -> Option<f64> {
        self.inner.problem().exact_return(team)
    }
}

impl Environment for Summed {
    fn problem(&self) -> &dyn Problem {
        self
    }

    fn open(&self, batch: Batch) -> Result<Box<dyn World>> {
        let frame = Frame::new(&self.spec, batch.replicas.len());
        let mut world = SummedWorld { inner: self.inner.open(batch)?, frame };
        world.refresh(Ok(()))?;
        Ok(Box::new(world))
    }

    fn can_regroup(&self) -> bool {
        self.inner.can_regroup()
    }
}

struct SummedWorld {
    inner: Box<dyn World>,
    frame: Frame,
}

impl SummedWorld {
    /// Mirrors the inner frame after a call that may have changed it.
    fn refresh(&mut self, outcome: Result<()>) -> Result<()> {
        let inner = self.inner.frame();
        self.frame.values.clone_from(&inner.values);
        self.frame.endings.clone_from(&inner.endings);
        self.frame.tallies.clone_from(&inner.tallies);
        let rows = inner.rewards.chunks_exact(inner.rewards.len() / inner.endings.len());
        for (sum, row) in self.frame.rewards.iter_mut().zip(rows) {
            *sum = row.iter().copied().map(f64::from).sum::<f64>() as f32;
        }
        outcome
    }
}

impl World for SummedWorld {
    fn frame(&self) -> &Frame {
        &self.frame
    }

    fn advance(&mut self, actions: &[f32]) -> Result<()> {
        let outcome = self.inner.advance(actions);
        self.refresh(outcome)
    }

    fn import(&mut self, columns: &[usize], values: &[f32]) -> Result<()> {
        let outcome = self.inner.import(columns, values);
        self.refresh(outcome)
    }

    fn settle(&mut self) -> Result<()> {
        let outcome = self.inner.settle();
        self.refresh(outcome)
    }

    fn restart_ended(&mut self) -> Result<()> {
        let outcome = self.inner.restart_ended();
        self.refresh(outcome)
    }

    fn intervene(&mut self, variable: VariableId, value: Option<&[f32]>) -> Result<()> {
        let outcome = self.inner.intervene(variable, value);
        self.refresh(outcome)
    }

    fn snapshot(&self) -> Result<Option<Vec<u8>>> {
        self.inner.snapshot()
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<()> {
        let outcome = self.inner.restore(snapshot);
        self.refresh(outcome)
    }

    fn take_restarts(&mut self) -> usize {
        self.inner.take_restarts()
    }

    fn adopt(&mut self, from: &Batch, snapshot: &[u8]) -> Result<()> {
        let outcome = self.inner.adopt(from, snapshot);
        self.refresh(outcome)
    }
}
