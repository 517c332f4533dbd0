//! Where a webhook server listens, and with which certificate.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::SelfManaged;
use crate::serve::{Pem, Tls};
use crate::{Error, ErrorKind, Metrics, Result};

/// The settings of a webhook [`Server`](super::Server).
///
/// By default it listens on port 9443 of every address, with `tls.crt` and `tls.key` from
/// `k8s-webhook-server/serving-certs` in the temporary folder, as controller-runtime does.
#[derive(Clone)]
#[must_use]
pub struct ServerConfig {
    pub(crate) address: String,
    pub(crate) enabled: bool,
    pub(super) certificate: Certificate,
    client_ca: Option<PathBuf>,
    http2: bool,
    pub(crate) shutdown_delay: Duration,
}

#[derive(Clone)]
pub(super) enum Certificate {
    Given { certificate: Pem, key: Pem },
    SelfManaged(SelfManaged),
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            address: ":9443".to_owned(),
            enabled: true,
            certificate: Certificate::files(&Self::default_cert_dir()),
            client_ca: None,
            http2: false,
            shutdown_delay: Duration::from_secs(5),
        }
    }
}

impl Certificate {
    fn files(folder: &Path) -> Self {
        let [certificate, key] = ["tls.crt", "tls.key"].map(|name| Pem::File(folder.join(name)));
        Self::Given { certificate, key }
    }
}

impl ServerConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The certificate's file and the key's, or the default ones if it does not come from files.
    pub(crate) fn cert_paths(&self) -> [PathBuf; 2] {
        match &self.certificate {
            Certificate::Given { certificate: Pem::File(certificate), key: Pem::File(key) } => {
                [certificate.clone(), key.clone()]
            }
            _ => Self::default().cert_paths(),
        }
    }

    pub(crate) fn self_managed_settings(&self) -> Option<&SelfManaged> {
        match &self.certificate {
            Certificate::SelfManaged(settings) => Some(settings),
            Certificate::Given { .. } => None,
        }
    }

    fn default_cert_dir() -> PathBuf {
        std::env::temp_dir().join("k8s-webhook-server").join("serving-certs")
    }

    /// Listens on `host:port`, or on `:port` of every address.
    pub fn address(self, address: impl Into<String>) -> Self {
        Self { address: address.into(), ..self }
    }

    /// With `false`, a manager accepts webhooks but does not serve them, as for a run on a laptop.
    pub fn enabled(self, enabled: bool) -> Self {
        Self { enabled, ..self }
    }

    /// Serves `tls.crt` and `tls.key` from a folder: see [`cert_files`](Self::cert_files).
    pub fn cert_dir(self, folder: impl AsRef<Path>) -> Self {
        Self { certificate: Certificate::files(folder.as_ref()), ..self }
    }

    /// Serves a PEM certificate and key from files, which must be good at the start. They are read
    /// again every second, and the last good pair serves while they are not.
    pub fn cert_files(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        let (certificate, key) = (Pem::File(certificate.into()), Pem::File(key.into()));
        Self { certificate: Certificate::Given { certificate, key }, ..self }
    }

    /// Serves a PEM certificate and key from memory.
    pub fn cert_pem(self, certificate: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        let (certificate, key) = (Pem::Memory(certificate.into()), Pem::Memory(key.into()));
        Self { certificate: Certificate::Given { certificate, key }, ..self }
    }

    /// Makes and renews its own certificates.
    pub fn self_managed(self, certificates: SelfManaged) -> Self {
        Self { certificate: Certificate::SelfManaged(certificates), ..self }
    }

    /// Demands of every caller a certificate signed by a CA in this PEM file, which also reloads.
    pub fn client_ca(self, path: impl Into<PathBuf>) -> Self {
        Self { client_ca: Some(path.into()), ..self }
    }

    /// Whether to offer HTTP/2. The API server asks for it only on loopback, so it is off.
    pub fn http2(self, offer: bool) -> Self {
        Self { http2: offer, ..self }
    }

    /// How long to go on serving once shutdown has begun and the server is unready, while the
    /// Service stops sending it requests. The default is 5 seconds.
    pub fn shutdown_delay(self, delay: Duration) -> Self {
        Self { shutdown_delay: delay, ..self }
    }

    pub(super) fn load_tls(&self, metrics: &Metrics) -> Result<Tls> {
        let tls = match self.certificate.clone() {
            Certificate::Given { certificate, key } => Tls::new(certificate, key),
            Certificate::SelfManaged(_) => Ok(Tls::without_certificate()),
        };
        let tls = tls.and_then(|tls| match self.client_ca.clone() {
            Some(path) => tls.client_ca(Pem::File(path)),
            None => Ok(tls),
        });
        Ok(tls.map_err(cannot_serve)?.http2(self.http2).measured(metrics))
    }
}

pub(super) fn cannot_serve(error: std::io::Error) -> Error {
    Error::new(ErrorKind::Config, format!("serve webhooks: {error}"))
}

/// Leaves the key out.
impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerConfig").field("address", &self.address).finish_non_exhaustive()
    }
}
