//! The native socket, on the real server.

use std::time::Duration;

use media_proxy::agent::dialect::Message;
use media_proxy::audio::{Rate, resample_clip};
use media_proxy::client::session_path;
use media_proxy::probe::signal::{correlate, tone};
use media_proxy::probe::{ScriptedAgent, Voice};
use serde_json::json;

use crate::call::{
    AGENT_HZ, CALLER_HZ, Leg, dial_in, event, heard_ms, hears, listen, stops_hearing,
};
use crate::support::{Server, wait_until};

pub fn hum(hz: f32, seconds: u64) -> Vec<f32> {
    tone(Rate::Hz16000, hz, 0.2, Duration::from_secs(seconds))
}

/// Rises through the telephone band, so that it matches itself at one lag only.
fn sweep(rate: Rate) -> Vec<f32> {
    let seconds = (0..2 * rate.hz()).map(|n| f64::from(n) / f64::from(rate.hz()));
    seconds
        .map(|t| 0.2 * (std::f64::consts::TAU * (300.0 * t + 300.0 * t * t)).sin() as f32)
        .collect()
}

#[tokio::test]
async fn a_burst_is_heard_whole_and_the_agent_hears_the_caller_at_every_rate() {
    let server = Server::start().await;
    let call_at = async |rate| {
        let agent = ScriptedAgent::start_at(rate, Voice::Silent).await.unwrap();
        agent.burst(&sweep(rate));
        agent.send(json!({"action": "mark", "name": "done"}));
        let (phone, id) = dial_in(
            &server,
            Voice::Tone(CALLER_HZ),
            json!({"agent": agent.spec()}),
        )
        .await;
        event(&agent, "mark", json!({"name": "done", "status": "played"})).await;
        listen(&phone.headset, 200).await;
        let found = correlate(
            &resample_clip(&sweep(rate), rate.hz(), Rate::Hz8000),
            &phone.headset.heard(),
        );
        assert!(
            found.score > 0.9 && (found.gain - 1.0).abs() < 0.1,
            "{rate:?}: {found:?}"
        );
        hears(&agent.headset, CALLER_HZ).await;
        let start = json!({"event": "start", "session_id": id, "input_rate": rate, "output_rate": rate, "parameters": {}});
        assert_eq!(agent.events()[0], start);
    };
    futures_util::future::join_all(Rate::ALL.map(call_at)).await;
}

#[tokio::test]
async fn after_clear_the_caller_has_heard_played_ms_and_under_40_ms_more() {
    let server = Server::start().await;
    let leg = Leg::silent(&server).await;
    leg.agent.burst(&hum(AGENT_HZ, 100));
    leg.agent.send(json!({"action": "mark", "name": "end"}));
    hears(&leg.phone.headset, AGENT_HZ).await;
    leg.agent.send(json!({"action": "clear"}));
    let cleared = event(&leg.agent, "cleared", json!({})).await;
    event(
        &leg.agent,
        "mark",
        json!({"name": "end", "status": "cleared"}),
    )
    .await;
    stops_hearing(&leg.phone.headset, AGENT_HZ).await;
    let [played_ms, dropped_ms] =
        ["played_ms", "dropped_ms"].map(|field| cleared[field].as_u64().unwrap() as usize);
    assert_eq!(played_ms + dropped_ms, 100_000);
    let heard_ms = heard_ms(&leg.phone.headset, AGENT_HZ);
    assert!(
        heard_ms.abs_diff(played_ms) < 40,
        "heard {heard_ms} ms of {played_ms}"
    );
}

#[tokio::test]
async fn speech_waits_for_the_answer_while_the_agent_hears_early_media() {
    let server = Server::start().await;
    let leg = Leg::start(
        &server,
        Voice::Tone(CALLER_HZ),
        Voice::Silent,
        json!({"answered": false}),
    )
    .await;
    leg.agent.burst(&hum(AGENT_HZ, 1));
    leg.agent.send(json!({"action": "mark", "name": "hello"}));
    hears(&leg.agent.headset, CALLER_HZ).await;
    listen(&leg.agent.headset, 500).await;
    assert_eq!(heard_ms(&leg.phone.headset, AGENT_HZ), 0);
    server
        .api
        .patch(&session_path(&leg.id), json!({"answered": true}))
        .await
        .unwrap();
    event(&leg.agent, "mark", json!({"status": "played"})).await;
    stops_hearing(&leg.phone.headset, AGENT_HZ).await;
    assert!(heard_ms(&leg.phone.headset, AGENT_HZ).abs_diff(1000) <= 20);
}

