//! The throwaway certificate authority of one control plane.

use std::sync::Arc;

use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::error::{Doing, Result};

/// A certificate with its private key, both as PEM.
pub(crate) struct KeyedCertificate {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

impl KeyedCertificate {
    pub(crate) fn certificate_der(&self) -> Result<CertificateDer<'static>> {
        CertificateDer::from_pem_slice(self.certificate.as_bytes()).doing("read a certificate")
    }

    pub(crate) fn key_der(&self) -> Result<PrivateKeyDer<'static>> {
        PrivateKeyDer::from_pem_slice(self.key.as_bytes()).doing("read a key")
    }
}

/// Signs the certificates of servers and users. Keys are ECDSA P-256, the cheapest to use.
pub(crate) struct Authority {
    pub(crate) root: KeyedCertificate,
    issuer: Issuer<'static, KeyPair>,
    /// The proxy connects upstream with the very certificate that its caller showed.
    users: Mutex<Vec<Arc<KeyedCertificate>>>,
}

impl Authority {
    pub(crate) fn generate() -> Result<Self> {
        let key = KeyPair::generate().doing("generate a key")?;
        let certificate = root_params().self_signed(&key).doing("sign the CA's certificate")?;
        Self::new(KeyedCertificate { certificate: certificate.pem(), key: key.serialize_pem() })
    }

    pub(crate) fn new(root: KeyedCertificate) -> Result<Self> {
        let key = KeyPair::from_pem(&root.key).doing("read the CA's key")?;
        Ok(Self { root, issuer: Issuer::new(root_params(), key), users: Mutex::default() })
    }

    /// A certificate for a server on loopback.
    pub(crate) fn server(&self) -> Result<KeyedCertificate> {
        let names = ["127.0.0.1".to_owned(), "localhost".to_owned()];
        let mut params = CertificateParams::new(names).doing("name a server")?;
        params.distinguished_name = subject("localhost");
        self.sign(params, ExtendedKeyUsagePurpose::ServerAuth)
    }

    pub(crate) fn user(&self, name: &str, group: Option<&str>) -> Result<Arc<KeyedCertificate>> {
        let mut params = CertificateParams::default();
        params.distinguished_name = subject(name);
        if let Some(group) = group {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        let user = Arc::new(self.sign(params, ExtendedKeyUsagePurpose::ClientAuth)?);
        self.users.lock().push(user.clone());
        Ok(user)
    }

    /// The user to whom this authority issued `certificate`.
    pub(crate) fn holder(&self, certificate: &CertificateDer<'_>) -> Option<Arc<KeyedCertificate>> {
        let users = self.users.lock();
        users
            .iter()
            .find(|user| user.certificate_der().is_ok_and(|der| der == *certificate))
            .cloned()
    }

    fn sign(
        &self,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<KeyedCertificate> {
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().doing("generate a key")?;
        let certificate = params.signed_by(&key, &self.issuer).doing("sign a certificate")?;
        Ok(KeyedCertificate { certificate: certificate.pem(), key: key.serialize_pem() })
    }
}

fn root_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = subject("windlass-test CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    params
}

fn subject(common_name: &str) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    name.push(DnType::CommonName, common_name);
    name
}
