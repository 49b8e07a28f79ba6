//! A batch of replicas in Python processes.
//!
//! No environment can be asked for its state, so a replica is known by its episode's number, which fixes
//! the seed, and by the actions since. A new host, after a fault or a resume, plays those again. If it then
//! shows what the old one did, nothing is lost. If not, that episode is cut short.

use std::{ops::Range, sync::Arc};

use macm_envs::{Batch, Ending, Error, Frame, Result, Tally, World, codec};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Venue,
    process::{Fault, Host, Request},
};
use crate::progress::log;

const SNAPSHOT_VERSION: u8 = 1;
/// So many faults with no sound progress between them end the run.
const STRIKES: usize = 3;
const ENDINGS: [Ending; 3] = [Ending::Continues, Ending::Terminated, Ending::Truncated];

#[derive(Clone, Default, Serialize, Deserialize)]
struct Episode {
    number: usize,
    #[serde(with = "codec::buffer")]
    actions: Vec<f32>,
    /// The latest variables, or nothing before the reset.
    #[serde(with = "codec::buffer")]
    values: Vec<f32>,
    /// Whether it could not be played again.
    #[serde(skip)]
    is_lost: bool,
}

/// The replicas of one process, by their places in the batch.
struct Room {
    places: Range<usize>,
    /// None until it has made them, and after a fault.
    host: Option<Host>,
    /// Whether the host's replicas are where their episodes are.
    is_current: bool,
    strikes: usize,
    has_lost: bool,
}

pub(super) struct HostedWorld {
    venue: Arc<Venue>,
    settings: Value,
    batch: Batch,
    frame: Frame,
    episodes: Vec<Episode>,
    rooms: Vec<Room>,
    restarts: usize,
}

type Attempt<T> = std::result::Result<T, Fault>;

impl HostedWorld {
    pub(super) fn open(
        venue: Arc<Venue>,
        settings: &impl Serialize,
        batch: Batch,
    ) -> Result<Box<dyn World>> {
        let count = batch.replicas.len();
        let room = |first: usize| {
            let places = first..count.min(first.saturating_add(venue.capacity));
            Room { places, host: None, is_current: false, strikes: 0, has_lost: false }
        };
        let mut world = Self {
            rooms: (0..count).step_by(venue.capacity).map(room).collect(),
            episodes: vec![Episode::default(); count],
            frame: Frame::new(&venue.spec, count),
            settings: json!(settings),
            restarts: 0,
            venue,
            batch,
        };
        world.play(Request::Reset, &[])?;
        Ok(Box::new(world))
    }

    /// The variables, the rewards, two numbers for each measure, and the ending.
    fn row_width(&self) -> usize {
        let spec = &self.venue.spec;
        spec.width() + spec.reward_width() + 2 * spec.measures.len() + 1
    }

    fn host(&mut self, room: usize) -> &mut Host {
        self.rooms[room].host.as_mut().expect("a room that plays has a host")
    }

    /// Resets the replicas at `places`, or steps them with `actions`, which has a row for each.
    fn send(&mut self, room: usize, request: Request, places: &[usize], actions: &[f32]) {
        let seed = |&place: &usize| {
            let key = self.batch.key.at(self.batch.replicas.start + place);
            key.at(self.episodes[place].number).stream().below(1 << 31)
        };
        let slots = places.iter().map(|place| place - self.rooms[room].places.start);
        let seeds = places.iter().filter(|_| matches!(request, Request::Reset)).map(seed);
        let numbers = [places.len()].into_iter().chain(slots).chain(seeds).map(|own| own as u32);
        let body: Vec<u8> = numbers
            .chain(actions.iter().map(|own| own.to_bits()))
            .flat_map(u32::to_le_bytes)
            .collect();
        let timeout = self.venue.hosts.timeout;
        self.host(room).send(request, &body, timeout);
    }

    fn receive(&mut self, room: usize) -> Attempt<Vec<f32>> {
        Ok(bytemuck::pod_collect_to_vec(&self.host(room).receive()?))
    }

