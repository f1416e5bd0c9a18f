//! Errors as RFC 9457 problem documents.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::engine::EngineError;
use crate::leg::SetupError;
use crate::worker::WorkerError;

/// Load is measured afresh every second or so.
const RETRY_AFTER_SECONDS: u32 = 2;

/// A detail can quote the request, which may be long.
const MAX_DETAIL_CHARS: usize = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProblemCode {
    InvalidRequest,
    Unauthorized,
    RouteNotFound,
    SessionNotFound,
    ConsultLegNotFound,
    MethodNotAllowed,
    SessionExists,
    NotLinked,
    AlreadyLinked,
    StaleConsult,
    NoAgent,
    NotRecording,
    TooLarge,
    QueueFull,
    RecordingFailed,
    InternalError,
    AgentUnreachable,
    AtCapacity,
    Draining,
}

impl ProblemCode {
    pub fn because(self, detail: impl ToString) -> Problem {
        let status = self.status();
        Problem {
            kind: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code: self,
            detail: detail.to_string().chars().take(MAX_DETAIL_CHARS).collect(),
        }
    }

    fn status(self) -> StatusCode {
        use ProblemCode::*;
        match self {
            InvalidRequest => StatusCode::BAD_REQUEST,
            Unauthorized => StatusCode::UNAUTHORIZED,
            RouteNotFound | SessionNotFound | ConsultLegNotFound => StatusCode::NOT_FOUND,
            MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            SessionExists | NotLinked | AlreadyLinked | StaleConsult | NoAgent | NotRecording => {
                StatusCode::CONFLICT
            }
            TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            QueueFull => StatusCode::TOO_MANY_REQUESTS,
            RecordingFailed | InternalError => StatusCode::INTERNAL_SERVER_ERROR,
            AgentUnreachable => StatusCode::BAD_GATEWAY,
            AtCapacity | Draining => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    status: u16,
    /// Stable: programs may switch on it.
    code: ProblemCode,
    /// The cause, for people.
    detail: String,
}

impl Problem {
    pub fn invalid(field: &str, cause: impl std::fmt::Display) -> Self {
        ProblemCode::InvalidRequest.because(format_args!("{field}: {cause}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let code = self.code;
        let mut response = (
            code.status(),
            [(header::CONTENT_TYPE, "application/problem+json")],
            Json(self),
        )
            .into_response();
        let headers = response.headers_mut();
        match code {
            ProblemCode::AtCapacity | ProblemCode::Draining | ProblemCode::QueueFull => {
                headers.insert(header::RETRY_AFTER, RETRY_AFTER_SECONDS.into());
            }
            ProblemCode::Unauthorized => {
                headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            _ => {}
        }
        // For the metrics.
        response.extensions_mut().insert(code);
        response
    }
}

impl From<SetupError> for Problem {
    fn from(error: SetupError) -> Self {
        ProblemCode::InvalidRequest.because(error)
    }
}

impl From<WorkerError> for Problem {
    fn from(error: WorkerError) -> Self {
        let code = match &error {
            WorkerError::SessionExists(_) => ProblemCode::SessionExists,
            WorkerError::Panicked => ProblemCode::InternalError,
            WorkerError::Refused(refusal) => match refusal {
                EngineError::SessionNotFound(_) => ProblemCode::SessionNotFound,
                EngineError::ConsultLegNotFound(_) => ProblemCode::ConsultLegNotFound,
                EngineError::NotLinked(_) => ProblemCode::NotLinked,
                EngineError::AlreadyLinked(_) => ProblemCode::AlreadyLinked,
                EngineError::StaleConsult(_) => ProblemCode::StaleConsult,
                EngineError::NoAgent(_) => ProblemCode::NoAgent,
                EngineError::NotRecording(_) => ProblemCode::NotRecording,
                EngineError::QueueFull(_) => ProblemCode::QueueFull,
                EngineError::Invalid(_) => ProblemCode::InvalidRequest,
            },
        };
        code.because(error)
    }
}

impl From<tokio::task::JoinError> for Problem {
    fn from(panic: tokio::task::JoinError) -> Self {
        ProblemCode::InternalError.because(panic)
    }
}
