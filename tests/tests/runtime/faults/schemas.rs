//! Custom objects whose schema changes, or lets in anything.

use futures::StreamExt;
use kube::core::DynamicObject;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass::{ErrorKind, Kind, Patch, Query};
use windlass_behaviour::{Rig, object};
use windlass_test::eventually;

use super::rig::rig;

#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(group = "faults.test", version = "v1", kind = "Dial", namespaced)]
struct DialSpec {
    unit: Option<String>,
    label: Option<String>,
}

#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(group = "faults.test", version = "v1", kind = "Nest", namespaced)]
struct NestSpec {}

async fn install<K: CustomResourceExt>(rig: &Rig, spec: Value) {
    let mut crd = K::crd();
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    crd.spec.versions[0].schema = Some(object(json!({"openAPIV3Schema": schema})));
    rig.plane.install_definition(crd).await;
}

#[tokio::test]
async fn a_new_default_shows_and_a_field_that_was_pruned_is_written() {
    let rig = rig().await;
    install::<Dial>(&rig, json!({"type": "object"})).await;
    let dial = rig.other.create(&Dial::new("a", DialSpec::default())).await.unwrap();
    let mut changes = rig.cluster.cache().changes::<Dial>().unwrap();
    changes.next().await.unwrap();
    let label = async || {
        let labelled = rig.client.edit(&dial, |dial| dial.spec.label = Some("speed".into())).await;
        labelled.unwrap().spec.label.clone()
    };
    assert_eq!(label().await, None);

    let fields =
        json!({"unit": {"type": "string", "default": "km/h"}, "label": {"type": "string"}});
    install::<Dial>(&rig, json!({"type": "object", "properties": fields})).await;
    let defaulted = eventually(async || changes.next().await?.after()?.object().ok()).await;
    assert_eq!(defaulted.spec.unit.as_deref(), Some("km/h"));
    assert_eq!(defaulted.metadata.resource_version, dial.metadata.resource_version);
    assert_eq!(label().await.as_deref(), Some("speed"));
}

#[tokio::test]
async fn an_object_past_the_limit_on_depth_is_named_and_can_lose_its_finalizer() {
    let rig = rig().await;
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    install::<Nest>(&rig, anything).await;
    let _cached = rig.cluster.cache().changes::<Nest>().unwrap();
    let spec = (0..200).fold(json!({}), |inner, _| json!({"in": inner}));
    let metadata = json!({"name": "deep", "finalizers": ["faults.test/hold"]});
    let deep =
        json!({"apiVersion": "faults.test/v1", "kind": "Nest", "metadata": metadata, "spec": spec});
    let nest = rig.client.patch::<Nest>("deep", Patch::apply(deep)).await.unwrap();
    let untyped = rig.client.dynamic(Kind::of::<Nest>());
    let error = untyped.get::<DynamicObject>("deep").await.unwrap_err();
    assert!(error.kind() == ErrorKind::Decode && error.to_string().contains("/deep"), "{error}");

    rig.client.remove_finalizer(&nest, "faults.test/hold").await.unwrap();
    rig.client.delete(&nest).await.unwrap();
    assert_eq!(rig.other.list_keys::<Nest>(Query::all()).await.unwrap(), []);
}
