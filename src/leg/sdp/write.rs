//! Our own descriptions.

use std::fmt::{Display, Write};
use std::net::{IpAddr, SocketAddr};

use rtc::sdp::MediaDescription;

use super::Direction;
use crate::audio::Rate;
use crate::codec::Codec;
use crate::leg::formats::{Format, Payload};

/// Browsers' usual rate. Told to leave out the band that we would discard, they would otherwise lower it.
const OPUS_RECEIVE_BITRATE: u32 = 32_000;

/// The lines of a description after its head.
#[derive(Clone, Default, PartialEq)]
pub struct SdpText(String);

impl SdpText {
    pub fn line(&mut self, line: impl Display) {
        write!(self.0, "{line}\r\n").expect("writing to a String cannot fail");
    }

    pub fn append(&mut self, other: &SdpText) {
        self.0.push_str(&other.0);
    }

    pub fn media_line(
        &mut self,
        kind: &str,
        local: SocketAddr,
        protocol: &str,
        formats: impl Display,
    ) {
        self.line(format_args!(
            "m={kind} {} {protocol} {formats}",
            local.port()
        ));
        self.line(format_args!("c={}", network_address(local.ip())));
    }

    /// Opens the section that carries the call.
    pub fn audio_section(
        &mut self,
        local: SocketAddr,
        protocol: &str,
        formats: &[Format],
        direction: Direction,
        opus_receive_rate: Rate,
    ) {
        let numbers: Vec<String> = formats
            .iter()
            .map(|format| format.payload_type.to_string())
            .collect();
        self.media_line("audio", local, protocol, numbers.join(" "));
        for &Format {
            payload_type,
            payload,
        } in formats
        {
            self.line(format_args!(
                "a=rtpmap:{payload_type} {}",
                encoding(payload)
            ));
            match payload {
                Payload::Audio(Codec::Opus) => self.line(format_args!(
                    "a=fmtp:{payload_type} minptime=10;useinbandfec=1;\
                     maxplaybackrate={};maxaveragebitrate={OPUS_RECEIVE_BITRATE}",
                    opus_receive_rate.hz()
                )),
                Payload::Events { .. } => self.line(format_args!("a=fmtp:{payload_type} 0-15")),
                _ => {}
            }
        }
        self.line("a=ptime:20");
        self.line(format_args!("a={}", direction.attribute()));
    }

    pub fn ssrc(&mut self, ssrc: u32) {
        self.line(format_args!(
            "a=ssrc:{ssrc} cname:{}",
            crate::leg::stream::cname(ssrc)
        ));
    }

    /// Turns down one of an offer's sections; an answer must list them all.
    pub fn rejected_section(&mut self, offered: &MediaDescription) {
        let name = &offered.media_name;
        let nowhere = SocketAddr::from(([0, 0, 0, 0], 0));
        self.media_line(
            &name.media,
            nowhere,
            &name.protos.join("/"),
            name.formats.first().map_or("0", String::as_str),
        );
        self.mid_of(offered);
    }

    pub fn mid_of(&mut self, offered: &MediaDescription) {
        if let Some(mid) = offered.attribute("mid").flatten() {
            self.line(format_args!("a=mid:{mid}"));
        }
    }
}

/// The `o=` line's state: its version rises exactly when the description changes (RFC 3264, section 8).
pub struct LocalOrigin {
    ip: IpAddr,
    session_id: u32,
    version: u64,
    last_body: SdpText,
}

impl LocalOrigin {
    pub fn new(ip: IpAddr) -> Self {
        Self {
            ip,
            session_id: rand::random(),
            version: 0,
            last_body: SdpText::default(),
        }
    }

    /// Puts the head on a description.
    pub fn complete(&mut self, body: SdpText) -> String {
        self.version += u64::from(body != self.last_body);
        self.last_body = body;
        let Self {
            ip,
            session_id,
            version,
            last_body: SdpText(body),
        } = self;
        format!(
            "v=0\r\no=- {session_id} {version} {}\r\ns=media-proxy\r\nt=0 0\r\n{body}",
            network_address(*ip)
        )
    }
}

fn network_address(ip: IpAddr) -> String {
    format!("IN IP{} {ip}", if ip.is_ipv4() { 4 } else { 6 })
}

fn encoding(payload: Payload) -> String {
    match payload {
        Payload::Audio(Codec::Pcmu) => "PCMU/8000".into(),
        Payload::Audio(Codec::Pcma) => "PCMA/8000".into(),
        Payload::Audio(Codec::G722) => "G722/8000".into(),
        Payload::Audio(Codec::Slin) => "L16/8000".into(),
        Payload::Audio(Codec::Slin16) => "L16/16000".into(),
        Payload::Audio(Codec::Opus) => "opus/48000/2".into(),
        Payload::Events { clock_rate_hz } => format!("telephone-event/{clock_rate_hz}"),
        Payload::ComfortNoise => "CN/8000".into(),
    }
}
