//! An error says where and what was expected, and never what the object holds.
#![expect(dead_code, reason = "these types are only there to refuse their input")]

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Pod, Secret};
use proptest::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass_wire::Encoding::{Json, Protobuf};
use windlass_wire::Schema;

use crate::support::{failure, field, int, nest, pod_schema, seeded};

fn secret_schema() -> Schema {
    Schema::new("v1", "Secret")
}

/// The error for an object, which must be the same whether its JSON is compact or indented.
#[track_caller]
fn json_failure<T: DeserializeOwned>(object: &Value) -> String {
    let [compact, pretty] = [format!("{object}"), format!("{object:#}")]
        .map(|text| failure(pod_schema().decode::<T>(Json, text.as_bytes())));
    assert_eq!(compact, pretty);
    compact
}

#[derive(Deserialize)]
struct WithData<T> {
    #[serde(rename = "stringData")]
    data: BTreeMap<String, T>,
}

/// The error in each encoding for a Secret whose one value is read as `T`.
fn value_failures<T: DeserializeOwned>(value: &str) -> [String; 2] {
    let protobuf = nest(4, &[field(1, "token"), field(2, value)]);
    let json = json!({"stringData": {"token": value}}).to_string().into_bytes();
    [(Protobuf, protobuf), (Json, json)]
        .map(|(encoding, object)| failure(secret_schema().decode::<WithData<T>>(encoding, &object)))
}

/// A type whose own error quotes the value.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Talkative;

impl TryFrom<String> for Talkative {
    type Error = String;

    fn try_from(value: String) -> Result<Self, String> {
        if value == "fine" { Ok(Self) } else { Err(format!("invalid value: {value}")) }
    }
}

#[derive(Deserialize)]
enum Mode {
    Fast,
    Slow,
}

#[test]
fn a_wrong_type_is_named_with_its_path() {
    let ports = |port| json!({"spec": {"containers": [{}, {"ports": [{"containerPort": port}]}]}});
    let path = "spec.containers[1].ports[0].containerPort";
    for (port, found) in [
        (json!("hunter2"), "a string"),
        (json!(1.5), "a fraction"),
        (json!(true), "a boolean"),
        (json!([1]), "a list"),
        (json!({"a": 1}), "an object"),
        (json!(1u64 << 40), "an integer that does not fit"),
    ] {
        assert_eq!(
            json_failure::<Pod>(&ports(port)),
            format!("{path}: expected i32, found {found}")
        );
    }
}

#[test]
fn both_encodings_word_a_failure_alike() {
    assert_eq!(
        value_failures::<u32>("hunter2"),
        ["stringData.token: expected u32, found a string"; 2]
    );
    assert_eq!(
        value_failures::<Mode>("hunter2"),
        ["stringData.token: unknown variant, expected `Fast` or `Slow`"; 2]
    );
    assert_eq!(
        value_failures::<Talkative>("hunter2"),
        ["stringData.token: expected a string, found a value that the type refuses"; 2]
    );
}

#[test]
fn bad_base64_in_a_secret_is_not_quoted() {
    assert_eq!(
        json_failure::<Secret>(&json!({"data": {"password": "hunter2!"}})),
        "data.password: expected a base64-encoded string, found a value that the type refuses"
    );
}

#[test]
fn a_refused_value_is_told_from_its_neighbours() {
    for position in 0..3 {
        let mut values = ["fine"; 3];
        values[position] = "hunter2";
        let [a, b, c] = values;
        let in_list =
            json_failure::<WithData<Vec<Talkative>>>(&json!({"stringData": {"l": values}}));
        assert!(in_list.starts_with(&format!("stringData.l[{position}]: ")), "{in_list}");
        let object = json!({"stringData": {"0": a, "1": b, "2": c}});
        let in_map = json_failure::<WithData<Talkative>>(&object);
        assert!(in_map.starts_with(&format!("stringData.{position}: ")), "{in_map}");
    }
}

#[test]
fn a_missing_or_unknown_field_is_named() {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Strict {
        size: u8,
        shape: Option<Value>,
    }
    let failure = |strict| json_failure::<WithData<Strict>>(&json!({"stringData": {"s": strict}}));
    assert_eq!(failure(json!({"shape": {"a": []}})), "stringData.s: missing field `size`");
    assert_eq!(
        failure(json!({"size": 1, "tint": 2})),
        "stringData.s.tint: unknown field, expected `size` or `shape`"
    );
}

#[test]
fn broken_bytes_are_located_too() {
    let json = br#"{"data": {"a": "", "password": "hunter2\q"}}"#;
    let message = failure(secret_schema().decode::<Secret>(Json, json));
    assert_eq!(message, "data.password: invalid JSON: invalid escape at line 1 column 41");

    let protobuf = nest(2, &[nest(2, &[]), nest(2, &[int(2, 5)])]);
    let message = failure(pod_schema().decode::<Pod>(Protobuf, &protobuf));
    assert_eq!(message, "spec.containers[1].image: the protobuf field has the wrong wire type");
}

#[test]
fn a_key_cannot_break_or_flood_a_log_line() {
    let key = format!("a\nb{}", "c".repeat(10_000));
    let message = json_failure::<WithData<u8>>(&json!({"stringData": {key: ""}}));
    assert!(message.starts_with(r"stringData.a\nbccc") && message.len() < 400, "{message}");
}

proptest! {
    #![proptest_config(seeded())]

    /// The values imitate the messages that they are taken out of.
    #[test]
    fn no_value_reaches_an_error(
        value in r#"(hunter2|, expected |`|"|string |map,| at line 1 column 2|missing field |\n){1,8}"#,
    ) {
        for message in [
            value_failures::<u32>(&value),
            value_failures::<char>(&format!("{value}..")),
            value_failures::<Mode>(&value),
            value_failures::<Talkative>(&value),
        ].concat() {
            prop_assert!(!message.contains("hunter2"), "{message}");
        }
    }
}
