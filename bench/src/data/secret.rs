//! A Secret. Its data is random, so nothing can make it smaller.

use serde_json::{Value, json};

use super::draw::Draw;
use super::managed_fields;

/// Each revision rotates the data.
pub(super) fn secret(draw: &mut Draw, index: usize, revision: u32) -> Value {
    let (name, namespace, created) = (draw.name(index), draw.namespace(), draw.moment());
    let mut metadata = draw.metadata(&name, namespace, created);
    metadata["labels"] = json!({ "app": draw.words(2..=2, "-"), "team": draw.word() });

    let fresh = &mut draw.at_revision(revision);
    let (secret_type, data): (_, Value) = match draw.below(10) {
        0..=2 => {
            let data = json!({ "tls.crt": fresh.base64(1200..=3600), "tls.key": fresh.base64(240..=1700) });
            ("kubernetes.io/tls", data)
        }
        3 => ("helm.sh/release.v1", json!({ "release": fresh.base64(3000..=20_000) })),
        _ => {
            let entry = |draw: &mut Draw, position| {
                (format!("{}-{position}", draw.word()), fresh.base64(12..=64))
            };
            ("Opaque", draw.several(1..=6, entry).into_iter().collect())
        }
    };
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "type": secret_type,
        "data": data,
    });
    managed_fields::record(secret, "helm", "helm")
}
