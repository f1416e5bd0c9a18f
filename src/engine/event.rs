//! What the engine tells its controller.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{EndReason, Evidence, Outcome, SessionId};
use crate::consult::{ConsultMatrix, Phase};
use crate::leg::{LegKind, LegStatus};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Event {
    #[serde(flatten)]
    pub kind: EventKind,
    /// The caller's, for consult events.
    #[schema(value_type = String)]
    pub session_id: SessionId,
    /// That session's `metadata`.
    #[schema(value_type = Value)]
    pub metadata: Arc<Value>,
    /// The caller's session, whichever leg the event is about: callbacks are ordered by it.
    #[serde(skip)]
    pub call_id: SessionId,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum EventKind {
    SessionStart {
        kind: LegKind,
        #[schema(value_type = Option<String>)]
        parent_session_id: Option<SessionId>,
    },
    SessionConnected,
    ConsultPhase {
        consult_id: Option<String>,
        #[schema(value_type = Option<String>)]
        consult_session_id: Option<SessionId>,
        phase: Phase,
        #[schema(value_type = BTreeMap<String, BTreeMap<String, f64>>)]
        gains: ConsultMatrix,
    },
    ConsultEnd(Outcome),
    Dtmf {
        digit: char,
        /// `caller` or `specialist`.
        from: &'static str,
    },
    AgentLeft {
        reason: String,
    },
    MediaStalled,
    MediaResumed,
    RecordingStopped {
        file: String,
        reason: String,
    },
    SessionEnd {
        reason: EndReason,
        duration_ms: u64,
        /// From the hangup request.
        evidence: Evidence,
        stats: Box<LegStatus>,
    },
}
