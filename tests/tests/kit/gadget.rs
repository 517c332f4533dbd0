//! A custom kind for these tests.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(group = "kit.example.com", version = "v1", kind = "Gadget", namespaced)]
#[kube(status = "GadgetStatus")]
#[kube(scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.replicas"))]
pub(crate) struct GadgetSpec {
    pub(crate) replicas: i32,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub(crate) struct GadgetStatus {
    pub(crate) replicas: Option<i32>,
}
