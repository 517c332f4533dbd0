//! Derives the in-memory server's tables of built-in kinds from a real server.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use serde_json::{Map, Value, json};
use windlass_test::ControlPlane;

const KEYWORDS: [&str; 7] = [
    "type",
    "required",
    "x-kubernetes-list-type",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-map-type",
    "x-kubernetes-patch-merge-key",
    "x-kubernetes-patch-strategy",
];

/// With `UPDATE_TABLES=1` it writes them.
#[tokio::test]
#[ignore = "needs the Kubernetes version that the tables describe"]
async fn the_tables_match_the_real_server() {
    let plane = ControlPlane::builder().kubernetes_version("1.34.3").start().await.unwrap();
    let client = plane.kube_client();
    let get = async |path: String| -> Value {
        client.request(http::Request::get(path).body(Vec::new()).unwrap()).await.unwrap()
    };
    let groups = client.list_api_groups().await.unwrap().groups;
    let versions = groups.iter().flat_map(|group| &group.versions);
    let paths = versions.map(|version| format!("apis/{}", version.group_version));

    let (mut kinds, mut schemas) = (String::new(), BTreeMap::new());
    for path in ["api/v1".to_owned()].into_iter().chain(paths) {
        let discovery = get(format!("/{path}")).await;
        let openapi = get(format!("/openapi/v3/{path}")).await;
        let types = &openapi["components"]["schemas"];
        for kind in stored_kinds(&discovery) {
            let name = type_of(types, &kind);
            kinds += &format!("{} {kind}\n", short(name));
            collect(types, name, &mut schemas);
        }
    }
    let schemas = schemas.iter().map(|(name, schema)| format!("{name} {schema}\n")).collect();

    let folder = Path::new("../crates/windlass-test/src/memory/builtin");
    for (file, table) in [("kinds.txt", kinds), ("schemas.txt", schemas)] {
        if env::var_os("UPDATE_TABLES").is_some() {
            fs::write(folder.join(file), &table).unwrap();
        }
        assert!(fs::read_to_string(folder.join(file)).unwrap() == table, "{file} is out of date");
    }
}

fn stored_kinds(discovery: &Value) -> Vec<Value> {
    let resources = discovery["resources"].as_array().unwrap();
    let stored =
        resources.iter().filter(|it| it["verbs"].as_array().unwrap().contains(&json!("watch")));
    let describe = |resource: &Value| {
        let prefix = format!("{}/", resource["name"].as_str().unwrap());
        let subresources =
            resources.iter().filter_map(|it| it["name"].as_str()?.strip_prefix(&prefix));
        json!({
            "apiVersion": discovery["groupVersion"],
            "kind": resource["kind"],
            "namespaced": resource["namespaced"],
            "plural": resource["name"],
            "subresources": subresources.collect::<Vec<_>>(),
        })
    };
    stored.map(describe).collect()
}

fn type_of<'a>(types: &'a Value, kind: &Value) -> &'a str {
    let api_version = kind["apiVersion"].as_str().unwrap();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let wanted = json!([{ "group": group, "version": version, "kind": kind["kind"] }]);
    let mut types = types.as_object().unwrap().iter();
    types.find(|(_, schema)| schema["x-kubernetes-group-version-kind"] == wanted).unwrap().0
}

/// `core.v1.Pod` for `io.k8s.api.core.v1.Pod`.
fn short(name: &str) -> &str {
    name.rmatch_indices('.').nth(2).map_or(name, |(at, _)| &name[at + 1..])
}

/// Adds the type `name` and every type that it refers to.
fn collect(types: &Value, name: &str, table: &mut BTreeMap<String, Value>) {
    if !table.contains_key(short(name)) {
        // Some types contain themselves.
        table.insert(short(name).to_owned(), Value::Null);
        let schema = structure(types, &types[name], table);
        table.insert(short(name).to_owned(), schema);
    }
}

/// `schema` without its prose.
fn structure(types: &Value, schema: &Value, table: &mut BTreeMap<String, Value>) -> Value {
    let kept = KEYWORDS.iter().filter_map(|key| Some((key.to_string(), schema.get(key)?.clone())));
    let mut out = Value::Object(kept.collect());
    if let Some(reference) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
        let name = reference.rsplit('/').next().unwrap();
        out["$ref"] = json!(short(name));
        collect(types, name, table);
    }
    // A scalar's zero is listed as a default even where the server leaves it out.
    if ![json!(null), json!(""), json!(0), json!(false)].contains(&schema["default"]) {
        out["default"] = schema["default"].clone();
    }
    for key in ["items", "additionalProperties"] {
        if let Some(inner) = schema.get(key) {
            out[key] = structure(types, inner, table);
            out[key].as_object_mut().unwrap().remove("default");
        }
    }
    if let Some(properties) = schema["properties"].as_object() {
        let each = properties.iter().map(|(key, it)| (key.clone(), structure(types, it, table)));
        out["properties"] = each.collect::<Map<_, _>>().into();
    }
    out
}
