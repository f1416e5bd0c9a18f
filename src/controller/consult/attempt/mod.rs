//! One attempt to bring a specialist in: its state, its beginning and its end.

mod events;
mod requests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::requests::EndRequest;
use super::notice;
use crate::client::ClientError;
use crate::controller::config::{Config, ConsultTimeout, Destination, HoldMode, PostMergeMode};
use crate::controller::engine::Engine;
use crate::controller::translation::TranslationWish;

/// One of the two AIs.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Agent,
    Dialer,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Dialing,
    Briefing,
    Merged,
    Ended,
}

/// What `start` settled.
pub(super) struct Plan {
    pub caller_id: String,
    pub specialist_id: String,
    pub attempt: u32,
    pub config: Arc<Config>,
    pub destination_index: usize,
    pub hold_mode: HoldMode,
    pub post_merge_mode: PostMergeMode,
    pub timeout: ConsultTimeout,
}

pub struct Consult {
    pub(super) plan: Plan,
    engine: Engine,
    consult_id: Value,
    state: State,
    merge_request: Option<TranslationWish>,
    dialer_left: bool,
    outcome: Option<Value>,
}

impl Consult {
    /// Opens the engine's consult, while the specialist's phone has yet to ring.
    pub(super) async fn link(engine: Engine, plan: Plan) -> Result<Self, ClientError> {
        let link = json!({
            "session_id": plan.caller_id,
            "consult_session_id": plan.specialist_id,
            "phase": if plan.hold_mode == HoldMode::TalkAndListen { "off" } else { "hold" },
            "timeout_ms": plan.timeout.ms,
        });
        let linked = engine.consult("link", link).await;
        if linked.is_err() {
            engine.hang_up(&plan.specialist_id, json!({})).await;
        }
        Ok(Self {
            consult_id: linked?["consult_id"].take(),
            plan,
            engine,
            state: State::Dialing,
            merge_request: None,
            dialer_left: false,
            outcome: None,
        })
    }

    pub fn status(&self) -> Value {
        let mut status = json!({
            "state": self.state,
            "destination": self.destination().name(),
            "consult_id": self.consult_id,
            "session_id": self.plan.caller_id,
            "consult_session_id": self.plan.specialist_id,
            "merge_requested": self.merge_request.is_some(),
        });
        if let Some(outcome) = &self.outcome {
            status["outcome"] = outcome.clone();
        }
        status
    }

    pub(super) fn reply(&self, message: &str) -> Value {
        let mut reply = self.status();
        reply["message"] = message.into();
        reply
    }

    /// Ends an unmerged consult on the controller's own account.
    pub(super) async fn abandon(&mut self, unlink: Value) {
        if matches!(self.state, State::Dialing | State::Briefing)
            && let Ok(outcome) = self.ask_engine("unlink", unlink).await
        {
            self.finish(outcome).await;
        }
    }

    async fn finish(&mut self, outcome: Value) {
        tracing::info!(result = %outcome["result"], code = %outcome["code"], "the consult ended");
        // Someone who was being briefed gets the engine's 15 s for a goodbye. Nobody else waits.
        let owes_goodbye = self.state == State::Briefing
            && !self.dialer_left
            && !matches!(outcome["code"].as_str(), Some("voicemail" | "dial_failed"));
        if owes_goodbye {
            self.tell(Role::Dialer, notice::ended(Role::Dialer, &outcome))
                .await;
        } else {
            self.hang_up_specialist().await;
        }
        self.tell(Role::Agent, notice::ended(Role::Agent, &outcome))
            .await;
        (self.state, self.outcome) = (State::Ended, Some(outcome));
    }

    pub(super) async fn hang_up_specialist(&self) {
        self.engine
            .hang_up(&self.plan.specialist_id, json!({}))
            .await;
    }

    /// A consult route, guarded so that it can touch only this attempt.
    async fn ask_engine(&self, action: &str, mut body: Value) -> Result<Value, ClientError> {
        body["session_id"] = self.plan.caller_id.clone().into();
        body["consult_id"] = self.consult_id.clone();
        self.engine.consult(action, body).await
    }

    /// A notice for an agent that has left is no loss.
    async fn tell(&self, role: Role, notice: Value) {
        let _gone = self.engine.tell_agent(self.session_of(role), notice).await;
    }

    fn session_of(&self, role: Role) -> &str {
        match role {
            Role::Agent => &self.plan.caller_id,
            Role::Dialer => &self.plan.specialist_id,
        }
    }

    fn destination(&self) -> &Destination {
        &self.plan.config.destinations[self.plan.destination_index]
    }
}
