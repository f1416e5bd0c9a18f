//! The built-in parties, and the requests that bring them into a call.

use std::sync::atomic::{AtomicU32, Ordering};

use serde::Serialize;
use serde_json::{Value, json};

use crate::client::EngineClient;
use crate::codec::Codec;
use crate::probe::{Phone, ScriptedAgent, Voice};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Caller,
    Agent,
    Specialist,
    Dialer,
}

impl Role {
    pub const ALL: [Role; 4] = [Role::Caller, Role::Agent, Role::Specialist, Role::Dialer];

    /// An id such as `caller-1`, which reads better in a log than one that the engine mints.
    pub fn new_session_id(self) -> String {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        format!("{}-{}", self.name(), NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// As the API spells it.
    pub fn name(self) -> &'static str {
        match self {
            Role::Caller => "caller",
            Role::Agent => "agent",
            Role::Specialist => "specialist",
            Role::Dialer => "dialer",
        }
    }
}

/// The B-leg: a specialist on a G.711 phone, and the agent that briefs them.
pub struct SpecialistLeg {
    pub session_id: String,
    pub phone: Phone,
    pub dialer: ScriptedAgent,
}

impl SpecialistLeg {
    /// Creates the leg and links it to the caller's session, which keeps its phase.
    pub async fn dial(engine: &EngineClient, caller_id: &str) -> anyhow::Result<Self> {
        let phone = Phone::bind(Codec::Pcmu, Voice::Silent).await?;
        let dialer = ScriptedAgent::start(Voice::Silent).await?;
        let fields = json!({
            "session_id": Role::Specialist.new_session_id(),
            "parent_session_id": caller_id,
            "agent": dialer.spec(),
        });
        let session_id = phone.join(engine, fields).await?;
        engine
            .post("/v1/webrtc/consult/link", json!({"session_id": caller_id}))
            .await?;
        Ok(Self {
            session_id,
            phone,
            dialer,
        })
    }
}

/// Changes phase and returns the consult's state. `fields` is the rest of the request.
pub async fn set_phase(
    engine: &EngineClient,
    caller_id: &str,
    phase: &str,
    mut fields: Value,
) -> anyhow::Result<Value> {
    fields["session_id"] = json!(caller_id);
    fields["phase"] = json!(phase);
    Ok(engine.post("/v1/webrtc/consult/phase", fields).await?)
}

/// Ends a session, unless it has ended already.
pub async fn hang_up(engine: &EngineClient, session_id: &str) -> anyhow::Result<()> {
    match engine
        .post("/v1/webrtc/hangup", json!({"session_id": session_id}))
        .await
    {
        Err(error) if error.code() != Some("session_not_found") => Err(error.into()),
        _ => Ok(()),
    }
}
