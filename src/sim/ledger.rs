//! The promises about endings, checked from outside: from events, status and accepted requests alone.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Sim;
use crate::audio::FRAME;
use crate::consult::Phase;
use crate::engine::{ConsultResult, ConsultState, Event, EventKind, Outcome};

// Written out again here, so that a change to the engine's own constants is caught.
const DEFAULT_HOLD: Duration = Duration::from_secs(180);
const APOLOGY: Duration = Duration::from_secs(15);
const RESCUE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Ledger {
    events_read: usize,
    sessions: BTreeMap<String, SessionRecord>,
    consults: Vec<(String, ConsultRecord)>,
}

#[derive(Default)]
struct SessionRecord {
    parent_id: Option<String>,
    has_ended: bool,
    had_agent: bool,
    must_end_by: Option<Duration>,
}

#[derive(Default)]
struct ConsultRecord {
    timeout: Option<Duration>,
    last_request_at: Duration,
    was_handed_off: bool,
    has_ended: bool,
}

impl Ledger {
    /// Notes an accepted `link` or `phase`.
    pub fn note_request(&mut self, state: &ConsultState, timeout: Option<Duration>, at: Duration) {
        let Some(id) = &state.consult_id else { return };
        let consult = self.consult(id);
        (consult.timeout, consult.last_request_at) = (timeout.or(consult.timeout), at);
        for id in [&state.session_id]
            .into_iter()
            .chain(&state.consult_session_id)
        {
            self.session(id).must_end_by = None;
        }
    }

    pub fn note_new_agent(&mut self, session_id: &str) {
        self.session(session_id).must_end_by = None;
    }

    /// The id of a past or open consult.
    pub fn some_consult_id(&self, choice: u8) -> String {
        let chosen = self.consults.iter().rev().nth(usize::from(choice % 2));
        chosen.map(|(id, _)| id.clone()).unwrap_or_default()
    }

    pub fn check(&mut self, sim: &mut Sim) {
        for (at, event) in &sim.events()[self.events_read..] {
            self.read(*at, event);
        }
        self.events_read = sim.events().len();

        let (now, statuses) = (sim.elapsed(), sim.engine.statuses(sim.now()));
        let live = self.sessions.values().filter(|session| !session.has_ended);
        assert_eq!(live.count(), statuses.len(), "a session ended unreported");
        for status in statuses {
            let (id, session) = (&status.session_id, self.session(&status.session_id));
            session.had_agent = status.agent.is_some();
            let deadline = session.must_end_by;
            assert!(
                deadline.is_none_or(|by| now <= by + FRAME),
                "{id} is on a dead line"
            );
            let Some(state) = status.consult else {
                continue;
            };
            let consult = self.consult(state.consult_id.as_deref().expect("it is open"));
            let deadline = consult.last_request_at + consult.timeout.unwrap_or(DEFAULT_HOLD);
            assert!(!consult.has_ended, "{id} is in a consult that has ended");
            assert!(
                state.phase.is_hand_off() || now <= deadline + FRAME,
                "{id} is held too long"
            );
        }
    }

    /// After shutdown everything must have ended. Returns how many consults there were.
    pub fn close(self) -> usize {
        assert!(self.sessions.values().all(|session| session.has_ended));
        assert!(self.consults.iter().all(|(_, consult)| consult.has_ended));
        self.consults.len()
    }

    fn read(&mut self, at: Duration, event: &Event) {
        let id = &*event.session_id;
        if let EventKind::SessionStart {
            parent_session_id, ..
        } = &event.kind
        {
            let record = SessionRecord {
                parent_id: parent_session_id.as_deref().map(str::to_owned),
                ..Default::default()
            };
            assert!(self.sessions.insert(id.into(), record).is_none());
        }
        assert!(
            !self.session(id).has_ended,
            "{event:?} came after the session's end"
        );
        match &event.kind {
            EventKind::SessionEnd { .. } => self.session(id).has_ended = true,
            EventKind::ConsultPhase {
                consult_id: Some(id),
                phase,
                ..
            } => {
                let consult = self.consult(id);
                assert!(!consult.has_ended, "{event:?} came after the outcome");
                consult.was_handed_off |= phase.is_hand_off();
            }
            EventKind::ConsultEnd(outcome) => self.read_outcome(at, id, outcome),
            _ => {}
        }
    }

    fn read_outcome(&mut self, at: Duration, caller_id: &str, outcome: &Outcome) {
        let consult = self.consult(&outcome.consult_id);
        assert!(
            !std::mem::replace(&mut consult.has_ended, true),
            "a second outcome"
        );
        assert_eq!(
            outcome.result == ConsultResult::Completed,
            consult.was_handed_off
        );
        assert_eq!(outcome.code.is_none(), consult.was_handed_off);

        let human_left = outcome.evidence.disconnect_reason.is_some();
        for id in [caller_id]
            .into_iter()
            .chain(outcome.consult_session_id.as_deref())
        {
            let session = self.session(id);
            assert!(!session.has_ended, "{id} ended before its consult");
            let grace = if human_left && matches!(outcome.phase, Phase::Merged | Phase::Translated)
            {
                Some(Duration::ZERO)
            } else if session.parent_id.as_deref() == Some(caller_id) {
                Some(APOLOGY)
            } else {
                (!session.had_agent).then_some(RESCUE)
            };
            session.must_end_by = grace.map(|grace| at + grace);
        }
    }

    fn session(&mut self, id: &str) -> &mut SessionRecord {
        self.sessions.get_mut(id).expect("its start was reported")
    }

    fn consult(&mut self, id: &str) -> &mut ConsultRecord {
        let known = self.consults.iter().position(|(known, _)| known == id);
        let index = known.unwrap_or_else(|| {
            self.consults.push((id.into(), ConsultRecord::default()));
            self.consults.len() - 1
        });
        &mut self.consults[index].1
    }
}
