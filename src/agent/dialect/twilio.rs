//! The `twilio` dialect: Twilio Media Streams, JSON with base64 mu-law at 8 kHz.

use std::borrow::Cow;

use base64::Engine as _;
use base64::engine::DecodePaddingMode;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Message, complaint, text};
use crate::agent::port::{AgentLine, Notice, ToAgent, pcm_bytes, pcm_samples};
use crate::audio::{FRAME, Rate};
use crate::codec::g711::{i16_to_ulaw, ulaw_to_i16};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    PAD.with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

#[derive(Deserialize)]
struct Incoming<'a> {
    #[serde(borrow)]
    event: Cow<'a, str>,
    #[serde(borrow)]
    media: Option<Media<'a>>,
    mark: Option<Mark>,
}

#[derive(Deserialize)]
struct Media<'a> {
    #[serde(borrow)]
    payload: Cow<'a, str>,
}

#[derive(Deserialize)]
struct Mark {
    name: String,
}

pub(super) fn receive(text: &str, line: &mut AgentLine) -> Result<(), String> {
    let message: Incoming = serde_json::from_str(text).map_err(complaint)?;
    match &*message.event {
        "media" => {
            let payload = message
                .media
                .ok_or("a media event needs media.payload")?
                .payload;
            let ulaw = BASE64
                .decode(&*payload)
                .map_err(|error| format!("media.payload is not base64: {error}"))?;
            line.speak(&pcm_bytes(ulaw.into_iter().map(ulaw_to_i16)));
        }
        "mark" => line.mark(message.mark.ok_or("a mark event needs mark.name")?.name),
        "clear" => line.clear(),
        other => return Err(complaint(format_args!("unknown event {other:?}"))),
    }
    Ok(())
}

pub(super) fn connected() -> Message {
    text(&json!({"event": "connected", "protocol": "Call", "version": "1.0.0"}))
}

/// The ids are always made up: a bot that ends may ask Twilio itself to hang up its `callSid`.
pub(super) struct Stream {
    stream_sid: String,
    call_sid: String,
    account_sid: String,
    sequence_number: u64,
    frames_sent: u64,
}

impl Stream {
    pub fn new() -> Self {
        let sid = |prefix| format!("{prefix}{:032x}", rand::random::<u128>());
        Self {
            stream_sid: sid("MZ"),
            call_sid: sid("CA"),
            account_sid: sid("AC"),
            sequence_number: 0,
            frames_sent: 0,
        }
    }

    /// Twilio's `start` for the native one. Its parameters can only be strings.
    pub fn start(&mut self, native: &Value) -> Message {
        let mut parameters =
            Map::from_iter([("session_id".to_owned(), native["session_id"].clone())]);
        for (name, value) in native["parameters"].as_object().into_iter().flatten() {
            let value = value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned);
            parameters.insert(name.clone(), value.into());
        }
        let start = json!({
            "streamSid": self.stream_sid,
            "callSid": self.call_sid,
            "accountSid": self.account_sid,
            "tracks": ["inbound"],
            "customParameters": parameters,
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
        });
        self.event("start", start)
    }

    pub fn encode(&mut self, item: ToAgent) -> Option<Message> {
        Some(match item {
            ToAgent::Audio(pcm) => self.media(&pcm),
            ToAgent::Mark { name, .. } => self.event("mark", json!({"name": name})),
            ToAgent::Notice(Notice::Dtmf { digit, .. }) => {
                self.event("dtmf", json!({"track": "inbound_track", "digit": digit}))
            }
            ToAgent::Notice(Notice::Message(data)) => self.event("message", json!({"data": data})),
            ToAgent::Stop { .. } => self.event(
                "stop",
                json!({"accountSid": self.account_sid, "callSid": self.call_sid}),
            ),
            ToAgent::Start
            | ToAgent::Cleared { .. }
            | ToAgent::Error(_)
            | ToAgent::Notice(Notice::Phase { .. }) => {
                return None;
            }
        })
    }

    fn event(&mut self, name: &str, body: Value) -> Message {
        self.sequence_number += 1;
        text(&json!({
            "event": name,
            "sequenceNumber": self.sequence_number.to_string(),
            "streamSid": self.stream_sid,
            name: body,
        }))
    }

    /// Sent fifty times a second, and nothing in it needs escaping, so no JSON tree is built.
    fn media(&mut self, pcm: &[u8]) -> Message {
        let mut ulaw = [0; Rate::Hz8000.frame_samples()];
        for (byte, sample) in ulaw.iter_mut().zip(pcm_samples(pcm)) {
            *byte = i16_to_ulaw(sample);
        }
        let timestamp_ms = self.frames_sent * FRAME.as_millis() as u64;
        self.frames_sent += 1;
        self.sequence_number += 1;
        Message::text(format!(
            r#"{{"event":"media","sequenceNumber":"{}","streamSid":"{}","media":{{"track":"inbound","chunk":"{}","timestamp":"{timestamp_ms}","payload":"{}"}}}}"#,
            self.sequence_number,
            self.stream_sid,
            self.frames_sent,
            BASE64.encode(ulaw),
        ))
    }
}
