//! The `managedFields` that the API server would have recorded.

use serde_json::{Map, Value, json};

/// The parts of metadata that a client sets.
const OWNED_METADATA: [&str; 5] =
    ["annotations", "finalizers", "generateName", "labels", "ownerReferences"];

/// Credits the object's status to `status_writer` and all else to `creator`.
pub(super) fn record(mut object: Value, creator: &str, status_writer: &str) -> Value {
    let mut created = Map::new();
    for (name, value) in object.as_object().into_iter().flatten() {
        let fields = match name.as_str() {
            "apiVersion" | "kind" | "status" => continue,
            "metadata" => OWNED_METADATA
                .iter()
                .filter_map(|name| Some((format!("f:{name}"), fields(name, value.get(name)?))))
                .collect(),
            _ => fields(name, value),
        };
        created.insert(format!("f:{name}"), fields);
    }

    let entry = |manager: &str, fields: Value| {
        json!({
            "manager": manager,
            "operation": "Update",
            "apiVersion": object["apiVersion"],
            "time": object["metadata"]["creationTimestamp"],
            "fieldsType": "FieldsV1",
            "fieldsV1": fields,
        })
    };
    let mut entries = vec![entry(creator, created.into())];
    if let Some(status) = object.get("status") {
        let mut written = entry(status_writer, json!({ "f:status": fields("status", status) }));
        written["subresource"] = "status".into();
        entries.push(written);
    }
    object["metadata"]["managedFields"] = entries.into();
    object
}

fn fields(name: &str, value: &Value) -> Value {
    let children: Map<_, _> = match (value, list_keys(name)) {
        (Value::Object(members), _) if !is_atomic(name) => {
            members.iter().map(|(name, value)| (format!("f:{name}"), fields(name, value))).collect()
        }
        (Value::Array(items), Some(keys)) => items
            .iter()
            .map(|item| {
                let key: Value = keys.iter().map(|&key| (key, item[key].clone())).collect();
                (
                    format!("k:{key}"),
                    fields(if name == "ownerReferences" { "owner" } else { "" }, item),
                )
            })
            .collect(),
        _ => Map::new(),
    };
    let itself = (!children.is_empty()).then(|| (".".to_owned(), json!({})));
    itself.into_iter().chain(children).collect()
}

fn is_atomic(name: &str) -> bool {
    matches!(
        name,
        "owner" | "fieldRef" | "secretKeyRef" | "configMapKeyRef" | "nodeSelector" | "selector"
    )
}

/// The fields that identify an item, for the lists that are merged item by item.
fn list_keys(name: &str) -> Option<&'static [&'static str]> {
    Some(match name {
        "containers" | "env" | "volumes" | "imagePullSecrets" => &["name"],
        "conditions" => &["type"],
        "hostIPs" | "podIPs" => &["ip"],
        "ownerReferences" => &["uid"],
        "ports" => &["containerPort", "protocol"],
        "volumeMounts" => &["mountPath"],
        _ => return None,
    })
}
