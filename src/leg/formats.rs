//! What each RTP payload type means on one leg.

use crate::codec::Codec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    Audio(Codec),
    /// RFC 4733 key presses.
    Events {
        clock_rate_hz: u32,
    },
    ComfortNoise,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub payload_type: u8,
    pub payload: Payload,
}

impl Format {
    pub const NARROW_EVENTS: Format = Format {
        payload_type: 101,
        payload: Payload::Events {
            clock_rate_hz: 8000,
        },
    };

    /// The numbers that RFC 3551 fixes, which SDP need not spell out.
    pub const STATIC: [Format; 4] = [
        Format {
            payload_type: 0,
            payload: Payload::Audio(Codec::Pcmu),
        },
        Format {
            payload_type: 8,
            payload: Payload::Audio(Codec::Pcma),
        },
        Format {
            payload_type: 9,
            payload: Payload::Audio(Codec::G722),
        },
        Format {
            payload_type: 13,
            payload: Payload::ComfortNoise,
        },
    ];

    pub fn audio(codec: Codec) -> Self {
        Self {
            payload_type: codec.default_payload_type(),
            payload: Payload::Audio(codec),
        }
    }

    pub fn codec(self) -> Option<Codec> {
        match self.payload {
            Payload::Audio(codec) => Some(codec),
            _ => None,
        }
    }
}

/// What a leg sends, and what it understands.
#[derive(Clone, Debug)]
pub struct Formats {
    pub send_codec: Codec,
    pub send_payload_type: u8,
    /// Absent: keys go out as tones.
    pub send_events: Option<Format>,
    /// The first entry for a number counts.
    pub receive: Vec<Format>,
}

impl Formats {
    /// For a peer that negotiates nothing: every codec under its usual number.
    pub fn without_sdp(send_codec: Codec) -> Self {
        let asterisk_numbers =
            [(11, Codec::Slin), (107, Codec::Opus)].map(|(payload_type, codec)| Format {
                payload_type,
                payload: Payload::Audio(codec),
            });
        let usual = Codec::ALL.into_iter().map(Format::audio);
        Self {
            send_codec,
            send_payload_type: send_codec.default_payload_type(),
            send_events: None,
            receive: usual
                .chain(Format::STATIC)
                .chain(asterisk_numbers)
                .chain([Format::NARROW_EVENTS])
                .collect(),
        }
    }

    /// Picks from the peer's list, under the peer's numbers: `preferred` if it is there, else its first codec.
    pub fn choose(theirs: &[Format], preferred: Option<Codec>) -> Option<Self> {
        let codecs = || {
            theirs
                .iter()
                .filter_map(|format| Some((format.codec()?, format.payload_type)))
        };
        let (send_codec, send_payload_type) = codecs()
            .find(|&(codec, _)| Some(codec) == preferred)
            .or_else(|| codecs().next())?;
        let events = || {
            theirs
                .iter()
                .copied()
                .filter(|format| matches!(format.payload, Payload::Events { .. }))
        };
        let same_clock = Payload::Events {
            clock_rate_hz: send_codec.clock_rate_hz(),
        };
        Some(Self {
            send_codec,
            send_payload_type,
            send_events: events()
                .find(|format| format.payload == same_clock)
                .or_else(|| events().next()),
            receive: theirs.iter().copied().chain(Format::STATIC).collect(),
        })
    }

    /// The formats in use, as an answer lists them.
    pub fn chosen(&self) -> Vec<Format> {
        let audio = Format {
            payload_type: self.send_payload_type,
            payload: Payload::Audio(self.send_codec),
        };
        [audio].into_iter().chain(self.send_events).collect()
    }

    pub fn payload_of(&self, payload_type: u8) -> Option<Payload> {
        self.receive
            .iter()
            .find(|format| format.payload_type == payload_type)
            .map(|format| format.payload)
    }
}
