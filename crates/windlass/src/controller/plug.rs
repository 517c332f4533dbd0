//! Connects sources to a running controller.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::queue::Queue;
use super::source::{Start, Wiring};
use super::{Request, Source};
use crate::cache::{Affinity, InformerHandle, Listener, Subscription};
use crate::clusters::Clusters;
use crate::object::Endpoint;
use crate::slot::Slots;
use crate::{Cache, Client, Result};

/// All that a source needs of its controller, for sources that are connected later too.
#[derive(Clone)]
pub(super) struct Plug<R> {
    pub(super) queue: Queue<R>,
    pub(super) client: Client,
    pub(super) primary: Option<Endpoint>,
    pub(super) clusters: Clusters,
    pub(super) taps: Taps,
}

/// Which requests a source leads to.
#[derive(Clone)]
pub(super) enum Leads {
    /// The key of the object that changed.
    ToItself,
    /// The key of its controller, which is of this kind or else of the primary one.
    ToController(Option<Endpoint>),
    /// Any request, but the same on every replica.
    Anywhere,
    /// Wherever the members of a changing set do. The function checks them against the cache.
    WhereverSet(Arc<CheckSet>),
    /// Requests that perhaps no other replica hears of.
    FromOutside,
}

type CheckSet = dyn Fn(&Cache) -> Result<()> + Send + Sync;

/// A source whose kind, if it has one, is being cached.
pub(super) struct Prepared<R> {
    pub(super) informer: Option<InformerHandle>,
    start: Start<R>,
    optional: bool,
    leads: Leads,
}

/// A listener on an informer. Dropping it lets go of both.
pub(super) struct Tap {
    subscription: Subscription,
    affinity: Option<Affinity>,
    _informer: InformerHandle,
}

/// A controller's taps, for as long as each lives.
#[derive(Clone, Default)]
pub(super) struct Taps(Arc<Mutex<Vec<Weak<Tap>>>>);

impl Leads {
    /// How to tell, from an object alone, the slot of the key that it leads to.
    pub(super) fn affinity(&self, primary: Option<&Endpoint>) -> Option<Affinity> {
        match self {
            Self::ToItself => Some(Affinity::Own),
            Self::ToController(owner) => {
                owner.as_ref().or(primary).cloned().map(Affinity::Controller)
            }
            _ => None,
        }
    }
}

impl<R> Source<R> {
    pub(super) fn prepare(self, cache: &Cache) -> Prepared<R> {
        let Self { view, start, optional, leads, .. } = self;
        let informer = view.map(|view| cache.watch(&view).demanded(optional));
        Prepared { informer, start, optional, leads }
    }
}

impl<R: Request> Plug<R> {
    /// Starts `source`, which triggers for as long as `tasks` and the tap are kept.
    pub(super) fn connect(&self, source: Prepared<R>, tasks: &mut JoinSet<()>) -> Option<Arc<Tap>> {
        let Prepared { informer, start, optional, leads } = source;
        let (listener, informer) = self.start(start, tasks).zip(informer)?;
        if optional {
            let (informer, taps) = (Arc::clone(&informer), self.taps.clone());
            tasks.spawn(async move {
                loop {
                    informer.appeared().await;
                    taps.replay_primary();
                }
            });
        }
        Some(self.taps.open(informer, listener, leads.affinity(self.primary.as_ref())))
    }

    pub(super) fn start(&self, start: Start<R>, tasks: &mut JoinSet<()>) -> Option<Listener> {
        let Self { queue, client, primary, .. } = self;
        start(Wiring { queue, client, primary: primary.as_ref(), tasks, plug: self })
    }
}

impl Tap {
    /// Triggers again for every stored object, as the first list did.
    pub(super) fn replay(&self) {
        self.subscription.replay(|_| true);
    }
}

impl Taps {
    fn open(
        &self,
        informer: InformerHandle,
        listener: Listener,
        affinity: Option<Affinity>,
    ) -> Arc<Tap> {
        // Held throughout, so that no replay falls between subscribing and being listed.
        let mut taps = self.0.lock();
        let subscription = informer.subscribe(listener);
        let tap = Arc::new(Tap { subscription, affinity, _informer: informer });
        taps.retain(|tap| tap.strong_count() > 0);
        taps.push(Arc::downgrade(&tap));
        tap
    }

    /// Reconciles each object again, since it may have been waiting for a kind or a cluster.
    pub(super) fn replay_primary(&self) {
        for tap in self.live().iter().filter(|tap| matches!(tap.affinity, Some(Affinity::Own))) {
            tap.replay();
        }
    }

    /// Triggers again for every stored object that may lead to a key in `slots`.
    pub(super) fn replay_slots(&self, slots: Slots) {
        for tap in self.live() {
            tap.subscription.replay(|record| match &tap.affinity {
                Some(affinity) => affinity.slot_of(record).is_some_and(|slot| slots.contains(slot)),
                None => true,
            });
        }
    }

    fn live(&self) -> Vec<Arc<Tap>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
