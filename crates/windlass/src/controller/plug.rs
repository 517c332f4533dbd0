//! Connects sources to a running controller.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::queue::Queue;
use super::source::{Start, Wiring};
use super::{Request, Source};
use crate::cache::{InformerHandle, Listener, Subscription};
use crate::clusters::Clusters;
use crate::object::Endpoint;
use crate::{Cache, Client};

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
    /// Any request, but the same on every replica.
    Anywhere,
    /// Requests that perhaps no other replica hears of.
    FromOutside,
}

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
    leads: Leads,
    _informer: InformerHandle,
}

/// A controller's taps, for as long as each lives.
#[derive(Clone, Default)]
pub(super) struct Taps(Arc<Mutex<Vec<Weak<Tap>>>>);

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
        Some(self.taps.open(informer, listener, leads))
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
    fn open(&self, informer: InformerHandle, listener: Listener, leads: Leads) -> Arc<Tap> {
        // Held throughout, so that no replay falls between subscribing and being listed.
        let mut taps = self.0.lock();
        let subscription = informer.subscribe(listener);
        let tap = Arc::new(Tap { subscription, leads, _informer: informer });
        taps.retain(|tap| tap.strong_count() > 0);
        taps.push(Arc::downgrade(&tap));
        tap
    }

    /// Reconciles each object again, since it may have been waiting for a kind or a cluster.
    pub(super) fn replay_primary(&self) {
        for tap in self.live().iter().filter(|tap| matches!(tap.leads, Leads::ToItself)) {
            tap.replay();
        }
    }

    fn live(&self) -> Vec<Arc<Tap>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
