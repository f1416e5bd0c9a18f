//! The SIP trunk: calls out to specialists, and in from callers.

mod dial;
mod dns;
mod incoming;
mod line;
mod transport;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rsipstack::dialog::dialog_layer::DialogLayer;
use rsipstack::sip::{Header, HostWithPort, Param, Scheme, Transport, Uri};
use tokio::sync::watch;

pub use self::line::Line;
use self::transport::Connection;
use super::config::Config;
use super::engine::Engine;

/// The SIP stack sends some last words, such as the BYE for a late 200, from tasks of its own.
const LAST_WORDS_TIME: Duration = Duration::from_millis(100);

pub struct Trunk {
    config: Arc<Config>,
    engine: Engine,
    connection: Connection,
    dialogs: Arc<DialogLayer>,
    /// Turns true at shutdown. Each line holds a receiver for as long as it lives.
    closing: watch::Sender<bool>,
}

impl Trunk {
    pub async fn start(config: Arc<Config>, engine: Engine) -> anyhow::Result<Arc<Self>> {
        let (connection, requests) = Connection::open(config.clone()).await?;
        let trunk = Arc::new(Self {
            dialogs: Arc::new(DialogLayer::new(connection.endpoint.clone())),
            config,
            engine,
            connection,
            closing: watch::Sender::new(false),
        });
        tokio::spawn(trunk.clone().serve(requests));
        Ok(trunk)
    }

    /// Where the trunk reaches us.
    pub fn address(&self) -> SocketAddr {
        self.connection.address
    }

    /// Ends every call, and returns once the far ends have been told.
    pub async fn hang_up_all(&self) {
        self.closing.send_replace(true);
        self.closing.closed().await;
        tokio::time::sleep(LAST_WORDS_TIME).await;
    }

    fn contact(&self, address: SocketAddr) -> Uri {
        self.routable_uri(self.config.sip.caller_id(), address.into())
    }

    /// An address that also says which transport reaches it.
    fn routable_uri(&self, user: &str, host: HostWithPort) -> Uri {
        let mut uri = sip_uri(user, host);
        if self.connection.transport != Transport::Udp {
            uri.params.push(Param::Transport(self.connection.transport));
        }
        uri
    }
}

/// An id for the engine session of a SIP call, known before the session exists.
pub fn new_session_id() -> String {
    format!("sip-{:032x}", rand::random::<u128>())
}

fn sip_uri(user: &str, host_with_port: HostWithPort) -> Uri {
    Uri {
        scheme: Some(Scheme::Sip),
        auth: Some(user.into()),
        host_with_port,
        ..Uri::default()
    }
}

fn allow_header() -> Header {
    Header::Allow("INVITE, ACK, CANCEL, BYE, OPTIONS".into())
}

fn sdp_headers() -> Option<Vec<Header>> {
    Some(vec![
        Header::ContentType("application/sdp".into()),
        allow_header(),
    ])
}
