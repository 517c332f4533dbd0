//! Runs controllers inside a test.

use std::fmt;
use std::thread;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use windlass::test_hooks::{Activity, reconcile_once};
use windlass::{CacheConfig, Cluster, Controller, Manager, Outcome, Request};

use crate::error::{Doing, Error, OrFail, Result};
use crate::{MemoryServer, RequestLog, Requests};

/// The field manager and user agent of an operator that the kit sets up.
pub(crate) const NAME: &str = "operator";

/// On tokio's clock. It allows for a write of unknown outcome to be settled, and for retries.
const TIME_LIMIT: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(5);

/// A manager that runs in the background of a test. Dropping it aborts the manager, as a crash would.
///
/// ```no_run
/// # use windlass::{Controller, Manager};
/// # use windlass_test::{ControlPlane, Operator};
/// # async fn example(controller: Controller) -> windlass::Result<()> {
/// let manager = Manager::builder("shop").config(ControlPlane::shared().await.config()).build()?;
/// manager.add(controller)?;
/// let operator = Operator::start(manager);
/// operator.idle().await;
/// # Ok(()) }
/// ```
#[must_use = "the manager stops when this is dropped"]
pub struct Operator {
    manager: Manager,
    running: AbortOnDropHandle<windlass::Result<()>>,
    /// An in-memory server knows which events are on their way. Any other has to be asked.
    server: Option<MemoryServer>,
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").field("manager", &self.manager).finish_non_exhaustive()
    }
}

impl Operator {
    /// Runs `manager`, whichever server it talks to.
    ///
    /// To learn that no event is on its way, [`idle`](Self::idle) then makes it list each kind again.
    /// [`MemoryServer::start`] needs no such requests.
    pub fn start(manager: Manager) -> Self {
        let task = tokio::spawn({
            let manager = manager.clone();
            async move { manager.run().await }
        });
        Self { manager, running: AbortOnDropHandle::new(task), server: None }
    }

    /// The manager, for its client, cache and metrics.
    pub fn manager(&self) -> &Manager {
        &self.manager
    }

    /// Waits until the controllers have seen every change and have nothing left to do.
    ///
    /// It sits out retries, debouncing and lagging watches. It does not wait for a run that was asked
    /// for with `requeue_after`, for events that a rule holds back, or for other runnables.
    ///
    /// # Panics
    ///
    /// With what is unfinished and why, if that takes over 3 minutes of tokio's clock, if reconciles
    /// keep triggering each other, or if the manager has ended.
    pub async fn idle(&self) {
        self.try_idle().await.or_fail();
    }

    pub(crate) async fn try_idle(&self) -> Result<()> {
        let (began, mut heartbeat) = (Instant::now(), heartbeat());
        let mut allowance = None;
        let mut quiet_at = None;
        loop {
            // Before the manager is looked at, since an event passes from one to the other.
            let is_delivering =
                self.server.as_ref().is_some_and(|it| it.interceptor.is_delivering());
            let Activity { mut unfinished, reconciles, objects, .. } = Activity::of(&self.manager);
            unfinished.extend(is_delivering.then(|| "a watch has events to deliver".into()));
            // It is idle once it has been found quiet twice, with a catch-up and no reconcile between.
            if unfinished.is_empty() {
                if quiet_at.replace(reconciles) == Some(reconciles) {
                    return Ok(());
                } else if self.server.is_none() {
                    let _ = timeout(TIME_LIMIT, Activity::catch_up(&self.manager)).await;
                }
            }

            // Far more reconciles than the objects that were there at first can account for.
            allowance =
                allowance.or((reconciles > 0).then(|| reconciles + 200 + 20 * objects as u64));
            if self.running.is_finished() {
                return Err(Error::new("the manager has ended; `Operator::stop` tells why"));
            } else if allowance.is_some_and(|allowance| reconciles > allowance) {
                return Err(self.restless(format!("after {reconciles} reconciles"), &unfinished));
            } else if began.elapsed() > TIME_LIMIT {
                return Err(self.restless(format!("after {TIME_LIMIT:?}"), &unfinished));
            }
            tokio::select! {
                () = sleep(POLL.max(began.elapsed() / 50)) => {}
                Some(()) = heartbeat.recv(), if !unfinished.is_empty() => {}
            }
        }
    }

