//! A scan agrees with a full decode, and protobuf agrees with the JSON that is made of it.
#![no_main]

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use windlass_wire::Encoding::{Json, Protobuf};
use windlass_wire::{Encoding, Envelope, Scanner, Schema};

/// The derive refuses a repeated key, about which readers of JSON may rightly disagree.
#[derive(Debug, Deserialize, PartialEq)]
struct Object {
    #[serde(rename = "apiVersion")]
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Metadata,
    spec: Option<Value>,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct Metadata {
    name: String,
    namespace: String,
    generation: i64,
    labels: BTreeMap<String, String>,
    finalizers: Vec<String>,
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_scan(&Schema::new("v1", "Pod"), Json, bytes);
    let Ok(Envelope { api_version, kind, object }) = Envelope::open(bytes) else { return };
    let schema = Schema::new(api_version, kind);
    check_scan(&schema, Protobuf, object);

    if let Ok(Some(value)) = schema.to_json_exact(Protobuf, object) {
        let json = value.to_string().into_bytes();
        if let Ok(typed) = schema.decode::<Object>(Protobuf, object) {
            assert_eq!(typed.metadata, schema.decode::<Object>(Json, &json).unwrap().metadata);
        }
    }
});

fn check_scan(schema: &Schema, encoding: Encoding, object: &[u8]) {
    let mut scanner = Scanner::new(schema.clone(), false);
    let scanned = scanner.scan(encoding, object);
    let decoded =
        schema.decode::<Object>(encoding, object).inspect_err(|error| drop(error.to_string()));
    // A derived struct also takes a list, which is no object.
    let (Ok(Object { metadata, spec, .. }), Ok(whole)) =
        (decoded, schema.decode::<Value>(encoding, object))
    else {
        return;
    };
    if !whole["metadata"].is_object() || schema.kind() == "Status" {
        return;
    }
    let scanned = scanned.unwrap();
    let header = &scanned.header;
    assert_eq!((&*header.name, &*header.namespace), (&*metadata.name, &*metadata.namespace));
    assert_eq!(header.generation, metadata.generation);
    assert_eq!(header.has_finalizers, !metadata.finalizers.is_empty());
    assert!(
        header
            .labels
            .iter()
            .map(|(key, value)| (&**key, &**value))
            .eq(metadata.labels.iter().map(|(key, value)| (&**key, &**value)))
    );

    let body: Object = schema.decode(encoding, scanned.body).unwrap();
    assert_eq!(
        (body.kind.as_deref(), body.metadata, body.spec),
        (Some(schema.kind()), metadata, spec)
    );
    let body: Value = schema.decode(encoding, scanned.body).unwrap();
    assert_eq!(body["metadata"].get("managedFields"), None);
}
