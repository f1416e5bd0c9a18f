//! Reading requests: the extractors, and the value types that check themselves as they are parsed.

use std::net::IpAddr;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use ipnet::IpNet;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::ToSchema;

use super::problem::{Problem, ProblemCode};
use crate::engine::SessionId;

pub const MAX_BODY_BYTES: usize = 256 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ID_BYTES: usize = 128;
const MAX_TEXT_BYTES: usize = 4096;
const MAX_METADATA_BYTES: usize = 16 * 1024;
const MAX_TIMEOUT_MS: u64 = 24 * 3600 * 1000;

/// A JSON body whose errors name the field. No body reads as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let bytes = (tokio::time::timeout(BODY_TIMEOUT, Bytes::from_request(request, state)).await)
            .map_err(|_| Problem::invalid("body", "it did not arrive in time"))?
            .map_err(|rejection| match rejection.status() {
                StatusCode::PAYLOAD_TOO_LARGE => ProblemCode::TooLarge
                    .because(format_args!("the body is over {MAX_BODY_BYTES} bytes")),
                _ => Problem::invalid("body", rejection.body_text()),
            })?;
        let json: &[u8] = if bytes.is_empty() { b"{}" } else { &bytes };
        // Serde would also fill a struct from an array, by position.
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(Problem::invalid("body", "it must be a JSON object"));
        }
        let mut parser = serde_json::Deserializer::from_slice(json);
        let value = serde_path_to_error::deserialize(&mut parser).map_err(|error| {
            let path = error.path().to_string();
            Problem::invalid(
                if matches!(path.as_str(), "." | "?") {
                    "body"
                } else {
                    &path
                },
                error.inner(),
            )
        })?;
        parser
            .end()
            .map_err(|error| Problem::invalid("body", error))?;
        Ok(Self(value))
    }
}

/// The `{id}` in a route.
pub struct IdInPath(pub String);

impl<S: Send + Sync> FromRequestParts<S> for IdInPath {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Path(id) = Path::from_request_parts(parts, state)
            .await
            .map_err(|error| Problem::invalid("id", error.body_text()))?;
        Ok(Self(id))
    }
}

/// 1 to 128 bytes of printable text.
#[derive(Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String)]
pub struct Id(pub SessionId);

impl TryFrom<String> for Id {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        // A client would resolve the dots away before a URL reached us.
        if id.is_empty()
            || id.len() > MAX_ID_BYTES
            || id.chars().any(char::is_control)
            || id == "."
            || id == ".."
        {
            return Err(format!(
                "an id is 1 to {MAX_ID_BYTES} bytes of printable text, and not \".\" or \"..\""
            ));
        }
        Ok(Self(id.into()))
    }
}

/// At most 4096 bytes.
#[derive(Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct Text(pub String);

impl TryFrom<String> for Text {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        (text.len() <= MAX_TEXT_BYTES)
            .then_some(Self(text))
            .ok_or_else(|| format!("it is over {MAX_TEXT_BYTES} bytes"))
    }
}

/// Any JSON, up to 16 KiB. It is echoed in the session's events.
#[derive(Default, Deserialize, ToSchema)]
#[serde(try_from = "Value")]
pub struct Metadata(pub Value);

impl TryFrom<Value> for Metadata {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let fits = value.to_string().len() <= MAX_METADATA_BYTES;
        fits.then_some(Self(value))
            .ok_or_else(|| format!("it is over {MAX_METADATA_BYTES} bytes as JSON"))
    }
}

/// Milliseconds, from 1 to a day.
#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(try_from = "u64")]
#[schema(value_type = u64)]
pub struct TimeoutMs(pub Duration);

impl TryFrom<u64> for TimeoutMs {
    type Error = String;

    fn try_from(ms: u64) -> Result<Self, String> {
        let is_in_range = (1..=MAX_TIMEOUT_MS).contains(&ms);
        is_in_range
            .then(|| Self(Duration::from_millis(ms)))
            .ok_or_else(|| format!("{ms} is outside 1 to {MAX_TIMEOUT_MS}"))
    }
}

/// An IP address or a CIDR block.
#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String)]
pub struct Network(pub IpNet);

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let network = text
            .parse()
            .ok()
            .or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
        network
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not an IP address or a CIDR block"))
    }
}

/// Declares a request body that refuses unknown fields and ends with a shared set of them.
///
/// `#[serde(flatten)]` would do the same, but its errors do not say which field is wrong.
macro_rules! request_body {
    ($name:ident + session_fields { $($own:tt)* }) => {
        request_body!($name {
            /// Minted if absent.
            session_id: Option<$crate::server::request::Id>,
            agent: Option<$crate::agent::AgentSpec>,
            /// An asset that loops under the caller's audio in `off` and `hold`.
            ambience: Option<String>,
            /// An asset that replaces the hold tone.
            hold_audio: Option<String>,
            idle_timeout_ms: Option<$crate::server::request::TimeoutMs>,
            metadata: Option<$crate::server::request::Metadata>,
            $($own)*
        });

        impl $name {
            fn take_session_fields(&mut self) -> SessionFields {
                SessionFields {
                    id: self.session_id.take().map(|id| id.0),
                    agent: self.agent.take(),
                    ambience: self.ambience.take(),
                    hold_audio: self.hold_audio.take(),
                    idle_timeout: self.idle_timeout_ms.map(|timeout| timeout.0),
                    metadata: self.metadata.take().unwrap_or_default().0,
                }
            }
        }
    };
    ($name:ident + evidence { $($own:tt)* }) => {
        request_body!($name {
            sip_status_code: Option<u16>,
            sip_status: Option<$crate::server::request::Text>,
            disconnect_reason: Option<$crate::server::request::Text>,
            call_status: Option<$crate::server::request::Text>,
            reason: Option<$crate::server::request::Text>,
            $($own)*
        });

        impl $name {
            fn take_evidence(&mut self) -> $crate::engine::Evidence {
                $crate::engine::Evidence {
                    sip_status_code: self.sip_status_code,
                    sip_status: self.sip_status.take().map(|text| text.0),
                    disconnect_reason: self.disconnect_reason.take().map(|text| text.0),
                    call_status: self.call_status.take().map(|text| text.0),
                    reason: self.reason.take().map(|text| text.0),
                }
            }
        }
    };
    ($name:ident { $($fields:tt)* }) => {
        #[derive(serde::Deserialize, utoipa::ToSchema)]
        #[serde(deny_unknown_fields)]
        struct $name { $($fields)* }
    };
}
pub(super) use request_body;
