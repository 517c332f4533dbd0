//! Turning changes of a kind into requests.

use std::fmt;
use std::sync::Arc;

use kube::core::DynamicObject;
use tokio::sync::mpsc;

use super::plug::Leads;
use super::queue::Signal;
use super::source::Wiring;
use super::{Enqueue, Predicate, ReconcileError, Request, Source, mapper};
use crate::cache::{Delta, Listener, View};
use crate::object::Endpoint;
use crate::{Change, Client, Key, Kind, Metadata, Object, Origin, Snapshot};

/// A kind to watch. Filter it if you like, then say which requests each change stands for; that
/// gives a [`Source`].
///
/// For an update, every handler sees the old state as well as the new, so a reference that was
/// dropped still wakes what it referred to.
///
/// ```
/// # use k8s_openapi::api::{apps::v1::Deployment, core::v1::Secret};
/// use windlass::prelude::*;
///
/// // Each Deployment that uses a Secret, found through an index called "secret".
/// let users = Watch::<Metadata<Secret>>::new().map(async |secret, client| {
///     let query = Query::in_namespace(secret.key().namespace()).indexed("secret", secret.name());
///     Ok(client.list_keys::<Deployment>(query).await?)
/// });
/// ```
#[must_use]
pub struct Watch<K> {
    pub(super) view: View,
    pub(super) filter: Option<Predicate<K>>,
    optional: bool,
}

impl<K: Object<DynamicType = ()>> Watch<K> {
    /// Watches `K`. With [`Metadata<K>`], only the metadata is fetched and cached.
    pub fn new() -> Self {
        Self::of(View::of::<K>())
    }
}

impl<K: Object<DynamicType = ()>> Default for Watch<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl Watch<DynamicObject> {
    /// Watches a kind that has no Rust type.
    pub fn dynamic(kind: Kind) -> Self {
        Self::of(View::dynamic(kind))
    }
}

impl Watch<Metadata<DynamicObject>> {
    /// Watches the metadata of a kind that has no Rust type.
    pub fn dynamic_metadata(kind: Kind) -> Self {
        Self::of(View { form: crate::cache::Form::Metadata, ..View::dynamic(kind) })
    }
}

impl<K: Object> Watch<K> {
    fn of(view: View) -> Self {
        Self { view, filter: None, optional: false }
    }

    /// Lets the controller run, and the process be ready, while the kind's CRD is not installed.
    ///
    /// The watch starts within seconds of the CRD, and every object of the primary kind is then
    /// reconciled again. Meanwhile requests for the kind fail, which
    /// [`ignore_unknown_kind`](crate::Ignore::ignore_unknown_kind) can tell from other errors. A
    /// controller whose primary kind is optional waits for it.
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// Ignores the changes that `predicate` does not pass. Several filters must all pass.
    pub fn filter(mut self, predicate: Predicate<K>) -> Self {
        self.filter = Some(match self.filter.take() {
            Some(earlier) => earlier.and(predicate),
            None => predicate,
        });
        self
    }

    /// Reconciles the key of the object itself.
    pub fn itself(self) -> Source {
        let source = self.handle(|change, queue| queue.add(change.key().clone()));
        Source { leads: Leads::ToItself, ..source }
    }

    /// Reconciles the object's controller, if that is an `O`.
    pub fn controller<O: Object<DynamicType = ()>>(self) -> Source {
        self.owned_by(Endpoint::of::<O>(), true)
    }

    /// Reconciles each of the object's owners that is an `O`.
    pub fn owners<O: Object<DynamicType = ()>>(self) -> Source {
        self.owned_by(Endpoint::of::<O>(), false)
    }

    /// Reconciles the requests that `requests` finds in the object, with no I/O.
    pub fn enqueue<R: Request, I: IntoIterator<Item = R>>(
        self,
        requests: impl Fn(&Snapshot<K>) -> I + Send + 'static,
    ) -> Source<R> {
        self.handle(move |change, queue| {
            let states = change.delta.states().map(|record| Snapshot::new(record.clone()));
            states.flat_map(|state| requests(&state)).for_each(|request| queue.add(request));
        })
    }

