//! The settings for one server and one user, whichever source they came from.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::uri::{Authority, Scheme};
use http::{HeaderMap, Uri};
use hyper_util::client::proxy::matcher::Intercept;
use kube::config::ExecAuthCluster;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;

use super::given;
use crate::Result;
use crate::transport::misconfigured;

/// Holds credentials, so neither it nor its parts implement `Debug`.
pub(in crate::transport) struct Profile {
    /// Where the settings came from, for messages.
    pub origin: String,
    pub server: Server,
    pub server_name: Option<String>,
    pub trust: Trust,
    pub proxy: Option<Intercept>,
    pub namespace: String,
    pub user: User,
    pub headers: HeaderMap,
    /// What an exec plugin is told if it asks about the cluster.
    pub cluster_info: Option<ExecAuthCluster>,
}

#[derive(Clone, PartialEq)]
pub(in crate::transport) struct Server {
    pub scheme: Scheme,
    pub authority: Authority,
    /// The path below which a gateway serves the API; no trailing slash.
    pub prefix: String,
}

#[derive(Clone, PartialEq)]
pub(in crate::transport) enum Trust {
    System,
    Roots(Vec<CertificateDer<'static>>),
    Anything,
}

/// A kubeconfig's user. As for kubectl, any field may be absent, null or empty.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::transport) struct User {
    pub token: Option<String>,
    #[serde(rename = "tokenFile")]
    pub token_file: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub client_certificate: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key: Option<String>,
    pub client_key_data: Option<String>,
    pub exec: Option<Exec>,
    pub auth_provider: Option<AuthProvider>,
    #[serde(rename = "as")]
    pub as_user: Option<String>,
    pub as_uid: Option<String>,
    pub as_groups: Option<Vec<String>>,
    pub as_user_extra: Option<BTreeMap<String, Option<Vec<String>>>>,
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(in crate::transport) struct Exec {
    pub api_version: Option<String>,
    pub command: Option<String>,
    pub args: Option<Vec<Option<String>>>,
    pub env: Option<Vec<Variable>>,
    pub install_hint: Option<String>,
    pub interactive_mode: Option<String>,
    pub provide_cluster_info: Option<bool>,
}

#[derive(Clone, Deserialize, PartialEq)]
pub(in crate::transport) struct Variable {
    pub name: Option<String>,
    pub value: Option<String>,
}

#[derive(Clone, Deserialize)]
pub(in crate::transport) struct AuthProvider {
    pub name: Option<String>,
    pub config: Option<BTreeMap<String, Option<String>>>,
}

impl Server {
    /// Errors do not quote `url`, which may hold a password.
    pub(super) fn parse(url: &str) -> Result<Self> {
        let invalid = || misconfigured("the server is not an http:// or https:// URL");
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let url: Uri = url.parse().map_err(|error| invalid().with_source(error))?;
        let scheme = url.scheme().filter(|&scheme| [Scheme::HTTP, Scheme::HTTPS].contains(scheme));
        let authority = url.authority().and_then(|whole| whole.as_str().rsplit('@').next());
        let authority = authority.and_then(|authority| authority.parse::<Authority>().ok());
        let (Some(scheme), Some(authority)) = (scheme.cloned(), authority) else {
            return Err(invalid());
        };
        if authority.port().is_none()
            && authority.as_str().trim_end_matches(':') != authority.host()
        {
            return Err(misconfigured("the server's port is not a number up to 65535"));
        }
        Ok(Self { scheme, authority, prefix: url.path().trim_end_matches('/').to_owned() })
    }

    pub(in crate::transport) fn is_tls(&self) -> bool {
        self.scheme == Scheme::HTTPS
    }

    /// The name or address, without the brackets of IPv6.
    pub(in crate::transport) fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    pub(in crate::transport) fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(if self.is_tls() { 443 } else { 80 })
    }

    pub(in crate::transport) fn url(&self, path_and_query: &str) -> Result<Uri, http::Error> {
        Uri::builder()
            .scheme(self.scheme.clone())
            .authority(self.authority.clone())
            .path_and_query([&self.prefix, path_and_query].concat())
            .build()
    }
}

impl Trust {
    pub(super) fn from_pem(pem: &[u8]) -> Result<Self> {
        // As in Go, a damaged certificate does not spoil the others of a bundle.
        let roots: Vec<_> = CertificateDer::pem_slice_iter(pem).filter_map(Result::ok).collect();
        if roots.is_empty() {
            return Err(misconfigured("the certificate authority holds no PEM certificate"));
        }
        Ok(Self::Roots(roots))
    }
}

/// The content of a setting that is given either as base64 in `NAME-data` or as a file in `NAME`.
pub(in crate::transport) fn pem_setting(
    name: &str,
    data: &Option<String>,
    file: &Option<String>,
) -> Result<Option<Vec<u8>>> {
    match (given(data), given(file)) {
        (Some(data), _) => BASE64_STANDARD
            .decode(data.replace(char::is_whitespace, ""))
            .map(Some)
            .map_err(|_| misconfigured(format!("{name}-data is not base64"))),
        (None, Some(file)) => read(name, Path::new(file)).map(Some),
        (None, None) => Ok(None),
    }
}

pub(in crate::transport) fn read(what: &str, path: &Path) -> Result<Vec<u8>> {
    const MAX_MIB: u64 = 32;
    let mut content = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take((MAX_MIB << 20) + 1).read_to_end(&mut content));
    let unreadable = || misconfigured(format!("cannot read {what} {}", path.display()));
    match read {
        Ok(size) if size as u64 > MAX_MIB << 20 => {
            Err(unreadable().with_source(format!("it is over {MAX_MIB} MiB")))
        }
        Ok(_) => Ok(content),
        Err(error) => Err(unreadable().with_source(error)),
    }
}
