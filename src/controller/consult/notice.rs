//! What the controller tells the agents. Each notice has a `type` for code and a `text` for a model.

use serde_json::{Value, json};

use super::Role;
use crate::controller::translation::TranslationWish;

pub fn message(to: Role, text: &str) -> Value {
    let from = if to == Role::Agent {
        Role::Dialer
    } else {
        Role::Agent
    };
    json!({"type": "consult_message", "from": from, "text": text})
}

pub fn specialist_answered() -> Value {
    json!({"type": "specialist_answered", "text": "The call to the specialist has been answered."})
}

pub fn merge_requested(wish: &TranslationWish) -> Value {
    json!({
        "type": "merge_requested",
        "text": "The specialist is ready for the caller. Call merge_calls now.",
        "translation_needed": wish.translation_needed,
        "customer_language": wish.customer_language,
        "specialist_language": wish.specialist_language,
    })
}

pub fn merged() -> Value {
    json!({"type": "merged", "text": "The caller and the specialist are now talking."})
}

pub fn ended(to: Role, outcome: &Value) -> Value {
    let next_step = match to {
        Role::Agent => "You are back with the caller.",
        Role::Dialer => "Say a short goodbye to the specialist and hang up.",
    };
    json!({"type": "consult_ended", "text": format!("{} {next_step}", cause(outcome)), "outcome": outcome})
}

/// An outcome as a sentence.
pub fn cause(outcome: &Value) -> &'static str {
    match (
        outcome["code"].as_str(),
        outcome["sip_status_code"].as_u64(),
    ) {
        (None, _) => "The conversation between the caller and the specialist is over.",
        (Some("dial_failed"), Some(486 | 600)) => "The specialist's line is busy.",
        (Some("dial_failed"), Some(408 | 480)) => "The specialist is not answering.",
        (Some("dial_failed"), Some(603)) => "The specialist rejected the call.",
        (Some("dial_failed"), _) => "The specialist could not be reached.",
        (Some("declined"), _) => "The specialist declined to take the caller.",
        (Some("voicemail"), _) => "The call went to voicemail.",
        (Some("destination_left"), _) => "The specialist hung up.",
        (Some("caller_left"), _) => "The caller hung up.",
        (Some("timeout"), _) => "The specialist did not take the caller in time.",
        (Some("cancelled"), _) => "The transfer was cancelled.",
        (Some(_), _) => "The phone system ended the transfer.",
    }
}
