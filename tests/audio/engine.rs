//! Plays packets into one leg of a merged call, and listens on the other.

use std::time::Duration;

use media_proxy::audio::{FRAME, Rate};
use media_proxy::codec::Codec;
use media_proxy::consult::Phase;
use media_proxy::playout::{Content, JitterStats};
use media_proxy::sim::{PEER, SessionSpec, Sim, rtp_packet};

use crate::listen::{Heard, in_arrival_order};
use crate::sender::{Sender, Sent};

pub const TALKER: &str = "talker";
pub const LISTENER: &str = "listener";

/// A merged call whose listener is sent `listener_codec`.
pub fn merged(talker_codec: Codec, listener_codec: Codec) -> Sim {
    let mut sim = Sim::new(1);
    let listener = SessionSpec {
        send_codec: Some(listener_codec),
        idle_timeout: Duration::from_secs(7200),
        ..SessionSpec::codec(listener_codec)
    };
    sim.open(TALKER, SessionSpec::codec(talker_codec)).unwrap();
    sim.open(LISTENER, listener.b_leg_of(TALKER)).unwrap();
    sim.link(TALKER, Phase::Merged).unwrap();
    sim
}

impl Sent {
    pub fn datagram(&self) -> Vec<u8> {
        let payload_type = match self.content {
            Content::Audio(codec) => codec.default_payload_type(),
            Content::ComfortNoise => 13,
            Content::Other => 101,
        };
        let mut datagram = rtp_packet(
            payload_type,
            self.ssrc,
            self.sequence,
            self.timestamp,
            &self.payload,
        );
        datagram[1] |= u8::from(self.marker) << 7;
        datagram
    }
}

pub fn deliver(sim: &mut Sim, sent: &[Sent]) {
    for packet in in_arrival_order(sent) {
        sim.deliver(TALKER, packet.arrival, PEER, packet.datagram());
    }
}

/// Listens in linear PCM at `rate`, until shortly after the last arrival. The stats are those of the status route.
pub fn through_engine(sent: &[Sent], leg_codec: Codec, rate: Rate) -> Heard {
    let mut sim = merged(
        leg_codec,
        if rate == Rate::Hz8000 {
            Codec::Slin
        } else {
            Codec::Slin16
        },
    );
    deliver(&mut sim, sent);
    let end = sent.iter().map(|packet| packet.arrival).max().unwrap() + 20 * FRAME;
    let mut stats = Vec::new();
    while sim.elapsed() < end {
        sim.run_for(FRAME);
        let inbound = sim.status(TALKER).leg.inbound;
        stats.push(JitterStats {
            depth_ms: inbound.buffer_ms,
            concealed_ms: inbound.concealed_ms,
            late_packets: inbound.late_packets,
            duplicate_packets: inbound.duplicate_packets,
            ..JitterStats::default()
        });
    }
    Heard {
        rate,
        samples: sim.heard(LISTENER).samples,
        stats,
    }
}

/// The leg is set up as `slin16`, whatever then arrives.
pub fn listen(sender: &Sender) -> Heard {
    through_engine(&sender.sent, Codec::Slin16, Rate::Hz16000)
}
