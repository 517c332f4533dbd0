//! Local copies of the objects that an operator watches.
//!
//! A [`reflector`] feeds each [`partition`] of an [`informer`] from the server. The [`store`] keeps
//! compact [`record`]s, and lays our own [`writes`] over them until the watch catches up.

mod body;
mod budget;
mod change;
mod changes;
mod codec;
mod config;
mod doubt;
mod fetch;
mod identity;
mod informer;
#[cfg(test)]
mod model;
mod namespaces;
mod optional;
mod partition;
mod reads;
mod record;
mod reflector;
mod report;
mod rewind;
mod route;
mod scans;
mod services;
mod shard;
mod store;
mod table;
#[cfg(test)]
pub(crate) mod testing;
mod ties;
mod writes;

use std::any::TypeId;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use futures::future::join_all;
use parking_lot::{Mutex, RwLock};
use smallvec::SmallVec;
use smol_str::SmolStr;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub(crate) use change::Delta;
pub use change::{Change, Origin, Snapshot};
pub use changes::Changes;
pub(crate) use codec::{Form, Intake, unreadable};
pub use config::{CacheConfig, CacheOptions};
pub(crate) use doubt::Lands;
pub(crate) use fetch::{Fetch, Page};
pub(crate) use identity::{Uid, Version};
pub(crate) use informer::{Informer, Listener, Subscription};
pub use namespaces::NamespaceList;
pub(crate) use reads::unknown_index;
pub(crate) use record::Record;
pub(crate) use report::CacheReport;
pub(crate) use route::{Route, View};
pub(crate) use services::Services;
pub(crate) use shard::Affinity;
pub(crate) use table::Search;
pub(crate) use ties::Ties;
pub(crate) use writes::{Effect, Intent, SentAt};

use self::budget::Budget;
use self::services::Task;
use self::table::UserIndex;
use crate::discovery::Mapper;
use crate::error::invalid;
use crate::health::Health;
use crate::object::Endpoint;
use crate::transport::Transport;
use crate::{Kind, Metrics, Object, Permission, Result, panic};

/// The objects that an operator watches, kept current by one shared watch for each kind.
///
/// Read them through the [`Client`](crate::Client). This handle is for indexes, for following
/// changes, and for asking whether the cache is filled. Clones share the cache.
#[derive(Clone)]
pub struct Cache {
    shared: Arc<Shared>,
    dynamic: Option<Kind>,
}

struct Shared {
    services: Arc<Services>,
    config: CacheConfig,
    /// Lock before `routes`.
    informers: Mutex<BTreeMap<Kind, Entry>>,
    routes: RwLock<HashMap<RouteId, Arc<Route>>>,
    tasks: Mutex<Option<mpsc::UnboundedReceiver<Task>>>,
}

/// A Rust type, and the kind that it stands for if it is dynamic.
type RouteId = (TypeId, Option<Kind>);

struct Entry {
    informer: Arc<Informer>,
    handles: usize,
}

/// Keeps an informer running. When the last one goes, the informer stops and its memory is freed.
pub(crate) struct InformerHandle {
    informer: Arc<Informer>,
    cache: Weak<Shared>,
    demand: Option<Arc<()>>,
    form: Form,
}

impl Cache {
    pub(crate) fn new(
        config: CacheConfig,
        transport: Transport,
        mapper: Mapper,
        metrics: Metrics,
        health: Health,
    ) -> Result<Self> {
        config.check()?;
        let (tasks, receiver) = mpsc::unbounded_channel();
        let (budget, running) =
            (Arc::new(Budget::new(config.decoded_budget)), AtomicBool::new(false));
        let (recoveries, selections, shard) = Default::default();
        let services = Services {
            transport,
            mapper,
            metrics,
            health,
            recoveries,
            budget,
            selections,
            shard,
            tasks,
            running,
        };
        let shared = Shared {
            services: Arc::new(services),
            config,
            informers: Mutex::default(),
            routes: RwLock::default(),
            tasks: Mutex::new(Some(receiver)),
        };
        let cache = Self { shared: Arc::new(shared), dynamic: None };
        cache.shared.config.declared.values().for_each(|(view, _)| cache.watch(view).keep());
        Ok(cache)
    }

