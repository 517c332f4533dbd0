//! The `Website` kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One page, served by nginx.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "demo.example.com", version = "v1", kind = "Website", namespaced)]
#[kube(doc = "One page, served by nginx.", status = "WebsiteStatus")]
pub struct WebsiteSpec {
    /// The page.
    pub html: String,
    /// How many Pods serve it.
    pub replicas: u16,
    /// The port of its Service. Without one there is no Service.
    pub port: Option<u16>,
}

/// Whether a Website is up.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct WebsiteStatus {
    /// `Ready` is true while at least one Pod serves the page.
    pub conditions: Vec<Condition>,
}
