//! A manager in the test's own process, and ways to look at it.

use std::net::SocketAddr;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::Api;
use kube::api::ObjectMeta;
use tokio::task::JoinHandle;
use windlass::{CacheConfig, CacheOptions, Manager, ManagerBuilder};
use windlass_test::{ControlPlane, User};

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

pub(crate) fn rule(group: &str, resource: &str, verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.to_owned()]),
        resources: Some(vec![resource.to_owned()]),
        verbs: verbs.iter().map(|verb| verb.to_string()).collect(),
        ..Default::default()
    }
}

pub(crate) fn may_get_metrics() -> PolicyRule {
    let non_resource_urls = Some(vec!["/metrics".to_owned()]);
    PolicyRule { non_resource_urls, verbs: vec!["get".to_owned()], ..Default::default() }
}

pub(crate) async fn token_of(account: &User) -> String {
    let mut view = account.kubectl();
    view.args(["config", "view", "--raw", "--output=jsonpath={.users[0].user.token}"]);
    String::from_utf8(view.output().await.unwrap().stdout).unwrap()
}

/// The status and body of a plain GET.
pub(crate) async fn get(address: impl Into<Option<SocketAddr>>, path: &str) -> (u16, String) {
    let server = format!("http://{}", address.into().expect("the port is open"));
    send(kube::Config::new(server.parse().unwrap()), http::Request::get(path)).await.unwrap()
}

pub(crate) async fn send(
    server: kube::Config,
    request: http::request::Builder,
) -> anyhow::Result<(u16, String)> {
    let reply = kube::Client::try_from(server)?.send(request.body(Vec::new().into())?).await?;
    let status = reply.status().as_u16();
    Ok((status, String::from_utf8(reply.into_body().collect_bytes().await?.to_vec())?))
}

/// The value of one series, given as it is written on the page.
pub(crate) fn sample(page: &str, series: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}
