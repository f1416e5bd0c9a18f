//! What a simulated phone hears.

use std::time::Duration;

use rtc::rtp::Packet;
use rtc::shared::marshal::Unmarshal;

use super::{Sent, Sim};
use crate::audio::{MAX_FRAME_SAMPLES, Rate};
use crate::codec::{Codec, Decoder};
use crate::leg::{Port, is_rtcp};

/// A session's outbound audio, decoded in the order that it was sent.
#[derive(Debug)]
pub struct Heard {
    pub rate: Rate,
    pub samples: Vec<f32>,
    /// When each 20 ms of `samples` was sent.
    pub sent_at: Vec<Duration>,
}

impl Sent {
    /// The datagram as plain RTP, unless it is something else.
    pub fn rtp(&self) -> Option<Packet> {
        (self.port == Port::Media && !is_rtcp(&self.datagram))
            .then(|| Packet::unmarshal(&mut &self.datagram[..]).ok())?
    }
}

impl Heard {
    /// Decodes the packets that have the first audio packet's codec, known by its usual number.
    pub fn decode(sent: &[Sent]) -> Self {
        let codec_of = |packet: &Packet| {
            Codec::ALL
                .into_iter()
                .find(|codec| codec.default_payload_type() == packet.header.payload_type)
        };
        let packets = || sent.iter().filter_map(|sent| Some((sent.at, sent.rtp()?)));
        let codec = packets()
            .find_map(|(_, packet)| codec_of(&packet))
            .unwrap_or(Codec::Pcmu);
        let mut decoder = Decoder::new(codec, Rate::Hz16000);
        let mut heard = Self {
            rate: decoder.rate(),
            samples: Vec::new(),
            sent_at: Vec::new(),
        };
        let mut frame = [0.0; MAX_FRAME_SAMPLES];
        for (at, packet) in packets().filter(|(_, packet)| codec_of(packet) == Some(codec)) {
            let len = decoder
                .decode(&packet.payload, &mut frame)
                .expect("the engine sends valid audio");
            heard.samples.extend(&frame[..len]);
            heard.sent_at.push(at);
        }
        heard
    }

    /// The audio of the packets sent from `start` on.
    pub fn since(&self, start: Duration) -> &[f32] {
        &self.samples[self.sent_at.partition_point(|&at| at < start) * self.rate.frame_samples()..]
    }
}

impl Sim {
    /// Takes and decodes what a session has sent since the last call to this or to [`Self::take_sent`].
    pub fn heard(&mut self, id: &str) -> Heard {
        Heard::decode(&self.take_sent(id))
    }
}
