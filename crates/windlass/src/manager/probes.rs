//! `/healthz` and `/readyz`, in the format of Go's controller-runtime.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use http::{StatusCode, Uri};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::BoxError;
use super::servers::{check_path, not_found};
use crate::Result;
use crate::error::invalid;
use crate::health::{Condition, Health};
use crate::panic::contain_async;
use crate::serve::{Response, text};

const CHECK_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Probe {
    Liveness,
    Readiness,
}

pub(super) struct Probes {
    /// The longer first, as one may lie under the other.
    paths: [(String, Probe); 2],
    health: Health,
    webhook_health: OnceLock<Health>,
    stopping: CancellationToken,
    checks: Mutex<Vec<Arc<Check>>>,
}

/// A check that the user added.
struct Check {
    probe: Probe,
    name: String,
    run: Box<dyn Fn() -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>,
    last_problem: Mutex<Option<String>>,
}

impl Probes {
    pub(super) fn new(
        [liveness, readiness]: [String; 2],
        health: Health,
        stopping: CancellationToken,
    ) -> Result<Self> {
        check_path(&liveness)?;
        check_path(&readiness)?;
        if liveness == readiness {
            return Err(invalid(format!("both probes have the path {liveness}")));
        }
        let mut paths = [(liveness, Probe::Liveness), (readiness, Probe::Readiness)];
        paths.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
        Ok(Self {
            paths,
            health,
            webhook_health: OnceLock::new(),
            stopping,
            checks: Mutex::default(),
        })
    }

    /// The conditions of the webhook server. From the first call they decide readiness in place of
    /// the caches and the Lease: a blip of the API server must not take every replica out of the
    /// webhooks' Service, as that would block the cluster's writes.
    pub(super) fn webhook_health(&self) -> &Health {
        self.webhook_health.get_or_init(Health::default)
    }

    pub(super) fn add<F>(
        &self,
        probe: Probe,
        name: String,
        run: impl Fn() -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let run = Box::new(move || run().boxed());
        self.checks.lock().push(Arc::new(Check {
            probe,
            name,
            run,
            last_problem: Mutex::default(),
        }));
    }

    /// Every built-in condition, whether or not it bears on readiness, and the user's checks.
    pub(super) async fn all_conditions(&self) -> (bool, Vec<Condition>) {
        let mut conditions = self.evaluate(Probe::Readiness, |_| true).await;
        let ready = conditions.iter().all(|condition| condition.problem.is_none());
        if self.webhook_health.get().is_some() {
            conditions.extend(self.health.conditions());
        }
        (ready, conditions)
    }

    /// Reasons stay out of every reply, as the port is open to the whole cluster. They are logged.
    pub(super) async fn answer(&self, uri: &Uri) -> Response {
        let path = percent_encoding::percent_decode_str(uri.path()).decode_utf8_lossy();
        let route = self.paths.iter().find_map(|(prefix, probe)| {
            let rest = path.strip_prefix(prefix.as_str())?;
            (rest.is_empty() || rest.starts_with('/')).then(|| (*probe, rest.trim_matches('/')))
        });
        let Some((probe, only)) = route else { return not_found() };
        if only.is_empty() {
            return self.summary(probe, uri.query().unwrap_or_default()).await;
        }
        let mut conditions = self.evaluate(probe, |name| name == only).await;
        conditions.retain(|condition| condition.name == only);
        if conditions.is_empty() {
            not_found()
        } else if conditions.iter().all(|condition| condition.problem.is_none()) {
            text(StatusCode::OK, "ok")
        } else {
            text(StatusCode::INTERNAL_SERVER_ERROR, "internal server error: reason withheld\n")
        }
    }

    async fn summary(&self, probe: Probe, query: &str) -> Response {
        let parameters = form_urlencoded::parse(query.as_bytes());
        let verbose = { parameters }.any(|(name, _)| name == "verbose");
        let mut unmatched: BTreeSet<_> =
            parameters.filter(|(name, _)| name == "exclude").map(|(_, check)| check).collect();

        // Checks that share a name pass only together.
        let mut passing = BTreeMap::new();
        for condition in self.evaluate(probe, |name| !unmatched.contains(name)).await {
            *passing.entry(condition.name).or_insert(true) &= condition.problem.is_none();
        }
        let mut failed = false;
        let mut body = String::new();
        for (name, passes) in passing {
            _ = if unmatched.remove(name.as_str()) {
                writeln!(body, "[+]{name} excluded: ok")
            } else if passes {
                writeln!(body, "[+]{name} ok")
            } else {
                failed = true;
                writeln!(body, "[-]{name} failed: reason withheld")
            };
        }
        if !unmatched.is_empty() {
            let names: Vec<_> = unmatched.iter().map(|name| format!("{name:?}")).collect();
            body += "warn: some health checks cannot be excluded: no matches for ";
            body += &(names.join(",") + "\n");
        }
        match (failed, verbose) {
            (true, _) => text(StatusCode::INTERNAL_SERVER_ERROR, body + "healthz check failed\n"),
            (false, true) => text(StatusCode::OK, body + "healthz check passed\n"),
            (false, false) => text(StatusCode::OK, "ok"),
        }
    }

    /// A check that is not `wanted` is not run, and is listed as passing.
    async fn evaluate(&self, probe: Probe, wanted: impl Fn(&str) -> bool) -> Vec<Condition> {
        let mut conditions = vec![Condition { name: "ping".to_owned(), problem: None }];
        if probe == Probe::Readiness {
            conditions.extend(self.webhook_health.get().unwrap_or(&self.health).conditions());
            let problem = self.stopping.is_cancelled().then(|| "shutting down".to_owned());
            conditions.push(Condition { name: "shutdown".to_owned(), problem });
        }
        let checks = self.checks.lock().clone();
        let mut results = Vec::new();
        for check in checks.into_iter().filter(|check| check.probe == probe) {
            let wanted = wanted(&check.name);
            results.push(async move {
                let problem = if wanted { check.problem().await } else { None };
                Condition { name: check.name.clone(), problem }
            });
        }
        conditions.extend(join_all(results).await);
        conditions
    }
}

impl Check {
    async fn problem(&self) -> Option<String> {
        let run = contain_async(async { (self.run)().await });
        let problem = match tokio::time::timeout(CHECK_TIMEOUT, run).await {
            Ok(Ok(outcome)) => outcome.err().map(|error| error.to_string()),
            Ok(Err(panic)) => Some(panic),
            Err(_) => Some(format!("no answer within {CHECK_TIMEOUT:?}")),
        };
        let before = std::mem::replace(&mut *self.last_problem.lock(), problem.clone());
        match (before, &problem) {
            (None, Some(error)) => tracing::warn!(check = self.name, error, "health check fails"),
            (Some(_), None) => tracing::info!(check = self.name, "health check passes again"),
            _ => {}
        }
        problem
    }
}
