//! What all informers of one cache share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::future::BoxFuture;
use parking_lot::RwLock;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::budget::Budget;
use super::namespaces::Selections;
use crate::discovery::Mapper;
use crate::health::Health;
use crate::slot::Slots;
use crate::transport::Transport;
use crate::{Kind, Metrics};

pub(crate) struct Services {
    pub(crate) transport: Transport,
    pub(crate) mapper: Mapper,
    pub(crate) metrics: Metrics,
    pub(crate) health: Health,
    /// Signals each time that a watch which was down gets its list, or is open again.
    pub(crate) recoveries: watch::Sender<()>,
    pub(super) budget: Arc<Budget>,
    pub(super) selections: Selections,
    /// The slots that this replica holds; `None` unless it is sharded.
    pub(super) shard: RwLock<Option<Slots>>,
    pub(super) tasks: mpsc::UnboundedSender<Task>,
    pub(super) running: AtomicBool,
}

pub(super) type Task = BoxFuture<'static, ()>;

impl Services {
    /// Runs `task` until `stop`, as part of [`Cache::run`](super::Cache::run) and not before.
    pub(super) fn spawn(
        &self,
        stop: &CancellationToken,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        let task = stop.clone().run_until_cancelled_owned(task);
        _ = self.tasks.send(Box::pin(async move { _ = task.await }));
    }

    pub(super) fn is_running(&self) -> bool {
        self.running.load(Relaxed)
    }

    pub(crate) fn count_live_read(&self, kind: &Kind, verb: &str) {
        let labels = [("kind", &*kind.qualified()), ("verb", verb)];
        self.metrics
            .counter("windlass_live_reads_total", "Reads that went to the server", &labels)
            .inc();
    }
}
