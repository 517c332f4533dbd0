//! Finds the service for a request's path, and measures it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;
use http::request::Parts;
use parking_lot::RwLock;

use super::Endpoint;
use super::endpoint::Service;
use super::review::{Body, Outcome};
use crate::error::invalid;
use crate::serve::{self, Response};
use crate::{Client, Counter, Gauge, Histogram, Metrics, Result};

const LATENCY_BUCKETS: &[f64] = &[
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
    5.0, 10.0, 30.0,
];

pub(super) struct Routes {
    by_path: RwLock<BTreeMap<String, Arc<Route>>>,
    metrics: Metrics,
    client: Client,
}

struct Route {
    service: Service,
    succeeded: Counter,
    allowed: Counter,
    denied: Counter,
    failed: Counter,
    panics: Counter,
    in_flight: Gauge,
    latency: Histogram,
}

impl Routes {
    pub(super) fn new(metrics: Metrics, client: Client) -> Self {
        Self { by_path: RwLock::default(), metrics, client }
    }

    /// Adds all of an endpoint's paths, or none.
    pub(super) fn add(&self, endpoint: Endpoint) -> Result<()> {
        if let Some(mistake) = endpoint.mistake {
            return Err(mistake.context("add a webhook"));
        }
        if endpoint.services.is_empty() {
            return Err(invalid("a webhook needs a defaulter or a validator"));
        }
        let mut by_path = self.by_path.write();
        let mut added = BTreeMap::new();
        for (path, service) in endpoint.services {
            let present = added.remove(&path).or_else(|| Some(by_path.get(&path)?.service.clone()));
            let joined = check_path(&path).and(service.check()).and_then(|()| match present {
                Some(present) => present.join(service),
                None => Ok(service),
            });
            let service =
                joined.map_err(|reason| invalid(format!("add the webhook at {path}: {reason}")))?;
            added.insert(path, service);
        }
        for (path, service) in added {
            let route = Route::new(&path, service, &self.metrics);
            by_path.insert(path, Arc::new(route));
        }
        Ok(())
    }

    pub(super) fn services(&self) -> Vec<(String, Service)> {
        let by_path = self.by_path.read();
        by_path.iter().map(|(path, route)| (path.clone(), route.service.clone())).collect()
    }

    /// Answers a request. `read` gets its body, given a limit on the size.
    pub(super) async fn answer<F: Future<Output = Body>>(
        &self,
        head: Parts,
        read: impl FnOnce(usize) -> F,
    ) -> Response {
        let uri = head.uri.clone();
        let Some(route) = self.by_path.read().get(uri.path()).cloned() else {
            return serve::text(StatusCode::NOT_FOUND, "no webhook has this path");
        };
        let _timer = Timer::start(&route);
        let body = read(route.service.max_body()).await;
        let (response, outcome) = route.service.answer(head, body, &self.client).await;

        match response.status() {
            StatusCode::OK => route.succeeded.inc(),
            other => requests(&self.metrics, uri.path(), other.as_str()).inc(),
        };
        match outcome {
            Outcome::Allowed => route.allowed.inc(),
            Outcome::Denied => route.denied.inc(),
            Outcome::Failed | Outcome::Panicked => route.failed.inc(),
        };
        if let Outcome::Panicked = outcome {
            route.panics.inc();
        }
        response
    }
}

fn check_path(path: &str) -> Result<(), String> {
    let is_word = |segment: &str| {
        !segment.is_empty()
            && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    match path.strip_prefix('/') {
        Some(rest) if rest.is_empty() || rest.split('/').all(is_word) => Ok(()),
        _ => {
            Err("a path is made of segments of letters, digits, - and _, each after a /".to_owned())
        }
    }
}

impl Route {
    fn new(path: &str, service: Service, metrics: &Metrics) -> Self {
        let labels = [("webhook", path)];
        let verdicts = |verdict| {
            let help = "Webhook requests, by what was decided.";
            metrics.counter(
                "windlass_webhook_verdicts_total",
                help,
                &[labels[0], ("verdict", verdict)],
            )
        };
        let panics = match service {
            Service::Conversion(_) => "controller_runtime_conversion_webhook_panics_total",
            _ => "controller_runtime_webhook_panics_total",
        };
        requests(metrics, path, "500");
        Self {
            service,
            succeeded: requests(metrics, path, "200"),
            allowed: verdicts("allowed"),
            denied: verdicts("denied"),
            failed: verdicts("error"),
            panics: metrics.counter(panics, "Panics caught in webhook handlers.", &[]),
            in_flight: metrics.gauge(
                "controller_runtime_webhook_requests_in_flight",
                "Webhook requests being served.",
                &labels,
            ),
            latency: metrics.histogram(
                "controller_runtime_webhook_latency_seconds",
                "Time taken to answer a webhook request.",
                &labels,
                LATENCY_BUCKETS,
            ),
        }
    }
}

fn requests(metrics: &Metrics, path: &str, code: &str) -> Counter {
    let help = "Webhook requests, by HTTP status code.";
    metrics.counter(
        "controller_runtime_webhook_requests_total",
        help,
        &[("webhook", path), ("code", code)],
    )
}

/// Measures a request, even one that its caller gives up on.
struct Timer<'a>(&'a Route, Instant);

impl<'a> Timer<'a> {
    fn start(route: &'a Route) -> Self {
        route.in_flight.add(1);
        Self(route, Instant::now())
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.0.in_flight.add(-1);
        self.0.latency.observe(self.1.elapsed().as_secs_f64());
    }
}
