//! A non-blocking UDP socket that says when each datagram really arrived.
//!
//! Sockets are read once a frame, not on arrival, which saves a wake-up per packet. The kernel's
//! timestamp keeps jitter estimates true all the same.

use std::io::{self, IoSliceMut};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::socket::{
    ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, setsockopt, sockopt,
};
use socket2::{Domain, Socket, Type};

use crate::leg::Arrival;

/// DSCP "expedited forwarding", the class for voice.
const VOICE_TRAFFIC_CLASS: u32 = 46 << 2;

/// An older timestamp means that the wall clock was set, not that the datagram waited.
const MAX_BELIEVABLE_AGE: Duration = Duration::from_secs(2);

pub struct MediaSocket {
    socket: UdpSocket,
    is_ipv6: bool,
}

impl MediaSocket {
    pub fn bind(address: SocketAddr, receive_buffer_bytes: Option<usize>) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
        socket.set_nonblocking(true)?;
        setsockopt(&socket, sockopt::ReceiveTimestamp, &true)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
            socket.set_tclass_v6(VOICE_TRAFFIC_CLASS)?;
        } else {
            socket.set_tos_v4(VOICE_TRAFFIC_CLASS)?;
        }
        if let Some(bytes) = receive_buffer_bytes {
            socket.set_recv_buffer_size(bytes)?;
        }
        socket.bind(&address.into())?;
        Ok(Self {
            socket: socket.into(),
            is_ipv6: address.is_ipv6(),
        })
    }

    pub fn port(&self) -> io::Result<u16> {
        Ok(self.socket.local_addr()?.port())
    }

    /// A datagram too long for `buffer` is returned empty, since its start would play as audio.
    pub fn receive(&self, buffer: &mut [u8]) -> Option<Arrival> {
        let mut control = ControlSpace([0; 64]);
        let mut buffers = [IoSliceMut::new(buffer)];
        let message = recvmsg::<SockaddrStorage>(
            self.socket.as_raw_fd(),
            &mut buffers,
            Some(&mut control.0),
            MsgFlags::empty(),
        )
        .ok()?;
        let sender = message.address?;
        let from = match sender.as_sockaddr_in() {
            Some(&v4) => v4.into(),
            None => sender
                .as_sockaddr_in6()
                .map(|v6| SocketAddr::new(v6.ip().to_canonical(), v6.port()))?,
        };
        let age = match message
            .cmsgs()
            .ok()
            .and_then(|mut messages| messages.next())
        {
            Some(ControlMessageOwned::ScmTimestamp(time)) => {
                let since_unix_epoch =
                    Duration::new(time.tv_sec() as u64, time.tv_usec() as u32 * 1000);
                (SystemTime::UNIX_EPOCH + since_unix_epoch)
                    .elapsed()
                    .ok()
                    .filter(|&age| age < MAX_BELIEVABLE_AGE)
            }
            _ => None,
        };
        let len = if message.flags.contains(MsgFlags::MSG_TRUNC) {
            0
        } else {
            message.bytes
        };
        Some(Arrival {
            len,
            from,
            at: Instant::now() - age.unwrap_or_default(),
        })
    }

    /// The socket is never connected, so a peer's closed port raises no error here.
    pub fn send(&self, to: SocketAddr, datagram: &[u8]) -> bool {
        let to = match to.ip() {
            IpAddr::V4(ip) if self.is_ipv6 => {
                SocketAddr::new(ip.to_ipv6_mapped().into(), to.port())
            }
            _ => to,
        };
        self.socket.send_to(datagram, to).is_ok()
    }
}

/// Room for one timestamp, aligned as control messages must be.
#[repr(align(8))]
struct ControlSpace([u8; 64]);
