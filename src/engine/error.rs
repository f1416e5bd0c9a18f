//! Why the engine refuses a request. A refused request changes nothing.

use super::SessionId;
use crate::leg::SetupError;

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("there is no session {0:?}")]
    SessionNotFound(SessionId),
    #[error("{0}")]
    ConsultLegNotFound(String),
    #[error("{0}")]
    NotLinked(String),
    #[error("{0}")]
    AlreadyLinked(String),
    #[error("consult {0:?} is not this session's open consult")]
    StaleConsult(String),
    #[error("session {0:?} has no agent")]
    NoAgent(SessionId),
    #[error("session {0:?} is not being recorded")]
    NotRecording(SessionId),
    #[error("{0}")]
    QueueFull(&'static str),
    #[error(transparent)]
    Invalid(#[from] SetupError),
}
