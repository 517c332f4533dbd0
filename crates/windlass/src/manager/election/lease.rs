//! A Lease as the server holds it, and the edits that Go's elector makes to one.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::manager::leases::{micro_time, whole_seconds};

/// A `coordination.k8s.io/v1` Lease. Fields that are not named here survive a write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lease {
    #[serde(default)]
    pub(super) metadata: Metadata,
    #[serde(default)]
    pub(super) spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) resource_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) namespace: Option<String>,
    /// Without it, an update would bring a deleted Lease back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) uid: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) labels: BTreeMap<String, String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    holder_identity: String,
    lease_duration_seconds: Option<i32>,
    acquire_time: Option<String>,
    pub(super) renew_time: Option<String>,
    pub(super) lease_transitions: i32,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Lease {
    pub(crate) fn holder(&self) -> Option<&str> {
        Some(self.spec.holder_identity.as_str()).filter(|holder| !holder.is_empty())
    }

    /// How long the holder asks others to wait after each renewal.
    pub(crate) fn duration(&self) -> Option<Duration> {
        let seconds = u64::try_from(self.spec.lease_duration_seconds?).ok()?;
        Some(Duration::from_secs(seconds))
    }

    /// Whether this came from the server, so that writing it is an update.
    pub(crate) fn exists(&self) -> bool {
        !self.metadata.resource_version.is_empty()
    }

    /// Orders versions of one Lease: they are decimal numbers of any length.
    pub(crate) fn version(&self) -> (usize, String) {
        (self.metadata.resource_version.len(), self.metadata.resource_version.clone())
    }

    /// This Lease acquired, or renewed, by `identity`.
    pub(crate) fn claimed(mut self, identity: &str, duration: Duration, at: Timestamp) -> Self {
        if self.holder() != Some(identity) {
            self.spec.holder_identity = identity.to_owned();
            self.spec.acquire_time = Some(micro_time(at));
            self.spec.lease_transitions =
                self.spec.lease_transitions.saturating_add(self.exists().into());
        }
        self.spec.lease_duration_seconds = Some(whole_seconds(duration));
        self.spec.renew_time = Some(micro_time(at));
        self
    }

    /// This Lease given up, so that anyone may take it at once.
    pub(crate) fn released(mut self, at: Timestamp) -> Self {
        self.spec.holder_identity.clear();
        self.spec.lease_duration_seconds = Some(1);
        self.spec.acquire_time = Some(micro_time(at));
        self.spec.renew_time = Some(micro_time(at));
        self
    }
}
