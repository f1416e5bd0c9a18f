//! The console's call: a browser, and the built-in parties around it.

use std::time::{Duration, Instant};

use anyhow::Context;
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
    /// The stand-ins for the agent and for the dialer, while the scene is translated.
    translators: Option<[ScriptedAgent; 2]>,
    scene: Scene,
    turn: usize,
    line: Option<(Role, Clip)>,
    line_ends: Instant,
}

impl Call {
    /// Relays the browser's offer, as an application's back end would. Also returns the answer.
    pub async fn start(engine: EngineClient, offer: &str) -> anyhow::Result<(Self, Value)> {
        let agent = ScriptedAgent::start(Voice::Silent).await?;
        let answer = engine
            .post(
                "/v1/webrtc/offer",
                json!({"sdp": offer, "agent": agent.spec()}),
            )
            .await?;
        let call = Self {
            engine,
            session_id: answer["session_id"]
                .as_str()
                .context("no session id")?
                .to_owned(),
            agent,
            specialist: None,
            translators: None,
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
        let mut fields = json!({});
        let mut translators = None;
        match scene {
            Scene::Whisper => {
                fields["gains"] =
                    json!({"specialist": {"agent": 1}, "agent": {"caller": 1, "specialist": 1}})
            }
            Scene::Translated => {
                let caller = ScriptedAgent::start(Voice::Silent).await?;
                let specialist = ScriptedAgent::start(Voice::Silent).await?;
                fields["translators"] =
                    json!({"caller": caller.spec(), "specialist": specialist.spec()});
                translators = Some([caller, specialist]);
            }
            _ => fields["timeout_ms"] = json!(HOLD_LIMIT_MS),
        }
        set_phase(&self.engine, &self.session_id, scene.phase(), fields).await?;
        self.begin(scene);
        self.translators = translators;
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
            self.translators = None;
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
        match (role, &self.translators) {
            (Role::Caller, _) => None,
            (Role::Specialist, _) => Some(&leg?.phone.headset),
            (Role::Agent, None) => Some(&self.agent.headset),
            (Role::Dialer, None) => Some(&leg?.dialer.headset),
            (Role::Agent, Some([stand_in, _])) | (Role::Dialer, Some([_, stand_in])) => {
                Some(&stand_in.headset)
            }
        }
    }
}
