//! A leg's figures: enough to tell from one request why a call is one-way.

use std::net::SocketAddr;
use std::time::Instant;

use serde::Serialize;
use utoipa::ToSchema;

use super::{Leg, Transport};
use crate::codec::Codec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LegKind {
    Webrtc,
    Rtp,
}

#[derive(Default)]
pub(super) struct Counters {
    pub invalid_packets: u64,
    pub send_errors: u64,
    pub unknown_payload_type: Option<u8>,
    pub last_source: Option<SocketAddr>,
    refused_packets: u64,
    last_refused_source: Option<SocketAddr>,
}

impl Counters {
    pub fn refuse(&mut self, from: SocketAddr) {
        self.refused_packets += 1;
        self.last_refused_source = Some(from);
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct LegStatus {
    pub kind: LegKind,
    /// Our address, as the peer was told it.
    #[schema(value_type = String)]
    pub local: SocketAddr,
    /// The peer's address, as the controller or the SDP gave it.
    #[schema(value_type = Option<String>)]
    pub configured_remote: Option<SocketAddr>,
    /// Where accepted media last came from, or else where refused packets came from.
    #[schema(value_type = Option<String>)]
    pub observed_remote: Option<SocketAddr>,
    /// `sendrecv`, `sendonly`, `recvonly` or `inactive`, from our view.
    pub direction: &'static str,
    pub encrypted: bool,
    pub inbound: InboundStatus,
    pub outbound: OutboundStatus,
}

/// From the human to us.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct InboundStatus {
    pub codec: Option<Codec>,
    /// Null while nobody may hear this human, since their audio is then not decoded.
    pub level_dbfs: Option<f32>,
    pub packets: u64,
    pub lost_packets: u64,
    pub late_packets: u64,
    pub duplicate_packets: u64,
    /// From the peer, but not parsed or not authenticated.
    pub invalid_packets: u64,
    /// From an address that is not the peer's.
    pub refused_packets: u64,
    #[schema(value_type = Option<String>)]
    pub refused_source: Option<SocketAddr>,
    /// The last payload type that came and that this leg has no codec for.
    pub unknown_payload_type: Option<u8>,
    pub jitter_ms: f32,
    pub buffer_ms: f32,
    pub concealed_ms: u64,
    pub last_packet_ago_ms: Option<u64>,
}

/// From us to the human.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct OutboundStatus {
    pub codec: Codec,
    pub level_dbfs: f32,
    #[schema(value_type = Option<String>)]
    pub destination: Option<SocketAddr>,
    pub packets: u64,
    pub send_errors: u64,
    /// Opus is carrying repair data, because the peer reports loss.
    pub fec: bool,
    /// This and the next two come from the peer's RTCP, and are null without it.
    pub lost_packets: Option<u32>,
    pub jitter_ms: Option<f32>,
    pub round_trip_ms: Option<f32>,
}

impl Leg {
    /// The levels are measured by the mixer.
    pub fn status(
        &self,
        now: Instant,
        inbound_level_dbfs: Option<f32>,
        outbound_level_dbfs: f32,
    ) -> LegStatus {
        let Self {
            receiver,
            sender,
            counters,
            reports,
            ..
        } = self;
        let buffer = receiver.jitter_buffer.stats();
        let ticks_per_ms = self.formats.send_codec.clock_rate_hz() as f32 / 1000.0;
        LegStatus {
            kind: self.kind(),
            local: self.local,
            configured_remote: match &self.transport {
                Transport::Phone { peer, .. } => peer.configured(),
                Transport::Browser(_) => None,
            },
            observed_remote: counters.last_source.or(counters.last_refused_source),
            direction: self.direction.attribute(),
            encrypted: sender.protection.is_encrypted(),
            inbound: InboundStatus {
                codec: receiver.last_codec,
                level_dbfs: inbound_level_dbfs,
                packets: receiver.packets,
                lost_packets: receiver.reception.lost_packets(),
                late_packets: buffer.late_packets,
                duplicate_packets: buffer.duplicate_packets,
                invalid_packets: counters.invalid_packets,
                refused_packets: counters.refused_packets,
                refused_source: counters.last_refused_source,
                unknown_payload_type: counters.unknown_payload_type,
                jitter_ms: receiver.reception.jitter_ms(),
                buffer_ms: buffer.depth_ms,
                concealed_ms: buffer.concealed_ms,
                last_packet_ago_ms: receiver
                    .last_packet_at
                    .map(|at| now.duration_since(at).as_millis() as u64),
            },
            outbound: OutboundStatus {
                codec: self.formats.send_codec,
                level_dbfs: outbound_level_dbfs,
                destination: self.destination(),
                packets: sender.packets,
                send_errors: counters.send_errors,
                fec: sender.encoder.fec_active(),
                // The count is a signed 24-bit number, and duplicates can make it negative.
                lost_packets: reports
                    .about_us
                    .as_ref()
                    .map(|block| ((block.total_lost << 8) as i32 >> 8).max(0) as u32),
                jitter_ms: reports
                    .about_us
                    .as_ref()
                    .map(|block| block.jitter as f32 / ticks_per_ms),
                round_trip_ms: reports.round_trip_ms,
            },
        }
    }

    /// Milliseconds of audio concealed so far.
    pub fn concealed_ms(&self) -> u64 {
        self.receiver.jitter_buffer.stats().concealed_ms
    }
}
