//! A namespace to work in, and a record of what an operator did.

use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::DynamicObject;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use windlass::prelude::*;
use windlass::{CacheConfig, CacheOptions, Kind, ManagerBuilder};
use windlass_test::{ControlPlane, eventually};

/// A namespace of the shared control plane, and a client that works in it with no cache.
pub(crate) struct Stage {
    pub(crate) plane: &'static ControlPlane,
    pub(crate) namespace: String,
    pub(crate) client: Client,
}

impl Stage {
    pub(crate) async fn new() -> Self {
        let plane = ControlPlane::shared().await;
        let namespace = plane.namespace().await;
        Self { plane, client: Client::new(plane.config()).namespaced(&namespace), namespace }
    }

    pub(crate) fn cache(&self) -> CacheConfig {
        CacheConfig::new().defaults(CacheOptions::new().namespaces([&self.namespace]))
    }

    pub(crate) fn manager(&self) -> ManagerBuilder {
        let builder = Manager::builder("scale").config(self.plane.config()).cache(self.cache());
        builder.status_address("127.0.0.1:0")
    }

    pub(crate) async fn create(&self, name: &str) -> Arc<ConfigMap> {
        self.client.create(&map(name)).await.unwrap()
    }

    /// A kind that no other test uses, and that is not installed.
    pub(crate) fn own_kind(&self) -> Kind {
        Kind::new(&format!("{}.scale.test/v1", self.namespace), "Part")
    }

    pub(crate) async fn install_own_kind(&self) {
        let group = self.own_kind().group().to_owned();
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let definition = object(json!({
            "metadata": {"name": format!("parts.{group}")},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": "Part", "plural": "parts"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        }));
        self.plane.install_definition(definition).await;
    }

    pub(crate) async fn uninstall_own_kind(&self) {
        let name = format!("parts.{}", self.own_kind().group());
        let definition = self.client.get::<CustomResourceDefinition>(&name).await.unwrap();
        self.client.delete(&definition.unwrap()).await.unwrap();
    }

    pub(crate) async fn create_part(&self, name: &str) {
        let part: DynamicObject = object(json!({"metadata": {"name": name}}));
        self.client.dynamic(self.own_kind()).create(&part).await.unwrap();
    }
}

pub(crate) fn object<K: DeserializeOwned>(json: Value) -> K {
    serde_json::from_value(json).unwrap()
}

pub(crate) fn map(name: &str) -> ConfigMap {
    object(json!({"metadata": {"name": name}}))
}

pub(crate) fn run(manager: &Manager) -> AbortOnDropHandle<windlass::Result<()>> {
    let manager = manager.clone();
    AbortOnDropHandle::new(tokio::spawn(async move { manager.run().await }))
}

pub(crate) async fn get(address: &str, path: &str) -> String {
    let server = kube::Config::new(format!("http://{address}").parse().unwrap());
    let request = http::Request::get(path).body(Vec::new()).unwrap();
    kube::Client::try_from(server).unwrap().request_text(request).await.unwrap()
}

pub(crate) async fn status(manager: &Manager) -> Value {
    let page = get(&manager.status_address().unwrap().to_string(), "/status.json").await;
    serde_json::from_str(&page).unwrap()
}

/// Waits until the replicas with these status pages work on all keys, each on about as many.
pub(crate) async fn divide_evenly(statuses: impl AsyncFn() -> Vec<Value>) {
    let share = |status: &Value| status["shard"]["share"].as_f64().unwrap();
    let shares = async || statuses().await.iter().map(share).collect::<Vec<_>>();
    let fair = |shares: &Vec<f64>| {
        shares.iter().sum::<f64>() == 1.0
            && shares.iter().all(|share| *share > 0.8 / shares.len() as f64)
    };
    eventually(shares).satisfies(fair).await;
}

/// One field of each item in a list of the status page.
pub(crate) fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Lines in the order of their arrival. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Seen(Arc<Mutex<Vec<String>>>);

impl Seen {
    pub(crate) fn push(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    pub(crate) fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) fn clear(&self) {
        self.0.lock().unwrap().clear();
    }

    pub(crate) fn mentions(&self, text: &str) -> bool {
        self.all().iter().any(|line| line.contains(text))
    }

    pub(crate) async fn find(&self, wanted: impl Fn(&str) -> bool) -> String {
        let lines = eventually(async || self.all()).satisfies(|all| all.iter().any(|l| wanted(l)));
        lines.await.into_iter().find(|line| wanted(line)).unwrap()
    }

    pub(crate) async fn take_first(&self, wanted: impl Fn(&str) -> bool) -> String {
        self.find(&wanted).await;
        self.0.lock().unwrap().extract_if(.., |line| wanted(line)).next().unwrap()
    }

    /// Waits for this line, and takes it out.
    pub(crate) async fn expect(&self, line: impl AsRef<str>) {
        self.take_first(|other| other == line.as_ref()).await;
    }

    /// A reconciler that notes the name of each key.
    pub(crate) fn names(&self) -> impl Reconciler + use<> {
        let seen = self.clone();
        move |key: Key, _: Context| {
            seen.push(key.name());
            async { Ok(Action::done()) }
        }
    }
}
