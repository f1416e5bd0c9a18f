//! The control plane: HTTP routes, events, callbacks and admission, on tokio.

mod admission;
mod back_off;
mod callbacks;
mod config;
mod events;
mod memory;
mod metrics;
mod problem;
mod request;
mod routes;
mod signing;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use axum::serve::ListenerExt;
pub use config::Config;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::bearer::BearerKey;
use crate::leg::{DtlsIdentity, Epoch};
use crate::storage::assets::AssetStore;
use crate::worker::{RtpPorts, SharedPort, Workers};

/// How long open HTTP connections and agent sockets get to close, once every call has ended.
const CLOSING_TIME: Duration = Duration::from_secs(2);
const AGENT_GOODBYE_TIME: Duration = Duration::from_millis(100);
const TIDY_INTERVAL: Duration = Duration::from_secs(10);
const DRAIN_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// What every route can reach.
struct App {
    config: Config,
    api_key: BearerKey,
    epoch: Epoch,
    workers: Arc<Workers>,
    shared_port: Arc<SharedPort>,
    webrtc_address: SocketAddr,
    rtp_ports: RtpPorts,
    identity: DtlsIdentity,
    assets: AssetStore,
    admission: admission::Admission,
    events: events::EventLog,
    callbacks: Option<Arc<callbacks::Callbacks>>,
    counters: metrics::Counters,
    stopping: CancellationToken,
}

/// A running engine.
pub struct Server {
    app: Arc<App>,
    address: SocketAddr,
    http: JoinHandle<std::io::Result<()>>,
    publisher: JoinHandle<()>,
    calls_have_ended: CancellationToken,
}

impl Server {
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        crate::tls::install_crypto_provider();
        config.check()?;
        let api_key = BearerKey::new(&config.read_api_key()?);
        let callbacks = callbacks::Callbacks::from_config(&config)?;
        raise_descriptor_limit();
        crate::agent::start_threads();

        let listener = TcpListener::bind(config.listen)
            .await
            .with_context(|| format!("--listen: cannot bind {}", config.listen))?;
        let webrtc_bind = SocketAddr::new(config.media_ip, config.webrtc_port);
        let shared_port = SharedPort::bind(webrtc_bind)
            .with_context(|| format!("--media-ip and --webrtc-port: cannot bind {webrtc_bind}"))?;
        let epoch = Epoch {
            instant: Instant::now(),
            since_unix_epoch: SystemTime::UNIX_EPOCH.elapsed()?,
        };
        let (event_sender, event_receiver) = tokio::sync::mpsc::unbounded_channel();
        let rtp_ports = RtpPorts::new(config.media_ip, config.rtp_ports);
        let app = Arc::new(App {
            api_key,
            epoch,
            workers: Arc::new(Workers::start(
                config.worker_count(),
                epoch.instant,
                &shared_port,
                &event_sender,
            )?),
            webrtc_address: SocketAddr::new(config.advertised_ip(), shared_port.port()?),
            shared_port,
            identity: DtlsIdentity::generate().context("cannot make the DTLS certificate")?,
            assets: AssetStore::new(config.asset_dir.clone()),
            admission: admission::Admission::new(config.max_sessions.unwrap_or(rtp_ports.pairs())),
            rtp_ports,
            events: events::EventLog::new(epoch),
            callbacks,
            counters: metrics::Counters::default(),
            stopping: CancellationToken::new(),
            config,
        });

        let address = listener.local_addr()?;
        let listener = listener.tap_io(|stream| {
            let _only_slower = stream.set_nodelay(true);
        });
        let serving = axum::serve(listener, routes::router(app.clone()))
            .with_graceful_shutdown(app.stopping.clone().cancelled_owned());
        let calls_have_ended = CancellationToken::new();
        let publisher = tokio::spawn(publish_events(
            app.clone(),
            event_receiver,
            calls_have_ended.clone(),
        ));
        let watched = app.clone();
        tokio::spawn(async move {
            let App {
                admission,
                workers,
                stopping,
                ..
            } = &*watched;
            let watching = async {
                tokio::join!(
                    admission.watch_load(workers),
                    memory::return_when_quiet(workers)
                )
            };
            stopping.run_until_cancelled(watching).await
        });
        Ok(Self {
            app,
            address,
            http: tokio::spawn(serving.into_future()),
            publisher,
            calls_have_ended,
        })
    }

    /// The base URL of the control API.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Refuses new callers, and waits for the running calls to end.
    pub async fn drain(&self) {
        self.app.admission.drain();
        while self.app.workers.sessions() > 0 {
            tokio::time::sleep(DRAIN_POLL_INTERVAL).await;
        }
    }

    /// Ends every call with `shutdown`, then finishes the events, callbacks and recordings.
    pub async fn shutdown(self) {
        let Self {
            app,
            http,
            publisher,
            calls_have_ended,
            ..
        } = self;
        app.admission.close();
        let _already_reported = app
            .workers
            .on_each(|engine, now| engine.shut_down(now))
            .await;
        calls_have_ended.cancel();
        let _ = publisher.await;
        if let Some(callbacks) = &app.callbacks {
            callbacks.flush().await;
        }
        let _ = tokio::task::spawn_blocking(crate::storage::recording::wait_for_all).await;
        app.stopping.cancel();
        let _ = tokio::join!(
            tokio::time::timeout(CLOSING_TIME, http),
            tokio::time::sleep(AGENT_GOODBYE_TIME)
        );
    }
}

/// `media-proxy serve`: the first signal drains, and a second one ends the calls.
pub async fn run(config: Config) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let mut stop_signal = async || {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    let drain_timeout = config.drain_timeout;
    let server = Server::start(config).await?;
    println!("listening on {}", server.url());
    info!(url = server.url(), webrtc = %server.app.webrtc_address, workers = server.app.config.worker_count(), "started");

    stop_signal().await;
    info!(
        sessions = server.app.workers.sessions(),
        "draining; signal again to end the calls now"
    );
    tokio::select! { _ = tokio::time::timeout(drain_timeout, server.drain()) => {}, () = stop_signal() => {} }
    server.shutdown().await;
    info!("stopped");
    Ok(())
}

/// Passes each of the engine's events to the log, the metrics, the stream and the callbacks.
async fn publish_events(
    app: Arc<App>,
    mut events: tokio::sync::mpsc::UnboundedReceiver<crate::engine::Event>,
    calls_have_ended: CancellationToken,
) {
    loop {
        let event = tokio::select! {
            biased;
            Some(event) = events.recv() => event,
            () = calls_have_ended.cancelled() => return,
            () = tokio::time::sleep(TIDY_INTERVAL) => {
                app.events.forget_old();
                continue;
            }
        };
        events::log(&event);
        app.counters.count_event(&event);
        let published = app.events.publish(event);
        app.callbacks
            .iter()
            .for_each(|callbacks| callbacks.enqueue(&published));
    }
}

/// An RTP session with an agent holds three descriptors, and the usual soft limit is 1024.
fn raise_descriptor_limit() {
    let _stays_as_it_was = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
}
