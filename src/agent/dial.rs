//! Opens an agent's WebSocket.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, RootCertStore};
use socket2::SockRef;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Error as WsError;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::handshake::client::Request;
use tokio_tungstenite::tungstenite::http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{Connector, client_async_tls_with_config};
use tracing::Instrument;
use url::Url;

use super::AgentSpec;
use super::dialect::Protocol;
use super::port::{self, AgentPort};
use super::read_buffer::READ_BUFFER_BYTES;
use super::runtime::RUNTIME;
use super::socket::{self, Socket};

const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
/// A full queue at the highest rate fits in one message.
const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// More than one frame's messages, so that they leave in one write.
const WRITE_BUFFER_BYTES: usize = 8192;
/// Seconds of audio. Left alone, the kernel would hold minutes for an agent that stops reading.
const KERNEL_SEND_BUFFER_BYTES: usize = 128 << 10;

/// Why an agent could not be attached. No message holds a header's value or a URL's secrets.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The description is wrong. The message starts with the field's name.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unreachable(String),
}

/// Dials an agent and starts its socket task. The agent is sent nothing until the port is used.
pub async fn connect(spec: &AgentSpec, session_id: &str) -> Result<AgentPort, ConnectError> {
    let (input_rate, output_rate) = spec.rates().map_err(ConnectError::Invalid)?;
    let url = parse_url(&spec.url).map_err(ConnectError::Invalid)?;
    let request = handshake(&url, spec).map_err(ConnectError::Invalid)?;
    let origin = spec.origin();
    let socket = tokio::time::timeout(DIAL_TIMEOUT, open(&url, request))
        .await
        .unwrap_or_else(|_| Err(format!("no answer within {} s", DIAL_TIMEOUT.as_secs())))
        .map_err(|cause| {
            ConnectError::Unreachable(format!("could not reach the agent at {origin}: {cause}"))
        })?;

    let (port, line) = port::pair(input_rate, output_rate);
    let protocol = Protocol::new(spec, session_id);
    let span = tracing::info_span!(parent: None, "agent", session_id, origin);
    RUNTIME.spawn(socket::run(socket, protocol, line).instrument(span));
    Ok(port)
}

fn parse_url(url: &str) -> Result<Url, String> {
    let url = Url::parse(url).map_err(|cause| format!("url: {cause}"))?;
    if !matches!(url.scheme(), "ws" | "wss") {
        return Err("url: must start with ws:// or wss://".into());
    }
    Ok(url)
}

fn handshake(url: &Url, spec: &AgentSpec) -> Result<Request, String> {
    let request = url.as_str().into_client_request();
    let mut request =
        request.map_err(|_| "url: too long, or has characters that need percent-encoding")?;
    let own_headers = request.headers().clone();
    let credentials = basic_credentials(url);
    let credentials = credentials
        .iter()
        .map(|value| (AUTHORIZATION.as_str(), value));
    for (name, value) in credentials.chain(
        spec.headers
            .iter()
            .map(|(name, value)| (name.as_str(), value)),
    ) {
        let name = HeaderName::try_from(name)
            .map_err(|_| "headers: a name is not a valid HTTP header name")?;
        if own_headers.contains_key(&name) && name != "host" {
            return Err(format!(
                "headers.{name}: the WebSocket handshake sets this itself"
            ));
        }
        let value = HeaderValue::try_from(value)
            .ok()
            .filter(|value| value.to_str().is_ok());
        let mut value =
            value.ok_or_else(|| format!("headers.{name}: the value must be printable ASCII"))?;
        value.set_sensitive(true);
        request
            .headers_mut()
            .try_insert(name, value)
            .map_err(|_| "headers: too many")?;
    }
    Ok(request)
}

/// The `Authorization` value that a URL's `user:password@` stands for.
fn basic_credentials(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let encoded = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    // The form decoder undoes percent-encoding, once its own two special characters are hidden.
    let encoded = encoded.replace('+', "%2B").replace('&', "%26");
    let (credentials, _) = url::form_urlencoded::parse(encoded.as_bytes()).next()?;
    Some(format!(
        "Basic {}",
        BASE64_STANDARD.encode(credentials.as_bytes())
    ))
}

async fn open(url: &Url, request: Request) -> Result<Socket, String> {
    let connector = if url.scheme() == "wss" {
        let config = tokio::task::spawn_blocking(|| TLS_CONFIG.clone()).await;
        Connector::Rustls(config.map_err(|cause| cause.to_string())?)
    } else {
        Connector::Plain
    };
    let stream = open_tcp(url).await.map_err(|cause| cause.to_string())?;
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .write_buffer_size(WRITE_BUFFER_BYTES)
        .max_message_size(Some(MAX_MESSAGE_BYTES))
        .max_frame_size(Some(MAX_MESSAGE_BYTES));
    match client_async_tls_with_config(request, stream, Some(config), Some(connector)).await {
        Ok((socket, _response)) => Ok(socket),
        Err(WsError::Http(response)) => Err(format!("it answered HTTP {}", response.status())),
        Err(WsError::Io(cause)) => Err(cause.to_string()),
        Err(cause) => Err(cause.to_string()),
    }
}

async fn open_tcp(url: &Url) -> std::io::Result<TcpStream> {
    let (host, port) = (
        url.host_str().unwrap_or_default(),
        url.port_or_known_default().unwrap_or_default(),
    );
    let stream = TcpStream::connect(format!("{host}:{port}")).await?;
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_send_buffer_size(KERNEL_SEND_BUFFER_BYTES)?;
    let _watched_by_the_agent_threads = RUNTIME.enter();
    TcpStream::from_std(stream.into_std()?)
}

/// Trusts the system's authorities, or those in `SSL_CERT_FILE`. Reading them takes milliseconds.
static TLS_CONFIG: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| {
    crate::tls::install_crypto_provider();
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        tracing::warn!(%error, "could not read trusted certificates");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    let provider = CryptoProvider::get_default().expect("installed above");
    let config = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .expect("the provider supports the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    Arc::new(config)
});
