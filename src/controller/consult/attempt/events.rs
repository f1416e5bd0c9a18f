//! What a consult does when the phone or the engine has news.

use serde_json::{Value, json};

use super::{Consult, Role, State, notice};
use crate::client::ClientError;
use crate::controller::config::HoldMode;

impl Consult {
    pub async fn on_answer(&mut self) {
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

    pub async fn on_dialer_left(&mut self) {
        self.dialer_left = true;
        if self.state == State::Ended {
            self.hang_up_specialist().await;
        } else if self.merge_request.is_none() {
            // Nobody would brief the specialist, or ask for the merge.
            self.abandon(json!({"code": "cancelled", "reason": "dialer_left"}))
                .await;
        }
    }

    pub async fn on_outcome(&mut self, outcome: Value) {
        if self.state != State::Ended && outcome["consult_id"] == self.consult_id {
            self.finish(outcome).await;
        }
    }

    /// No outcome will come from the engine, so write the one that it would have.
    pub fn on_lost(&mut self) {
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
}
