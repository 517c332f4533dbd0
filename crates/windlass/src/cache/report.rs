//! What the cache says about itself, for metrics and the status page.

use std::sync::Arc;

use serde::Serialize;

use super::Form;
use super::informer::Informer;

/// The state of one kind's watches.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct CacheReport {
    pub(crate) kind: String,
    pub(crate) form: Form,
    /// Empty for all namespaces.
    pub(crate) namespaces: Vec<String>,
    pub(crate) objects: usize,
    pub(crate) bytes: usize,
    pub(crate) unconfirmed_writes: usize,
    pub(crate) synced: bool,
    pub(crate) watching: bool,
    #[serde(skip)]
    pub(crate) following: bool,
    /// Whether the kind is optional, and not served.
    pub(crate) absent: bool,
    pub(crate) problem: Option<String>,
}

impl Informer {
    pub(super) fn describe(&self) -> CacheReport {
        let mut report = CacheReport {
            kind: self.kind().qualified(),
            form: self.form(),
            namespaces: Vec::new(),
            objects: 0,
            bytes: 0,
            unconfirmed_writes: 0,
            synced: self.is_synced(),
            watching: self.endpoint().is_some(),
            following: true,
            absent: self.is_absent(),
            problem: self
                .problem()
                .filter(|error| !self.tolerates(error))
                .map(|error| error.to_string()),
        };
        for partition in self.partitions.read().iter() {
            let (state, namespace) = (partition.state.read(), &partition.scope.namespace);
            report.namespaces.extend((!namespace.is_empty()).then(|| namespace.to_string()));
            report.objects += state.store.table().len();
            report.bytes += state.store.table().bytes();
            report.unconfirmed_writes += state.store.unconfirmed();
            report.watching &= state.watching;
            report.following &= state.following;
        }
        report
    }

    pub(super) fn export_metrics(self: &Arc<Self>) {
        let (metrics, kind) = (&self.services.metrics, self.kind().qualified());
        let gauge = |name, help| metrics.gauge(name, help, &[("kind", &kind)]);
        let objects = gauge("windlass_cache_objects", "Objects in the cache");
        let bytes = gauge("windlass_cache_bytes", "Bytes that the cached objects take as stored");
        let watching = gauge("windlass_cache_watching", "1 if every watch of the kind is open");
        let informer = Arc::downgrade(self);
        metrics.before_scrape(move || {
            let Some(report) = informer.upgrade().map(|informer| informer.describe()) else {
                return false;
            };
            objects.set(report.objects as i64);
            bytes.set(report.bytes as i64);
            watching.set(report.watching.into());
            true
        });
    }
}
