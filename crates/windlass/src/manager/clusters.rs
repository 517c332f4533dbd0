//! Holding further clusters, and running a controller in each.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde::Serialize;
use tokio::time::sleep;

use super::groups::Task;
use super::{Group, Manager, Shared};
use crate::cache::CacheReport;
use crate::clusters::{Clusters, Member};
use crate::error::invalid;
use crate::events::Sender;
use crate::health::Health;
use crate::names::is_label_value;
use crate::transport::Request;
use crate::{Backoff, CacheConfig, Cluster, Config, Controller, Exponential, Result};

const PROBE_EVERY: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_BACKOFF: Exponential = Exponential::new(Duration::from_millis(250), PROBE_EVERY);

/// Makes the controller of this name, once for each cluster.
pub(super) struct Factory {
    pub(super) name: String,
    make: Box<dyn Fn() -> Controller + Send>,
}

/// A further cluster, for the status page.
#[derive(Serialize)]
pub(super) struct ClusterReport {
    name: String,
    problem: Option<String>,
    caches: Vec<CacheReport>,
}

impl Manager {
    /// Adds a cluster beside the manager's own, with a client and a cache of its own. This connects
    /// to nothing, and may be called at any time.
    ///
    /// Whatever becomes of that cluster, the manager starts and stays ready. Its state shows in the
    /// log, on the status page and in `windlass_cluster_reachable`, and all of its metrics have the
    /// label `cluster`. `name` must be unique, and valid as the value of a label.
    pub fn add_cluster(
        &self,
        name: &str,
        config: impl Into<Config>,
        cache: CacheConfig,
    ) -> Result<()> {
        self.0
            .add_cluster(name, config.into(), cache)
            .map_err(|e| e.context(format!("add cluster {name}")))
    }

    /// Stops the watches and the controllers in a cluster, and frees its cache.
    ///
    /// They stop whether or not the future is awaited. The future gives whether there was such a
    /// cluster, once its running reconciles have ended. The name is then free again.
    pub fn remove_cluster(&self, name: &str) -> impl Future<Output = bool> + Send + use<> {
        let _factories = self.0.factories.lock();
        let mut member = None;
        self.0.clusters.0.send_modify(|members| member = members.remove(name));
        let controllers = self.0.controllers.remove(|probe| probe.cluster() == Some(name));
        let existed = member.is_some();
        if let Some(Member { cluster, removed, .. }) = member {
            tracing::info!(cluster = name, "removing the cluster");
            removed.cancel();
            cluster.metrics().close();
        }
        async move { controllers.await | existed }
    }

    /// The further cluster of this name. While its server is known to be unreachable this fails at
    /// once, so that nobody waits for a timeout.
    pub fn cluster(&self, name: &str) -> Result<Cluster> {
        self.0.clusters.get(name, self.client())
    }

    /// The names of the further clusters, sorted.
    pub fn cluster_names(&self) -> Vec<String> {
        self.0.clusters.0.borrow().keys().map(ToString::to_string).collect()
    }

    /// Runs a controller in each further cluster, present or future. Each has its own queue and
    /// workers, and its [`Context`](crate::Context) has the client and the name of its cluster.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Node;
    /// # use windlass::prelude::*;
    /// # fn example(manager: Manager) -> windlass::Result<()> {
    /// manager.add_to_each_cluster(|| {
    ///     Controller::for_kind::<Node>().reconcile(async |node: Arc<Node>, cx: Context| {
    ///         println!("{} is in {:?}", node.name(), cx.cluster_name());
    ///         Ok(Action::done())
    ///     })
    /// })
    /// # }
    /// ```
    ///
    /// [`remove_controller`](Self::remove_controller) stops it in all of them. `make` runs under a
    /// lock, so it must not add, remove or look up controllers or clusters.
    pub fn add_to_each_cluster(
        &self,
        make: impl Fn() -> Controller + Send + 'static,
    ) -> Result<()> {
        let sample = make();
        sample.check()?;
        let name = sample.name().to_owned();
        let mut factories = self.0.factories.lock();
        let leaving = self.0.controllers.any(|c| c.name() == name && c.cluster().is_some());
        if leaving || factories.iter().any(|other| other.name == name) {
            return Err(super::controllers::name_taken(&name));
        }
        let members = self.0.clusters.0.borrow().clone();
        members.values().try_for_each(|member| sample.check_shard(member.cluster.cache()))?;
        for (cluster_name, member) in &members {
            self.0.add_controller(make(), Some((cluster_name, &member.cluster)))?;
        }
        factories.push(Factory { name, make: Box::new(make) });
        Ok(())
    }
}

