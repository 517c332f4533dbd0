//! What a running controller tells of itself: to metrics, the status page and the log.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use smol_str::SmolStr;

use super::Request;
use super::engine::Settings;
use super::meters::Meters;
use super::queue::{Load, Queue, QueueReport};
use crate::Metrics;

const STUCK_AFTER: Duration = Duration::from_secs(60);

type ReportQueue = dyn Fn(&str) -> QueueReport + Send + Sync;

/// Looks at a controller from outside. It does not keep its kinds cached.
#[derive(Clone)]
pub(crate) struct ControllerProbe(pub(super) Arc<Probe>);

pub(super) struct Probe {
    pub(super) name: String,
    pub(super) cluster: Option<SmolStr>,
    metrics: Metrics,
    watches: Vec<String>,
    workers: usize,
    pub(super) started: AtomicBool,
    /// True once its metrics are gone. A scrape holds the lock, so that it cannot bring them back.
    retired: Mutex<bool>,
    pub(super) meters: Arc<Meters>,
    queue: Box<ReportQueue>,
    load: Box<dyn Fn() -> Load + Send + Sync>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ControllerReport {
    pub(crate) name: String,
    pub(crate) watches: Vec<String>,
    pub(crate) workers: usize,
    /// False on a standby, and while a watched kind has not synced.
    pub(crate) started: bool,
    pub(crate) reconciles: u64,
    pub(crate) errors: u64,
    pub(crate) queue: QueueReport,
}

impl Probe {
    pub(super) fn new<R: Request>(
        settings: &Settings,
        watches: Vec<String>,
        queue: &Queue<R>,
        metrics: &Metrics,
    ) -> Arc<Self> {
        let (reported, measured) = (queue.clone(), queue.clone());
        let probe = Arc::new(Self {
            name: settings.name.clone(),
            cluster: settings.placement.cluster.clone(),
            metrics: metrics.clone(),
            watches,
            workers: settings.workers,
            started: AtomicBool::new(false),
            retired: Mutex::new(false),
            meters: Arc::new(Meters::new(metrics, &settings.name, settings.workers)),
            queue: Box::new(move |filter| reported.report(filter)),
            load: Box::new(move || measured.load()),
        });
        let weak = Arc::downgrade(&probe);
        metrics.before_scrape(move || {
            let Some(probe) = weak.upgrade() else { return false };
            let retired = probe.retired.lock();
            (!*retired).then(|| probe.meters.refresh(&(probe.load)())).is_some()
        });
        probe
    }
}

impl ControllerProbe {
    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn cluster(&self) -> Option<&str> {
        self.0.cluster.as_deref()
    }

    /// The name, with the cluster if that is a further one.
    pub(crate) fn title(&self) -> String {
        match self.cluster() {
            Some(cluster) => format!("{} in {cluster}", self.name()),
            None => self.name().to_owned(),
        }
    }

    /// Takes the controller's series out of the metrics.
    pub(crate) fn retire(&self) {
        *self.0.retired.lock() = true;
        self.0.metrics.remove("controller", self.name());
    }

    /// How many reconciles there have been, and how many failed.
    pub(crate) fn totals(&self) -> (u64, u64) {
        (self.0.meters.reconciles(), self.0.meters.errors.get())
    }

    pub(crate) fn report(&self) -> ControllerReport {
        self.report_matching("")
    }

    /// Lists only the keys whose name or error contains `filter`.
    pub(crate) fn report_matching(&self, filter: &str) -> ControllerReport {
        let Probe { watches, workers, started, meters, queue, .. } = &*self.0;
        ControllerReport {
            name: self.title(),
            watches: watches.clone(),
            workers: *workers,
            started: started.load(Relaxed),
            reconciles: meters.reconciles(),
            errors: meters.errors.get(),
            queue: queue(filter),
        }
    }
}

/// It looks from outside, so that it also notices a reconciler that blocks its thread.
pub(super) async fn warn_of_stuck(probe: &Probe) {
    loop {
        tokio::time::sleep(STUCK_AFTER / 2).await;
        if (probe.load)().run_times.iter().all(|time| *time < STUCK_AFTER) {
            continue;
        }
        for running in (probe.queue)("").running_keys {
            if running.duration_seconds >= STUCK_AFTER.as_secs_f64() {
                let (key, seconds) = (running.key, running.duration_seconds.round());
                tracing::warn!(
                    controller = probe.name,
                    key,
                    seconds,
                    "a reconcile seems to be stuck"
                );
            }
        }
    }
}
