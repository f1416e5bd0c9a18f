//! Starting a consult, and following it to its end.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tracing::Instrument;

use super::attempt::{Consult, Plan};
use super::{Consults, OUTCOME_LIFETIME, Shared, lock};
use crate::client::session_path;
use crate::controller::config::{Agent, ConsultTimeout, Destination, HoldMode, PostMergeMode};
use crate::controller::engine::{Signal, Watch};
use crate::controller::policy;
use crate::controller::refusal::Refusal;
use crate::controller::sip::{Line, new_session_id};

/// Stops a model that is stuck in a loop from ringing phones without end.
const MAX_ATTEMPTS: u32 = 20;
const DEFAULT_IVR_GOAL: &str =
    "Reach a human. If a phone menu answers, choose whatever leads to a person.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StartRequest {
    context: String,
    destination: Option<String>,
    dnis: Option<String>,
    hold_mode: Option<HoldMode>,
    post_merge_mode: Option<PostMergeMode>,
    consult_timeout_sec: Option<ConsultTimeout>,
}

impl Consults {
    /// Holds the caller and dials. Whatever can be refused is tried before the caller notices anything.
    pub async fn start(
        self: &Arc<Self>,
        caller_id: &str,
        request: StartRequest,
    ) -> Result<Value, Refusal> {
        let _turn = StartingTurn::take(&self.starting, caller_id)?;
        let destinations = &self.config.destinations;
        let destination = policy::choose_destination(destinations, request.destination.as_deref())?;
        let target = self
            .config
            .policy()
            .dial_target(destination, request.dnis.as_deref())?;
        let caller = self.engine.api.get(&session_path(caller_id)).await?;
        policy::check_condition(destination, &caller["metadata"])?;
        let attempt = self.clear_the_way(caller_id, &caller).await?;

        let specialist_id = new_session_id();
        let signals = self.engine.watch(&[caller_id, &specialist_id]).await?;
        let leg = json!({
            "parent_session_id": caller_id,
            "agent": briefed_dialer(destination, &request.context, caller_id, &specialist_id),
            "metadata": {"destination": destination.name()},
        });
        let (line, offer) = Line::open(&self.trunk, &specialist_id, leg).await?;
        let plan = Plan {
            caller_id: caller_id.to_owned(),
            specialist_id: specialist_id.clone(),
            attempt,
            config: self.config.clone(),
            destination_index: destinations
                .element_offset(destination)
                .expect("chosen from these"),
            hold_mode: request.hold_mode.unwrap_or(destination.hold_mode),
            post_merge_mode: request
                .post_merge_mode
                .unwrap_or(destination.post_merge_mode),
            timeout: request
                .consult_timeout_sec
                .unwrap_or(destination.consult_timeout_sec),
        };
        let consult = Consult::link(self.engine.clone(), plan).await?;
        let reply = consult.reply(&format!(
            "Calling {}. You will be told what happens.",
            destination.label
        ));

        let consult = Arc::new(tokio::sync::Mutex::new(consult));
        let session_ids = [caller_id.to_owned(), specialist_id.clone()];
        lock(&self.by_session_id).extend(session_ids.clone().map(|id| (id, consult.clone())));
        let (on_answer, answered) = oneshot::channel();
        let span = tracing::info_span!("specialist", session_id = specialist_id);
        tokio::spawn(line.dial(target, offer, on_answer).instrument(span));
        let consults = self.clone();
        let lifetime = async move {
            follow(&consult, signals, answered).await;
            tokio::time::sleep(OUTCOME_LIFETIME).await;
            consults.forget(&consult, session_ids);
        };
        tokio::spawn(lifetime.in_current_span());
        Ok(reply)
    }

    /// Refuses unless the caller is free, and returns the number of the new attempt.
    async fn clear_the_way(&self, caller_id: &str, caller: &Value) -> Result<u32, Refusal> {
        if !caller["consult"].is_null() {
            return Err(in_progress());
        }
        if !caller["parent_session_id"].is_null() {
            let detail = "Only the caller's own agent can start a consult. End this one instead.";
            return Err(Refusal::forbidden("not_a_caller", detail));
        }
        let earlier = match self.find(caller_id).await {
            // With no outcome in the engine, this is a new call that reuses an id.
            Ok(earlier) if !caller["last_outcome"].is_null() => earlier,
            _ => return Ok(1),
        };
        if earlier.plan.attempt >= MAX_ATTEMPTS {
            let detail = "This call has tried too many transfers. Do not try again; help the caller yourself.";
            return Err(Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                "too_many_attempts",
                detail,
            ));
        }
        // The last specialist may still be hearing an apology, and a caller has one at a time.
        earlier.hang_up_specialist().await;
        Ok(earlier.plan.attempt + 1)
    }
}

fn briefed_dialer(
    destination: &Destination,
    context: &str,
    caller_id: &str,
    specialist_id: &str,
) -> Agent {
    fn written(text: &Option<String>) -> Option<&str> {
        text.as_deref().filter(|text| !text.trim().is_empty())
    }
    destination.dialer.with_parameters([
        ("role", "dialer"),
        ("session_id", specialist_id),
        ("caller_session_id", caller_id),
        ("destination", &destination.label),
        (
            "brief",
            written(&destination.briefing_script).unwrap_or(context),
        ),
        (
            "ivr_navigation_goal",
            written(&destination.ivr_navigation_goal).unwrap_or(DEFAULT_IVR_GOAL),
        ),
    ])
}

/// Feeds the consult its events, until it has an outcome and the specialist's line is down.
async fn follow(consult: &Shared, mut signals: Watch, mut answered: oneshot::Receiver<()>) {
    loop {
        let signal = tokio::select! {
            signal = signals.next() => signal,
            picked_up = &mut answered, if !answered.is_terminated() => {
                if picked_up.is_ok() {
                    consult.lock().await.on_answer().await;
                }
                continue;
            }
        };
        let mut consult = consult.lock().await;
        match signal {
            Signal::ConsultEnded(outcome) => consult.on_outcome(outcome).await,
            Signal::AgentLeft { session_id } if session_id == consult.plan.specialist_id => {
                consult.on_dialer_left().await
            }
            Signal::SessionEnded { session_id } if session_id == consult.plan.specialist_id => {
                // The engine reports a consult's end first, so this is the last word.
                return consult.on_lost();
            }
            Signal::Lost => return consult.on_lost(),
            _ => {}
        }
    }
}

fn in_progress() -> Refusal {
    Refusal::conflict(
        "consult_in_progress",
        "This call already has a consult. Wait for it, or cancel it before you start another.",
    )
}

/// Models repeat tool calls: of two `start`s at once, only one may dial.
struct StartingTurn<'a> {
    starting: &'a Mutex<HashSet<String>>,
    caller_id: &'a str,
}

impl<'a> StartingTurn<'a> {
    fn take(starting: &'a Mutex<HashSet<String>>, caller_id: &'a str) -> Result<Self, Refusal> {
        if !lock(starting).insert(caller_id.to_owned()) {
            return Err(in_progress());
        }
        Ok(Self {
            starting,
            caller_id,
        })
    }
}

impl Drop for StartingTurn<'_> {
    fn drop(&mut self) {
        lock(self.starting).remove(self.caller_id);
    }
}
