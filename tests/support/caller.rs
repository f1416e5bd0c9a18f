//! A real browser as the caller: it says a tone and reports what it hears.

use axum::response::Html;
use futures_util::{SinkExt, StreamExt};
use media_proxy::audio::Rate;
use media_proxy::client::{EngineClient, session_path};
use media_proxy::probe::signal::tone_level;
use media_proxy::probe::{TONE_AMPLITUDE, Task};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use super::{Browser, BrowserKind, DEADLINE, eventually};

const PAGE: &str = concat!(
    "<!doctype html><audio autoplay></audio><script type=module>",
    include_str!("caller.js"),
    "</script>"
);

/// Dropping it kills the browser.
pub struct BrowserCaller {
    page: Mutex<WebSocketStream<TcpStream>>,
    pub browser: Browser,
    _site: Task,
}

impl BrowserCaller {
    /// The rate of [`Self::heard`].
    pub const RATE: Rate = Rate::Hz48000;

    /// Opens a page that is ready to call and says a tone of `hz`, at `TONE_AMPLITUDE`.
    pub async fn open(kind: BrowserKind, hz: f32) -> Self {
        let site = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let control = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let control_port = control.local_addr().unwrap().port();
        let url = format!("http://{}/#{control_port}", site.local_addr().unwrap());
        let routes = axum::Router::new().fallback(async || Html(PAGE));
        let site = Task::spawn(axum::serve(site, routes).into_future());
        let browser = Browser::open(kind, &url);
        let accepted = timeout(DEADLINE, control.accept()).await;
        let (stream, _) = accepted.expect("the browser opens the page").unwrap();
        let page = Mutex::new(tokio_tungstenite::accept_async(stream).await.unwrap());
        let caller = Self {
            page,
            browser,
            _site: site,
        };
        caller
            .run("start", json!({"hz": hz, "amplitude": TONE_AMPLITUDE}))
            .await;
        caller
    }

    /// Calls the engine, waits until connected and returns the session's id.
    ///
    /// `fields` is the rest of the request, such as `agent`.
    pub async fn call(&self, engine: &EngineClient, mut fields: Value) -> String {
        fields["sdp"] = json!(self.offer().await);
        let created = engine.post("/v1/webrtc/offer", fields).await.unwrap();
        self.connect(created["sdp"].as_str().unwrap()).await;
        created["session_id"].as_str().unwrap().to_owned()
    }

    pub async fn offer(&self) -> String {
        self.run("offer", json!({}))
            .await
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Takes the engine's answer and waits until connected.
    pub async fn connect(&self, answer: &str) {
        self.run("answer", json!(answer)).await;
        eventually(async || {
            let state = self.run("state", Value::Null).await;
            (state == "connected")
                .then_some(())
                .ok_or(format!("the browser is {state}"))
        })
        .await;
    }

    /// Returns the engine's new answer.
    pub async fn restart_ice(&self, engine: &EngineClient, session_id: &str) -> String {
        let offer = self.run("offer", json!({"iceRestart": true})).await;
        let path = format!("{}/sdp", session_path(session_id));
        let reply = engine
            .post(&path, json!({"type": "offer", "sdp": offer}))
            .await
            .unwrap();
        let answer = reply["sdp"].as_str().unwrap();
        self.connect(answer).await;
        answer.to_owned()
    }

    /// The last 170 ms that the browser played.
    pub async fn heard(&self) -> Vec<f32> {
        let samples: Vec<f32> =
            serde_json::from_value(self.run("heard", Value::Null).await).unwrap();
        samples.into_iter().map(|sample| sample / 32768.0).collect()
    }

    /// The amplitude of the tone at `hz` in what is being played.
    pub async fn level(&self, hz: f32) -> f32 {
        tone_level(&self.heard().await, Self::RATE, hz)
    }

    pub async fn hears(&self, hz: f32) -> bool {
        self.level(hz).await > TONE_AMPLITUDE / 2.0
    }

    pub async fn press(&self, keys: &str) {
        self.run("press", json!(keys)).await;
    }

    /// The entries of `getStats()` of one `type`, such as `inbound-rtp`.
    pub async fn stats(&self, kind: &str) -> Vec<Value> {
        let mut all: Vec<Value> =
            serde_json::from_value(self.run("stats", Value::Null).await).unwrap();
        all.retain(|entry| entry["type"] == kind);
        all
    }

    /// Closes the peer connection, as a page's hang-up button does.
    pub async fn hang_up(&self) {
        self.run("hangUp", Value::Null).await;
    }

    /// Closes the tab. The browser keeps running.
    pub async fn close_tab(&self) {
        let Some((devtools, _)) = self.browser.devtools() else {
            self.run("closeTab", Value::Null).await;
            return;
        };
        // As a user would, with another tab open. After `window.close()`, Chromium's goodbye does not come.
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let ask = async |route: &str| {
            http.put(format!("http://{devtools}/json/{route}"))
                .send()
                .await
                .unwrap()
        };
        let tabs: Vec<Value> = ask("list").await.json().await.unwrap();
        let tab = tabs.iter().find(|tab| tab["type"] == "page").unwrap();
        ask("new").await;
        ask(&format!("close/{}", tab["id"].as_str().unwrap())).await;
    }

    /// Runs one of the commands in caller.js.
    pub async fn run(&self, command: &str, argument: Value) -> Value {
        let mut page = self.page.lock().await;
        let request = json!({"command": command, "argument": argument});
        page.send(Message::text(request.to_string())).await.unwrap();
        let Ok(Some(Ok(Message::Text(reply)))) = timeout(DEADLINE, page.next()).await else {
            panic!("the page did not answer `{command}`");
        };
        let mut reply: Value = serde_json::from_str(&reply).unwrap();
        assert!(
            reply["error"].is_null(),
            "`{command}` failed: {}",
            reply["error"]
        );
        reply["result"].take()
    }
}
