//! Posts the two end events to the controller: signed, in order for each call, and retried.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::ensure;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::warn;
use url::Url;

use super::Config;
use super::back_off::{BackOff, FIRST_WAIT};
use super::events::Published;
use super::signing::WebhookSigner;
use crate::engine::SessionId;

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);
const CONCURRENT_ATTEMPTS: usize = 64;

/// About 60,000 callbacks. Past it new ones are dropped; they are still in the event stream.
const MAX_PENDING_BYTES: usize = 64 << 20;

#[derive(Default)]
struct Pending {
    /// Each call in here has one task, which delivers its queue from the front.
    by_call: HashMap<SessionId, VecDeque<Arc<Published>>>,
    bytes: usize,
}

pub struct Callbacks {
    base_url: Url,
    signer: WebhookSigner,
    client: reqwest::Client,
    attempts: Semaphore,
    pending: Mutex<Pending>,
    flushing: CancellationToken,
    dropped: AtomicU64,
}

impl Callbacks {
    pub fn from_config(config: &Config) -> anyhow::Result<Option<Arc<Self>>> {
        let Some(base_url) = config.callback_url.clone() else {
            return Ok(None);
        };
        ensure!(
            matches!(base_url.scheme(), "http" | "https"),
            "--callback-url must start with http:// or https://"
        );
        let signer =
            WebhookSigner::new(config.callback_secret.as_deref().unwrap_or_default().trim())?;
        let client = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(ATTEMPT_TIMEOUT);
        Ok(Some(Arc::new(Self {
            base_url,
            signer,
            client: client.build()?,
            attempts: Semaphore::new(CONCURRENT_ATTEMPTS),
            pending: Mutex::default(),
            flushing: CancellationToken::new(),
            dropped: AtomicU64::new(0),
        })))
    }

    pub fn enqueue(self: &Arc<Self>, event: &Arc<Published>) {
        if event.callback_route.is_none() {
            return;
        }
        let mut pending = self.pending.lock().unwrap();
        if pending.bytes + event.json.len() > MAX_PENDING_BYTES {
            return self.give_up(event, "too many callbacks are waiting");
        }
        pending.bytes += event.json.len();
        match pending.by_call.entry(event.call_id.clone()) {
            Entry::Occupied(queue) => queue.into_mut().push_back(event.clone()),
            Entry::Vacant(queue) => {
                queue.insert(VecDeque::new());
                tokio::spawn(self.clone().deliver_call(event.clone()));
            }
        }
    }

    /// How many calls have callbacks waiting, and how many callbacks were given up.
    pub fn waiting_and_dropped(&self) -> (usize, u64) {
        (
            self.pending.lock().unwrap().by_call.len(),
            self.dropped.load(Relaxed),
        )
    }

    /// Retries at once, and waits a while for everything to be delivered.
    pub async fn flush(&self) {
        self.flushing.cancel();
        let all_delivered = async {
            while self.waiting_and_dropped().0 > 0 {
                sleep(Duration::from_millis(10)).await;
            }
        };
        if timeout(FLUSH_TIMEOUT, all_delivered).await.is_err() {
            for session_id in self.pending.lock().unwrap().by_call.keys() {
                warn!(
                    session_id = &**session_id,
                    "callbacks were still undelivered at exit"
                );
            }
        }
    }

    async fn deliver_call(self: Arc<Self>, mut event: Arc<Published>) {
        loop {
            self.deliver(&event).await;
            let mut pending = self.pending.lock().unwrap();
            pending.bytes -= event.json.len();
            match pending
                .by_call
                .get_mut(&event.call_id)
                .and_then(VecDeque::pop_front)
            {
                Some(next) => event = next,
                None => return drop(pending.by_call.remove(&event.call_id)),
            }
        }
    }

    async fn deliver(&self, event: &Published) {
        let mut back_off = BackOff::since(event.at);
        let deadline = back_off.deadline();
        // Boxed, so that the many tasks that are only waiting stay small.
        while let Err(cause) = Box::pin(self.attempt(event, deadline)).await {
            let Some(wait) = back_off.next_wait(Instant::now()) else {
                return self.give_up(event, &cause);
            };
            if self
                .flushing
                .run_until_cancelled(sleep(wait))
                .await
                .is_none()
            {
                sleep(FIRST_WAIT).await;
            }
        }
    }

    async fn attempt(&self, event: &Published, deadline: Instant) -> Result<(), String> {
        // A controller that hangs holds every permit, and the queue for them must not outlive the retries.
        let _permit = (timeout_at(deadline.into(), self.attempts.acquire()).await)
            .map_err(|_| "the controller is not answering")?;
        let mut url = self.base_url.clone();
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .pop_if_empty()
            .extend(event.callback_route);
        let id = event.id.to_string();
        let unix_seconds = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        let request = (self
            .client
            .post(url)
            .header("content-type", "application/json"))
        .header(
            "webhook-signature",
            self.signer.sign(&id, unix_seconds, &event.json),
        )
        .header("webhook-id", id)
        .header("webhook-timestamp", unix_seconds)
        .body(event.json.clone());
        // The URL may hold a secret, so it is kept out of the error.
        let status = request
            .send()
            .await
            .map_err(|error| format!("{:#}", anyhow::Error::new(error.without_url())))?
            .status();
        status
            .is_success()
            .then_some(())
            .ok_or_else(|| format!("the controller answered {status}"))
    }

    fn give_up(&self, event: &Published, cause: &str) {
        self.dropped.fetch_add(1, Relaxed);
        warn!(
            session_id = &*event.call_id,
            route = event.callback_route,
            cause,
            "callback given up"
        );
    }
}
