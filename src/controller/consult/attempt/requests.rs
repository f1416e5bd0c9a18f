//! What the two AIs can ask of a consult.

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Consult, Role, State, notice};
use crate::client::{ClientError, session_path};
use crate::controller::config::PostMergeMode;
use crate::controller::engine::as_evidence;
use crate::controller::refusal::Refusal;
use crate::controller::translation::TranslationWish;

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

impl Consult {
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
                unlink["reason"] = as_evidence(&reason).into();
            }
            let outcome = self.ask_engine("unlink", unlink).await?;
            self.finish(outcome).await;
        }
        Ok(self.outcome.clone().unwrap_or_default())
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
