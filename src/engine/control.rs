//! The requests that a controller makes of an engine.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use serde_json::Value;

use super::call::Ending;
use super::handshake::Handshake;
use super::schedule::CallKey;
use super::{
    Call, Census, ConsultRequest, ConsultState, EndReason, Engine, EngineError, Event, EventKind,
    Evidence, Session, SessionStatus, Translators, UnlinkCode,
};
use crate::agent::AgentSpec;
use crate::agent::port::{AgentPort, Notice};
use crate::consult::Side;
use crate::leg::dtmf::Stroke;
use crate::leg::{LegKind, SetupError, Signal};
use crate::storage::recording::RecordingTap;

#[derive(Debug, Default)]
pub struct SessionPatch {
    pub remote: Option<SocketAddr>,
    pub accept_from: Option<IpNet>,
    pub answered: Option<bool>,
    pub idle_timeout: Option<Duration>,
}

/// Sessions.
impl Engine {
    /// Starts a session, whose id must be unused. One with a parent joins its parent's call.
    pub fn add(&mut self, session: Session, now: Instant) -> Result<(), EngineError> {
        let (started, handshake) = (session.start_event(), Handshake::of(&session, now));
        let call = match &session.parent_id {
            None => Call::alone(session, self.calls.new_pacer(now)),
            Some(parent_id) => {
                let (key, parent) = self.find(parent_id)?;
                parent.check_addressed(parent_id, None)?;
                if let Some(b_leg) = parent.session(Side::BLeg) {
                    return Err(already_has(parent_id, b_leg));
                }
                let mut parent = self.calls.remove(key);
                parent.attach(session);
                parent
            }
        };
        self.calls.insert(call);
        self.events.push(started);
        self.handshakes.extend(handshake);
        Ok(())
    }

    pub fn hang_up(
        &mut self,
        session_id: &str,
        evidence: Evidence,
        now: Instant,
    ) -> Result<(), EngineError> {
        let (key, call) = self.find(session_id)?;
        let side = call.side_of(session_id);
        self.end(
            key,
            Ending::Departure {
                side,
                reason: EndReason::Hangup,
                evidence,
            },
            now,
        );
        Ok(())
    }

    pub fn patch(&mut self, session_id: &str, patch: SessionPatch) -> Result<(), EngineError> {
        let Session { leg, liveness, .. } = self.session_mut(session_id)?;
        leg.move_peer(patch.remote, patch.accept_from)?;
        liveness.is_answered = patch.answered.unwrap_or(liveness.is_answered);
        liveness.idle_timeout = patch.idle_timeout.unwrap_or(liveness.idle_timeout);
        Ok(())
    }

    /// Takes a step of offer and answer, and returns our description if one is due.
    pub fn signal(
        &mut self,
        session_id: &str,
        signal: &Signal,
    ) -> Result<Option<String>, EngineError> {
        Ok(self.session_mut(session_id)?.leg.signal(signal)?)
    }

    pub fn press_keys(&mut self, session_id: &str, strokes: &[Stroke]) -> Result<(), EngineError> {
        let fits = self.session_mut(session_id)?.leg.press_keys(strokes);
        fits.then_some(()).ok_or(EngineError::QueueFull(
            "too many keys are already waiting to be sent",
        ))
    }

    /// Attaches or replaces the session's agent; `None` detaches it.
    pub fn set_agent(
        &mut self,
        session_id: &str,
        port: Option<AgentPort>,
    ) -> Result<(), EngineError> {
        let (key, call) = self.find(session_id)?;
        let side = call.side_of(session_id);
        self.calls.call_mut(key).set_agent(side, port);
        Ok(())
    }

    pub fn message_agent(&mut self, session_id: &str, data: Value) -> Result<(), EngineError> {
        let agent = self
            .session_mut(session_id)?
            .live_agent()
            .ok_or_else(|| EngineError::NoAgent(session_id.into()))?;
        let fits = agent.port.notify(Notice::Message(data));
        fits.then_some(()).ok_or(EngineError::QueueFull(
            "too many messages are already waiting for the agent",
        ))
    }

    /// Returns the file being recorded: the new one, or the one that was running already.
    pub fn start_recording(
        &mut self,
        session_id: &str,
        tap: RecordingTap,
    ) -> Result<String, EngineError> {
        Ok(self
            .session_mut(session_id)?
            .recording
            .get_or_insert(tap)
            .file()
            .to_owned())
    }

    pub fn stop_recording(&mut self, session_id: &str) -> Result<RecordingTap, EngineError> {
        self.session_mut(session_id)?
            .recording
            .take()
            .ok_or_else(|| EngineError::NotRecording(session_id.into()))
    }

    pub fn status(&self, session_id: &str, now: Instant) -> Result<SessionStatus, EngineError> {
        let (_, call) = self.find(session_id)?;
        Ok(call.status_of(
            call.session(call.side_of(session_id))
                .expect("the index is in step"),
            now,
        ))
    }

    pub fn statuses(&self, now: Instant) -> Vec<SessionStatus> {
        self.calls
            .iter()
            .flat_map(|call| {
                call.sessions()
                    .map(move |session| call.status_of(session, now))
            })
            .collect()
    }

