//! One human's connection, from a browser or a phone. No sockets, no clock.
//!
//! Once a frame, the engine calls [`Leg::receive`], [`Leg::pull`] and [`Leg::send`].

pub mod dtmf;
mod formats;
mod inbound;
mod outbound;
mod rtp;
mod sdp;
mod setup;
mod status;
mod stream;
mod webrtc;
mod wire;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

pub use sdp::{MAX_SDP_BYTES, RemoteDescription};
pub use setup::{LegSettings, RtpMode, RtpOptions, Signal};
pub use status::{InboundStatus, LegKind, LegStatus, OutboundStatus};
pub use stream::is_rtcp;
pub use webrtc::{DtlsIdentity, Protocol, ufrag_of_check};
pub use wire::{Arrival, MAX_DATAGRAM_BYTES, PacketScratch, Port, Wire};

/// Why a leg cannot be set up or changed as asked.
#[derive(Debug, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct SetupError {
    pub field: &'static str,
    pub cause: String,
}

impl SetupError {
    fn sdp(cause: impl Into<String>) -> Self {
        Self {
            field: "sdp",
            cause: cause.into(),
        }
    }
}

/// One moment on both clocks. Frames are counted from it, and wall time is derived from it.
#[derive(Clone, Copy, Debug)]
pub struct Epoch {
    pub instant: Instant,
    pub since_unix_epoch: Duration,
}

impl Epoch {
    pub fn unix_time(&self, at: Instant) -> Duration {
        self.since_unix_epoch + at.duration_since(self.instant)
    }
}

enum Transport {
    Phone {
        negotiation: Box<rtp::Negotiation>,
        peer: rtp::Peer,
    },
    Browser(Box<webrtc::Browser>),
}

pub struct Leg {
    transport: Transport,
    wire: Box<dyn Wire>,
    local: SocketAddr,
    formats: formats::Formats,
    /// From our view.
    direction: sdp::Direction,
    receive_protection: stream::Protection,
    receiver: stream::Receiver,
    sender: stream::Sender,
    reports: stream::Reports,
    counters: status::Counters,
    last_contact_at: Option<Instant>,
    next_rtcp_read_at: Instant,
    is_closed_by_peer: bool,
}

impl Leg {
    pub fn kind(&self) -> LegKind {
        match self.transport {
            Transport::Phone { .. } => LegKind::Rtp,
            Transport::Browser(_) => LegKind::Webrtc,
        }
    }

    /// Audio can be sent: the peer's address is known, and keys are agreed where they are needed.
    pub fn is_connected(&self) -> bool {
        self.destination().is_some()
            && !matches!(self.sender.protection, stream::Protection::AwaitingKey)
    }

    /// SDP has stopped one direction or both, so silence from the peer is no bad sign.
    pub fn is_held(&self) -> bool {
        self.direction != sdp::Direction::BOTH
    }

    pub fn is_closed_by_peer(&self) -> bool {
        self.is_closed_by_peer
    }

    /// When the peer last sent anything valid, ICE checks and RTCP included.
    pub fn last_contact_at(&self) -> Option<Instant> {
        self.last_contact_at
    }

    /// When the peer last sent RTP. While it is in a silence that it announced, its RTCP counts too.
    pub fn last_media_at(&self) -> Option<Instant> {
        if self.is_in_announced_silence() {
            self.last_contact_at
        } else {
            self.receiver.last_packet_at
        }
    }

    pub fn is_in_announced_silence(&self) -> bool {
        self.receiver.in_comfort_noise
    }

    fn destination(&self) -> Option<SocketAddr> {
        match &self.transport {
            Transport::Phone { peer, .. } => peer.address(),
            Transport::Browser(browser) => browser.ice.selected(),
        }
    }
}
