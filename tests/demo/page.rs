//! Drives a page in Chromium through the DevTools protocol.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use crate::support::{Browser, BrowserKind, DEADLINE, eventually, wait_for};

pub struct Page {
    socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    session: Option<Value>,
    /// Uncaught exceptions, failed loads and breaches of the content security policy.
    pub errors: Vec<Value>,
    _browser: Browser,
}

impl Page {
    /// Opens `url`, having run `preamble` in it first.
    pub async fn open(url: &str, preamble: &str) -> Self {
        let browser = Browser::open(BrowserKind::Chromium, "about:blank");
        let endpoint = wait_for("Chromium's DevTools port", async || {
            let (address, path) = browser.devtools()?;
            Some(format!("ws://{address}{path}"))
        });
        let (socket, _) = tokio_tungstenite::connect_async(endpoint.await)
            .await
            .unwrap();
        let mut page = Self {
            socket,
            session: None,
            errors: Vec::new(),
            _browser: browser,
        };
        let tab = page
            .send("Target.createTarget", json!({"url": "about:blank"}))
            .await;
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        page.session = Some(page.send("Target.attachToTarget", attach).await["sessionId"].take());
        for domain in ["Page", "Runtime", "Log"] {
            page.send(&format!("{domain}.enable"), json!({})).await;
        }
        let size = json!({"width": 1360, "height": 750, "deviceScaleFactor": 1, "mobile": false});
        page.send("Emulation.setDeviceMetricsOverride", size).await;
        page.send(
            "Page.addScriptToEvaluateOnNewDocument",
            json!({"source": preamble}),
        )
        .await;
        page.send("Page.navigate", json!({"url": url})).await;
        page
    }

    /// The value of a JavaScript expression, or null if it throws.
    pub async fn evaluate(&mut self, expression: &str) -> Value {
        let request =
            json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        self.send("Runtime.evaluate", request).await["result"]["value"].take()
    }

    /// Waits until `expression` has the value `expected`.
    pub async fn expect(&mut self, expression: &str, expected: impl Into<Value>) {
        let expected = expected.into();
        eventually(async || {
            let value = self.evaluate(expression).await;
            (value == expected)
                .then_some(())
                .ok_or(format!("{expression} is {value}, not {expected}"))
        })
        .await;
    }

    /// Waits until the element's text contains `text`.
    pub async fn expect_text(&mut self, selector: &str, text: &str) {
        let shown = format!("document.querySelector({selector:?}).innerText");
        self.expect(&format!("{shown}.includes({text:?}) || {shown}"), true)
            .await;
    }

    pub async fn press(&mut self, selector: &str) {
        let button = format!("document.querySelector({selector:?})");
        self.expect(&format!("{button}.matches(':enabled')"), true)
            .await;
        self.evaluate(&format!("{button}.click()")).await;
    }

    pub async fn screenshot_png(&mut self) -> Vec<u8> {
        let shot = self.send("Page.captureScreenshot", json!({})).await;
        BASE64_STANDARD
            .decode(shot["data"].as_str().unwrap())
            .unwrap()
    }

    async fn send(&mut self, method: &str, params: Value) -> Value {
        let mut request = json!({"id": 1, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.socket
            .send(Message::text(request.to_string()))
            .await
            .unwrap();
        loop {
            let message = timeout(DEADLINE, self.socket.next())
                .await
                .unwrap()
                .unwrap()
                .unwrap();
            let mut message: Value = serde_json::from_slice(&message.into_data()).unwrap();
            if message["id"] == 1 {
                return message["result"].take();
            }
            if message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["level"] == "error"
            {
                self.errors.push(message);
            }
        }
    }
}
