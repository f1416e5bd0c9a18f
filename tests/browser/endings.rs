//! A browser that goes away ends its session, with the right reason.
//!
//! Run with `--nocapture` to see how long each took.

use std::time::Instant;

use media_proxy::probe::webrtc::Caller;
use media_proxy::probe::{ScriptedAgent, Voice};
use serde_json::json;

use crate::support::BrowserKind::{Chromium, Firefox};
use crate::support::{Server, wait_until};
use crate::{AGENT_HZ, CALLER_HZ, Call};

async fn expect_end(server: &Server, what: &str, reason: &str) {
    let started = Instant::now();
    let end = server.events.wait("session_end", Call::ID).await;
    println!("{what}: {} after {:?}", end["reason"], started.elapsed());
    assert_eq!(end["reason"], reason);
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_a_chromium_tab_is_peer_closed() {
    let call = Call::start(Chromium).await;
    call.browser.close_tab().await;
    expect_end(&call.server, "Chromium tab closed", "peer_closed").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_a_firefox_tab_is_peer_closed() {
    let call = Call::start(Firefox).await;
    call.browser.close_tab().await;
    expect_end(&call.server, "Firefox tab closed", "peer_closed").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_browser_stalls_and_then_is_connection_lost() {
    let call = Call::start(Chromium).await;
    drop(call.browser);
    expect_end(&call.server, "Chromium killed", "connection_lost").await;
    assert_eq!(call.server.events.of("media_stalled", Call::ID).len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_native_client_that_closes_is_peer_closed() {
    let server = Server::start().await;
    let agent = ScriptedAgent::start(Voice::Tone(AGENT_HZ)).await.unwrap();
    let fields = json!({"session_id": Call::ID, "agent": agent.spec()});
    let caller = Caller::call(&server.api, Voice::Tone(CALLER_HZ), fields)
        .await
        .unwrap();
    wait_until("two-way audio", async || {
        caller.headset.hears(AGENT_HZ) && agent.headset.hears(CALLER_HZ)
    })
    .await;
    caller.close().await;
    expect_end(&server, "native client closed", "peer_closed").await;
}
