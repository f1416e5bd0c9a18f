//! One attempt to bring a specialist in: what each request and event does in each state.

use std::sync::Arc;

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::notice;
use crate::client::{ClientError, session_path};
use crate::controller::config::{Config, ConsultTimeout, Destination, HoldMode, PostMergeMode};
use crate::controller::engine::Engine;
use crate::controller::refusal::Refusal;
use crate::controller::translation::TranslationWish;

/// One of the two AIs.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Agent,
    Dialer,
}

/// The body of `abort` and `cancel`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EndRequest {
    code: Option<EndCode>,
    reason: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum EndCode {
    Declined,
    Voicemail,
    DialFailed,
    Cancelled,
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

    pub async fn message(&self, to: Role, text: &str) -> Result<Value, Refusal> {
        self.refuse_if_ended()?;
        let session_id = self.session_of(to);
        if self.engine.api.get(&session_path(session_id)).await?["agent"].is_null() {
            let detail = "The other assistant has left the call, so the message was not delivered. Go on without it.";
            return Err(Refusal::conflict("agent_left", detail));
        }
        self.engine
            .tell_agent(session_id, notice::message(to, text))
            .await?;
        Ok(self.reply("The message was delivered."))
    }

    pub async fn request_merge(&mut self, wish: TranslationWish) -> Result<Value, Refusal> {
        if self.is_merged_else_mergeable()? {
            return Ok(self.reply("The calls are already merged."));
        }
        // Checked now, while the one who can correct it is asking.
        wish.translators(self.destination().post_merge_translation.as_ref())?;
        self.tell(Role::Agent, notice::merge_requested(&wish)).await;
        self.merge_request = Some(wish);
        Ok(self.reply("The merge was requested. Ask the specialist to stay on the line."))
    }

    pub async fn merge(&mut self, wish: TranslationWish) -> Result<Value, Refusal> {
        if self.is_merged_else_mergeable()? {
            return Ok(self.reply("The calls are already merged."));
        }
        let wish = wish.or(&self.merge_request.clone().unwrap_or_default());
        let change = match wish.translators(self.destination().post_merge_translation.as_ref())? {
            Some(translators) => json!({"phase": "translated", "translators": translators}),
            None => json!({"phase": match self.plan.post_merge_mode {
                PostMergeMode::DropBothAgents => "merged",
                PostMergeMode::KeepAgentA => "merged_with_agent",
                PostMergeMode::KeepBoth => "merged_with_both",
            }}),
        };
        let phase = change["phase"].clone();
        self.ask_engine("phase", change)
            .await
            .map_err(merge_refusal)?;
        self.state = State::Merged;
        tracing::info!(%phase, "merged");
        if phase != "translated" {
            self.tell(Role::Dialer, notice::merged()).await;
        }
        let mut reply = self.reply("The caller and the specialist are now talking.");
        reply["phase"] = phase;
        Ok(reply)
    }

    /// `abort` by the dialer, or `cancel` by the agent. Repeating it returns the same outcome.
    pub async fn end(&mut self, by: Role, request: EndRequest) -> Result<Value, Refusal> {
        if self.state == State::Merged && by == Role::Dialer {
            let detail =
                "The caller and the specialist are already talking, so there is nothing to abort.";
            return Err(Refusal::conflict("already_merged", detail));
        }
        if self.state != State::Ended {
            let usual_code = if by == Role::Dialer {
                EndCode::Declined
            } else {
                EndCode::Cancelled
            };
            let mut unlink = json!({"code": request.code.unwrap_or(usual_code)});
            if let Some(reason) = request.reason {
                unlink["reason"] = notice::brief_reason(&reason).into();
            }
            let outcome = self.ask_engine("unlink", unlink).await?;
            self.finish(outcome).await;
        }
        Ok(self.outcome.clone().unwrap_or_default())
    }

    /// Ends an unmerged consult on the controller's own account.
    pub(super) async fn abandon(&mut self, unlink: Value) {
        if matches!(self.state, State::Dialing | State::Briefing)
            && let Ok(outcome) = self.ask_engine("unlink", unlink).await
        {
            self.finish(outcome).await;
        }
    }

    pub(super) async fn on_answer(&mut self) {
        if self.state != State::Dialing {
            return;
        }
        match self.begin_briefing().await {
            Ok(()) => self.state = State::Briefing,
            // If someone has just left, the engine's own outcome comes first and stands.
            Err(error) => {
                tracing::info!(%error, "could not begin the briefing");
                return self.abandon(json!({"code": "dial_failed"})).await;
            }
        }
        for role in [Role::Dialer, Role::Agent] {
            self.tell(role, notice::specialist_answered()).await;
        }
    }

    async fn begin_briefing(&self) -> Result<(), ClientError> {
        // The phase comes first, so that a listening caller hears the dialer's first word.
        if self.plan.hold_mode != HoldMode::Music {
            let mut change = json!({"phase": "hold_listening"});
            if self.plan.hold_mode == HoldMode::TalkAndListen {
                let hears_caller = json!({"caller": 1});
                change["gains"] = json!({
                    "agent": hears_caller, "specialist": hears_caller, "dialer": hears_caller,
                    "caller": {"agent": 1},
                });
            }
            self.ask_engine("phase", change).await?;
        }
        self.engine
            .mark_answered(&self.plan.specialist_id)
            .await
            .map(drop)
    }

    pub(super) async fn on_dialer_left(&mut self) {
        self.dialer_left = true;
        if self.state == State::Ended {
            self.hang_up_specialist().await;
        } else if self.merge_request.is_none() {
            // Nobody would brief the specialist, or ask for the merge.
            self.abandon(json!({"code": "cancelled", "reason": "dialer_left"}))
                .await;
        }
    }

    pub(super) async fn on_outcome(&mut self, outcome: Value) {
        if self.state != State::Ended && outcome["consult_id"] == self.consult_id {
            self.finish(outcome).await;
        }
    }

    /// No outcome will come from the engine, so write the one that it would have.
    pub(super) fn on_lost(&mut self) {
        if self.state == State::Ended {
            return;
        }
        let mut outcome = json!({
            "type": "consult_end",
            "consult_id": self.consult_id,
            "session_id": self.plan.caller_id,
            "consult_session_id": self.plan.specialist_id,
            "result": "completed",
            "message": "lost the engine",
            "disconnect_reason": "engine_lost",
        });
        if self.state != State::Merged {
            outcome["result"] = "failed".into();
            outcome["code"] = "room_closed".into();
        }
        (self.state, self.outcome) = (State::Ended, Some(outcome));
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

    fn is_merged_else_mergeable(&self) -> Result<bool, Refusal> {
        self.refuse_if_ended()?;
        if self.state == State::Dialing {
            let detail = "The specialist has not answered yet. Wait until they do.";
            return Err(Refusal::conflict("not_answered", detail));
        }
        Ok(self.state == State::Merged)
    }

    fn refuse_if_ended(&self) -> Result<(), Refusal> {
        match &self.outcome {
            Some(outcome) => {
                let detail = format!(
                    "The consult is over, so do not try that again. {}",
                    notice::cause(outcome)
                );
                Err(Refusal::conflict("consult_ended", detail))
            }
            None => Ok(()),
        }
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

fn merge_refusal(error: ClientError) -> Refusal {
    let mut refusal = Refusal::from(error);
    if refusal.status == StatusCode::BAD_GATEWAY {
        refusal.detail = "A translator is unreachable, so the calls were not merged and everyone is still on the line. \
                          Try once more, or cancel the consult."
            .into();
    }
    refusal
}
