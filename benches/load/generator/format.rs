//! Speech to and from what goes on the wire: RTP payloads, or an agent dialect's messages.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use bytes::Bytes;
use media_proxy::agent::Dialect;
use media_proxy::agent::port::{pcm_bytes, pcm_samples};
use media_proxy::audio::{MAX_FRAME_SAMPLES, Rate, resample_clip, to_f32, to_i16};
use media_proxy::codec::{Codec, Decoder, Encoder, MAX_PAYLOAD_BYTES};
use prost::Message;
use serde_json::{Value, json};

use crate::opus_peer;

/// Every path carries at least the telephone band, so recordings are compared there.
pub const ANALYSIS_RATE: Rate = Rate::Hz8000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Rtp(Codec),
    Agent(Dialect),
}

#[derive(Message)]
struct PipecatFrame {
    #[prost(message, optional, tag = "2")]
    audio: Option<PipecatAudio>,
}

#[derive(Message)]
struct PipecatAudio {
    #[prost(bytes = "vec", tag = "3")]
    pcm: Vec<u8>,
    #[prost(uint32, tag = "4")]
    sample_rate: u32,
}

impl Format {
    pub fn speaking_rate(self) -> Rate {
        match self {
            Self::Rtp(codec) => codec.sample_rate(Rate::Hz16000),
            Self::Agent(Dialect::Native) => Rate::Hz16000,
            Self::Agent(Dialect::Twilio) => Rate::Hz8000,
            Self::Agent(Dialect::Pipecat) => Rate::Hz24000,
        }
    }

    /// One payload for each 20 ms of `samples`, which are at the speaking rate.
    pub fn encode(self, samples: &[f32]) -> Vec<Bytes> {
        let rate = self.speaking_rate();
        let frames = samples.chunks_exact(rate.frame_samples());
        let pcm = |frame: &[f32]| pcm_bytes(frame.iter().copied().map(to_i16));
        let coded = |codec| {
            let (mut encoder, mut out) = (Encoder::new(codec, rate), [0; MAX_PAYLOAD_BYTES]);
            frames.clone().map(move |frame| {
                let length = encoder.encode(frame, &mut out);
                out[..length].to_vec()
            })
        };
        let payloads: Vec<Vec<u8>> = match self {
            Self::Rtp(Codec::Opus) => opus_peer::caller(samples, rate).expect("valid settings"),
            Self::Rtp(codec) => coded(codec).collect(),
            Self::Agent(Dialect::Native) => frames.map(pcm).collect(),
            Self::Agent(Dialect::Twilio) => coded(Codec::Pcmu)
                .map(|ulaw| json!({"event": "media", "media": {"payload": BASE64.encode(ulaw)}}))
                .map(|message| message.to_string().into())
                .collect(),
            Self::Agent(Dialect::Pipecat) => frames
                .map(|frame| {
                    Some(PipecatAudio {
                        pcm: pcm(frame),
                        sample_rate: rate.hz(),
                    })
                })
                .map(|audio| PipecatFrame { audio }.encode_to_vec())
                .collect(),
        };
        payloads.into_iter().map(Bytes::from).collect()
    }

    /// One frame at [`ANALYSIS_RATE`] for each payload; silence where one holds no audio.
    pub fn decode<'a>(self, payloads: impl IntoIterator<Item = &'a Bytes>) -> Vec<f32> {
        let codec = if let Self::Rtp(codec) = self {
            codec
        } else {
            Codec::Pcmu
        };
        let mut decoder = Decoder::new(codec, ANALYSIS_RATE);
        let mut decode = |payload: &[u8]| {
            let mut out = [0.0; MAX_FRAME_SAMPLES];
            let length = decoder.decode(payload, &mut out)?;
            Some(out[..length].to_vec())
        };
        let linear = |pcm: &[u8]| pcm_samples(pcm).map(to_f32).collect();
        let frame_of = |payload: &Bytes| match self {
            Self::Rtp(_) => decode(payload),
            Self::Agent(Dialect::Native) => Some(linear(payload)),
            Self::Agent(Dialect::Twilio) => {
                let message: Value = serde_json::from_slice(payload).ok()?;
                decode(&BASE64.decode(message["media"]["payload"].as_str()?).ok()?)
            }
            Self::Agent(Dialect::Pipecat) => {
                Some(linear(&PipecatFrame::decode(&payload[..]).ok()?.audio?.pcm))
            }
        };
        let frames: Vec<Option<Vec<f32>>> = payloads.into_iter().map(frame_of).collect();
        let frame_samples = frames
            .iter()
            .flatten()
            .map(Vec::len)
            .max()
            .unwrap_or(ANALYSIS_RATE.frame_samples());
        let samples: Vec<f32> = frames
            .into_iter()
            .flat_map(|frame| frame.unwrap_or_else(|| vec![0.0; frame_samples]))
            .collect();
        let hz = frame_samples * ANALYSIS_RATE.hz() as usize / ANALYSIS_RATE.frame_samples();
        resample_clip(&samples, hz as u32, ANALYSIS_RATE)
    }
}
