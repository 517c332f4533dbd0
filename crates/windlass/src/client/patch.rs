//! Patches that a user spells out.

use std::fmt;

use serde::Serialize;

use super::to_json;
use crate::Result;

pub(super) const MERGE: &str = "application/merge-patch+json";
pub(super) const APPLY: &str = "application/apply-patch+yaml";

/// A patch for [`Client::patch`](super::Client::patch).
///
/// It applies to whatever the object is by then, unless it holds a `metadata.resourceVersion` or a
/// `test`. To change an object that you have read, prefer [`Client::edit`](super::Client::edit).
///
/// ```
/// use serde_json::json;
///
/// let patch = windlass::Patch::merge(json!({"spec": {"replicas": 3}}));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Patch {
    pub(super) content_type: &'static str,
    pub(super) body: Result<Vec<u8>>,
}

impl Patch {
    /// A JSON merge patch (RFC 7386): `null` removes a field, and a list replaces the whole list.
    pub fn merge(patch: impl Serialize) -> Self {
        Self { content_type: MERGE, body: to_json(&patch) }
    }

    /// A strategic merge patch, which merges lists by key. Only built-in kinds accept one.
    pub fn strategic(patch: impl Serialize) -> Self {
        Self { content_type: "application/strategic-merge-patch+json", body: to_json(&patch) }
    }

    /// A JSON patch (RFC 6902): a list of operations.
    pub fn json(operations: impl Serialize) -> Self {
        Self { content_type: "application/json-patch+json", body: to_json(&operations) }
    }

    /// A server-side apply of exactly this JSON, which must have `apiVersion` and `kind`.
    pub fn apply(intent: impl Serialize) -> Self {
        Self { content_type: APPLY, body: to_json(&intent) }
    }
}

impl fmt::Debug for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Patch").field(&self.content_type).finish_non_exhaustive()
    }
}
