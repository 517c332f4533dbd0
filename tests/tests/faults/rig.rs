//! A namespace of the shared control plane, and a cache that reaches it through a proxy.

use k8s_openapi::api::core::v1::ConfigMap;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use widget::Widget;
use windlass::{CacheConfig, CacheOptions, Client, Cluster};
use windlass_test::{ControlPlane, Proxy};

pub(crate) struct Rig {
    pub(crate) plane: &'static ControlPlane,
    pub(crate) namespace: String,
    pub(crate) proxy: Proxy,
    pub(crate) cluster: Cluster,
    /// The cluster's client, in the namespace.
    pub(crate) client: Client,
    /// Somebody else: no cache and no proxy.
    pub(crate) other: Client,
}

impl Rig {
    pub(crate) async fn new() -> Self {
        let plane = plane().await;
        let (namespace, proxy) = (plane.namespace().await, plane.proxy().await);
        let cache = CacheConfig::new().defaults(CacheOptions::new().namespaces([&namespace]));
        let cluster = Cluster::start("rig", proxy.config(), cache).unwrap();
        let client = cluster.client().namespaced(&namespace);
        let other = Client::new(plane.config()).namespaced(&namespace);
        Self { plane, namespace, proxy, cluster, client, other }
    }
}

pub(crate) async fn plane() -> &'static ControlPlane {
    ControlPlane::builder().crd::<Widget>().shared().await
}

/// Whether each watch of the cluster is open.
pub(crate) fn is_watching(cluster: &Cluster) -> bool {
    let down = |line: &str| line.starts_with("windlass_cache_watching") && line.ends_with(" 0");
    !cluster.metrics().render().lines().any(down)
}

pub(crate) fn object<K: DeserializeOwned>(json: Value) -> K {
    serde_json::from_value(json).unwrap()
}

pub(crate) fn map(name: &str) -> ConfigMap {
    object(json!({"metadata": {"name": name}, "data": {"of": name}}))
}
