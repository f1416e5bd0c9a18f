//! Calls on the real server, and ways to listen to them.

use std::path::Path;
use std::process::Command;

use media_proxy::audio::Rate;
use media_proxy::client::session_path;
use media_proxy::codec::Codec;
use media_proxy::probe::signal::tone_level;
use media_proxy::probe::{Headset, Phone, ScriptedAgent, Voice};
use serde_json::{Value, json};

use crate::support::{Server, wait_for, wait_until};

pub const CALLER_HZ: f32 = 600.0;
pub const AGENT_HZ: f32 = 900.0;
pub const SPECIALIST_HZ: f32 = 1300.0;
pub const DIALER_HZ: f32 = 1700.0;

/// A phone with a session of its own, made with `fields`.
pub async fn dial_in(server: &Server, voice: Voice, fields: Value) -> (Phone, String) {
    let phone = Phone::bind(Codec::Pcmu, voice).await.unwrap();
    let session_id = phone.join(&server.api, fields).await.unwrap();
    (phone, session_id)
}

/// A human on the phone with a native agent.
pub struct Leg {
    pub id: String,
    pub phone: Phone,
    pub agent: ScriptedAgent,
}

impl Leg {
    pub async fn start(server: &Server, human: Voice, agent: Voice, mut fields: Value) -> Self {
        let agent = ScriptedAgent::start(agent).await.unwrap();
        fields["agent"] = agent.spec();
        let (phone, id) = dial_in(server, human, fields).await;
        Self { id, phone, agent }
    }

    pub async fn silent(server: &Server) -> Self {
        Self::start(server, Voice::Silent, Voice::Silent, json!({})).await
    }

    /// The caller's leg and the specialist's, linked in `phase`, each party humming its own tone.
    pub async fn consult(server: &Server, phase: &str) -> (Self, Self) {
        let caller = Self::start(
            server,
            Voice::Tone(CALLER_HZ),
            Voice::Tone(AGENT_HZ),
            json!({}),
        )
        .await;
        let child = json!({"parent_session_id": caller.id});
        let specialist = Self::start(
            server,
            Voice::Tone(SPECIALIST_HZ),
            Voice::Tone(DIALER_HZ),
            child,
        )
        .await;
        server
            .post(
                "/v1/webrtc/consult/link",
                json!({"session_id": caller.id, "phase": phase}),
            )
            .await;
        for leg in [&caller, &specialist] {
            event(&leg.agent, "phase", json!({"phase": phase})).await;
        }
        (caller, specialist)
    }

    /// One of this session's routes, such as `agent`.
    pub fn path(&self, route: &str) -> String {
        format!("{}/{route}", session_path(&self.id))
    }
}

/// The agent's first event of this name that has every one of `fields`.
pub async fn event(agent: &ScriptedAgent, name: &str, fields: Value) -> Value {
    let matches = |event: &Value| {
        fields
            .as_object()
            .unwrap()
            .iter()
            .all(|(key, value)| event[key] == *value)
    };
    wait_for(&format!("{name} {fields}"), async || {
        agent.events_named(name).into_iter().find(matches)
    })
    .await
}

pub async fn hears(headset: &Headset, hz: f32) {
    wait_until(&format!("{hz} Hz"), async || headset.hears(hz)).await;
}

pub async fn stops_hearing(headset: &Headset, hz: f32) {
    listen(headset, 200).await;
    wait_until(&format!("{hz} Hz to end"), async || {
        headset.level(hz) < 0.005
    })
    .await;
}

/// The next `ms` that the headset hears.
pub async fn listen(headset: &Headset, ms: usize) -> Vec<f32> {
    let start = headset.position();
    wait_until("audio", async || {
        headset.position() >= start + ms * headset.rate().samples_per_ms()
    })
    .await;
    headset.heard_since(start)
}

/// How long a tone of about 0.2 sounds in `samples`, to the nearest 5 ms for each stretch of it.
pub fn tone_ms(samples: &[f32], rate: Rate, hz: f32) -> usize {
    let windows = samples
        .windows(20 * rate.samples_per_ms())
        .step_by(5 * rate.samples_per_ms());
    5 * windows
        .filter(|window| tone_level(window, rate, hz) > 0.1)
        .count()
}

pub fn heard_ms(headset: &Headset, hz: f32) -> usize {
    tone_ms(&headset.heard(), headset.rate(), hz)
}

/// Runs a script of this repository with what `scripts/setup-examples` installs.
pub fn script(path: &str) -> Command {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let program = if path.ends_with(".py") {
        root.join("target/examples-venv/bin/python")
    } else {
        "node".into()
    };
    let mut command = Command::new(program);
    command.arg(root.join(path));
    command
}
