//! Showing our own writes to our own reads, whatever becomes of the request.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::doubt::{Doubt, Lands};
use super::informer::Informer;
use super::partition::{Partition, State};
use super::{Cache, Record, Route, Ties, Uid, Version};
use crate::{AsKey, Key};

/// Allows for the request's way to the server, where its timeout starts.
const TRANSIT: Duration = Duration::from_secs(2);
const BYPASS: Duration = Duration::from_secs(30);

/// What a write turned out to do.
#[derive(Clone)]
pub(crate) enum Effect {
    Stored(Arc<Record>),
    Deleted(Uid),
    /// It is over, and the reply does not say what it left.
    Unseen,
    /// It was refused, or never sent.
    None,
}

/// What is known of a write before it is sent.
#[derive(Clone)]
pub(crate) struct Intent {
    pub(crate) lands: Lands,
    /// The labels and owners that the object will have, where those are certain.
    pub(crate) ties: Option<Arc<Ties>>,
}

impl Intent {
    pub(crate) const UNKNOWN: Self = Self { lands: Lands::Anytime, ties: None };
}

/// When a request last went on the wire.
pub(crate) type SentAt = Arc<Mutex<Option<Instant>>>;

/// A write in flight. Dropping it unfinished, after it was sent, leaves the cache in doubt.
pub(crate) struct PendingWrite<'a> {
    cache: &'a Cache,
    route: &'a Route,
    key: Key,
    intent: Intent,
    sent_at: SentAt,
    timeout: Duration,
    visible_before: Option<Uid>,
    watermark_before: Option<Version>,
    finished: bool,
}

impl Cache {
    pub(crate) fn begin_write<'a>(
        &'a self,
        route: &'a Route,
        key: Key,
        intent: Intent,
        sent_at: SentAt,
        timeout: Duration,
    ) -> PendingWrite<'a> {
        let partition =
            route.informer.as_ref().and_then(|informer| informer.partition(key.namespace()));
        let (visible_before, watermark_before) = partition.map_or((None, None), |partition| {
            let store = &partition.state.read().store;
            (store.table().get(key.as_key()).map(|record| record.uid), store.watermark())
        });
        let (cache, finished) = (self, false);
        PendingWrite {
            cache,
            route,
            key,
            intent,
            sent_at,
            timeout,
            visible_before,
            watermark_before,
            finished,
        }
    }
}

impl PendingWrite<'_> {
    pub(crate) fn finish(mut self, effect: &Effect) {
        self.finished = true;
        if let Effect::Stored(record) = effect {
            self.key = record.key.clone(); // The server may have chosen the name.
        }
        if !matches!(effect, Effect::None) {
            self.each_partition(|informer, partition| {
                // Otherwise the list that fills the store is yet to begin, and will have the write.
                let state = partition.state.read();
                let in_use = state.synced.is_some() || state.listing;
                drop(state);
                if in_use {
                    self.show(informer, partition, effect);
                }
            });
        }
    }

    fn show(&self, informer: &Informer, partition: &Partition, effect: &Effect) {
        let key = &self.key;
        let ours = self.route.informer.as_deref().is_some_and(|own| std::ptr::eq(own, informer));
        let ask_server = |lands, ties| {
            let doubt = Doubt { until: Instant::now(), lands, ties };
            partition.state.write().doubts.add(key.clone(), doubt);
        };
        match effect {
            Effect::Stored(record) => {
                let is_new = self.intent.lands.made(record.version);
                if ours && is_new && self.watermark_before.is_some_and(|at| at >= record.version) {
                    return informer.rewind(partition);
                }
                let fits = ours
                    && record.serves(informer.form())
                    && partition.scope.fields.needs_only_key();
                match fits.then(|| informer.intake.adopt(record)) {
                    Some(Ok(record)) => {
                        let (version, selected) =
                            (record.version, record.matches(&partition.scope));
                        partition.state.write().learn(key, version, selected.then_some(record));
                    }
                    _ if partition.state.read().store.has_reached(record.version) => {}
                    _ => ask_server(Lands::Did(record.version), self.intent.ties.clone()),
                }
            }
            Effect::Deleted(uid) => {
                let was_visible = ours && self.visible_before == Some(*uid);
                let mut state = partition.state.write();
                let visible = state.store.table().get(key.as_key()).is_some_and(|r| r.uid == *uid);
                let reported = was_visible && !visible && !partition.scope.has_selector();
                if !reported {
                    state.store.bury(key, *uid);
                }
                drop(state);
                // The watch is behind this object, and may have others of its name to report first.
                if !was_visible && !visible {
                    ask_server(Lands::Anytime, None);
                }
            }
            Effect::Unseen => ask_server(Lands::Anytime, None),
            Effect::None => {}
        }
    }

    /// Every store that holds this key, in any version of its kind.
    fn each_partition(&self, mut visit: impl FnMut(&Informer, &Partition)) {
        for informer in self.cache.informers_of(&self.route.endpoint.kind) {
            let Some(partition) = informer.partition(self.key.namespace()) else { continue };
            if partition.scope.fields.admits_key(self.key.namespace(), self.key.name()) {
                visit(&informer, &partition);
            }
        }
    }
}

impl Drop for PendingWrite<'_> {
    fn drop(&mut self) {
        let sent_at = *self.sent_at.lock();
        let Some(sent_at) = sent_at.filter(|_| !self.finished) else { return };
        self.each_partition(|_, partition| {
            let Intent { mut lands, ties } = self.intent.clone();
            // Nobody should wait for an object that this watch would not show.
            if lands == Lands::AsNewName
                && ties.as_ref().is_some_and(|t| !t.match_labels(&partition.scope))
            {
                lands = Lands::IfAbsent;
            }
            let doubt = Doubt { until: sent_at + self.timeout + TRANSIT, lands, ties };
            partition.state.write().doubts.add(self.key.clone(), doubt);
        });
    }
}

impl State {
    /// Takes in the state of `key` at `version`, ahead of the watch.
    pub(super) fn learn(&mut self, key: &Key, version: Version, record: Option<Arc<Record>>) {
        if version.is_opaque() || self.store.watermark().is_some_and(Version::is_opaque) {
            self.bypass_until = Some(Instant::now() + BYPASS);
        } else if self.synced.is_some() || self.listing {
            self.store.learn(key, version, record);
        }
    }
}
