//! A manager in the test's own process, and ways to look at it.

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::Api;
use kube::api::ObjectMeta;
use tokio::task::JoinHandle;
use windlass::{CacheConfig, CacheOptions, Manager, ManagerBuilder};
pub(crate) use windlass_behaviour::{get, rule, sample, send, token_of};
use windlass_test::ControlPlane;

pub(crate) const ANY_PORT: &str = "127.0.0.1:0";

/// A namespace of the shared control plane.
pub(crate) struct Stage {
    pub(crate) plane: &'static ControlPlane,
    pub(crate) namespace: String,
}

impl Stage {
    pub(crate) async fn new() -> Self {
        let plane = ControlPlane::shared().await;
        Self { plane, namespace: plane.namespace().await }
    }

    /// A manager that sees only this namespace.
    pub(crate) fn manager(&self) -> ManagerBuilder {
        let cache = CacheConfig::new().defaults(CacheOptions::new().namespaces([&self.namespace]));
        Manager::builder("replica").config(self.plane.config()).cache(cache)
    }

    pub(crate) fn api<K>(&self) -> Api<K>
    where
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    {
        Api::namespaced(self.plane.kube_client(), &self.namespace)
    }

    pub(crate) fn config_map(&self, name: &str) -> ConfigMap {
        let (name, namespace) = (Some(name.to_owned()), Some(self.namespace.clone()));
        ConfigMap {
            metadata: ObjectMeta { name, namespace, ..Default::default() },
            ..Default::default()
        }
    }

    pub(crate) async fn create(&self, name: &str) -> ConfigMap {
        self.api().create(&Default::default(), &self.config_map(name)).await.unwrap()
    }
}

pub(crate) fn start(manager: &Manager) -> JoinHandle<windlass::Result<()>> {
    let manager = manager.clone();
    tokio::spawn(async move { manager.run().await })
}

pub(crate) fn may_get_metrics() -> PolicyRule {
    let non_resource_urls = Some(vec!["/metrics".to_owned()]);
    PolicyRule { non_resource_urls, verbs: vec!["get".to_owned()], ..Default::default() }
}
