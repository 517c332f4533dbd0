use std::collections::BTreeMap;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::{Value, json};
use windlass_wire::Encoding::{Json, Protobuf};
use windlass_wire::{Header, Owner, Scanner, Schema};

use crate::framing::json_object;
use crate::support::*;

fn scanner() -> Scanner {
    Scanner::new(pod_schema(), false)
}

#[derive(Debug)]
struct Metadata {
    /// Name, generateName, namespace, uid and resourceVersion.
    texts: [String; 5],
    generation: i64,
    deleting: bool,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    /// Kind, name, uid and apiVersion; and whether it is the controller.
    owners: Vec<([String; 4], Option<bool>)>,
    finalizers: Vec<String>,
    managed_fields: Vec<Value>,
}

prop_compose! {
    fn metadata()(
        texts in proptest::array::uniform5(TEXT),
        generation in any::<i64>(),
        deleting in any::<bool>(),
        labels in btree_map(TEXT, TEXT, 0..15),
        annotations in btree_map(TEXT, TEXT, 0..3),
        owners in vec((proptest::array::uniform4(TEXT), any::<Option<bool>>()), 0..3),
        finalizers in vec(TEXT, 0..2),
        managed_fields in vec(json_object(), 0..3),
    ) -> Metadata {
        Metadata { texts, generation, deleting, labels, annotations, owners, finalizers, managed_fields }
    }
}

const TEXT: &str = r#"[a-c/\\"}\n\t\r\x08\x0c\x01é🚢]{0,6}"#;

impl Metadata {
    fn to_protobuf(&self) -> Vec<u8> {
        let texts = |numbers: &[u64], texts: &[String]| {
            numbers.iter().zip(texts).flat_map(|(&n, text)| field(n, text)).collect::<Vec<_>>()
        };
        let mut records = vec![texts(&[1, 2, 3, 5, 6], &self.texts), int(7, self.generation)];
        records.extend(self.deleting.then(|| field(9, int(1, 1))));
        for (number, map) in [(11, &self.labels), (12, &self.annotations)] {
            // Reversed, since the header must not depend on the order.
            records
                .extend(map.iter().rev().map(|(k, v)| nest(number, &[field(1, k), field(2, v)])));
        }
        for (owner, controller) in &self.owners {
            let controller = controller.map(|flag| int(6, flag.into())).unwrap_or_default();
            records.push(nest(13, &[texts(&[1, 3, 4, 5], owner), controller]));
        }
        records.extend(self.finalizers.iter().map(|finalizer| field(14, finalizer)));
        for fields in &self.managed_fields {
            records.push(field(17, field(7, field(1, fields.to_string()))));
        }
        [nest(1, &records), nest(2, &[field(10, "node")])].concat()
    }

    fn to_header(&self, annotations_hash: u64) -> Header<'_> {
        let [name, generate_name, namespace, uid, resource_version] =
            self.texts.each_ref().map(Into::into);
        let owners = self.owners.iter().map(|(texts, controller)| {
            let [kind, name, uid, api_version] = texts.each_ref().map(Into::into);
            Owner { api_version, kind, name, uid, controller: *controller == Some(true) }
        });
        Header {
            name,
            namespace,
            uid,
            resource_version,
            generate_name,
            generation: self.generation,
            deleting: self.deleting,
            has_finalizers: !self.finalizers.is_empty(),
            annotations_hash,
            initial_events_end: false,
            labels: self.labels.iter().map(|(key, value)| (key.into(), value.into())).collect(),
            owners: owners.collect(),
        }
    }
}

/// Writes all that is not ASCII as `\u` escapes, as some servers do.
fn ascii_only(json: &str) -> String {
    let escape =
        |unit| if unit < 0x80 { (unit as u8 as char).into() } else { format!("\\u{unit:04x}") };
    json.encode_utf16().map(escape).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_scan_agrees_with_a_full_decode_in_both_encodings(
        metadata in metadata(), keep in any::<bool>(),
    ) {
        let protobuf = metadata.to_protobuf();
        let mut object: Value = pod_schema().decode(Protobuf, &protobuf).unwrap();
        let texts = [format!("{object}"), ascii_only(&format!("{object:#}"))];
        if !keep {
            object["metadata"].as_object_mut().unwrap().remove("managedFields");
        }

        let mut scanner = Scanner::new(pod_schema(), keep);
        let hash = scanner.scan(Protobuf, &protobuf).unwrap().header.annotations_hash;
        prop_assert_eq!(hash == 0, metadata.annotations.is_empty());
        let [compact, pretty] = texts.each_ref().map(|text| (Json, text.as_bytes()));
        for (encoding, bytes) in [(Protobuf, &protobuf[..]), compact, pretty] {
            let scanned = scanner.scan(encoding, bytes).unwrap();
            prop_assert_eq!(scanned.header, metadata.to_header(hash));
            prop_assert_eq!(&pod_schema().decode::<Value>(encoding, scanned.body).unwrap(), &object);
        }
    }
}

