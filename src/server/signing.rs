//! The signature on callbacks.

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::hmac;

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
