//! Offer and answer for a phone leg (RFC 3264).

use std::net::SocketAddr;

use super::Peer;
use super::sdes::CryptoLine;
use crate::audio::Rate;
use crate::codec::Codec;
use crate::leg::formats::{Format, Formats, Payload};
use crate::leg::sdp::{Direction, LocalOrigin, RemoteDescription, SdpText};
use crate::leg::stream::MasterKey;
use crate::leg::{LegSettings, SetupError};

/// Wideband first; Opus last, since it costs the most and trunks rarely pass it on.
const OFFERED_CODECS: [Codec; 4] = [Codec::G722, Codec::Pcmu, Codec::Pcma, Codec::Opus];
const OPUS_EVENTS: Format = Format {
    payload_type: 110,
    payload: Payload::Events {
        clock_rate_hz: 48000,
    },
};

/// What an exchange settled.
pub struct Agreement {
    pub formats: Formats,
    /// From our view.
    pub direction: Direction,
    /// Each key is present only if it changed.
    pub send_key: Option<MasterKey>,
    pub receive_key: Option<MasterKey>,
}

/// A refused description changes nothing here or in the peer.
pub struct Negotiation {
    local: SocketAddr,
    opus_receive_rate: Rate,
    ssrc: u32,
    origin: LocalOrigin,
    required_codec: Option<Codec>,
    protocol: String,
    /// The formats of our latest description.
    listed: Vec<Format>,
    is_offerer: bool,
    /// The codec in use, once an exchange has finished.
    agreed_codec: Option<Codec>,
    is_rtcp_muxed: bool,
    our_crypto: Option<CryptoLine>,
    agreed_crypto: Option<(CryptoLine, CryptoLine)>,
    /// The turned-down sections before and after the audio, which every later description repeats.
    other_sections: [SdpText; 2],
}

impl Negotiation {
    pub fn new(
        LegSettings {
            local,
            opus_receive_rate,
            ..
        }: LegSettings,
        ssrc: u32,
        required_codec: Option<Codec>,
        offer_srtp: bool,
    ) -> Self {
        let codecs = required_codec.map_or(OFFERED_CODECS.to_vec(), |codec| vec![codec]);
        let opus_events = codecs.contains(&Codec::Opus).then_some(OPUS_EVENTS);
        Self {
            local,
            opus_receive_rate,
            ssrc,
            origin: LocalOrigin::new(local.ip()),
            required_codec,
            protocol: if offer_srtp { "RTP/SAVP" } else { "RTP/AVP" }.into(),
            listed: codecs
                .into_iter()
                .map(Format::audio)
                .chain([Format::NARROW_EVENTS])
                .chain(opus_events)
                .collect(),
            is_offerer: false,
            agreed_codec: None,
            is_rtcp_muxed: false,
            our_crypto: offer_srtp.then(CryptoLine::for_offer),
            agreed_crypto: None,
            other_sections: Default::default(),
        }
    }

    /// RTCP is used only where SDP was; the value says whether it shares the media port.
    pub fn rtcp_muxed(&self) -> Option<bool> {
        self.agreed_codec.map(|_| self.is_rtcp_muxed)
    }

    pub fn offer(&mut self) -> String {
        self.is_offerer = true;
        self.describe(Direction::BOTH)
    }

    pub fn answer(
        &mut self,
        offer: &RemoteDescription,
        peer: &mut Peer,
    ) -> Result<(Agreement, String), SetupError> {
        let crypto = their_crypto(offer, self.our_crypto.is_some(), |_| true)?.map(|theirs| {
            (
                CryptoLine::answering(&theirs, self.our_crypto.as_ref()),
                theirs,
            )
        });
        let agreement = self.agree(offer, crypto, peer)?;
        self.is_offerer = false;
        self.listed = agreement.formats.chosen();
        self.protocol = offer.protocol();
        self.is_rtcp_muxed = offer.has("rtcp-mux");
        self.other_sections = Default::default();
        for (index, section) in offer
            .sections()
            .iter()
            .enumerate()
            .filter(|(index, _)| *index != offer.audio_index())
        {
            self.other_sections[usize::from(index > offer.audio_index())].rejected_section(section);
        }
        let answer = self.describe(agreement.direction);
        Ok((agreement, answer))
    }

