//! The servers under test, each started on loopback and asked for calls in its own language.

mod janus;
mod metrics;
mod proxy;
mod rtpengine;

pub use janus::{Janus, Room};
pub use metrics::{MAX_LATE_SHARE, Metrics};
pub use proxy::{Leg, Proxy, Shape, is_at_capacity};
pub use rtpengine::Rtpengine;

use std::net::SocketAddr;

use anyhow::{Context, Result};

/// Below the kernel's own ports, and apart from those that a developer's server uses by default.
const MEDIA_PORTS: (u16, u16) = (10_000, 17_999);

/// Where a server's SDP asks for audio.
fn media_address(sdp: &str) -> Result<SocketAddr> {
    let port = sdp
        .split_once("m=audio ")
        .and_then(|(_, rest)| rest.split(' ').next());
    Ok((
        [127, 0, 0, 1],
        port.context("the SDP has no audio")?.parse()?,
    )
        .into())
}

/// The SDP of a phone at `address`. `formats` is the end of its media line, and any attributes.
fn phone_sdp(address: SocketAddr, formats: &str) -> String {
    let (ip, port) = (address.ip(), address.port());
    format!(
        "v=0\r\no=- 1 1 IN IP4 {ip}\r\ns=-\r\nc=IN IP4 {ip}\r\nt=0 0\r\nm=audio {port} {formats}\r\n"
    )
}
