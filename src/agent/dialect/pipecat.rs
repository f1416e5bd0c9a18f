//! The `pipecat` dialect: protobuf frames, with RTVI messages inside some of them.

use bytes::Bytes;
use prost::Message as _;
use serde_json::{Value, json};

use super::converter::Converter;
use super::{Message, complaint, native};
use crate::agent::port::{AgentLine, Notice, ToAgent, pcm_bytes, pcm_samples};
use crate::audio::Rate;

const RTVI_VERSION: &str = "2.3.0";
const MAX_CHANNELS: u32 = 8;
/// Longer messages are transcripts and the like, never actions.
const MAX_ACTION_MESSAGE_BYTES: usize = 4096;

/// The parts of Pipecat's `frames.proto` that matter here. Text and transcription frames are skipped.
#[derive(prost::Message)]
struct Frame {
    #[prost(message, optional, tag = "2")]
    audio: Option<AudioFrame>,
    #[prost(message, optional, tag = "4")]
    message: Option<MessageFrame>,
    #[prost(message, optional, tag = "5")]
    interruption: Option<()>,
}

#[derive(prost::Message)]
struct AudioFrame {
    #[prost(bytes = "bytes", tag = "3")]
    audio: Bytes,
    #[prost(uint32, tag = "4")]
    sample_rate: u32,
    #[prost(uint32, tag = "5")]
    num_channels: u32,
}

#[derive(prost::Message)]
struct MessageFrame {
    #[prost(string, tag = "1")]
    json: String,
}

/// Plays the part of Pipecat's web client.
pub(super) struct Client {
    input_rate: Rate,
    messages_sent: u64,
    /// Present while the bot speaks at another rate than its line's.
    converter: Option<Box<Converter>>,
}

impl Client {
    pub fn new(input_rate: Rate) -> Self {
        Self {
            input_rate,
            messages_sent: 0,
            converter: None,
        }
    }

    pub fn receive(&mut self, frame: Bytes, line: &mut AgentLine) -> Result<(), String> {
        let frame = Frame::decode(frame).map_err(complaint)?;
        if frame.interruption.is_some() {
            line.clear();
        }
        if let Some(audio) = frame.audio {
            self.speak(&audio, line)?;
        }
        match frame.message.and_then(|message| action_in(&message.json)) {
            Some(action) => {
                self.finish(line);
                native::receive(&action, line)
            }
            None => Ok(()),
        }
    }

    fn speak(&mut self, frame: &AudioFrame, line: &mut AgentLine) -> Result<(), String> {
        let mut pcm = without_wav_header(&frame.audio);
        let mono;
        if frame.num_channels > MAX_CHANNELS {
            return Err(format!("audio may have at most {MAX_CHANNELS} channels"));
        } else if frame.num_channels > 1 {
            let channels = frame.num_channels as usize;
            let mean = |samples| {
                (pcm_samples(samples).map(i32::from).sum::<i32>() / channels as i32) as i16
            };
            mono = pcm_bytes(pcm.chunks_exact(2 * channels).map(mean));
            pcm = &mono;
        }
        let line_hz = line.output_rate().hz();
        let hz = if frame.sample_rate == 0 {
            line_hz
        } else {
            frame.sample_rate
        };
        if hz
            != self
                .converter
                .as_ref()
                .map_or(line_hz, |converter| converter.source_hz())
        {
            self.finish(line);
            self.converter = (hz != line_hz)
                .then(|| Converter::new(hz, line).map(Box::new))
                .transpose()?;
        }
        match &mut self.converter {
            Some(converter) => converter.speak(pcm, line),
            None => line.speak(pcm),
        }
        Ok(())
    }

    pub fn finish(&mut self, line: &mut AgentLine) {
        if let Some(converter) = &mut self.converter {
            converter.finish(line);
        }
    }

    /// A web bot greets only after this.
    pub fn ready(&mut self) -> Message {
        self.rtvi(
            "client-ready",
            json!({"version": RTVI_VERSION, "about": {"library": "media-proxy"}}),
        )
    }

    pub fn encode(&mut self, item: ToAgent) -> Option<Message> {
        match item {
            ToAgent::Audio(audio) => {
                let audio = AudioFrame {
                    audio,
                    sample_rate: self.input_rate.hz(),
                    num_channels: 1,
                };
                Some(Message::binary(
                    Frame {
                        audio: Some(audio),
                        ..Frame::default()
                    }
                    .encode_to_vec(),
                ))
            }
            ToAgent::Notice(Notice::Dtmf { digit, .. }) => {
                Some(self.rtvi("dtmf", json!({"buttons": [digit]})))
            }
            item => native::event(item).map(|event| self.pass_on(event)),
        }
    }

    /// Wraps a native event as a client message, which a bot may handle or ignore.
    pub fn pass_on(&mut self, event: Value) -> Message {
        self.rtvi("client-message", json!({"t": event["event"], "d": event}))
    }

    fn rtvi(&mut self, kind: &str, data: Value) -> Message {
        self.messages_sent += 1;
        let json = json!({"label": "rtvi-ai", "type": kind, "id": self.messages_sent.to_string(), "data": data});
        let message = Some(MessageFrame {
            json: json.to_string(),
        });
        Message::binary(
            Frame {
                message,
                ..Frame::default()
            }
            .encode_to_vec(),
        )
    }
}

/// The native action that an RTVI server message holds, if it holds one.
fn action_in(json: &str) -> Option<String> {
    if json.len() > MAX_ACTION_MESSAGE_BYTES {
        return None;
    }
    let message: Value = serde_json::from_str(json).ok()?;
    let data = &message["data"];
    (message["type"] == "server-message" && data["action"].is_string()).then(|| data.to_string())
}

/// With `add_wav_header`, Pipecat puts the plain 44-byte header before every chunk.
fn without_wav_header(audio: &[u8]) -> &[u8] {
    match audio.split_at_checked(44) {
        Some((header, pcm)) if header.starts_with(b"RIFF") && &header[8..12] == b"WAVE" => pcm,
        _ => audio,
    }
}
