//! The two secrets: the API key that requests bring, and the one that signs callbacks.

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::{digest, hmac};
use subtle::ConstantTimeEq;

/// Only a hash is kept and compared, so timing reveals neither the key nor its length.
pub struct ApiKey(digest::Digest);

impl ApiKey {
    pub fn new(key: &str) -> Self {
        Self(digest::digest(&digest::SHA256, key.as_bytes()))
    }

    /// Checks the value of an `Authorization` header.
    pub fn admits(&self, authorization: &str) -> bool {
        authorization.split_once(' ').is_some_and(|(scheme, key)| {
            scheme.eq_ignore_ascii_case("bearer")
                && bool::from(Self::new(key.trim()).0.as_ref().ct_eq(self.0.as_ref()))
        })
    }
}

/// Signs as Standard Webhooks does.
pub struct WebhookSigner(hmac::Key);

impl WebhookSigner {
    /// After `whsec_` a secret is base64; any other is used byte for byte.
    pub fn new(secret: &str) -> anyhow::Result<Self> {
        let key = match secret.strip_prefix("whsec_") {
            Some(encoded) => STANDARD
                .decode(encoded)
                .ok()
                .context("MEDIA_PROXY_CALLBACK_SECRET is not base64 after whsec_")?,
            None => secret.as_bytes().to_vec(),
        };
        ensure!(
            !key.is_empty(),
            "--callback-url needs a secret. Make one with\n    export MEDIA_PROXY_CALLBACK_SECRET=whsec_$(openssl rand -base64 32)"
        );
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &key)))
    }

    pub fn sign(&self, id: &str, unix_seconds: u64, body: &str) -> String {
        format!(
            "v1,{}",
            STANDARD.encode(hmac::sign(
                &self.0,
                format!("{id}.{unix_seconds}.{body}").as_bytes()
            ))
        )
    }
}
