//! Objects to work on.

use k8s_openapi::api::core::v1::ConfigMap;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Any object, written as JSON.
#[track_caller]
pub fn object<K: DeserializeOwned>(json: Value) -> K {
    serde_json::from_value(json).unwrap()
}

/// A ConfigMap with nothing but a name.
pub fn empty_map(name: &str) -> ConfigMap {
    object(json!({"metadata": {"name": name}}))
}