    /// Reconciles the requests that `mapper` looks up for the object.
    ///
    /// A mapper that fails, panics or takes over a minute is tried again, unless its error is
    /// [terminal](ReconcileError::terminal). While it keeps failing for one object, that object's
    /// first state and its latest seven wait. A state that does not decode is left out; watch
    /// [`Metadata<K>`] if the metadata is enough.
    pub fn map<R: Request, Fut>(
        self,
        mapper: impl Fn(Arc<K>, Client) -> Fut + Send + Sync + 'static,
    ) -> Source<R>
    where
        Fut: Future<Output = Result<Vec<R>, ReconcileError>> + Send + 'static,
    {
        self.source(move |wiring| {
            let client = wiring.client.clone();
            let map: mapper::Map<R> = Box::new(move |record| {
                Some(Box::pin(mapper(record.read::<K>().ok()?, client.clone())))
            });
            let (changes, receiver) = mpsc::unbounded_channel();
            wiring.tasks.spawn(mapper::run(map, receiver, wiring.queue.clone()));
            let queue = wiring.queue.clone();
            move |change: Change<K>| _ = changes.send((change.delta, queue.expect_more()))
        })
    }

    /// Queues whatever `handler` decides on, with any priority or delay. It runs on the watch's
    /// task, so keep it quick.
    pub fn handle<R: Request>(
        self,
        mut handler: impl FnMut(&Change<K>, &Enqueue<'_, R>) + Send + 'static,
    ) -> Source<R> {
        self.source(|wiring| {
            let queue = wiring.queue.clone();
            move |change| {
                handler(&change, &Enqueue { queue: &queue, signal: Signal::of(&change.delta) })
            }
        })
    }

    /// `owner` is the controller's primary kind unless given.
    pub(super) fn owned_by(self, owner: Option<Endpoint>, controller_only: bool) -> Source {
        let leads =
            if controller_only { Leads::ToController(owner.clone()) } else { Leads::Anywhere };
        let source = self.source(move |wiring| {
            let (owner, queue) = (owner.or_else(|| wiring.primary.cloned()), wiring.queue.clone());
            move |Change { delta, .. }: Change<K>| {
                let Some(Endpoint { kind, namespaced, .. }) = &owner else { return };
                let key = &delta.latest().key;
                let references = delta.states().flat_map(|record| &record.ties.owners);
                let mut last = None;
                for reference in
                    references.filter(|r| r.is(kind) && (r.controller || !controller_only))
                {
                    // Kubernetes does not let a namespaced object own a cluster-scoped one.
                    let possible = !namespaced || !key.namespace().is_empty();
                    if possible && last.replace(&reference.name) != Some(&reference.name) {
                        let name = &reference.name;
                        let owner =
                            if *namespaced { key.sibling(name) } else { Key::cluster_scoped(name) };
                        queue.add(owner, Signal::of(&delta));
                    }
                }
            }
        });
        Source { leads, ..source }
    }

    fn source<R, H: FnMut(Change<K>) + Send + 'static>(
        self,
        handler: impl FnOnce(Wiring<'_, R>) -> H + Send + 'static,
    ) -> Source<R> {
        let Self { view, filter, optional } = self;
        let start = move |wiring: Wiring<'_, R>| {
            let mut handle = handler(wiring);
            let listener: Listener = Box::new(move |delta: &Delta| {
                if delta.origin == Origin::OutOfScope {
                    return;
                }
                let change = Change::new(delta.clone());
                if filter.as_ref().is_none_or(|filter| filter.passes(&change)) {
                    handle(change);
                }
            });
            Some(listener)
        };
        let (description, leads) = (view.kind.to_string(), Leads::Anywhere);
        Source { description, view: Some(view), optional, leads, start: Box::new(start) }
    }
}

impl<K> fmt::Debug for Watch<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&self.view.kind).finish()
    }
}
