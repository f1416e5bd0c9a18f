//! An engine, a controller and two agents. Each party says its own tone.

use std::fmt::Display;
use std::net::SocketAddr;
use std::time::Duration;

use media_proxy::client::{ClientError, EngineClient, percent_encode};
use media_proxy::codec::Codec;
use media_proxy::probe::signal::{sample_count, tone_level};
use media_proxy::probe::{Headset, Phone, ScriptedAgent, TONE_AMPLITUDE, Voice};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::peers::{Dialog, ScriptedTrunk};
use crate::support::{API_KEY, Process, Server, eventually, media_proxy, wait_for, wait_until};

pub const CALLER_HZ: f32 = 600.0;
pub const AGENT_HZ: f32 = 900.0;
pub const SPECIALIST_HZ: f32 = 1300.0;
pub const DIALER_HZ: f32 = 1700.0;
pub const HOLD_HZ: f32 = 425.0;
pub const CONTROLLER_KEY: &str = "controller-key-9d04c7e1";
/// The browser's or RTP caller's session id. It needs escaping in a path.
pub const CALLER: &str = "caller #1";

/// Lines to add to each part of the config.
#[derive(Default)]
pub struct Extra<'a> {
    pub top: &'a str,
    pub sip: &'a str,
    pub destination: &'a str,
}

pub struct Rig {
    pub engine: Server,
    pub controller: Process,
    pub url: String,
    /// The controller's routes speak JSON and problem documents, just as the engine's do.
    pub api: EngineClient,
    pub sip: SocketAddr,
    pub agent: ScriptedAgent,
    pub dialer: ScriptedAgent,
    _folder: TempDir,
}

impl Rig {
    pub async fn start(trunk: impl Display) -> Self {
        Self::start_with(trunk, Extra::default()).await
    }

    pub async fn start_with(trunk: impl Display, extra: Extra<'_>) -> Self {
        Self::start_on(Server::start().await, trunk, extra).await
    }

    pub async fn start_on(engine: Server, trunk: impl Display, extra: Extra<'_>) -> Self {
        let agent = ScriptedAgent::start(Voice::Tone(AGENT_HZ)).await.unwrap();
        let dialer = ScriptedAgent::start(Voice::Tone(DIALER_HZ)).await.unwrap();
        let Extra {
            top,
            sip,
            destination,
        } = extra;
        let (engine_url, agent_url, dialer_url) = (&engine.url, agent.url(), dialer.url());
        let config = format!(
            "listen = '127.0.0.1:0'\nengine = '{engine_url}'\n{top}\n\
             [sip]\nlisten = '127.0.0.1:0'\ntrunk = '{trunk}'\n{sip}\n\
             [inbound]\nagent.url = '{agent_url}'\n\
             [[destinations]]\nlabel = 'Billing'\ndial_number = '4000'\ndialer.url = '{dialer_url}'\n\
             headers = {{ X-Target-DNIS = '4001', X-Queue = 'gold; eu' }}\n{destination}\n"
        );
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("controller.toml");
        std::fs::write(&file, config).unwrap();
        let mut controller = Process::spawn(
            media_proxy()
                .args(["controller", "--config"])
                .arg(file)
                .env("MEDIA_PROXY_API_KEY", API_KEY)
                .env("MEDIA_PROXY_CONTROLLER_KEY", CONTROLLER_KEY),
        );
        let url = controller.line_after("listening on ").await;
        let sip = controller.line_after("SIP on ").await;
        Self {
            api: EngineClient::new(&url, CONTROLLER_KEY),
            sip: sip.split_once(' ').unwrap().1.parse().unwrap(),
            engine,
            controller,
            url,
            agent,
            dialer,
            _folder: folder,
        }
    }

    /// An RTP caller, with the id [`CALLER`], talking to the agent.
    pub async fn caller(&self) -> Phone {
        let phone = Phone::bind(Codec::Pcmu, Voice::Tone(CALLER_HZ))
            .await
            .unwrap();
        let fields =
            json!({"session_id": CALLER, "agent": self.agent.spec(), "metadata": {"tier": "free"}});
        phone.join(&self.engine.api, fields).await.unwrap();
        hears_only(&phone.headset, &[AGENT_HZ]).await;
        phone
    }

    /// The session id of the latest caller that the agent has answered.
    pub async fn answered_caller(&self) -> String {
        let parameters = wait_for("a call", async || parameters(&self.agent)).await;
        parameters["session_id"].as_str().unwrap().to_owned()
    }

    pub async fn try_post(
        &self,
        session_id: &str,
        route: &str,
        body: Value,
    ) -> Result<Value, ClientError> {
        self.api
            .post(
                &format!("/consult/{}/{route}", percent_encode(session_id)),
                body,
            )
            .await
    }

