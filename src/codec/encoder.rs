//! Frames to payloads.

use std::time::Instant;

use audio_codec::{g722::G722Encoder, pcma::PcmaEncoder, pcmu::PcmuEncoder};

use super::Codec;
use super::opus_encoder::OpusEncoder;
use crate::audio::{Rate, to_i16};

/// Room for any payload that [`Encoder::encode`] writes.
pub const MAX_PAYLOAD_BYTES: usize = 1200;

/// Encodes one leg's outbound audio.
pub struct Encoder {
    rate: Rate,
    kind: Kind,
}

enum Kind {
    /// G.711 and G.722.
    Telephone(Box<dyn audio_codec::Encoder>),
    Linear,
    Opus(OpusEncoder),
}

impl Encoder {
    pub fn new(codec: Codec, opus_rate: Rate) -> Self {
        let kind = match codec {
            Codec::Pcmu => Kind::Telephone(Box::new(PcmuEncoder::new())),
            Codec::Pcma => Kind::Telephone(Box::new(PcmaEncoder::new())),
            Codec::G722 => Kind::Telephone(Box::new(G722Encoder::new())),
            Codec::Slin | Codec::Slin16 => Kind::Linear,
            Codec::Opus => Kind::Opus(OpusEncoder::new(opus_rate)),
        };
        Self {
            rate: codec.sample_rate(opus_rate),
            kind,
        }
    }

    /// The rate of the frames it takes.
    pub fn rate(&self) -> Rate {
        self.rate
    }

    /// Encodes one frame into `out`, which holds [`MAX_PAYLOAD_BYTES`], and returns the length.
    pub fn encode(&mut self, frame: &[f32], out: &mut [u8]) -> usize {
        match &mut self.kind {
            Kind::Telephone(encoder) => {
                let mut pcm = [0; Rate::Hz16000.frame_samples()];
                let length = frame.len().min(pcm.len());
                for (to, &from) in pcm.iter_mut().zip(frame) {
                    *to = to_i16(from);
                }
                encoder.encode_into(&pcm[..length], out).unwrap_or(0)
            }
            Kind::Linear => {
                let pairs = out.as_chunks_mut().0;
                for (bytes, &sample) in pairs.iter_mut().zip(frame) {
                    *bytes = to_i16(sample).to_be_bytes();
                }
                2 * frame.len().min(pairs.len())
            }
            Kind::Opus(encoder) => encoder.encode(frame, out),
        }
    }

    /// Takes the share of our packets that the peer's latest RTCP report says were lost.
    pub fn report_loss(&mut self, fraction: f32, now: Instant) {
        if let Kind::Opus(encoder) = &mut self.kind {
            encoder.report_loss(fraction, now);
        }
    }

    /// Takes the highest rate among the sources in the mix, so that no bits go on empty bands.
    pub fn set_content_rate(&mut self, rate: Rate) {
        if let Kind::Opus(encoder) = &mut self.kind {
            encoder.set_content_rate(rate);
        }
    }

    /// Whether reported loss has turned Opus forward error correction on.
    pub fn fec_active(&self) -> bool {
        matches!(&self.kind, Kind::Opus(encoder) if encoder.fec_active())
    }
}
