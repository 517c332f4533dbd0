//! The `rest_client_*` metrics, under client-go's names.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode};
use parking_lot::Mutex;

use crate::{Counter, Histogram, Metrics};

const SECONDS: &[f64] = &[0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0];
const BYTES: &[f64] = &[
    64.0, 256.0, 512.0, 1024.0, 4096.0, 16384.0, 65536.0, 262144.0, 1048576.0, 4194304.0,
    16777216.0,
];

/// `None` stands for an attempt that got no reply.
type Outcome = (Method, Option<StatusCode>);

pub(super) struct Meters {
    metrics: Metrics,
    /// The host is not part of the key: it never changes.
    series: Mutex<HashMap<Outcome, Arc<Series>, foldhash::fast::RandomState>>,
}

pub(super) struct Series {
    pub requests: Counter,
    pub seconds: Histogram,
    pub request_bytes: Histogram,
    pub response_bytes: Histogram,
}

impl Meters {
    pub(super) fn new(metrics: &Metrics) -> Self {
        Self { metrics: metrics.clone(), series: Mutex::default() }
    }

    pub(super) fn series(
        &self,
        host: &str,
        method: &Method,
        code: Option<StatusCode>,
    ) -> Arc<Series> {
        let mut series = self.series.lock();
        let series = series.entry((method.clone(), code)).or_insert_with(|| {
            let histogram = |name, help, buckets| self.histogram(name, help, host, method, buckets);
            let labels = [("code", label(&code)), ("method", method.as_str()), ("host", host)];
            Arc::new(Series {
                requests: self.metrics.counter(
                    "rest_client_requests_total",
                    "Requests sent to the API server",
                    &labels,
                ),
                seconds: histogram(
                    "rest_client_request_duration_seconds",
                    "Time from sending a request to the head of its reply",
                    SECONDS,
                ),
                request_bytes: histogram(
                    "rest_client_request_size_bytes",
                    "Size of request bodies",
                    BYTES,
                ),
                response_bytes: histogram(
                    "rest_client_response_size_bytes",
                    "Size of reply bodies, other than watches",
                    BYTES,
                ),
            })
        });
        series.clone()
    }

    pub(super) fn retried(&self, host: &str, method: &Method, after: Option<StatusCode>) {
        let labels = [("code", label(&after)), ("verb", method.as_str()), ("host", host)];
        let help = "Requests sent again, by the outcome of the attempt before";
        self.metrics.counter("rest_client_request_retries_total", help, &labels).inc();
    }

    pub(super) fn throttled(&self, host: &str, method: &Method, wait: Duration) {
        let (name, help) = (
            "rest_client_rate_limiter_duration_seconds",
            "Time spent waiting for the client's rate limit",
        );
        self.histogram(name, help, host, method, SECONDS).observe(wait.as_secs_f64());
    }

    fn histogram(
        &self,
        name: &'static str,
        help: &'static str,
        host: &str,
        method: &Method,
        buckets: &'static [f64],
    ) -> Histogram {
        self.metrics.histogram(name, help, &[("verb", method.as_str()), ("host", host)], buckets)
    }
}

fn label(code: &Option<StatusCode>) -> &str {
    code.as_ref().map_or("<error>", StatusCode::as_str)
}
