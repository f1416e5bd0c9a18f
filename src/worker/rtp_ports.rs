//! The pool of port pairs for RTP sessions.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use crossbeam_channel::{Receiver, Sender};

use super::udp::MediaSocket;
use crate::leg::{Arrival, Port, Wire};

/// An inclusive range, written `20000-29999`.
#[derive(Clone, Copy, Debug)]
pub struct PortRange {
    first: u16,
    last: u16,
}

impl PortRange {
    /// The even ports whose odd neighbour is also in the range.
    fn media_ports(self) -> impl Iterator<Item = u16> {
        (self.first..self.last).filter(|port| port % 2 == 0)
    }
}

impl FromStr for PortRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ends = text.split_once('-').and_then(|(first, last)| {
            Some((first.trim().parse().ok()?, last.trim().parse().ok()?))
        });
        let (first, last) = ends.ok_or("write it as FIRST-LAST, such as 20000-29999")?;
        let range = Self { first, last };
        let is_usable = first > 0 && range.media_ports().next().is_some();
        is_usable
            .then_some(range)
            .ok_or("it must start above 0 and hold an even port and the one after it")
    }
}

/// Ports are reused in the order that they were freed, so each rests for as long as the pool allows.
pub struct RtpPorts {
    ip: IpAddr,
    free: Receiver<u16>,
    give_back: Sender<u16>,
    pairs: usize,
}

impl RtpPorts {
    pub fn new(ip: IpAddr, range: PortRange) -> Self {
        let pairs = range.media_ports().count();
        let (give_back, free) = crossbeam_channel::bounded(pairs);
        range
            .media_ports()
            .for_each(|port| give_back.send(port).expect("the queue holds every pair"));
        Self {
            ip,
            free,
            give_back,
            pairs,
        }
    }

    pub fn pairs(&self) -> usize {
        self.pairs
    }

    pub fn free_pairs(&self) -> usize {
        self.free.len()
    }

    /// Binds a pair and returns its even port, passing over any pair of which another program holds a half.
    pub fn open(&self) -> io::Result<(u16, Box<dyn Wire>)> {
        for port in self.free.try_iter().take(self.pairs) {
            let lease = Lease {
                port,
                give_back: self.give_back.clone(),
            };
            let bind = |port| MediaSocket::bind(SocketAddr::new(self.ip, port), None);
            match bind(port).and_then(|media| Ok([media, bind(port + 1)?])) {
                Ok(sockets) => {
                    return Ok((
                        port,
                        Box::new(PortPair {
                            sockets,
                            _lease: lease,
                        }),
                    ));
                }
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                Err(error) => return Err(error),
            }
        }
        Err(io::Error::new(
            ErrorKind::AddrInUse,
            "every pair in --rtp-ports is in use",
        ))
    }
}

struct Lease {
    port: u16,
    give_back: Sender<u16>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _pool_is_gone = self.give_back.try_send(self.port);
    }
}

/// The sockets come first, so that they close before the port is offered again.
struct PortPair {
    sockets: [MediaSocket; 2],
    _lease: Lease,
}

impl Wire for PortPair {
    fn receive(&mut self, port: Port, buffer: &mut [u8]) -> Option<Arrival> {
        self.sockets[port as usize].receive(buffer)
    }

    fn send(&mut self, port: Port, to: SocketAddr, datagram: &[u8]) -> bool {
        self.sockets[port as usize].send(to, datagram)
    }
}
