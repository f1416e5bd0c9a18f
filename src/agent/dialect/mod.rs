//! Translations between each dialect's WebSocket messages and the one [`AgentLine`].

mod converter;
mod native;
mod pipecat;
mod twilio;

use serde_json::Value;
pub use tokio_tungstenite::tungstenite::Message;

use super::port::{AgentLine, ToAgent};
use super::{AgentSpec, Dialect};
use crate::audio::Rate;

/// One agent's conversation in its dialect. It has no socket and no clock.
pub struct Protocol {
    /// The native `start` event, which every dialect passes on in its own way.
    start: Value,
    translation: Translation,
}

enum Translation {
    Native,
    Twilio(twilio::Stream),
    Pipecat(pipecat::Client),
}

impl Protocol {
    pub fn new(spec: &AgentSpec, session_id: &str) -> Self {
        let (input_rate, output_rate) = spec.rates().unwrap_or((Rate::Hz8000, Rate::Hz8000));
        let translation = match spec.dialect {
            Dialect::Native => Translation::Native,
            Dialect::Twilio => Translation::Twilio(twilio::Stream::new()),
            Dialect::Pipecat => Translation::Pipecat(pipecat::Client::new(input_rate)),
        };
        Self {
            start: native::start(session_id, input_rate, output_rate, &spec.parameters),
            translation,
        }
    }

    /// Acts on any message from the agent. A bad one is refused through the line.
    pub fn receive(&mut self, message: &Message, line: &mut AgentLine) {
        let outcome = match (&mut self.translation, message) {
            (Translation::Native, Message::Binary(pcm)) => return line.speak(pcm),
            (Translation::Native, Message::Text(text)) => native::receive(text, line),
            (Translation::Twilio(_), Message::Text(text)) => twilio::receive(text, line),
            (Translation::Twilio(_), Message::Binary(_)) => {
                Err("the twilio dialect has no binary messages".into())
            }
            (Translation::Pipecat(client), Message::Binary(frame)) => {
                client.receive(frame.clone(), line)
            }
            (Translation::Pipecat(_), Message::Text(_)) => {
                Err("the pipecat dialect has no text messages".into())
            }
            (_, Message::Ping(_) | Message::Pong(_) | Message::Close(_) | Message::Frame(_)) => {
                Ok(())
            }
        };
        if let Err(why) = outcome {
            line.refuse(why);
        }
    }

    /// Call after every frame: hands over speech held for conversion before the line runs dry.
    pub fn keep_up(&mut self, line: &mut AgentLine) {
        if line.queued_ms() < crate::audio::FRAME.as_millis() as u64 {
            self.finish(line);
        }
    }

    /// Hands over all speech held for conversion.
    pub fn finish(&mut self, line: &mut AgentLine) {
        if let Translation::Pipecat(client) = &mut self.translation {
            client.finish(line);
        }
    }

    /// The messages that say `item`: none if the dialect has no word for it.
    pub fn encode(&mut self, item: ToAgent) -> impl Iterator<Item = Message> + use<> {
        let (first, second) = match (&mut self.translation, item) {
            (Translation::Native, ToAgent::Start) => (Some(text(&self.start.take())), None),
            (Translation::Native, ToAgent::Audio(pcm)) => (Some(Message::Binary(pcm)), None),
            (Translation::Native, item) => (native::event(item).as_ref().map(text), None),
            (Translation::Twilio(stream), ToAgent::Start) => (
                Some(twilio::connected()),
                Some(stream.start(&self.start.take())),
            ),
            (Translation::Twilio(stream), item) => (stream.encode(item), None),
            (Translation::Pipecat(client), ToAgent::Start) => (
                Some(client.pass_on(self.start.take())),
                Some(client.ready()),
            ),
            (Translation::Pipecat(client), item) => (client.encode(item), None),
        };
        first.into_iter().chain(second)
    }
}

fn text(json: &Value) -> Message {
    Message::text(json.to_string())
}

/// A parser's complaint, cut short because it may quote the whole message.
fn complaint(error: impl ToString) -> String {
    let mut complaint = error.to_string();
    complaint.truncate(complaint.floor_char_boundary(200));
    complaint
}
