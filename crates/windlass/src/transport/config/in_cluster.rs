//! The service account that Kubernetes mounts into a Pod.

use http::HeaderMap;

use super::lookup::Environment;
use super::profile::{Profile, Server, Trust, User, read};
use super::proxy;
use crate::Result;

const ORIGIN: &str = "in-cluster config";

pub(super) fn is_available(environment: &Environment) -> bool {
    url(environment).is_some() && environment.service_account.join("token").exists()
}

pub(super) fn profile(environment: &Environment) -> Result<Profile> {
    assemble(environment).map_err(|error| error.context(ORIGIN))
}

fn assemble(environment: &Environment) -> Result<Profile> {
    let folder = &environment.service_account;
    let server = Server::parse(&url(environment).unwrap_or_default())?;
    let mounted = std::fs::read_to_string(folder.join("namespace")).unwrap_or_default();
    let namespace = environment.text("POD_NAMESPACE").unwrap_or(mounted.trim());
    Ok(Profile {
        origin: ORIGIN.to_owned(),
        server_name: None,
        trust: Trust::from_pem(&read("certificate authority", &folder.join("ca.crt"))?)?,
        proxy: proxy::from_environment(environment, &server)?,
        server,
        namespace: if namespace.is_empty() { "default" } else { namespace }.to_owned(),
        user: User {
            token_file: Some(folder.join("token").to_string_lossy().into_owned()),
            ..User::default()
        },
        headers: HeaderMap::new(),
        cluster_info: None,
    })
}

fn url(environment: &Environment) -> Option<String> {
    let host = environment.text("KUBERNETES_SERVICE_HOST")?;
    let port = environment.text("KUBERNETES_SERVICE_PORT")?;
    Some(match host.parse::<std::net::Ipv6Addr>() {
        Ok(address) => format!("https://[{address}]:{port}"),
        Err(_) => format!("https://{host}:{port}"),
    })
}
