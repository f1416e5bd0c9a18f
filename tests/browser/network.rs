//! NAT, loss, and a change of network in mid-call.

use std::net::{Ipv4Addr, SocketAddr};

use media_proxy::client::session_path;
use serde_json::json;

use crate::Call;
use crate::relay::Relay;
use crate::support::BrowserKind::{self, Chromium, Firefox};
use crate::support::{Server, wait_until};

fn attribute<'a>(sdp: &'a str, prefix: &str) -> &'a str {
    sdp.lines()
        .find_map(|line| line.strip_prefix(prefix))
        .unwrap()
}

/// The address at which an answer says that the server is.
fn candidate(answer: &str) -> SocketAddr {
    let fields: Vec<&str> = attribute(answer, "a=candidate:").split(' ').collect();
    SocketAddr::new(fields[4].parse().unwrap(), fields[5].parse().unwrap())
}

/// Puts a relay in front of the server, and returns it with an answer that points to it.
async fn through_relay(answer: &str) -> (Relay, String) {
    let server = candidate(answer);
    let relay = Relay::start((Ipv4Addr::LOCALHOST, 0).into(), server).await;
    let port = |address: SocketAddr| format!(" {} ", address.port());
    let answer = answer.replace(&port(server), &port(relay.address));
    (relay, answer)
}

#[tokio::test(flavor = "multi_thread")]
async fn behind_nat_the_browser_connects_to_the_public_ip() {
    let server = Server::start_with(&["--public-ip", "127.0.0.2"], &[]).await;
    let call = Call::prepare(Chromium, server).await;
    let answer = call.answer().await;
    let public = candidate(&answer);
    assert_eq!(public.ip(), Ipv4Addr::new(127, 0, 0, 2));
    assert!(!answer.contains("127.0.0.1"), "{answer}");
    let _nat = Relay::start(public, (Ipv4Addr::LOCALHOST, public.port()).into()).await;
    call.connect(&answer).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn error_correction_comes_on_when_chromium_reports_loss() {
    let call = Call::prepare(Chromium, Server::start().await).await;
    let (relay, answer) = through_relay(&call.answer().await).await;
    call.connect(&answer).await;
    let fec = async || call.server.status(Call::ID).await["outbound"]["fec"].take();
    let received = async || call.browser.stats("inbound-rtp").await[0]["fecPacketsReceived"].take();
    assert_eq!(fec().await, false);
    assert_eq!(received().await, 0);

    relay.lose(10);
    wait_until("the server to turn FEC on", async || fec().await == true).await;
    wait_until("the browser to get FEC", async || {
        received().await.as_u64() > Some(0)
    })
    .await;
    let status = call.server.status(Call::ID).await;
    assert!(
        status["outbound"]["lost_packets"].as_u64() > Some(0),
        "{status}"
    );
    assert!(status["outbound"]["round_trip_ms"].is_number(), "{status}");
    assert_eq!(status["inbound"]["invalid_packets"], 0);
}

async fn an_ice_restart_moves_the_call_to_a_new_path(kind: BrowserKind) {
    let call = Call::prepare(kind, Server::start().await).await;
    let (old_path, first) = through_relay(&call.answer().await).await;
    call.connect(&first).await;

    drop(old_path);
    wait_until("the audio to stop", async || {
        !call.browser.hears(crate::AGENT_HZ).await
    })
    .await;
    let offer = call.browser.run("offer", json!({"iceRestart": true})).await;
    let route = format!("{}/sdp", session_path(Call::ID));
    let reply = call
        .server
        .post(&route, json!({"type": "offer", "sdp": offer}))
        .await;
    let (_new_path, second) = through_relay(reply["sdp"].as_str().unwrap()).await;
    assert_ne!(
        attribute(&first, "a=ice-ufrag:"),
        attribute(&second, "a=ice-ufrag:")
    );
    call.connect(&second).await;
    assert!(call.server.events.of("session_end", Call::ID).is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_ice_restart_moves_chromium_to_a_new_path() {
    an_ice_restart_moves_the_call_to_a_new_path(Chromium).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_ice_restart_moves_firefox_to_a_new_path() {
    an_ice_restart_moves_the_call_to_a_new_path(Firefox).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_ice_restart_on_the_same_path_keeps_the_audio() {
    let call = Call::start(Chromium).await;
    call.browser.restart_ice(&call.server.api, Call::ID).await;
    call.expect_two_way_audio().await;
}
