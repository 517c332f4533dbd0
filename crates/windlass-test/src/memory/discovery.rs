//! The documents that say what is served.

use serde_json::{Value, json};

use super::kind::Kind;
use super::store::Store;
use crate::intercept::Target;

impl Store {
    /// The document at `path`, which names no resource.
    pub(super) fn discover(&self, path: &str, target: &Target) -> Option<Value> {
        match path.trim_end_matches('/') {
            "/version" => {
                Some(json!({ "major": "1", "minor": "34", "gitVersion": "v1.34.3+memory" }))
            }
            "/api" => Some(
                json!({ "kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": [] }),
            ),
            "/apis" => {
                let mut names: Vec<_> = self.kinds().map(|kind| kind.group()).collect();
                names.sort_unstable();
                names.dedup();
                let groups: Vec<_> =
                    names.into_iter().filter_map(|name| self.group(name)).collect();
                Some(json!({ "kind": "APIGroupList", "apiVersion": "v1", "groups": groups }))
            }
            _ if target.version.is_empty() => self.group(&target.group),
            _ => self.resources(&target.group, &target.version),
        }
    }

    fn group(&self, name: &str) -> Option<Value> {
        let mut kinds: Vec<_> =
            self.kinds().filter(|kind| !name.is_empty() && kind.group() == name).collect();
        kinds.sort_by_key(|kind| {
            std::cmp::Reverse(kube::core::Version::parse(kind.version()).priority())
        });
        kinds.dedup_by_key(|kind| &kind.api_version);
        let version =
            |kind: &Kind| json!({ "groupVersion": kind.api_version, "version": kind.version() });
        let versions: Vec<_> = kinds.iter().map(|kind| version(kind)).collect();
        Some(json!({
            "kind": "APIGroup",
            "apiVersion": "v1",
            "name": name,
            "preferredVersion": versions.first()?,
            "versions": versions,
        }))
    }

    fn resources(&self, group: &str, version: &str) -> Option<Value> {
        let kinds: Vec<_> = self
            .kinds()
            .filter(|kind| kind.group() == group && kind.version() == version)
            .collect();
        let resources: Vec<_> = kinds.iter().flat_map(|kind| describe(kind)).collect();
        Some(json!({
            "kind": "APIResourceList",
            "apiVersion": "v1",
            "groupVersion": kinds.first()?.api_version,
            "resources": resources,
        }))
    }
}

fn describe(kind: &Kind) -> Vec<Value> {
    let entry = |name: String, of_kind: &str, verbs: &str| {
        let verbs: Vec<_> = verbs.split(' ').collect();
        json!({ "name": name, "singularName": "", "namespaced": kind.namespaced, "kind": of_kind, "verbs": verbs })
    };
    let verbs = "create delete deletecollection get list patch update watch";
    let mut entries = vec![entry(kind.plural.clone(), &kind.kind, verbs)];
    for (name, of_kind) in [("scale", "Scale"), ("status", &kind.kind)] {
        if kind.has_subresource(name) {
            entries.push(entry(format!("{}/{name}", kind.plural), of_kind, "get patch update"));
        }
    }
    entries
}
