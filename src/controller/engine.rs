//! The engine as the controller sees it: requests, and one event stream shared out by session.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use crate::client::{ClientError, EngineClient, EventStream, session_path};

const RECONNECT_INTERVAL: Duration = Duration::from_millis(200);
/// An engine that stays out of reach for this long is taken for dead, with all its calls.
const OUTAGE_LIMIT: Duration = Duration::from_secs(3);
/// Time for a resumed stream to replay what was missed, which tells more than a 404 would.
const REPLAY_TIME: Duration = Duration::from_millis(500);

/// Inside the engine's limit on an evidence field.
const MAX_EVIDENCE_BYTES: usize = 2048;

/// However much a model or a trunk has written, the request that ends their call must be accepted.
pub fn as_evidence(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_EVIDENCE_BYTES)]
}

/// What happened to a watched session.
#[derive(Clone)]
pub enum Signal {
    ConsultEnded(Value),
    SessionEnded {
        session_id: String,
    },
    AgentLeft {
        session_id: String,
    },
    MediaStalled,
    MediaResumed,
    /// The engine died or forgot the session, and will report no end.
    Lost,
}

#[derive(Clone)]
pub struct Engine {
    pub api: EngineClient,
    watchers: Arc<Mutex<HashMap<String, Vec<mpsc::UnboundedSender<Signal>>>>>,
    connected: watch::Sender<bool>,
}

impl Engine {
    /// Fails if the engine refuses us. One that is not up yet is tried until it is.
    pub async fn connect(url: &str, api_key: &str) -> anyhow::Result<Self> {
        let api = EngineClient::new(url, api_key);
        let stream = match api.events(None, None).await {
            Ok(stream) => Some(stream),
            Err(error) if matches!(error.status(), Some(401 | 404)) => {
                anyhow::bail!("{error}; check `engine` and MEDIA_PROXY_API_KEY")
            }
            Err(error) => {
                tracing::warn!(%error, "waiting for the engine; start it with `media-proxy serve`");
                None
            }
        };
        let connected = watch::Sender::new(stream.is_some());
        let engine = Self {
            api,
            watchers: Arc::default(),
            connected,
        };
        tokio::spawn(engine.clone().follow_events(stream));
        Ok(engine)
    }

    pub fn is_connected(&self) -> bool {
        *self.connected.borrow()
    }

    /// Call it before creating the sessions, so that none of their events is missed.
    pub async fn watch(&self, session_ids: &[&str]) -> Result<Watch, ClientError> {
        let mut connected = self.connected.subscribe();
        if timeout(OUTAGE_LIMIT, connected.wait_for(|up| *up))
            .await
            .is_err()
        {
            return Err(ClientError::Unreachable("its event stream is down".into()));
        }
        let (sender, signals) = mpsc::unbounded_channel();
        let session_ids: Vec<_> = session_ids.iter().map(|id| id.to_string()).collect();
        for id in &session_ids {
            self.watchers()
                .entry(id.clone())
                .or_default()
                .push(sender.clone());
        }
        Ok(Watch {
            engine: self.clone(),
            session_ids,
            signals,
        })
    }

    pub async fn consult(&self, action: &str, body: Value) -> Result<Value, ClientError> {
        self.api
            .post(&format!("/v1/webrtc/consult/{action}"), body)
            .await
    }

    /// Gives the engine the phone's SDP, or asks it for an offer. Returns its SDP, if it has one to send.
    pub async fn negotiate(
        &self,
        session_id: &str,
        kind: &str,
        sdp: &[u8],
    ) -> Result<String, ClientError> {
        let mut body = json!({"type": kind});
        if !sdp.is_empty() {
            body["sdp"] = String::from_utf8_lossy(sdp).into();
        }
        let reply = self
            .api
            .post(&format!("{}/sdp", session_path(session_id)), body)
            .await?;
        Ok(reply["sdp"].as_str().unwrap_or_default().to_owned())
    }

