//! Collects the engine's events in the background.

use media_proxy::client::EngineClient;
use media_proxy::probe::Task;
use serde_json::Value;
use tokio::sync::watch;

use super::eventually;

pub struct Events {
    seen: watch::Receiver<Vec<Value>>,
    _task: Task,
}

impl Events {
    pub async fn collect(engine: &EngineClient) -> Self {
        let mut stream = engine.events(None, None).await.unwrap();
        let (collected, seen) = watch::channel(Vec::new());
        let task = Task::spawn(async move {
            while let Some(event) = stream.next().await {
                collected.send_modify(|events| events.push(event));
            }
        });
        Self { seen, _task: task }
    }

    pub fn all(&self) -> Vec<Value> {
        self.seen.borrow().clone()
    }

    /// The events so far of one `type` and one `session_id`.
    pub fn of(&self, kind: &str, session_id: &str) -> Vec<Value> {
        let mut events = self.all();
        events.retain(|event| event["type"] == kind && event["session_id"] == session_id);
        events
    }

    /// The first event, past or future, of one `type` and one `session_id`.
    pub async fn wait(&self, kind: &str, session_id: &str) -> Value {
        let wanted = |event: &Value| event["type"] == kind && event["session_id"] == session_id;
        self.wait_for(&format!("{kind} of {session_id}"), wanted)
            .await
    }

    /// The first event, past or future, that is `wanted`.
    pub async fn wait_for(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(async || {
            let events = self.all();
            let found = events.iter().find(|event| wanted(event)).cloned();
            found.ok_or_else(|| format!("no {what} among {}", Value::from(events)))
        })
        .await
    }
}
