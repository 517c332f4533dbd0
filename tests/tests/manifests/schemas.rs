//! A definition is refused just when a real API server refuses it, and the error names the field.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::{Api, DynamicObject, PostParams};
use kube::core::{ApiResource, GroupVersionKind};
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_test::ControlPlane;

use crate::support::{find, manifests, objects, specimen};

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "schemas.example.com", version = "v1", kind = "Sound")]
struct SoundSpec {
    template: PodTemplateSpec,
    port: Option<IntOrString>,
    tags: BTreeSet<String>,
    sources: BTreeMap<String, Source>,
    source: Option<Source>,
    #[serde(default)]
    speed: Speed,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
enum Source {
    Git { url: String },
    Inline(String),
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
enum Speed {
    /// The usual.
    #[default]
    Slow,
    Fast,
}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "schemas.example.com", version = "v1", kind = "Broken")]
struct BrokenSpec {
    tree: Tree,
    anything: Value,
    pair: (String, u32),
    either: Vec<Either>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
struct Tree {
    children: Vec<Tree>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
enum Either {
    Flag(bool),
    Names(Vec<String>),
}

fn manifests_with(definition: &Value) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, definition.to_string()).unwrap();
    specimen(["--crd", file.path().to_str().unwrap(), "manifests"])
}

/// What `manifests` says of `definition`, once the server has been seen to agree.
async fn verdict(definition: &Value) -> Result<(), String> {
    let ours = manifests_with(definition).map(drop);

    let kind = GroupVersionKind::gvk("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
    let client = ControlPlane::shared().await.kube_client();
    let api = Api::<DynamicObject>::all_with(client, &ApiResource::from_gvk(&kind));
    let dry_run = PostParams { dry_run: true, ..Default::default() };
    let theirs = api.create(&dry_run, &DynamicObject::deserialize(definition).unwrap()).await;
    assert_eq!(ours.is_ok(), theirs.is_ok(), "{ours:?}, but the server: {:?}", theirs.map(drop));
    ours
}

fn with_field(schema: Value) -> Value {
    let mut definition = json!(Sound::crd());
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] =
        json!({"type": "object", "properties": {"field": schema}});
    definition
}

#[tokio::test]
async fn rust_types_that_no_crd_can_hold_are_named() {
    verdict(&json!(Sound::crd())).await.unwrap();

    let complaint = verdict(&json!(Broken::crd())).await.unwrap_err();
    for problem in [
        "the CRD brokens.schemas.example.com: in v1, spec.anything has no single type",
        "spec.tree.children[*] contains itself",
        "spec.pair needs one type for its items",
        "spec.either[*] has",
    ] {
        assert!(complaint.contains(problem), "{complaint}");
    }
}

#[tokio::test]
async fn schemas_written_by_hand_are_judged_as_the_server_judges_them() {
    let keyed = |item: Value| json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
    let named = json!({"name": {"type": "string"}});
    for accepted in [
        json!({"x-kubernetes-preserve-unknown-fields": true}),
        json!({"x-kubernetes-int-or-string": true, "anyOf": [{"type": "integer"}, {"type": "string"}]}),
        json!({"type": "object", "properties": named, "oneOf": [{"required": ["name"]}]}),
        json!({"type": "object", "properties": named, "additionalProperties": true}),
        json!({"type": "string", "pattern": r"^[(?=]\\1(?i:a)(?P<n>b)$"}),
        json!({"type": "integer", "minimum": 1, "default": 1}),
        keyed(json!({"type": "object", "properties": named, "required": ["name"]})),
    ] {
        verdict(&with_field(accepted)).await.unwrap();
    }
    for refused in [
        json!({}),
        json!({"type": "null"}),
        json!({"type": "array"}),
        json!({"type": "array", "items": {"type": "string"}, "uniqueItems": true}),
        json!({"type": "array", "items": {"type": "object"}, "x-kubernetes-list-type": "set"}),
        json!({"type": "object", "properties": named, "additionalProperties": {"type": "string"}}),
        json!({"type": "object", "properties": named, "additionalProperties": false}),
        json!({"type": "object", "patternProperties": {"a": {"type": "string"}}}),
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": false}),
        json!({"type": "object", "properties": named, "oneOf": [{"properties": named}]}),
        json!({"type": "string", "pattern": "^(?!kube-)"}),
        json!({"type": "string", "pattern": r"(a)\1"}),
        json!({"type": "string", "default": 1}),
        json!({"type": "string", "enum": ["a"], "default": "b"}),
        json!({"type": "integer", "minimum": 1, "default": 0}),
        keyed(json!({"type": "object", "properties": named})),
    ] {
        let complaint =
            verdict(&with_field(refused.clone())).await.expect_err(&refused.to_string());
        assert!(complaint.contains("in v1, spec.field "), "{complaint}");
    }
}

