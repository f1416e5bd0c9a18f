//! Starting and stopping a session's recording.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use tokio::task::spawn_blocking;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{AppState, Routes};
use crate::server::problem::{Problem, ProblemCode};
use crate::server::request::{Body, IdInPath, request_body};
use crate::storage::recording::{self, RecordingError};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(start_recording, stop_recording))
}

request_body!(RecordingRequest {
    /// The file's name; made from the session's id if absent.
    name: Option<String>,
});

#[derive(Serialize, ToSchema)]
struct Recording {
    /// Its name inside `--recording-dir`.
    file: String,
}

/// Starts recording. If the session is being recorded already, it returns that file.
#[utoipa::path(post, path = "/v1/sessions/{id}/recording", params(("id" = String, Path)), request_body = Option<RecordingRequest>, responses((status = OK, body = Recording)))]
async fn start_recording(
    State(app): AppState,
    IdInPath(id): IdInPath,
    Body(request): Body<RecordingRequest>,
) -> Result<Json<Recording>, Problem> {
    if let Some(file) = app
        .workers
        .on_session(&id, |engine, id, now| Ok(engine.status(id, now)?.recording))
        .await?
    {
        return Ok(Json(Recording { file }));
    }
    let dir = app.config.recording_dir.clone().ok_or(Problem::invalid(
        "recording",
        "the server was started without --recording-dir",
    ))?;
    let session_id = id.clone();
    let tap = spawn_blocking(move || recording::start(&dir, &session_id, request.name.as_deref()))
        .await?
        .map_err(|error| match error {
            RecordingError::InvalidName(..) => Problem::invalid("name", error),
            RecordingError::Io(..) => ProblemCode::RecordingFailed.because(error),
        })?;
    let file = app
        .workers
        .on_session(&id, |engine, id, _| engine.start_recording(id, tap))
        .await?;
    Ok(Json(Recording { file }))
}

/// Stops recording, and answers once the file is complete.
#[utoipa::path(delete, path = "/v1/sessions/{id}/recording", params(("id" = String, Path)), responses((status = OK, body = Recording)))]
async fn stop_recording(
    State(app): AppState,
    IdInPath(id): IdInPath,
) -> Result<Json<Recording>, Problem> {
    let tap = app
        .workers
        .on_session(&id, |engine, id, _| engine.stop_recording(id))
        .await?;
    let file = tap.file().to_owned();
    spawn_blocking(|| tap.finish().wait()).await?;
    Ok(Json(Recording { file }))
}
