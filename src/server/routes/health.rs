//! The routes for probes and scrapers, which need no key.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{AppState, Routes};
use crate::server::problem::Problem;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(healthz))
        .routes(routes!(readyz))
        .routes(routes!(metrics))
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
    version: &'static str,
    commit: &'static str,
}

const HEALTHY: Health = Health {
    status: "ok",
    version: env!("CARGO_PKG_VERSION"),
    commit: env!("BUILD_COMMIT"),
};

/// Liveness: it answers only if every media thread does.
#[utoipa::path(get, path = "/healthz", responses((status = OK, body = Health)))]
async fn healthz(State(app): AppState) -> Result<Json<Health>, Problem> {
    app.workers.on_each(|_, _| ()).await?;
    Ok(Json(HEALTHY))
}

/// Readiness: it fails once the server is draining.
#[utoipa::path(get, path = "/readyz", responses((status = OK, body = Health), (status = SERVICE_UNAVAILABLE, body = Problem)))]
async fn readyz(State(app): AppState) -> Result<Json<Health>, Problem> {
    app.admission.check_door(false)?;
    Ok(Json(HEALTHY))
}

/// Prometheus metrics.
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String)))]
async fn metrics(State(app): AppState) -> Result<impl IntoResponse, Problem> {
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok((
        [(header::CONTENT_TYPE, content_type)],
        crate::server::metrics::render(&app).await?,
    ))
}
