//! Comparing two views of a cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use windlass::Object;

/// Keys, each with its object's resourceVersion.
pub type Versions = BTreeMap<String, Option<String>>;

/// The versions of `objects`.
pub fn versions<K: Object>(objects: &[Arc<K>]) -> Versions {
    let entry =
        |object: &Arc<K>| (object.key().to_string(), object.meta().resource_version.clone());
    objects.iter().map(entry).collect()
}
