//! The kinds that the contestants watch. bench/peers/go/cmd/bench/kinds.go mirrors the custom ones.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::core::DynamicObject;
use kube::{CustomResource, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A kind whose reconciler proves that it read the whole object.
pub trait Measured: Resource<DynamicType = ()> + Sized {
    /// The length of a collection deep inside the object.
    fn parts(&self) -> u64;

    /// Its parts times its resource version.
    fn fingerprint(&self) -> u64 {
        version(self) * self.parts()
    }
}

/// An object's resource version, which is the fingerprint of one that has no parts.
pub fn version(object: &impl Resource) -> u64 {
    object.meta().resource_version.as_deref().and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// The fingerprint of a Pod that was read without its type.
pub fn dynamic_fingerprint(pod: &DynamicObject) -> u64 {
    version(pod) * pod.data["spec"]["containers"].as_array().map_or(0, Vec::len) as u64
}

impl Measured for Pod {
    fn parts(&self) -> u64 {
        self.spec.as_ref().map_or(0, |spec| spec.containers.len() as u64)
    }
}

impl Measured for Secret {
    fn parts(&self) -> u64 {
        self.data.as_ref().map_or(0, |data| data.len() as u64)
    }
}

impl Measured for Node {
    fn parts(&self) -> u64 {
        let images = self.status.as_ref().and_then(|status| status.images.as_ref());
        images.map_or(0, |images| images.len() as u64)
    }
}

impl Measured for Deployment {
    fn parts(&self) -> u64 {
        // The spec is an `Option` only for some versions of Kubernetes.
        let spec: Option<&DeploymentSpec> = (&self.spec).into();
        let pod = spec.and_then(|spec| spec.template.spec.as_ref());
        pod.map_or(0, |pod| pod.containers.len() as u64)
    }
}

impl Measured for Router {
    fn parts(&self) -> u64 {
        self.spec.routes.len() as u64
    }
}

/// An HTTP router: a custom kind with the depth and size of a real one.
#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "bench.example.com", version = "v1", kind = "Router", namespaced)]
#[kube(status = "RouterStatus", doc = "An HTTP router, the benchmark's large custom kind.")]
#[serde(rename_all = "camelCase")]
pub struct RouterSpec {
    pub(crate) hosts: Vec<String>,
    pub(crate) tls_secret: String,
    pub(crate) replicas: i32,
    pub(crate) routes: Vec<Route>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Route {
    name: String,
    path: String,
    methods: Vec<String>,
    timeout_seconds: i32,
    headers: BTreeMap<String, String>,
    backends: Vec<Backend>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
struct Backend {
    service: String,
    port: i32,
    weight: i32,
}

/// What a Router's operator last saw.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RouterStatus {
    pub(crate) observed_generation: i64,
    addresses: Vec<String>,
    conditions: Vec<Condition>,
}

/// Asks for some ConfigMaps.
#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "bench.example.com", version = "v1", kind = "Parent", namespaced)]
#[kube(status = "ParentStatus", doc = "The owner of some ConfigMaps.")]
pub struct ParentSpec {
    /// How many ConfigMaps.
    pub children: u32,
    /// The data of each.
    pub settings: BTreeMap<String, String>,
}

/// What a Parent has.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ParentStatus {
    /// How many ConfigMaps.
    pub children: u32,
}
