//! Settings that the program built as a `kube::Config`.

use super::profile::{Profile, Server, Trust, read};
use super::proxy;
use crate::Result;
use crate::transport::misconfigured;

const ORIGIN: &str = "kube::Config";

pub(super) fn profile(config: &kube::Config) -> Result<Profile> {
    assemble(config).map_err(|error| error.context(ORIGIN))
}

fn assemble(config: &kube::Config) -> Result<Profile> {
    let server = Server::parse(&config.cluster_url.to_string())?;
    let trust = match (&config.root_cert_file, &config.root_cert) {
        _ if config.accept_invalid_certs => Trust::Anything,
        (Some(file), _) => Trust::from_pem(&read("certificate authority", file)?)?,
        (None, Some(roots)) => Trust::Roots(roots.iter().cloned().map(Into::into).collect()),
        (None, None) => Trust::System,
    };
    // Both types have the shape of a kubeconfig's user.
    let user = serde_json::to_value(&config.auth_info).and_then(serde_json::from_value);
    Ok(Profile {
        origin: ORIGIN.to_owned(),
        server_name: config.tls_server_name.clone(),
        trust,
        proxy: match &config.proxy_url {
            Some(url) => proxy::at(&url.to_string(), &server)?,
            None => None,
        },
        server,
        namespace: config.default_namespace.clone(),
        user: user.map_err(|_| misconfigured("auth_info is not a valid user"))?,
        headers: config.headers.iter().cloned().collect(),
        cluster_info: config.auth_info.exec.as_ref().and_then(|exec| exec.cluster.clone()),
    })
}
