//! The listener's certificate and client CA, which can be replaced while it runs.

use std::convert::Infallible;
use std::fmt::{self, Display};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use crate::{Counter, Metrics, crypto};

/// Polling, unlike inotify, sees through the symlink swaps of a mounted Secret.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// PEM text, or the file that holds it.
#[derive(Clone)]
pub(crate) enum Pem {
    File(PathBuf),
    Memory(Vec<u8>),
}

/// A server's TLS settings. Clones share them.
#[derive(Clone)]
pub(crate) struct Tls(Arc<Mutex<State>>);

struct State {
    pair: Option<(Pem, Pem)>,
    client_ca: Option<Pem>,
    http2: bool,
    reads: Counter,
    read_errors: Counter,
    /// The last good pair, and the last good client CA.
    identity: Option<Arc<CertifiedKey>>,
    authorities: Vec<CertificateDer<'static>>,
    /// Made on demand from the above. A new one also forgets the sessions of the old.
    acceptor: Option<TlsAcceptor>,
}

impl Tls {
    /// Fails every handshake until it is given a certificate.
    pub(crate) fn without_certificate() -> Self {
        Self(Arc::new(Mutex::new(State {
            pair: None,
            client_ca: None,
            http2: true,
            reads: Counter::default(),
            read_errors: Counter::default(),
            identity: None,
            authorities: Vec::new(),
            acceptor: None,
        })))
    }

    /// Loads a pair. Files are read again every second for as long as a listener serves.
    pub(crate) fn new(certificate: Pem, key: Pem) -> io::Result<Self> {
        let tls = Self::without_certificate();
        tls.set_certificate(certificate, key)?;
        Ok(tls)
    }

    /// Makes a certificate for `localhost` that nobody has reason to trust.
    pub(crate) fn self_signed() -> io::Result<Self> {
        let names = ["localhost", "127.0.0.1", "::1"].map(String::from);
        let made = rcgen::generate_simple_self_signed(names).map_err(io::Error::other)?;
        let key = made.signing_key.serialize_pem();
        Self::new(Pem::Memory(made.cert.pem().into()), Pem::Memory(key.into()))
    }

    /// Demands of every client a certificate that one of these authorities signed.
    pub(crate) fn client_ca(self, authorities: Pem) -> io::Result<Self> {
        self.load_client_ca(&authorities)?;
        self.0.lock().client_ca = Some(authorities);
        Ok(self)
    }

    /// Whether to offer HTTP/2, as it does by default.
    pub(crate) fn http2(self, offer: bool) -> Self {
        self.0.lock().http2 = offer;
        self
    }

    /// Counts the reads of the files, under the names that controller-runtime uses.
    pub(crate) fn measured(self, metrics: &Metrics) -> Self {
        if self.has_files() {
            let reads = metrics.counter(
                "certwatcher_read_certificate_total",
                "Reads of certificate files.",
                &[],
            );
            let errors = metrics.counter(
                "certwatcher_read_certificate_errors_total",
                "Failed reads of certificate files.",
                &[],
            );
            reads.inc();
            let mut state = self.0.lock();
            (state.reads, state.read_errors) = (reads, errors);
        }
        self
    }

    /// Presents this pair to new connections. A bad one changes nothing.
    pub(crate) fn set_certificate(&self, certificate: Pem, key: Pem) -> io::Result<()> {
        self.load_pair(&certificate, &key)?;
        self.0.lock().pair = Some((certificate, key));
        Ok(())
    }

