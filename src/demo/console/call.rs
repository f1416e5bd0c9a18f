//! The console's call: a browser, and the built-in parties around it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::scene::Scene;
use crate::client::{EngineClient, session_path};
use crate::demo::cast::{Role, SpecialistLeg, hang_up, set_phase};
use crate::demo::clips::Clip;
use crate::probe::{Headset, ScriptedAgent, Voice};

const PAUSE: Duration = Duration::from_millis(700);
/// A visitor may well stay on hold for longer than a real caller should.
const HOLD_LIMIT_MS: u32 = 3_600_000;

pub struct Call {
    engine: EngineClient,
    pub session_id: String,
    agent: ScriptedAgent,
    specialist: Option<SpecialistLeg>,
    /// Takes the agent's seat in `translated`.
    caller_translator: ScriptedAgent,
    /// Takes the dialer's seat.
    specialist_translator: ScriptedAgent,
    scene: Scene,
    turn: usize,
    line: Option<(Role, Clip)>,
    line_ends: Instant,
}

impl Call {
    /// Relays the browser's offer, as an application's back end would. Also returns the answer.
    pub async fn start(engine: EngineClient, offer: &str) -> anyhow::Result<(Self, Value)> {
        let agent = ScriptedAgent::start(Voice::Silent).await?;
        let session_id = Role::Caller.new_session_id();
        let request = json!({"session_id": session_id, "sdp": offer, "agent": agent.spec()});
        let answer = engine.post("/v1/webrtc/offer", request).await?;
        let call = Self {
            engine,
            session_id,
            agent,
            specialist: None,
            caller_translator: ScriptedAgent::start(Voice::Silent).await?,
            specialist_translator: ScriptedAgent::start(Voice::Silent).await?,
            scene: Scene::Off,
            turn: 0,
            line: None,
            line_ends: Instant::now(),
        };
        Ok((call, answer))
    }

    /// Changes scene, dialling the specialist the first time that one is needed.
    pub async fn show(&mut self, scene: Scene) -> anyhow::Result<()> {
        if scene == self.scene {
            return Ok(());
        }
        if self.specialist.is_none() {
            self.specialist = Some(SpecialistLeg::dial(&self.engine, &self.session_id).await?);
        }
        let fields = match scene {
            Scene::Whisper => json!({"gains": {
                "specialist": {"agent": 1},
                "agent": {"caller": 1, "specialist": 1},
            }}),
            Scene::Translated => json!({"translators": {
                "caller": self.caller_translator.spec(),
                "specialist": self.specialist_translator.spec(),
            }}),
            _ => json!({"timeout_ms": HOLD_LIMIT_MS}),
        };
        set_phase(&self.engine, &self.session_id, scene.phase(), fields).await?;
        self.begin(scene);
        Ok(())
    }

    /// Sends the specialist away, and returns the caller to the agent.
    pub async fn end_consult(&mut self) -> anyhow::Result<()> {
        if let Some(leg) = self.specialist.take() {
            let unlink = json!({"session_id": self.session_id});
            self.engine
                .post("/v1/webrtc/consult/unlink", unlink)
                .await?;
            hang_up(&self.engine, &leg.session_id).await?;
            self.begin(Scene::Off);
        }
        Ok(())
    }

    pub async fn end(self) -> anyhow::Result<()> {
        hang_up(&self.engine, &self.session_id).await?;
        match &self.specialist {
            Some(leg) => hang_up(&self.engine, &leg.session_id).await,
            None => Ok(()),
        }
    }

    /// Starts the scene's next line once the last one is over.
    pub fn keep_talking(&mut self) {
        if Instant::now() < self.line_ends {
            return;
        }
        let lines = self.scene.lines();
        let (role, clip) = lines[self.turn % lines.len()];
        self.turn += 1;
        self.line_ends = Instant::now() + clip.duration() + PAUSE;
        self.line = self.headset(role).map(|headset| {
            headset.say(clip.voice());
            (role, clip)
        });
    }

    /// What the page shows. The levels and gains are the engine's own.
    pub async fn view(&self) -> Value {
        let status = async |id: &str| self.engine.get(&session_path(id)).await.ok();
        let specialist = match &self.specialist {
            Some(leg) => status(&leg.session_id).await,
            None => None,
        };
        json!({
            "scene": self.scene,
            "line": self.line.map(|(role, clip)| json!({"role": role, "text": clip.text()})),
            "caller": status(&self.session_id).await,
            "specialist": specialist,
        })
    }

    fn begin(&mut self, scene: Scene) {
        if let Some(headset) = self.line.and_then(|(role, _)| self.headset(role)) {
            headset.say(Voice::Silent);
        }
        (self.scene, self.turn, self.line, self.line_ends) = (scene, 0, None, Instant::now());
    }

    fn headset(&self, role: Role) -> Option<&Headset> {
        let leg = self.specialist.as_ref();
        Some(match (role, self.scene) {
            (Role::Caller, _) => return None,
            (Role::Specialist, _) => &leg?.phone.headset,
            (Role::Agent, Scene::Translated) => &self.caller_translator.headset,
            (Role::Dialer, Scene::Translated) => &self.specialist_translator.headset,
            (Role::Agent, _) => &self.agent.headset,
            (Role::Dialer, _) => &leg?.dialer.headset,
        })
    }
}