    /// A handle whose methods take `DynamicObject` to mean `kind`.
    #[must_use]
    pub fn dynamic(&self, kind: Kind) -> Self {
        Self { shared: self.shared.clone(), dynamic: Some(kind) }
    }

    /// Adds an index for [`Query::indexed`](crate::Query::indexed), and caches `K` if it was not.
    ///
    /// `values` gives everything under which an object is to be found, as owned strings. One that
    /// does not decode is found under nothing. The index is built when it is first used, so it can be added
    /// before or after the start. Fails if `K` has an index of this name.
    ///
    /// Where only [`Metadata`](crate::Metadata) is cached, look up keys or metadata: a list of whole
    /// objects would fetch them all from the server.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Pod;
    /// # use windlass::{Cache, Client, Query};
    /// # async fn example(cache: Cache, client: Client) -> windlass::Result<()> {
    /// cache.index("node", |pod: &Pod| pod.spec.as_ref().and_then(|spec| spec.node_name.clone()))?;
    /// let pods = client.list::<Pod>(Query::all().indexed("node", "worker-1")).await?;
    /// # Ok(()) }
    /// ```
    pub fn index<K: Object, V: IntoIterator<Item: AsRef<str>>>(
        &self,
        name: &str,
        values: impl Fn(&K) -> V + Send + Sync + 'static,
    ) -> Result<()> {
        let informer =
            self.watch_whole::<K>().map_err(|e| e.context(format!("index by {name}")))?;
        let mut indexes = informer.indexes.write();
        if indexes.iter().any(|index| index.name == name) {
            let message = format!("{} already has an index called {name:?}", informer.kind());
            return Err(invalid(message));
        }
        let index = SmolStr::new(name);
        let values = Box::new(move |record: &Arc<Record>| {
            let Ok(object) = record.read::<K>() else { return Vec::new() };
            panic::contain(|| values(&object).into_iter().map(SmolStr::new).collect())
                .inspect_err(
                    |error| tracing::error!(%index, key = %record.key, error, "cannot index"),
                )
                .unwrap_or_default()
        });
        indexes.push(Arc::new(UserIndex { name: name.into(), values }));
        drop(indexes);
        informer.keep();
        Ok(())
    }

    /// A create for each object that is cached now, and then every change, in order.
    ///
    /// `K` is cached for as long as the stream lives.
    pub fn changes<K: Object>(&self) -> Result<Changes<K>> {
        self.watch_whole::<K>().map(Changes::new)
    }

    fn watch_whole<K: Object>(&self) -> Result<InformerHandle> {
        let view = View::new::<K>(self.dynamic.as_ref())?;
        self.check_shard(&view.kind, None).map(|()| self.watch(&view))
    }

    /// Whether every cached kind has been listed in full.
    pub fn is_synced(&self) -> bool {
        self.informers().iter().all(|informer| informer.is_synced())
    }

    /// Waits until [`is_synced`](Self::is_synced). A missing right or CRD keeps it waiting, and is
    /// named in the log and in readiness meanwhile.
    pub async fn wait_for_sync(&self) {
        while let Some(informer) = self.informers().into_iter().find(|i| !i.is_synced()) {
            informer.wait_until(|| informer.is_synced()).await;
        }
    }

    /// Waits until each watch has synced or failed. Reads that a failed one affects go to the server.
    pub(crate) async fn wait_for_first_attempts(&self) {
        for informer in self.informers() {
            informer.tried().await;
        }
    }

