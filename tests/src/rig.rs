//! A cache and a client under test, with a proxy between them and the server.

use kube::core::DynamicObject;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use windlass::{CacheConfig, Client, Cluster, Controller, Kind, Object};
use windlass_test::{ControlPlane, Proxy, Requests, eventually};

use crate::Stage;

/// A namespace, a cluster that reaches it through a proxy, and a second client that does not.
pub struct Rig {
    /// Other tests use it too.
    pub plane: &'static ControlPlane,
    /// All that the cluster caches.
    pub namespace: String,
    /// Sees each request of the cluster.
    pub proxy: Proxy,
    /// What is under test.
    pub cluster: Cluster,
    /// The cluster's client, in the namespace.
    pub client: Client,
    /// Somebody else: no cache and no proxy.
    pub other: Client,
    controllers: JoinSet<()>,
}

impl Rig {
    /// Returns once the declared kinds are watched, with the proxy's log empty.
    pub async fn on(
        plane: &'static ControlPlane,
        configure: impl FnOnce(CacheConfig) -> CacheConfig,
    ) -> Self {
        let (stage, proxy) = (Stage::on(plane).await, plane.proxy().await);
        let cluster = Cluster::start("rig", proxy.config(), configure(stage.cache())).unwrap();
        let Stage { namespace, client: other, .. } = stage;
        let client = cluster.client().namespaced(&namespace);
        let rig =
            Self { plane, namespace, proxy, cluster, client, other, controllers: JoinSet::new() };
        rig.watching().await;
        rig.proxy.take_log();
        rig
    }

    /// Waits until each watch is open.
    pub async fn watching(&self) {
        eventually(async || is_watching(&self.cluster)).await;
    }

    /// Runs `controller` until the rig is dropped.
    pub fn run(&mut self, controller: Controller) {
        let running = controller.run_until(self.cluster.clone(), std::future::pending::<()>());
        self.controllers.spawn(async { running.await.unwrap() });
    }

    /// The value of the first series whose line starts with `series`.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let page = self.cluster.metrics().render();
        page.lines().find(|line| line.starts_with(series))?.rsplit(' ').next()?.parse().ok()
    }

    /// The requests since the last call, watches aside.
    pub fn requests(&self) -> Vec<String> {
        let log = self
            .proxy
            .take_log()
            .filter(Requests::all().matching(|r| r.parameter("watch").is_none()));
        log.iter()
            .map(|request| request.summary().replace(&format!("{}/", self.namespace), ""))
            .collect()
    }

    /// All that the server holds of an object.
    pub async fn stored<K: Object<DynamicType = ()>>(&self, name: &str) -> Value {
        json!(self.other.dynamic(Kind::of::<K>()).get::<DynamicObject>(name).await.unwrap())
    }
}

/// Whether each watch of the cluster is open.
pub fn is_watching(cluster: &Cluster) -> bool {
    let down = |line: &str| line.starts_with("windlass_cache_watching") && line.ends_with(" 0");
    !cluster.metrics().render().lines().any(down)
}