impl Shared {
    fn add_cluster(&self, name: &str, config: Config, cache: CacheConfig) -> Result<()> {
        let factories = self.factories.lock();
        if name.is_empty() || !is_label_value(name) {
            return Err(invalid("its name is not valid as a label's value"));
        } else if self.clusters.0.borrow().contains_key(name) {
            return Err(invalid("its name is taken"));
        } else if self.controllers.any(|probe| probe.cluster() == Some(name)) {
            return Err(invalid("a cluster of this name is still being removed"));
        }
        cache.check()?;
        let metrics = self.cluster.metrics().of_cluster(name);
        let cluster = Cluster::assemble(&self.name, config, cache, metrics, Health::default())?;
        // A controller that does not fit is refused before anything has been added.
        let controllers = Vec::from_iter(factories.iter().map(|factory| (factory.make)()));
        let fits =
            controllers.iter().try_for_each(|controller| controller.check_shard(cluster.cache()));
        fits.inspect_err(|_| cluster.metrics().close())?;
        let member = Member { cluster, problem: None, recoveries: 0, removed: Arc::default() };

        self.clusters.0.send_modify(|members| _ = members.insert(name.into(), member.clone()));
        self.spawn(self.cluster_task(name, member.clone())).inspect_err(|_| {
            self.clusters.0.send_modify(|members| _ = members.remove(name));
            member.cluster.metrics().close();
        })?;
        let place = Some((name, &member.cluster));
        controllers.into_iter().try_for_each(|controller| self.add_controller(controller, place))
    }

    fn cluster_task(&self, name: &str, member: Member) -> Task {
        let (cluster, clusters, name) =
            (member.cluster.clone(), self.clusters.clone(), name.to_owned());
        let events = Sender::new(cluster.events().clone(), cluster.transport().clone(), &self.name);
        let events = events.fenced(self.client.fence());
        let removed = member.removed.clone();
        let task = Task::new(format!("cluster {name}"), Group::Caches, async move |stop| {
            let probing = stop.run_until_cancelled(probe(&name, &member, &clusters));
            tokio::join!(cluster.cache().run(stop.clone()), events.run(stop.clone()), probing);
            Ok(())
        });
        task.stopped_early_by(&removed)
    }
}

/// Keeps it known whether the server answers, since a watch takes far longer to notice.
async fn probe(name: &str, member: &Member, clusters: &Clusters) {
    let help = "0 while the API server of a further cluster does not answer";
    let reachable = member.cluster.metrics().gauge("windlass_cluster_reachable", help, &[]);
    // Waiting behind a rate limit says nothing about the server.
    let transport = member.cluster.transport().unlimited();
    let mut failures = 0u32;
    loop {
        let request = Request::new(Method::GET, "/version".to_owned()).timeout(PROBE_TIMEOUT);
        let reply = async { transport.send(request).await?.bytes().await }.await;
        // A server that knows who we are and says no is there.
        let problem = reply.err().filter(|error| !matches!(error.code(), Some(403 | 404 | 429)));
        reachable.set(problem.is_none().into());
        match (failures, &problem) {
            (0, Some(error)) => tracing::warn!(cluster = name, %error, "a cluster is unreachable"),
            (1.., None) => tracing::info!(cluster = name, "reached the cluster again"),
            _ => {}
        }
        failures = if problem.is_some() { failures.saturating_add(1) } else { 0 };
        clusters.0.send_if_modified(|members| {
            let Some(listed) = members.get_mut(name).filter(|m| m.is(member)) else { return false };
            let recovered = listed.problem.is_some() && problem.is_none();
            listed.recoveries += u64::from(recovered);
            listed.problem = problem;
            recovered
        });
        sleep(if failures == 0 { PROBE_EVERY } else { PROBE_BACKOFF.delay(failures) }).await;
    }
}

pub(super) fn report(clusters: &Clusters) -> Vec<ClusterReport> {
    let members = clusters.0.borrow().clone();
    let reports = members.into_iter().map(|(name, member)| ClusterReport {
        name: name.into(),
        problem: member.problem.map(|problem| problem.to_string()),
        caches: member.cluster.cache().report(),
    });
    reports.collect()
}
