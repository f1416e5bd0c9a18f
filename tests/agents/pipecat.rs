//! The Pipecat example: a stock pipeline and runner with real voice detection, on a mock model.

use media_proxy::audio::Rate;
use media_proxy::probe::{Headset, Voice};
use media_proxy::storage::assets::AssetStore;
use serde_json::{Value, json};

use crate::assets::make;
use crate::call::{dial_in, heard_ms, hears, listen, script, tone_ms};
use crate::mock_model::{MockModel, say};
use crate::support::{Process, Server, eventually, wait_for};

const GREETING_HZ: f32 = 500.0;
const STORY_HZ: f32 = 900.0;
const ANSWER_HZ: f32 = 1300.0;
const SENTENCE_MS: usize = 2000;
const STORY_MS: usize = 100_000;

/// The bot's process and its `ws://` origin.
pub async fn start_bot(model: &MockModel, environment: &[(&str, &str)]) -> (Process, String) {
    let bot = Process::spawn(
        script("examples/pipecat_bot/bot.py")
            .args(["--host", "127.0.0.1", "--port", "0"])
            .env_clear()
            .envs([
                ("OPENAI_BASE_URL", &*model.base_url),
                ("OPENAI_API_KEY", "unused"),
                ("PYTHON_DOTENV_DISABLED", "1"),
            ])
            .envs(environment.iter().copied()),
    );
    let address = wait_for("the bot to listen", async || {
        Some(
            bot.stderr()
                .split_once("Uvicorn running on http://")?
                .1
                .split_once(' ')?
                .0
                .to_owned(),
        )
    })
    .await;
    (bot, format!("ws://{address}"))
}

fn question() -> Voice {
    let dir = tempfile::TempDir::new().unwrap();
    make(
        dir.path(),
        "espeak-ng -v en-us -w question.wav 'Could you please tell me about my last bill?'",
    );
    let samples = AssetStore::new(Some(dir.path().into()))
        .load("question", Rate::Hz8000)
        .unwrap();
    Voice::Clip(
        samples
            .iter()
            .copied()
            .map(media_proxy::audio::to_f32)
            .collect(),
        Rate::Hz8000,
    )
}

fn converse(request: &Value) -> Value {
    match request["messages"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|message| message["role"] == "user")
        .count()
    {
        0 => say(GREETING_HZ, SENTENCE_MS),
        1 => say(STORY_HZ, STORY_MS),
        _ => say(ANSWER_HZ, SENTENCE_MS),
    }
}

async fn hears_all_of(headset: &Headset, hz: f32) {
    eventually(async || {
        let ms = heard_ms(headset, hz);
        (ms >= SENTENCE_MS - 20)
            .then_some(())
            .ok_or(format!("heard {ms} ms of {hz} Hz"))
    })
    .await;
}

#[tokio::test]
async fn a_stock_bot_converses_and_is_interrupted_through_both_dialects() {
    let (server, model, question) = (
        Server::start().await,
        MockModel::start(converse).await,
        question(),
    );
    let (_bot, origin) = start_bot(&model, &[]).await;
    for (dialect, path) in [("pipecat", "ws-client"), ("twilio", "ws")] {
        let agent = json!({"url": format!("{origin}/{path}"), "dialect": dialect});
        let (phone, id) = dial_in(&server, Voice::Silent, json!({"agent": agent})).await;
        let headset = &phone.headset;
        hears_all_of(headset, GREETING_HZ).await;
        headset.say(question.clone());
        hears(headset, STORY_HZ).await;
        headset.say(question.clone());
        hears_all_of(headset, ANSWER_HZ).await;
        assert_eq!(
            tone_ms(&listen(headset, 500).await, headset.rate(), STORY_HZ),
            0,
            "{dialect}"
        );
        assert!(heard_ms(headset, STORY_HZ) < STORY_MS / 2, "{dialect}");
        println!(
            "{dialect}: {:?} ms",
            [GREETING_HZ, STORY_HZ, ANSWER_HZ].map(|hz| heard_ms(headset, hz))
        );
        assert!(server.events.of("agent_left", &id).is_empty());
        server
            .post("/v1/rtp/hangup", json!({"session_id": id}))
            .await;
    }
}
