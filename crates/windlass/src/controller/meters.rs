//! A controller's metrics, under controller-runtime's names.

use std::time::Duration;

use parking_lot::Mutex;

use super::queue::Load;
use crate::{Counter, Gauge, Histogram, Metrics, Priority};

const RECONCILE_BUCKETS: &[f64] = &[
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9,
    1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0,
    25.0, 30.0, 40.0, 50.0, 60.0,
];
const QUEUE_BUCKETS: &[f64] =
    &[1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0, 1e3];
/// Further priorities share one series of `workqueue_depth`.
const MAX_PRIORITY_LABELS: usize = 25;

pub(super) struct Meters {
    metrics: Metrics,
    name: String,
    pub(super) succeeded: Counter,
    pub(super) failed: Counter,
    pub(super) requeued: Counter,
    pub(super) requeued_after: Counter,
    pub(super) errors: Counter,
    pub(super) terminal_errors: Counter,
    pub(super) panics: Counter,
    pub(super) timeouts: Counter,
    reconcile_time: Histogram,
    queue_duration: Histogram,
    work_duration: Histogram,
    depths: Mutex<Vec<(Priority, Gauge)>>,
}

impl Meters {
    pub(super) fn new(metrics: &Metrics, name: &str, workers: usize) -> Self {
        let controller = [("controller", name)];
        let queue = [("controller", name), ("name", name)];
        let counter = |name, help| metrics.counter(name, help, &controller);
        let total = |result| {
            let labels = [controller[0], ("result", result)];
            metrics.counter("controller_runtime_reconcile_total", "Reconciles, by result", &labels)
        };
        let queue_histogram = |name, help| metrics.histogram(name, help, &queue, QUEUE_BUCKETS);
        let most =
            metrics.gauge("controller_runtime_max_concurrent_reconciles", "Workers", &controller);
        most.set(workers as i64);
        Self {
            metrics: metrics.clone(),
            name: name.to_owned(),
            succeeded: total("success"),
            failed: total("error"),
            requeued: total("requeue"),
            requeued_after: total("requeue_after"),
            errors: counter("controller_runtime_reconcile_errors_total", "Reconciles that failed"),
            terminal_errors: counter(
                "controller_runtime_terminal_reconcile_errors_total",
                "Reconciles that failed and are not retried",
            ),
            panics: counter(
                "controller_runtime_reconcile_panics_total",
                "Reconciles that panicked",
            ),
            timeouts: counter(
                "controller_runtime_reconcile_timeouts_total",
                "Reconciles that timed out",
            ),
            reconcile_time: metrics.histogram(
                "controller_runtime_reconcile_time_seconds",
                "How long reconciles take",
                &controller,
                RECONCILE_BUCKETS,
            ),
            queue_duration: queue_histogram(
                "workqueue_queue_duration_seconds",
                "How long ready keys wait",
            ),
            work_duration: queue_histogram(
                "workqueue_work_duration_seconds",
                "How long keys are worked on",
            ),
            depths: Mutex::default(),
        }
    }

    pub(super) fn observe(&self, waited: Duration, worked: Duration) {
        self.queue_duration.observe(waited.as_secs_f64());
        self.work_duration.observe(worked.as_secs_f64());
        self.reconcile_time.observe(worked.as_secs_f64());
    }

    pub(super) fn reconciles(&self) -> u64 {
        [&self.succeeded, &self.failed, &self.requeued, &self.requeued_after]
            .map(Counter::get)
            .iter()
            .sum()
    }

    /// Sets the series that the queue does not keep current itself.
    pub(super) fn refresh(&self, queue: &Load) {
        let Self { metrics, name, .. } = self;
        let mut depths = self.depths.lock();
        let labels = [("controller", &**name), ("name", name)];
        let count = |name, help, total: u64| {
            let counter = metrics.counter(name, help, &labels);
            counter.add(total.saturating_sub(counter.get()));
        };
        count("workqueue_adds_total", "Times that a key became ready", queue.adds);
        count(
            "workqueue_retries_total",
            "Times that a key was set to run again later",
            queue.retries,
        );

        let seconds = |name, help, time: Duration| {
            metrics.float_gauge(name, help, &labels).set(time.as_secs_f64())
        };
        let (total, longest) = (queue.run_times.iter().sum(), queue.run_times.iter().max());
        seconds("workqueue_unfinished_work_seconds", "Total age of the running reconciles", total);
        let longest = longest.copied().unwrap_or_default();
        seconds(
            "workqueue_longest_running_processor_seconds",
            "Age of the oldest running reconcile",
            longest,
        );
        let active = metrics.gauge(
            "controller_runtime_active_workers",
            "Workers that are busy",
            &labels[..1],
        );
        active.set(queue.run_times.len() as i64);

        depths.iter().for_each(|(_, gauge)| gauge.set(0));
        for &(priority, depth) in queue.depths.iter().chain(&[(Priority::NORMAL, 0)]) {
            let known = depths.iter().position(|(known, _)| *known == priority);
            let position = known.unwrap_or(depths.len()).min(MAX_PRIORITY_LABELS);
            if position == depths.len() {
                let label = match position {
                    MAX_PRIORITY_LABELS => "exceeded_cardinality_limit".to_owned(),
                    _ => priority.0.to_string(),
                };
                let labels = [labels[0], labels[1], ("priority", &label)];
                depths.push((
                    priority,
                    metrics.gauge("workqueue_depth", "Keys that are ready", &labels),
                ));
            }
            depths[position].1.add(depth as i64);
        }
    }
}
