//! The real-time core: sessions, the calls that own them, and when each is mixed. No sockets, no clock.
//!
//! An [`Engine`] belongs to one thread. Its driver sleeps until [`Engine::next_deadline`], calls
//! [`Engine::run_frame`] for each call that is due, and passes on what [`Engine::drain_events`] gives.
//! Control requests are plain method calls between frames, so each takes effect whole, on a frame boundary.

mod agent_seat;
mod call;
mod control;
mod error;
mod event;
mod handshake;
mod liveness;
mod outcome;
mod pacer;
mod schedule;
mod session;
mod status;

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

pub use call::{Call, ConsultRequest, DEFAULT_CONSULT_TIMEOUT, Translators};
pub use control::SessionPatch;
pub use error::EngineError;
pub use event::{Event, EventKind};
pub use outcome::{ConsultResult, EndReason, Evidence, FailureCode, Outcome, UnlinkCode};
pub use session::{Session, SessionId, SessionSetup};
pub use status::{AgentStatus, Census, ConsultState, SessionState, SessionStatus};

use call::{Ending, FrameScratch};
use schedule::{CallKey, Schedule};

pub struct Engine {
    calls: Schedule,
    scratch: Box<FrameScratch>,
    events: Vec<Event>,
    /// The calls mixed since their agents were last woken.
    mixed: Vec<CallKey>,
    handshakes: VecDeque<handshake::Handshake>,
}

impl Engine {
    /// Frames are counted from `epoch`, which must be the one that the legs were given.
    pub fn new(epoch: Instant) -> Self {
        Self {
            calls: Schedule::new(epoch),
            scratch: Box::default(),
            events: Vec::new(),
            mixed: Vec::new(),
            handshakes: VecDeque::new(),
        }
    }

    pub fn next_deadline(&mut self) -> Option<Instant> {
        self.calls.peek().map(|(deadline, _)| deadline)
    }

    /// Mixes one frame of the most urgent call, if it is due, and returns how late that was.
    pub fn run_frame(&mut self, now: Instant) -> Option<Duration> {
        let (deadline, key) = self.calls.peek().filter(|&(deadline, _)| deadline <= now)?;
        let Self {
            calls,
            scratch,
            events,
            ..
        } = self;
        let ending = calls.run(key, |call, slots| {
            let frame = AssertUnwindSafe(|| call.run_frame(now, slots, scratch, events));
            catch_unwind(frame).unwrap_or(Some(Ending::Abort(EndReason::InternalError)))
        });
        match ending {
            Some(ending) => self.end(key, ending, now),
            None => self.mixed.push(key),
        }
        Some(now - deadline)
    }

    /// Tells the agent sockets of their new frames. Doing it once for many calls saves thread wake-ups.
    pub fn wake_agents(&mut self) {
        for key in self.mixed.drain(..) {
            self.calls.get(key).into_iter().for_each(Call::wake_agents);
        }
    }

    pub fn drain_events(&mut self) -> impl Iterator<Item = Event> {
        self.events.drain(..)
    }

    /// Ends every session.
    pub fn shut_down(&mut self, now: Instant) {
        for key in self.calls.keys() {
            self.end(key, Ending::Abort(EndReason::Shutdown), now);
        }
    }

    /// Ends the call of a session whose control request panicked, since its state cannot be trusted.
    pub fn abort_call_of(&mut self, session_id: &str, now: Instant) {
        if let Some(key) = self.calls.key_of(session_id) {
            self.end(key, Ending::Abort(EndReason::InternalError), now);
        }
    }

    /// The one way that a consult or a session ends.
    fn end(&mut self, key: CallKey, ending: Ending, now: Instant) {
        let remains = self.calls.remove(key).end(ending, now, &mut self.events);
        remains
            .survivors
            .into_iter()
            .for_each(|call| self.calls.insert(call));
        for (session, reason) in remains.ended {
            // The end is already reported, so a second panic in a broken session loses nothing.
            let _ = catch_unwind(AssertUnwindSafe(|| session.close(reason, now)));
        }
    }
}