#[test]
fn any_change_of_the_annotations_changes_their_hash() {
    let variants = [
        json!({"a": ""}),
        json!({"": "a"}),
        json!({"a": "bc"}),
        json!({"ab": "c"}),
        json!({"a": "1", "b": "2"}),
        json!({"a": "2", "b": "1"}),
        json!({}),
    ];
    let hashes = variants.each_ref().map(|annotations| {
        let object = json!({"metadata": {"annotations": annotations}}).to_string();
        scanner().scan(Json, object.as_bytes()).unwrap().header.annotations_hash
    });
    assert_eq!(std::collections::HashSet::from(hashes).len(), variants.len());
}

#[test]
fn the_end_of_the_initial_events_is_recognised() {
    for (value, expected) in [("true", true), ("false", false)] {
        let key = "k8s.io/initial-events-end";
        let json = json!({"metadata": {"annotations": {key: value}}}).to_string().into_bytes();
        let protobuf = field(1, nest(12, &[field(1, key), field(2, value)]));
        for (encoding, object) in [(Json, json), (Protobuf, protobuf)] {
            assert_eq!(
                scanner().scan(encoding, &object).unwrap().header.initial_events_end,
                expected
            );
        }
    }
}

#[test]
fn a_json_body_has_the_type_of_the_schema_once_wherever_the_server_put_it() {
    let schema = Schema::new("example.com/v1", "Widget");
    let expected = r#"{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"a"},"spec":{"kind":1}}"#;
    for object in [
        r#"{"metadata":{"name":"a"},"spec":{"kind":1}}"#,
        r#"{"metadata":{"managedFields":[],"name":"a"},"spec":{"kind":1},"kind":"Widget"}"#,
        r#"{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":{"name":"a"},"spec":{"kind":1}}"#,
    ] {
        let mut scanner = Scanner::new(schema.clone(), false);
        assert_eq!(
            str::from_utf8(scanner.scan(Json, object.as_bytes()).unwrap().body),
            Ok(expected)
        );
    }
}

#[test]
fn odd_metadata_does_not_hide_an_object() {
    let json = br#"{"metadata": {
        "generation": "7", "uid": 5, "deletionTimestamp": null, "finalizers": {}, "annotations": [],
        "labels": {"b": null, "count": 3, "a": "\ud83d"}, "ownerReferences": [null, {"uid": "u"}],
        "namespace": null, "n\u0061me": "odd"
    }, "spec": 12}"#;
    let protobuf = nest(
        1,
        &[
            field(1, "odd"),
            int(5, 5),
            field(7, "7"),
            field(9, ""),
            field(11, [0xff]),
            nest(11, &[field(1, "a"), field(2, [0xff])]),
            nest(11, &[field(1, "b")]),
            field(13, [0xff]),
            field(13, field(4, "u")),
        ],
    );
    for (encoding, object) in [(Json, &json[..]), (Protobuf, &protobuf)] {
        let mut scanner = scanner();
        let mut expected = Header { name: "odd".into(), ..Header::default() };
        expected.labels.extend([("a".into(), "\u{fffd}".into()), ("b".into(), "".into())]);
        expected.owners.push(Owner { uid: "u".into(), ..Owner::default() });
        assert_eq!(scanner.scan(encoding, object).unwrap().header, expected);
    }
}

#[test]
fn an_object_whose_key_cannot_be_read_is_refused() {
    let failure = |encoding, object: &[u8]| failure(scanner().scan(encoding, object));
    assert_eq!(failure(Json, br#"{"metadata":{"name":7}}"#), "metadata.name: expected a string");
    assert_eq!(failure(Protobuf, &field(1, int(3, 7))), "metadata.namespace: expected a string");
    assert_eq!(failure(Json, br#"{"metadata":null}"#), "the object has no metadata");
    assert_eq!(failure(Protobuf, &field(2, "")), "the object has no metadata");
}
