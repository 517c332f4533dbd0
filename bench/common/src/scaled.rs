//! What the `verbs` program works on.

use std::fs;

use anyhow::{Context, Result};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec, DeploymentStatus};
use kube::Resource;
use serde::de::DeserializeOwned;

use crate::kinds::{Router, RouterStatus};

/// The one namespace that it caches and writes in.
pub const VERBS_NAMESPACE: &str = "default";

/// How many objects `list-paged` asks for at a time.
pub const PAGE_SIZE: u32 = 20;

/// A kind with a number in its spec and one in its status.
pub trait Scaled: Resource<DynamicType = (), Scope = NamespaceResourceScope> {
    /// `spec.replicas`.
    fn replicas(&self) -> u64;

    /// Sets `spec.replicas`.
    fn scale(&mut self, replicas: i32);

    /// The status, which is added if it is missing.
    fn observed(&mut self) -> &mut impl Observed;
}

/// The status of a [`Scaled`] kind.
pub trait Observed {
    /// Sets `observedGeneration`.
    fn observe(&mut self, generation: i32);
}

// The spec is an `Option` only for some versions of Kubernetes.
impl Scaled for Deployment {
    fn replicas(&self) -> u64 {
        let spec: Option<&DeploymentSpec> = (&self.spec).into();
        spec.and_then(|spec| spec.replicas).unwrap_or(0) as u64
    }

    fn scale(&mut self, replicas: i32) {
        let spec: Option<&mut DeploymentSpec> = (&mut self.spec).into();
        spec.expect("a Deployment has a spec").replicas = Some(replicas);
    }

    fn observed(&mut self) -> &mut impl Observed {
        self.status.get_or_insert_default()
    }
}

impl Observed for DeploymentStatus {
    fn observe(&mut self, generation: i32) {
        self.observed_generation = Some(generation.into());
    }
}

impl Scaled for Router {
    fn replicas(&self) -> u64 {
        self.spec.replicas as u64
    }

    fn scale(&mut self, replicas: i32) {
        self.spec.replicas = replicas;
    }

    fn observed(&mut self) -> &mut impl Observed {
        self.status.get_or_insert_default()
    }
}

impl Observed for RouterStatus {
    fn observe(&mut self, generation: i32) {
        self.observed_generation = generation.into();
    }
}

/// The objects in a file that holds a JSON array.
pub fn read_objects<K: DeserializeOwned>(path: &str) -> Result<Vec<K>> {
    Ok(serde_json::from_slice(&fs::read(path).with_context(|| format!("read {path}"))?)?)
}