#[tokio::test]
async fn malformed_messages_are_explained_and_harm_no_call() {
    let server = Server::start().await;
    let other = Leg::start(&server, Voice::Silent, Voice::Tone(AGENT_HZ), json!({})).await;
    let leg = Leg::silent(&server).await;
    for text in [
        "",
        "null",
        r#"{"action":"mark","name":7}"#,
        r#"{"action":"dtmf","digits":"call me"}"#,
    ] {
        leg.agent.send_message(Message::text(text));
    }
    leg.agent.burst(&hum(AGENT_HZ, 60));
    wait_until("four errors", async || {
        leg.agent.events_named("error").len() == 4
    })
    .await;
    hears(&leg.phone.headset, AGENT_HZ).await;
    listen(&other.phone.headset, 200).await;
    hears(&other.phone.headset, AGENT_HZ).await;
}

#[tokio::test]
async fn a_goodbye_is_heard_whole_before_the_hangup() {
    let server = Server::start().await;
    let leg = Leg::silent(&server).await;
    server
        .post(
            &leg.path("agent/message"),
            json!({"data": {"say": "goodbye"}}),
        )
        .await;
    event(&leg.agent, "message", json!({"data": {"say": "goodbye"}})).await;
    leg.agent.burst(&hum(AGENT_HZ, 1));
    leg.agent.send(json!({"action": "hangup"}));
    assert_eq!(
        server.events.wait("session_end", &leg.id).await["reason"],
        "hangup"
    );
    event(&leg.agent, "stop", json!({"reason": "hangup"})).await;
    wait_until("the socket to close", async || !leg.agent.is_connected()).await;
    wait_until("the whole goodbye", async || {
        heard_ms(&leg.phone.headset, AGENT_HZ) >= 980
    })
    .await;
}

#[tokio::test]
async fn an_agent_that_closes_has_left_and_the_call_goes_on() {
    let server = Server::start().await;
    let leg = Leg::silent(&server).await;
    leg.agent.burst(&hum(AGENT_HZ, 2));
    leg.agent.close();
    assert_eq!(
        server.events.wait("agent_left", &leg.id).await["reason"],
        "closed"
    );
    wait_until("its last words", async || {
        heard_ms(&leg.phone.headset, AGENT_HZ) >= 1980
    })
    .await;
    listen(&leg.phone.headset, 300).await;
    assert!(server.events.of("session_end", &leg.id).is_empty());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn ten_minutes_of_speech_cost_their_size_and_clear_gives_it_back() {
    const AUDIO_KB: i64 = 600 * 16_000 * 2 / 1024;
    let server = Server::start().await;
    let resident_kb = || server.process.memory_kb();
    for message_bytes in [640, 32_000, 600 * 32_000] {
        let leg = Leg::start(
            &server,
            Voice::Silent,
            Voice::Silent,
            json!({"answered": false}),
        )
        .await;
        listen(&leg.agent.headset, 400).await;
        let idle_kb = resident_kb();
        let message = Message::binary(vec![1; message_bytes]);
        (0..600 * 32_000 / message_bytes).for_each(|_| leg.agent.send_message(message.clone()));
        // Its refusal shows that all before it has been read.
        leg.agent.send(json!({}));
        event(&leg.agent, "error", json!({})).await;
        wait_until("the message's own memory to go", async || {
            resident_kb() - idle_kb < AUDIO_KB * 6 / 5
        })
        .await;
        let full_kb = resident_kb() - idle_kb;
        leg.agent.send(json!({"action": "clear"}));
        event(
            &leg.agent,
            "cleared",
            json!({"played_ms": 0, "dropped_ms": 600_000}),
        )
        .await;
        listen(&leg.agent.headset, 100).await;
        let after_kb = resident_kb() - idle_kb;
        println!(
            "{AUDIO_KB} kB in messages of {message_bytes} bytes: {full_kb} kB queued, {after_kb} kB after clear"
        );
        assert!(full_kb > AUDIO_KB * 4 / 5 && after_kb < AUDIO_KB / 5);
    }
}
