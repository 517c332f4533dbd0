//! A custom kind for these tests, with one field of each way to merge.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(group = "kit.example.com", version = "v1", kind = "Gadget", namespaced)]
#[kube(status = "GadgetStatus", selectable = ".spec.color")]
#[kube(scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.replicas"))]
pub(crate) struct GadgetSpec {
    #[serde(default)]
    #[schemars(range(min = 0, max = 100_000))]
    pub(crate) replicas: i32,
    pub(crate) color: Option<String>,
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub(crate) parts: Option<Vec<Part>>,
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub(crate) tags: Option<Vec<String>>,
    pub(crate) steps: Option<Vec<String>>,
    pub(crate) settings: Option<BTreeMap<String, String>>,
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub(crate) extra: Option<Extra>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub(crate) struct Part {
    name: String,
    size: Option<i32>,
    note: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub(crate) struct Extra {}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub(crate) struct GadgetStatus {
    pub(crate) replicas: Option<i32>,
    pub(crate) child: Option<String>,
}
