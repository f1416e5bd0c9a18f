//! Making a leg, and changing it by control request.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;

use super::formats::Formats;
use super::rtp::{Agreement, Negotiation, Peer};
use super::sdp::{Direction, RemoteDescription};
use super::stream::{Protection, Receiver, Reports, Sender};
use super::webrtc::{Browser, DtlsIdentity};
use super::{Epoch, Leg, SetupError, Transport, Wire};
use crate::audio::Rate;
use crate::codec::Codec;

/// RFC 3550's minimum.
const PHONE_REPORT_INTERVAL: Duration = Duration::from_secs(5);

/// A browser turns its own FEC on by our reports, so it hears from us sooner.
const BROWSER_REPORT_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct LegSettings {
    pub epoch: Epoch,
    /// The address that peers are told.
    pub local: SocketAddr,
    pub bound_ip: IpAddr,
    /// The rates at which Opus is decoded and encoded, for life: a change would be heard.
    pub opus_receive_rate: Rate,
    pub opus_send_rate: Rate,
}

impl LegSettings {
    /// Opus runs at 16 kHz, which loses nothing of any phone, unless the agent's (input, output) rates ask for more.
    pub fn new(
        epoch: Epoch,
        local: SocketAddr,
        bound_ip: IpAddr,
        agent_rates: Option<(Rate, Rate)>,
    ) -> Self {
        let (input, output) = agent_rates.unwrap_or((Rate::Hz16000, Rate::Hz16000));
        Self {
            epoch,
            local,
            bound_ip,
            opus_receive_rate: input.max(Rate::Hz16000),
            opus_send_rate: output.max(Rate::Hz16000),
        }
    }
}

/// How a phone leg learns its codec.
pub enum RtpMode {
    /// There is no negotiation, as with Asterisk's ExternalMedia.
    Fixed(Codec),
    Answer(Box<RemoteDescription>),
    Offer {
        srtp: bool,
    },
}

pub struct RtpOptions {
    pub mode: RtpMode,
    pub send_codec: Option<Codec>,
    pub remote: Option<SocketAddr>,
    pub accept_from: Option<IpNet>,
}

/// A later step of offer and answer.
pub enum Signal {
    Offer(RemoteDescription),
    Answer(RemoteDescription),
    /// The peer wants an offer from us, as in a re-INVITE with no body.
    OfferWanted,
}

impl Leg {
    /// A browser leg, and the answer to its offer.
    pub fn browser(
        offer: &RemoteDescription,
        identity: &DtlsIdentity,
        settings: LegSettings,
        mut wire: Box<dyn Wire>,
    ) -> Result<(Leg, String), SetupError> {
        let ssrc = new_ssrc();
        let mut browser = Box::new(Browser::new(offer, settings, ssrc, identity)?);
        let (formats, direction, answer) = browser.answer(offer, &mut *wire)?;
        let mut leg = Leg::new(Transport::Browser(browser), ssrc, formats, settings, wire);
        leg.direction = direction;
        leg.await_keys();
        Ok((leg, answer))
    }

    /// A phone leg, and its description: an answer if it was given an offer, else an offer.
    pub fn phone(
        options: RtpOptions,
        settings: LegSettings,
        wire: Box<dyn Wire>,
    ) -> Result<(Leg, String), SetupError> {
        let (described_codec, send_codec) = match options.mode {
            // Asterisk sends slin16 but drops it on the way in, so wideband goes back as G.722.
            RtpMode::Fixed(Codec::Slin16) => (Some(Codec::Slin16), Codec::G722),
            RtpMode::Fixed(codec) => (Some(codec), codec),
            _ => (options.send_codec, Codec::Pcmu),
        };
        let ssrc = new_ssrc();
        let srtp = matches!(options.mode, RtpMode::Offer { srtp: true });
        let negotiation = Box::new(Negotiation::new(settings, ssrc, described_codec, srtp));
        let transport = Transport::Phone {
            negotiation,
            peer: Peer::new(settings.bound_ip),
        };
        let formats = Formats::without_sdp(options.send_codec.unwrap_or(send_codec));
        let mut leg = Leg::new(transport, ssrc, formats, settings, wire);
        if srtp {
            leg.await_keys();
        }
        let signal = match options.mode {
            RtpMode::Answer(offer) => Signal::Offer(*offer),
            _ => Signal::OfferWanted,
        };
        let description = leg.signal(&signal)?.expect("only an answer gets no reply");
        leg.move_peer(options.remote, options.accept_from)?;
        Ok((leg, description))
    }