    /// Brings the replicas of `room` to where their episodes are, in a new host if it has none.
    fn replay(&mut self, room: usize) -> Attempt<()> {
        let (venue, places) = (self.venue.clone(), self.rooms[room].places.clone());
        if self.rooms[room].host.is_none() {
            let body = json!({
                "settings": self.settings,
                "layout": venue.description.layout,
                "replicas": places.len(),
                "width": self.row_width(),
            });
            self.rooms[room].host =
                Some(venue.hosts.engage(Request::Open, body).map_err(Fault::Refusal)?);
            self.receive(room)?;
        }
        let mut playing: Vec<usize> =
            places.filter(|&place| !self.episodes[place].values.is_empty()).collect();
        let (mut request, mut actions, mut played) = (Request::Reset, Vec::new(), 0);
        while !playing.is_empty() {
            self.send(room, request, &playing, &std::mem::take(&mut actions));
            let rows = self.receive(room)?;
            let mut rows = rows.chunks_exact(self.row_width());
            playing.retain(|&place| {
                let (episode, row) = (&mut self.episodes[place], rows.next().unwrap_or_default());
                let next = episode.actions.get(played..played + venue.spec.action_width());
                let goes_on = row.last() == Some(&0.0);
                episode.is_lost = !goes_on || (next.is_none() && !row.starts_with(&episode.values));
                next.filter(|_| goes_on).map(|next| actions.extend_from_slice(next)).is_some()
            });
            (request, played) = (Request::Step, played + venue.spec.action_width());
        }
        let room = &mut self.rooms[room];
        room.has_lost |= self.episodes[room.places.clone()].iter().any(|own| own.is_lost);
        room.is_current = true;
        Ok(())
    }

    /// Sends `room` its part of a step with the `joint` actions, or of a reset, and returns the places.
    fn begin(&mut self, room: usize, request: Request, joint: &[f32]) -> Attempt<Vec<usize>> {
        if !self.rooms[room].is_current {
            self.replay(room)?;
        }
        let is_due = |episode: &Episode| match request {
            Request::Step => !episode.is_lost,
            _ => episode.values.is_empty(),
        };
        let places: Vec<usize> =
            self.rooms[room].places.clone().filter(|&own| is_due(&self.episodes[own])).collect();
        let width = joint.len() / self.episodes.len();
        let actions: Vec<f32> =
            places.iter().flat_map(|own| &joint[own * width..][..width]).copied().collect();
        if !places.is_empty() {
            self.send(room, request, &places, &actions);
        }
        Ok(places)
    }

    fn restart(&mut self, room: usize, fault: Fault) -> Result<()> {
        let cause = match fault {
            Fault::Refusal(error) => return Err(Error::Failure(error.under("env").to_string())),
            Fault::Crash(cause) => cause,
        };
        let room = &mut self.rooms[room];
        (room.host, room.is_current, room.strikes) = (None, false, room.strikes + 1);
        if room.strikes == STRIKES {
            return Err(Error::Failure(format!("{STRIKES} times in a row, {cause}")));
        }
        log(&format!("restarting a Python host, as {cause}"));
        self.restarts += 1;
        Ok(())
    }

    /// Steps all replicas, or resets those that need it, in all rooms at once.
    fn play(&mut self, request: Request, joint: &[f32]) -> Result<()> {
        let begun: Vec<_> =
            (0..self.rooms.len()).map(|room| self.begin(room, request, joint)).collect();
        for (room, mut attempt) in begun.into_iter().enumerate() {
            let (places, rows) = loop {
                let answer = |places: Vec<usize>| match places.is_empty() {
                    true => Ok((places, Vec::new())),
                    false => self.receive(room).map(|rows| (places, rows)),
                };
                match attempt.and_then(answer) {
                    Ok(answered) => break answered,
                    Err(fault) => self.restart(room, fault)?,
                }
                attempt = self.begin(room, request, joint);
            };
            for (&place, row) in places.iter().zip(rows.chunks_exact(self.row_width())) {
                self.take(place, row, joint)?;
            }
            // After an episode was lost, only one that ends by itself shows that the fault has passed.
            let has_finished =
                places.iter().any(|&own| self.frame.endings[own] != Ending::Continues);
            let room = &mut self.rooms[room];
            if !joint.is_empty() && (has_finished || !room.has_lost) {
                (room.strikes, room.has_lost) = (0, false);
            }
        }
        Ok(())
    }

