//! Adding controllers to a manager, and removing them while it runs.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::{BoxFuture, OptionFuture, join_all};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::groups::Task;
use super::sharding::Sharding;
use super::{Group, Manager, Shared};
use crate::controller::{BoundController, ControllerProbe, Placement};
use crate::error::invalid;
use crate::{Cluster, Controller, Error, Result};

/// A manager's controllers, each listed until it was removed and has ended. Clones share the list.
#[derive(Clone, Default)]
pub(super) struct Controllers(Arc<List>);

type List = Mutex<Vec<Arc<Entry>>>;

struct Entry {
    list: Weak<List>,
    probe: ControllerProbe,
    /// Here until its group starts, so that a standby can free it at once.
    unstarted: Mutex<Option<BoundController>>,
    stop: CancellationToken,
    removed: CancellationToken,
    ended: CancellationToken,
}

/// Notes the end of a controller when dropped, however that came about.
struct Ending<'a>(&'a Entry);

impl Manager {
    /// Whether a controller of this name has been added, and has not yet gone.
    pub fn has_controller(&self, name: &str) -> bool {
        self.0.factories.lock().iter().any(|factory| factory.name == name)
            || self.0.controllers.any(|probe| probe.name() == name)
    }

    /// Stops the controller of this name. Its metrics go, and so does each cached kind that nothing
    /// else uses.
    ///
    /// It stops whether or not the future is awaited. The future gives whether there was such a
    /// controller, once the running reconciles have finished or were aborted after the grace
    /// period. The name is then free again.
    pub fn remove_controller(&self, name: &str) -> impl Future<Output = bool> + Send + use<> {
        let mut factories = self.0.factories.lock();
        let had_factory = factories.extract_if(.., |factory| factory.name == name).count() > 0;
        let removing = self.0.controllers.remove(|probe| probe.name() == name);
        async move { removing.await || had_factory }
    }
}

impl Shared {
    /// Runs `controller` in the manager's own cluster, or in the `further` one.
    pub(super) fn add_controller(
        &self,
        controller: Controller,
        further: Option<(&str, &Cluster)>,
    ) -> Result<()> {
        let (cluster_name, cluster) = further.unzip();
        let cluster = cluster.unwrap_or(&self.cluster);
        let mut list = self.controllers.0.lock();
        let id = (controller.name(), cluster_name);
        if list.iter().any(|other| (other.probe.name(), other.probe.cluster()) == id) {
            return Err(name_taken(controller.name()));
        }
        let sharding = self.sharding.clone().filter(|_| controller.is_divisible());
        let leader_only = controller.needs_leadership() && sharding.is_none();
        if leader_only && self.sharding.is_some() {
            let controller = controller.name();
            tracing::info!(controller, "its keys cannot be divided, so only the leader runs it");
        }
        let group = if leader_only { Group::Leader } else { Group::EveryReplica };
        let client = match &sharding {
            Some(sharding) => cluster.client().fenced(sharding.while_member()),
            None => cluster.client().fenced_like(&self.client_for(group)),
        };
        let placement = Placement {
            clusters: self.clusters.clone(),
            cluster: cluster_name.map(Into::into),
            share: sharding.as_ref().map(|sharding| sharding.share.clone()),
            awaited: sharding
                .as_ref()
                .filter(|_| further.is_none())
                .and_then(|s| s.first_controllers.lock().clone()),
        };
        let bound = controller.placed(placement).bind(cluster, client)?;
        let entry = Arc::new(Entry {
            list: Arc::downgrade(&self.controllers.0),
            probe: bound.probe(),
            unstarted: Mutex::new(Some(bound)),
            // No controller starts another reconcile once shutdown has begun, whatever its group.
            stop: self.stopping.child_token(),
            removed: CancellationToken::new(),
            ended: CancellationToken::new(),
        });

        let (running, probe, grace_period) =
            (entry.clone(), entry.probe.clone(), self.grace_period);
        let task = Task::new(format!("controller {}", probe.title()), group, async move |stop| {
            // The shard's own task reports the loss.
            tokio::select! {
                biased;
                Some(_) = OptionFuture::from(sharding.as_deref().map(Sharding::lost)) => {}
                () = running.run(stop, grace_period) => {}
            }
            Ok(())
        });
        self.spawn(task.stopped_early_by(&entry.stop).busy_with(move || {
            probe.report().queue.running_keys.into_iter().map(|running| running.key).collect()
        }))?;
        list.push(entry);
        Ok(())
    }
}

pub(super) fn name_taken(name: &str) -> Error {
    invalid("its name is taken: give it another with `.name(..)`")
        .context(format_args!("add controller {name}"))
}

impl Controllers {
    pub(super) fn probes(&self) -> Vec<ControllerProbe> {
        self.0.lock().iter().map(|entry| entry.probe.clone()).collect()
    }

    pub(super) fn any(&self, which: impl Fn(&ControllerProbe) -> bool) -> bool {
        self.0.lock().iter().any(|entry| which(&entry.probe))
    }

    /// Drops the controllers that never started, which may hold the manager itself.
    pub(super) fn drop_unstarted(&self) {
        let entries = self.0.lock().clone();
        entries.iter().for_each(|entry| entry.end_if_unstarted());
    }

    /// The future gives whether there were any, once they have ended.
    pub(super) fn remove(
        &self,
        which: impl Fn(&ControllerProbe) -> bool,
    ) -> BoxFuture<'static, bool> {
        let leaving: Vec<_> = self.0.lock().iter().filter(|e| which(&e.probe)).cloned().collect();
        let ends = join_all(leaving.iter().map(|entry| {
            tracing::info!(controller = entry.probe.title(), "removing the controller");
            entry.removed.cancel();
            entry.stop.cancel();
            entry.end_if_unstarted();
            entry.ended.clone().cancelled_owned()
        }));
        Box::pin(async { !ends.await.is_empty() })
    }
}

impl Entry {
    async fn run(&self, stop: CancellationToken, grace_period: Duration) {
        let Some(bound) = self.unstarted.lock().take() else { return };
        let _ending = Ending(self);
        let overdue = async {
            self.removed.cancelled().await;
            tokio::time::sleep(grace_period).await;
            let controller = self.probe.title();
            tracing::error!(controller, "a removed controller was aborted after the grace period");
        };
        tokio::select! {
            () = bound.run(stop) => {}
            () = overdue => {}
        }
    }

    fn end_if_unstarted(&self) {
        let unstarted = self.unstarted.lock().take();
        if unstarted.map(drop).is_some() {
            drop(Ending(self));
        }
    }
}

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        let Self(entry) = *self;
        if let Some(list) = entry.list.upgrade().filter(|_| entry.removed.is_cancelled()) {
            entry.probe.retire();
            list.lock().retain(|other| !std::ptr::eq(&**other, entry));
        }
        entry.ended.cancel();
    }
}