    /// Takes a step of offer and answer, and returns our description if one is due.
    pub fn signal(&mut self, signal: &Signal) -> Result<Option<String>, SetupError> {
        let (agreement, reply) = match (&mut self.transport, signal) {
            (Transport::Phone { negotiation, .. }, Signal::OfferWanted) => {
                return Ok(Some(negotiation.offer()));
            }
            (Transport::Phone { negotiation, peer }, Signal::Offer(offer)) => {
                let (agreement, answer) = negotiation.answer(offer, peer)?;
                (agreement, Some(answer))
            }
            (Transport::Phone { negotiation, peer }, Signal::Answer(answer)) => {
                (negotiation.accept_answer(answer, peer)?, None)
            }
            (Transport::Browser(browser), Signal::Offer(offer)) => {
                let (formats, direction, answer) = browser.answer(offer, &mut *self.wire)?;
                (
                    Agreement {
                        formats,
                        direction,
                        send_key: None,
                        receive_key: None,
                    },
                    Some(answer),
                )
            }
            (Transport::Browser(_), _) => {
                return Err(SetupError {
                    field: "type",
                    cause: "a WebRTC session takes only the browser's offers".into(),
                });
            }
        };
        self.sender.set_codec(agreement.formats.send_codec);
        (self.formats, self.direction) = (agreement.formats, agreement.direction);
        if let Some(key) = &agreement.send_key {
            self.sender.protection = Protection::srtp(key);
        }
        if let Some(key) = &agreement.receive_key {
            self.receive_protection = Protection::srtp(key);
        }
        Ok(reply)
    }

    /// Names a phone leg's peer, lets it latch once more, or both.
    pub fn move_peer(
        &mut self,
        remote: Option<SocketAddr>,
        accept_from: Option<IpNet>,
    ) -> Result<(), SetupError> {
        let Transport::Phone { peer, .. } = &mut self.transport else {
            let field = if remote.is_some() {
                "remote"
            } else {
                "accept_from"
            };
            let refusal = SetupError {
                field,
                cause: "a WebRTC session finds its peer by ICE".into(),
            };
            return if remote.is_none() && accept_from.is_none() {
                Ok(())
            } else {
                Err(refusal)
            };
        };
        if let Some(remote) = remote {
            peer.check("remote", remote)?;
            peer.pin(remote);
        }
        if let Some(network) = accept_from {
            peer.allow_latch(network);
        }
        Ok(())
    }

    fn new(
        transport: Transport,
        ssrc: u32,
        formats: Formats,
        settings: LegSettings,
        wire: Box<dyn Wire>,
    ) -> Self {
        let report_interval = match transport {
            Transport::Phone { .. } => PHONE_REPORT_INTERVAL,
            Transport::Browser(_) => BROWSER_REPORT_INTERVAL,
        };
        Self {
            transport,
            wire,
            local: settings.local,
            direction: Direction::BOTH,
            receive_protection: Protection::Plain,
            receiver: Receiver::new(settings.opus_receive_rate, settings.epoch.instant),
            sender: Sender::new(ssrc, formats.send_codec, settings.opus_send_rate),
            formats,
            reports: Reports::new(settings.epoch, report_interval),
            counters: Default::default(),
            last_contact_at: None,
            next_rtcp_read_at: settings.epoch.instant,
            is_closed_by_peer: false,
        }
    }

    fn await_keys(&mut self) {
        (self.receive_protection, self.sender.protection) =
            (Protection::AwaitingKey, Protection::AwaitingKey);
    }
}

/// Some stacks read zero as "none".
fn new_ssrc() -> u32 {
    rand::random::<u32>().max(1)
}
