//! The page's files, and the few requests that it may make.

use anyhow::Context;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use super::scene::Scene;
use super::{Shared, guard};

pub fn router(console: Shared) -> Router {
    Router::new()
        .route(
            "/",
            file("text/html; charset=utf-8", include_str!("page/index.html")),
        )
        .route(
            "/console.css",
            file("text/css", include_str!("page/console.css")),
        )
        .route(
            "/console.js",
            file("text/javascript", include_str!("page/console.js")),
        )
        .route(
            "/view.js",
            file("text/javascript", include_str!("page/view.js")),
        )
        .route(
            "/icon.svg",
            file("image/svg+xml", include_str!("page/icon.svg")),
        )
        .route("/state", get(state))
        .route("/call", post(call))
        .route("/scene", post(scene))
        .route("/end-consult", post(end_consult))
        .layer(axum::middleware::from_fn(guard::own_page_only))
        .with_state(console)
}

fn file(content_type: &'static str, body: &'static str) -> MethodRouter<Shared> {
    get(move || async move { ([(CONTENT_TYPE, content_type)], body) })
}

/// Why a request failed, as a sentence for the page to show.
struct Refusal(anyhow::Error);

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::CONFLICT, format!("{:#}", self.0)).into_response()
    }
}

#[derive(Deserialize)]
struct Seen {
    /// The number of the last event that the page has.
    #[serde(default)]
    after: u64,
}

async fn state(State(console): State<Shared>, Query(seen): Query<Seen>) -> Json<Value> {
    let console = console.lock().await;
    let events = console
        .events
        .iter()
        .filter(|(number, _)| *number > seen.after);
    let call = match &console.call {
        Some(call) => call.view().await,
        None => Value::Null,
    };
    Json(json!({"call": call, "events": events.collect::<Vec<_>>()}))
}

#[derive(Deserialize)]
struct Offer {
    sdp: String,
}

async fn call(
    State(console): State<Shared>,
    Json(offer): Json<Offer>,
) -> Result<Json<Value>, Refusal> {
    let mut console = console.lock().await;
    let (call, answer) = Call::start(console.engine.clone(), &offer.sdp).await?;
    if let Some(last) = console.call.replace(call) {
        last.end().await?;
    }
    Ok(Json(answer))
}

#[derive(Deserialize)]
struct Choice {
    scene: Scene,
}

async fn scene(State(console): State<Shared>, Json(choice): Json<Choice>) -> Result<(), Refusal> {
    let call = &mut console.lock().await.call;
    Ok(call
        .as_mut()
        .context("there is no call")?
        .show(choice.scene)
        .await?)
}

async fn end_consult(State(console): State<Shared>) -> Result<(), Refusal> {
    let call = &mut console.lock().await.call;
    Ok(call
        .as_mut()
        .context("there is no call")?
        .end_consult()
        .await?)
}
