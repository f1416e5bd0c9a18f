//! The event stream.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{AppState, Routes};
use crate::server::events::EventBody;
use crate::server::problem::Problem;

/// A client that hears nothing for longer than this knows that the engine has gone.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(events))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Only events about this session, on either side of a consult.
    session_id: Option<String>,
}

/// Server-sent events. With `Last-Event-ID` it resumes over the last five minutes.
#[utoipa::path(get, path = "/v1/events", params(Filter), responses((status = OK, body = EventBody, content_type = "text/event-stream")))]
async fn events(
    State(app): AppState,
    filter: Result<Query<Filter>, QueryRejection>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    let Query(filter) =
        filter.map_err(|rejection| Problem::invalid("query", rejection.body_text()))?;
    let last_id = (headers.get("last-event-id").filter(|id| !id.is_empty()))
        .map(|id| {
            id.to_str()
                .ok()
                .and_then(|id| id.parse().ok())
                .ok_or(Problem::invalid("Last-Event-ID", "it is not an event's id"))
        })
        .transpose()?;
    let published = stream::unfold(
        (app.events.reader(last_id), app.stopping.clone()),
        async |(mut reader, stopping)| {
            // Biased, so that the events of a shutdown go out before the stream ends.
            let event = tokio::select! { biased; event = reader.next() => event?, () = stopping.cancelled() => return None };
            Some((event, (reader, stopping)))
        },
    );
    let wanted = published
        .filter(move |event| {
            std::future::ready(
                filter
                    .session_id
                    .as_ref()
                    .is_none_or(|id| event.concerns(id)),
            )
        })
        .map(|event| {
            sse::Event::default()
                .id(event.id.to_string())
                .data(&event.json)
        });
    // Some clients and proxies show nothing until the first byte of the body.
    let greeting = stream::iter([sse::Event::default().comment("subscribed")]);
    Ok(Sse::new(greeting.chain(wanted).map(Ok::<_, Infallible>))
        .keep_alive(KeepAlive::new().interval(KEEP_ALIVE_INTERVAL)))
}
