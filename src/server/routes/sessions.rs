//! Reading, changing and hanging up a session.

use std::net::SocketAddr;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{AppState, Done, Routes};
use crate::engine::{SessionPatch, SessionStatus};
use crate::leg::dtmf::{MAX_QUEUED_KEYS, Stroke};
use crate::leg::{RemoteDescription, Signal};
use crate::server::problem::Problem;
use crate::server::request::{Body, Id, IdInPath, Network, TimeoutMs, request_body};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_sessions))
        .routes(routes!(read_session, patch_session))
        .routes(routes!(exchange_sdp))
        .routes(routes!(send_dtmf))
        .routes(routes!(hang_up))
        .routes(routes!(hang_up_rtp))
}

#[derive(Serialize, ToSchema)]
struct SessionList {
    sessions: Vec<SessionStatus>,
}

/// Every session, the oldest first.
#[utoipa::path(get, path = "/v1/sessions", responses((status = OK, body = SessionList)))]
async fn list_sessions(State(app): AppState) -> Result<Json<SessionList>, Problem> {
    let mut sessions: Vec<_> = app
        .workers
        .on_each(|engine, now| engine.statuses(now))
        .await?
        .into_iter()
        .flatten()
        .collect();
    sessions.sort_by_cached_key(|session| std::cmp::Reverse(session.age_ms));
    Ok(Json(SessionList { sessions }))
}

/// One session's state, consult, levels and figures for each direction.
#[utoipa::path(get, path = "/v1/sessions/{id}", params(("id" = String, Path)), responses((status = OK, body = SessionStatus)))]
async fn read_session(
    State(app): AppState,
    IdInPath(id): IdInPath,
) -> Result<Json<SessionStatus>, Problem> {
    Ok(Json(
        app.workers
            .on_session(&id, |engine, id, now| engine.status(id, now))
            .await?,
    ))
}

request_body!(PatchRequest {
    /// Moves an RTP session's peer, and ends any latch.
    #[schema(value_type = Option<String>)]
    remote: Option<SocketAddr>,
    /// Lets an RTP session latch once more.
    accept_from: Option<Network>,
    answered: Option<bool>,
    idle_timeout_ms: Option<TimeoutMs>,
});

/// Changes the given fields, and returns the session.
#[utoipa::path(patch, path = "/v1/sessions/{id}", params(("id" = String, Path)), request_body = PatchRequest, responses((status = OK, body = SessionStatus)))]
async fn patch_session(
    State(app): AppState,
    IdInPath(id): IdInPath,
    Body(request): Body<PatchRequest>,
) -> Result<Json<SessionStatus>, Problem> {
    let patch = SessionPatch {
        remote: request.remote,
        accept_from: request.accept_from.map(|network| network.0),
        answered: request.answered,
        idle_timeout: request.idle_timeout_ms.map(|timeout| timeout.0),
    };
    Ok(Json(
        app.workers
            .on_session(&id, |engine, id, now| {
                engine
                    .patch(id, patch)
                    .and_then(|()| engine.status(id, now))
            })
            .await?,
    ))
}

#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SdpType {
    Offer,
    Answer,
}

request_body!(SdpRequest {
    #[serde(rename = "type")]
    kind: SdpType,
    /// Leave it out of an offer to get one of ours.
    sdp: Option<String>,
});

#[derive(Serialize, ToSchema)]
struct SdpReply {
    session_id: String,
    /// Absent, with `sdp`, in the reply to an answer.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<SdpType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sdp: Option<String>,
}

/// The peer's answer, or a new offer from it: a re-INVITE or an ICE restart.
#[utoipa::path(post, path = "/v1/sessions/{id}/sdp", params(("id" = String, Path)), request_body = SdpRequest, responses((status = OK, body = SdpReply)))]
async fn exchange_sdp(
    State(app): AppState,
    IdInPath(id): IdInPath,
    Body(request): Body<SdpRequest>,
) -> Result<Json<SdpReply>, Problem> {
    let (signal, kind) = match (
        request.kind,
        request
            .sdp
            .as_deref()
            .map(RemoteDescription::parse)
            .transpose()?,
    ) {
        (SdpType::Offer, Some(offer)) => (Signal::Offer(offer), Some(SdpType::Answer)),
        (SdpType::Offer, None) => (Signal::OfferWanted, Some(SdpType::Offer)),
        (SdpType::Answer, Some(answer)) => (Signal::Answer(answer), None),
        (SdpType::Answer, None) => return Err(Problem::invalid("sdp", "an answer needs one")),
    };
    let sdp = app
        .workers
        .on_session(&id, move |engine, id, _| engine.signal(id, &signal))
        .await?;
    Ok(Json(SdpReply {
        session_id: id,
        kind,
        sdp,
    }))
}

request_body!(DtmfRequest {
    /// `0-9`, `*`, `#` and `A-D`; `,` or `w` waits half a second.
    digits: String,
});

/// Presses keys toward the session's human, five a second.
#[utoipa::path(post, path = "/v1/sessions/{id}/dtmf", params(("id" = String, Path)), request_body = DtmfRequest, responses((status = OK, body = Done)))]
async fn send_dtmf(
    State(app): AppState,
    IdInPath(id): IdInPath,
    Body(request): Body<DtmfRequest>,
) -> Result<Json<Done>, Problem> {
    let strokes = Stroke::parse_all(&request.digits).map_err(|symbol| {
        Problem::invalid(
            "digits",
            format_args!("{symbol:?} is not one of 0-9, *, #, A-D, or a comma for a pause"),
        )
    })?;
    if !(1..=MAX_QUEUED_KEYS).contains(&strokes.len()) {
        return Err(Problem::invalid(
            "digits",
            format_args!("give 1 to {MAX_QUEUED_KEYS} of them"),
        ));
    }
    app.workers
        .on_session(&id, move |engine, id, _| engine.press_keys(id, &strokes))
        .await?;
    Ok(Done::with(id))
}

request_body!(HangupRequest + evidence { session_id: Id });

/// Ends a session of either kind.
#[utoipa::path(post, path = "/v1/webrtc/hangup", request_body = HangupRequest, responses((status = OK, body = Done)))]
async fn hang_up(
    State(app): AppState,
    Body(mut request): Body<HangupRequest>,
) -> Result<Json<Done>, Problem> {
    let evidence = request.take_evidence();
    app.workers
        .on_session(&request.session_id.0, |engine, id, now| {
            engine.hang_up(id, evidence, now)
        })
        .await?;
    Ok(Done::with(&*request.session_id.0))
}

/// The same as `/v1/webrtc/hangup`.
#[utoipa::path(post, path = "/v1/rtp/hangup", request_body = HangupRequest, responses((status = OK, body = Done)))]
async fn hang_up_rtp(app: AppState, request: Body<HangupRequest>) -> Result<Json<Done>, Problem> {
    hang_up(app, request).await
}
