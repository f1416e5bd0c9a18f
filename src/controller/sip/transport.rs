//! The sockets toward the trunk, and the gate that keeps everyone else out.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use futures_util::FutureExt;
use rsipstack::EndpointBuilder;
use rsipstack::sip::{Host, Transport};
use rsipstack::transaction::TransactionReceiver;
use rsipstack::transaction::endpoint::{EndpointInnerRef, EndpointOption};
use rsipstack::transport::stream::StreamConnection;
use rsipstack::transport::udp::UdpConnection;
use rsipstack::transport::{
    SipAddr, SipConnection, TcpListenerConnection, TlsListenerConnection, TransportLayer,
};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::dns::SteadyResolver;
use crate::controller::config::{Config, ConsultTimeout, SipConfig, SipTransport};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than NATs take to forget a quiet connection.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(30);
/// Scanners knock all day on a public SIP port.
const STRANGER_LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct Connection {
    pub endpoint: EndpointInnerRef,
    pub transport: Transport,
    /// The address that we tell the trunk.
    pub address: SocketAddr,
    peer: Arc<Peer>,
}

impl Connection {
    pub async fn open(config: Arc<Config>) -> anyhow::Result<(Self, TransactionReceiver)> {
        let sip = &config.sip;
        let peer = Arc::new(Peer {
            config: config.clone(),
            state: Mutex::default(),
        });
        peer.resolve().await;
        tokio::spawn(peer.clone().keep_up());

        let resolver = SteadyResolver {
            own_ip: sip.listen.ip(),
        };
        let layer =
            TransportLayer::new_with_domain_resolver(CancellationToken::new(), Box::new(resolver));
        let gate = peer.clone();
        layer.set_whitelist(move |ip| std::future::ready(gate.admits(ip)));
        layer.set_tls_config(sip.tls.clone());
        // A call is silent on its SIP connection for hours, and its BYE must still get through.
        layer.set_stream_idle_timeout(Duration::ZERO);
        let (listener, address) = listen(sip, &layer).await.with_context(|| {
            format!("`sip.listen`: cannot use {}; choose a free port on one of this machine's addresses", sip.listen)
        })?;
        let transport = listener.transport();
        if transport == Transport::Udp {
            layer.add_transport(listener.clone());
        }
        let endpoint = EndpointBuilder::new()
            .with_user_agent(concat!("media-proxy/", env!("CARGO_PKG_VERSION")))
            .with_transport_layer(layer)
            .with_option(EndpointOption {
                // The consult's deadline ends a long ring. This timer would too, but with no CANCEL.
                timerc: Duration::from_secs(2 * u64::from(ConsultTimeout::MAX_SECONDS)),
                callid_suffix: Some("media-proxy".into()),
                ..EndpointOption::default()
            })
            .build();
        let requests = endpoint.incoming_transactions()?;
        let inner = endpoint.inner.clone();
        // The first poll starts the listeners that the layer knows, and only logs their errors. A
        // stream listener is running already, so it is added afterwards, for its address alone.
        let mut serving = Box::pin(async move { endpoint.serve().await });
        (&mut serving).now_or_never();
        tokio::spawn(serving);
        if transport != Transport::Udp {
            inner.transport_layer.add_transport(listener);
        }
        Ok((
            Self {
                endpoint: inner,
                transport,
                address,
                peer,
            },
            requests,
        ))
    }

    /// Finds the trunk and connects. Left to the INVITE, a failure would take 32 s and name no cause.
    pub async fn reach_trunk(&self) -> anyhow::Result<Route> {
        let mut trunk = SipAddr::new(self.transport, self.peer.config.sip.trunk.0.clone());
        let default_port = if self.transport == Transport::Tls {
            5061
        } else {
            5060
        };
        trunk.addr.port.get_or_insert(default_port.into());
        let lookup = self.endpoint.transport_layer.lookup(&trunk, None);
        let (connection, resolved) = timeout(CONNECT_TIMEOUT, lookup)
            .await
            .map_err(|_| anyhow!("no connection within {CONNECT_TIMEOUT:?}"))??;
        let ip = resolved.get_socketaddr()?.ip();
        let mut contact = self.address;
        if self.transport == Transport::Tls && self.peer.config.sip.tls.cert.is_none() {
            // Nothing listens, so the trunk must be led back to this very connection for its BYE.
            contact.set_port(connection.get_addr().get_socketaddr()?.port());
        }
        let mut state = self.peer.state();
        state.learn(ip);
        state.connection = Some(connection);
        // On a stream the name stays, since a new connection checks the certificate against it.
        let destination = if self.transport == Transport::Udp {
            resolved
        } else {
            trunk
        };
        Ok(Route {
            destination,
            contact,
        })
    }
}

