//! The lite side of ICE (RFC 8445): answer the browser's checks, and use the path that it picks.
//!
//! The offer's candidates are never contacted, so `.local` names, or none at all, make no difference.

use std::net::SocketAddr;

use rand::distr::{Alphanumeric, SampleString};
use rtc::stun::attributes::{ATTR_USE_CANDIDATE, ATTR_USERNAME};
use rtc::stun::fingerprint::FINGERPRINT;
use rtc::stun::integrity::MessageIntegrity;
use rtc::stun::message::{BINDING_REQUEST, BINDING_SUCCESS, Message};
use rtc::stun::xoraddr::XorMappedAddress;

use crate::leg::sdp::RemoteDescription;
use crate::leg::stream::crypto_provider;
use crate::leg::{Port, SetupError, Wire};

/// A browser has a path per interface and IP family; past this many, the oldest is forgotten.
const MAX_PATHS: usize = 16;

/// Long enough that two sessions on the shared port never draw the same one.
const UFRAG_LEN: usize = 16;
const PASSWORD_LEN: usize = 32;

/// The username fragment of the session that a connectivity check is meant for.
pub fn ufrag_of_check(datagram: &[u8]) -> Option<String> {
    parse_check(datagram).map(|(_, ufrag)| ufrag)
}

fn parse_check(datagram: &[u8]) -> Option<(Message, String)> {
    let mut message = Message::new();
    message
        .unmarshal_binary(datagram)
        .ok()
        .filter(|()| message.typ == BINDING_REQUEST)?;
    let username = String::from_utf8(message.get(ATTR_USERNAME).ok()?).ok()?;
    Some((message, username.split_once(':')?.0.to_owned()))
}

struct Path {
    address: SocketAddr,
    is_nominated: bool,
}

#[derive(Default)]
pub struct IceLite {
    ufrag: String,
    password: String,
    their_ufrag: String,
    paths: Vec<Path>,
    selected: Option<SocketAddr>,
}

impl IceLite {
    /// A new username fragment in the offer is an ICE restart. Audio keeps its old path until a new one works.
    pub fn accept_offer(
        &mut self,
        offer: &RemoteDescription,
        wire: &mut dyn Wire,
    ) -> Result<(), SetupError> {
        let their_ufrag = (offer.values("ice-ufrag").find(|ufrag| !ufrag.is_empty()))
            .ok_or_else(|| SetupError::sdp("it has no a=ice-ufrag, so it is not a WebRTC offer"))?;
        if offer.has("ice-lite") {
            return Err(SetupError::sdp(
                "it is ICE-lite, as this server is, so neither end would send checks",
            ));
        }
        if their_ufrag != self.their_ufrag {
            self.their_ufrag = their_ufrag.to_owned();
            self.ufrag = Alphanumeric.sample_string(&mut rand::rng(), UFRAG_LEN);
            self.password = Alphanumeric.sample_string(&mut rand::rng(), PASSWORD_LEN);
            self.paths
                .iter_mut()
                .for_each(|path| path.is_nominated = false);
            wire.claim_ufrag(&self.ufrag);
        }
        Ok(())
    }

    pub fn ufrag(&self) -> &str {
        &self.ufrag
    }

    pub fn password(&self) -> &str {
        &self.password
    }

    /// Where to send.
    pub fn selected(&self) -> Option<SocketAddr> {
        self.selected
    }

    pub fn has_passed(&self, address: SocketAddr) -> bool {
        self.paths.iter().any(|path| path.address == address)
    }

    /// Authenticated traffic on a checked path is the surest sign of which one the browser uses.
    pub fn follow(&mut self, address: SocketAddr) {
        self.selected = Some(address);
    }

    /// Replies to a check that carries our credentials. Anything else gets no reply.
    pub fn answer_check(
        &mut self,
        datagram: &[u8],
        from: SocketAddr,
        wire: &mut dyn Wire,
    ) -> Option<()> {
        let crypto = crypto_provider().crypto();
        let (mut check, _) = parse_check(datagram).filter(|(_, ufrag)| *ufrag == self.ufrag)?;
        MessageIntegrity::check(&mut check, self.password.as_bytes(), crypto).ok()?;

        let is_nominating = check.contains(ATTR_USE_CANDIDATE);
        let path = self.path(from, wire);
        let is_newly_nominated = is_nominating && !std::mem::replace(&mut path.is_nominated, true);
        if is_newly_nominated || self.selected.is_none() {
            self.selected = Some(from);
        }

        let mut reply = Message::new();
        reply
            .build(&[
                Box::new(check.transaction_id),
                Box::new(BINDING_SUCCESS),
                Box::new(XorMappedAddress {
                    ip: from.ip(),
                    port: from.port(),
                }),
                Box::new(MessageIntegrity::new_short_term_integrity_with_provider(
                    self.password.clone(),
                    crypto,
                )),
                Box::new(FINGERPRINT),
            ])
            .ok()?;
        wire.send(Port::Media, from, &reply.raw);
        Some(())
    }

    fn path(&mut self, address: SocketAddr, wire: &mut dyn Wire) -> &mut Path {
        if !self.has_passed(address) {
            if self.paths.len() == MAX_PATHS {
                let oldest_unused = usize::from(Some(self.paths[0].address) == self.selected);
                wire.release_address(self.paths.remove(oldest_unused).address);
            }
            self.paths.push(Path {
                address,
                is_nominated: false,
            });
        }
        // Claimed at every check, in case another session has used the address meanwhile.
        wire.claim_address(address);
        self.paths
            .iter_mut()
            .find(|path| path.address == address)
            .expect("it was there or was just added")
    }
}