    pub(super) fn acceptor(&self) -> io::Result<TlsAcceptor> {
        let mut state = self.0.lock();
        if let Some(acceptor) = &state.acceptor {
            return Ok(acceptor.clone());
        }
        let identity = state.identity.clone().ok_or(io::Error::other("no certificate yet"))?;
        let mut config = ServerConfig::builder_with_provider(crypto::provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_client_cert_verifier(client_verifier(&state.authorities)?)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        config.alpn_protocols.extend(state.http2.then(|| b"h2".to_vec()));
        config.alpn_protocols.push(b"http/1.1".to_vec());
        Ok(state.acceptor.insert(Arc::new(config).into()).clone())
    }

    pub(super) async fn follow_files(&self) -> Infallible {
        let mut reported = None;
        while self.has_files() {
            tokio::time::sleep(POLL_INTERVAL).await;
            let tls = self.clone();
            let Ok(outcome) = tokio::task::spawn_blocking(move || tls.reload()).await else {
                break;
            };
            let error = outcome.err().map(|error| error.to_string());
            if let Some(error) = error.as_ref().filter(|_| error != reported) {
                tracing::warn!(%error, "keeping the last good certificates");
            }
            reported = error;
        }
        std::future::pending().await
    }

    fn has_files(&self) -> bool {
        let state = self.0.lock();
        let pair = state.pair.iter().flat_map(|(certificate, key)| [certificate, key]);
        pair.chain(&state.client_ca).any(|pem| matches!(pem, Pem::File(_)))
    }

    pub(super) fn reload(&self) -> io::Result<()> {
        let state = self.0.lock();
        let (pair, client_ca) = (state.pair.clone(), state.client_ca.clone());
        state.reads.inc();
        drop(state);
        let pair = match pair {
            Some((Pem::Memory(_), Pem::Memory(_))) | None => Ok(()),
            Some((certificate, key)) => self.load_pair(&certificate, &key),
        };
        let outcome = pair.and(client_ca.map_or(Ok(()), |pem| self.load_client_ca(&pem)));
        self.0.lock().read_errors.add(outcome.is_err().into());
        outcome
    }

    fn load_pair(&self, certificate: &Pem, key: &Pem) -> io::Result<()> {
        let chain = certificate.certificates()?;
        let private_key = key.parse("private key", PrivateKeyDer::from_pem_slice)?;
        let identity = CertifiedKey::from_der(chain, private_key, &crypto::provider());
        let identity = identity.map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                invalid(format!("the key in {key} is not that of the certificate in {certificate}"))
            }
            error => invalid(format!("cannot use {certificate} with {key}: {error}")),
        })?;
        let mut state = self.0.lock();
        if state.identity.as_ref().is_none_or(|current| current.cert != identity.cert) {
            if state.identity.replace(Arc::new(identity)).is_some() {
                tracing::info!(from = %certificate, "serving a new certificate");
            }
            state.acceptor = None;
        }
        Ok(())
    }

    fn load_client_ca(&self, pem: &Pem) -> io::Result<()> {
        let authorities = pem.certificates()?;
        client_verifier(&authorities)
            .map_err(|error| invalid(format!("cannot use the client CA in {pem}: {error}")))?;
        let mut state = self.0.lock();
        if state.authorities != authorities {
            state.authorities = authorities;
            state.acceptor = None;
        }
        Ok(())
    }
}

fn client_verifier(authorities: &[CertificateDer<'_>]) -> io::Result<Arc<dyn ClientCertVerifier>> {
    if authorities.is_empty() {
        return Ok(WebPkiClientVerifier::no_client_auth());
    }
    let mut roots = RootCertStore::empty();
    for authority in authorities {
        roots.add(authority.clone()).map_err(io::Error::other)?;
    }
    WebPkiClientVerifier::builder_with_provider(roots.into(), crypto::provider())
        .build()
        .map_err(io::Error::other)
}

impl Pem {
    /// One certificate or more.
    fn certificates(&self) -> io::Result<Vec<CertificateDer<'static>>> {
        self.parse("certificate", |text| {
            let all = CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>()?;
            if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) }
        })
    }

    fn parse<T>(&self, what: &str, parse: fn(&[u8]) -> Result<T, pem::Error>) -> io::Result<T> {
        let text = match self {
            Self::Memory(text) => text.clone(),
            Self::File(path) => std::fs::read(path).map_err(|error| {
                io::Error::new(error.kind(), format!("cannot read the {what} {self}: {error}"))
            })?,
        };
        // The parser's own messages quote its input, which may be a key.
        parse(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text)).map_err(
            |error| match error {
                pem::Error::NoItemsFound => invalid(format!("found no PEM {what} in {self}")),
                _ => invalid(format!("the PEM {what} in {self} is cut short or damaged")),
            },
        )
    }
}

impl Display for Pem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Memory(_) => f.write_str("memory"),
        }
    }
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}
