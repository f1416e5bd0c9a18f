//! Why a request was refused, in a sentence that a model can act on.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::client::ClientError;

/// A refused request. It has changed nothing.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub code: &'static str,
    pub detail: String,
}

impl Refusal {
    pub fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        let detail = detail.into();
        Self {
            status,
            code,
            detail,
        }
    }

    pub fn invalid(code: &'static str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, detail)
    }

    pub fn forbidden(code: &'static str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, code, detail)
    }

    pub fn conflict(code: &'static str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, code, detail)
    }
}

/// The engine's own words may name internal addresses, so they go to the log and not to a model.
impl From<ClientError> for Refusal {
    fn from(error: ClientError) -> Self {
        let (status, code, detail) = match (error.code(), error.status()) {
            (Some("session_not_found"), _) => {
                let detail = "That call has ended, or its session id is wrong. Do not try again.";
                return Self::new(StatusCode::NOT_FOUND, "session_not_found", detail);
            }
            (Some("agent_unreachable"), _) => (
                StatusCode::BAD_GATEWAY,
                "agent_unreachable",
                "The assistant that briefs the specialist is unreachable, so nobody was dialled. \
                 Tell the caller that you cannot transfer them now.",
            ),
            (_, Some(404 | 409)) => (
                StatusCode::CONFLICT,
                "call_changed",
                "Someone has just left the call or changed it, so nothing was done. \
                 Wait for the next update about the consult.",
            ),
            _ => (
                StatusCode::SERVICE_UNAVAILABLE,
                "engine_unavailable",
                "The phone system could not do that, and nothing has changed. \
                 Try once more; if it fails again, say that you cannot transfer the call now.",
            ),
        };
        tracing::warn!(%error, "a request to the engine failed");
        Self::new(status, code, detail)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let problem = json!({
            "title": self.status.canonical_reason(),
            "status": self.status.as_u16(),
            "code": self.code,
            "detail": self.detail,
        });
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        (self.status, content_type, Json(problem)).into_response()
    }
}
