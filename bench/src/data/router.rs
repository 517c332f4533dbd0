//! The custom kinds.

use serde_json::{Value, json};

use super::draw::Draw;
use super::managed_fields;
use super::workload::setting;

const METHODS: [&str; 4] = ["GET", "POST", "PUT", "DELETE"];

/// A Router of about 5 KB. Each revision scales it up by one.
pub(super) fn router(draw: &mut Draw, index: usize, revision: u32) -> Value {
    let (name, namespace, created) = (draw.name(index), draw.namespace(), draw.moment());
    let generation = draw.between(1..=30) + revision;
    let mut metadata = draw.metadata(&name, namespace, created);
    metadata["generation"] = generation.into();
    metadata["labels"] = json!({ "app": name, "team": draw.word() });
    metadata["annotations"] = json!({ "example.com/commit": draw.hex(40) });

    let conditions = ["Accepted", "Programmed", "Ready"].map(|condition| {
        json!({
            "type": condition,
            "status": "True",
            "reason": condition,
            "message": format!("generation {generation} of {name} is {}", condition.to_lowercase()),
            "observedGeneration": generation,
            "lastTransitionTime": created.plus(draw.between(1..=900)),
        })
    });
    let router = json!({
        "apiVersion": "bench.example.com/v1",
        "kind": "Router",
        "metadata": metadata,
        "spec": {
            "hosts": draw.several(1..=3, |draw, _| format!("{}.example.com", draw.words(1..=2, "."))),
            "tlsSecret": format!("{name}-tls"),
            "replicas": draw.between(1..=6) + revision,
            "routes": draw.several(5..=16, route),
        },
        "status": {
            "observedGeneration": generation,
            "addresses": draw.several(1..=3, |draw, _| draw.ip()),
            "conditions": conditions,
        },
    });
    managed_fields::record(router, "argocd-controller", "router-operator")
}

fn route(draw: &mut Draw, position: u32) -> Value {
    let header = |draw: &mut Draw, _| (format!("x-{}", draw.words(1..=2, "-")), setting(draw));
    let backend = |draw: &mut Draw, _| {
        json!({
            "service": draw.words(2..=3, "-"),
            "port": draw.one_of(&[80, 443, 8080, 9090]),
            "weight": draw.between(1..=100),
        })
    };
    json!({
        "name": format!("{}-{position}", draw.word()),
        "path": format!("/{}", draw.words(1..=4, "/")),
        "methods": METHODS[..=draw.below(4)],
        "timeoutSeconds": draw.one_of(&[5, 15, 30, 60]),
        "headers": Value::from_iter(draw.several(0..=3, header)),
        "backends": draw.several(1..=3, backend),
    })
}

/// A new Parent that asks for `children` ConfigMaps.
pub fn parent(seed: u64, index: usize, children: usize) -> Value {
    let draw = &mut Draw::new(seed, "parent", index);
    let (name, namespace, created) = (draw.name(index), draw.namespace(), draw.moment());
    let mut metadata = draw.metadata(&name, namespace, created);
    metadata["generation"] = 1.into();
    let settings = draw.several(4..=12, |draw, _| (draw.words(1..=3, "."), setting(draw)));
    let parent = json!({
        "apiVersion": "bench.example.com/v1",
        "kind": "Parent",
        "metadata": metadata,
        "spec": { "children": children, "settings": Value::from_iter(settings) },
    });
    managed_fields::record(parent, "argocd-controller", "bench")
}
