//! What goes into a jitter buffer, and what it reports.

use std::time::Instant;

use crate::codec::Codec;

/// What an RTP packet carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Audio(Codec),
    /// RFC 3389: the sender has paused, and names the level of its background noise.
    ComfortNoise,
    /// A DTMF event or a keep-alive. It uses up a sequence number, which is then not loss.
    Other,
}

/// One RTP packet from the accepted source.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    pub content: Content,
    pub ssrc: u32,
    pub sequence: u16,
    pub timestamp: u32,
    pub marker: bool,
    pub payload: &'a [u8],
    pub arrived: Instant,
}

/// A jitter buffer's state and totals.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JitterStats {
    /// Audio left waiting by the last pull. Zero on a clean path.
    pub depth_ms: f32,
    /// How much later than the quickest packets a packet may be and still play.
    pub target_ms: f32,
    /// Audio made up for lost or late packets. A sender's pauses do not count.
    pub concealed_ms: u64,
    /// Lost audio rebuilt from Opus forward error correction.
    pub recovered_ms: u64,
    /// Audio added or removed to change the depth.
    pub stretched_ms: u64,
    /// Packets dropped because later audio had already played.
    pub late_packets: u64,
    pub duplicate_packets: u64,
}
