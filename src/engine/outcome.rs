//! The typed causes with which consults and sessions end.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::SessionId;
use crate::consult::Phase;

/// Why a session ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EndReason {
    Hangup,
    PeerClosed,
    ConnectTimeout,
    ConnectionLost,
    IdleReaped,
    ConsultEnded,
    Shutdown,
    InternalError,
}

impl EndReason {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Hangup => "hangup",
            Self::PeerClosed => "peer_closed",
            Self::ConnectTimeout => "connect_timeout",
            Self::ConnectionLost => "connection_lost",
            Self::IdleReaped => "idle_reaped",
            Self::ConsultEnded => "consult_ended",
            Self::Shutdown => "shutdown",
            Self::InternalError => "internal_error",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ConsultResult {
    /// A hand-off phase was reached, whatever came after.
    Completed,
    Failed,
}

/// Why a consult failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureCode {
    DialFailed,
    DestinationLeft,
    CallerLeft,
    Timeout,
    RoomClosed,
    Declined,
    Voicemail,
    Cancelled,
}

impl FailureCode {
    pub const fn name(self) -> &'static str {
        self.name_and_message().0
    }

    pub const fn message(self) -> &'static str {
        self.name_and_message().1
    }

    const fn name_and_message(self) -> (&'static str, &'static str) {
        match self {
            Self::DialFailed => ("dial_failed", "could not dial the specialist"),
            Self::DestinationLeft => (
                "destination_left",
                "the specialist left before the hand-off",
            ),
            Self::CallerLeft => ("caller_left", "the caller left before the hand-off"),
            Self::Timeout => ("timeout", "there was no hand-off in time"),
            Self::RoomClosed => ("room_closed", "the engine closed the call"),
            Self::Declined => ("declined", "the specialist declined the call"),
            Self::Voicemail => ("voicemail", "the call went to voicemail"),
            Self::Cancelled => ("cancelled", "the consult was cancelled"),
        }
    }
}

/// The failures that only a controller can know of.
#[derive(Clone, Copy, Debug, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum UnlinkCode {
    Declined,
    Voicemail,
    DialFailed,
    #[default]
    Cancelled,
}

impl From<UnlinkCode> for FailureCode {
    fn from(code: UnlinkCode) -> Self {
        match code {
            UnlinkCode::Declined => Self::Declined,
            UnlinkCode::Voicemail => Self::Voicemail,
            UnlinkCode::DialFailed => Self::DialFailed,
            UnlinkCode::Cancelled => Self::Cancelled,
        }
    }
}

/// What the controller knows of an ending. It passes from the request to the event untouched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Evidence {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sip_status_code: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sip_status: Option<String>,
    /// Where the engine saw the departure itself, that session's end reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disconnect_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_status: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Evidence {
    pub(super) fn seen_by_engine(reason: EndReason) -> Self {
        Self {
            disconnect_reason: Some(reason.name().into()),
            ..Self::default()
        }
    }
}

/// How a consult ended. Each has exactly one.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Outcome {
    pub consult_id: String,
    #[schema(value_type = Option<String>)]
    pub consult_session_id: Option<SessionId>,
    /// The phase that it ended in.
    pub phase: Phase,
    pub result: ConsultResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<FailureCode>,
    pub message: &'static str,
    #[serde(flatten)]
    pub evidence: Evidence,
}
