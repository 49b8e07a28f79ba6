//! The actor around one machine, be it a shard, an agent, a group, the merger or the coordinator.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
};

use macm_envs::Error;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use rayon::ThreadPool;
use tokio::sync::oneshot;

use crate::protocol::{Address, Envelope, Participant};

/// The actors of one epoch. It is filled once they have all been spawned, before any message.
pub(super) type Directory = Arc<OnceLock<HashMap<Address, ActorRef<Envelope>>>>;

/// Runs `work` on the pool. A panic becomes an error that is not an [`Error`].
pub(super) async fn compute<T: Send + 'static>(
    pool: &ThreadPool,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, ActorProcessingErr> {
    let (sender, receiver) = oneshot::channel();
    // If the actor has been stopped meanwhile, nobody wants the result.
    pool.spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(work)))));
    match receiver.await? {
        Ok(result) => Ok(result?),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            Err(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic").into())
        }
    }
}

pub(super) struct Host {
    pub(super) pool: Arc<ThreadPool>,
    pub(super) directory: Directory,
}

impl Host {
    fn send(&self, envelopes: Vec<Envelope>) {
        for envelope in envelopes {
            if let Some(actor) = self.directory.get().and_then(|actors| actors.get(&envelope.to)) {
                // Only a dead actor refuses, and the supervisor hears of its death.
                let _ = actor.cast(envelope);
            }
        }
    }
}

impl Actor for Host {
    type Msg = Envelope;
    /// Empty while the machine is on the pool.
    type State = Option<Participant>;
    type Arguments = Participant;

    async fn pre_start(
        &self,
        _: ActorRef<Envelope>,
        participant: Participant,
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(Some(participant))
    }

    async fn handle(
        &self,
        _: ActorRef<Envelope>,
        envelope: Envelope,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let mut participant = state.take().ok_or("the machine was lost")?;
        self.send(participant.receive(envelope)?);
        if participant.is_ready() {
            let envelopes;
            (envelopes, participant) =
                compute(&self.pool, move || Ok((participant.work()?, participant))).await?;
            self.send(envelopes);
        }
        *state = Some(participant);
        Ok(())
    }
}
