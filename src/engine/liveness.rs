//! The timers that notice when a human has gone.

use std::time::{Duration, Instant};

use super::{EndReason, EventKind, SessionState};
use crate::leg::{Leg, LegKind};

/// How long a browser has to finish ICE and DTLS.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A live browser sends ICE checks every few seconds even when it sends no audio. This also leaves
/// a phone that has changed networks the time to restart ICE.
const CONTACT_TIMEOUT: Duration = Duration::from_secs(12);

const STALL_AFTER: Duration = Duration::from_secs(2);

/// A leg that is ringing, or held by SDP, has good reason to be silent, but not for ever.
const EXPECTED_SILENCE_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct Liveness {
    pub idle_timeout: Duration,
    pub is_answered: bool,
    pub is_stalled: bool,
    pub started_at: Instant,
    /// When a session that a consult left with nobody on the line is ended.
    pub dead_line_deadline: Option<Instant>,
    /// It has been connected and answered, so its agent may speak.
    pub has_connected: bool,
    /// Silence before this moment does not count toward the idle timeout.
    media_expected_since: Instant,
    is_silence_expected: bool,
}

impl Liveness {
    pub fn new(idle_timeout: Duration, is_answered: bool, now: Instant) -> Self {
        Self {
            idle_timeout,
            is_answered,
            is_stalled: false,
            started_at: now,
            dead_line_deadline: None,
            has_connected: false,
            media_expected_since: now,
            is_silence_expected: false,
        }
    }

    pub fn state(&self, leg: &Leg) -> SessionState {
        match (self.is_answered, leg.is_connected()) {
            (false, _) => SessionState::Ringing,
            (true, false) => SessionState::Connecting,
            (true, true) => SessionState::Connected,
        }
    }

    /// Notes what has changed since the last frame, and returns what is worth reporting.
    pub fn observe(&mut self, leg: &Leg, now: Instant) -> Option<EventKind> {
        let is_silence_expected = !self.is_answered || leg.is_held();
        if std::mem::replace(&mut self.is_silence_expected, is_silence_expected)
            != is_silence_expected
        {
            self.media_expected_since = now;
        }
        if !self.has_connected && self.state(leg) == SessionState::Connected {
            (self.has_connected, self.media_expected_since) = (true, now);
            return Some(EventKind::SessionConnected);
        }
        let last_media_at = leg.last_media_at()?;
        if self.is_stalled {
            self.is_stalled = now.duration_since(last_media_at) >= STALL_AFTER;
            (!self.is_stalled).then_some(EventKind::MediaResumed)
        } else {
            self.is_stalled = !is_silence_expected
                && !leg.is_in_announced_silence()
                && self.silence(leg, now) >= STALL_AFTER;
            self.is_stalled.then_some(EventKind::MediaStalled)
        }
    }

    /// Why the session must end now, if it must.
    pub fn verdict(&self, leg: &Leg, now: Instant) -> Option<EndReason> {
        if leg.is_closed_by_peer() {
            return Some(EndReason::PeerClosed);
        }
        if self
            .dead_line_deadline
            .is_some_and(|deadline| now >= deadline)
        {
            return Some(EndReason::ConsultEnded);
        }
        if leg.kind() == LegKind::Webrtc {
            if !leg.is_connected() {
                let has_expired =
                    now.duration_since(self.started_at) >= CONNECT_TIMEOUT.min(self.idle_timeout);
                return has_expired.then_some(EndReason::ConnectTimeout);
            }
            if leg
                .last_contact_at()
                .is_some_and(|at| now.duration_since(at) >= CONTACT_TIMEOUT)
            {
                return Some(EndReason::ConnectionLost);
            }
        }
        let allowed = if self.is_silence_expected {
            EXPECTED_SILENCE_TIMEOUT.max(self.idle_timeout)
        } else {
            self.idle_timeout
        };
        (self.silence(leg, now) >= allowed).then_some(EndReason::IdleReaped)
    }

    fn silence(&self, leg: &Leg, now: Instant) -> Duration {
        now.duration_since(leg.last_media_at().map_or(self.media_expected_since, |at| {
            at.max(self.media_expected_since)
        }))
    }
}
