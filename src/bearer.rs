//! The key that requests bring, for the engine and the controller alike.

use axum::http::{HeaderMap, header};
use ring::digest;
use subtle::ConstantTimeEq;

/// Only a hash is kept and compared, so timing reveals neither the key nor its length.
#[derive(Clone)]
pub struct BearerKey(digest::Digest);

impl BearerKey {
    pub fn new(key: &str) -> Self {
        Self(digest::digest(&digest::SHA256, key.as_bytes()))
    }

    pub fn admits(&self, headers: &HeaderMap) -> bool {
        let authorization = headers.get(header::AUTHORIZATION);
        let presented = authorization.and_then(|value| value.to_str().ok()?.split_once(' '));
        presented.is_some_and(|(scheme, key)| {
            scheme.eq_ignore_ascii_case("bearer")
                && bool::from(Self::new(key.trim()).0.as_ref().ct_eq(self.0.as_ref()))
        })
    }
}
