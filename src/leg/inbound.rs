//! What a leg does with the datagrams that reach it.

use std::time::{Duration, Instant};

use bytes::BytesMut;

use super::dtmf::Key;
use super::stream::{Protection, RtpPacket, is_rtcp};
use super::webrtc::{DtlsEvent, Protocol};
use super::{Arrival, Leg, PacketScratch, Port, Transport};
use crate::audio::{FRAME, Frame, Rate};

/// Several seconds of audio. The limit keeps a flood on one port from delaying other calls.
const MAX_DATAGRAMS_PER_FRAME: usize = 256;

/// Reports come seconds apart, so asking their port every frame would be a wasted system call.
const RTCP_READ_INTERVAL: Duration = Duration::from_millis(250);

enum Verdict {
    /// It came from the peer.
    Taken,
    /// It came from somewhere else.
    Stranger,
    /// It could not be parsed or authenticated.
    Invalid,
}

impl Leg {
    /// Reads what has arrived.
    pub fn receive(&mut self, now: Instant, scratch: &mut PacketScratch) {
        self.drain(Port::Media, scratch);
        match &self.transport {
            Transport::Phone { negotiation, .. } => {
                if negotiation.rtcp_muxed() == Some(false) && now >= self.next_rtcp_read_at {
                    self.next_rtcp_read_at = now + RTCP_READ_INTERVAL;
                    self.drain(Port::Rtcp, scratch);
                }
            }
            Transport::Browser(_) if !self.is_connected() => {
                self.with_dtls(|dtls| dtls.drive_handshake(now))
            }
            Transport::Browser(_) => {}
        }
    }

    /// The peer's next frame and its rate, or `None` for silence. What is not `heard` is dropped undecoded.
    pub fn pull(&mut self, deadline: Instant, heard: bool, out: &mut Frame) -> Option<Rate> {
        self.receiver.jitter_buffer.pull(deadline, heard, out)
    }

    pub fn poll_key(&mut self) -> Option<Key> {
        self.receiver.poll_key()
    }

    /// How far into each 20 ms since the epoch this leg's packets are in, if they keep time.
    pub fn take_ready_offset(&mut self) -> Option<Duration> {
        let usual = self.receiver.rhythm.take_ready_offset()?;
        let offset = usual + self.receiver.jitter_buffer.hiccup();
        Some(offset.checked_sub(FRAME).unwrap_or(offset))
    }

    fn drain(&mut self, port: Port, PacketScratch { datagram, packet }: &mut PacketScratch) {
        for _ in 0..MAX_DATAGRAMS_PER_FRAME {
            let Some(arrival) = self.wire.receive(port, datagram) else {
                return;
            };
            let datagram = &datagram[..arrival.len];
            let verdict = match self.transport {
                Transport::Phone { .. } => self.take_from_phone(port, datagram, arrival, packet),
                Transport::Browser(_) => self.take_from_browser(datagram, arrival, packet),
            };
            match verdict {
                Verdict::Taken => self.last_contact_at = Some(arrival.at),
                Verdict::Stranger => self.counters.refuse(arrival.from),
                Verdict::Invalid => self.counters.invalid_packets += 1,
            }
        }
    }

    fn take_from_phone(
        &mut self,
        port: Port,
        datagram: &[u8],
        arrival: Arrival,
        scratch: &mut BytesMut,
    ) -> Verdict {
        let Transport::Phone { peer, .. } = &mut self.transport else {
            unreachable!("only called for a phone")
        };
        let is_peer = match port {
            Port::Media => peer.address() == Some(arrival.from),
            Port::Rtcp => is_rtcp(datagram) && peer.admit_rtcp(arrival.from),
        };
        if !is_peer {
            // Only audio that we can use may win the latch, or any stray datagram would.
            let is_usable = matches!(datagram, [_, second, ..] if self.formats.payload_of(second & 0x7f).is_some());
            if port == Port::Rtcp
                || is_rtcp(datagram)
                || !is_usable
                || !peer.may_send_rtp(arrival.from)
            {
                return Verdict::Stranger;
            }
        }
        self.take_media(datagram, arrival, scratch)
    }

    fn take_from_browser(
        &mut self,
        datagram: &[u8],
        arrival: Arrival,
        scratch: &mut BytesMut,
    ) -> Verdict {
        let Transport::Browser(browser) = &mut self.transport else {
            unreachable!("only called for a browser")
        };
        match Protocol::of(datagram) {
            Some(Protocol::Stun) => {
                match browser
                    .ice
                    .answer_check(datagram, arrival.from, &mut *self.wire)
                {
                    Some(()) => Verdict::Taken,
                    None => Verdict::Invalid,
                }
            }
            _ if !browser.ice.has_passed(arrival.from) => Verdict::Stranger,
            Some(Protocol::Dtls) => {
                let has_keys = matches!(self.receive_protection, Protection::Srtp(_));
                if !has_keys {
                    browser.ice.follow(arrival.from);
                }
                match browser.dtls.read(datagram, arrival.at) {
                    Some(DtlsEvent::Connected {
                        send_key,
                        receive_key,
                    }) => {
                        self.sender.protection = Protection::srtp(&send_key);
                        self.receive_protection = Protection::srtp(&receive_key);
                    }
                    Some(DtlsEvent::Closed) => self.is_closed_by_peer = true,
                    None => {}
                }
                self.with_dtls(|_| {});
                Verdict::Taken
            }
            Some(Protocol::Srtp) => self.take_media(datagram, arrival, scratch),
            None => Verdict::Invalid,
        }
    }

    /// RTP or RTCP from an address that is allowed to send it.
    fn take_media(
        &mut self,
        datagram: &[u8],
        Arrival { from, at, .. }: Arrival,
        scratch: &mut BytesMut,
    ) -> Verdict {
        let Some(plain) = self.receive_protection.open(datagram, scratch) else {
            return Verdict::Invalid;
        };
        if is_rtcp(plain) {
            return if self.reports.read(plain, &mut self.sender, at).is_some() {
                Verdict::Taken
            } else {
                Verdict::Invalid
            };
        }
        let Some(packet) = RtpPacket::parse(plain) else {
            return Verdict::Invalid;
        };
        match &mut self.transport {
            Transport::Phone { peer, .. } => peer.settle(from),
            Transport::Browser(browser) => browser.ice.follow(from),
        }
        self.counters.last_source = Some(from);
        let kind = self.formats.payload_of(packet.header.payload_type);
        if kind.is_none() && !packet.payload.is_empty() {
            self.counters.unknown_payload_type = Some(packet.header.payload_type);
        }
        self.receiver.accept(&packet, kind, at);
        Verdict::Taken
    }
}
