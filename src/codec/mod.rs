//! The audio codecs: RTP payloads to and from `f32` samples.

mod decoder;
mod encoder;
pub mod g711;
mod opus_encoder;

use serde::{Deserialize, Serialize};

use crate::audio::Rate;

pub use decoder::Decoder;
pub use encoder::{Encoder, MAX_PAYLOAD_BYTES};

/// An audio codec. `slin` and `slin16` are big-endian PCM at 8 and 16 kHz, as Asterisk sends them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Codec {
    Pcmu,
    Pcma,
    G722,
    Slin,
    Slin16,
    Opus,
}

impl Codec {
    pub const ALL: [Codec; 6] = [
        Codec::Pcmu,
        Codec::Pcma,
        Codec::G722,
        Codec::Slin,
        Codec::Slin16,
        Codec::Opus,
    ];

    /// The payload type used where no SDP says otherwise.
    pub const fn default_payload_type(self) -> u8 {
        match self {
            Codec::Pcmu => 0,
            Codec::Pcma => 8,
            Codec::G722 => 9,
            Codec::Slin => 10,
            Codec::Slin16 => 118,
            Codec::Opus => 111,
        }
    }

    /// The rate of RTP timestamps, which for G.722 and Opus is not that of the audio.
    pub const fn clock_rate_hz(self) -> u32 {
        match self {
            Codec::Pcmu | Codec::Pcma | Codec::G722 | Codec::Slin => 8_000,
            Codec::Slin16 => 16_000,
            Codec::Opus => 48_000,
        }
    }

    /// The rate of the audio. Opus codes at whichever rate it is asked to.
    pub const fn sample_rate(self, opus_rate: Rate) -> Rate {
        match self {
            Codec::Pcmu | Codec::Pcma | Codec::Slin => Rate::Hz8000,
            Codec::G722 | Codec::Slin16 => Rate::Hz16000,
            Codec::Opus => opus_rate,
        }
    }

    /// How many samples at `rate` a payload lasts. `None` if it is empty or not of this codec.
    pub fn payload_samples(self, payload: &[u8], rate: Rate) -> Option<usize> {
        let samples = match self {
            Codec::Pcmu | Codec::Pcma | Codec::G722 => payload.len() * rate.samples_per_ms() / 8,
            Codec::Slin => payload.len() / 2 * rate.samples_per_ms() / 8,
            Codec::Slin16 => payload.len() / 2 * rate.samples_per_ms() / 16,
            Codec::Opus => opus::packet::get_nb_samples(payload, rate.hz()).ok()?,
        };
        (samples > 0).then_some(samples)
    }

    /// How many samples at `rate` of the audio before it a payload repeats (Opus in-band FEC).
    pub fn redundant_samples(self, payload: &[u8], rate: Rate) -> Option<usize> {
        let (Codec::Opus, &[toc, ref rest @ ..]) = (self, payload) else {
            return None;
        };
        // RFC 6716, 3.2: the first frame comes after a header that depends on the packing code.
        let length_bytes = |first: u8| if first < 252 { 1 } else { 2 };
        let header_bytes = match (toc & 3, rest) {
            (0 | 1, _) => 0,
            (2, &[length, ..]) => length_bytes(length),
            (3, &[count, ..]) if count & 0x40 == 0 => {
                let lengths = if count & 0x80 == 0 {
                    0
                } else {
                    (count & 0x3f).saturating_sub(1)
                };
                (0..lengths).try_fold(1, |at, _| Some(at + length_bytes(*rest.get(at)?)))?
            }
            _ => return None,
        };
        // RFC 6716, 4.2.3: SILK starts with one voice flag per 20 ms, then the redundancy flag.
        let samples = opus::packet::get_samples_per_frame(payload, rate.hz()).ok()?;
        let voice_flags = samples.div_ceil(rate.frame_samples());
        let has_silk = toc < 0x80;
        (has_silk && rest.get(header_bytes)? & (0x80 >> voice_flags) != 0).then_some(samples)
    }
}
