//! Stands in for OpenAI's transcription, chat and speech routes, on loopback.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use media_proxy::agent::port::pcm_bytes;
use media_proxy::audio::{Rate, to_i16};
use media_proxy::probe::Task;
use media_proxy::probe::signal::tone;
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub struct MockModel {
    pub base_url: String,
    chats: Arc<Mutex<Vec<Value>>>,
    _task: Task,
}

/// A reply that the mock's voice says as a tone.
pub fn say(hz: f32, ms: usize) -> Value {
    json!({"content": format!("Hum {hz} for {ms}.")})
}

pub fn use_tool(name: &str, arguments: Value) -> Value {
    let function = json!({"name": name, "arguments": arguments.to_string()});
    json!({"tool_calls": [{"index": 0, "id": "call", "type": "function", "function": function}]})
}

impl MockModel {
    /// `reply` answers each chat request, with [`say`] or [`use_tool`].
    pub async fn start(reply: fn(&Value) -> Value) -> Self {
        let chats = Arc::new(Mutex::new(Vec::new()));
        let log = chats.clone();
        let chat = async move |Json(request): Json<Value>| {
            let chunk = json!({"id": "chat", "model": "mock", "choices": [{"index": 0, "delta": reply(&request)}]});
            log.lock().unwrap().push(request);
            (
                [("content-type", "text/event-stream")],
                format!("data: {chunk}\n\ndata: [DONE]\n\n"),
            )
        };
        let routes = Router::new()
            .route("/chat/completions", post(chat))
            .route(
                "/audio/transcriptions",
                post(async |_: Bytes| Json(json!({"text": "Tell me more."}))),
            )
            .route("/audio/speech", post(speech));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let base_url = format!("http://{}", listener.local_addr().unwrap());
        Self {
            base_url,
            chats,
            _task: Task::spawn(axum::serve(listener, routes).into_future()),
        }
    }

    /// Every chat request so far.
    pub fn chats(&self) -> Vec<Value> {
        self.chats.lock().unwrap().clone()
    }
}

async fn speech(Json(request): Json<Value>) -> Vec<u8> {
    let words = request["input"].as_str().unwrap().split([' ', '.']);
    let numbers: Vec<u64> = words.filter_map(|word| word.parse().ok()).collect();
    pcm_bytes(
        tone(
            Rate::Hz24000,
            numbers[0] as f32,
            0.2,
            Duration::from_millis(numbers[1]),
        )
        .into_iter()
        .map(to_i16),
    )
}
