//! The cryptography behind every TLS connection.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// The provider that the program installed, such as a FIPS or post-quantum one, or else ring.
///
/// Left to choose, rustls panics in a program that links two providers and installs neither.
pub(crate) fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "kube links ring already")]
    let ring = || Arc::new(rustls::crypto::ring::default_provider());
    CryptoProvider::get_default().cloned().unwrap_or_else(ring)
}