    pub async fn post(&self, session_id: &str, route: &str, body: Value) -> Value {
        self.try_post(session_id, route, body).await.unwrap()
    }

    /// Starts a consult for [`CALLER`], and returns the specialist's session id.
    pub async fn consult(&self, mut fields: Value) -> String {
        fields["context"] = json!("A double charge.");
        let started = self.post(CALLER, "start", fields).await;
        assert_eq!(started["state"], "dialing");
        started["consult_session_id"].as_str().unwrap().to_owned()
    }

    /// Waits for a state, and returns the whole status.
    pub async fn reaches(&self, session_id: &str, state: &str) -> Value {
        eventually(async || {
            let status = self
                .api
                .get(&format!("/consult/{}", percent_encode(session_id)))
                .await
                .unwrap();
            if status["state"] == state {
                Ok(status)
            } else {
                Err(format!("not {state}: {status}"))
            }
        })
        .await
    }

    pub async fn outcome(&self, session_id: &str) -> Value {
        self.reaches(session_id, "ended").await["outcome"].take()
    }

    pub async fn sessions_fall_to(&self, count: usize) {
        eventually(async || {
            let list = self.engine.api.get("/v1/sessions").await.unwrap();
            (list["sessions"].as_array().unwrap().len() == count)
                .then_some(())
                .ok_or(list.to_string())
        })
        .await;
    }

    pub async fn hang_up_caller(&self) {
        self.engine
            .post("/v1/rtp/hangup", json!({"session_id": CALLER}))
            .await;
    }
}

/// A consult whose specialist has answered.
pub struct Briefing {
    pub trunk: ScriptedTrunk,
    pub rig: Rig,
    pub caller: Phone,
    pub dialog: Dialog,
    pub dialer_id: String,
}

impl Briefing {
    pub async fn begin() -> Self {
        Self::begin_on(Server::start().await, "").await
    }

    pub async fn begin_on(engine: Server, destination: &str) -> Self {
        let trunk = ScriptedTrunk::start().await;
        let rig = Rig::start_on(
            engine,
            trunk.address(),
            Extra {
                destination,
                ..Extra::default()
            },
        )
        .await;
        let caller = rig.caller().await;
        let dialer_id = rig.consult(json!({})).await;
        let dialog = trunk.answer().await;
        rig.reaches(CALLER, "briefing").await;
        hears_only(&rig.dialer.headset, &[SPECIALIST_HZ]).await;
        Self {
            trunk,
            rig,
            caller,
            dialog,
            dialer_id,
        }
    }
}

/// The `parameters` of an agent's latest connection.
pub fn parameters(agent: &ScriptedAgent) -> Option<Value> {
    agent
        .events_named("start")
        .pop()
        .map(|mut start| start["parameters"].take())
}

/// Waits for a notice from the controller.
pub async fn notice(agent: &ScriptedAgent, kind: &str) -> Value {
    wait_for(kind, async || {
        let messages = agent.events_named("message").into_iter();
        messages
            .map(|mut message| message["data"].take())
            .find(|data| data["type"] == kind)
    })
    .await
}

/// Waits until these tones are heard, and no other party's.
pub async fn hears_only(headset: &Headset, tones: &[f32]) {
    levels_become(tones, async |hz| headset.level(hz)).await;
}

pub async fn levels_become(tones: &[f32], level: impl AsyncFn(f32) -> f32) {
    eventually(async || {
        for hz in [CALLER_HZ, AGENT_HZ, SPECIALIST_HZ, DIALER_HZ, HOLD_HZ] {
            let level = level(hz).await;
            let right = if tones.contains(&hz) {
                level > TONE_AMPLITUDE / 2.0
            } else {
                level < 0.01
            };
            if !right {
                return Err(format!("wanted only {tones:?}, but {hz} Hz is at {level}"));
            }
        }
        Ok(())
    })
    .await;
}

/// Timed by the caller's own audio from `position` on, so that a slow test cannot fail it.
pub async fn assert_agent_returns_within_a_second(caller: &Headset, position: usize) {
    let rate = caller.rate();
    let second = sample_count(rate, Duration::from_secs(1));
    wait_until("a second of audio", async || {
        caller.position() >= position + second
    })
    .await;
    let heard = caller.heard_since(position);
    let mut windows = heard[..second].chunks(second / 10);
    let returned = windows.any(|window| tone_level(window, rate, AGENT_HZ) > TONE_AMPLITUDE / 2.0);
    assert!(returned, "the caller did not hear the agent within 1 s");
    hears_only(caller, &[AGENT_HZ]).await;
}

/// Asserts that `actual` has every field of `expected`.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[name], value, "`{name}` of {actual}");
    }
}