    /// Takes in the `row` of a replica after a step with the `joint` actions, or after a reset.
    fn take(&mut self, place: usize, row: &[f32], joint: &[f32]) -> Result<()> {
        let (spec, episode, frame) = (&self.venue.spec, &mut self.episodes[place], &mut self.frame);
        let (values, rest) = row.split_at(spec.width());
        spec.check_values(values)?;
        values.clone_into(&mut episode.values);
        frame.values[place * values.len()..][..values.len()].copy_from_slice(values);
        if joint.is_empty() {
            return Ok(());
        }
        episode.actions.extend(&joint[place * spec.action_width()..][..spec.action_width()]);
        let (rewards, rest) = rest.split_at(spec.reward_width());
        frame.rewards[place * rewards.len()..][..rewards.len()].copy_from_slice(rewards);
        let (tallies, ending) = rest.as_chunks();
        for (tally, &[amount, weight]) in
            frame.tallies[place * tallies.len()..].iter_mut().zip(tallies)
        {
            *tally = Tally { amount: amount.into(), weight: weight.into() };
        }
        let is_at_horizon = episode.actions.len() >= spec.horizon * spec.action_width();
        frame.endings[place] = match ENDINGS[ending[0] as usize] {
            Ending::Continues if is_at_horizon => Ending::Truncated,
            ending => ending,
        };
        Ok(())
    }
}

impl World for HostedWorld {
    fn frame(&self) -> &Frame {
        &self.frame
    }

    fn advance(&mut self, actions: &[f32]) -> Result<()> {
        // This is all that a lost episode shows of the step.
        self.frame.rewards.fill(0.0);
        self.frame.tallies.fill(Tally::default());
        self.frame.endings.fill(Ending::Truncated);
        self.play(Request::Step, actions)
    }

    fn settle(&mut self) -> Result<()> {
        Ok(())
    }

    fn restart_ended(&mut self) -> Result<()> {
        for (episode, &ending) in self.episodes.iter_mut().zip(&self.frame.endings) {
            if ending != Ending::Continues {
                *episode = Episode { number: episode.number + 1, ..Episode::default() };
            }
        }
        self.play(Request::Reset, &[])
    }

    fn snapshot(&self) -> Result<Option<Vec<u8>>> {
        codec::encode(SNAPSHOT_VERSION, &self.episodes).map(Some)
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<()> {
        self.adopt(&self.batch.clone(), snapshot)
    }

    fn adopt(&mut self, from: &Batch, snapshot: &[u8]) -> Result<()> {
        let (episodes, width): (Vec<Episode>, _) =
            (codec::decode(SNAPSHOT_VERSION, snapshot)?, self.venue.spec.width());
        for (replica, episode) in
            from.replicas.clone().zip(episodes).filter(|own| self.batch.replicas.contains(&own.0))
        {
            if episode.values.len() != width {
                return Err(Error::Failure(
                    "the environment's spaces are not those of the checkpoint".into(),
                ));
            }
            let place = replica - self.batch.replicas.start;
            self.frame.values[place * width..][..width].copy_from_slice(&episode.values);
            self.episodes[place] = episode;
        }
        self.rooms.iter_mut().for_each(|room| room.is_current = false);
        Ok(())
    }

    fn take_restarts(&mut self) -> usize {
        std::mem::take(&mut self.restarts)
    }
}

impl Drop for HostedWorld {
    fn drop(&mut self) {
        let hosts = self.rooms.iter_mut().filter_map(|room| room.host.take());
        hosts.for_each(|host| self.venue.hosts.release(host));
    }
}
