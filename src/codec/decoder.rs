//! Payloads to samples.

use audio_codec::{g722::G722Decoder, pcma::PcmaDecoder, pcmu::PcmuDecoder};

use super::Codec;
use crate::audio::{Rate, to_f32};

/// Decodes one stream of one codec.
pub struct Decoder {
    codec: Codec,
    rate: Rate,
    kind: Kind,
}

enum Kind {
    Pcmu,
    Pcma,
    G722(Box<G722Decoder>),
    Linear,
    Opus(opus::Decoder),
}

impl Decoder {
    pub fn new(codec: Codec, opus_rate: Rate) -> Self {
        let kind = match codec {
            Codec::Pcmu => Kind::Pcmu,
            Codec::Pcma => Kind::Pcma,
            Codec::G722 => Kind::G722(Box::default()),
            Codec::Slin | Codec::Slin16 => Kind::Linear,
            Codec::Opus => Kind::Opus(
                opus::Decoder::new(opus_rate.hz(), opus::Channels::Mono)
                    .expect("Opus supports every Rate"),
            ),
        };
        Self {
            codec,
            rate: codec.sample_rate(opus_rate),
            kind,
        }
    }

    pub fn codec(&self) -> Codec {
        self.codec
    }

    /// The rate of the samples it writes.
    pub fn rate(&self) -> Rate {
        self.rate
    }

    /// Returns how many samples it wrote: `None` if the payload is empty, corrupt or too long.
    pub fn decode(&mut self, payload: &[u8], out: &mut [f32]) -> Option<usize> {
        let out = out.get_mut(..self.codec.payload_samples(payload, self.rate)?)?;
        match &mut self.kind {
            Kind::Pcmu => decode_telephone(&mut PcmuDecoder::new(), payload, out)?,
            Kind::Pcma => decode_telephone(&mut PcmaDecoder::new(), payload, out)?,
            Kind::G722(decoder) => decode_telephone(decoder.as_mut(), payload, out)?,
            Kind::Linear => {
                for (sample, &bytes) in out.iter_mut().zip(payload.as_chunks().0) {
                    *sample = to_f32(i16::from_be_bytes(bytes));
                }
            }
            Kind::Opus(decoder) => return decoder.decode_float(payload, out, false).ok(),
        }
        Some(out.len())
    }

    /// Fills `out`, a multiple of 2.5 ms, with the audio that was lost just before `next_payload`:
    /// from its redundancy if it has any, else (or if it is empty) by the codec's own concealment.
    /// Only Opus can; the rest return `None`.
    pub fn recover(&mut self, next_payload: &[u8], out: &mut [f32]) -> Option<usize> {
        let Kind::Opus(decoder) = &mut self.kind else {
            return None;
        };
        decoder.decode_float(next_payload, out, true).ok()
    }

    /// Forgets the audio so far.
    pub fn reset(&mut self) {
        match &mut self.kind {
            Kind::G722(decoder) => **decoder = G722Decoder::new(),
            Kind::Opus(decoder) => decoder.reset_state().unwrap_or_default(),
            Kind::Pcmu | Kind::Pcma | Kind::Linear => {}
        }
    }
}

fn decode_telephone(
    decoder: &mut impl audio_codec::Decoder,
    payload: &[u8],
    out: &mut [f32],
) -> Option<()> {
    const CHUNK_BYTES: usize = 160;
    let mut pcm = [0; 2 * CHUNK_BYTES];
    let chunk_samples = decoder.max_decode_samples(CHUNK_BYTES);
    for (bytes, out) in payload
        .chunks(CHUNK_BYTES)
        .zip(out.chunks_mut(chunk_samples))
    {
        decoder.decode_into(bytes, &mut pcm).ok()?;
        for (to, &from) in out.iter_mut().zip(&pcm) {
            *to = to_f32(from);
        }
    }
    Some(())
}
