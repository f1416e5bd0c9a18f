//! Opening a consult, linking its B-leg and moving it through the phases.

use std::time::{Duration, Instant};

use super::{Call, Ending};
use crate::agent::AgentSpec;
use crate::agent::port::AgentPort;
use crate::consult::{ConsultMatrix, GainOverrides, Phase, Side};
use crate::engine::{
    ConsultState, EngineError, Event, EventKind, Evidence, FailureCode, Session, SessionId,
};

pub const DEFAULT_CONSULT_TIMEOUT: Duration = Duration::from_secs(180);

/// What `link` and `phase` ask for.
#[derive(Clone, Debug, Default)]
pub struct ConsultRequest {
    pub session_id: SessionId,
    /// Refuses the request unless this is the open consult.
    pub consult_id: Option<String>,
    /// Absent: keep the phase and its gains.
    pub phase: Option<Phase>,
    pub gains: GainOverrides,
    pub timeout: Option<Duration>,
}

/// Two connected translators, the caller's first.
pub struct Translators {
    /// Kept to recognise a repeat of the request.
    pub specs: [AgentSpec; 2],
    pub ports: [AgentPort; 2],
}

pub struct Consult {
    pub id: String,
    is_linked: bool,
    timeout: Duration,
    /// Absent in a hand-off phase.
    deadline: Option<Instant>,
    /// The last hand-off phase reached, with its gains.
    pub hand_off: Option<(Phase, ConsultMatrix)>,
    translators: Option<Box<[AgentSpec; 2]>>,
}

impl Call {
    pub(in crate::engine) fn consult_state(&self) -> ConsultState {
        ConsultState {
            consult_id: self.consult.as_ref().map(|consult| consult.id.clone()),
            session_id: self.caller.id.clone(),
            consult_session_id: self
                .b_leg
                .as_ref()
                .filter(|_| self.is_linked())
                .map(|b_leg| b_leg.id.clone()),
            phase: self.phase,
            gains: self.matrix,
        }
    }

    pub(in crate::engine) fn open_consult_phase(&self) -> Option<Phase> {
        self.consult.as_ref().map(|_| self.phase)
    }

    /// It has no B-leg and no consult, so it may become somebody's B-leg.
    pub(in crate::engine) fn is_free(&self) -> bool {
        self.b_leg.is_none() && self.consult.is_none()
    }

    /// The checks that all three consult routes share.
    pub(in crate::engine) fn check_addressed(
        &self,
        session_id: &str,
        consult_id: Option<&str>,
    ) -> Result<(), EngineError> {
        if self.side_of(session_id) == Side::BLeg {
            let caller = &self.caller.id;
            return Err(EngineError::AlreadyLinked(format!(
                "{session_id:?} is the B-leg of {caller:?}; use the caller's id"
            )));
        }
        match consult_id {
            Some(id) if self.consult.as_ref().is_none_or(|open| open.id != id) => {
                Err(EngineError::StaleConsult(id.into()))
            }
            _ => Ok(()),
        }
    }

    pub(in crate::engine) fn check_phase(
        &self,
        request: &ConsultRequest,
    ) -> Result<(), EngineError> {
        self.check_addressed(&request.session_id, request.consult_id.as_deref())?;
        let (phase, matrix) = self.table_for(request);
        if self.is_linked()
            || matches!(phase, Phase::Off | Phase::Hold) && !matrix.crosses_sessions()
        {
            return Ok(());
        }
        let caller = &self.caller.id;
        Err(EngineError::NotLinked(format!(
            "{caller:?} has no linked B-leg; until then only off and hold work"
        )))
    }

    /// Whether these very translators are already connected.
    pub(in crate::engine) fn has_translators(&self, specs: &[AgentSpec; 2]) -> bool {
        let are_connected = self.sessions().all(|session| {
            let translator = if self.is_translating() {
                &session.agent
            } else {
                &session.standby
            };
            translator
                .as_ref()
                .is_some_and(|translator| !translator.has_left)
        });
        are_connected
            && self
                .consult
                .as_ref()
                .is_some_and(|consult| consult.translators.as_deref() == Some(specs))
    }

    /// Takes in a B-leg, which hears only its own agent until it is linked.
    pub(in crate::engine) fn attach(&mut self, mut b_leg: Session) {
        self.caller.call_id = self.caller.id.clone();
        b_leg.call_id = self.caller.id.clone();
        self.b_leg = Some(b_leg);
        self.seat_agents();
    }

