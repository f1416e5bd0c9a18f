//! The native dialect: binary PCM16 both ways, JSON actions in and JSON events out.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::complaint;
use crate::agent::port::{AgentLine, Notice, ToAgent};
use crate::audio::Rate;

const MAX_ACTION_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
enum Action {
    Mark { name: String },
    Clear {},
    Dtmf { digits: String },
    Hangup {},
}

pub(super) fn receive(text: &str, line: &mut AgentLine) -> Result<(), String> {
    if text.len() > MAX_ACTION_BYTES {
        return Err(format!(
            "an action may have at most {MAX_ACTION_BYTES} bytes; audio goes in binary messages"
        ));
    }
    match serde_json::from_str(text)
        .map_err(|error| format!("not an action: {}", complaint(error)))?
    {
        Action::Mark { name } => line.mark(name),
        Action::Clear {} => line.clear(),
        Action::Dtmf { digits } => line.dtmf(&digits),
        Action::Hangup {} => line.hangup(),
    }
    Ok(())
}

pub(super) fn start(
    session_id: &str,
    input_rate: Rate,
    output_rate: Rate,
    parameters: &Map<String, Value>,
) -> Value {
    json!({
        "event": "start",
        "session_id": session_id,
        "input_rate": input_rate,
        "output_rate": output_rate,
        "parameters": parameters,
    })
}

/// The event for anything but the start and audio.
pub(super) fn event(item: ToAgent) -> Option<Value> {
    Some(match item {
        ToAgent::Start | ToAgent::Audio(_) => return None,
        ToAgent::Mark { name, status } => json!({"event": "mark", "name": name, "status": status}),
        ToAgent::Cleared {
            played_ms,
            dropped_ms,
        } => {
            json!({"event": "cleared", "played_ms": played_ms, "dropped_ms": dropped_ms})
        }
        ToAgent::Notice(Notice::Phase {
            phase,
            hears,
            heard_by,
        }) => {
            json!({"event": "phase", "phase": phase, "hears": hears, "heard_by": heard_by})
        }
        ToAgent::Notice(Notice::Dtmf { digit, from }) => {
            json!({"event": "dtmf", "digit": digit, "from": from})
        }
        ToAgent::Notice(Notice::Message(data)) => json!({"event": "message", "data": data}),
        ToAgent::Error(detail) => json!({"event": "error", "detail": detail}),
        ToAgent::Stop { reason } => json!({"event": "stop", "reason": reason}),
    })
}
