//! The DTLS handshake that yields a browser leg's SRTP keys (RFC 5764).

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ring::digest;
use rtc::dtls::config::{ClientAuthType, ConfigBuilder, ExtendedMasterSecretType, HandshakeConfig};
use rtc::dtls::crypto::Certificate;
use rtc::dtls::endpoint::{Endpoint, EndpointEvent};
use rtc::dtls::extension::extension_use_srtp::SrtpProtectionProfile;
use rtc::shared::TransportProtocol;
use rtc::shared::error::Error;
use rtc::srtp::config::{Config, LABEL_EXTRACTOR_DTLS_SRTP};
use rtc::srtp::protection_profile::ProtectionProfile;

use crate::leg::SetupError;
use crate::leg::sdp::RemoteDescription;
use crate::leg::stream::{MasterKey, crypto_provider};

/// The library keys connections by address, but ICE may move ours, so it only ever sees this one.
const PEER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 1);

/// The library's default of a second would be a second of silence for each lost flight.
const RETRANSMIT_INTERVAL: Duration = Duration::from_millis(400);

/// The cheapest first.
const PROFILES: [(SrtpProtectionProfile, ProtectionProfile); 2] = [
    (
        SrtpProtectionProfile::Srtp_Aead_Aes_128_Gcm,
        ProtectionProfile::AeadAes128Gcm,
    ),
    (
        SrtpProtectionProfile::Srtp_Aes128_Cm_Hmac_Sha1_80,
        ProtectionProfile::Aes128CmHmacSha1_80,
    ),
];

/// The server's self-signed certificate. Browsers trust it by the fingerprint in the answer.
pub struct DtlsIdentity {
    certificate: Certificate,
    fingerprint: String,
}

impl DtlsIdentity {
    pub fn generate() -> Result<Self, Error> {
        let certificate = Certificate::generate_self_signed(
            ["media-proxy".to_owned()],
            crypto_provider().crypto(),
        )?;
        Ok(Self {
            fingerprint: fingerprint_of(&certificate.certificate[0]),
            certificate,
        })
    }
}

pub enum DtlsEvent {
    Connected {
        send_key: MasterKey,
        receive_key: MasterKey,
    },
    Closed,
}

pub struct Dtls {
    endpoint: Endpoint,
    is_client: bool,
    /// Taken when we, as the client, start the handshake.
    client_config: Option<Arc<HandshakeConfig>>,
    fingerprint: String,
    their_fingerprints: Vec<String>,
}

impl Dtls {
    pub fn new(offer: &RemoteDescription, identity: &DtlsIdentity) -> Result<Self, SetupError> {
        let their_fingerprints = fingerprints_in(offer)?;
        let is_client = offer.values("setup").next() == Some("passive");
        let trusted = their_fingerprints.clone();
        let config = ConfigBuilder::default()
            .with_crypto_provider(crypto_provider().clone())
            .with_certificates(vec![identity.certificate.clone()])
            .with_srtp_protection_profiles(PROFILES.iter().map(|(profile, _)| *profile).collect())
            .with_extended_master_secret(ExtendedMasterSecretType::Require)
            .with_flight_interval(RETRANSMIT_INTERVAL)
            .with_client_auth(ClientAuthType::RequireAnyClientCert)
            // There is no chain to verify: the offer's fingerprint is the proof.
            .with_insecure_skip_verify(true)
            .with_verify_peer_certificate(Some(Arc::new(move |chain, _| {
                let is_trusted = chain
                    .first()
                    .is_some_and(|leaf| trusted.contains(&fingerprint_of(leaf)));
                is_trusted
                    .then_some(())
                    .ok_or(Error::ErrNoMatchingCertificateFingerprint)
            })))
            .build(is_client, None)
            .map(Arc::new)
            .map_err(|error| SetupError::sdp(format!("DTLS cannot be set up for it: {error}")))?;
        Ok(Self {
            endpoint: Endpoint::new(
                PEER,
                TransportProtocol::UDP,
                (!is_client).then(|| config.clone()),
            ),
            is_client,
            client_config: is_client.then_some(config),
            fingerprint: identity.fingerprint.clone(),
            their_fingerprints,
        })
    }

    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub fn is_client(&self) -> bool {
        self.is_client
    }

