//! The process-wide TLS set-up.

/// Chooses `ring` for every TLS client and server. Call it before building one; repeats are harmless.
#[allow(
    deprecated,
    reason = "WebRTC needs ring anyway, and a second crypto library would double the C build"
)]
pub fn install_crypto_provider() {
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
}
