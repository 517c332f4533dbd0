//! One kind's watches, shared by everything that reads or listens to it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, Semaphore};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::change::{Delta, Deltas, Origin};
use super::codec::{Home, Retention};
use super::fetch::Fetch;
use super::optional::Demand;
use super::partition::{Partition, State};
use super::scans::{LastScan, Scans};
use super::table::{Table, UserIndex};
use super::{CacheOptions, Form, Intake, Record, Services, Version, View, reflector};
use crate::health::Readiness;
use crate::object::Endpoint;
use crate::{Backoff, Counter, Error, ErrorKind, Exponential, Kind, Query, Result, panic};

/// A list of one namespace may cost the server a pass over the whole kind, so thousands at once
/// would bring it down.
const MAX_LISTINGS: usize = 16;
const DEFAULT_RESYNC: Duration = Duration::from_secs(10 * 60 * 60);
const DISCOVERY_BACKOFF: Exponential =
    Exponential::new(Duration::from_millis(500), Duration::from_secs(5));

pub(crate) struct Informer {
    pub(super) services: Arc<Services>,
    pub(super) intake: Intake,
    pub(super) options: CacheOptions,
    pub(super) demand: Demand,
    /// Held by a partition while it lists.
    pub(super) listings: Semaphore,
    /// `None` if the options say whether to keep objects decoded.
    pub(super) scans: Option<Scans>,
    pub(super) last_scan: Mutex<LastScan>,
    /// Set before the first partition exists. A dynamic kind gets it from discovery.
    pub(super) endpoint: OnceLock<Endpoint>,
    /// Present while the endpoint or the namespaces are still to be found, with the reason.
    pub(super) unopened: Mutex<Option<(Readiness, Option<Error>)>>,
    form: Mutex<Form>,
    /// Sorted by namespace.
    pub(super) partitions: RwLock<Vec<Arc<Partition>>>,
    /// The partition of all namespaces, once a get has found it. It stays, so it needs no lock.
    pub(super) everywhere: OnceLock<Arc<Partition>>,
    pub(super) indexes: RwLock<Vec<Arc<UserIndex>>>,
    /// Held while a change is stored and told, so that listeners get each change once and in order.
    listeners: Mutex<Vec<(u64, Listener)>>,
    subscriptions: AtomicU64,
    /// Wakes those who wait for a partition to sync or fail.
    progress: Notify,
    pub(super) stop: CancellationToken,
    pub(crate) relists: Counter,
    failures: Counter,
}

/// Runs on the task that reads the socket, so it must be quick.
pub(crate) type Listener = Box<dyn FnMut(&Delta) + Send>;

/// Removes its listener when dropped.
pub(crate) struct Subscription {
    informer: Weak<Informer>,
    id: u64,
}

impl Informer {
    pub(super) fn start(view: &View, options: CacheOptions, services: &Arc<Services>) -> Arc<Self> {
        let (metrics, label) = (&services.metrics, view.kind.qualified());
        let labels = [("kind", label.as_str())];
        let retention = match options.keep_decoded {
            Some(true) => Retention::Always,
            _ => Retention::Within(services.budget.clone()),
        };
        let help = "Cached objects that failed to decode when they were read";
        let undecodable = metrics.gauge("windlass_cache_undecodable_objects", help, &labels);
        let informer = Arc::new(Self {
            intake: Intake {
                kind: view.kind.clone(),
                keep_managed_fields: options.keep_managed_fields == Some(true),
                transform: options.transform.clone(),
                home: Some(Home { retention, undecodable }),
            },
            scans: options.keep_decoded.is_none().then(Scans::default),
            last_scan: Mutex::default(),
            options,
            demand: Demand::default(),
            listings: Semaphore::new(MAX_LISTINGS),
            services: services.clone(),
            endpoint: OnceLock::new(),
            unopened: Mutex::new(None),
            form: Mutex::new(Form::Metadata),
            partitions: RwLock::default(),
            everywhere: OnceLock::new(),
            indexes: RwLock::default(),
            listeners: Mutex::default(),
            subscriptions: AtomicU64::new(0),
            progress: Notify::new(),
            stop: CancellationToken::new(),
            relists: metrics.counter(
                "windlass_cache_lists_total",
                "Complete lists received",
                &labels,
            ),
            failures: metrics.counter(
                "windlass_cache_failures_total",
                "Failed lists and watches",
                &labels,
            ),
        });
        informer.require(view.form);
        informer.export_metrics();
        match &view.endpoint {
            Some(endpoint) => informer.open(endpoint.clone()),
            None => {
                *informer.unopened.lock() = Some((informer.readiness(""), None));
                services.spawn(&informer.stop, informer.clone().discover());
            }
        }
        services.spawn(&informer.stop, informer.clone().resync());
        informer
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.intake.kind
    }

