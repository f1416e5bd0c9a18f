//! What is particular to a browser leg: ICE-lite, DTLS and their SDP.

mod answer;
mod dtls;
mod ice;

use std::net::SocketAddr;

pub use dtls::{Dtls, DtlsEvent, DtlsIdentity};
pub use ice::{IceLite, ufrag_of_check};

use super::formats::Formats;
use super::sdp::{Direction, LocalOrigin, RemoteDescription};
use super::{LegSettings, SetupError, Wire};
use crate::audio::Rate;
use crate::codec::Codec;

/// The first byte tells the protocols on a WebRTC port apart (RFC 7983).
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Stun,
    Dtls,
    Srtp,
}

impl Protocol {
    pub fn of(datagram: &[u8]) -> Option<Protocol> {
        match datagram.first()? {
            0..=3 => Some(Protocol::Stun),
            20..=63 => Some(Protocol::Dtls),
            128..=191 => Some(Protocol::Srtp),
            _ => None,
        }
    }
}

pub struct Browser {
    pub ice: IceLite,
    pub dtls: Dtls,
    local: SocketAddr,
    opus_receive_rate: Rate,
    ssrc: u32,
    origin: LocalOrigin,
}

impl Browser {
    pub fn new(
        offer: &RemoteDescription,
        LegSettings {
            local,
            opus_receive_rate,
            ..
        }: LegSettings,
        ssrc: u32,
        identity: &DtlsIdentity,
    ) -> Result<Self, SetupError> {
        let dtls = Dtls::new(offer, identity)?;
        Ok(Self {
            ice: IceLite::default(),
            dtls,
            local,
            opus_receive_rate,
            ssrc,
            origin: LocalOrigin::new(local.ip()),
        })
    }

    /// Answers the first offer or a later one, which may restart ICE. The direction is from our view.
    pub fn answer(
        &mut self,
        offer: &RemoteDescription,
        wire: &mut dyn Wire,
    ) -> Result<(Formats, Direction, String), SetupError> {
        let formats = offer.choose_formats(Some(Codec::Opus))?;
        let direction = offer.direction().reversed();
        self.dtls.check_same_peer(offer)?;
        self.ice.accept_offer(offer, wire)?;
        let body = answer::write(self, offer, &formats, direction);
        Ok((formats, direction, self.origin.complete(body)))
    }
}