    /// Lets the session's agent speak.
    pub async fn mark_answered(&self, session_id: &str) -> Result<Value, ClientError> {
        self.api
            .patch(&session_path(session_id), json!({"answered": true}))
            .await
    }

    pub async fn tell_agent(&self, session_id: &str, data: Value) -> Result<Value, ClientError> {
        let path = format!("{}/agent/message", session_path(session_id));
        self.api.post(&path, json!({"data": data})).await
    }

    /// Ends a session, unless it has ended. `evidence` goes into its consult's outcome.
    pub async fn hang_up(&self, session_id: &str, mut evidence: Value) {
        evidence["session_id"] = session_id.into();
        match self.api.post("/v1/rtp/hangup", evidence).await {
            Err(error) if error.status() != Some(404) => {
                tracing::warn!(session_id, %error, "could not hang up the session");
            }
            _ => {}
        }
    }

    async fn follow_events(self, mut stream: Option<EventStream>) {
        let mut last_id = None;
        loop {
            if let Some(mut open) = stream.take() {
                while let Some(event) = open.next().await {
                    self.share_out(event);
                }
                last_id = open.last_id().map(str::to_owned);
                tracing::warn!("lost the engine's event stream");
            }
            self.connected.send_replace(false);
            stream = timeout(OUTAGE_LIMIT, self.resubscribe(last_id.as_deref()))
                .await
                .ok();
            let watched: Vec<_> = self.watchers().keys().cloned().collect();
            if stream.is_some() {
                tracing::info!("connected to the engine");
                self.connected.send_replace(true);
                tokio::spawn(self.clone().report_forgotten(watched));
            } else {
                watched.iter().for_each(|id| self.signal(id, Signal::Lost));
            }
        }
    }

    async fn resubscribe(&self, last_id: Option<&str>) -> EventStream {
        loop {
            sleep(RECONNECT_INTERVAL).await;
            if let Ok(stream) = self.api.events(None, last_id).await {
                return stream;
            }
        }
    }

    /// The engine that answers now may be a new process, which never knew these sessions.
    async fn report_forgotten(self, session_ids: Vec<String>) {
        sleep(REPLAY_TIME).await;
        for id in session_ids {
            let status = self.api.get(&session_path(&id)).await;
            if status.is_err_and(|error| error.status() == Some(404)) {
                self.signal(&id, Signal::Lost);
            }
        }
    }

    fn share_out(&self, event: Value) {
        let session_id = event["session_id"].as_str().unwrap_or_default().to_owned();
        let signal = match event["type"].as_str().unwrap_or_default() {
            "consult_end" => Signal::ConsultEnded(event),
            "session_end" => Signal::SessionEnded {
                session_id: session_id.clone(),
            },
            "agent_left" => Signal::AgentLeft {
                session_id: session_id.clone(),
            },
            "media_stalled" => Signal::MediaStalled,
            "media_resumed" => Signal::MediaResumed,
            _ => return,
        };
        self.signal(&session_id, signal);
    }

    fn signal(&self, session_id: &str, signal: Signal) {
        for watcher in self.watchers().get(session_id).into_iter().flatten() {
            let _closing = watcher.send(signal.clone());
        }
    }

    fn watchers(&self) -> MutexGuard<'_, HashMap<String, Vec<mpsc::UnboundedSender<Signal>>>> {
        self.watchers
            .lock()
            .expect("nothing panics under this lock")
    }
}

/// The signals of some sessions, until it is dropped.
pub struct Watch {
    engine: Engine,
    session_ids: Vec<String>,
    signals: mpsc::UnboundedReceiver<Signal>,
}

impl Watch {
    pub async fn next(&mut self) -> Signal {
        self.signals.recv().await.unwrap_or(Signal::Lost)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.signals.close();
        let mut watchers = self.engine.watchers();
        for id in &self.session_ids {
            if let Some(senders) = watchers.get_mut(id) {
                senders.retain(|sender| !sender.is_closed());
                if senders.is_empty() {
                    watchers.remove(id);
                }
            }
        }
    }
}
