//! The tools that the two models are given, as JSON Schema, with the route that runs each.

use serde_json::{Value, json};

use super::config::Destination;
use super::translation::Activation;

/// The body of `GET /tools`. Hold, merge mode and timeout are left out: a caller should not be able to talk a model into them.
pub fn catalogue(destinations: &[Destination]) -> Value {
    let translation = translation_properties(destinations);
    let reason = text("Why, in a few words.");
    let mut send_to_consult = tool(
        "send_to_consult",
        "message",
        "Send a message to the assistant that is briefing the specialist, such as the answer to its question.",
        json!({"text": text("The message.")}),
        &["text"],
    );
    send_to_consult["fixed"] = json!({"to": "dialer"});
    let mut send_to_origin = tool(
        "send_to_origin",
        "message",
        "Send a message to the assistant that answered the caller, such as a question from the specialist.",
        json!({"text": text("The message.")}),
        &["text"],
    );
    send_to_origin["fixed"] = json!({"to": "agent"});
    json!({
        "agent": [
            start_consult(destinations),
            send_to_consult,
            tool(
                "merge_calls",
                "merge",
                "Connect the caller to the specialist. Call it when you are told that the specialist is ready.",
                translation.clone(),
                &[],
            ),
            tool(
                "cancel_consult",
                "cancel",
                "Give up the transfer: hang up on the specialist and go back to the caller.",
                json!({"reason": reason}),
                &[],
            ),
        ],
        "dialer": [
            send_to_origin,
            tool(
                "request_merge",
                "request-merge",
                "Ask for the caller to be connected. Call it once a person has heard the brief and agreed to take the call.",
                translation,
                &[],
            ),
            tool(
                "abort_consult",
                "abort",
                "Give up the transfer, so that the caller goes back to their assistant.",
                json!({
                    "code": {
                        "type": "string",
                        "enum": ["declined", "voicemail", "dial_failed"],
                        "description": "declined: a person said no. voicemail: an answering machine. dial_failed: no person can be reached.",
                    },
                    "reason": reason,
                }),
                &["code"],
            ),
        ],
    })
}

fn start_consult(destinations: &[Destination]) -> Value {
    let mut properties = json!({
        "context": text("What the specialist needs to know: who is calling, what they want and what has been tried."),
    });
    let mut required = vec!["context"];
    if !destinations.is_empty() {
        let choices: Vec<_> = destinations.iter().map(describe).collect();
        properties["destination"] = text(&format!("Whom to call. {}", choices.join("; ")));
        properties["destination"]["enum"] = destinations.iter().map(Destination::name).collect();
    }
    if destinations.len() > 1 {
        required.push("destination");
    }
    let open: Vec<_> = destinations
        .iter()
        .filter(|it| it.allow_llm_chosen_dnis)
        .map(Destination::name)
        .collect();
    if !open.is_empty() {
        properties["dnis"] = text(&format!(
            "The number or extension to reach, as dial digits. Only for: {}.",
            open.join(", ")
        ));
    }
    tool(
        "start_consult",
        "start",
        "Put the caller on hold and call a human specialist, who is briefed before taking over. \
         Tell the caller first: they may not hear you afterwards.",
        properties,
        &required,
    )
}

fn describe(destination: &Destination) -> String {
    let about = [
        destination.id.as_ref().map(|_| destination.label.as_str()),
        destination.description.as_deref(),
    ];
    let about: Vec<_> = about.into_iter().flatten().collect();
    match about.is_empty() {
        true => destination.name().to_owned(),
        false => format!("{} ({})", destination.name(), about.join(": ")),
    }
}

/// Only what some destination can honour is offered.
fn translation_properties(destinations: &[Destination]) -> Value {
    let mut properties = json!({});
    for translation in destinations
        .iter()
        .filter_map(|it| it.post_merge_translation.as_ref())
    {
        properties["customer_language"] = text(
            "The caller's language as a BCP-47 tag, such as es-MX. Give both languages or neither.",
        );
        properties["specialist_language"] =
            text("The specialist's language as a BCP-47 tag, such as en-US.");
        if translation.activation == Activation::AgentDecides {
            properties["translation_needed"] = json!({
                "type": "boolean",
                "description": "True if the caller and the specialist share no language.",
            });
        }
    }
    properties
}

fn tool(name: &str, route: &str, description: &str, properties: Value, required: &[&str]) -> Value {
    json!({
        "name": name,
        "description": description,
        "parameters": {"type": "object", "properties": properties, "required": required, "additionalProperties": false},
        "route": route,
        "fixed": {},
    })
}

fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}
