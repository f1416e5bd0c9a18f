//! From accepted RTP packets to audio frames and key presses.

use std::collections::VecDeque;
use std::time::Instant;

use rtc::rtp::Header;
use rtc::shared::marshal::Unmarshal;

use super::Rhythm;
use super::reception::Reception;
use crate::audio::Rate;
use crate::codec::Codec;
use crate::leg::dtmf::{Key, KeyDetector};
use crate::leg::formats::Payload;
use crate::playout::{Content, JitterBuffer, Packet};

/// Nobody presses faster than the engine takes keys; more than this waiting is a flood.
const MAX_WAITING_KEYS: usize = 16;

/// A parsed packet, without its CSRCs, extensions and padding.
pub struct RtpPacket<'a> {
    pub header: Header,
    pub payload: &'a [u8],
}

impl<'a> RtpPacket<'a> {
    pub fn parse(mut datagram: &'a [u8]) -> Option<Self> {
        let header = Header::unmarshal(&mut datagram).ok()?;
        let padding_len = if header.padding {
            usize::from(*datagram.last()?)
        } else {
            0
        };
        Some(Self {
            header,
            payload: &datagram[..datagram.len().checked_sub(padding_len)?],
        })
    }
}

pub struct Receiver {
    pub jitter_buffer: JitterBuffer,
    pub reception: Reception,
    pub rhythm: Rhythm,
    pub packets: u64,
    pub last_packet_at: Option<Instant>,
    pub last_codec: Option<Codec>,
    /// The sender has said that it is silent, so a gap is expected.
    pub in_comfort_noise: bool,
    key_detector: KeyDetector,
    keys: VecDeque<Key>,
}

impl Receiver {
    pub fn new(opus_rate: Rate, epoch: Instant) -> Self {
        Self {
            jitter_buffer: JitterBuffer::new(opus_rate),
            reception: Reception::default(),
            rhythm: Rhythm::new(epoch),
            packets: 0,
            last_packet_at: None,
            last_codec: None,
            in_comfort_noise: false,
            key_detector: KeyDetector::default(),
            keys: VecDeque::with_capacity(MAX_WAITING_KEYS),
        }
    }

    /// Takes a packet from the leg's peer. `kind` is what its payload type means, if anything.
    pub fn accept(
        &mut self,
        RtpPacket { header, payload }: &RtpPacket,
        kind: Option<Payload>,
        at: Instant,
    ) {
        self.packets += 1;
        self.last_packet_at = Some(at);
        let mut audio_clock_rate_hz = None;
        let content = match kind.filter(|_| !payload.is_empty()) {
            Some(Payload::Audio(codec)) => {
                (self.last_codec, self.in_comfort_noise) = (Some(codec), false);
                audio_clock_rate_hz = Some(codec.clock_rate_hz());
                self.rhythm.observe(at);
                Content::Audio(codec)
            }
            Some(Payload::ComfortNoise) => {
                self.in_comfort_noise = true;
                Content::ComfortNoise
            }
            Some(Payload::Events { .. }) => {
                let key = self.key_detector.detect(header, payload, at);
                self.keys
                    .extend(key.filter(|_| self.keys.len() < MAX_WAITING_KEYS));
                Content::Other
            }
            None => Content::Other,
        };
        self.reception.count(header, audio_clock_rate_hz, at);
        self.jitter_buffer.push(Packet {
            content,
            ssrc: header.ssrc,
            sequence: header.sequence_number,
            timestamp: header.timestamp,
            marker: header.marker,
            payload,
            arrived: at,
        });
    }

    pub fn poll_key(&mut self) -> Option<Key> {
        self.keys.pop_front()
    }
}
