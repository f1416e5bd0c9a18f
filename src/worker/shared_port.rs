//! The one UDP port that all browsers use.
//!
//! Whichever media thread wakes next reads it, and sorts what came into each session's inbox.
//! The inbox belongs to the session, so a session can move between threads and lose nothing.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};

use super::udp::MediaSocket;
use crate::leg::{Arrival, MAX_DATAGRAM_BYTES, Port, Protocol, Wire, ufrag_of_check};

/// Room for a stall of a few hundred milliseconds with thousands of browsers. The kernel may grant less.
const RECEIVE_BUFFER_BYTES: usize = 4 << 20;

/// More than a second of one browser's audio.
const INBOX_DATAGRAMS: usize = 64;

/// The limit keeps a flood from holding up the calls that are due.
const MAX_DATAGRAMS_PER_SORT: usize = 1024;

const SPARE_BUFFERS: usize = 1024;

type Letter = (Arrival, Vec<u8>);

pub struct SharedPort {
    socket: MediaSocket,
    by_ufrag: papaya::HashMap<String, Sender<Letter>>,
    by_address: papaya::HashMap<SocketAddr, Sender<Letter>>,
    /// Emptied buffers, so that steady traffic allocates nothing.
    spare: (Sender<Vec<u8>>, Receiver<Vec<u8>>),
}

impl SharedPort {
    pub fn bind(address: SocketAddr) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            socket: MediaSocket::bind(address, Some(RECEIVE_BUFFER_BYTES))?,
            by_ufrag: papaya::HashMap::new(),
            by_address: papaya::HashMap::new(),
            spare: crossbeam_channel::bounded(SPARE_BUFFERS),
        }))
    }

    pub fn port(&self) -> io::Result<u16> {
        self.socket.port()
    }

    pub fn open(self: &Arc<Self>) -> Box<dyn Wire> {
        let (slot, inbox) = crossbeam_channel::bounded(INBOX_DATAGRAMS);
        Box::new(Mailbox {
            port: self.clone(),
            slot,
            inbox,
            ufrag: String::new(),
            addresses: Vec::new(),
        })
    }

    /// Moves waiting datagrams to their sessions. Anything that belongs to none is dropped.
    pub(super) fn sort(&self, buffer: &mut [u8; MAX_DATAGRAM_BYTES]) {
        if self.by_ufrag.is_empty() {
            return;
        }
        let by_address = self.by_address.pin();
        for _ in 0..MAX_DATAGRAMS_PER_SORT {
            let Some(arrival) = self.socket.receive(buffer) else {
                return;
            };
            let datagram = &buffer[..arrival.len];
            let deliver = |slot: Option<&Sender<Letter>>| {
                let Some(slot) = slot else { return };
                let mut bytes = self.spare.1.try_recv().unwrap_or_default();
                datagram.clone_into(&mut bytes);
                let _inbox_is_full = slot.try_send((arrival, bytes));
            };
            match Protocol::of(datagram) {
                Some(Protocol::Stun) => {
                    let by_ufrag = self.by_ufrag.pin();
                    deliver(ufrag_of_check(datagram).and_then(|ufrag| by_ufrag.get(&ufrag)));
                }
                Some(Protocol::Dtls | Protocol::Srtp) => deliver(by_address.get(&arrival.from)),
                None => {}
            }
        }
    }
}

/// One session's share of the port.
struct Mailbox {
    port: Arc<SharedPort>,
    slot: Sender<Letter>,
    inbox: Receiver<Letter>,
    ufrag: String,
    addresses: Vec<SocketAddr>,
}

impl Wire for Mailbox {
    fn receive(&mut self, _port: Port, buffer: &mut [u8]) -> Option<Arrival> {
        let (arrival, bytes) = self.inbox.try_recv().ok()?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        let _enough_spares = self.port.spare.0.try_send(bytes);
        Some(arrival)
    }

    fn send(&mut self, _port: Port, to: SocketAddr, datagram: &[u8]) -> bool {
        self.port.socket.send(to, datagram)
    }

    fn claim_ufrag(&mut self, ufrag: &str) {
        let by_ufrag = self.port.by_ufrag.pin();
        by_ufrag.insert(ufrag.to_owned(), self.slot.clone());
        by_ufrag.remove(&std::mem::replace(&mut self.ufrag, ufrag.to_owned()));
    }

    fn claim_address(&mut self, address: SocketAddr) {
        let by_address = self.port.by_address.pin();
        if !by_address
            .get(&address)
            .is_some_and(|slot| slot.same_channel(&self.slot))
        {
            by_address.insert(address, self.slot.clone());
        }
        if !self.addresses.contains(&address) {
            self.addresses.push(address);
        }
    }

    fn release_address(&mut self, address: SocketAddr) {
        self.addresses.retain(|&claimed| claimed != address);
        let _belongs_to_another = self
            .port
            .by_address
            .pin()
            .remove_if(&address, |_, slot| slot.same_channel(&self.slot));
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.port.by_ufrag.pin().remove(&self.ufrag);
        while let Some(&address) = self.addresses.last() {
            self.release_address(address);
        }
    }
}
