//! Serves `/metrics`, and the user's pages beside it.

mod access;
mod process;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::future::ready;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::StatusCode;
use parking_lot::Mutex;

pub(super) use self::process::export_process_metrics;

use self::access::Access;
use super::Manager;
use super::servers::{check_path, not_found, unless_read};
use crate::error::invalid;
use crate::serve::{Request, Response, respond};
use crate::transport::Transport;
use crate::{Metrics, Result};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Handler = Arc<dyn Fn(http::Request<()>) -> BoxFuture<'static, Response> + Send + Sync>;

/// What the metrics port serves, by path. Clones share it.
#[derive(Clone)]
pub(super) struct Pages(Arc<Mutex<HashMap<String, Handler>>>);

impl Pages {
    pub(super) fn new(metrics: Metrics) -> Self {
        let render =
            move |_| ready(respond(StatusCode::OK, OPEN_METRICS, metrics.render())).boxed();
        let pages = [("/metrics".to_owned(), Arc::new(render) as Handler)];
        Self(Arc::new(Mutex::new(pages.into())))
    }
}

impl Manager {
    /// Answers `GET path` on the metrics port, if there is one. With secure metrics a caller needs
    /// `get` on that non-resource URL. Fails if the path is taken.
    pub fn add_metrics_handler<F, B>(
        &self,
        path: &str,
        handler: impl Fn(http::Request<()>) -> F + Send + Sync + 'static,
    ) -> Result<()>
    where
        F: Future<Output = http::Response<B>> + Send + 'static,
        B: Into<Bytes>,
    {
        check_path(path)?;
        match self.0.pages.0.lock().entry(path.to_owned()) {
            Entry::Occupied(_) => Err(invalid(format!("the metrics port already serves {path}"))),
            Entry::Vacant(page) => {
                page.insert(Arc::new(move |request| {
                    let response = handler(request);
                    async move { response.await.map(Into::into) }.boxed()
                }));
                Ok(())
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct MetricsEndpoint {
    pages: Pages,
    access: Option<Arc<Access>>,
}

impl MetricsEndpoint {
    /// With a `reviewer`, answers only callers whom that API server authorizes.
    pub(super) fn new(pages: Pages, reviewer: Option<Transport>) -> Self {
        Self { pages, access: reviewer.map(|reviewer| Arc::new(Access::new(reviewer))) }
    }

    pub(super) async fn answer(self, request: Request) -> Response {
        let request = request.map(drop);
        let path = request.uri().path();
        let Some(handler) = self.pages.0.lock().get(path).cloned() else { return not_found() };
        if let Some(refusal) = unless_read(request.method()) {
            return refusal;
        }
        if let Some(access) = &self.access
            && let Some(refusal) = access.refusal(request.headers(), path).await
        {
            return refusal;
        }
        handler(request).await
    }
}
