//! Everything in a frame that is not audio: keys, agents' requests, departures.

use std::time::Instant;

use super::{Call, Ending};
use crate::agent::port::{Notice, Request};
use crate::consult::Side;
use crate::engine::{EndReason, Event, EventKind};
use crate::leg::dtmf::{Key, Stroke};

impl Call {
    /// Returns the session's ending, if it has come.
    pub(super) fn handle_signals(
        &mut self,
        side: Side,
        now: Instant,
        events: &mut Vec<Event>,
    ) -> Option<Ending> {
        if let Some(key) = self.session_mut(side)?.leg.poll_key() {
            self.pass_on_key(side, key, events);
        }
        if self.handle_agents(side, events) {
            return Some(Ending::seen_by_engine(side, EndReason::Hangup));
        }
        let session = self.session_mut(side)?;
        if let Some(reason) = session.recording.as_ref().and_then(|tap| tap.failure()) {
            let file = session.recording.take()?.file().to_owned();
            events.push(session.event(EventKind::RecordingStopped { file, reason }));
        }
        session
            .liveness
            .verdict(&session.leg, now)
            .map(|reason| Ending::seen_by_engine(side, reason))
    }

    /// A key goes to the controller, to each agent that hears its human and, after a hand-off, to the other human.
    fn pass_on_key(&mut self, side: Side, key: Key, events: &mut Vec<Event>) {
        let (digit, from) = (key.symbol(), self.name_of(side.human()).name());
        events.extend(
            self.session(side)
                .map(|session| session.event(EventKind::Dtmf { digit, from })),
        );
        let (matrix, is_handed_off) = (self.matrix, self.phase.is_hand_off());
        for (listening_side, session) in Side::BOTH.into_iter().zip(self.sessions_mut()) {
            if let Some(agent) = session
                .live_agent()
                .filter(|_| matrix.hears(listening_side.agent(), side.human().voice()))
            {
                agent.port.notify(Notice::Dtmf { digit, from });
            }
            if is_handed_off && matrix.hears(listening_side.human(), side.human().voice()) {
                session.leg.press_keys(&[Stroke::Press(key)]);
            }
        }
    }

    /// Returns whether an agent hangs up the session. In a consult it only leaves: no agent can cut off two humans.
    fn handle_agents(&mut self, side: Side, events: &mut Vec<Event>) -> bool {
        let is_in_consult = self.consult.is_some();
        let Some(session) = self.session_mut(side) else {
            return false;
        };
        let mut departures = [None, None];
        for (seat, departure) in [&mut session.agent, &mut session.standby]
            .into_iter()
            .zip(&mut departures)
        {
            let Some(agent) = seat else { continue };
            match agent.port.poll_request() {
                Some(Request::Dtmf(digits)) if agent.is_heard_by_own_human() => {
                    session
                        .leg
                        .press_keys(&Stroke::parse_all(&digits).unwrap_or_default());
                }
                Some(Request::Dtmf(_)) => {}
                Some(Request::Hangup) if !is_in_consult => return true,
                Some(Request::Hangup) => {
                    *departure = (!agent.has_left).then(|| EndReason::Hangup.name().to_owned());
                    seat.take()
                        .into_iter()
                        .for_each(|agent| agent.port.stop(EndReason::Hangup.name()));
                }
                Some(Request::Left { reason }) => {
                    (agent.has_left, *departure) = (true, Some(reason))
                }
                None if agent.has_left && agent.port.is_spent() => *seat = None,
                None => {}
            }
        }
        events.extend(
            departures
                .into_iter()
                .flatten()
                .map(|reason| session.event(EventKind::AgentLeft { reason })),
        );
        false
    }
}