/// Where an INVITE goes, and where it tells the trunk to find us.
pub struct Route {
    pub destination: SipAddr,
    pub contact: SocketAddr,
}

async fn listen(
    sip: &SipConfig,
    layer: &TransportLayer,
) -> anyhow::Result<(SipConnection, SocketAddr)> {
    // The SIP stack must be told its public address up front, so a port of 0 is settled here.
    let local = match sip.transport {
        SipTransport::Udp => std::net::UdpSocket::bind(sip.listen)?.local_addr()?,
        _ => std::net::TcpListener::bind(sip.listen)?.local_addr()?,
    };
    let public = SocketAddr::new(sip.public_ip.unwrap_or(local.ip()), local.port());
    let listener = match sip.transport {
        SipTransport::Udp => UdpConnection::create_connection(local, Some(public), None)
            .await?
            .into(),
        SipTransport::Tcp => {
            let listener = TcpListenerConnection::new(local, Some(public)).await?;
            listener.serve_listener(layer.inner.clone()).await?;
            listener.into()
        }
        SipTransport::Tls => {
            let listener = TlsListenerConnection::new(local, Some(public), sip.tls.clone()).await?;
            // With no certificate of our own, everything travels on the connection that we open.
            if sip.tls.cert.is_some() {
                listener.serve_listener(layer.inner.clone()).await?;
            }
            listener.into()
        }
    };
    Ok((listener, public))
}

/// What is known of the trunk.
struct Peer {
    config: Arc<Config>,
    state: Mutex<PeerState>,
}

#[derive(Default)]
struct PeerState {
    /// Each address of the trunk's name, and when DNS last gave it.
    addresses: HashMap<IpAddr, Instant>,
    connection: Option<SipConnection>,
    stranger_logged: Option<Instant>,
}

impl PeerState {
    /// A call may outlive the DNS record that it was placed by.
    const ADDRESS_LIFETIME: Duration = Duration::from_secs(4 * 3600);

    fn learn(&mut self, ip: IpAddr) {
        self.addresses
            .retain(|_, seen| seen.elapsed() < Self::ADDRESS_LIFETIME);
        self.addresses.insert(ip.to_canonical(), Instant::now());
    }
}

impl Peer {
    /// By IP address alone: a trunk's source port is not its listening port on TCP, or behind NAT.
    fn admits(&self, ip: IpAddr) -> bool {
        let ip = ip.to_canonical();
        let mut state = self.state();
        let ranges = &self.config.sip.accept_from;
        if state.addresses.contains_key(&ip) || ranges.iter().any(|range| range.0.contains(&ip)) {
            return true;
        }
        if state
            .stranger_logged
            .is_none_or(|last| last.elapsed() > STRANGER_LOG_INTERVAL)
        {
            state.stranger_logged = Some(Instant::now());
            tracing::warn!(%ip, "ignored SIP from an address that is neither `sip.trunk` nor in `sip.accept_from`");
        }
        false
    }

    async fn resolve(&self) {
        match &self.config.sip.trunk.0.host {
            Host::IpAddr(ip) => self.state().learn(*ip),
            Host::Domain(name) => match tokio::net::lookup_host((name.to_string(), 0)).await {
                Ok(found) => found.for_each(|address| self.state().learn(address.ip())),
                Err(error) => tracing::warn!(%name, %error, "cannot resolve `sip.trunk`"),
            },
        }
    }

    async fn keep_up(self: Arc<Self>) {
        // RFC 5626's keep-alive. If it fails the connection closes, and the next call opens another.
        const PING: &[u8] = b"\r\n\r\n";
        loop {
            sleep(UPKEEP_INTERVAL).await;
            self.resolve().await;
            let connection = self.state().connection.clone();
            let _closed = match connection {
                Some(SipConnection::Tcp(stream)) => stream.send_raw(PING).await,
                Some(SipConnection::Tls(stream)) => stream.send_raw(PING).await,
                _ => Ok(()),
            };
        }
    }

    fn state(&self) -> MutexGuard<'_, PeerState> {
        self.state.lock().expect("nothing panics under this lock")
    }
}
