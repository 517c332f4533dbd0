//! The manager's own ports: probes, metrics and the status page.

use std::net::SocketAddr;
use std::sync::Arc;

use http::header::ALLOW;
use http::{HeaderValue, Method, StatusCode};
use tokio_util::sync::CancellationToken;

use super::groups::Task;
use super::scrape::MetricsEndpoint;
use super::status::StatusPage;
use super::{Group, Shared};
use crate::error::invalid;
use crate::serve::{Listener, Request, Response, text};
use crate::{Error, ErrorKind, Result};

/// The ports that a manager has bound.
pub(super) struct Listeners {
    pub(super) probes: Option<Listener>,
    pub(super) metrics: Option<Listener>,
    pub(super) status: Option<Listener>,
}

pub(super) struct Addresses {
    pub(super) probes: Option<SocketAddr>,
    pub(super) metrics: Option<SocketAddr>,
    pub(super) status: Option<SocketAddr>,
}

impl Listeners {
    pub(super) fn addresses(&self) -> Addresses {
        let [probes, metrics, status] = [&self.probes, &self.metrics, &self.status]
            .map(|listener| listener.as_ref().map(Listener::local_addr));
        Addresses { probes, metrics, status }
    }
}

/// Adds a server to the manager for each bound port.
pub(super) fn add(manager: &Shared, listeners: Listeners, secure_metrics: bool) -> Result<()> {
    if let Some(listener) = listeners.probes {
        let probes = manager.probes.clone();
        let answer = move |request: Request| {
            let probes = probes.clone();
            async move { probes.answer(request.uri()).await }
        };
        manager.spawn(server("probes", listener, answer))?;
    }
    if let Some(listener) = listeners.metrics {
        // Isolated, so that strangers at this port use none of the controllers' rate limit.
        let reviewer = secure_metrics.then(|| manager.cluster.transport().isolated());
        let endpoint = MetricsEndpoint::new(manager.pages.clone(), reviewer);
        manager
            .spawn(server("metrics", listener, move |request| endpoint.clone().answer(request)))?;
    }
    if let Some(listener) = listeners.status {
        let page = Arc::new(StatusPage::new(manager, listener.local_addr()));
        let sampled = page.clone();
        manager.spawn(Task::new("the status page's plots", Group::Servers, async move |stop| {
            stop.run_until_cancelled(sampled.keep_history()).await;
            Ok(())
        }))?;
        manager.spawn(server("status", listener, move |request| page.clone().answer(request)))?;
    }
    Ok(())
}

fn server<F>(
    what: &'static str,
    listener: Listener,
    answer: impl Fn(Request) -> F + Send + Sync + 'static,
) -> Task
where
    F: Future<Output = Response> + Send + 'static,
{
    Task::new(
        format!("the server for {what}"),
        Group::Servers,
        async move |stop: CancellationToken| {
            tracing::info!(address = %listener.local_addr(), "serving {what}");
            listener.serve(answer, stop).await.map_err(|error| Error::new(ErrorKind::Other, error))
        },
    )
}

pub(super) fn not_found() -> Response {
    text(StatusCode::NOT_FOUND, "404 page not found\n")
}

/// The refusal for a method that could change something.
pub(super) fn unless_read(method: &Method) -> Option<Response> {
    (!matches!(*method, Method::GET | Method::HEAD)).then(|| {
        let mut refusal = text(StatusCode::METHOD_NOT_ALLOWED, "this page is read-only\n");
        refusal.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        refusal
    })
}

/// Accepts a path that a request spells in just one way.
pub(super) fn check_path(path: &str) -> Result<()> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-_.".contains(&byte);
    if path.starts_with('/') && !path.ends_with('/') && path.bytes().all(plain) {
        return Ok(());
    }
    Err(invalid(format!("{path:?} is not a plain path, such as /debug/pools")))
}
