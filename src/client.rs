//! A client for the engine's HTTP API and its event stream.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the engine waits for an agent's socket, so that its own error arrives first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Three missed keep-alives: the engine is frozen or the path to it is gone.
const STREAM_SILENCE_LIMIT: Duration = Duration::from_secs(15);

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The engine answered with a problem document.
    #[error("the engine refused the request ({status} {code}): {detail}")]
    Refused {
        status: u16,
        code: String,
        detail: String,
    },
    /// No usable answer came.
    #[error("the engine did not answer: {0}")]
    Unreachable(String),
}

impl ClientError {
    /// The HTTP status of a refusal.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            Self::Unreachable(_) => None,
        }
    }

    /// The stable `code` of a refusal, such as `session_not_found`.
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Refused { code, .. } => Some(code),
            Self::Unreachable(_) => None,
        }
    }
}

impl From<reqwest::Error> for ClientError {
    fn from(error: reqwest::Error) -> Self {
        // The cause ("connection refused") is at the far end of the chain.
        Self::Unreachable(format!("{:#}", anyhow::Error::from(error)))
    }
}

/// Talks to one engine. Clones share a connection pool.
#[derive(Clone)]
pub struct EngineClient {
    http: reqwest::Client,
    base_url: String,
    api_key: String,
}

impl EngineClient {
    /// `base_url` is like `http://127.0.0.1:8080`. Nothing is sent until the first request.
    pub fn new(base_url: &str, api_key: &str) -> Self {
        crate::tls::install_crypto_provider();
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        if base_url.starts_with("http://") {
            // Plain HTTP must work on a machine that has no certificate store.
            builder = builder.tls_certs_only([]);
        }
        Self {
            http: builder.build().expect("the system's certificates load"),
            base_url: base_url.trim_end_matches('/').to_owned(),
            api_key: api_key.to_owned(),
        }
    }

    /// The engine's address, without a trailing slash.
    pub fn base_url(&self) -> &str {
        &self.base_url
    }

    pub async fn get(&self, path: &str) -> Result<Value, ClientError> {
        exchange(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value, ClientError> {
        exchange(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Result<Value, ClientError> {
        exchange(self.request(Method::PUT, path).json(&body)).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Result<Value, ClientError> {
        exchange(self.request(Method::PATCH, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Result<Value, ClientError> {
        exchange(self.request(Method::DELETE, path)).await
    }

    /// Subscribes to the events of one session, or of all. No event after the return is missed.
    pub async fn events(
        &self,
        session_id: Option<&str>,
        last_event_id: Option<&str>,
    ) -> Result<EventStream, ClientError> {
        let path = match session_id {
            Some(id) => format!("/v1/events?session_id={}", percent_encode(id)),
            None => "/v1/events".to_owned(),
        };
        let mut request = self.request(Method::GET, &path);
        if let Some(id) = last_event_id {
            request = request.header("last-event-id", id);
        }
        let response = timeout(STREAM_SILENCE_LIMIT, send(request))
            .await
            .map_err(|_| ClientError::Unreachable("the event stream did not open".into()))??;
        Ok(EventStream {
            response,
            last_heard: Instant::now(),
            parser: EventParser {
                last_id: last_event_id.map(str::to_owned),
                ..EventParser::default()
            },
        })
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, format!("{}{path}", self.base_url))
            .bearer_auth(&self.api_key)
    }
}

/// `/v1/sessions/{id}`, for any id.
pub fn session_path(session_id: &str) -> String {
    format!("/v1/sessions/{}", percent_encode(session_id))
}

/// Makes any text safe as one path segment or query value.
pub fn percent_encode(text: &str) -> String {
    // Form encoding spells a space as `+`, which a path would take literally.
    url::form_urlencoded::byte_serialize(text.as_bytes())
        .collect::<String>()
        .replace('+', "%20")
}

async fn exchange(request: RequestBuilder) -> Result<Value, ClientError> {
    let response = send(request.timeout(REQUEST_TIMEOUT)).await?;
    let body = response.bytes().await?;
    if body.is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_slice(&body)
        .map_err(|error| ClientError::Unreachable(format!("the reply is not JSON: {error}")))
}

async fn send(request: RequestBuilder) -> Result<Response, ClientError> {
    let response = request.send().await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let problem: Value = response.json().await.unwrap_or_default();
    Err(ClientError::Refused {
        status: status.as_u16(),
        code: problem["code"].as_str().unwrap_or("unknown").to_owned(),
        detail: problem["detail"]
            .as_str()
            .map_or_else(|| status.to_string(), str::to_owned),
    })
}

/// An open subscription to `/v1/events`.
pub struct EventStream {
    response: Response,
    last_heard: Instant,
    parser: EventParser,
}

impl EventStream {
    /// The next event, or `None` once the stream has closed or gone silent. Safe to cancel.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(event) = self.parser.next_event() {
                return Some(event);
            }
            let deadline = self.last_heard + STREAM_SILENCE_LIMIT;
            let Ok(Ok(Some(chunk))) = timeout_at(deadline, self.response.chunk()).await else {
                return None;
            };
            self.last_heard = Instant::now();
            self.parser.unread.extend_from_slice(&chunk);
        }
    }

    /// The id of the last event returned: pass it to [`EngineClient::events`] to resume.
    pub fn last_id(&self) -> Option<&str> {
        self.parser.last_id.as_deref()
    }
}

#[derive(Default)]
struct EventParser {
    unread: bytes::BytesMut,
    data: String,
    pending_id: Option<String>,
    last_id: Option<String>,
}

impl EventParser {
    fn next_event(&mut self) -> Option<Value> {
        while let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
            let line = self.unread.split_to(end + 1);
            let line = String::from_utf8_lossy(&line);
            let line = line.trim_end();
            if let Some(data) = line.strip_prefix("data:") {
                self.data.push_str(data);
            } else if let Some(id) = line.strip_prefix("id:") {
                self.pending_id = Some(id.trim_start().to_owned());
            } else if line.is_empty() {
                // An id counts only once its event is whole, or a resume would skip that event.
                self.last_id = self.pending_id.take().or(self.last_id.take());
                if let Ok(event) = serde_json::from_str(&std::mem::take(&mut self.data)) {
                    return Some(event);
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn events_survive_any_split() {
        let wire =
            ": alive\n\nid: 7\ndata: {\"type\":\"é\"}\n\nid: 8\r\ndata: 2\r\n\r\nid: 9\ndata: 3";
        for size in 1..wire.len() {
            let mut parser = EventParser::default();
            let mut events = Vec::new();
            for chunk in wire.as_bytes().chunks(size) {
                parser.unread.extend_from_slice(chunk);
                events.extend(std::iter::from_fn(|| parser.next_event()));
            }
            assert_eq!(events, [json!({"type": "é"}), json!(2)]);
            assert_eq!(parser.last_id.as_deref(), Some("8"));
        }
    }

    #[test]
    fn an_id_stays_one_path_segment() {
        assert_eq!(session_path("a/b +?%"), "/v1/sessions/a%2Fb%20%2B%3F%25");
    }
}
