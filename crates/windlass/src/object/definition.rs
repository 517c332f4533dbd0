//! The CustomResourceDefinition of a Rust type.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;

/// The derived definition of `K`, completed as manifests and the test kit both install it.
pub fn definition_of<K: CustomResourceExt>() -> CustomResourceDefinition {
    completed(K::crd())
}

pub(crate) fn completed(mut definition: CustomResourceDefinition) -> CustomResourceDefinition {
    let schemas = definition.spec.versions.iter_mut().filter_map(|v| v.schema.as_mut());
    schemas.filter_map(|schema| schema.open_api_v3_schema.as_mut()).for_each(key_conditions);
    definition
}

/// Lets several appliers each own their conditions, which the derived schema's atomic list does not.
fn key_conditions(schema: &mut JSONSchemaProps) {
    const REQUIRED: [&str; 5] = ["lastTransitionTime", "message", "reason", "status", "type"];
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        key_conditions(item);
    }
    for (name, field) in schema.properties.iter_mut().flatten() {
        key_conditions(field);
        if let ("conditions", Some(JSONSchemaPropsOrArray::Schema(item))) = (&**name, &field.items)
            && REQUIRED.iter().all(|name| item.required.iter().flatten().any(|it| it == name))
            && item.nullable != Some(true)
            && field.x_kubernetes_list_type.is_none()
        {
            field.x_kubernetes_list_type = Some("map".to_owned());
            field.x_kubernetes_list_map_keys = Some(vec!["type".to_owned()]);
        }
    }
}