    pub(crate) fn endpoint(&self) -> Option<&Endpoint> {
        self.endpoint.get()
    }

    pub(super) fn form(&self) -> Form {
        *self.form.lock()
    }

    /// Makes sure that the watches fetch at least `form`, listing again if they did not.
    pub(super) fn require(&self, mut form: Form) {
        if let Some(transform) = self.intake.transform.as_ref().filter(|_| form > Form::Metadata) {
            form = form.max((transform.form)(self.kind()));
        }
        let mut current = self.form.lock();
        if *current < form {
            *current = form;
            drop(current);
            for partition in self.partitions.read().iter() {
                let state = partition.state.read();
                if state.listing || state.synced.is_some() {
                    partition.request_relist();
                }
            }
        }
    }

    async fn discover(self: Arc<Self>) {
        for failures in 1.. {
            match Endpoint::discover(self.kind(), &self.services.mapper).await {
                Ok(endpoint) => return self.open(endpoint),
                Err(error) => self.cannot_open(error),
            }
            sleep(DISCOVERY_BACKOFF.delay(failures)).await;
        }
    }

    pub(super) fn cannot_open(&self, error: Error) {
        if let Some((readiness, problem)) = &mut *self.unopened.lock() {
            self.record_failure(error, problem, readiness);
        }
        self.announce();
    }

    fn open(self: &Arc<Self>, endpoint: Endpoint) {
        if let Some(changing) = self.options.changing.as_ref().filter(|_| endpoint.namespaced) {
            return self.follow_namespaces(endpoint, changing);
        }
        let scopes = self.options.scopes(endpoint.namespaced);
        // Locked first, or a reader could find the endpoint and take no partitions for no objects.
        let mut open = self.partitions.write();
        self.endpoint.get_or_init(|| endpoint);
        let partitions = scopes.into_iter().map(|scope| {
            let readiness = self.readiness(&scope.namespace);
            let partition = Partition::new(scope, readiness, self.stop.child_token());
            self.services.spawn(&partition.stop, reflector::run(self.clone(), partition.clone()));
            partition
        });
        open.extend(partitions);
        drop(open);
        *self.unopened.lock() = None;
        self.announce();
    }

    pub(super) fn readiness(&self, namespace: &str) -> Readiness {
        let separator = if namespace.is_empty() { "" } else { "-in-" };
        let name = format!("cache-{}{separator}{namespace}", self.kind().qualified());
        self.services.health.condition(name.to_lowercase())
    }

    pub(super) fn fetch<'a>(&'a self, query: &'a Query) -> Fetch<'a> {
        Fetch {
            transport: &self.services.transport,
            endpoint: self.endpoint.get().expect("partitions are opened with an endpoint"),
            query,
            form: self.form(),
            intake: &self.intake,
        }
    }

    /// Tells `listener` of every stored object, and then of every change.
    pub(crate) fn subscribe(self: &Arc<Self>, mut listener: Listener) -> Subscription {
        let mut listeners = self.listeners.lock();
        for delta in self.replay(Origin::FirstList) {
            self.tell(&mut listener, &delta);
        }
        self.enrol(&mut listeners, listener)
    }

