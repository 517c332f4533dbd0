//! Which proxy, if any, leads to the server.

use std::net::IpAddr;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::lookup::Environment;
use super::profile::Server;
use crate::Result;
use crate::transport::misconfigured;

/// A proxy that was named for this server, to which `NO_PROXY` does not apply.
pub(super) fn at(url: &str, server: &Server) -> Result<Option<Intercept>> {
    choose(url, String::new(), server)
}

/// Follows Go's reading of `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
pub(super) fn from_environment(
    environment: &Environment,
    server: &Server,
) -> Result<Option<Intercept>> {
    let variable = |name: &str| environment.text(name).or(environment.text(&name.to_lowercase()));
    let name = if server.is_tls() { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let host = server.host();
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let Some(url) = variable(name).filter(|_| !is_local) else { return Ok(None) };

    // The matcher knows neither `host:port` nor `*.domain`.
    let port = format!(":{}", server.port());
    let exempt = variable("NO_PROXY").unwrap_or_default().split(',').map(|entry| {
        let entry = entry.trim();
        let entry = entry.strip_suffix(&port).unwrap_or(entry).trim_matches(['[', ']']);
        entry.strip_prefix("*.").unwrap_or(entry)
    });
    choose(url, exempt.collect::<Vec<_>>().join(","), server).map_err(|error| error.context(name))
}

/// Errors do not quote `url`, which may hold a password.
fn choose(url: &str, exempt: String, server: &Server) -> Result<Option<Intercept>> {
    let invalid = || misconfigured("the proxy is not an http://, https:// or socks5:// URL");
    if url.starts_with("socks4") {
        return Err(invalid());
    }
    let matcher = Matcher::builder().all(url).no(exempt).build_strict().map_err(|_| invalid())?;
    Ok(server.url("/").ok().and_then(|url| matcher.intercept(&url)))
}
