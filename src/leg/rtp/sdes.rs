//! SRTP keys in `a=crypto` lines (RFC 4568).

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use rtc::srtp::protection_profile::ProtectionProfile;

use crate::leg::stream::MasterKey;

/// The first is the one that we offer, since every SRTP peer has it.
const SUITES: [(&str, ProtectionProfile); 4] = [
    (
        "AES_CM_128_HMAC_SHA1_80",
        ProtectionProfile::Aes128CmHmacSha1_80,
    ),
    (
        "AES_CM_128_HMAC_SHA1_32",
        ProtectionProfile::Aes128CmHmacSha1_32,
    ),
    ("AEAD_AES_128_GCM", ProtectionProfile::AeadAes128Gcm),
    ("AEAD_AES_256_GCM", ProtectionProfile::AeadAes256Gcm),
];

#[derive(Clone, PartialEq)]
pub struct CryptoLine {
    pub tag: u32,
    suite_index: usize,
    key_and_salt: Vec<u8>,
}

impl CryptoLine {
    pub fn for_offer() -> Self {
        Self::with_fresh_key(1, 0)
    }

    /// Our side of an offered line. `current` keeps its key if the suite is unchanged.
    pub fn answering(offered: &CryptoLine, current: Option<&CryptoLine>) -> Self {
        match current.filter(|current| current.has_suite_of(offered)) {
            Some(current) => Self {
                tag: offered.tag,
                ..current.clone()
            },
            None => Self::with_fresh_key(offered.tag, offered.suite_index),
        }
    }

    /// `None` for a line that we cannot honour: another suite, key indexes, or options that weaken SRTP.
    pub fn parse(value: &str) -> Option<Self> {
        let mut words = value.split_whitespace();
        let tag = words.next()?.parse().ok()?;
        let suite = words.next()?;
        let suite_index = SUITES
            .iter()
            .position(|(name, _)| name.eq_ignore_ascii_case(suite))?;
        let mut key_parts = words.next()?.strip_prefix("inline:")?.split('|');
        let key_and_salt = STANDARD_NO_PAD
            .decode(key_parts.next()?.trim_end_matches('='))
            .ok()?;
        let has_key_index = key_parts.any(|part| part.contains(':'));
        let has_only_hints =
            words.all(|option| option.starts_with("WSH=") || option.starts_with('-'));
        let is_usable =
            !has_key_index && has_only_hints && key_and_salt.len() == key_and_salt_len(suite_index);
        is_usable.then_some(Self {
            tag,
            suite_index,
            key_and_salt,
        })
    }

    pub fn has_suite_of(&self, other: &CryptoLine) -> bool {
        self.suite_index == other.suite_index
    }

    /// The key, unless `before` had the same one: starting its context afresh would reset the rollover count.
    pub fn key_if_changed(&self, before: Option<&CryptoLine>) -> Option<MasterKey> {
        let is_same = before.is_some_and(|before| {
            before.has_suite_of(self) && before.key_and_salt == self.key_and_salt
        });
        (!is_same).then(|| MasterKey {
            profile: SUITES[self.suite_index].1,
            key_and_salt: self.key_and_salt.clone(),
        })
    }

    pub fn attribute(&self) -> String {
        format!(
            "a=crypto:{} {} inline:{}",
            self.tag,
            SUITES[self.suite_index].0,
            STANDARD.encode(&self.key_and_salt)
        )
    }

    fn with_fresh_key(tag: u32, suite_index: usize) -> Self {
        Self {
            tag,
            suite_index,
            key_and_salt: rand::random_iter()
                .take(key_and_salt_len(suite_index))
                .collect(),
        }
    }
}

fn key_and_salt_len(suite_index: usize) -> usize {
    let profile = SUITES[suite_index].1;
    profile.key_len() + profile.salt_len()
}
