//! Sets of namespaces that change, and the informers that follow them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::partition::Partition;
use super::{Cache, CacheConfig, CacheOptions, Delta, Informer, Origin, Services, View, reflector};
use crate::error::invalid;
use crate::names::is_label;
use crate::object::Endpoint;
use crate::{Error, ErrorKind, LabelSelector, Metadata, Metrics, Query, Result};

/// The last deletions in a namespace come by other watches, and may trail its own.
const DELETED_STAYS_FOR: Duration = Duration::from_secs(30);

/// A list of namespaces that can change while they are watched. Clones share it.
///
/// ```
/// use windlass::{CacheConfig, CacheOptions, NamespaceList};
///
/// let tenants = NamespaceList::new(["shop"])?;
/// let cache = CacheConfig::new().defaults(CacheOptions::new().namespaces_in(&tenants));
///
/// tenants.set(["shop", "billing"])?; // At any time.
/// # windlass::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct NamespaceList(watch::Sender<Roster>);

/// How the namespaces of a kind are chosen, if they can change.
#[derive(Clone, Debug)]
pub(super) enum Changing {
    Listed(NamespaceList),
    Matching(LabelSelector),
}

/// The namespaces to watch, or why they are not known. `None` until the first attempt to find out.
type Roster = Option<Result<BTreeSet<SmolStr>>>;

/// One watch of Namespaces for each selector, shared by all kinds.
#[derive(Default)]
pub(super) struct Selections(Mutex<Vec<(LabelSelector, watch::Receiver<Roster>)>>);

impl NamespaceList {
    /// Starts with `namespaces`. While the list is empty, nothing is watched.
    pub fn new(namespaces: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let list = Self(watch::Sender::new(None));
        list.set(namespaces).map(|()| list)
    }

    /// Replaces the list. Namespaces that stay on it are not disturbed. If one name is not valid,
    /// nothing changes.
    pub fn set(&self, namespaces: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
        let names: BTreeSet<_> = namespaces.into_iter().map(SmolStr::new).collect();
        if let Some(name) = names.iter().find(|name| !is_label(name)) {
            let cause = format!("{name:?} cannot name a namespace");
            return Err(invalid(cause));
        }
        self.0.send_replace(Some(Ok(names)));
        Ok(())
    }
}

impl Changing {
    fn subscribe(&self, services: &Arc<Services>) -> watch::Receiver<Roster> {
        let selector = match self {
            Self::Listed(list) => return list.0.subscribe(),
            Self::Matching(selector) => selector,
        };
        let mut selections = services.selections.0.lock();
        if let Some((_, roster)) = selections.iter().find(|(other, _)| other == selector) {
            return roster.clone();
        }
        let (sender, roster) = watch::channel(None);
        services.spawn(&CancellationToken::new(), select(services, selector.clone(), sender));
        selections.push((selector.clone(), roster.clone()));
        roster
    }
}

/// Keeps `roster` equal to the namespaces that match. It has a cache of its own, so that it neither
/// narrows nor depends on what the user sees of Namespaces.
fn select(
    Services { transport, mapper, health, .. }: &Services,
    selector: LabelSelector,
    roster: watch::Sender<Roster>,
) -> impl Future<Output = ()> + use<> {
    let config = CacheConfig::new().defaults(CacheOptions::new().labels(selector));
    let cache =
        Cache::new(config, transport.clone(), mapper.clone(), Metrics::default(), health.clone())
            .expect("a selector that has been parsed is the only setting");
    async move {
        let informer = cache.watch(&View::of::<Metadata<Namespace>>());
        tokio::join!(cache.run(CancellationToken::new()), publish(&informer, roster));
    }
}

