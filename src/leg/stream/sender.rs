//! From mixed frames to RTP packets, under one SSRC, sequence and clock for the leg's life.

use bytes::BytesMut;
use rtc::rtp::Header;
use rtc::shared::marshal::{Marshal, MarshalSize};

use super::Protection;
use crate::audio::{FRAME, Rate};
use crate::codec::{Codec, Encoder};
use crate::leg::dtmf::KeySender;
use crate::leg::formats::{Format, Formats, Payload};
use crate::leg::wire::PacketScratch;

/// RFC 4733 repeats a press's last packet, since nothing follows to make up for its loss.
const END_PACKET_COPIES: usize = 3;

pub struct Sender {
    pub encoder: Encoder,
    pub keys: KeySender,
    pub protection: Protection,
    pub ssrc: u32,
    pub packets: u64,
    pub payload_bytes: u64,
    codec: Codec,
    opus_rate: Rate,
    sequence: u16,
    timestamp: u32,
    press_timestamp: u32,
    after_gap: bool,
}

impl Sender {
    pub fn new(ssrc: u32, codec: Codec, opus_rate: Rate) -> Self {
        Self {
            encoder: Encoder::new(codec, opus_rate),
            keys: KeySender::default(),
            protection: Protection::Plain,
            ssrc,
            packets: 0,
            payload_bytes: 0,
            codec,
            opus_rate,
            // In the lower half, so that SRTP's rollover count is settled long before the first wrap.
            sequence: rand::random::<u16>() / 2,
            timestamp: rand::random(),
            press_timestamp: 0,
            after_gap: true,
        }
    }

    pub fn set_codec(&mut self, codec: Codec) {
        if codec != self.codec {
            (self.codec, self.encoder) = (codec, Encoder::new(codec, self.opus_rate));
        }
    }

    /// The timestamp of the next frame.
    pub fn timestamp(&self) -> u32 {
        self.timestamp
    }

    /// Lets frames go by unsent. The clock runs on, so that the peer's delay does not grow.
    pub fn skip(&mut self, frames: u32) {
        self.advance_clock(frames);
        self.after_gap = true;
    }

    /// Sends one frame, or the key that is down in its place.
    pub fn send(
        &mut self,
        frame: &mut [f32],
        formats: &Formats,
        scratch: &mut PacketScratch,
        mut transmit: impl FnMut(&[u8]),
    ) {
        let PacketScratch { datagram, packet } = scratch;
        match (self.keys.next_frame(), formats.send_events) {
            (
                Some(key),
                Some(Format {
                    payload_type,
                    payload: Payload::Events { clock_rate_hz },
                }),
            ) => {
                if key.is_first() {
                    self.press_timestamp = self.timestamp;
                }
                let timestamp = self.press_timestamp;
                let payload = key.event_payload(ticks_per_frame(clock_rate_hz));
                for _ in 0..if key.is_last() { END_PACKET_COPIES } else { 1 } {
                    let header = Header {
                        payload_type,
                        timestamp,
                        marker: key.is_first(),
                        ..Default::default()
                    };
                    self.emit(header, &payload, packet, &mut transmit);
                }
            }
            (key, _) => {
                if let Some(key) = key {
                    key.write_tones(self.encoder.rate(), frame);
                }
                let len = self.encoder.encode(frame, datagram);
                let (payload_type, marker) = (
                    formats.send_payload_type,
                    std::mem::take(&mut self.after_gap),
                );
                let header = Header {
                    payload_type,
                    timestamp: self.timestamp,
                    marker,
                    ..Default::default()
                };
                self.emit(header, &datagram[..len], packet, &mut transmit);
            }
        }
        self.advance_clock(1);
    }

    fn emit(
        &mut self,
        header: Header,
        payload: &[u8],
        packet: &mut BytesMut,
        transmit: &mut impl FnMut(&[u8]),
    ) {
        let header = Header {
            version: 2,
            ssrc: self.ssrc,
            sequence_number: self.sequence,
            ..header
        };
        self.sequence = self.sequence.wrapping_add(1);
        packet.resize(header.marshal_size(), 0);
        header
            .marshal_to(packet)
            .expect("the buffer has the header's size");
        packet.extend_from_slice(payload);
        if self.protection.seal(packet) {
            self.packets += 1;
            self.payload_bytes += payload.len() as u64;
            transmit(packet);
        }
    }

    fn advance_clock(&mut self, frames: u32) {
        self.timestamp = self
            .timestamp
            .wrapping_add(frames.wrapping_mul(ticks_per_frame(self.codec.clock_rate_hz())));
    }
}

fn ticks_per_frame(clock_rate_hz: u32) -> u32 {
    clock_rate_hz * FRAME.as_millis() as u32 / 1000
}
