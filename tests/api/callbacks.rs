//! The two end events, posted to a controller.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use media_proxy::probe::Task;
use nix::sys::signal::Signal;
use ring::hmac;
use serde_json::{Value, json};

use crate::rig::{SESSIONS, hang_up, open};
use crate::support::{Server, wait_until};

const SECRET: &[u8] = b"a secret of thirty-two bytes....";

#[derive(Clone, Debug)]
struct Attempt {
    /// The route, then the session.
    what: String,
    id: String,
    is_signed: bool,
    was_taken: bool,
}

struct Controller {
    server: Server,
    attempts: Arc<Mutex<Vec<Attempt>>>,
    is_up: Arc<AtomicBool>,
    _task: Task,
}

impl Controller {
    /// It starts out down, for every session but `lucky`.
    async fn start() -> Self {
        let (attempts, is_up) = (
            Arc::new(Mutex::new(Vec::new())),
            Arc::new(AtomicBool::new(false)),
        );
        let (log, switch) = (attempts.clone(), is_up.clone());
        let receive = async move |uri: Uri, headers: HeaderMap, body: String| {
            let header = |name: &str| headers[name].to_str().unwrap().to_owned();
            let signed = format!(
                "{}.{}.{body}",
                header("webhook-id"),
                header("webhook-timestamp")
            );
            let signature = hmac::sign(
                &hmac::Key::new(hmac::HMAC_SHA256, SECRET),
                signed.as_bytes(),
            );
            let event: Value = serde_json::from_str(&body).unwrap();
            let was_taken = switch.load(SeqCst) || event["session_id"] == "lucky";
            log.lock().unwrap().push(Attempt {
                what: format!("{uri} {}", event["session_id"].as_str().unwrap()),
                id: header("webhook-id"),
                is_signed: header("webhook-signature")
                    == format!("v1,{}", STANDARD.encode(signature)),
                was_taken,
            });
            if was_taken {
                StatusCode::NO_CONTENT
            } else {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hooks/", listener.local_addr().unwrap());
        let router = axum::Router::new().fallback(receive);
        let task = Task::spawn(async { axum::serve(listener, router).await.unwrap() });
        let secret = format!("whsec_{}", STANDARD.encode(SECRET));
        let flags = ["--callback-url", &url, "--drain-timeout", "0s"];
        let server = Server::start_with(&flags, &[("MEDIA_PROXY_CALLBACK_SECRET", &secret)]).await;
        Self {
            server,
            attempts,
            is_up,
            _task: task,
        }
    }

    fn attempts(&self, was_taken: bool) -> Vec<Attempt> {
        let mut attempts = self.attempts.lock().unwrap().clone();
        attempts.retain(|attempt| attempt.was_taken == was_taken);
        attempts
    }

    fn taken(&self) -> Vec<String> {
        self.attempts(true)
            .into_iter()
            .map(|attempt| attempt.what)
            .collect()
    }
}

#[tokio::test]
async fn callbacks_are_signed_and_keep_their_order_and_ids_through_an_outage() {
    let controller = Controller::start().await;
    let server = &controller.server;
    open(server, "a").await;
    server
        .post(
            SESSIONS,
            json!({"session_id": "b", "parent_session_id": "a"}),
        )
        .await;
    server.link("a").await;
    server.phase("a", "merged").await;
    hang_up(server, "b").await;
    open(server, "lucky").await;
    hang_up(server, "lucky").await;
    wait_until("retries", async || {
        controller.attempts(false).len() >= 3 && controller.taken().len() == 1
    })
    .await;

    controller.is_up.store(true, SeqCst);
    wait_until("delivery", async || controller.taken().len() == 4).await;
    let expected = [
        "session-end lucky",
        "consult-end a",
        "session-end b",
        "session-end a",
    ];
    assert_eq!(
        controller.taken(),
        expected.map(|what| format!("/hooks/{what}"))
    );
    let outcome_id = server.events.wait("consult_end", "a").await["id"].clone();
    assert!(
        controller
            .attempts(false)
            .iter()
            .all(|attempt| outcome_id == attempt.id)
    );
    assert!(
        controller
            .attempts
            .lock()
            .unwrap()
            .iter()
            .all(|attempt| attempt.is_signed)
    );
}

#[tokio::test]
async fn callbacks_are_flushed_before_exit() {
    let mut controller = Controller::start().await;
    open(&controller.server, "a").await;
    controller.server.phase("a", "hold").await;
    controller.server.process.signal(Signal::SIGTERM);
    wait_until("a refused attempt", async || {
        !controller.attempts(false).is_empty()
    })
    .await;
    controller.is_up.store(true, SeqCst);
    assert!(controller.server.process.exit().await.success());
    assert_eq!(
        controller.taken(),
        ["/hooks/consult-end a", "/hooks/session-end a"]
    );
}
