//! Watches in other clusters than the controller's own.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::task::JoinSet;

use super::plug::{Leads, Plug, Tap};
use super::source::Start;
use super::{Request, Source};
use crate::clusters::Member;

impl<R: Request> Source<R> {
    /// Watches the kind in the cluster that [`Manager::add_cluster`](crate::Manager::add_cluster)
    /// has given this name, whenever there is one. The controller does not wait for it, and
    /// reconciles its primary kind again when the cluster comes, or comes back.
    ///
    /// ```
    /// # use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
    /// use windlass::prelude::*;
    ///
    /// // Each ConfigMap here stands for the Deployment of the same name over there.
    /// let builder = Controller::for_kind::<ConfigMap>()
    ///     .watches(Watch::<Deployment>::new().itself().in_cluster("edge"));
    /// ```
    ///
    /// A mapper is given the controller's own client. A source that is no watch stays as it is.
    pub fn in_cluster(self, name: &str) -> Self {
        if self.view.is_none() {
            return self;
        }
        let Self { description, view, optional, start, .. } = self;
        let name = name.to_owned();
        Self::task(&format!("{description} in {name}"), async move |plug| {
            // A handler starts once, and then serves each cluster that comes under this name.
            let mut tasks = JoinSet::new();
            let Some(listener) = plug.start(start, &mut tasks) else { return };
            let listener = Arc::new(Mutex::new(listener));
            let watch = move |cluster: &str| {
                let listener = listener.clone();
                let start: Start<R> =
                    Box::new(|_| Some(Box::new(move |delta| listener.lock()(delta))));
                let (description, view, leads) = (String::new(), view.clone(), Leads::Anywhere);
                (cluster == name).then_some(Self { description, view, optional, leads, start })
            };
            follow(&plug, watch).await;
        })
    }

    /// Has `watch` make a watch for each further cluster, present or future, from its name.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Node;
    /// use windlass::prelude::*;
    ///
    /// let nodes = Source::in_each_cluster(|cluster| {
    ///     Watch::<Node>::new().enqueue(move |node| [(cluster.clone(), node.key().clone())])
    /// });
    /// let inventory = Controller::named("inventory").watches(nodes).reconciler(
    ///     async |(cluster, key): (String, Key), cx: Context| {
    ///         let node = cx.cluster(&cluster)?.client().get::<Node>(&key).await?;
    ///         Ok(Action::done())
    ///     },
    /// );
    /// ```
    pub fn in_each_cluster(mut watch: impl FnMut(String) -> Self + Send + 'static) -> Self {
        Self::task("a kind in each cluster", async move |plug| {
            follow(&plug, move |cluster| Some(watch(cluster.to_owned()))).await;
        })
    }
}

struct Connection {
    member: Member,
    tap: Option<Arc<Tap>>,
    _tasks: JoinSet<()>,
}

/// Keeps each cluster's watch connected for as long as the cluster is there.
async fn follow<R: Request>(plug: &Plug<R>, mut watch: impl FnMut(&str) -> Option<Source<R>>) {
    let mut clusters = plug.clusters.0.subscribe();
    let mut connections = BTreeMap::<SmolStr, Connection>::new();
    loop {
        let members = clusters.borrow_and_update().clone();
        connections.retain(|name, old| members.get(name).is_some_and(|new| new.is(&old.member)));
        for (name, member) in members {
            let connection = connections.entry(name).or_insert_with_key(|name| {
                let mut tasks = JoinSet::new();
                let source = watch(name).map(|source| source.prepare(member.cluster.cache()));
                if let Some(informer) = source.as_ref().and_then(|s| s.informer.as_ref()) {
                    let (complete, taps) = (informer.complete(), plug.taps.clone());
                    tasks.spawn(async move {
                        complete.await;
                        taps.replay_primary();
                    });
                }
                let tap = source.and_then(|source| plug.connect(source, &mut tasks));
                Connection { member: member.clone(), tap, _tasks: tasks }
            });
            // What failed during the outage should not sit out its backoff.
            if let Some(tap) = &connection.tap
                && connection.member.recoveries != member.recoveries
            {
                tap.replay();
                plug.taps.replay_primary();
            }
            connection.member = member;
        }
        if clusters.changed().await.is_err() {
            return;
        }
    }
}