    /// Tells `listener` of every change from now on.
    pub(crate) fn listen(self: &Arc<Self>, listener: Listener) -> Subscription {
        self.enrol(&mut self.listeners.lock(), listener)
    }

    fn enrol(
        self: &Arc<Self>,
        listeners: &mut Vec<(u64, Listener)>,
        listener: Listener,
    ) -> Subscription {
        let id = self.subscriptions.fetch_add(1, Relaxed);
        listeners.push((id, listener));
        Subscription { informer: Arc::downgrade(self), id }
    }

    /// Changes a partition's store, and tells the listeners what that came to.
    pub(super) fn apply(&self, partition: &Partition, change: impl FnOnce(&mut State) -> Deltas) {
        let mut listeners = self.listeners.lock();
        let deltas = change(&mut partition.state.write());
        for (_, listener) in listeners.iter_mut() {
            deltas.iter().for_each(|delta| self.tell(listener, delta));
        }
    }

    fn tell(&self, listener: &mut Listener, delta: &Delta) {
        if let Err(error) = panic::contain(|| listener(delta)) {
            let (kind, key) = (self.kind(), &delta.latest().key);
            tracing::error!(%kind, %key, error, "an event handler failed");
        }
    }

    fn replay(&self, origin: Origin) -> Vec<Delta> {
        let mut deltas = Vec::new();
        for partition in self.partitions.read().iter() {
            deltas.extend(partition.state.read().store.all_watched().map(|record| {
                let old = (origin == Origin::Resync).then(|| record.clone());
                Delta { old, new: Some(record.clone()), origin }
            }));
        }
        // Siblings then follow each other, and find what they share in the processor's caches.
        deltas.sort_unstable_by(|a, b| a.latest().key.cmp(&b.latest().key));
        deltas
    }

    async fn resync(self: Arc<Self>) {
        let period = self.options.resync.unwrap_or(DEFAULT_RESYNC);
        while !period.is_zero() {
            sleep(period.saturating_add(period.mul_f64(0.2 * fastrand::f64())) - period / 10).await;
            let mut listeners = self.listeners.lock();
            for delta in self.replay(Origin::Resync) {
                listeners.iter_mut().for_each(|(_, listener)| self.tell(listener, &delta));
            }
        }
    }

    /// Reports every object as deleted, since its kind is no longer served.
    pub(super) fn empty(&self, partition: &Partition) {
        self.services.mapper.forget(self.kind().group());
        self.apply(partition, |state| {
            state.synced = None;
            let start = state.store.start_list();
            match state.store.watermark() {
                Some(_) => state.store.replace(&Table::default(), Version::Number(0), start),
                None => Deltas::new(),
            }
        });
    }

    /// Records that a watch is open, or why it is not.
    pub(super) fn report(&self, partition: &Partition, health: Result<()>) {
        let mut state = partition.state.write();
        (state.watching, state.listing) = (health.is_ok(), false);
        let is_stale = health.is_err() && state.synced.is_some();
        state.recoveries = is_stale.then(|| self.services.recoveries.subscribe());
        match health {
            Ok(()) => {
                partition.readiness.set_ready();
                if state.problem.take().is_some() {
                    let namespace = partition.scope.namespace.as_str();
                    tracing::info!(kind = %self.kind(), namespace, "the watch has recovered");
                    self.services.recoveries.send_replace(());
                }
            }
            Err(error) => self.record_failure(error, &mut state.problem, &partition.readiness),
        }
        drop(state);
        self.announce();
    }

