//! Keeps other web sites from driving, reading or framing the console.

use axum::extract::Request;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

const POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub async fn own_page_only(request: Request, next: Next) -> Response {
    if let Err(cause) = check(request.method(), request.headers()) {
        return (StatusCode::FORBIDDEN, cause).into_response();
    }
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, next.run(request).await).into_response()
}

fn check(method: &Method, headers: &HeaderMap) -> Result<(), &'static str> {
    // A site that rebinds its DNS name to 127.0.0.1 is its own origin, but still sends that name.
    let host = headers
        .get(HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok())
        .filter(|host| matches!(host.host(), "127.0.0.1" | "localhost"))
        .ok_or("open the console as 127.0.0.1 or localhost")?;
    // Browsers send an origin with everything but a plain GET, and no GET here changes anything.
    let allowed = match headers.get(ORIGIN) {
        Some(origin) => *origin == format!("http://{host}"),
        None => method == Method::GET,
    };
    allowed
        .then_some(())
        .ok_or("only the console's own page may do this")
}
