#![expect(dead_code, reason = "these types are only asked what they would read")]

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube_core::{DynamicObject, ObjectMeta, PartialObjectMeta};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;
use windlass_wire::Schema;

use crate::support::pod_schema;

/// Declares a generic struct with one field, from which the tests build paths.
macro_rules! holders {
    ($($name:ident $field:literal),+) => {$(
        #[derive(Deserialize)]
        struct $name<T> {
            #[serde(rename = $field)]
            field: T,
        }
    )+};
}

holders!(
    Spec "spec", Containers "containers", Image "image", Volumes "volumes", EmptyDir "emptyDir",
    Medium "medium", Overhead "overhead", Cpu "cpu", Kind "kind", Newer "fieldOfNextYear",
    WorkloadRef "workloadRef", Versions "versions", Validation "schema", Root "openAPIV3Schema",
    Properties "properties", Items "items", Claims "volumeClaimTemplates"
);

fn pod_covers<T: DeserializeOwned>() -> bool {
    pod_schema().covers::<T>()
}

fn definition_schema() -> Schema {
    Schema::new("apiextensions.k8s.io/v1", "CustomResourceDefinition")
}

#[test]
fn the_types_of_k8s_openapi_and_the_metadata_view_are_covered() {
    assert!(pod_covers::<Pod>());
    assert!(pod_covers::<PartialObjectMeta<Pod>>());
    assert!(Schema::new("apps/v1", "StatefulSet").covers::<StatefulSet>());
    assert!(Schema::new("v1", "Secret").covers::<Secret>());
    assert!(definition_schema().covers::<CustomResourceDefinition>());
}

#[test]
fn a_slim_struct_of_known_fields_is_covered() {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Slim {
        api_version: String,
        metadata: ObjectMeta,
        status: Option<Box<Status>>,
    }
    #[derive(Deserialize)]
    struct Status {
        phase: Phase,
        #[serde(rename = "podIP")]
        pod_ip: IpAddr,
        conditions: IgnoredAny,
    }
    #[derive(Deserialize)]
    enum Phase {
        Running,
    }
    assert!(pod_covers::<Slim>());
    assert!(pod_covers::<Spec<Containers<Vec<Image<Value>>>>>());
    assert!(pod_covers::<Spec<Volumes<Vec<EmptyDir<Medium<String>>>>>>(), "inlined");
    assert!(pod_covers::<Spec<Overhead<Cpu<String>>>>(), "a key of a map");
    assert!(pod_covers::<Spec<Overhead<Value>>>(), "a map has no unknown fields");
    assert!(pod_covers::<Spec<WorkloadRef<IgnoredAny>>>(), "only older releases have it");
}

#[test]
fn an_unknown_field_is_noticed_at_any_depth() {
    #[derive(Deserialize)]
    struct AfterParsed {
        #[serde(rename = "nodeName")]
        never_parses: IpAddr,
        containers: Vec<Newer<bool>>,
    }
    assert!(!pod_covers::<Newer<Option<bool>>>());
    assert!(!pod_covers::<Spec<Option<Newer<Option<bool>>>>>());
    assert!(!pod_covers::<Spec<Volumes<Vec<EmptyDir<Box<Newer<bool>>>>>>>());
    assert!(!pod_covers::<Spec<AfterParsed>>());
    assert!(!pod_covers::<Spec<Containers<(Image<String>, Newer<bool>)>>>());
    let stateful_set = Schema::new("apps/v1", "StatefulSet");
    assert!(!stateful_set.covers::<Spec<Claims<Vec<Kind<String>>>>>(), "only JSON has it");
}

#[test]
fn a_type_that_takes_any_field_is_not_covered() {
    #[derive(Deserialize)]
    struct Flattened {
        #[serde(flatten)]
        rest: Newer<Option<bool>>,
    }
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Known(Image<String>),
    }
    #[derive(Deserialize)]
    struct Wrapper(Value);

    assert!(!pod_covers::<Value>());
    assert!(!pod_covers::<DynamicObject>());
    assert!(!pod_covers::<Spec<Flattened>>());
    assert!(!pod_covers::<Spec<Wrapper>>());
    assert!(!pod_covers::<Spec<Box<RawValue>>>());
    assert!(!pod_covers::<Spec<BTreeMap<String, Value>>>());
    assert!(!pod_covers::<Spec<Containers<Value>>>());
    assert!(!pod_covers::<Spec<Containers<Vec<Untagged>>>>());
}

#[test]
fn a_recursive_type_is_walked_to_its_end() {
    type At<T> = Spec<Versions<Vec<Validation<Root<T>>>>>;
    #[derive(Deserialize)]
    struct Tree {
        properties: BTreeMap<String, Tree>,
    }
    let schema = definition_schema();
    assert!(schema.covers::<At<Tree>>());
    assert!(!schema.covers::<At<Properties<BTreeMap<String, Newer<bool>>>>>());
    assert!(!schema.covers::<At<Properties<Image<Properties<Image<Newer<bool>>>>>>>());
    assert!(!schema.covers::<At<Items<Value>>>());
}

#[test]
fn a_custom_kind_has_protobuf_only_for_its_metadata() {
    let whole = Schema::new("example.com/v1", "Widget");
    assert!(!whole.has_protobuf() && !whole.covers::<PartialObjectMeta>());

    let metadata = Schema::metadata_only("example.com/v1", "Widget");
    assert!(metadata.has_protobuf() && metadata.covers::<PartialObjectMeta>());
    assert!(!Schema::metadata_only("v1", "Pod").covers::<Pod>());
}
