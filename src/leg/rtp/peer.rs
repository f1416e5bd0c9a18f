//! Which address an RTP leg listens to and sends to.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use crate::leg::SetupError;

#[derive(Clone, Copy, PartialEq)]
enum Latch {
    /// The next valid packet from `accept_from` may move the peer, unless it is from the peer that was just replaced.
    Open {
        except: Option<SocketAddr>,
    },
    Closed,
}

/// Only a control request, or one latch that a control request allowed, moves the peer.
pub struct Peer {
    /// The address that the socket is bound to, which decides the peers it can reach.
    bound_ip: IpAddr,
    configured: Option<SocketAddr>,
    accept_from: Option<IpNet>,
    latch: Latch,
    /// Set when the latch settled somewhere other than `configured`.
    latched: Option<SocketAddr>,
    rtcp: Option<SocketAddr>,
}

impl Peer {
    pub fn new(bound_ip: IpAddr) -> Self {
        Self {
            bound_ip,
            configured: None,
            accept_from: None,
            latch: Latch::Closed,
            latched: None,
            rtcp: None,
        }
    }

    pub fn configured(&self) -> Option<SocketAddr> {
        self.configured
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.latched.or(self.configured)
    }

    /// Refuses an address that audio could never reach. `field` names it in the error.
    pub fn check(&self, field: &'static str, address: SocketAddr) -> Result<(), SetupError> {
        let ip = address.ip().to_canonical();
        let is_dual_stack = self.bound_ip.is_ipv6() && self.bound_ip.is_unspecified();
        let cause = if ip.is_unspecified() || ip.is_multicast() || address.port() == 0 {
            "is not the address of one host and port"
        } else if ip.is_ipv4() != self.bound_ip.is_ipv4() && !is_dual_stack {
            "is not in the same IP family as the server's --media-ip"
        } else {
            return Ok(());
        };
        Err(SetupError {
            field,
            cause: format!("{address} {cause}"),
        })
    }

    /// Names the peer outright.
    pub fn pin(&mut self, address: SocketAddr) {
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        (self.configured, self.latched, self.rtcp, self.latch) =
            (Some(address), None, None, Latch::Closed);
    }

    /// Takes the address from a description. A new one may be behind NAT too, so it may latch anew.
    pub fn describe(&mut self, address: SocketAddr, rtcp_port: Option<u16>) {
        if self.configured != Some(address) {
            let replaced = self.address();
            self.pin(address);
            self.latch = Latch::Open { except: replaced };
        }
        if self.latched.is_none() {
            self.rtcp = rtcp_port.map(|port| SocketAddr::new(address.ip(), port));
        }
    }

    pub fn allow_latch(&mut self, accept_from: IpNet) {
        (self.accept_from, self.latch) = (Some(accept_from), Latch::Open { except: None });
    }

    /// Whether RTP from here is worth parsing.
    pub fn may_send_rtp(&self, from: SocketAddr) -> bool {
        self.address() == Some(from)
            || matches!(self.latch, Latch::Open { except } if except != Some(from))
                && self
                    .accept_from
                    .is_some_and(|network| network.contains(&from.ip()))
    }

    /// Closes the latch on the sender of a valid packet that [`Self::may_send_rtp`] allowed.
    pub fn settle(&mut self, from: SocketAddr) {
        if self.address() != Some(from) {
            (self.latched, self.rtcp) = (Some(from), None);
        }
        self.latch = Latch::Closed;
    }

    /// Where unmuxed RTCP goes.
    pub fn rtcp_address(&self) -> Option<SocketAddr> {
        let peer = self.address()?;
        self.rtcp
            .or_else(|| Some(SocketAddr::new(peer.ip(), peer.port().checked_add(1)?)))
    }

    /// Whether unmuxed RTCP from here is the peer's. Behind NAT its port is learned, once.
    pub fn admit_rtcp(&mut self, from: SocketAddr) -> bool {
        if self.rtcp.is_none() && self.latched.is_some_and(|peer| peer.ip() == from.ip()) {
            self.rtcp = Some(from);
        }
        self.rtcp_address() == Some(from)
    }
}
