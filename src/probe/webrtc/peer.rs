//! The caller's protocol state, with no socket and no clock.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Context;
use bytes::{Bytes, BytesMut};
use rtc::ice::mdns::MulticastDnsMode;
use rtc::interceptor::Registry;
use rtc::media_stream::MediaStreamTrack;
use rtc::peer_connection::configuration::interceptor_registry::configure_rtcp_reports;
use rtc::peer_connection::configuration::media_engine::{MIME_TYPE_OPUS, MediaEngine};
use rtc::peer_connection::configuration::setting_engine::SettingEngineBuilder;
use rtc::peer_connection::event::RTCPeerConnectionEvent;
use rtc::peer_connection::message::{RTCMessage, TaggedRTCMessage};
use rtc::peer_connection::sdp::RTCSessionDescription;
use rtc::peer_connection::state::RTCPeerConnectionState;
use rtc::peer_connection::transport::{CandidateConfig, CandidateHostConfig, RTCIceCandidate};
use rtc::peer_connection::{RTCPeerConnection, RTCPeerConnectionBuilder};
use rtc::rtp::packet::Packet;
use rtc::rtp_transceiver::rtp_sender::{
    RTCRtpCodec, RTCRtpCodecParameters, RTCRtpCodingParameters, RTCRtpEncodingParameters,
    RtpCodecKind,
};
use rtc::sansio::Protocol;
use rtc::shared::{TaggedBytesMut, TransportContext, TransportProtocol};

use crate::codec::Codec;
use crate::probe::Packetizer;

const TRACK: &str = "microphone";

/// The usual pace of RFC 8445. The library's own would add 200 ms to every call.
const ICE_CHECK_INTERVAL: Duration = Duration::from_millis(50);
const MAX_ICE_CHECKS: u16 = 100;

/// One outgoing call with one Opus track. It sends RTCP reports, as a browser does.
///
/// After any call that takes `now`, drain [`Self::poll_datagram`] and [`Self::poll_rtp`].
pub struct Peer {
    connection: RTCPeerConnection,
    address: SocketAddr,
    offer: String,
    packetizer: Packetizer,
    connected: bool,
}

impl Peer {
    /// Makes the certificate and the offer of a caller whose datagrams come from `address`.
    pub fn new(now: Instant, address: SocketAddr) -> anyhow::Result<Self> {
        let opus = RTCRtpCodec {
            mime_type: MIME_TYPE_OPUS.to_owned(),
            clock_rate: Codec::Opus.clock_rate_hz(),
            channels: 2,
            sdp_fmtp_line: "minptime=10;useinbandfec=1".to_owned(),
            rtcp_feedback: Vec::new(),
        };
        let ssrc = rand::random();
        let mut connection = connection(now, opus.clone())?;
        connection.add_track(track(opus, ssrc))?;
        connection.add_local_candidate(host_candidate(address)?.to_json()?)?;
        let offer = connection.create_offer(None)?;
        connection.set_local_description(now, offer.clone())?;
        Ok(Self {
            connection,
            address,
            offer: offer.sdp,
            packetizer: Packetizer::new(Codec::Opus, ssrc),
            connected: false,
        })
    }

    pub fn offer(&self) -> &str {
        &self.offer
    }

    pub fn accept_answer(&mut self, now: Instant, sdp: &str) -> anyhow::Result<()> {
        RTCSessionDescription::answer(sdp.to_owned())
            .and_then(|answer| self.connection.set_remote_description(now, answer))
            .context("the SDP answer is not usable")
    }

    /// Whether ICE and DTLS are up.
    pub fn is_connected(&self) -> bool {
        self.connected
    }

    pub fn handle_datagram(&mut self, now: Instant, from: SocketAddr, datagram: &[u8]) {
        let transport = TransportContext {
            local_addr: self.address,
            peer_addr: from,
            ecn: None,
            transport_protocol: TransportProtocol::UDP,
        };
        let message = BytesMut::from(datagram);
        // A datagram that cannot be used counts as lost.
        let _ = self.connection.handle_read(TaggedBytesMut {
            now,
            transport,
            message,
        });
        self.follow_events();
    }