    /// An answer may come more than once: in early media, then when the call is picked up.
    pub fn accept_answer(
        &mut self,
        answer: &RemoteDescription,
        peer: &mut Peer,
    ) -> Result<Agreement, SetupError> {
        if !self.is_offerer {
            return Err(SetupError {
                field: "type",
                cause: "an answer needs an offer of ours, and there is none".into(),
            });
        }
        let ours = self.our_crypto.clone();
        let matches_ours =
            |theirs: &CryptoLine| ours.as_ref().is_some_and(|ours| ours.has_suite_of(theirs));
        let theirs = their_crypto(answer, ours.is_some(), matches_ours)?;
        let mut agreement = self.agree(answer, ours.zip(theirs), peer)?;
        // The peer sends under the numbers of our offer, whatever numbers it chose for itself.
        agreement
            .formats
            .receive
            .splice(0..0, self.listed.iter().copied());
        self.is_rtcp_muxed &= answer.has("rtcp-mux");
        Ok(agreement)
    }

    /// Makes the last checks that offers and answers share, then commits.
    fn agree(
        &mut self,
        theirs: &RemoteDescription,
        crypto: Option<(CryptoLine, CryptoLine)>,
        peer: &mut Peer,
    ) -> Result<Agreement, SetupError> {
        let formats = theirs.choose_formats(self.required_codec.or(self.agreed_codec))?;
        if self.agreed_codec.is_none()
            && self
                .required_codec
                .is_some_and(|codec| codec != formats.send_codec)
        {
            return Err(SetupError::sdp("it does not list the session's send_codec"));
        }
        let address = theirs.address()?;
        let mut direction = theirs.direction().reversed();
        if address.ip().is_unspecified() {
            direction.sends = false;
        } else {
            peer.check("sdp", address)?;
            peer.describe(
                address,
                theirs
                    .values("rtcp")
                    .find_map(|value| value.split(' ').next()?.parse().ok()),
            );
        }

        let before = self.agreed_crypto.as_ref();
        let send_key = crypto
            .as_ref()
            .and_then(|(ours, _)| ours.key_if_changed(before.map(|lines| &lines.0)));
        let receive_key = crypto
            .as_ref()
            .and_then(|(_, theirs)| theirs.key_if_changed(before.map(|lines| &lines.1)));
        self.our_crypto = crypto.as_ref().map(|(ours, _)| ours.clone());
        self.agreed_crypto = crypto;
        self.agreed_codec = Some(formats.send_codec);
        Ok(Agreement {
            formats,
            direction,
            send_key,
            receive_key,
        })
    }

    fn describe(&mut self, direction: Direction) -> String {
        let [before, after] = &self.other_sections;
        let mut body = before.clone();
        body.audio_section(
            self.local,
            &self.protocol,
            &self.listed,
            direction,
            self.opus_receive_rate,
        );
        if let Some(crypto) = &self.our_crypto {
            body.line(crypto.attribute());
        }
        if self.is_rtcp_muxed {
            body.line("a=rtcp-mux");
        }
        body.ssrc(self.ssrc);
        body.append(after);
        self.origin.complete(body)
    }
}

/// The first `a=crypto` line that we can use. A leg that has had SRTP never goes back to plain RTP.
fn their_crypto(
    theirs: &RemoteDescription,
    is_required: bool,
    is_acceptable: impl Fn(&CryptoLine) -> bool,
) -> Result<Option<CryptoLine>, SetupError> {
    let protocol = theirs.protocol();
    if !["RTP/AVP", "RTP/AVPF", "RTP/SAVP", "RTP/SAVPF"].contains(&protocol.as_str()) {
        return Err(SetupError::sdp(format!(
            "an RTP session cannot use {protocol:?}; a browser's offer goes to /v1/webrtc/offer"
        )));
    }
    let line = theirs
        .values("crypto")
        .filter_map(CryptoLine::parse)
        .find(is_acceptable);
    if line.is_none() && (is_required || protocol.contains("SAVP")) {
        return Err(SetupError::sdp(
            "SRTP is required, but it has no a=crypto line that we can use",
        ));
    }
    Ok(line)
}