    fn record_failure(&self, mut error: Error, problem: &mut Option<Error>, readiness: &Readiness) {
        if self.tolerates(&error) {
            readiness.set_ready();
            if problem.replace(error).is_none_or(|known| !self.tolerates(&known)) {
                tracing::info!(kind = %self.kind(), "an optional kind is not served; waiting for it");
            }
            return;
        }
        if error.kind() == ErrorKind::UnknownKind {
            error = error.context("is its CRD installed?");
        }
        self.failures.inc();
        readiness.set_unready(&error);
        let class = |error: &Error| (error.kind(), error.code());
        if problem.as_ref().is_none_or(|known| class(known) != class(&error)) {
            tracing::warn!(kind = %self.kind(), %error, "cannot watch; trying again");
        } else {
            tracing::debug!(kind = %self.kind(), %error, "still cannot watch");
        }
        *problem = Some(error);
    }

    pub(super) fn announce(&self) {
        self.progress.notify_waiters();
    }

    /// Also returns if the informer stops.
    pub(super) async fn wait_until(&self, mut holds: impl FnMut() -> bool) {
        loop {
            let progress = self.progress.notified();
            if holds() || self.stop.is_cancelled() {
                return;
            }
            progress.await;
        }
    }

    fn count(&self, which: impl Fn(&State) -> bool) -> usize {
        self.partitions.read().iter().filter(|partition| which(&partition.state.read())).count()
    }

    pub(crate) fn is_synced(&self) -> bool {
        let opened = self.unopened.lock().is_none();
        opened && self.count(|state| state.synced.is_none()) == 0 || self.is_absent()
    }

    pub(super) fn is_starting(&self) -> bool {
        matches!(*self.unopened.lock(), Some((_, None))) || self.count(State::is_starting) > 0
    }

    /// Why some watch is down, if one is.
    pub(crate) fn problem(&self) -> Option<Error> {
        let unopened = self.unopened.lock().as_ref().and_then(|(_, error)| error.clone());
        unopened
            .or_else(|| self.partitions.read().iter().find_map(|p| p.state.read().problem.clone()))
    }

    /// Waits until each namespace has synced or failed.
    pub(crate) async fn tried(&self) {
        self.wait_until(|| !self.is_starting()).await;
    }

    /// Waits until there is something to work with: one failing namespace holds up no other.
    pub(super) async fn usable(&self) {
        self.wait_until(|| self.is_usable()).await;
    }

    /// Whether a watch of less than `form` is still to be replaced.
    pub(super) fn is_growing_to(&self, form: Form) -> bool {
        let lacks = |state: &State| state.synced.is_some_and(|synced| synced < form);
        self.count(|state| lacks(state) && state.problem.is_none()) > 0
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.is_starting() && (self.is_synced() || self.count(|state| state.synced.is_some()) > 0)
    }

    /// Waits until reads include every write that any client has completed by now.
    pub(super) async fn catch_up(&self) {
        let partitions = self.partitions.read().clone();
        let requests: Vec<_> = partitions.iter().map(|p| (p, p.request_relist())).collect();
        self.wait_until(|| {
            requests.iter().all(|(partition, request)| {
                let mut state = partition.state.write();
                let relisted = state.relisted >= *request;
                // If it cannot be listed, then reads go to the server until it can.
                if !relisted && state.problem.is_some() {
                    state.synced = None;
                }
                relisted || state.problem.is_some()
            })
        })
        .await;
    }
}

impl Subscription {
    /// Tells the listener again of the stored objects that are `wanted`, as if it had just begun.
    pub(crate) fn replay(&self, wanted: impl Fn(&Record) -> bool) {
        let Some(informer) = self.informer.upgrade() else { return };
        let mut listeners = informer.listeners.lock();
        let Some((_, listener)) = listeners.iter_mut().find(|(id, _)| *id == self.id) else {
            return;
        };
        let stored = informer.replay(Origin::FirstList);
        stored.iter().filter(|d| wanted(d.latest())).for_each(|d| informer.tell(listener, d));
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Some(informer) = self.informer.upgrade() {
            informer.listeners.lock().retain(|(id, _)| *id != self.id);
        }
    }
}
