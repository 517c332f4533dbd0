//! The order in which a manager starts and stops.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::groups::Groups;
use super::thread::Running;
use super::{Group, Shared};
use crate::health::Readiness;
use crate::{Error, ErrorKind, Result};

/// What each group still gets once an earlier one has used up the grace period.
const LAST_CALL: Duration = Duration::from_millis(500);

/// One run of a manager. Dropping it aborts everything.
pub(super) struct Lifecycle<'a> {
    manager: &'a Shared,
    groups: Groups,
    elector: Option<Running>,
}

impl<'a> Lifecycle<'a> {
    pub(super) fn new(manager: &'a Shared, groups: Groups) -> Self {
        Self { manager, groups, elector: None }
    }

    pub(super) async fn run(mut self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let manager = self.manager;
        let _stopping_if_dropped = manager.stopping.drop_guard_ref();
        let startup = manager.cluster.health().condition("startup");
        let outcome = tokio::select! {
            biased;
            error = lost(manager) => Err(error),
            () = manager.stopping.cancelled() => Ok(()),
            () = shutdown => Ok(()),
            Err(error) = self.operate(startup) => Err(error),
        };
        match &outcome {
            Ok(()) => tracing::info!("shutting down"),
            Err(error) => tracing::error!(%error, "shutting down"),
        }
        outcome.and(self.stop().await)
    }

    async fn operate(&mut self, startup: Readiness) -> Result<Infallible> {
        let Shared { cluster, election, elected, .. } = self.manager;
        let groups = &mut self.groups;
        groups.start(Group::Servers);
        groups.start(Group::Webhooks);

        // This loads the configuration. No retry would mend a missing kubeconfig, so it is fatal.
        let namespace = groups.supervise(cluster.transport().default_namespace()).await??;
        if let Some(election) = election {
            let (metrics, health) = (cluster.metrics(), cluster.health());
            self.elector = Some(election.start(cluster.transport(), namespace, metrics, health)?);
        }
        groups.start(Group::Caches);
        // A kind that cannot be listed is waited for only by the controllers that watch it.
        groups.supervise(cluster.cache().wait_for_first_attempts()).await?;
        startup.set_ready();
        groups.start(Group::EveryReplica);

        if let Some(election) = election {
            groups.supervise(election.win()).await?;
            election.record(cluster.events(), "became leader");
            self.manager.clusters.catch_up();
            groups.supervise(cluster.cache().catch_up()).await?;
        }
        groups.start(Group::Leader);
        elected.cancel();
        tracing::info!("started");
        groups.supervise(pending()).await
    }

    async fn stop(&mut self) -> Result<()> {
        let manager = self.manager;
        let deadline = Instant::now() + manager.grace_period;
        self.groups.close();
        manager.controllers.drop_unstarted();
        // They may hold the manager itself.
        let factories = std::mem::take(&mut *manager.factories.lock());
        drop(factories);
        manager.stopping.cancel();

        // The elector goes on renewing meanwhile.
        let drained = tokio::select! {
            biased;
            error = lost(manager) => Err(error),
            left = self.stop_group(Group::Leader, deadline) => Ok(left),
        };
        self.groups.abort(Group::Leader);
        // Work that was cut off may have writes on their way, so then the Lease is left to expire.
        if let (Some(election), Some(_running)) = (&manager.election, self.elector.take())
            && drained.as_ref().is_ok_and(Vec::is_empty)
            && election.resign().await
        {
            election.record(manager.cluster.events(), "stopped leading");
        }

        let mut left = drained.clone().unwrap_or_default();
        for group in [Group::EveryReplica, Group::Webhooks, Group::Caches, Group::Servers] {
            left.extend(self.stop_group(group, deadline).await);
        }
        if left.is_empty() {
            return drained.map(drop);
        }
        let (grace_period, left) = (manager.grace_period, left.join(", "));
        let problem = format!("aborted after the grace period of {grace_period:?}: {left}");
        tracing::error!("{problem}");
        drained.and(Err(Error::new(ErrorKind::Timeout, problem)))
    }

    /// Returns the names of whatever had to be aborted.
    async fn stop_group(&mut self, group: Group, deadline: Instant) -> Vec<String> {
        _ = timeout_at(deadline.max(Instant::now() + LAST_CALL), self.groups.drain(group)).await;
        self.groups.abort(group)
    }
}

async fn lost(manager: &Shared) -> Error {
    match &manager.election {
        Some(election) => election.lost().await,
        None => pending().await,
    }
}
