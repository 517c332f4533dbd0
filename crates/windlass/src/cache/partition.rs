//! The state of one watch: a kind in one namespace, or in all.

use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Form;
use super::doubt::{Doubts, Read};
use super::shard::Sieve;
use super::store::Store;
use crate::health::Readiness;
use crate::{Error, Query};

pub(super) struct Partition {
    /// The namespace and selectors of the watch.
    pub(super) scope: Query,
    pub(super) state: RwLock<State>,
    /// Counts the requests for a new list.
    pub(super) relists: watch::Sender<u64>,
    pub(super) readiness: Readiness,
    pub(super) stop: CancellationToken,
}

pub(super) struct State {
    pub(super) store: Store,
    pub(super) doubts: Doubts,
    /// Which objects the store is complete for; `None` for all.
    pub(super) sieve: Option<Box<Sieve>>,
    /// The form of the list that filled the store; `None` while the store cannot be trusted.
    pub(super) synced: Option<Form>,
    /// Whether a list is on its way, which may be older than a write that completes now.
    pub(super) listing: bool,
    /// The newest request for a list that has been met.
    pub(super) relisted: u64,
    /// The request that a list must meet for the store to be trusted.
    pub(super) barrier: u64,
    /// Why the watch is down, if it is.
    pub(super) problem: Option<Error>,
    /// While the watch is down, tells whether another has recovered since its last attempt.
    pub(super) recoveries: Option<watch::Receiver<()>>,
    pub(super) watching: bool,
    /// Whether a watch is open this instant. `watching` also holds between one watch and the next.
    pub(super) following: bool,
    /// Whether etcd went back in time, and the server's own cache may not have followed it yet.
    pub(super) rewound: bool,
    /// Without ordered resourceVersions a write cannot be placed among the events, so reads go to
    /// the server until the watch has had time to report it.
    pub(super) bypass_until: Option<Instant>,
}

impl Partition {
    pub(super) fn new(scope: Query, readiness: Readiness, stop: CancellationToken) -> Arc<Self> {
        let state = State {
            store: Store::new(scope.has_selector()),
            doubts: Doubts::default(),
            sieve: None,
            synced: None,
            listing: false,
            relisted: 0,
            barrier: 0,
            problem: None,
            recoveries: None,
            watching: false,
            following: false,
            rewound: false,
            bypass_until: None,
        };
        let (state, relists) = (RwLock::new(state), watch::Sender::new(0));
        Arc::new(Self { scope, state, relists, readiness, stop })
    }

    /// Asks for a list that starts after now, and gives the number that `relisted` will reach.
    pub(super) fn request_relist(&self) -> u64 {
        self.relists.send_modify(|requests| *requests += 1);
        *self.relists.borrow()
    }

    /// Serves no read until a list that starts after now has arrived.
    pub(super) fn distrust(&self) {
        let mut state = self.state.write();
        (state.synced, state.barrier) = (None, self.request_relist());
    }
}

impl State {
    pub(super) fn serves(&self, form: Form) -> bool {
        self.synced >= Some(form)
            && !self.is_left_behind()
            && self.bypass_until.is_none_or(|until| until <= Instant::now())
    }

    /// Whether the store can answer `read` as it is, with no waiting or asking.
    pub(super) fn answers(&self, form: Form, read: Read<'_>) -> bool {
        self.serves(form) && self.doubts.is_empty() && self.holds(read)
    }

    /// Whether readers should wait for the next attempt to fill the store to succeed or fail.
    pub(super) fn is_starting(&self) -> bool {
        self.synced.is_none() && self.problem.is_none() || self.is_left_behind()
    }

    /// After an outage, the kind that is back first triggers reconciles. They must not find the
    /// other kinds as they were before it.
    fn is_left_behind(&self) -> bool {
        self.recoveries.as_ref().is_some_and(|others| others.has_changed().unwrap_or(false))
    }
}
