//! Watches that are added to a controller, and removed, while it runs.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::plug::{Leads, Plug};
use super::{Request, Source};
use crate::error::invalid;
use crate::{Cache, Key, Result};

/// A changing set of named watches, for kinds that are known only at run time. Clones share it.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use windlass::prelude::*;
/// use windlass::{Kind, Watches};
///
/// let (watches, source) = Watches::new();
/// let builder = Controller::for_kind::<ConfigMap>().watches(source);
///
/// // Later, perhaps in a reconcile:
/// let issuers = Watch::dynamic(Kind::new("cert-manager.io/v1", "Issuer"));
/// watches.add("issuers", issuers.controller::<ConfigMap>())?;
/// watches.remove("issuers");
/// # windlass::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Watches<R = Key>(Arc<Shared<R>>);

struct Shared<R> {
    /// Each watch is taken out when it is connected, and leaves its name.
    wanted: Mutex<BTreeMap<String, Option<Source<R>>>>,
    changed: Notify,
    /// The controller's cache, once it has one.
    cache: OnceLock<Cache>,
}

impl<R: Request> Watches<R> {
    /// An empty set, and the source to give to the controller that it is for.
    pub fn new() -> (Self, Source<R>) {
        let shared = Arc::new(Shared {
            wanted: Mutex::default(),
            changed: Notify::new(),
            cache: OnceLock::new(),
        });
        let source = Source::task("a changing set of kinds", {
            let shared = shared.clone();
            async move |plug| shared.follow(plug).await
        });
        let checked = shared.clone();
        let leads = Leads::WhereverSet(Arc::new(move |cache| {
            checked.cache.get_or_init(|| cache.clone());
            checked.wanted.lock().values().flatten().try_for_each(|watch| checked.check(watch))
        }));
        (Self(shared), Source { leads, ..source })
    }

    /// Starts `watch`, as soon as the controller runs. Its first list triggers like any other.
    ///
    /// If `name` is in the set, nothing changes and this gives false, so a reconciler may call it on
    /// every pass. A channel, a stream and a kind that follows the shard are refused.
    pub fn add(&self, name: &str, watch: Source<R>) -> Result<bool> {
        if matches!(watch.leads, Leads::FromOutside) {
            return Err(invalid(format!(
                "add the watch {name}: {} is not a watch",
                watch.description
            )));
        }
        let mut wanted = self.0.wanted.lock();
        self.0
            .check(&watch)
            .map_err(|error| error.context(format_args!("add the watch {name}")))?;
        if wanted.contains_key(name) {
            return Ok(false);
        }
        wanted.insert(name.to_owned(), Some(watch));
        self.0.changed.notify_one();
        Ok(true)
    }

    /// Stops a watch, and says whether there was one. Its kind leaves the cache unless something
    /// else uses it.
    pub fn remove(&self, name: &str) -> bool {
        let removed = self.0.wanted.lock().remove(name);
        self.0.changed.notify_one();
        removed.is_some()
    }
}

impl<R: Request> Shared<R> {
    fn check(&self, watch: &Source<R>) -> Result<()> {
        let known = self.cache.get().zip(watch.view.as_ref());
        known.map_or(Ok(()), |(cache, view)| cache.check_shard(&view.kind, None))
    }

    /// Connects in a task of its own, so that a handler may change the set without deadlock.
    async fn follow(&self, plug: Plug<R>) {
        let mut connected = BTreeMap::new();
        loop {
            let mut before = std::mem::take(&mut connected);
            let take = |(name, source): (&String, &mut Option<_>)| (name.clone(), source.take());
            let wanted: Vec<_> = self.wanted.lock().iter_mut().map(take).collect();
            for (name, source) in wanted {
                let new = source.map(|source: Source<R>| {
                    let mut tasks = JoinSet::new();
                    (plug.connect(source.prepare(plug.client.cache()), &mut tasks), tasks)
                });
                let connection = new.or(before.remove(&name));
                connected.extend(connection.map(|connection| (name, connection)));
            }
            drop(before);
            self.changed.notified().await;
        }
    }
}

impl<R> fmt::Debug for Watches<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watches").field(&self.0.wanted.lock().keys()).finish()
    }
}
