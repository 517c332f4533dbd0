//! What the benchmark's driver and its two Rust contestants share.

mod kinds;
mod protocol;
mod scaled;
mod survey;
mod tally;
pub mod v2;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::{GroupVersionKind, ObjectMeta};

pub use kinds::{Measured, Parent, ParentSpec, ParentStatus, Router, dynamic_fingerprint, version};
pub use protocol::{Report, serve};
pub use scaled::{Observed, PAGE_SIZE, Scaled, VERBS_NAMESPACE, read_objects};
pub use survey::{APP_LABEL, HOT_PODS, Survey, count_parts};
pub use tally::Tally;

/// How many reconciles every contestant may run at once.
pub const WORKERS: u16 = 16;

/// How many ConfigMaps of the fake workload share a label.
pub const MAPS_PER_LABEL: usize = 10;

/// What event number `index` is about.
pub fn subject(index: u64) -> ConfigMap {
    let (namespace, name) = (Some("default".into()), Some(format!("object-{index}")));
    let metadata = ObjectMeta { namespace, uid: name.clone(), name, ..ObjectMeta::default() };
    ConfigMap { metadata, ..ConfigMap::default() }
}

/// The namespace and name of the queue workload's key number `index`.
pub fn queue_key(index: usize) -> (String, String) {
    (format!("team-{}", index % 20), format!("object-{index}"))
}

/// Namespace number `index` of the namespaces workload.
pub fn tenant(index: usize) -> String {
    format!("tenant-{index}")
}

/// Kind number `index` of the kinds workload. Like real ones, they come about ten to a group.
pub fn numbered_kind(index: usize) -> GroupVersionKind {
    let group = format!("group{}.bench.example.com", index / 10);
    GroupVersionKind::gvk(&group, "v1", &format!("Kind{index}"))
}
