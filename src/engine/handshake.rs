//! Lets a connecting browser take its next step between frames.
//!
//! ICE and DTLS need four round trips, each of which would otherwise wait for the call's deadline.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::{Engine, Session, SessionId};
use crate::leg::LegKind;

/// A browser that takes longer is on so slow a path that the wait hardly shows.
const HURRY_FOR: Duration = Duration::from_secs(2);

pub(super) struct Handshake {
    session_id: SessionId,
    hurry_until: Instant,
}

impl Handshake {
    pub fn of(session: &Session, now: Instant) -> Option<Self> {
        (session.leg.kind() == LegKind::Webrtc).then(|| Self {
            session_id: session.id.clone(),
            hurry_until: now + HURRY_FOR,
        })
    }
}

impl Engine {
    /// How many browsers [`Self::hurry_handshake`] takes in turn.
    pub fn handshakes(&self) -> usize {
        self.handshakes.len()
    }

    /// Serves one connecting browser. A driver need not call it: frames do the same, only later.
    pub fn hurry_handshake(&mut self, now: Instant) {
        let Some(handshake) = self.handshakes.pop_front() else {
            return;
        };
        let id = &handshake.session_id;
        let Some(key) = self.calls.key_of(id) else {
            return;
        };
        let call = self.calls.call_mut(key);
        let Some(Session { leg, .. }) = call.session_mut(call.side_of(id)) else {
            return;
        };
        let receive = AssertUnwindSafe(|| leg.receive(now, &mut self.scratch.packets));
        if catch_unwind(receive).is_err() {
            self.abort_call_of(id, now);
        } else if !leg.is_connected() && now < handshake.hurry_until {
            self.handshakes.push_back(handshake);
        }
    }
}
