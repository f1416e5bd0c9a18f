//! Snapshots of sessions, for the status routes and metrics.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{Outcome, SessionId};
use crate::consult::{ConsultMatrix, Phase};
use crate::leg::LegStatus;

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct ConsultState {
    /// Null in `off` with no consult open.
    pub consult_id: Option<String>,
    #[schema(value_type = String)]
    pub session_id: SessionId,
    /// Null until the B-leg is linked.
    #[schema(value_type = Option<String>)]
    pub consult_session_id: Option<SessionId>,
    pub phase: Phase,
    /// `{listener: {source: gain}}`, closed cells included.
    #[schema(value_type = BTreeMap<String, BTreeMap<String, f64>>)]
    pub gains: ConsultMatrix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SessionState {
    Connecting,
    /// Marked `answered: false`.
    Ringing,
    Connected,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AgentStatus {
    pub speaking_level_dbfs: f32,
    pub hearing_level_dbfs: f32,
    /// Speech that it has sent and that has not played yet.
    pub queued_ms: u64,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SessionStatus {
    #[schema(value_type = String)]
    pub session_id: SessionId,
    pub state: SessionState,
    pub age_ms: u64,
    pub idle_timeout_ms: u64,
    pub media_stalled: bool,
    #[schema(value_type = Value)]
    pub metadata: Arc<Value>,
    #[schema(value_type = Option<String>)]
    pub parent_session_id: Option<SessionId>,
    pub agent: Option<AgentStatus>,
    /// The open consult that this session is in, on either side.
    pub consult: Option<ConsultState>,
    /// How its last consult as the caller ended.
    pub last_outcome: Option<Outcome>,
    /// The file being written.
    pub recording: Option<String>,
    #[serde(flatten)]
    pub leg: LegStatus,
}

/// Totals over an engine's live sessions.
#[derive(Debug, Default)]
pub struct Census {
    pub webrtc_sessions: u64,
    pub rtp_sessions: u64,
    /// In the order of [`Phase::ALL`].
    pub consults_by_phase: [u64; Phase::ALL.len()],
    pub concealed_ms: u64,
}
