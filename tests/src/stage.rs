//! A namespace to work in, and a manager in the test's own process.

use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Resource};
use serde_json::json;
use tokio::task::JoinHandle;
use windlass::{CacheConfig, CacheOptions, Client, Manager, ManagerBuilder};
use windlass_test::ControlPlane;

use crate::object;

/// An address for a server under test.
pub const ANY_PORT: &str = "127.0.0.1:0";

/// A namespace of a control plane.
pub struct Stage {
    /// Other tests may use it too.
    pub plane: &'static ControlPlane,
    /// No other test uses it.
    pub namespace: String,
    /// Works in the namespace, with no cache.
    pub client: Client,
}

impl Stage {
    /// A new namespace of the shared control plane.
    pub async fn new() -> Self {
        Self::on(ControlPlane::shared().await).await
    }

    /// A new namespace of `plane`.
    pub async fn on(plane: &'static ControlPlane) -> Self {
        let namespace = plane.namespace().await;
        Self { plane, client: Client::new(plane.config()).namespaced(&namespace), namespace }
    }

    /// A cache that sees only the namespace.
    pub fn cache(&self) -> CacheConfig {
        CacheConfig::new().defaults(CacheOptions::new().namespaces([&self.namespace]))
    }

    /// A manager named `replica`, with that cache.
    pub fn manager(&self) -> ManagerBuilder {
        Manager::builder("replica").config(self.plane.config()).cache(self.cache())
    }

    /// A way into the namespace that does not pass through Windlass.
    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.plane.kube_client(), &self.namespace)
    }

    /// An empty ConfigMap that names the namespace.
    pub fn config_map(&self, name: &str) -> ConfigMap {
        object(json!({"metadata": {"name": name, "namespace": self.namespace}}))
    }

    /// Stores an empty ConfigMap.
    pub async fn create(&self, name: &str) -> ConfigMap {
        Arc::unwrap_or_clone(self.client.create(&self.config_map(name)).await.unwrap())
    }
}

/// Runs `manager` until it stops or the test ends.
pub fn start(manager: &Manager) -> JoinHandle<windlass::Result<()>> {
    let manager = manager.clone();
    tokio::spawn(async move { manager.run().await })
}