    /// Waits until reads include every write that any client has completed by now. It takes a list
    /// of each kind, since a watch cannot prove that it is not behind.
    pub(crate) async fn catch_up(&self) {
        join_all(self.informers().iter().map(|informer| informer.catch_up())).await;
    }

    /// Has the effect of [`catch_up`](Self::catch_up) at once: readers wait for the list instead.
    pub(crate) fn distrust(&self) {
        for informer in self.informers() {
            informer.partitions.read().iter().for_each(|partition| partition.distrust());
        }
    }

    /// Runs the watches until `stop`. A cache runs once; before and after, reads go to the server.
    pub(crate) fn run(&self, stop: CancellationToken) -> impl Future<Output = ()> + Send + use<> {
        let tasks = self.shared.tasks.lock().take();
        self.shared.services.running.store(true, Relaxed);
        let stopped = Stopped(self.clone());
        async move {
            let (Some(mut tasks), _stopped) = (tasks, stopped) else { return };
            let mut running = JoinSet::new();
            loop {
                tokio::select! {
                    Some(task) = tasks.recv() => drop(running.spawn(task)),
                    Some(_) = running.join_next() => {}
                    () = stop.cancelled() => return running.shutdown().await,
                }
            }
        }
    }

    pub(crate) fn report(&self) -> Vec<CacheReport> {
        self.informers().iter().map(|informer| informer.describe()).collect()
    }

    /// Each kind that is cached now, with no right yet.
    pub(crate) fn watched(&self) -> Vec<Permission> {
        let on = |it: &Arc<Informer>| Permission::new(it.kind().clone(), it.endpoint().cloned());
        self.informers().iter().map(on).collect()
    }

    pub(crate) fn config(&self) -> &CacheConfig {
        &self.shared.config
    }

    pub(crate) fn services(&self) -> &Services {
        &self.shared.services
    }

    /// Starts the informer of `view`, or shares the one that runs.
    pub(crate) fn watch(&self, view: &View) -> InformerHandle {
        let Shared { services, config, informers, routes, .. } = &*self.shared;
        let mut informers = informers.lock();
        let entry = informers.entry(view.kind.clone()).or_insert_with(|| {
            let informer = Informer::start(view, config.options_for(&view.kind), services);
            Entry { informer, handles: 0 }
        });
        entry.handles += 1;
        entry.informer.require(view.form);
        routes.write().retain(|_, route| route.endpoint.kind != view.kind);
        let cache = Arc::downgrade(&self.shared);
        InformerHandle { informer: entry.informer.clone(), cache, demand: None, form: view.form }
    }

    /// Looks at the route of `K`, if it has been used before.
    pub(crate) fn known_route<K: Object, T>(
        &self,
        dynamic: Option<&Kind>,
        look: impl FnOnce(&Arc<Route>) -> T,
    ) -> Option<T> {
        self.shared.routes.read().get(&(TypeId::of::<K>(), dynamic.cloned())).map(look)
    }

    pub(crate) async fn route<K: Object>(&self, dynamic: Option<&Kind>) -> Result<Arc<Route>> {
        if let Some(route) = self.known_route::<K, _>(dynamic, Arc::clone) {
            return Ok(route);
        }
        let id = (TypeId::of::<K>(), dynamic.cloned());
        Box::pin(self.add_route(id, View::new::<K>(dynamic)?)).await
    }

    async fn add_route(&self, id: RouteId, view: View) -> Result<Arc<Route>> {
        let View { kind, endpoint, form } = view;
        let endpoint = match endpoint {
            Some(endpoint) => endpoint,
            None => Endpoint::discover(&kind, &self.services().mapper).await?,
        };
        let informers = self.shared.informers.lock();
        let informer = informers.get(&kind).map(|entry| entry.informer.clone());
        // A read never turns a watch of metadata into a watch of whole objects.
        let holds_enough =
            |informer: &Informer| form == Form::Metadata || informer.form() > Form::Metadata;
        let cached =
            self.shared.config.serves_reads(&kind) && informer.as_deref().is_some_and(holds_enough);
        let route = Arc::new(Route::new(endpoint, form, informer, cached));
        self.shared.routes.write().insert(id, route.clone());
        Ok(route)
    }

