//! Serves `/metrics`.

mod access;
mod process;

use std::sync::Arc;

use http::StatusCode;

pub(super) use self::process::export_process_metrics;

use self::access::Access;
use super::servers::not_found;
use crate::Metrics;
use crate::serve::{Request, Response, respond};
use crate::transport::Transport;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone)]
pub(super) struct MetricsEndpoint {
    metrics: Metrics,
    access: Option<Arc<Access>>,
}

impl MetricsEndpoint {
    /// With a `reviewer`, answers only callers whom that API server authorizes.
    pub(super) fn new(metrics: Metrics, reviewer: Option<Transport>) -> Self {
        Self { metrics, access: reviewer.map(|reviewer| Arc::new(Access::new(reviewer))) }
    }

    pub(super) async fn answer(self, request: Request) -> Response {
        if request.uri().path() != "/metrics" {
            return not_found();
        }
        if let Some(access) = &self.access
            && let Some(refusal) = access.refusal(request.headers()).await
        {
            return refusal;
        }
        respond(StatusCode::OK, OPEN_METRICS, self.metrics.render())
    }
}
