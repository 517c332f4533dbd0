//! What a queue says about itself, for metrics, warnings and the status page.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use super::schedule::{Entry, Place};
use super::{Job, Queue, State, Verdict};
use crate::controller::outcome::Next;
use crate::{Priority, Request};

/// How many keys each list of a report names.
const MAX_LISTED: usize = 100;

/// Counts of keys, and the first few of each sort.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct QueueReport {
    pub(crate) ready: usize,
    pub(crate) running: usize,
    /// Keys whose last reconcile succeeded and that wait for a timer.
    pub(crate) waiting: usize,
    /// Keys whose last reconcile failed, wherever they are now.
    pub(crate) failing: usize,
    pub(crate) running_keys: Vec<KeyReport>,
    pub(crate) waiting_keys: Vec<KeyReport>,
    pub(crate) failing_keys: Vec<KeyReport>,
    /// Whether a mapper has changes still to look at.
    pub(crate) mapping: bool,
    /// How many keys are due, running, debounced or backing off.
    #[serde(skip)]
    pub(crate) unfinished: usize,
}

/// What metrics say of a queue. Unlike a report, it costs the same however many keys there are.
pub(crate) struct Load {
    /// How often a key has become ready, and how often one was set to wait after a run.
    pub(crate) adds: u64,
    pub(crate) retries: u64,
    pub(crate) depths: Vec<(Priority, usize)>,
    /// For how long each running key has been running.
    pub(crate) run_times: Vec<Duration>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct KeyReport {
    pub(crate) key: String,
    pub(crate) trigger: String,
    pub(crate) error: Option<String>,
    pub(crate) failures: u32,
    /// Of the last run, or of the present one so far.
    pub(crate) duration_seconds: f64,
    /// `None` if the key is running, or waits for a trigger.
    pub(crate) next_attempt_seconds: Option<f64>,
}

fn mentions(key: &str, error: Option<&str>, text: &str) -> bool {
    key.contains(text) || error.is_some_and(|error| error.contains(text))
}

impl<R: Request> Queue<R> {
    pub(in crate::controller) fn load(&self) -> Load {
        let (state, now) = (self.0.state.lock(), Instant::now());
        Load {
            adds: state.schedule.adds,
            retries: state.schedule.retries,
            depths: state.schedule.ready.depths().collect(),
            run_times: state.running_since.iter().map(|&since| now - since).collect(),
        }
    }

    /// Counts every key, and lists only those whose name or error contains `filter`.
    pub(in crate::controller) fn report(&self, filter: &str) -> QueueReport {
        let mapping = Arc::strong_count(&self.0.expected.0) > 1;
        let (state, now) = (self.0.state.lock(), Instant::now());
        let mut report = QueueReport { mapping, ..QueueReport::default() };
        let mut name = String::new();
        for (request, entry) in &state.schedule.entries {
            report.unfinished += usize::from(!entry.is_resting());
            let mut list = |keys: &mut Vec<_>| {
                if keys.len() < MAX_LISTED {
                    name.clear();
                    _ = write!(name, "{request:?}");
                    let error = entry.history.as_ref().and_then(|history| history.error.as_deref());
                    let wanted = mentions(&name, error, filter);
                    keys.extend(wanted.then(|| describe(&name, entry, now)));
                }
            };
            let failing =
                entry.history.as_ref().is_some_and(|h| h.failures > 0 && h.error.is_some());
            if failing {
                report.failing += 1;
                list(&mut report.failing_keys);
            }
            match entry.place {
                Place::Ready => report.ready += 1,
                Place::Running { .. } => {
                    report.running += 1;
                    list(&mut report.running_keys);
                }
                Place::Waiting { .. } if !failing => {
                    report.waiting += 1;
                    list(&mut report.waiting_keys);
                }
                Place::Waiting { .. } | Place::Lingering { .. } => {}
            }
        }
        report.failing += state.given_up.len();
        let given_up = state.given_up.iter().map(|(_, key)| key);
        report.failing_keys.extend(
            given_up.filter(|key| mentions(&key.key, key.error.as_deref(), filter)).cloned(),
        );
        drop(state);
        for keys in [&mut report.running_keys, &mut report.waiting_keys, &mut report.failing_keys] {
            keys.sort_by(|a, b| a.key.cmp(&b.key));
        }
        report
    }
}

impl<R: Request> State<R> {
    pub(super) fn remember_if_given_up(&mut self, job: &Job<R>, verdict: &Verdict, now: Instant) {
        self.given_up.retain(|(request, _)| *request != job.request);
        if verdict.next == Next::Never && verdict.error.is_some() {
            self.given_up.truncate(MAX_LISTED - 1);
            let report = KeyReport {
                key: format!("{:?}", job.request),
                trigger: job.trigger.to_string(),
                error: verdict.error.clone(),
                failures: job.attempt,
                duration_seconds: (now - job.started).as_secs_f64(),
                next_attempt_seconds: None,
            };
            self.given_up.push_front((job.request.clone(), report));
        }
    }
}

fn describe(key: &str, entry: &Entry, now: Instant) -> KeyReport {
    let history = entry.history.as_deref();
    let last_run = history.map_or(Duration::ZERO, |history| history.duration);
    let (duration, next_attempt) = match entry.place {
        Place::Ready => (last_run, Some(Duration::ZERO)),
        Place::Waiting { until } => (last_run, Some(until - now)),
        Place::Running { since } => (now - since, None),
        Place::Lingering { .. } => (last_run, None),
    };
    KeyReport {
        key: key.to_owned(),
        trigger: entry.trigger.to_string(),
        error: history.and_then(|history| history.error.clone()),
        failures: history.map_or(0, |history| history.failures),
        duration_seconds: duration.as_secs_f64(),
        next_attempt_seconds: next_attempt.map(|delay| delay.as_secs_f64()),
    }
}
