//! The JSON that a whole object is sent as.

use serde_json::Value;

use super::{to_json, unserializable};
use crate::cache::Route;
use crate::error::invalid;
use crate::merge::drop_nulls;
use crate::{Kind, Object, Result};

pub(super) fn whole_body<K: Object>(route: &Route, object: &K) -> Result<Vec<u8>> {
    if K::metadata_api() {
        return Err(invalid("metadata alone cannot be created or replaced; patch or edit it"));
    }
    let body = to_json(object)?;
    if body.starts_with(br#"{"apiVersion":"#) {
        return Ok(body);
    }
    to_json(&typed(&route.endpoint.kind, serde_json::from_slice(&body).map_err(unserializable)?))
}

/// Leaves out what is not set, and what would make a repeated apply change the object.
pub(crate) fn apply_body<K: Object>(route: &Route, intent: &K) -> Result<Vec<u8>> {
    let mut intent = serde_json::to_value(intent).map_err(unserializable)?;
    drop_nulls(&mut intent);
    if let Some(metadata) = intent.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|name, value| match value {
            _ if name == "managedFields" => false,
            Value::Array(items) => !items.is_empty(),
            Value::Object(entries) => !entries.is_empty(),
            _ => true,
        });
    }
    // Equal intents must give equal bodies, even if another crate turns on `preserve_order`.
    intent.sort_all_objects();
    to_json(&typed(&route.endpoint.kind, intent))
}

/// Slim, dynamic and metadata views may not write their `apiVersion` and `kind` themselves.
fn typed(kind: &Kind, mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.insert("apiVersion".into(), kind.api_version().into());
        fields.insert("kind".into(), kind.name().into());
    }
    object
}
