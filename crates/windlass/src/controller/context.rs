//! What a reconciler has at hand.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::ledger::Ledger;
use super::{Placement, Trigger};
use crate::{Cache, Client, Cluster, Kind, Metrics, Recorder, Result};

/// The client, and facts about this run. It is cheap to clone.
#[derive(Clone)]
pub struct Context {
    pub(super) controller: Arc<Surroundings>,
    pub(super) client: Client,
    pub(super) trigger: Trigger,
    pub(super) attempt: u32,
    pub(super) id: ReconcileId,
}

/// What all runs of one controller share.
pub(super) struct Surroundings {
    pub(super) name: String,
    pub(super) client: Client,
    pub(super) events: Recorder,
    pub(super) stop: CancellationToken,
    /// The primary kind, if it has no Rust type.
    pub(super) dynamic_primary: Option<Kind>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) placement: Placement,
}

#[derive(Clone, Copy)]
pub(super) struct ReconcileId(pub(super) u64);

impl Context {
    /// The client of the cluster that this request belongs to. Unless the controller runs on every
    /// replica, it writes only while this replica holds the Lease or the shard.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The cache behind [`client`](Self::client).
    pub fn cache(&self) -> &Cache {
        self.client.cache()
    }

    /// A [further cluster](crate::Manager::add_cluster), by name. While its server is known to be
    /// unreachable this fails at once, so that no worker waits for a timeout.
    pub fn cluster(&self, name: &str) -> Result<Cluster> {
        self.controller.placement.clusters.get(name, &self.client)
    }

    /// The cluster that this request and [`client`](Self::client) belong to, if the controller runs
    /// [in each](crate::Manager::add_to_each_cluster). `None` in the manager's own.
    pub fn cluster_name(&self) -> Option<&str> {
        self.controller.placement.cluster.as_deref()
    }

    /// Records Kubernetes events, which `kubectl describe` shows under an object.
    pub fn events(&self) -> &Recorder {
        &self.controller.events
    }

    /// The registry behind `/metrics`, for metrics of your own.
    pub fn metrics(&self) -> &Metrics {
        &self.cache().services().metrics
    }

    /// What led to this run.
    pub fn trigger(&self) -> &Trigger {
        &self.trigger
    }

    /// Which try this is: 1, plus the runs in a row that failed or asked for a plain requeue.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The `reconcile_id` on this run's log lines.
    pub fn reconcile_id(&self) -> impl fmt::Display + use<> {
        self.id
    }

    /// Whether shutdown has begun. Work that is running may finish within the grace period.
    pub fn is_stopping(&self) -> bool {
        self.controller.stop.is_cancelled()
    }

    /// Completes when shutdown begins.
    pub async fn stopping(&self) {
        self.controller.stop.cancelled().await;
    }

    pub(super) fn primary_client(&self) -> Cow<'_, Client> {
        match &self.controller.dynamic_primary {
            Some(kind) => Cow::Owned(self.client.dynamic(kind.clone())),
            None => Cow::Borrowed(&self.client),
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut context = f.debug_struct("Context");
        context.field("controller", &self.controller.name).field("trigger", &self.trigger);
        context.field("attempt", &self.attempt).finish_non_exhaustive()
    }
}

impl fmt::Display for ReconcileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
