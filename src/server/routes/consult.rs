//! The three consult routes.

use axum::Json;
use axum::extract::State;
use utoipa_axum::routes;

use super::agents::dial;
use super::{AppState, Routes};
use crate::agent::AgentSpec;
use crate::consult::{GainOverrides, GainTable, Phase};
use crate::engine::{ConsultRequest, ConsultState, Event, Translators, UnlinkCode};
use crate::server::App;
use crate::server::problem::{Problem, ProblemCode};
use crate::server::request::{Body, Id, TimeoutMs, request_body};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(link))
        .routes(routes!(set_phase))
        .routes(routes!(unlink))
}

request_body!(LinkRequest {
    /// The caller's.
    session_id: Id,
    /// The B-leg; by default, the session that has the caller as its parent.
    consult_session_id: Option<Id>,
    /// Refuses the request unless this is the open consult.
    consult_id: Option<String>,
    /// By default the phase stays as it is.
    phase: Option<Phase>,
    timeout_ms: Option<TimeoutMs>,
});

/// Joins a B-leg to the caller, and answers once both directions are wired.
#[utoipa::path(post, path = "/v1/webrtc/consult/link", request_body = LinkRequest, responses((status = OK, body = ConsultState)))]
async fn link(
    State(app): AppState,
    Body(body): Body<LinkRequest>,
) -> Result<Json<ConsultState>, Problem> {
    let request = ConsultRequest {
        session_id: body.session_id.0,
        consult_id: body.consult_id,
        phase: body.phase,
        gains: GainOverrides::default(),
        timeout: body.timeout_ms.map(|timeout| timeout.0),
    };
    Ok(Json(
        app.workers
            .link(request, body.consult_session_id.map(|id| id.0))
            .await?,
    ))
}

request_body!(TranslatorPair {
    /// Hears the caller and speaks to the specialist.
    caller: AgentSpec,
    /// Hears the specialist and speaks to the caller.
    specialist: AgentSpec,
});

request_body!(PhaseRequest {
    /// The caller's.
    session_id: Id,
    /// Refuses the request unless this is the open consult.
    consult_id: Option<String>,
    phase: Phase,
    /// `{listener: {source: gain}}`, from 0 to 4: cells to override until the next phase call.
    #[schema(value_type = Option<BTreeMap<String, BTreeMap<String, f64>>>)]
    gains: Option<GainTable>,
    /// Only with `translated`. Both must connect, or nothing changes.
    translators: Option<TranslatorPair>,
    timeout_ms: Option<TimeoutMs>,
});

/// Changes who hears whom. Once it has answered, no frame is mixed by the old table.
#[utoipa::path(post, path = "/v1/webrtc/consult/phase", request_body = PhaseRequest, responses((status = OK, body = ConsultState)))]
async fn set_phase(
    State(app): AppState,
    Body(body): Body<PhaseRequest>,
) -> Result<Json<ConsultState>, Problem> {
    let request = ConsultRequest {
        session_id: body.session_id.0.clone(),
        consult_id: body.consult_id,
        phase: Some(body.phase),
        gains: body
            .gains
            .unwrap_or_default()
            .try_into()
            .map_err(|error| ProblemCode::InvalidRequest.because(error))?,
        timeout: body.timeout_ms.map(|timeout| timeout.0),
    };
    let (request, translators) = match body.translators {
        Some(_) if body.phase != Phase::Translated => {
            return Err(Problem::invalid(
                "translators",
                "they go only with the phase translated",
            ));
        }
        Some(pair) => preflight(&app, request, [pair.caller, pair.specialist]).await?,
        None => (request, None),
    };
    Ok(Json(
        app.workers
            .on_session(&body.session_id.0, move |engine, _, now| {
                engine.set_phase(&request, translators, now)
            })
            .await?,
    ))
}

/// Connects both translators, unless they are there already.
/// The request comes back tied to the present consult, which may end while they are dialled.
async fn preflight(
    app: &App,
    request: ConsultRequest,
    specs: [AgentSpec; 2],
) -> Result<(ConsultRequest, Option<Translators>), Problem> {
    let (caller_id, asked, wanted) = (request.session_id.clone(), request.clone(), specs.clone());
    let check = app.workers.on_session(&caller_id, move |engine, _, _| {
        engine.needs_translators(&asked, &wanted)
    });
    let Some(ConsultState {
        consult_id,
        consult_session_id: Some(b_leg_id),
        ..
    }) = check.await?
    else {
        return Ok((request, None));
    };
    let ports = tokio::try_join!(
        dial(&specs[0], &caller_id, "translators.caller"),
        dial(&specs[1], &b_leg_id, "translators.specialist")
    )?;
    Ok((
        ConsultRequest {
            consult_id,
            ..request
        },
        Some(Translators {
            specs,
            ports: ports.into(),
        }),
    ))
}

request_body!(UnlinkRequest + evidence {
    /// The caller's.
    session_id: Id,
    /// Refuses the request unless this is the open consult, or the last one.
    consult_id: Option<String>,
    code: Option<UnlinkCode>,
});

/// Ends the consult and returns its `consult_end`. A repeat returns the same one.
#[utoipa::path(post, path = "/v1/webrtc/consult/unlink", request_body = UnlinkRequest, responses((status = OK, body = Event)))]
async fn unlink(
    State(app): AppState,
    Body(mut body): Body<UnlinkRequest>,
) -> Result<Json<Event>, Problem> {
    let (evidence, code, consult_id) = (
        body.take_evidence(),
        body.code.unwrap_or_default(),
        body.consult_id,
    );
    let unlinking = app
        .workers
        .on_session(&body.session_id.0, move |engine, id, now| {
            engine.unlink(id, consult_id.as_deref(), code, evidence, now)
        });
    Ok(Json(unlinking.await?))
}
