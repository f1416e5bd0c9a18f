//! Real browsers against the real server.

#[path = "../support/mod.rs"]
mod support;

mod endings;
mod network;
mod offers;
mod phases;
mod relay;

use std::time::Duration;

use media_proxy::probe::{ScriptedAgent, Voice};
use serde_json::json;
use support::{BrowserCaller, BrowserKind, Server, wait_until};

// No tone is near a harmonic of another, or of the hold tone.
const CALLER_HZ: f32 = 700.0;
const AGENT_HZ: f32 = 1130.0;
const SPECIALIST_HZ: f32 = 1570.0;
const DIALER_HZ: f32 = 1900.0;

/// A browser and the agent that answers it, each saying its tone.
struct Call {
    browser: BrowserCaller,
    agent: ScriptedAgent,
    server: Server,
}

impl Call {
    const ID: &str = "caller";

    /// Everything is running, but the browser has not called yet.
    async fn prepare(kind: BrowserKind, server: Server) -> Self {
        Self {
            browser: BrowserCaller::open(kind, CALLER_HZ).await,
            agent: ScriptedAgent::start(Voice::Tone(AGENT_HZ)).await.unwrap(),
            server,
        }
    }

    /// A call with audio flowing both ways.
    async fn start(kind: BrowserKind) -> Self {
        let call = Self::prepare(kind, Server::start().await).await;
        call.connect(&call.answer().await).await;
        call
    }

    /// The server's answer to the browser's offer.
    async fn answer(&self) -> String {
        let offer = self.browser.offer().await;
        let body = json!({"sdp": offer, "session_id": Self::ID, "agent": self.agent.spec()});
        let created = self.server.post("/v1/webrtc/offer", body).await;
        created["sdp"].as_str().unwrap().to_owned()
    }

    async fn connect(&self, answer: &str) {
        self.browser.connect(answer).await;
        self.expect_two_way_audio().await;
    }

    async fn expect_two_way_audio(&self) {
        // What was heard before now must not count.
        tokio::time::sleep(Duration::from_millis(500)).await;
        wait_until("the browser to hear the agent", async || {
            self.browser.hears(AGENT_HZ).await
        })
        .await;
        wait_until("the agent to hear the browser", async || {
            self.agent.headset.hears(CALLER_HZ)
        })
        .await;
    }
}
