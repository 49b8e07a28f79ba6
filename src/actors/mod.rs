//! Runs the protocol's machines as supervised ractor actors.
//!
//! One thread delivers messages, and a pool does the work. This module is the only one that knows
//! where an actor lives.

mod host;
mod supervisor;

use std::sync::Arc;

use macm_envs::{Error, Result};
use ractor::Actor;
use rayon::ThreadPool;
use tokio::sync::mpsc;

use self::supervisor::Supervisor;
use crate::{
    plan::Plan,
    protocol::{Event, Trained},
};

/// What the supervisor tells the caller of [`train`].
pub(crate) enum News {
    /// Each event of the run, once and in order.
    Event(Event),
    /// An actor panicked with this message, and the run went back to its last snapshot.
    Recovered(String),
}

/// Trains until the run is over, passing all news but the last to `listen`.
pub(crate) fn train(
    plan: Arc<Plan>,
    pool: Arc<ThreadPool>,
    mut listen: impl FnMut(News) -> Result<()>,
) -> Result<Trained> {
    let failure =
        |cause: &dyn std::fmt::Display| Error::Failure(format!("cannot start the actors: {cause}"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    // Dropping the runtime ends every actor.
    runtime.map_err(|cause| failure(&cause))?.block_on(async {
        let (sender, mut news) = mpsc::unbounded_channel();
        let supervisor = Supervisor { plan, pool, news: sender };
        Actor::spawn(None, supervisor, ()).await.map_err(|cause| failure(&cause))?;
        while let Some(item) = news.recv().await {
            match item? {
                News::Event(Event::Finished(trained)) => return Ok(trained),
                other => listen(other)?,
            }
        }
        Err(Error::Failure("the supervisor stopped before the run was over".into()))
    })
}
