//! Kubernetes events (`events.k8s.io/v1`), which `kubectl describe` shows under an object.

mod event;
mod ledger;
mod sender;

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

pub use self::event::Event;
pub(crate) use self::event::Subject;
pub(crate) use self::sender::Sender;

use self::ledger::Ledger;
use crate::metrics::{Counter, Metrics};
use crate::object::{AsObject, Object};

/// Records events. It never blocks and never fails: they are written in the background.
///
/// Repeats raise the count of one event. Past 25 different events for one object and reason, one a
/// minute gets through and the rest are counted together. What is pending is written on shutdown.
///
/// ```
/// # use k8s_openapi::api::apps::v1::Deployment;
/// # fn scaled(cx: &windlass::Context, deployment: &Deployment, replicas: u32) {
/// cx.events().normal(deployment, "Scaled", format!("now has {replicas} replicas"));
/// # }
/// ```
#[derive(Clone)]
pub struct Recorder(Arc<Shared>);

struct Shared {
    ledger: Mutex<Ledger>,
    recorded: Notify,
    dropped: Counter,
}

impl Recorder {
    pub(crate) fn new(metrics: &Metrics) -> Self {
        let help = "Kubernetes events that were refused, or given up for want of room or time";
        let dropped = metrics.counter("windlass_events_dropped_total", help, &[]);
        Self(Arc::new(Shared { ledger: Mutex::default(), recorded: Notify::new(), dropped }))
    }

    /// Records routine news; see [`Event::normal`].
    pub fn normal<K: Object>(
        &self,
        about: &impl AsObject<K>,
        reason: &str,
        note: impl Into<String>,
    ) {
        self.record(about, Event::normal(reason, note));
    }

    /// Records news of trouble.
    pub fn warning<K: Object>(
        &self,
        about: &impl AsObject<K>,
        reason: &str,
        note: impl Into<String>,
    ) {
        self.record(about, Event::warning(reason, note));
    }

    /// Records an event that has an action, a related object or annotations.
    pub fn record<K: Object>(&self, about: &impl AsObject<K>, event: Event) {
        self.record_about(Subject::of(about.as_object()), event);
    }

    pub(crate) fn record_about(&self, subject: Subject, event: Event) {
        tracing::debug!(about = subject.name, reason = event.reason, "recording an event");
        if self.0.ledger.lock().record(subject, event, Instant::now()) {
            self.0.recorded.notify_one();
        } else {
            self.0.dropped.inc();
        }
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}