    /// Takes in a free call as the B-leg. The later deadline is kept, so that neither leg is asked for a frame early.
    pub(in crate::engine) fn absorb(&mut self, other: Call) {
        if other.pacer.deadline() > self.pacer.deadline() {
            self.pacer = other.pacer;
        }
        self.attach(other.caller);
    }

    /// Applies a checked request; `links` wires the B-leg too. A repeat changes nothing and emits nothing.
    pub(in crate::engine) fn apply(
        &mut self,
        request: &ConsultRequest,
        links: bool,
        translators: Option<Translators>,
        now: Instant,
        events: &mut Vec<Event>,
    ) -> ConsultState {
        let before = self.consult_state();
        let (phase, matrix) = self.table_for(request);
        if self.consult.is_none() && (links || phase != Phase::Off) {
            self.consult = Some(Consult::new());
            self.caller.call_id = self.caller.id.clone();
        }
        if let Some(consult) = &mut self.consult {
            consult.is_linked |= links;
            consult.enter(phase, matrix, request.timeout, phase != before.phase, now);
            self.sessions_mut()
                .for_each(|session| session.liveness.dead_line_deadline = None);
        }
        if let Some(translators) = translators {
            self.replace_translators(translators);
        }
        self.set_table(phase, matrix);
        self.report_change(&before, events)
    }

    /// A first hold that runs out fails the consult; a hold after a hand-off goes back to it.
    pub(super) fn check_deadline(
        &mut self,
        now: Instant,
        events: &mut Vec<Event>,
    ) -> Option<Ending> {
        let consult = self
            .consult
            .as_mut()
            .filter(|consult| consult.deadline.is_some_and(|deadline| now >= deadline))?;
        let Some((phase, matrix)) = consult.hand_off else {
            return Some(Ending::Consult {
                code: FailureCode::Timeout,
                evidence: Evidence::default(),
            });
        };
        consult.deadline = None;
        let before = self.consult_state();
        self.set_table(phase, matrix);
        self.report_change(&before, events);
        None
    }

    pub(super) fn is_translating(&self) -> bool {
        self.phase == Phase::Translated
            && self
                .consult
                .as_ref()
                .is_some_and(|consult| consult.translators.is_some())
    }

    fn is_linked(&self) -> bool {
        self.consult
            .as_ref()
            .is_some_and(|consult| consult.is_linked)
    }

    fn table_for(&self, request: &ConsultRequest) -> (Phase, ConsultMatrix) {
        match request.phase {
            Some(phase) => (phase, ConsultMatrix::for_phase(phase).with(&request.gains)),
            None => (self.phase, self.matrix),
        }
    }

    fn set_table(&mut self, phase: Phase, matrix: ConsultMatrix) {
        (self.phase, self.matrix) = (phase, matrix);
        self.seat_agents();
    }

    fn replace_translators(&mut self, Translators { specs, ports }: Translators) {
        for (session, port) in self.sessions_mut().zip(ports) {
            session.replace_translator(Some(port), "replaced");
        }
        if let Some(consult) = &mut self.consult {
            consult.translators = Some(Box::new(specs));
        }
    }

    fn report_change(&self, before: &ConsultState, events: &mut Vec<Event>) -> ConsultState {
        let state = self.consult_state();
        if state != *before {
            let ConsultState {
                consult_id,
                consult_session_id,
                phase,
                gains,
                ..
            } = state.clone();
            events.push(self.caller.event(EventKind::ConsultPhase {
                consult_id,
                consult_session_id,
                phase,
                gains,
            }));
        }
        state
    }
}

impl Consult {
    fn new() -> Self {
        let id = format!("c_{:016x}", rand::random::<u64>());
        Self {
            id,
            is_linked: false,
            timeout: DEFAULT_CONSULT_TIMEOUT,
            deadline: None,
            hand_off: None,
            translators: None,
        }
    }

    fn enter(
        &mut self,
        phase: Phase,
        matrix: ConsultMatrix,
        timeout: Option<Duration>,
        is_new_phase: bool,
        now: Instant,
    ) {
        // The same timeout in the same phase is a repeated request, which must not prolong the hold.
        let restarts = timeout.is_some_and(|timeout| is_new_phase || timeout != self.timeout);
        self.timeout = timeout.unwrap_or(self.timeout);
        if phase.is_hand_off() {
            (self.hand_off, self.deadline) = (Some((phase, matrix)), None);
        } else if restarts || self.deadline.is_none() {
            self.deadline = Some(now + self.timeout);
        }
    }
}