async fn publish(namespaces: &Arc<Informer>, roster: watch::Sender<Roster>) {
    namespaces.tried().await;
    if let Some(problem) = namespaces.problem().filter(|_| !namespaces.is_synced()) {
        roster.send_replace(Some(Err(problem.context("find the namespaces to watch"))));
        namespaces.usable().await;
    }
    let (sender, mut changes) = mpsc::unbounded_channel();
    let _subscription = namespaces.subscribe(Box::new(move |delta| _ = sender.send(delta.clone())));

    // Each namespace, and when it is to leave.
    let mut chosen = BTreeMap::<SmolStr, Option<Instant>>::new();
    let mut received = None::<Delta>;
    loop {
        let waiting = std::iter::from_fn(|| changes.try_recv().ok());
        for delta in received.take().into_iter().chain(waiting) {
            let namespace = delta.latest();
            let stay = if namespace.deleting { DELETED_STAYS_FOR } else { Duration::ZERO };
            let leaves = delta.new.is_none().then(|| Instant::now() + stay);
            chosen.insert(namespace.key.name().into(), leaves);
        }
        chosen.retain(|_, leaves| leaves.is_none_or(|at| at > Instant::now()));
        roster.send_replace(Some(Ok(chosen.keys().cloned().collect())));

        let next = chosen.values().flatten().min().copied();
        tokio::select! {
            delta = changes.recv() => received = delta,
            () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
        }
    }
}

impl Informer {
    /// Whether namespaces may join and leave this informer.
    pub(crate) fn has_changing_namespaces(&self) -> bool {
        self.options.changing.is_some()
    }

    /// Keeps a partition open for each namespace that `changing` chooses.
    pub(super) fn follow_namespaces(self: &Arc<Self>, endpoint: Endpoint, changing: &Changing) {
        *self.unopened.lock() = Some((self.readiness(""), None));
        self.endpoint.get_or_init(|| endpoint);
        let (informer, mut roster) = (self.clone(), changing.subscribe(&self.services));
        self.services.spawn(&self.stop, async move {
            let mut reflectors = BTreeMap::new();
            loop {
                let wanted = roster.borrow_and_update().clone();
                match wanted {
                    Some(Ok(wanted)) => informer.match_roster(&wanted, &mut reflectors).await,
                    Some(Err(error)) => informer.cannot_open(error),
                    None => {}
                }
                if roster.changed().await.is_err() {
                    return;
                }
            }
        });
    }

    /// Waits until it is known which namespaces a list across all of them covers.
    pub(super) async fn know_namespaces(&self) -> Result<()> {
        let pending = || matches!(*self.unopened.lock(), Some((_, None)));
        self.wait_until(|| !pending() || !self.services.is_running()).await;
        let not_running = || Error::new(ErrorKind::Other, "its namespaces are not known yet");
        match &*self.unopened.lock() {
            None => Ok(()),
            Some((_, problem)) => Err(problem
                .clone()
                .unwrap_or_else(not_running)
                .context(format_args!("list {}", self.kind()))),
        }
    }

    async fn match_roster(
        self: &Arc<Self>,
        wanted: &BTreeSet<SmolStr>,
        reflectors: &mut BTreeMap<SmolStr, AbortOnDropHandle<()>>,
    ) {
        let leaving: Vec<_> = reflectors.extract_if(.., |name, _| !wanted.contains(name)).collect();
        for (namespace, reflector) in leaving {
            reflector.abort();
            _ = reflector.await;
            self.close_partition(&namespace);
        }
        for namespace in wanted {
            reflectors.entry(namespace.clone()).or_insert_with(|| {
                let reflector = reflector::run(self.clone(), self.open_partition(namespace));
                AbortOnDropHandle::new(tokio::spawn(reflector))
            });
        }
        *self.unopened.lock() = None;
        self.announce();
    }

    fn open_partition(&self, namespace: &str) -> Arc<Partition> {
        tracing::debug!(kind = %self.kind(), namespace, "a namespace has joined the cache");
        let scope = self.options.scope(Query::in_namespace(namespace), &None);
        let partition = Partition::new(scope, self.readiness(namespace), self.stop.child_token());
        let mut partitions = self.partitions.write();
        let position = partitions.partition_point(|other| *other.scope.namespace < *namespace);
        partitions.insert(position, partition.clone());
        partition
    }

    /// The store is left as it is, since a reader may be about to look at it.
    fn close_partition(&self, namespace: &str) {
        tracing::debug!(kind = %self.kind(), namespace, "a namespace has left the cache");
        let Some(partition) = self.partition(namespace) else { return };
        self.partitions.write().retain(|other| !Arc::ptr_eq(other, &partition));
        self.apply(&partition, |state| {
            state.problem =
                Some(Error::new(ErrorKind::Other, "the namespace is no longer watched"));
            state.recoveries = None; // No attempt follows that a reader could wait for.
            let forgotten = state.store.all_watched().cloned();
            forgotten
                .map(|old| Delta { old: Some(old), new: None, origin: Origin::OutOfScope })
                .collect()
        });
    }
}
