//! What the server knows of Kubernetes' own kinds.
//!
//! The two tables are derived from the discovery and OpenAPI documents of kube-apiserver 1.34, by
//! the test `builtin_tables`. Each line is a type's name, a space, and JSON.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};

use serde_json::{Value, json};

use super::kind::{Kind, ScalePaths};

/// Each is parsed on first use, since a test touches few and the server must start at once.
static SCHEMAS: LazyLock<HashMap<&str, (&str, OnceLock<Value>)>> = LazyLock::new(|| {
    rows(include_str!("schemas.txt")).map(|(name, text)| (name, (text, OnceLock::new()))).collect()
});

pub(super) static KINDS: LazyLock<Vec<Arc<Kind>>> =
    LazyLock::new(|| rows(include_str!("kinds.txt")).filter_map(kind).map(Arc::new).collect());

fn rows(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table.lines().filter_map(|line| line.split_once(' '))
}

pub(super) fn schema(name: &str) -> Option<&'static Value> {
    let (text, parsed) = SCHEMAS.get(name)?;
    Some(parsed.get_or_init(|| serde_json::from_str(text).unwrap_or_default()))
}

fn kind((type_name, row): (&str, &str)) -> Option<Kind> {
    let mut kind: Kind = serde_json::from_str(row).ok()?;
    kind.schema = json!({ "$ref": type_name });
    kind.selectable = selectable_fields(&kind).split_whitespace().map(String::from).collect();
    kind.scale = kind.has_subresource("scale").then(|| ScalePaths {
        spec: "/spec/replicas".into(),
        status: "/status/replicas".into(),
        selector: "/spec/selector".into(),
    });
    Some(kind)
}

/// What a field selector may name, besides the name and the namespace.
fn selectable_fields(kind: &Kind) -> &'static str {
    match (kind.api_version.as_str(), kind.kind.as_str()) {
        (_, "Pod") => {
            "spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName \
             spec.hostNetwork status.phase status.podIP status.nominatedNodeName"
        }
        ("v1", "Event") => {
            "involvedObject.kind involvedObject.namespace involvedObject.name involvedObject.uid \
             involvedObject.apiVersion involvedObject.resourceVersion involvedObject.fieldPath \
             reason reportingComponent type"
        }
        (_, "Event") => {
            "regarding.kind regarding.namespace regarding.name regarding.uid regarding.apiVersion \
             regarding.resourceVersion regarding.fieldPath reason reportingController type"
        }
        (_, "Secret") => "type",
        (_, "Service") => "spec.clusterIP spec.type",
        (_, "Namespace") => "status.phase",
        (_, "Node") => "spec.unschedulable",
        (_, "ReplicaSet" | "ReplicationController") => "status.replicas",
        (_, "CertificateSigningRequest") => "spec.signerName",
        _ => "",
    }
}
