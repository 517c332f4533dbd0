//! A kind that comes and goes, and a record of what an operator did.

use std::sync::{Arc, Mutex};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::DynamicObject;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use windlass::prelude::*;
use windlass::{Kind, ManagerBuilder};
use windlass_behaviour::{ANY_PORT, Stage, get, object};
use windlass_test::eventually;

/// A stage for sharded replicas, and a turn to hold meanwhile. They keep the server busy, and on a
/// slow machine too many at once would cost each other their Leases.
pub(crate) async fn sharding_stage() -> (Stage, SemaphorePermit<'static>) {
    static TURNS: Semaphore = Semaphore::const_new(3);
    let turn = TURNS.acquire().await.unwrap();
    (Stage::new().await, turn)
}

/// A manager with a status page.
pub(crate) fn builder(stage: &Stage) -> ManagerBuilder {
    stage.manager().status_address(ANY_PORT)
}

/// A kind that no other test uses, and that is not installed.
pub(crate) fn own_kind(stage: &Stage) -> Kind {
    Kind::new(&format!("{}.scale.test/v1", stage.namespace), "Part")
}

pub(crate) async fn install_own_kind(stage: &Stage) {
    let group = own_kind(stage).group().to_owned();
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
    stage.plane.install_definition(definition).await;
}

pub(crate) async fn uninstall_own_kind(stage: &Stage) {
    let name = format!("parts.{}", own_kind(stage).group());
    let definition = stage.client.get::<CustomResourceDefinition>(&name).await.unwrap();
    stage.client.delete(&definition.unwrap()).await.unwrap();
}

pub(crate) async fn create_part(stage: &Stage, name: &str) {
    let part: DynamicObject = object(json!({"metadata": {"name": name}}));
    stage.client.dynamic(own_kind(stage)).create(&part).await.unwrap();
}

pub(crate) async fn status(manager: &Manager) -> Value {
    let (_, page) = get(manager.status_address(), "/status.json").await;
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