    pub fn census(&self) -> Census {
        let mut census = Census::default();
        for phase in self.calls.iter().filter_map(Call::open_consult_phase) {
            census.consults_by_phase[phase as usize] += 1;
        }
        for Session { leg, .. } in self.calls.iter().flat_map(Call::sessions) {
            census.concealed_ms += leg.concealed_ms();
            match leg.kind() {
                LegKind::Webrtc => census.webrtc_sessions += 1,
                LegKind::Rtp => census.rtp_sessions += 1,
            }
        }
        census
    }

    fn find(&self, session_id: &str) -> Result<(CallKey, &Call), EngineError> {
        let found = self
            .calls
            .key_of(session_id)
            .and_then(|key| Some((key, self.calls.get(key)?)));
        found.ok_or_else(|| EngineError::SessionNotFound(session_id.into()))
    }

    fn session_mut(&mut self, session_id: &str) -> Result<&mut Session, EngineError> {
        let (key, call) = self.find(session_id)?;
        let side = call.side_of(session_id);
        Ok(self
            .calls
            .call_mut(key)
            .session_mut(side)
            .expect("the index is in step"))
    }
}

/// Consults.
impl Engine {
    /// Links the caller's own B-leg, or the session that `b_leg_id` names, which must be in this engine.
    pub fn link(
        &mut self,
        request: &ConsultRequest,
        b_leg_id: Option<&str>,
        now: Instant,
    ) -> Result<ConsultState, EngineError> {
        let caller_id = &*request.session_id;
        let (key, call) = self.find(caller_id)?;
        call.check_addressed(caller_id, request.consult_id.as_deref())?;
        let joiner = match (call.session(Side::BLeg), b_leg_id) {
            (_, Some(id)) if id == caller_id => {
                return Err(SetupError {
                    field: "consult_session_id",
                    cause: "it is the caller's own id".into(),
                }
                .into());
            }
            (Some(b_leg), Some(id)) if *b_leg.id != *id => {
                return Err(already_has(caller_id, b_leg));
            }
            (Some(_), _) => None,
            (None, Some(id)) => Some(self.release(id)?),
            (None, None) => {
                let cause = format!(
                    "no B-leg has {caller_id:?} as its parent_session_id, and consult_session_id names none"
                );
                return Err(EngineError::ConsultLegNotFound(cause));
            }
        };
        let mut call = self.calls.remove(key);
        joiner.into_iter().for_each(|joiner| call.absorb(joiner));
        let state = call.apply(request, true, None, now, &mut self.events);
        self.calls.insert(call);
        Ok(state)
    }

    /// Checks a phase request before its translators are dialled. If they need to be, it returns their consult.
    pub fn needs_translators(
        &self,
        request: &ConsultRequest,
        specs: &[AgentSpec; 2],
    ) -> Result<Option<ConsultState>, EngineError> {
        let (_, call) = self.find(&request.session_id)?;
        call.check_phase(request)?;
        Ok((!call.has_translators(specs)).then(|| call.consult_state()))
    }

    pub fn set_phase(
        &mut self,
        request: &ConsultRequest,
        translators: Option<Translators>,
        now: Instant,
    ) -> Result<ConsultState, EngineError> {
        let (key, call) = self.find(&request.session_id)?;
        call.check_phase(request)?;
        Ok(self
            .calls
            .call_mut(key)
            .apply(request, false, translators, now, &mut self.events))
    }

    /// Ends the open consult and returns its `consult_end`. With none open, it returns the last one's again.
    pub fn unlink(
        &mut self,
        session_id: &str,
        consult_id: Option<&str>,
        code: UnlinkCode,
        evidence: Evidence,
        now: Instant,
    ) -> Result<Event, EngineError> {
        let (key, call) = self.find(session_id)?;
        if call.open_consult_phase().is_some() {
            call.check_addressed(session_id, consult_id)?;
            self.end(
                key,
                Ending::Consult {
                    code: code.into(),
                    evidence,
                },
                now,
            );
        }
        let caller = self.session_mut(session_id)?;
        match (&caller.last_outcome, consult_id) {
            (Some(last), _) if consult_id.is_none_or(|id| id == last.consult_id) => {
                Ok(caller.event(EventKind::ConsultEnd(last.clone())))
            }
            (_, Some(id)) => Err(EngineError::StaleConsult(id.into())),
            (_, None) => Err(EngineError::NotLinked(format!(
                "{session_id:?} has had no consult to end"
            ))),
        }
    }

    /// Gives up a session that is free to be a B-leg, whole, so that it can move to its caller's engine.
    pub fn release(&mut self, session_id: &str) -> Result<Call, EngineError> {
        let (key, call) = self
            .find(session_id)
            .map_err(|missing| EngineError::ConsultLegNotFound(missing.to_string()))?;
        if !call.is_free() {
            return Err(EngineError::AlreadyLinked(format!(
                "{session_id:?} is already in another consult"
            )));
        }
        Ok(self.calls.remove(key))
    }

    /// Takes over a call that another engine released, deadline and all.
    pub fn adopt(&mut self, call: Call) {
        self.calls.insert(call);
    }
}

fn already_has(caller_id: &str, b_leg: &Session) -> EngineError {
    EngineError::AlreadyLinked(format!(
        "{caller_id:?} already has the B-leg {:?}",
        b_leg.id
    ))
}
