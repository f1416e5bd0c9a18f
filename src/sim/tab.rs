//! A WebRTC caller: the `rtc` crate's own peer connection, in virtual time.

use std::net::SocketAddr;

use super::{LegSpec, PEER, SessionSpec, Sim};
use crate::audio::FRAME;
use crate::probe::webrtc::Peer;

pub struct Tab {
    pub peer: Peer,
    pub packets_heard: usize,
    id: String,
    server: SocketAddr,
}

impl Tab {
    /// Opens a session with an agent, from the peer's offer as `edit` leaves it.
    pub fn open(sim: &mut Sim, id: &str, edit: impl Fn(&str) -> String) -> Self {
        let mut peer = Peer::new(sim.now(), PEER).expect("a peer can be made");
        let spec = SessionSpec::leg(LegSpec::Browser(edit(peer.offer()))).with_agent();
        let answer = sim.open(id, spec).expect("the offer is usable");
        peer.accept_answer(sim.now(), &answer)
            .expect("the answer is usable");
        Self {
            peer,
            packets_heard: 0,
            id: id.into(),
            server: sim.status(id).leg.local,
        }
    }

    /// Says one Opus packet and runs the simulation for a frame.
    /// `sources` gives the addresses from which each of the peer's datagrams arrives, if any.
    pub fn run_frame(
        &mut self,
        sim: &mut Sim,
        opus: &[u8],
        mut sources: impl FnMut(&[u8]) -> Vec<SocketAddr>,
    ) {
        self.peer.handle_time(sim.now());
        self.peer.send_opus(sim.now(), opus.to_vec().into());
        while let Some((_, datagram)) = self.peer.poll_datagram() {
            for from in sources(&datagram) {
                sim.deliver(&self.id, sim.elapsed(), from, datagram.clone());
            }
        }
        sim.run_for(FRAME);
        for sent in sim.take_sent(&self.id) {
            assert_eq!(sent.to, PEER, "a datagram went to a stranger");
            self.peer
                .handle_datagram(sim.now(), self.server, &sent.datagram);
        }
        self.packets_heard += std::iter::from_fn(|| self.peer.poll_rtp()).count();
    }
}
