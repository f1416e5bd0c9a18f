//! The warm transfer: one [`Consult`] for each attempt, found by either of its session ids.

mod attempt;
mod notice;
mod start;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::http::StatusCode;
use serde_json::json;
use tokio::sync::OwnedMutexGuard;

pub use self::attempt::{Consult, EndRequest, Role};
pub use self::start::StartRequest;
use super::config::Config;
use super::engine::Engine;
use super::refusal::Refusal;
use super::sip::Trunk;

/// How long an outcome can still be read.
const OUTCOME_LIFETIME: Duration = Duration::from_secs(600);

/// Requests and events take turns on a consult, each with its engine calls.
type Shared = Arc<tokio::sync::Mutex<Consult>>;

pub struct Consults {
    config: Arc<Config>,
    engine: Engine,
    trunk: Arc<Trunk>,
    /// A caller's id leads to their latest attempt. A specialist's id leads to its own attempt
    /// for good, so that a late request from one dialer cannot touch the next.
    by_session_id: Mutex<HashMap<String, Shared>>,
    /// Callers whose `start` is under way.
    starting: Mutex<HashSet<String>>,
}

impl Consults {
    pub fn new(config: Arc<Config>, engine: Engine, trunk: Arc<Trunk>) -> Self {
        Self {
            config,
            engine,
            trunk,
            by_session_id: Mutex::default(),
            starting: Mutex::default(),
        }
    }

    pub async fn find(&self, session_id: &str) -> Result<OwnedMutexGuard<Consult>, Refusal> {
        let consult = lock(&self.by_session_id).get(session_id).cloned();
        let consult = consult.ok_or_else(|| {
            let detail = "This call has no consult. Start one first.";
            Refusal::new(StatusCode::NOT_FOUND, "no_consult", detail)
        })?;
        Ok(consult.lock_owned().await)
    }

    /// Gives every waiting caller back to their agent.
    pub async fn cancel_all(&self) {
        let consults: Vec<_> = lock(&self.by_session_id).values().cloned().collect();
        let cancellations = consults.iter().map(|consult| async {
            let evidence = json!({"code": "cancelled", "reason": "controller_shutdown"});
            consult.lock().await.abandon(evidence).await;
        });
        futures_util::future::join_all(cancellations).await;
    }

    fn forget(&self, consult: &Shared, session_ids: [String; 2]) {
        let mut known = lock(&self.by_session_id);
        for id in session_ids {
            if known
                .get(&id)
                .is_some_and(|latest| Arc::ptr_eq(latest, consult))
            {
                known.remove(&id);
            }
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}