    /// When [`Self::handle_time`] is next due. Calling it once a frame instead also works.
    pub fn next_deadline(&mut self) -> Option<Instant> {
        self.connection.poll_timeout()
    }

    pub fn handle_time(&mut self, now: Instant) {
        // A timer that gives up shows as a change of state.
        let _ = self.connection.handle_timeout(now);
        self.follow_events();
    }

    /// Sends 20 ms of Opus. Until the call is connected it is dropped.
    pub fn send_opus(&mut self, now: Instant, payload: Bytes) {
        if self.connected {
            // Going through the `RTCRtpSender` would copy its parameters for every packet.
            let message = RTCMessage::RtpPacket(TRACK.to_owned(), self.packetizer.packet(payload));
            let _ = self
                .connection
                .handle_write(TaggedRTCMessage { now, message });
        }
    }

    /// The next datagram to send, and where to.
    pub fn poll_datagram(&mut self) -> Option<(SocketAddr, BytesMut)> {
        let datagram = self.connection.poll_write()?;
        Some((datagram.transport.peer_addr, datagram.message))
    }

    /// The next decrypted packet, in the order of arrival.
    pub fn poll_rtp(&mut self) -> Option<Packet> {
        loop {
            if let RTCMessage::RtpPacket(_, packet) = self.connection.poll_read()?.message {
                return Some(packet);
            }
        }
    }

    /// Queues the DTLS alert with which a closing tab says goodbye.
    pub fn close(&mut self) {
        let _ = self.connection.close();
        self.connected = false;
    }

    fn follow_events(&mut self) {
        while let Some(event) = self.connection.poll_event() {
            if let RTCPeerConnectionEvent::OnConnectionStateChangeEvent(state) = event {
                match state {
                    RTCPeerConnectionState::Connected => self.connected = true,
                    // Only STUN counts as life here, so this fires while audio still flows.
                    RTCPeerConnectionState::Disconnected => {}
                    _ => self.connected = false,
                }
            }
        }
    }
}

fn connection(now: Instant, rtp_codec: RTCRtpCodec) -> anyhow::Result<RTCPeerConnection> {
    let payload_type = Codec::Opus.default_payload_type();
    let mut codecs = MediaEngine::default();
    codecs.register_codec(
        RTCRtpCodecParameters {
            rtp_codec,
            payload_type,
        },
        RtpCodecKind::Audio,
    )?;
    let settings = SettingEngineBuilder::new()
        .with_multicast_dns_mode(MulticastDnsMode::Disabled)
        .with_ice_connection_attempts(Some(ICE_CHECK_INTERVAL), Some(MAX_ICE_CHECKS))
        .with_include_loopback_candidate(true);
    Ok(RTCPeerConnectionBuilder::new()
        .with_media_engine(codecs)
        .with_setting_engine(settings.build())
        .with_interceptor_registry(configure_rtcp_reports(Registry::new()))
        .build(now)?)
}

fn track(codec: RTCRtpCodec, ssrc: u32) -> MediaStreamTrack {
    let encoding = RTCRtpEncodingParameters {
        rtp_coding_parameters: RTCRtpCodingParameters {
            ssrc: Some(ssrc),
            ..Default::default()
        },
        codec,
        ..Default::default()
    };
    let name = || TRACK.to_owned();
    MediaStreamTrack::new(name(), name(), name(), RtpCodecKind::Audio, vec![encoding])
}

fn host_candidate(address: SocketAddr) -> anyhow::Result<RTCIceCandidate> {
    let base_config = CandidateConfig {
        network: "udp".to_owned(),
        address: address.ip().to_string(),
        port: address.port(),
        component: 1,
        ..Default::default()
    };
    let config = CandidateHostConfig {
        base_config,
        ..Default::default()
    };
    Ok(RTCIceCandidate::from(&config.new_candidate_host()?))
}
