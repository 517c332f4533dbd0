//! The `Widget` kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A number of identical Pods.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(group = "demo.example.com", version = "v1", kind = "Widget", namespaced)]
#[kube(doc = "A number of identical Pods.", status = "WidgetStatus")]
#[kube(scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.replicas"))]
#[kube(printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"))]
#[kube(printcolumn(
    name = "Available",
    type_ = "integer",
    json_path = ".status.availableReplicas"
))]
#[serde(rename_all = "camelCase")]
pub struct WidgetSpec {
    /// How many Pods to keep.
    pub replicas: u32,
    /// The image that new Pods run.
    pub image: Option<String>,
}

/// What the operator last saw of a Widget's Pods.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct WidgetStatus {
    /// Pods that are not being deleted.
    pub replicas: u32,
    /// Those of them that are ready.
    pub available_replicas: u32,
    /// The generation of the spec that this status describes.
    pub observed_generation: Option<i64>,
    /// `Ready` is true while every Pod that the spec asks for is.
    pub conditions: Vec<Condition>,
}
