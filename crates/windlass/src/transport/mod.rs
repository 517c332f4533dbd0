//! Requests to the API server, as bytes.
//!
//! - `config` finds the settings, and `access` keeps the credentials in them current.
//! - `connection` opens, shares and watches over connections.
//! - `call` takes one request through its attempts, within its deadline.

mod access;
mod call;
mod config;
mod connection;
mod interop;
mod meters;
mod rate_limit;
mod request;
mod response;
mod status;
#[cfg(test)]
mod tests;
mod warnings;

use std::env::consts::{ARCH, OS};
use std::fmt::Display;
use std::sync::Arc;

use futures::future::BoxFuture;
use http::HeaderValue;

use self::access::Credentials;
use self::call::Call;
pub use self::config::Config;
use self::config::{Service, Target};
use self::connection::Pool;
use self::meters::Meters;
pub(crate) use self::rate_limit::RateLimit;
pub(crate) use self::request::{Guard, Request, url};
pub(crate) use self::response::Response;
pub(crate) use self::status::status_error;
use self::warnings::Warnings;
use crate::{Error, ErrorKind, Metrics, Result};

/// The way to one API server. Clones share connections, which close once the last clone and the
/// last [`Response`] are dropped.
#[derive(Clone)]
pub(crate) struct Transport {
    shared: Arc<Shared>,
    pool: Arc<Pool>,
    /// An invalid limit is reported by each request, since building a transport cannot fail.
    rate_limit: Option<Arc<Result<RateLimit>>>,
}

/// What even isolated transports have in common.
struct Shared {
    route: Route,
    user_agent: HeaderValue,
    warnings: Warnings,
    meters: Meters,
}

enum Route {
    Network(Arc<Credentials>),
    Service(Service),
}

impl Transport {
    /// Does no I/O and needs no runtime.
    pub(crate) fn new(config: Config, name: &str, metrics: &Metrics) -> Self {
        let shared = Shared {
            route: match config.target {
                Target::Network(source) => Route::Network(Credentials::new(source)),
                Target::Service(service) => Route::Service(service),
            },
            user_agent: user_agent(name),
            warnings: Warnings::default(),
            meters: Meters::new(metrics),
        };
        let rate_limit = config.rate_limit.map(|(qps, burst)| Arc::new(RateLimit::new(qps, burst)));
        Self { shared: Arc::new(shared), pool: Arc::default(), rate_limit }
    }

    /// The same credentials, with no rate limit and connections of its own. A connection is driven
    /// by the runtime that opened it.
    pub(crate) fn isolated(&self) -> Self {
        Self { shared: self.shared.clone(), pool: Arc::default(), rate_limit: None }
    }

    /// The same connections, with no rate limit.
    pub(crate) fn unlimited(&self) -> Self {
        Self { rate_limit: None, ..self.clone() }
    }

    /// Returns once the head of a successful reply has arrived; any other status is an error.
    ///
    /// If the future is dropped, a write may still take effect.
    pub(crate) fn send(&self, request: Request) -> BoxFuture<'_, Result<Response>> {
        // Boxed, since every future that awaits a request would otherwise grow by its size.
        Box::pin(async move { Call::new(self, &request).run().await })
    }

    /// The namespace of the kubeconfig's context, or of the Pod that we run in.
    pub(crate) async fn default_namespace(&self) -> Result<String> {
        match &self.shared.route {
            Route::Network(credentials) => Ok(credentials.current().await?.namespace.clone()),
            Route::Service(_) => Ok("default".to_owned()),
        }
    }
}

/// The server takes what precedes the first slash as the default field manager.
fn user_agent(name: &str) -> HeaderValue {
    let name = name.replace(|c: char| !c.is_ascii_graphic(), "-");
    let agent = format!("{name}/windlass-{} ({OS}/{ARCH})", env!("CARGO_PKG_VERSION"));
    agent.try_into().unwrap_or(HeaderValue::from_static("windlass"))
}

fn misconfigured(problem: impl Display) -> Error {
    Error::new(ErrorKind::Config, problem)
}
