//! OpenAI's own Twilio adapter, with the test as its realtime model.

use std::net::Ipv4Addr;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{SinkExt, StreamExt};
use media_proxy::agent::dialect::Message;
use media_proxy::audio::{Rate, to_f32};
use media_proxy::codec::g711::{i16_to_ulaw, ulaw_to_i16};
use media_proxy::probe::Voice;
use media_proxy::probe::signal::tone_level;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::WebSocketStream;

use crate::call::{AGENT_HZ, CALLER_HZ, dial_in, heard_ms, script, stops_hearing};
use crate::rig::pcm_tone;
use crate::support::{DEADLINE, Process, Server, eventually};

/// The adapter truncates at its last returned mark plus 50 ms, and sends a mark after each of these.
const DELTA_MS: usize = 40;

struct Model(WebSocketStream<TcpStream>);

impl Model {
    async fn send(&mut self, mut event: Value) {
        event["event_id"] = json!("event");
        self.0.send(Message::text(event.to_string())).await.unwrap();
    }

    async fn next(&mut self, kind: &str) -> Value {
        loop {
            let event: Value =
                serde_json::from_slice(&self.0.next().await.unwrap().unwrap().into_data()).unwrap();
            if event["type"] == kind {
                return event;
            }
        }
    }

    async fn wait_to_hear(&mut self, hz: f32) {
        loop {
            let audio = self.next("input_audio_buffer.append").await;
            let ulaw = BASE64_STANDARD
                .decode(audio["audio"].as_str().unwrap())
                .unwrap();
            let frame: Vec<f32> = ulaw.into_iter().map(ulaw_to_i16).map(to_f32).collect();
            if tone_level(&frame, Rate::Hz8000, hz) > 0.1 {
                return;
            }
        }
    }

    async fn say(&mut self, speech: &[i16]) {
        self.send(json!({"type": "response.created", "response": {"id": "response"}}))
            .await;
        for delta in speech.chunks(DELTA_MS * 8) {
            let delta =
                BASE64_STANDARD.encode(delta.iter().copied().map(i16_to_ulaw).collect::<Vec<_>>());
            self.send(json!({
                "type": "response.output_audio.delta", "response_id": "response", "item_id": "item",
                "output_index": 0, "content_index": 0, "delta": delta,
            }))
            .await;
        }
    }
}

/// How long the caller heard the model, and where the adapter then cut its transcript, in ms.
async fn interrupt_once(
    server: &Server,
    adapter_url: &str,
    models: &TcpListener,
) -> (usize, usize) {
    let agent = json!({"url": adapter_url, "dialect": "twilio"});
    let (phone, _) = dial_in(server, Voice::Tone(CALLER_HZ), json!({"agent": agent})).await;
    let stream = models.accept().await.unwrap().0;
    stream.set_nodelay(true).unwrap();
    let mut model = Model(tokio_tungstenite::accept_async(stream).await.unwrap());
    model.wait_to_hear(CALLER_HZ).await;

    let speech: Vec<i16> = pcm_tone(Rate::Hz8000, AGENT_HZ, 20_000)
        .into_iter()
        .map(|sample| sample / 5 * 4)
        .collect();
    model.say(&speech).await;
    while heard_ms(&phone.headset, AGENT_HZ) < 1300 {
        model.next("input_audio_buffer.append").await;
    }
    model.send(json!({"type": "input_audio_buffer.speech_started", "item_id": "caller", "audio_start_ms": 0})).await;
    let truncated_at = model.next("conversation.item.truncate").await["audio_end_ms"]
        .as_u64()
        .unwrap();
    stops_hearing(&phone.headset, AGENT_HZ).await;
    (heard_ms(&phone.headset, AGENT_HZ), truncated_at as usize)
}

#[tokio::test]
async fn the_adapter_truncates_within_50_ms_of_what_the_caller_heard() {
    let server = Server::start().await;
    let models = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let model_url = format!("ws://{}", models.local_addr().unwrap());
    let mut command = script("tests/agents/openai/agent.mjs");
    let mut adapter = Process::spawn(
        command
            .env("MODEL_URL", model_url)
            .env("OPENAI_AGENTS_DISABLE_TRACING", "1"),
    );
    let adapter_url = adapter.line_after("listening on ").await;

    eventually(async || {
        let call = tokio::time::timeout(DEADLINE, interrupt_once(&server, &adapter_url, &models));
        let (heard_ms, truncated_ms) = call.await.unwrap();
        let outcome = format!("heard {heard_ms} ms, truncated at {truncated_ms} ms");
        println!("{outcome}");
        assert!(
            truncated_ms <= heard_ms + 60,
            "marks came back early: {outcome}"
        );
        // The caller hears on for as long as a busy machine keeps the adapter's `clear` waiting.
        (heard_ms.abs_diff(truncated_ms) <= 50)
            .then_some(())
            .ok_or(outcome)
    })
    .await;
}