#[tokio::test]
async fn bad_names_and_columns_are_refused() {
    let column = json!([{"name": "Size", "type": "int", "jsonPath": ".spec.size"}]);
    for (pointer, value, problem) in [
        ("/spec/group", json!("nodot"), "domain name"),
        ("/spec/group", json!("mine.k8s.io"), "belongs to Kubernetes"),
        ("/spec/names/singular", json!("Sound"), r#""Sound" must be"#),
        ("/spec/versions/0/name", json!("1.0"), r#""1.0" must be"#),
        ("/spec/versions/0/additionalPrinterColumns", column, r#"column "Size""#),
    ] {
        let mut definition = with_field(json!({"type": "string"}));
        let (parent, field) = pointer.rsplit_once('/').unwrap();
        definition.pointer_mut(parent).unwrap()[field] = value;
        let name = format!("sounds.{}", definition["spec"]["group"].as_str().unwrap());
        definition["metadata"]["name"] = name.into();
        let complaint = verdict(&definition).await.unwrap_err();
        assert!(complaint.contains(problem), "{complaint}");
    }
}

#[test]
fn several_versions_make_one_definition() {
    for (with, strategy) in [
        ("second-version", Value::Null),
        ("conversion", json!("Webhook")),
        ("second-version,conversion", json!("Webhook")),
    ] {
        let objects = manifests(&format!("--with={with} manifests"));
        let spec = &find(&objects, "CustomResourceDefinition")["spec"];
        let versions = spec["versions"].as_array().unwrap().iter();
        let versions = Vec::from_iter(versions.map(|it| json!([it["name"], it["storage"]])));
        assert_eq!(versions, [json!(["v1", true]), json!(["v2", false])], "{with}");
        assert_eq!(spec["conversion"]["strategy"], strategy);
    }
}

#[test]
fn conditions_are_a_map_by_type() {
    let objects = manifests("manifests");
    let version = &find(&objects, "CustomResourceDefinition")["spec"]["versions"][0];
    let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"];
    let conditions = &status["properties"]["conditions"];
    assert_eq!(conditions["x-kubernetes-list-type"], "map");
    assert_eq!(conditions["x-kubernetes-list-map-keys"], json!(["type"]));
}

#[test]
fn conditions_are_a_map_in_an_adjusted_definition_too() {
    let required = ["lastTransitionTime", "message", "reason", "status", "type"];
    let fields = BTreeMap::from(required.map(|name| (name, json!({"type": "string"}))));
    let condition = json!({"type": "object", "properties": fields, "required": required});
    let definition = with_field(json!({
        "type": "object",
        "properties": {"conditions": {"type": "array", "items": condition}},
    }));
    let printed = objects(&manifests_with(&definition).unwrap());
    let sounds = printed.iter().find(|it| it["spec"]["names"]["kind"] == "Sound").unwrap();
    let spec = &sounds["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let conditions = &spec["properties"]["field"]["properties"]["conditions"];
    assert_eq!(conditions["x-kubernetes-list-map-keys"], json!(["type"]));
}
