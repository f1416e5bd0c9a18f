//! What a peer's description says.

use std::io::Cursor;
use std::net::{IpAddr, SocketAddr};

use rtc::sdp::description::common::Attribute;
use rtc::sdp::{MediaDescription, SessionDescription};

use super::Direction;
use crate::codec::Codec;
use crate::leg::SetupError;
use crate::leg::formats::{Format, Formats, Payload};

/// A browser's offer with audio, video and data is about 10 kB.
pub const MAX_SDP_BYTES: usize = 64 * 1024;

/// A parsed offer or answer that has an audio section.
pub struct RemoteDescription {
    session: SessionDescription,
    audio_index: usize,
}

impl RemoteDescription {
    pub fn parse(text: &str) -> Result<Self, SetupError> {
        if text.len() > MAX_SDP_BYTES {
            return Err(SetupError::sdp(format!(
                "it is longer than {MAX_SDP_BYTES} bytes"
            )));
        }
        // Parts of an offer are echoed in the answer, where a stray control character could start a line.
        if text
            .lines()
            .any(|line| line.trim_end().chars().any(|c| c.is_control() && c != '\t'))
        {
            return Err(SetupError::sdp("it holds a control character"));
        }
        let session =
            SessionDescription::unmarshal(&mut Cursor::new(text.trim())).map_err(|error| {
                // The parser quotes the bad line, which may hold a key.
                let cause: String = error.to_string().chars().take(60).collect();
                SetupError::sdp(format!("it cannot be parsed: {cause}"))
            })?;
        let audio_index = (session.media_descriptions.iter())
            .position(|section| section.media_name.media == "audio" && is_enabled(section))
            .ok_or_else(|| SetupError::sdp("it has no audio section with a port"))?;
        Ok(Self {
            session,
            audio_index,
        })
    }

    pub fn sections(&self) -> &[MediaDescription] {
        &self.session.media_descriptions
    }

    /// The section that carries the call: the first audio one.
    pub fn audio_index(&self) -> usize {
        self.audio_index
    }

    pub fn audio(&self) -> &MediaDescription {
        &self.sections()[self.audio_index]
    }

    /// The audio section's values for an attribute, then the session's.
    pub fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        let named = self
            .attributes()
            .filter(move |attribute| attribute.key == key);
        named.map(|attribute| attribute.value.as_deref().unwrap_or_default().trim())
    }

    pub fn has(&self, key: &str) -> bool {
        self.values(key).next().is_some()
    }

    /// Such as `RTP/AVP`.
    pub fn protocol(&self) -> String {
        self.audio().media_name.protos.join("/")
    }

    pub fn direction(&self) -> Direction {
        let named = |attribute: &Attribute| {
            Direction::ALL
                .into_iter()
                .find(|way| way.attribute() == attribute.key)
        };
        self.attributes().find_map(named).unwrap_or(Direction::BOTH)
    }

    /// Where the peer wants its audio. An unspecified IP is the old way to say "hold".
    pub fn address(&self) -> Result<SocketAddr, SetupError> {
        let connection = self
            .audio()
            .connection_information
            .as_ref()
            .or(self.session.connection_information.as_ref());
        let host = connection
            .and_then(|connection| connection.address.as_ref())
            .ok_or_else(|| SetupError::sdp("it has no c= line for the audio"))?;
        let ip: IpAddr = (host.address.parse()).map_err(|_| {
            SetupError::sdp(format!(
                "the c= line has {:?}, which is not an IP address",
                host.address
            ))
        })?;
        Ok(SocketAddr::new(
            ip.to_canonical(),
            self.audio().media_name.port.value as u16,
        ))
    }

    /// Chooses what to send, under the peer's numbering.
    pub fn choose_formats(&self, preferred: Option<Codec>) -> Result<Formats, SetupError> {
        let listed = self.audio().media_name.formats.iter();
        let mut numbers: Vec<u8> = Vec::new();
        for number in listed.filter_map(|number| number.parse().ok()) {
            if number < 128 && !numbers.contains(&number) {
                numbers.push(number);
            }
        }
        let known: Vec<Format> = numbers
            .into_iter()
            .filter_map(|number| self.format(number))
            .collect();
        Formats::choose(&known, preferred).ok_or_else(|| {
            SetupError::sdp(
                "it has none of our codecs: opus, G722, PCMU, PCMA, L16/8000, L16/16000",
            )
        })
    }

    fn format(&self, payload_type: u8) -> Option<Format> {
        let mapping = (self
            .values("rtpmap")
            .filter_map(|value| value.split_once(char::is_whitespace)))
        .find(|(number, _)| number.parse() == Ok(payload_type));
        let Some((_, encoding)) = mapping else {
            return Format::STATIC
                .into_iter()
                .find(|format| format.payload_type == payload_type);
        };
        let encoding = encoding.trim().to_ascii_lowercase();
        let payload = match encoding.split('/').collect::<Vec<_>>()[..] {
            ["opus", "48000", ..] => Payload::Audio(Codec::Opus),
            [name, clock] | [name, clock, "1"] => match (name, clock.parse().ok()?) {
                ("pcmu", 8000) => Payload::Audio(Codec::Pcmu),
                ("pcma", 8000) => Payload::Audio(Codec::Pcma),
                ("g722", 8000) => Payload::Audio(Codec::G722),
                ("l16", 8000) => Payload::Audio(Codec::Slin),
                ("l16", 16000) => Payload::Audio(Codec::Slin16),
                ("telephone-event", clock_rate_hz @ 8000..=48000) => {
                    Payload::Events { clock_rate_hz }
                }
                ("cn", _) => Payload::ComfortNoise,
                _ => return None,
            },
            _ => return None,
        };
        Some(Format {
            payload_type,
            payload,
        })
    }

    fn attributes(&self) -> impl Iterator<Item = &Attribute> {
        self.audio()
            .attributes
            .iter()
            .chain(&self.session.attributes)
    }
}

fn is_enabled(section: &MediaDescription) -> bool {
    section.media_name.port.value != 0 || section.has_attribute("bundle-only")
}
