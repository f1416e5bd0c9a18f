//! The HTTP API. Each route's attributes also make its entry in `/openapi.json`.

mod agents;
mod consult;
mod create;
mod events;
mod health;
mod recording;
mod sessions;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{Method, Uri, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;

use super::App;
use super::problem::{Problem, ProblemCode};
use super::request::MAX_BODY_BYTES;

type AppState = State<Arc<App>>;
type Routes = OpenApiRouter<Arc<App>>;

#[derive(OpenApi)]
#[openapi(components(schemas(Problem)))]
struct Api;

/// The reply of a route that has nothing to say but "done".
#[derive(serde::Serialize, utoipa::ToSchema)]
struct Done {
    session_id: String,
}

impl Done {
    fn with(session_id: impl Into<String>) -> axum::Json<Self> {
        axum::Json(Self {
            session_id: session_id.into(),
        })
    }
}

pub fn router(app: Arc<App>) -> Router {
    let groups = [
        create::routes(),
        consult::routes(),
        sessions::routes(),
        agents::routes(),
        recording::routes(),
        events::routes(),
        health::routes(),
    ];
    let (router, api) = groups
        .into_iter()
        .fold(Routes::with_openapi(Api::openapi()), Routes::merge)
        .split_for_parts();
    let description = axum::body::Bytes::from(describe(api));
    router
        .route(
            "/openapi.json",
            get(async move || ([(header::CONTENT_TYPE, "application/json")], description)),
        )
        .fallback(async |uri: Uri| {
            ProblemCode::RouteNotFound.because(format_args!(
                "there is no route {}; see /openapi.json",
                uri.path()
            ))
        })
        .method_not_allowed_fallback(async |method: Method| {
            ProblemCode::MethodNotAllowed.because(format_args!("this route takes no {method}"))
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn_with_state(app.clone(), guard))
        .with_state(app)
}

fn needs_key(path: &str) -> bool {
    path.starts_with("/v1")
}

/// Checks the key before any body is read, and counts refusals.
async fn guard(State(app): AppState, request: Request, next: Next) -> Response {
    let response = if !needs_key(request.uri().path()) || app.api_key.admits(request.headers()) {
        next.run(request).await
    } else {
        ProblemCode::Unauthorized
            .because("send the API key as \"Authorization: Bearer <key>\"")
            .into_response()
    };
    if let Some(&code) = response.extensions().get::<ProblemCode>() {
        app.counters.count_refusal(code);
    }
    response
}

/// Adds what all `/v1` routes share: the key, and problem documents.
fn describe(mut api: utoipa::openapi::OpenApi) -> String {
    api.components.get_or_insert_default().add_security_scheme(
        "api_key",
        SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)),
    );
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let refusal = ResponseBuilder::new()
        .description("Refused; nothing changed")
        .content("application/problem+json", problem)
        .build();
    for (_, item) in api
        .paths
        .paths
        .iter_mut()
        .filter(|(path, _)| needs_key(path))
    {
        for operation in [
            &mut item.get,
            &mut item.post,
            &mut item.put,
            &mut item.patch,
            &mut item.delete,
        ]
        .into_iter()
        .flatten()
        {
            operation.security = Some(vec![SecurityRequirement::new("api_key", [""; 0])]);
            operation
                .responses
                .responses
                .insert("default".into(), refusal.clone().into());
        }
    }
    api.to_json().expect("the description has only string keys")
}
