//! What a leg sends.

use std::net::SocketAddr;
use std::time::Instant;

use super::dtmf::Stroke;
use super::webrtc::Dtls;
use super::{Leg, PacketScratch, Port, Transport};
use crate::audio::Rate;

impl Leg {
    /// The rate of the frames that [`Self::send`] takes.
    pub fn send_rate(&self) -> Rate {
        self.sender.encoder.rate()
    }

    /// Tells the encoder the highest rate in this listener's mix, so that it codes no empty band.
    pub fn set_content_rate(&mut self, rate: Rate) {
        self.sender.encoder.set_content_rate(rate);
    }

    /// Sends one frame, and a report if one is due. Until the leg can send, only its clock moves.
    pub fn send(&mut self, now: Instant, frame: &mut [f32], scratch: &mut PacketScratch) {
        let Some(to) = self.destination().filter(|_| self.is_connected()) else {
            return self.skip(1);
        };
        if self.reports.take_due(now) {
            self.send_report(now, false);
        }
        if !self.direction.sends {
            return self.skip(1);
        }
        let Self {
            sender,
            wire,
            formats,
            counters,
            ..
        } = self;
        sender.send(frame, formats, scratch, |packet| {
            counters.send_errors += u64::from(!wire.send(Port::Media, to, packet));
        });
    }

    pub fn skip(&mut self, frames: u32) {
        self.sender.skip(frames);
    }

    /// Queues keys to send. Returns false, and queues none, if too many are waiting.
    pub fn press_keys(&mut self, strokes: &[Stroke]) -> bool {
        self.sender.keys.enqueue(strokes)
    }

    /// Says goodbye to the peer.
    pub fn close(&mut self, now: Instant) {
        self.send_report(now, true);
        self.with_dtls(|dtls| dtls.close(now));
    }

    /// Acts on a browser leg's DTLS, once ICE has found a path, and sends what that produces.
    pub(super) fn with_dtls(&mut self, act: impl FnOnce(&mut Dtls)) {
        if let Transport::Browser(browser) = &mut self.transport
            && let Some(to) = browser.ice.selected()
        {
            act(&mut browser.dtls);
            browser.dtls.flush(|datagram| {
                self.wire.send(Port::Media, to, datagram);
            });
        }
    }

    fn send_report(&mut self, now: Instant, goodbye: bool) {
        if let Some((port, to)) = self.report_path()
            && let Some(report) =
                self.reports
                    .write(&mut self.sender, &mut self.receiver, now, goodbye)
        {
            self.wire.send(port, to, &report);
        }
    }

    fn report_path(&self) -> Option<(Port, SocketAddr)> {
        match &self.transport {
            Transport::Phone { negotiation, peer } if !negotiation.rtcp_muxed()? => {
                Some((Port::Rtcp, peer.rtcp_address()?))
            }
            _ => Some((Port::Media, self.destination()?)),
        }
    }
}
