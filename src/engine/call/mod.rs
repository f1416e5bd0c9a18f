//! A caller's session and, if it has one, its B-leg: one owner, one table, one deadline.

mod consult;
mod ending;
mod mixing;
mod signals;

use std::time::Instant;

pub use consult::{ConsultRequest, DEFAULT_CONSULT_TIMEOUT, Translators};
pub use ending::Ending;
pub use mixing::FrameScratch;

use super::agent_seat::{AgentSeat, Place};
use super::pacer::{Pacer, Slots};
use super::{Event, Session, SessionStatus};
use crate::agent::port::AgentPort;
use crate::consult::{ConsultMatrix, Party, Phase, Side, Source};

pub struct Call {
    /// A B-leg that stands alone is also seated here.
    caller: Session,
    /// A parented B-leg is here from its start; nothing crosses over until it is linked.
    b_leg: Option<Session>,
    consult: Option<consult::Consult>,
    phase: Phase,
    matrix: ConsultMatrix,
    /// The table of the last frame, which the next one ramps from.
    mixed_with: ConsultMatrix,
    pacer: Pacer,
}

impl Call {
    pub(super) fn alone(session: Session, pacer: Pacer) -> Self {
        let matrix = ConsultMatrix::for_phase(Phase::Off);
        let mut call = Self {
            caller: session,
            b_leg: None,
            consult: None,
            phase: Phase::Off,
            matrix,
            mixed_with: matrix,
            pacer,
        };
        call.seat_agents();
        call
    }

    /// The pacing task: one frame, whatever the phase and whether or not anybody has spoken.
    pub(super) fn run_frame(
        &mut self,
        now: Instant,
        slots: &Slots,
        scratch: &mut FrameScratch,
        events: &mut Vec<Event>,
    ) -> Option<Ending> {
        let skipped_frames = self.pacer.skip_missed(now);
        for session in self.sessions_mut() {
            if skipped_frames > 0 {
                session.leg.skip(skipped_frames);
            }
            session.leg.receive(now, &mut scratch.packets);
            if let Some(change) = session.liveness.observe(&session.leg, now) {
                events.push(session.event(change));
            }
        }
        self.mix(now, scratch);
        let Self {
            pacer,
            caller,
            b_leg,
            ..
        } = self;
        pacer.advance(slots, || {
            [
                caller.leg.take_ready_offset(),
                b_leg.as_mut().and_then(|b| b.leg.take_ready_offset()),
            ]
        });

        let ending = Side::BOTH
            .into_iter()
            .find_map(|side| self.handle_signals(side, now, events));
        ending.or_else(|| self.check_deadline(now, events))
    }

    pub(super) fn wake_agents(&self) {
        let agents = self
            .sessions()
            .flat_map(|session| session.agent.iter().chain(&session.standby));
        agents.for_each(|agent| agent.port.wake());
    }

    pub(super) fn pacer(&self) -> &Pacer {
        &self.pacer
    }

    pub(super) fn sessions(&self) -> impl Iterator<Item = &Session> {
        [&self.caller].into_iter().chain(&self.b_leg)
    }

    pub(super) fn side_of(&self, session_id: &str) -> Side {
        if &*self.caller.id == session_id {
            Side::Caller
        } else {
            Side::BLeg
        }
    }

    pub(super) fn session(&self, side: Side) -> Option<&Session> {
        self.sessions().nth(side as usize)
    }

    pub(super) fn session_mut(&mut self, side: Side) -> Option<&mut Session> {
        self.sessions_mut().nth(side as usize)
    }

    pub(super) fn status_of(&self, session: &Session, now: Instant) -> SessionStatus {
        session.status(self.consult.is_some().then(|| self.consult_state()), now)
    }

    /// Attaches, replaces or detaches the agent in a session's seat.
    pub(super) fn set_agent(&mut self, side: Side, port: Option<AgentPort>) {
        let Some(session) = self.session_mut(side) else {
            return;
        };
        if port.is_some() {
            session.liveness.dead_line_deadline = None;
        }
        let stop_reason = if port.is_some() {
            "replaced"
        } else {
            "detached"
        };
        if let Some(old) = std::mem::replace(&mut session.agent, port.map(AgentSeat::new)) {
            old.port.stop(stop_reason);
            self.cut_off(side.agent().voice());
        }
        self.seat_agents();
    }

    fn sessions_mut(&mut self) -> impl Iterator<Item = &mut Session> {
        [&mut self.caller].into_iter().chain(&mut self.b_leg)
    }

    /// The name by which controllers and agents know a seat: a B-leg keeps its names when it stands alone.
    fn name_of(&self, party: Party) -> Party {
        if self.caller.call_id == self.caller.id {
            party
        } else {
            party.mirrored()
        }
    }

    /// Smooths the step for those who were hearing a source that stops dead.
    fn cut_off(&mut self, source: Source) {
        let mixed_with = self.mixed_with;
        for listener in Party::ALL
            .into_iter()
            .filter(|&listener| mixed_with.hears(listener, source))
        {
            self.ear_of(listener)
                .into_iter()
                .for_each(|ear| ear.lose_source());
        }
    }

    /// Brings every agent up to date with the table. Call it after any change to the table or the seats.
    fn seat_agents(&mut self) {
        let (phase, matrix, is_translating) = (self.phase, self.matrix, self.is_translating());
        for side in Side::BOTH {
            let (agent, voice) = (side.agent(), side.agent().voice());
            let named = |source: Source| {
                Party::ALL
                    .get(source as usize)
                    .map_or(source, |&party| self.name_of(party).voice())
            };
            let place = Place {
                phase,
                hears: Source::ALL
                    .into_iter()
                    .filter(|&source| matrix.hears(agent, source))
                    .map(named)
                    .collect(),
                heard_by: (Party::ALL
                    .into_iter()
                    .filter(|&party| matrix.hears(party, voice)))
                .map(|party| self.name_of(party))
                .collect(),
            };
            let Some(session) = self.session_mut(side) else {
                continue;
            };
            let mut is_cut_off = session.set_translating(is_translating);
            if let Some(standby) = &mut session.standby {
                standby.set_audience([false; 2]);
                standby.announce(Place {
                    phase,
                    hears: Vec::new(),
                    heard_by: Vec::new(),
                });
            }
            // A greeting that waits for the phone to be answered is what a listening caller is there to hear.
            let keeps_greeting = phase == Phase::HoldListening && !session.liveness.has_connected;
            if let Some(seat) = &mut session.agent {
                let audience = [side, side.other()].map(|side| matrix.hears(side.human(), voice));
                if seat.set_audience(audience) && !keeps_greeting {
                    seat.forget_speech();
                    is_cut_off = true;
                }
                seat.announce(place);
            }
            if is_cut_off {
                self.cut_off(voice);
            }
        }
    }
}
