//! The work that a manager runs.

use std::fmt;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::BoxError;
use crate::webhook::Endpoint;
use crate::{
    Cache, Client, Controller, Crd, Error, ErrorKind, Metrics, Permission, Recorder, Result,
};

/// When a [`Runnable`] starts and stops.
///
/// Groups start in the order below and stop in reverse, except that the caches outlive the
/// webhooks, whose handlers may read them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Group {
    /// Probes, metrics and other servers that must answer for the whole life of the process.
    Servers,
    /// Webhook servers. They precede the caches, whose first list may need a conversion.
    Webhooks,
    /// The caches.
    Caches,
    /// Work that every replica does, once each watched kind has synced or failed to.
    EveryReplica,
    /// Work that only the leader does. It is aborted the moment that the Lease is lost.
    Leader,
}

/// Something for [`Manager::add`](super::Manager::add): a controller, or any long-running task.
///
/// An error or a panic stops the manager, which returns it. Returning `Ok` early stops nothing.
///
/// ```
/// use std::time::Duration;
/// use windlass::{Group, Runnable};
///
/// let sweeper = Runnable::new("sweeper", Group::Leader, async |cx| {
///     while cx.sleep(Duration::from_secs(60)).await {
///         // Look for leaked cloud resources.
///     }
///     Ok(())
/// });
/// ```
pub struct Runnable(pub(super) Work);

pub(super) enum Work {
    Controller(Box<Controller>),
    Webhook(Endpoint),
    Crd(Crd),
    Permission(Box<Permission>),
    Task { name: String, group: Group, run: Run },
}

type Run = Box<dyn FnOnce(RunnableContext) -> BoxFuture<'static, Result<()>> + Send>;

impl Runnable {
    /// A task that `run` performs. The name appears in logs and errors.
    pub fn new<F>(
        name: impl Into<String>,
        group: Group,
        run: impl FnOnce(RunnableContext) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let run: Run = Box::new(|cx| run(cx).map(|outcome| outcome.map_err(unbox)).boxed());
        Self(Work::Task { name: name.into(), group, run })
    }
}

impl From<Controller> for Runnable {
    fn from(controller: Controller) -> Self {
        Self(Work::Controller(Box::new(controller)))
    }
}

impl fmt::Debug for Runnable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runnable").finish_non_exhaustive()
    }
}

/// Keeps the kind and status of an error of our own.
fn unbox(error: BoxError) -> Error {
    match error.downcast::<Error>() {
        Ok(error) => *error,
        Err(error) => Error::new(ErrorKind::Other, "failed").with_source(error),
    }
}

/// What a [`Runnable`] is given.
#[derive(Clone)]
pub struct RunnableContext {
    pub(super) client: Client,
    pub(super) events: Recorder,
    pub(super) stop: CancellationToken,
}

impl RunnableContext {
    /// The client. In [`Group::Leader`] it writes only while this replica holds the Lease.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The cache behind [`client`](Self::client).
    pub fn cache(&self) -> &Cache {
        self.client.cache()
    }

    /// The registry behind `/metrics`, for metrics of your own.
    pub fn metrics(&self) -> &Metrics {
        &self.cache().services().metrics
    }

    /// Records Kubernetes events.
    pub fn events(&self) -> &Recorder {
        &self.events
    }

    /// Whether it is time to finish up and return.
    pub fn is_stopping(&self) -> bool {
        self.stop.is_cancelled()
    }

    /// Completes when it is time to finish up and return.
    pub async fn stopping(&self) {
        self.stop.cancelled().await;
    }

    /// Waits for `duration` and returns true, or returns false as soon as it is time to stop.
    pub async fn sleep(&self, duration: std::time::Duration) -> bool {
        self.stop.run_until_cancelled(tokio::time::sleep(duration)).await.is_some()
    }
}

impl fmt::Debug for RunnableContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunnableContext").finish_non_exhaustive()
    }
}