    pub fn check_same_peer(&self, offer: &RemoteDescription) -> Result<(), SetupError> {
        if fingerprints_in(offer)? == self.their_fingerprints {
            return Ok(());
        }
        Err(SetupError::sdp(
            "its fingerprint is not this session's; a new RTCPeerConnection needs a new session",
        ))
    }

    /// Takes a datagram from an address that has passed ICE. Data channel traffic is dropped.
    pub fn read(&mut self, datagram: &[u8], now: Instant) -> Option<DtlsEvent> {
        let events = self.endpoint.read(now, PEER, None, datagram.into()).ok()?;
        events.into_iter().rev().find_map(|event| match event {
            EndpointEvent::HandshakeComplete => self.export_keys(),
            EndpointEvent::PeerClosed => Some(DtlsEvent::Closed),
            _ => None,
        })
    }

    /// Starts or repeats a flight when one is due. A handshake that fails is left to the connect timeout.
    pub fn drive_handshake(&mut self, now: Instant) {
        let _ = match self.client_config.take() {
            Some(config) => self.endpoint.connect(now, PEER, config, None),
            None => self.endpoint.handle_timeout(PEER, now),
        };
    }

    /// Queues the alert that tells the browser at once that the call is over.
    pub fn close(&mut self, now: Instant) {
        let _nothing_to_close = self.endpoint.close(now);
    }

    pub fn flush(&mut self, mut transmit: impl FnMut(&[u8])) {
        while let Some(datagram) = self.endpoint.poll_transmit() {
            transmit(&datagram.message);
        }
    }

    fn export_keys(&self) -> Option<DtlsEvent> {
        let state = self.endpoint.get_connection_state(PEER)?;
        let &(_, profile) = PROFILES
            .iter()
            .find(|(agreed, _)| *agreed == state.srtp_protection_profile())?;
        let mut config = Config {
            profile,
            ..Default::default()
        };
        let material = state
            .export_keying_material(LABEL_EXTRACTOR_DTLS_SRTP, &[], config.keying_material_len())
            .ok()?;
        config
            .set_session_keys_from_keying_material(material.as_ref(), self.is_client)
            .ok()?;
        let master = |key: &[u8], salt: &[u8]| MasterKey {
            profile,
            key_and_salt: [key, salt].concat(),
        };
        Some(DtlsEvent::Connected {
            send_key: master(
                &config.keys.local_master_key,
                &config.keys.local_master_salt,
            ),
            receive_key: master(
                &config.keys.remote_master_key,
                &config.keys.remote_master_salt,
            ),
        })
    }
}

fn fingerprints_in(offer: &RemoteDescription) -> Result<Vec<String>, SetupError> {
    let sha256 = |value: &str| {
        Some(
            value
                .to_ascii_uppercase()
                .strip_prefix("SHA-256 ")?
                .trim()
                .to_owned(),
        )
    };
    let mut fingerprints: Vec<String> = offer.values("fingerprint").filter_map(sha256).collect();
    fingerprints.dedup();
    if fingerprints.is_empty() {
        return Err(SetupError::sdp(
            "it has no sha-256 a=fingerprint; a phone's offer goes to /v1/rtp/sessions",
        ));
    }
    Ok(fingerprints)
}

fn fingerprint_of(certificate_der: &[u8]) -> String {
    let hash = digest::digest(&digest::SHA256, certificate_der);
    hash.as_ref()
        .iter()
        .map(|byte| format!("{byte:02X}"))
        .collect::<Vec<_>>()
        .join(":")
}
