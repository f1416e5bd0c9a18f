//! The recent past of events, which every stream reads at its own pace.
//!
//! A reader holds only its place in the log, so a slow one costs no memory and delays nobody.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde::Serialize;
use tokio::sync::watch;
use tracing::{debug, error, info, warn};
use utoipa::ToSchema;

use crate::engine::{EndReason, Event, EventKind, SessionId};
use crate::leg::Epoch;

const KEPT_FOR: Duration = Duration::from_secs(5 * 60);

/// Five minutes of about 50 whole transfers a second.
const MAX_KEPT_BYTES: usize = 128 << 20;

/// An event as controllers get it.
#[derive(Serialize, ToSchema)]
pub struct EventBody {
    /// Rises with every event, also across restarts. It is the SSE id and the callback's `webhook-id`.
    id: String,
    /// RFC 3339.
    timestamp: String,
    #[serde(flatten)]
    event: Event,
}

pub struct Published {
    pub id: u64,
    pub at: Instant,
    pub json: String,
    pub call_id: SessionId,
    /// Under the callback URL, for the events that are called back.
    pub callback_route: Option<&'static str>,
    session_id: SessionId,
    b_leg_id: Option<SessionId>,
}

impl Published {
    /// Whether it is about this session, on either side of a consult.
    pub fn concerns(&self, session_id: &str) -> bool {
        &*self.session_id == session_id || self.b_leg_id.as_deref() == Some(session_id)
    }
}

struct History {
    kept: VecDeque<Arc<Published>>,
    kept_bytes: usize,
    last_id: u64,
}

pub struct EventLog(watch::Sender<History>);

impl EventLog {
    pub fn new(epoch: Epoch) -> Self {
        // Starting from the clock keeps a `Last-Event-ID` from before a restart below every new id.
        let last_id = epoch.since_unix_epoch.as_micros() as u64;
        Self(watch::Sender::new(History {
            kept: VecDeque::new(),
            kept_bytes: 0,
            last_id,
        }))
    }

    /// Only one task may publish.
    pub fn publish(&self, event: Event) -> Arc<Published> {
        let id = self.0.borrow().last_id + 1;
        let (callback_route, b_leg_id) = match &event.kind {
            EventKind::ConsultPhase {
                consult_session_id, ..
            } => (None, consult_session_id.clone()),
            EventKind::ConsultEnd(outcome) => {
                (Some("consult-end"), outcome.consult_session_id.clone())
            }
            EventKind::SessionEnd { .. } => (Some("session-end"), None),
            _ => (None, None),
        };
        let (call_id, session_id) = (event.call_id.clone(), event.session_id.clone());
        let body = EventBody {
            id: id.to_string(),
            timestamp: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            event,
        };
        let mut json = serde_json::to_string(&body).expect("events have only string keys");
        json.shrink_to_fit();
        let published = Arc::new(Published {
            id,
            at: Instant::now(),
            json,
            call_id,
            callback_route,
            session_id,
            b_leg_id,
        });
        self.0.send_modify(|history| {
            history.last_id = id;
            history.kept_bytes += published.json.len();
            history.kept.push_back(published.clone());
            history.forget_old();
        });
        published
    }

    /// Frees what has aged out while no new event came.
    pub fn forget_old(&self) {
        self.0.send_if_modified(|history| {
            history.forget_old();
            false
        });
    }

    /// Reads from after `last_id`, or from now.
    pub fn reader(&self, last_id: Option<u64>) -> EventReader {
        let history = self.0.subscribe();
        let newest = history.borrow().last_id;
        EventReader {
            history,
            last_id: last_id.map_or(newest, |id| id.min(newest)),
        }
    }
}

impl History {
    fn forget_old(&mut self) {
        while let Some(oldest) = self.kept.pop_front_if(|oldest| {
            oldest.at.elapsed() > KEPT_FOR || self.kept_bytes > MAX_KEPT_BYTES
        }) {
            self.kept_bytes -= oldest.json.len();
        }
    }
}

pub struct EventReader {
    history: watch::Receiver<History>,
    last_id: u64,
}

impl EventReader {
    pub async fn next(&mut self) -> Option<Arc<Published>> {
        let is_unread = |event: &Arc<Published>| event.id > self.last_id;
        let history = self
            .history
            .wait_for(|history| history.kept.back().is_some_and(is_unread))
            .await
            .ok()?;
        let event = history.kept[history.kept.partition_point(|event| !is_unread(event))].clone();
        self.last_id = event.id;
        Some(event)
    }
}

/// Only a bug is an error: people hang up, and phones are busy. Keys are not logged, since they may be a PIN.
pub fn log(event: &Event) {
    let session_id = &*event.session_id;
    match &event.kind {
        EventKind::SessionStart {
            kind,
            parent_session_id,
        } => {
            info!(
                session_id,
                ?kind,
                parent_session_id = parent_session_id.as_deref(),
                "session started"
            );
        }
        EventKind::SessionConnected => info!(session_id, "session connected"),
        EventKind::ConsultPhase {
            consult_id, phase, ..
        } => info!(session_id, consult_id, phase = phase.name(), "phase set"),
        EventKind::ConsultEnd(outcome) => {
            let (consult_id, code) = (&outcome.consult_id, outcome.code.map(|code| code.name()));
            info!(session_id, consult_id, result = ?outcome.result, code, sip_status_code = outcome.evidence.sip_status_code, "consult ended");
        }
        EventKind::Dtmf { .. } => debug!(session_id, "key pressed"),
        EventKind::AgentLeft { reason } => info!(session_id, reason, "agent left"),
        EventKind::MediaStalled => info!(session_id, "media stalled"),
        EventKind::MediaResumed => info!(session_id, "media resumed"),
        EventKind::RecordingStopped { file, reason } => {
            warn!(session_id, file, reason, "recording stopped")
        }
        EventKind::SessionEnd {
            reason: EndReason::InternalError,
            ..
        } => error!(session_id, "session ended by a panic"),
        EventKind::SessionEnd {
            reason,
            duration_ms,
            ..
        } => info!(
            session_id,
            reason = reason.name(),
            duration_ms,
            "session ended"
        ),
    }
}
