//! The one teardown path: it reports first, then says who is left and for how long.

use std::time::{Duration, Instant};

use super::Call;
use crate::consult::{Phase, Side, Source};
use crate::engine::{
    ConsultResult, EndReason, Event, EventKind, Evidence, FailureCode, Outcome, Session,
};

/// Time for the dialer to tell the specialist that the caller has gone.
const APOLOGY: Duration = Duration::from_secs(15);

/// Time for the controller to give a survivor with no agent somebody to talk to.
const RESCUE: Duration = Duration::from_secs(30);

const LOWEST_SIP_FAILURE: u16 = 300;

pub enum Ending {
    /// One session ends.
    Departure {
        side: Side,
        reason: EndReason,
        evidence: Evidence,
    },
    /// The consult ends, and both sessions go on.
    Consult {
        code: FailureCode,
        evidence: Evidence,
    },
    /// Everything ends.
    Abort(EndReason),
}

#[derive(Default)]
pub struct Remains {
    pub survivors: Vec<Call>,
    /// Reported, but not yet closed.
    pub ended: Vec<(Session, EndReason)>,
}

impl Ending {
    pub(super) fn seen_by_engine(side: Side, reason: EndReason) -> Self {
        Self::Departure {
            side,
            reason,
            evidence: Evidence::seen_by_engine(reason),
        }
    }

    /// How the consult fails, unless it had already been handed off.
    fn failure(&self) -> (FailureCode, Evidence) {
        match self {
            Self::Departure {
                side: Side::Caller,
                evidence,
                ..
            } => (FailureCode::CallerLeft, evidence.clone()),
            Self::Departure { evidence, .. }
                if evidence.sip_status_code >= Some(LOWEST_SIP_FAILURE) =>
            {
                (FailureCode::DialFailed, evidence.clone())
            }
            Self::Departure { evidence, .. } => (FailureCode::DestinationLeft, evidence.clone()),
            Self::Consult { code, evidence } => (*code, evidence.clone()),
            Self::Abort(reason) => (FailureCode::RoomClosed, Evidence::seen_by_engine(*reason)),
        }
    }

    /// Why the session on `side` ends too, if it does.
    fn fate_of(&self, side: Side, phase: Phase) -> Option<(EndReason, Evidence)> {
        match self {
            Self::Departure {
                side: leaver,
                reason,
                evidence,
            } if *leaver == side => Some((*reason, evidence.clone())),
            // In these phases no agent is there to tell the other human, who would be on a dead line.
            Self::Departure { .. } if matches!(phase, Phase::Merged | Phase::Translated) => {
                Some((EndReason::ConsultEnded, Evidence::default()))
            }
            Self::Departure { .. } | Self::Consult { .. } => None,
            Self::Abort(reason) => Some((*reason, Evidence::default())),
        }
    }
}

impl Call {
    pub(in crate::engine) fn end(
        mut self,
        ending: Ending,
        now: Instant,
        events: &mut Vec<Event>,
    ) -> Remains {
        let had_consult = self.report_outcome(&ending, events);
        self.cut_ties();
        let Call {
            caller,
            b_leg,
            phase,
            matrix,
            mixed_with,
            pacer,
            ..
        } = self;
        let mut sessions: Vec<(Side, Session)> = Side::BOTH
            .into_iter()
            .zip([caller].into_iter().chain(b_leg))
            .collect();
        if matches!(
            ending,
            Ending::Departure {
                side: Side::BLeg,
                ..
            }
        ) {
            // A cause is reported before its effect.
            sessions.reverse();
        }

        let mut remains = Remains::default();
        for (side, mut session) in sessions {
            if let Some((reason, evidence)) = ending.fate_of(side, phase) {
                events.push(session.end_event(reason, evidence, now));
                remains.ended.push((session, reason));
                continue;
            }
            session.replace_translator(None, EndReason::ConsultEnded.name());
            if side == Side::BLeg && session.parent_id.is_some() {
                session.liveness.dead_line_deadline = Some(now + APOLOGY);
            } else if had_consult && session.live_agent().is_none() {
                session.liveness.dead_line_deadline = Some(now + RESCUE);
            }
            remains.survivors.push(match side {
                // A B-leg that came and went outside any consult leaves the caller's own gains alone.
                Side::Caller if !had_consult => Call {
                    caller: session,
                    b_leg: None,
                    consult: None,
                    phase,
                    matrix,
                    mixed_with,
                    pacer,
                },
                Side::Caller => Call {
                    mixed_with,
                    ..Call::alone(session, pacer)
                },
                Side::BLeg => Call {
                    mixed_with: mixed_with.mirrored(),
                    ..Call::alone(session, pacer)
                },
            });
        }
        remains
    }

    /// Returns whether there was a consult to end.
    fn report_outcome(&mut self, ending: &Ending, events: &mut Vec<Event>) -> bool {
        let Some(consult) = self.consult.take() else {
            return false;
        };
        let (code, evidence) = ending.failure();
        let code = consult.hand_off.is_none().then_some(code);
        let outcome = Outcome {
            consult_id: consult.id,
            consult_session_id: self.b_leg.as_ref().map(|b_leg| b_leg.id.clone()),
            phase: self.phase,
            result: code.map_or(ConsultResult::Completed, |_| ConsultResult::Failed),
            code,
            message: code.map_or(
                "the caller was handed over to the specialist",
                FailureCode::message,
            ),
            evidence,
        };
        self.caller.last_outcome = Some(outcome.clone());
        events.push(self.caller.event(EventKind::ConsultEnd(outcome)));
        true
    }

    /// What crossed between the sessions stops dead when they part.
    fn cut_ties(&mut self) {
        if self.mixed_with.crosses_sessions() {
            Source::ALL
                .into_iter()
                .for_each(|source| self.cut_off(source));
        }
    }
}
