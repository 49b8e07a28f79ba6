//! The supervisor of a node's actors.
//!
//! When one panics, all are rebuilt from the last snapshot, so the run ends as if nothing had
//! happened. An error, as opposed to a panic, would only happen again, and ends the run at once.

use std::{collections::HashMap, sync::Arc, time::Instant};

use macm_envs::Error;
use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};
use rayon::{ThreadPool, prelude::*};
use tokio::sync::mpsc::UnboundedSender;

use super::{
    News,
    host::{Directory, Host, compute},
};
use crate::{
    plan::Plan,
    protocol::{Address, Envelope, Event, Message, Participant, Snapshot, addresses},
};

/// So many panics in a row, with no new iteration between them, end the run.
const MAX_ATTEMPTS: usize = 3;

pub(super) struct Supervisor {
    pub(super) plan: Arc<Plan>,
    pub(super) pool: Arc<ThreadPool>,
    pub(super) news: UnboundedSender<Result<News, Error>>,
}

pub(super) struct State {
    epoch: usize,
    directory: Directory,
    /// The living actors of this epoch.
    children: HashMap<ActorId, Address>,
    snapshot: Option<Arc<Snapshot>>,
    /// When the last snapshot came, or none while one is wanted.
    snapshot_time: Option<Instant>,
    /// The steps and the kind of the latest event passed on, which a replay must get beyond.
    latest_event: (usize, u8),
    attempts: usize,
}

impl State {
    fn tell_coordinator(&self, message: Message) {
        let (epoch, to) = (self.epoch, Address::Coordinator);
        if let Some(actors) = self.directory.get() {
            // If it has died, that is reported next.
            let _ = actors[&to].cast(Envelope { epoch, to, message });
        }
    }
}

impl Supervisor {
    fn tell(&self, news: Result<News, Error>) {
        // The caller has stopped listening only if it is ending the run.
        let _ = self.news.send(news);
    }

    async fn spawn_all(
        &self,
        myself: &ActorRef<Envelope>,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let (plan, epoch, snapshot) = (self.plan.clone(), state.epoch, state.snapshot.clone());
        let build_all = move || {
            let build = |address| {
                Ok((address, Participant::new(&plan, address, epoch, snapshot.as_deref())?))
            };
            addresses(&plan).into_par_iter().map(build).collect::<Result<Vec<_>, Error>>()
        };
        let mut actors = HashMap::from([(Address::Supervisor, myself.clone())]);
        state.directory = Directory::default();
        for (address, participant) in compute(&self.pool, build_all).await? {
            let host = Host { pool: self.pool.clone(), directory: state.directory.clone() };
            let (actor, _) =
                Actor::spawn_linked(None, host, participant, myself.get_cell()).await?;
            state.children.insert(actor.get_id(), address);
            actors.insert(address, actor);
        }
        state.directory.get_or_init(|| actors);
        state.snapshot_time = Some(Instant::now());
        state.tell_coordinator(Message::Start);
        Ok(())
    }

    async fn begin_epoch(&self, myself: &ActorRef<Envelope>, state: &mut State) {
        if let Err(cause) = self.spawn_all(myself, state).await {
            self.tell(Err(Error::Failure(format!("cannot start the actors: {cause}"))));
        }
    }

    fn pass_on(&self, event: Event, state: &mut State) {
        let position = match event {
            Event::Progress { env_steps, .. } => (env_steps, 0),
            Event::Tested { env_steps, .. } => (env_steps, 1),
            Event::Finished(_) => (usize::MAX, 0),
        };
        if position > state.latest_event {
            (state.latest_event, state.attempts) = (position, 0);
            self.tell(Ok(News::Event(event)));
        }
        let interval = self.plan.topology.run.snapshot_seconds;
        if state.snapshot_time.take_if(|time| time.elapsed().as_secs_f64() >= interval).is_some() {
            state.tell_coordinator(Message::WantSnapshot);
        }
    }
}

impl Actor for Supervisor {
    type Msg = Envelope;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Envelope>, (): ()) -> Result<State, ActorProcessingErr> {
        let (directory, children) = Default::default();
        Ok(State {
            epoch: 0,
            directory,
            children,
            snapshot: None,
            snapshot_time: None,
            latest_event: (0, 0),
            attempts: 0,
        })
    }

    async fn post_start(
        &self,
        myself: ActorRef<Envelope>,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        self.begin_epoch(&myself, state).await;
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Envelope>,
        envelope: Envelope,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match envelope.message {
            _ if envelope.epoch != state.epoch => {}
            Message::Event(event) => self.pass_on(*event, state),
            Message::Snapshot(snapshot) => {
                (state.snapshot, state.snapshot_time) =
                    (Some(Arc::new(snapshot)), Some(Instant::now()));
            }
            _ => return Err("the supervisor got a message that was meant for a machine".into()),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Envelope>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let SupervisionEvent::ActorFailed(actor, cause) = event else { return Ok(()) };
        let Some(address) = state.children.remove(&actor.get_id()) else { return Ok(()) };
        let who = address.describe(&self.plan);
        state.children.clear();
        myself.get_children().iter().for_each(|child| child.kill());
        (state.epoch, state.attempts) = (state.epoch + 1, state.attempts + 1);
        if cause.is::<Error>() {
            self.tell(Err(Error::Failure(format!("{who}: {cause}"))));
        } else if state.attempts == MAX_ATTEMPTS {
            self.tell(Err(Error::Failure(format!(
                "{who} panicked {MAX_ATTEMPTS} times in a row: {cause}"
            ))));
        } else {
            self.tell(Ok(News::Recovered(format!("{who} panicked: {cause}"))));
            self.begin_epoch(&myself, state).await;
        }
        Ok(())
    }
}
