//! TLS settings that accept the certificates that Go accepts.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, InconsistentKeys, RootCertStore,
    SignatureScheme,
};

use crate::Result;
use crate::transport::config::{Profile, Trust};
use crate::transport::misconfigured;

#[derive(Clone)]
pub(in crate::transport) struct Tls {
    pub config: Arc<ClientConfig>,
    /// The name that the server's certificate must bear.
    pub name: ServerName<'static>,
    trust: Trust,
    identity: Option<Identity>,
}

/// A client certificate and its key, as PEM.
#[derive(Clone, PartialEq)]
pub(super) struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl Tls {
    /// Shares the work done for `previous` if its certificates are the same.
    pub(super) fn new(
        profile: &Profile,
        identity: Option<Identity>,
        previous: Option<&Self>,
    ) -> Result<Self> {
        let name = profile.server_name.as_deref().unwrap_or(profile.server.host());
        let name = ServerName::try_from(name.to_owned())
            .map_err(|_| misconfigured(format!("{name:?} is not a valid TLS server name")))?;
        let config =
            match previous.filter(|old| old.trust == profile.trust && old.identity == identity) {
                Some(old) => old.config.clone(),
                None => Arc::new(client_config(&profile.trust, identity.as_ref())?),
            };
        Ok(Self { config, name, trust: profile.trust.clone(), identity })
    }

    /// For an `https://` proxy in front of a plain server, which has no TLS settings to lend it.
    pub(in crate::transport) fn system_config() -> Result<ClientConfig> {
        client_config(&Trust::System, None)
    }
}

impl PartialEq for Tls {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.config, &other.config) && self.name == other.name
    }
}

fn client_config(trust: &Trust, identity: Option<&Identity>) -> Result<ClientConfig> {
    let provider = crate::crypto::provider();
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(misconfigured)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier::new(trust, &provider)?));
    let mut config = match identity {
        Some(identity) => {
            let certified = SingleCertAndKey::from(identity.certified_key(&provider)?);
            builder.with_client_cert_resolver(Arc::new(certified))
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

impl Identity {
    fn certified_key(&self, provider: &CryptoProvider) -> Result<CertifiedKey> {
        let chain =
            CertificateDer::pem_slice_iter(&self.certificate).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain
            .ok_or_else(|| misconfigured("the client certificate is not a PEM certificate"))?;
        let key = PrivateKeyDer::from_pem_slice(&self.key)
            .map_err(|_| misconfigured("the client key is not an unencrypted PEM private key"))?;
        let key = provider.key_provider.load_private_key(key).map_err(|_| {
            misconfigured(
                "the client key is none of RSA (2048 to 4096 bits), P-256, P-384 and Ed25519",
            )
        })?;
        let certified = CertifiedKey::new(chain, key);
        // Other failures are for the server to judge: rustls cannot parse the X.509 v1
        // certificates that `openssl x509 -req` makes, but can present them.
        match certified.keys_match() {
            Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
                Err(misconfigured("the client key does not belong to the client certificate"))
            }
            _ => Ok(certified),
        }
    }
}

#[derive(Debug)]
struct Verifier {
    /// `None` for `insecure-skip-tls-verify`.
    chain: Option<Arc<dyn ServerCertVerifier>>,
    roots: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(trust: &Trust, provider: &Arc<CryptoProvider>) -> Result<Self> {
        let algorithms = provider.signature_verification_algorithms;
        let (chain, roots): (Option<Arc<dyn ServerCertVerifier>>, _) = match trust {
            Trust::Anything => (None, Vec::new()),
            Trust::System => {
                let system =
                    rustls_platform_verifier::Verifier::new(provider.clone()).map_err(|error| {
                        misconfigured(
                            "no certificate authority is given, and the system's cannot be used",
                        )
                        .with_source(error)
                    })?;
                (Some(Arc::new(system)), Vec::new())
            }
            Trust::Roots(roots) => {
                let mut store = RootCertStore::empty();
                store.add_parsable_certificates(roots.iter().cloned());
                let chain =
                    WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone())
                        .build()
                        .map_err(|_| {
                            misconfigured("the certificate authority holds no valid certificate")
                        })?;
                (Some(chain), roots.clone())
            }
        };
        Ok(Self { chain, roots, algorithms })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(chain) = &self.chain else { return Ok(ServerCertVerified::assertion()) };
        match chain.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // A server may present the very certificate that we trust, as `openssl req -x509`
            // makes it. webpki checks its dates, then objects that it is marked as an authority.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.roots.contains(certificate) =>
            {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
