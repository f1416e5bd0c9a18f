//! Audio to and from RTP payloads, shared by the phone and the WebRTC caller.

use bytes::Bytes;
use rtc::rtp::header::Header;
use rtc::rtp::packet::Packet;

use super::{Headset, Voice};
use crate::audio::{FRAME, MAX_FRAME_SAMPLES, Rate};
use crate::codec::{Codec, Decoder, Encoder};

pub(super) const MAX_DATAGRAM_BYTES: usize = 2048;

/// The longest Opus packet lasts 120 ms.
const MAX_PACKET_SAMPLES: usize = 6 * MAX_FRAME_SAMPLES;

/// Numbers the 20 ms payloads of one RTP stream.
pub struct Packetizer {
    next: Header,
    ticks_per_frame: u32,
}

impl Packetizer {
    pub fn new(codec: Codec, ssrc: u32) -> Self {
        Self {
            next: Header {
                version: 2,
                marker: true,
                payload_type: codec.default_payload_type(),
                ssrc,
                ..Header::default()
            },
            ticks_per_frame: codec.clock_rate_hz() * FRAME.as_millis() as u32 / 1000,
        }
    }

    pub fn packet(&mut self, payload: Bytes) -> Packet {
        let header = self.next.clone();
        self.next.marker = false;
        self.next.sequence_number = header.sequence_number.wrapping_add(1);
        self.next.timestamp = header.timestamp.wrapping_add(self.ticks_per_frame);
        Packet { header, payload }
    }
}

/// Encodes what a headset says and decodes what it hears, in the order of arrival.
pub(super) struct Coder {
    pub headset: Headset,
    encoder: Encoder,
    decoders: Vec<(u8, Decoder)>,
}

impl Coder {
    pub fn new(codec: Codec, voice: Voice) -> Self {
        let encoder = Encoder::new(codec, Rate::Hz16000);
        let rate = encoder.rate();
        // The far end may send another codec than it takes: G.722 for `slin16`, say.
        let decoders = Codec::ALL
            .map(|codec| (codec.default_payload_type(), Decoder::new(codec, rate)))
            .into_iter()
            .filter(|(_, decoder)| decoder.rate() == rate)
            .collect();
        Self {
            headset: Headset::new(rate, voice),
            encoder,
            decoders,
        }
    }

    pub fn next_payload(&mut self) -> Bytes {
        let silence = || vec![0.0; self.headset.rate().frame_samples()];
        let frame = self.headset.next_frame().unwrap_or_else(silence);
        let mut payload = [0; MAX_DATAGRAM_BYTES];
        let length = self.encoder.encode(&frame, &mut payload);
        Bytes::copy_from_slice(&payload[..length])
    }

    pub fn hear(&mut self, packet: &Packet) {
        let payload_type = packet.header.payload_type;
        let mut samples = [0.0; MAX_PACKET_SAMPLES];
        if let Some((_, decoder)) = self
            .decoders
            .iter_mut()
            .find(|(own, _)| *own == payload_type)
            && let Some(length) = decoder.decode(&packet.payload, &mut samples)
        {
            self.headset.hear(&samples[..length]);
        }
    }
}
