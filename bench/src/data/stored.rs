//! A dataset in a cluster, and what a reader must find there.

use anyhow::{Context, Result};
use bench_common::APP_LABEL;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{Api, Patch, PatchParams};
use serde_json::{Value, json};
use windlass_test::ControlPlane;

use super::{Dataset, Etcd, NAMESPACES};

/// A [`Dataset`] that a control plane serves.
///
/// [`Kind::Custom`](super::Kind::Custom) needs the definition of [`bench_common::Router`].
pub struct Stored {
    dataset: Dataset,
    etcd: Etcd,
    records: Vec<Record>,
    next_to_update: usize,
    newest_version: u64,
}

/// One stored object, in brief.
#[derive(Clone, Debug)]
pub struct Record {
    /// Its name.
    pub name: String,
    /// Its namespace, or nothing for a cluster-scoped kind.
    pub namespace: String,
    /// The value of its `app` label.
    pub app: String,
    /// What [`bench_common::Measured::parts`] gives for it.
    pub parts: u64,
    /// Its resource version.
    pub version: u64,
    revision: u32,
}

impl Record {
    /// What [`bench_common::Measured::fingerprint`] gives for it.
    pub fn fingerprint(&self) -> u64 {
        self.version * self.parts
    }
}

impl Stored {
    /// Stores every object, and waits until the API server serves them.
    pub async fn load(plane: &ControlPlane, dataset: Dataset) -> Result<Self> {
        create_namespaces(plane).await?;
        let etcd = Etcd::connect(plane).await?;
        let mut stored =
            Self { dataset, etcd, records: Vec::new(), next_to_update: 0, newest_version: 0 };
        for _ in 0..stored.dataset.count {
            stored.add_next().await?;
        }
        stored.wait_until_served().await;
        Ok(stored)
    }

    /// The objects that are stored now.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// The sum of their fingerprints.
    pub fn checksum(&self) -> u64 {
        self.records.iter().map(Record::fingerprint).sum()
    }

    /// Makes an everyday change to the object that has gone longest without one.
    pub async fn update_next(&mut self) -> Result<&Record> {
        let index = self.next_to_update.checked_rem(self.records.len()).context("no objects")?;
        self.next_to_update = index + 1;
        self.records[index] = self.put(index, self.records[index].revision + 1).await?;
        Ok(&self.records[index])
    }

    /// Deletes the last of the objects.
    pub async fn delete_last(&mut self) -> Result<()> {
        let gone = self.records.pop().context("no objects")?;
        let folder = self.dataset.kind.folder();
        self.newest_version = self.etcd.delete(folder, &gone.namespace, &gone.name).await?;
        Ok(())
    }

    /// Stores the first object of the dataset that is missing.
    pub async fn add_next(&mut self) -> Result<&Record> {
        let record = self.put(self.records.len(), 0).await?;
        Ok(self.records.push_mut(record))
    }

    /// Waits until the API server has seen every change so far.
    pub async fn wait_until_served(&self) {
        self.etcd.wait_until_served(&self.dataset.kind.path(), self.newest_version).await;
    }

    async fn put(&mut self, index: usize, revision: u32) -> Result<Record> {
        let (kind, object) = (self.dataset.kind, self.dataset.object(index, revision));
        self.newest_version = self.etcd.put(kind.folder(), &object).await?;

        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let parts = match object.pointer(kind.parts_pointer()) {
            Some(Value::Array(items)) => items.len(),
            Some(Value::Object(members)) => members.len(),
            _ => 0,
        };
        Ok(Record {
            name: text(&object["metadata"]["name"]),
            namespace: text(&object["metadata"]["namespace"]),
            app: text(&object["metadata"]["labels"][APP_LABEL]),
            parts: parts as u64,
            version: self.newest_version,
            revision,
        })
    }
}

/// Creates those of [`NAMESPACES`] that are missing.
pub async fn create_namespaces(plane: &ControlPlane) -> Result<()> {
    let api = Api::<Namespace>::all(plane.kube_client());
    for name in NAMESPACES {
        let namespace =
            json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } });
        api.patch(name, &PatchParams::apply("bench"), &Patch::Apply(namespace)).await?;
    }
    Ok(())
}