    /// The route for a read, which may be what starts caching its kind.
    pub(crate) async fn read_route<K: Object>(&self, dynamic: Option<&Kind>) -> Result<Arc<Route>> {
        let route = self.route::<K>(dynamic).await?;
        let (config, kind) = (&self.shared.config, &route.endpoint.kind);
        if route.cached || !config.caches_when_read(kind) {
            return Ok(route);
        }
        let endpoint = Some(route.endpoint.clone());
        self.watch(&View { kind: kind.clone(), endpoint, form: route.form }).keep();
        self.route::<K>(dynamic).await
    }

    /// Drops what discovery said of `kind`, since the server no longer agrees.
    pub(crate) fn forget(&self, kind: &Kind) {
        self.services().mapper.forget(kind.group());
        self.shared.routes.write().retain(|(_, dynamic), _| dynamic.as_ref() != Some(kind));
    }

    fn informers(&self) -> Vec<Arc<Informer>> {
        self.shared.informers.lock().values().map(|entry| entry.informer.clone()).collect()
    }

    /// The informers of `kind`, in any version.
    fn informers_of(&self, kind: &Kind) -> SmallVec<[Arc<Informer>; 1]> {
        let informers = self.shared.informers.lock();
        let versions = informers.range(kind.before_any_version()..);
        let versions = versions.take_while(|(other, _)| other.same_objects(kind));
        versions.map(|(_, entry)| entry.informer.clone()).collect()
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cache").field(&self.shared.informers.lock().keys()).finish()
    }
}

/// Releases the readers who wait for a watch that will now never start.
struct Stopped(Cache);

impl Drop for Stopped {
    fn drop(&mut self) {
        self.0.services().running.store(false, Relaxed);
        self.0.informers().iter().for_each(|informer| informer.announce());
    }
}

impl InformerHandle {
    /// Like [`Informer::subscribe`], but states that lack part of this handle's view are kept back
    /// until the list that completes them.
    pub(crate) fn subscribe(&self, mut listener: Listener) -> Subscription {
        let form = self.form;
        let lacks = move |state: &Arc<Record>| !state.serves(form);
        self.informer.subscribe(Box::new(move |delta| match &delta.old {
            _ if lacks(delta.latest()) => {}
            Some(old) if lacks(old) => {
                listener(&Delta { old: None, new: delta.new.clone(), origin: Origin::FirstList });
            }
            _ => listener(delta),
        }))
    }

    /// Like [`Informer::usable`], but also waits for the lists that this handle's view needs.
    /// Until then a deletion would be kept back, and no list would make up for it.
    pub(crate) fn complete(&self) -> impl Future<Output = ()> + use<> {
        let (informer, form) = (self.informer.clone(), self.form);
        async move {
            informer.wait_until(|| informer.is_usable() && !informer.is_growing_to(form)).await;
        }
    }

    /// Keeps the informer running for as long as the cache does.
    fn keep(mut self) {
        self.cache = Weak::new();
    }
}

impl Deref for InformerHandle {
    type Target = Arc<Informer>;

    fn deref(&self) -> &Arc<Informer> {
        &self.informer
    }
}

impl Drop for InformerHandle {
    fn drop(&mut self) {
        let Some(cache) = self.cache.upgrade() else { return };
        let mut informers = cache.informers.lock();
        let Some(entry) = informers.get_mut(self.kind()) else { return };
        entry.handles -= 1;
        if entry.handles == 0 {
            informers.remove(self.kind());
            cache.routes.write().retain(|_, route| route.endpoint.kind != *self.kind());
            cache.services.metrics.remove("kind", &self.kind().qualified());
            self.stop.cancel();
            self.announce();
        }
    }
}
