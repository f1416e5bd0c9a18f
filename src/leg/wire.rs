//! How a leg reaches the network without owning a socket.

use std::net::SocketAddr;
use std::time::Instant;

use bytes::BytesMut;

/// The largest datagram taken: 120 ms of `slin16`, with room for headers.
pub const MAX_DATAGRAM_BYTES: usize = 4096;

/// Which of a leg's two ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Media,
    /// The port above an RTP leg's media port.
    Rtcp,
}

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub len: usize,
    pub from: SocketAddr,
    pub at: Instant,
}

/// A leg's datagrams: real sockets in the server, queues in a simulation. No method may block.
pub trait Wire: Send {
    /// Copies the next waiting datagram into `buffer`.
    fn receive(&mut self, port: Port, buffer: &mut [u8]) -> Option<Arrival>;

    /// Returns false if the datagram could not be sent, which is never fatal.
    fn send(&mut self, port: Port, to: SocketAddr, datagram: &[u8]) -> bool;

    /// On a shared port: deliver ICE checks for this username fragment here, in place of the last one.
    fn claim_ufrag(&mut self, _ufrag: &str) {}

    /// On a shared port: deliver everything from this address here, since it has passed ICE.
    fn claim_address(&mut self, _address: SocketAddr) {}

    fn release_address(&mut self, _address: SocketAddr) {}
}

/// Packet buffers that all the legs of a thread share.
pub struct PacketScratch {
    pub(super) datagram: [u8; MAX_DATAGRAM_BYTES],
    pub(super) packet: BytesMut,
}

impl Default for PacketScratch {
    fn default() -> Self {
        Self {
            datagram: [0; MAX_DATAGRAM_BYTES],
            packet: BytesMut::with_capacity(MAX_DATAGRAM_BYTES),
        }
    }
}
