//! Attaching, detaching and messaging a session's agent.

use axum::Json;
use axum::extract::State;
use serde_json::Value;
use utoipa_axum::routes;

use super::{AppState, Done, Routes};
use crate::agent::port::AgentPort;
use crate::agent::{self, AgentSpec, ConnectError};
use crate::server::problem::{Problem, ProblemCode};
use crate::server::request::{Body, IdInPath, request_body};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(attach_agent, detach_agent))
        .routes(routes!(message_agent))
}

/// Connects to an agent. `field` is where the request described it.
pub async fn dial(spec: &AgentSpec, session_id: &str, field: &str) -> Result<AgentPort, Problem> {
    agent::connect(spec, session_id)
        .await
        .map_err(|error| match error {
            ConnectError::Invalid(cause) => {
                ProblemCode::InvalidRequest.because(format_args!("{field}.{cause}"))
            }
            unreachable => {
                ProblemCode::AgentUnreachable.because(format_args!("{field}: {unreachable}"))
            }
        })
}

/// Attaches an agent, or replaces the one that is there once the new one has connected.
#[utoipa::path(put, path = "/v1/sessions/{id}/agent", params(("id" = String, Path)), request_body = AgentSpec, responses((status = OK, body = Done)))]
async fn attach_agent(
    State(app): AppState,
    IdInPath(id): IdInPath,
    Body(spec): Body<AgentSpec>,
) -> Result<Json<Done>, Problem> {
    app.workers
        .on_session(&id, |engine, id, now| engine.status(id, now).map(drop))
        .await?;
    let port = dial(&spec, &id, "agent").await?;
    app.workers
        .on_session(&id, |engine, id, _| engine.set_agent(id, Some(port)))
        .await?;
    Ok(Done::with(id))
}

/// Detaches the agent, if there is one.
#[utoipa::path(delete, path = "/v1/sessions/{id}/agent", params(("id" = String, Path)), responses((status = OK, body = Done)))]
async fn detach_agent(State(app): AppState, IdInPath(id): IdInPath) -> Result<Json<Done>, Problem> {
    app.workers
        .on_session(&id, |engine, id, _| engine.set_agent(id, None))
        .await?;
    Ok(Done::with(id))
}

request_body!(AgentMessage {
    /// Any JSON.
    data: Value,
});

/// Passes a message to the agent.
#[utoipa::path(post, path = "/v1/sessions/{id}/agent/message", params(("id" = String, Path)), request_body = AgentMessage, responses((status = OK, body = Done)))]
async fn message_agent(
    State(app): AppState,
    IdInPath(id): IdInPath,
    Body(message): Body<AgentMessage>,
) -> Result<Json<Done>, Problem> {
    app.workers
        .on_session(&id, |engine, id, _| engine.message_agent(id, message.data))
        .await?;
    Ok(Done::with(id))
}
