//! The far ends of the trunk, all on loopback.

mod baresip;
mod scripted;
pub mod sipp;

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

pub use baresip::Baresip;
pub use scripted::{Dialog, ScriptedTrunk, sdp_of};

const BLOCK_PORTS: u16 = 10;

/// The first of ten free ports, for programs that cannot report a port that the system chose.
/// They lie below both the engine's RTP pool and the system's ephemeral range.
fn free_ports() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(rand::random_range(0..900)));
    let is_free =
        |port| UdpSocket::bind(loopback(port)).is_ok() && TcpListener::bind(loopback(port)).is_ok();
    std::iter::repeat_with(|| 10_000 + NEXT.fetch_add(1, Ordering::Relaxed) % 900 * BLOCK_PORTS)
        .find(|&first| (first..first + BLOCK_PORTS).all(is_free))
        .unwrap()
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// Bound and not listening: it refuses connections, and no other test can take its port.
pub struct ClosedPort(tokio::net::TcpSocket);

impl ClosedPort {
    pub fn new() -> Self {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(loopback(0)).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub fn url(&self) -> String {
        format!("ws://{}", self.address())
    }
}
