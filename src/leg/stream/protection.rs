//! SRTP, whichever way its keys were agreed.

use std::sync::{Arc, LazyLock};

use bytes::BytesMut;
use rtc::crypto::RTCCryptoProvider;
use rtc::srtp::context::Context;
use rtc::srtp::option::{srtcp_replay_protection, srtp_replay_protection};
use rtc::srtp::protection_profile::ProtectionProfile;

/// Packets older than this many are refused as replays; it spans more than the deepest jitter buffer.
const REPLAY_WINDOW_PACKETS: usize = 128;

pub fn crypto_provider() -> &'static Arc<dyn RTCCryptoProvider> {
    static PROVIDER: LazyLock<Arc<dyn RTCCryptoProvider>> = LazyLock::new(|| {
        rtc::crypto::default_provider().expect("rtc is built with its ring provider")
    });
    &PROVIDER
}

/// One direction's secret. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct MasterKey {
    pub profile: ProtectionProfile,
    pub key_and_salt: Vec<u8>,
}

/// How one direction's packets are protected.
#[derive(Default)]
pub enum Protection {
    #[default]
    Plain,
    /// Keys are still to be agreed, so nothing passes.
    AwaitingKey,
    Srtp(Box<Context>),
}

impl Protection {
    pub fn srtp(master: &MasterKey) -> Self {
        let context = master
            .key_and_salt
            .split_at_checked(master.profile.key_len())
            .and_then(|(key, salt)| {
                let rtp_replays = Some(srtp_replay_protection(REPLAY_WINDOW_PACKETS));
                let rtcp_replays = Some(srtcp_replay_protection(REPLAY_WINDOW_PACKETS));
                Context::new(
                    key,
                    salt,
                    master.profile,
                    rtp_replays,
                    rtcp_replays,
                    crypto_provider().crypto(),
                )
                .ok()
            });
        context.map_or(Self::AwaitingKey, |context| Self::Srtp(Box::new(context)))
    }

    pub fn is_encrypted(&self) -> bool {
        !matches!(self, Self::Plain)
    }

    /// Checks and decrypts an RTP or RTCP datagram, using `scratch` if it must.
    pub fn open<'a>(&mut self, datagram: &'a [u8], scratch: &'a mut BytesMut) -> Option<&'a [u8]> {
        match self {
            Self::Plain => Some(datagram),
            Self::AwaitingKey => None,
            Self::Srtp(context) => {
                scratch.clear();
                scratch.extend_from_slice(datagram);
                let opened = if super::is_rtcp(datagram) {
                    context.decrypt_rtcp_in_place(scratch)
                } else {
                    context.decrypt_rtp_in_place(scratch)
                };
                opened.ok().map(|()| &scratch[..])
            }
        }
    }

    /// Encrypts an RTP or RTCP packet in place. False means that it must not be sent.
    pub fn seal(&mut self, packet: &mut BytesMut) -> bool {
        match self {
            Self::Plain => true,
            Self::AwaitingKey => false,
            Self::Srtp(context) if super::is_rtcp(packet) => {
                context.encrypt_rtcp_in_place(packet).is_ok()
            }
            Self::Srtp(context) => context.encrypt_rtp_in_place(packet).is_ok(),
        }
    }
}
