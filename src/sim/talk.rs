//! A phone that says a clip.

use std::time::Duration;

use rand::RngExt;
use rtc::rtp::{Header, Packet};
use rtc::shared::marshal::Marshal;

use super::{Network, PEER, Sim};
use crate::audio::{FRAME, Rate};
use crate::codec::{Codec, Encoder};

/// How a clip is sent. The default is 20 ms packets on a true clock and a perfect path, starting now.
#[derive(Clone, Debug)]
pub struct Talk {
    pub codec: Codec,
    /// Opus is always sent in 20 ms packets.
    pub packet: Duration,
    /// Positive for a sender whose clock runs fast.
    pub drift_ppm: f64,
    pub after: Duration,
    pub network: Network,
}

impl Talk {
    pub fn new(codec: Codec) -> Self {
        Self {
            codec,
            packet: FRAME,
            drift_ppm: 0.0,
            after: Duration::ZERO,
            network: Network::default(),
        }
    }

    /// The rate that the clip must have.
    pub fn rate(&self) -> Rate {
        self.codec.sample_rate(Rate::Hz16000)
    }

    fn payloads(&self, samples: &[f32]) -> Vec<Vec<u8>> {
        let mut encoder = Encoder::new(self.codec, Rate::Hz16000);
        let mut buffer = [0; 2048];
        let frames = samples
            .chunks_exact(self.rate().frame_samples())
            .map(|frame| {
                let len = encoder.encode(frame, &mut buffer);
                buffer[..len].to_vec()
            });
        let frames: Vec<Vec<u8>> = frames.collect();
        match frames.first() {
            Some(first) if self.packet != FRAME => {
                let packet_len =
                    first.len() * self.packet.as_millis() as usize / FRAME.as_millis() as usize;
                frames
                    .concat()
                    .chunks(packet_len)
                    .map(<[u8]>::to_vec)
                    .collect()
            }
            _ => frames,
        }
    }
}

impl Sim {
    /// Schedules a clip from [`PEER`], as a new RTP stream.
    pub fn talk(&mut self, id: &str, samples: &[f32], talk: &Talk) {
        let payloads = talk.payloads(samples);
        self.stream(id, payloads, talk);
    }

    /// The same, for payloads that are already coded.
    pub fn stream(&mut self, id: &str, payloads: impl IntoIterator<Item = Vec<u8>>, talk: &Talk) {
        let (ssrc, first_sequence, first_timestamp): (u32, u16, u32) = self.rng.random();
        let ticks_per_packet = talk.codec.clock_rate_hz() / 1000 * talk.packet.as_millis() as u32;
        let start = self.elapsed() + talk.after;
        for (index, payload) in (0u32..).zip(payloads) {
            let sequence = first_sequence.wrapping_add(index as u16);
            let timestamp = first_timestamp.wrapping_add(index.wrapping_mul(ticks_per_packet));
            let datagram = rtp_packet(
                talk.codec.default_payload_type(),
                ssrc,
                sequence,
                timestamp,
                &payload,
            );
            let sent_at = start + (talk.packet * index).div_f64(1.0 + talk.drift_ppm * 1e-6);
            for at in talk.network.arrivals(sent_at, &mut self.rng) {
                self.deliver(id, at, PEER, datagram.clone());
            }
        }
    }
}

/// A plain RTP packet with no marker.
pub fn rtp_packet(
    payload_type: u8,
    ssrc: u32,
    sequence_number: u16,
    timestamp: u32,
    payload: &[u8],
) -> Vec<u8> {
    let header = Header {
        version: 2,
        payload_type,
        ssrc,
        sequence_number,
        timestamp,
        ..Default::default()
    };
    Packet {
        header,
        payload: payload.to_vec().into(),
    }
    .marshal()
    .expect("the header is valid")
    .to_vec()
}