    fn restless(&self, when: String, unfinished: &[String]) -> Error {
        let mut lines = vec![format!("the operator is not idle {when}")];
        lines.extend_from_slice(unfinished);
        let writes = self.server.iter().flat_map(|server| work(&server.log()).writes());
        lines.extend(writes.last().map(|write| format!("its last write: {write}")));
        Error::new(lines.join("\n  "))
    }

    /// Shuts the manager down gracefully, and returns what its `run` did.
    pub async fn stop(self) -> windlass::Result<()> {
        self.manager.stop();
        self.running.await.doing("run the manager").or_fail()
    }
}

/// Ticks in real time. A paused clock stands still for as long as a hot loop keeps a task busy.
fn heartbeat() -> mpsc::Receiver<()> {
    let (sender, ticks) = mpsc::channel(1);
    thread::spawn(move || {
        while !sender.is_closed() {
            thread::sleep(Duration::from_millis(100));
            let _ = sender.try_send(());
        }
    });
    ticks
}

/// The writes that do an operator's work. Events only tell of it.
pub(crate) fn work_requests() -> Requests {
    Requests::writes().matching(|request| request.target().resource != "events")
}

fn work(log: &RequestLog) -> RequestLog {
    log.filter(work_requests())
}

/// What one reconcile did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reconciled {
    /// What the reconciler returned.
    pub outcome: Outcome,
    /// The [summary](crate::LoggedRequest::summary) of each write that it sent, Events aside. The
    /// server's [log](MemoryServer::log) has their bodies.
    pub writes: Vec<String>,
}

/// Running controllers. These need a tokio runtime, and panic if a controller is set up wrongly.
impl MemoryServer {
    /// Runs `controller` under a manager with default settings.
    #[track_caller]
    pub fn run(&self, controller: Controller) -> Operator {
        let manager = Manager::builder(NAME).config(self.config()).build();
        let manager = manager.and_then(|manager| manager.add(controller).map(|()| manager));
        self.start(manager.doing("set up a manager").or_fail())
    }

    /// Runs a manager that was built with this server's [`config`](Self::config).
    pub fn start(&self, manager: Manager) -> Operator {
        Operator { server: Some(self.clone()), ..Operator::start(manager) }
    }

    /// Fills a new cache for `controller`, and reconciles `request` once, finalizer included.
    /// `request` is a [`Key`](windlass::Key) unless the controller queues something else.
    pub async fn reconcile(&self, controller: Controller, request: impl Request) -> Reconciled {
        let cluster = Cluster::start(NAME, self.config(), CacheConfig::new());
        self.reconcile_in(&cluster.doing("start a cache").or_fail(), controller, request).await
    }

    /// [`reconcile`](Self::reconcile) with a cache of your own, such as one with indexes.
    pub async fn reconcile_in(
        &self,
        cluster: &Cluster,
        controller: Controller,
        request: impl Request,
    ) -> Reconciled {
        let earlier = work(&self.log()).len();
        let Ok(outcome) = timeout(TIME_LIMIT, reconcile_once(controller, cluster, request)).await
        else {
            let refused = self.log().iter().rfind(|request| request.status() >= Some(400)).cloned();
            let hint = refused.map(|it| format!("; is a CRD missing? Last refused: {it:?}"));
            panic!("the reconcile did not end in {TIME_LIMIT:?}{}", hint.unwrap_or_default());
        };
        let writes = work(&self.log()).writes().into_iter().skip(earlier).collect();
        Reconciled { outcome: outcome.doing("reconcile once").or_fail(), writes }
    }
}
