//! One human's leg, with the agent and the beds that belong to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::agent_seat::AgentSeat;
use super::liveness::Liveness;
use super::{ConsultState, EndReason, Event, EventKind, Evidence, Outcome, SessionStatus};
use crate::agent::port::AgentPort;
use crate::audio::{LevelMeter, Rate};
use crate::consult::{ClipLoop, Ear, HoldSource, RateFan};
use crate::leg::{Leg, LegStatus};
use crate::storage::recording::RecordingTap;

pub type SessionId = Arc<str>;

/// The parts of a session, built off the media threads.
pub struct SessionSetup {
    pub id: SessionId,
    pub parent_id: Option<SessionId>,
    pub metadata: Value,
    pub leg: Leg,
    pub agent: Option<AgentPort>,
    pub hold: HoldSource,
    pub ambience: Option<ClipLoop>,
    pub idle_timeout: Duration,
    pub answered: bool,
}

pub struct Session {
    pub(super) id: SessionId,
    pub(super) parent_id: Option<SessionId>,
    /// The caller that it was last with, or itself.
    pub(super) call_id: SessionId,
    metadata: Arc<Value>,
    pub(super) leg: Leg,
    pub(super) liveness: Liveness,
    pub(super) ear: Ear,
    /// For each rate above the leg's, brings down the sum of the sources at that rate.
    pub(super) bus_fans: [RateFan; Rate::ALL.len()],
    pub(super) voice_fan: RateFan,
    pub(super) voice_rate: Rate,
    /// Absent while nobody may hear the human.
    pub(super) voice_meter: Option<LevelMeter>,
    /// The agent in the gain table.
    pub(super) agent: Option<AgentSeat>,
    /// Its own agent while a translator is in the table, or the translator in other phases.
    pub(super) standby: Option<AgentSeat>,
    is_translating: bool,
    pub(super) hold: HoldSource,
    pub(super) hold_fan: RateFan,
    pub(super) ambience: Option<ClipLoop>,
    pub(super) ambience_fan: RateFan,
    pub(super) recording: Option<RecordingTap>,
    pub(super) last_outcome: Option<Outcome>,
}

impl Session {
    pub fn new(setup: SessionSetup, now: Instant) -> Self {
        Self {
            call_id: setup.parent_id.clone().unwrap_or_else(|| setup.id.clone()),
            id: setup.id,
            parent_id: setup.parent_id,
            metadata: Arc::new(setup.metadata),
            voice_rate: setup.leg.send_rate(),
            leg: setup.leg,
            liveness: Liveness::new(setup.idle_timeout, setup.answered, now),
            ear: Ear::default(),
            bus_fans: Default::default(),
            voice_fan: RateFan::default(),
            voice_meter: Some(LevelMeter::default()),
            agent: setup.agent.map(AgentSeat::new),
            standby: None,
            is_translating: false,
            hold: setup.hold,
            hold_fan: RateFan::default(),
            ambience: setup.ambience,
            ambience_fan: RateFan::default(),
            recording: None,
            last_outcome: None,
        }
    }

    pub(super) fn event(&self, kind: EventKind) -> Event {
        Event {
            kind,
            session_id: self.id.clone(),
            metadata: self.metadata.clone(),
            call_id: self.call_id.clone(),
        }
    }

    pub(super) fn start_event(&self) -> Event {
        self.event(EventKind::SessionStart {
            kind: self.leg.kind(),
            parent_session_id: self.parent_id.clone(),
        })
    }

    pub(super) fn end_event(&self, reason: EndReason, evidence: Evidence, now: Instant) -> Event {
        let stats = Box::new(self.leg_status(now));
        self.event(EventKind::SessionEnd {
            reason,
            duration_ms: self.age_ms(now),
            evidence,
            stats,
        })
    }

    /// The seated agent, if its socket is still open.
    pub(super) fn live_agent(&mut self) -> Option<&mut AgentSeat> {
        self.agent.as_mut().filter(|agent| !agent.has_left)
    }

    /// Puts the translator in the table and the session's own agent on standby, or the reverse.
    /// Returns whether they changed places.
    pub(super) fn set_translating(&mut self, is_translating: bool) -> bool {
        let changes = std::mem::replace(&mut self.is_translating, is_translating) != is_translating;
        if changes {
            std::mem::swap(&mut self.agent, &mut self.standby);
        }
        changes
    }

    /// Gives the session a translator, on standby, in place of any that it had; or takes it away.
    pub(super) fn replace_translator(
        &mut self,
        port: Option<AgentPort>,
        stop_reason: &'static str,
    ) {
        self.set_translating(false);
        if let Some(old) = std::mem::replace(&mut self.standby, port.map(AgentSeat::new)) {
            old.port.stop(stop_reason);
        }
    }

    pub(super) fn status(&self, consult: Option<ConsultState>, now: Instant) -> SessionStatus {
        SessionStatus {
            session_id: self.id.clone(),
            state: self.liveness.state(&self.leg),
            age_ms: self.age_ms(now),
            idle_timeout_ms: self.liveness.idle_timeout.as_millis() as u64,
            media_stalled: self.liveness.is_stalled,
            metadata: self.metadata.clone(),
            parent_session_id: self.parent_id.clone(),
            agent: self
                .agent
                .as_ref()
                .filter(|agent| !agent.has_left)
                .map(AgentSeat::status),
            consult,
            last_outcome: self.last_outcome.clone(),
            recording: self.recording.as_ref().map(|tap| tap.file().to_owned()),
            leg: self.leg_status(now),
        }
    }

    /// Says goodbye to everyone attached.
    pub(super) fn close(mut self, reason: EndReason, now: Instant) {
        [self.agent, self.standby]
            .into_iter()
            .flatten()
            .for_each(|agent| agent.port.stop(reason.name()));
        self.leg.close(now);
    }

    fn leg_status(&self, now: Instant) -> LegStatus {
        self.leg.status(
            now,
            self.voice_meter.as_ref().map(LevelMeter::dbfs),
            self.ear.level_dbfs(),
        )
    }

    fn age_ms(&self, now: Instant) -> u64 {
        now.duration_since(self.liveness.started_at).as_millis() as u64
    }
}
