//! The controller's HTTP routes.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Path, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tracing::Instrument;

use super::config::Config;
use super::consult::{Consults, EndRequest, Role, StartRequest};
use super::engine::Engine;
use super::refusal::Refusal;
use super::tools;
use super::translation::TranslationWish;
use crate::bearer::BearerKey;

/// About 2,500 words of `context`.
const MAX_BODY_BYTES: usize = 16 * 1024;

type App = State<Arc<Consults>>;
type Id = Path<String>;
type Reply = Result<Json<Value>, Refusal>;

pub fn router(config: &Config, consults: Arc<Consults>, engine: Engine, key: String) -> Router {
    let tools = Json(tools::catalogue(&config.destinations));
    Router::new()
        .route("/consult/{session_id}", get(status))
        .route("/consult/{session_id}/start", post(start))
        .route("/consult/{session_id}/message", post(message))
        .route("/consult/{session_id}/request-merge", post(request_merge))
        .route("/consult/{session_id}/merge", post(merge))
        .route("/consult/{session_id}/abort", post(abort))
        .route("/consult/{session_id}/cancel", post(cancel))
        .route_layer(middleware::from_fn(run_to_completion))
        .route("/tools", get(async move || tools.clone()))
        .route_layer(middleware::from_fn_with_state(
            BearerKey::new(&key),
            authorize,
        ))
        .route("/healthz", get(health).with_state(engine))
        .fallback(async || {
            Refusal::new(
                StatusCode::NOT_FOUND,
                "not_found",
                "There is no such route.",
            )
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(consults)
}

async fn health(State(engine): State<Engine>) -> Json<Value> {
    Json(
        json!({"status": "ok", "version": env!("CARGO_PKG_VERSION"), "engine_connected": engine.is_connected()}),
    )
}

async fn status(State(consults): App, Path(id): Id) -> Reply {
    Ok(Json(consults.find(&id).await?.status()))
}

async fn start(
    State(consults): App,
    Path(id): Id,
    Arguments(request): Arguments<StartRequest>,
) -> Result<Response, Refusal> {
    Ok((
        StatusCode::ACCEPTED,
        Json(consults.start(&id, request).await?),
    )
        .into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    to: Role,
    text: String,
}

async fn message(
    State(consults): App,
    Path(id): Id,
    Arguments(message): Arguments<Message>,
) -> Reply {
    consults
        .find(&id)
        .await?
        .message(message.to, &message.text)
        .await
        .map(Json)
}

async fn request_merge(
    State(consults): App,
    Path(id): Id,
    Arguments(wish): Arguments<TranslationWish>,
) -> Reply {
    consults
        .find(&id)
        .await?
        .request_merge(wish)
        .await
        .map(Json)
}

async fn merge(
    State(consults): App,
    Path(id): Id,
    Arguments(wish): Arguments<TranslationWish>,
) -> Reply {
    consults.find(&id).await?.merge(wish).await.map(Json)
}

async fn abort(
    State(consults): App,
    Path(id): Id,
    Arguments(request): Arguments<EndRequest>,
) -> Reply {
    consults
        .find(&id)
        .await?
        .end(Role::Dialer, request)
        .await
        .map(Json)
}

async fn cancel(
    State(consults): App,
    Path(id): Id,
    Arguments(request): Arguments<EndRequest>,
) -> Reply {
    consults
        .find(&id)
        .await?
        .end(Role::Agent, request)
        .await
        .map(Json)
}

async fn authorize(State(key): State<BearerKey>, request: Request, next: Next) -> Response {
    if key.admits(request.headers()) {
        return next.run(request).await;
    }
    let detail = "Send the header `Authorization: Bearer <MEDIA_PROXY_CONTROLLER_KEY>`.";
    let refusal = Refusal::new(StatusCode::UNAUTHORIZED, "unauthorized", detail);
    ([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
}

/// A barge-in cancels an agent's tool call. Dropped halfway, a `start` would leave a caller on hold with nobody dialling.
async fn run_to_completion(Path(session_id): Id, request: Request, next: Next) -> Response {
    let span = tracing::info_span!("consult", session_id);
    let finished = tokio::spawn(next.run(request).instrument(span)).await;
    finished.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

/// A JSON body as models write it: `null`, a blank string and no body at all each mean "not given".
struct Arguments<T>(T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Arguments<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let body = Bytes::from_request(request, state)
            .await
            .map_err(|rejection| {
                let detail = format!(
                    "The request must fit in {MAX_BODY_BYTES} bytes. Shorten it and try again."
                );
                Refusal::new(rejection.status(), "too_large", detail)
            })?;
        let invalid = |cause: &dyn std::fmt::Display| {
            Refusal::invalid(
                "invalid_request",
                format!("The arguments are wrong: {cause}. Correct them and try again."),
            )
        };
        let mut fields: Map<String, Value> = match body.trim_ascii() {
            [] => Map::new(),
            text => serde_json::from_slice(text).map_err(|error| invalid(&error))?,
        };
        fields.retain(|_, value| {
            !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty())
        });
        serde_path_to_error::deserialize(Value::Object(fields))
            .map(Self)
            .map_err(|error| invalid(&error))
    }
}
