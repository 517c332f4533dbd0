use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube_core::PartialObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_wire::Encoding::{Json, Protobuf};
use windlass_wire::{Encoding, Schema};

use crate::support::{POD_JSON, failure, field, int, nest, pod_protobuf, pod_schema};

fn pod_spec(records: &[Vec<u8>]) -> Value {
    pod_schema().decode::<Value>(Protobuf, &nest(2, records)).unwrap()["spec"].take()
}

#[test]
fn a_typed_object_is_the_same_from_both_encodings() {
    let pod: Pod = pod_schema().decode(Protobuf, pod_protobuf()).unwrap();
    assert_eq!(pod, serde_json::from_slice(POD_JSON).unwrap());

    let containers = pod.spec.unwrap().containers;
    assert_eq!((containers.len(), containers.capacity()), (2, 2));
}

#[test]
fn the_metadata_view_is_the_same_from_both_encodings() {
    let pod: Pod = serde_json::from_slice(POD_JSON).unwrap();
    for (encoding, object) in [(Json, POD_JSON), (Protobuf, pod_protobuf())] {
        let partial: PartialObjectMeta<Pod> = pod_schema().decode(encoding, object).unwrap();
        assert_eq!((&*partial.types.unwrap().kind, &partial.metadata), ("Pod", &pod.metadata));
    }
}

#[test]
fn a_slim_struct_may_use_enums_newtypes_and_structs_for_maps() {
    #[derive(Debug, Deserialize, PartialEq)]
    struct Slim {
        metadata: Metadata,
        status: Status,
    }
    #[derive(Debug, Deserialize, PartialEq)]
    struct Metadata {
        name: Name,
        labels: Labels,
    }
    #[derive(Debug, Deserialize, PartialEq)]
    struct Name(String);
    #[derive(Debug, Deserialize, PartialEq)]
    struct Labels {
        canary: Option<String>,
    }
    #[derive(Debug, Deserialize, PartialEq)]
    struct Status {
        phase: Phase,
        #[serde(rename = "podIP")]
        pod_ip: std::net::IpAddr,
    }
    #[derive(Debug, Deserialize, PartialEq)]
    enum Phase {
        Pending,
        Running,
    }
    let slim: Slim = pod_schema().decode(Protobuf, pod_protobuf()).unwrap();
    assert_eq!(slim, serde_json::from_slice(POD_JSON).unwrap());
    assert_eq!(slim.status.phase, Phase::Running);
}

#[test]
fn a_zero_shows_only_where_go_would_print_it() {
    let (node_name, host_network, host_users) = (field(10, ""), int(11, 0), int(37, 0));
    let spec = pod_spec(&[int(4, 0), node_name, host_network, host_users]);
    let expected =
        json!({"containers": null, "terminationGracePeriodSeconds": 0, "hostUsers": false});
    assert_eq!(spec, expected);
}

#[test]
fn times_print_as_go_prints_them() {
    let created = |time: &[Vec<u8>]| {
        let object: Result<Value, _> = pod_schema().decode(Protobuf, &field(1, nest(8, time)));
        object.map(|mut object| object["metadata"]["creationTimestamp"].take())
    };
    assert_eq!(created(&[]).unwrap(), Value::Null);
    assert_eq!(created(&[int(1, -1), int(2, 999)]).unwrap(), "1969-12-31T23:59:59Z");
    assert_eq!(created(&[int(1, 253_402_300_799)]).unwrap(), "9999-12-31T23:59:59Z");
    assert!(failure(created(&[int(1, i64::MAX)])).ends_with("the time is out of range"));

    let lease = field(2, nest(4, &[int(1, 0), int(2, 1_999)]));
    let lease: Value =
        Schema::new("coordination.k8s.io/v1", "Lease").decode(Protobuf, &lease).unwrap();
    assert_eq!(lease["spec"]["renewTime"], "1970-01-01T00:00:00.000001Z");
}

#[test]
fn embedded_json_must_be_one_value() {
    let schema = Schema::new("apps/v1", "ControllerRevision");
    let decode = |json: &str| schema.decode::<Value>(Protobuf, &field(2, field(1, json)));
    assert_eq!(decode("[1]").unwrap()["data"], json!([1]));
    assert!(failure(decode("[1]]")).starts_with("data: invalid JSON: trailing characters"));
}

#[test]
fn a_field_that_only_older_releases_have_is_read() {
    let spec = pod_spec(&[nest(42, &[field(1, "training")])]);
    assert_eq!(spec["workloadRef"]["name"], "training");
}

#[test]
fn a_newer_field_is_skipped_but_never_by_the_exact_form() {
    let newer = [field(900, "text"), int(64, 7), vec![0xe9, 3, 0, 0, 0, 0, 0, 0, 0, 0]];
    for newer in newer {
        let object = nest(2, &[nest(2, &[field(1, "web"), newer, field(2, "image")])]);
        let pod: Pod = pod_schema().decode(Protobuf, &object).unwrap();
        assert_eq!(pod.spec.unwrap().containers[0].image.as_deref(), Some("image"));
        assert_eq!(pod_schema().to_json_exact(Protobuf, &object).unwrap(), None);
    }
}

#[test]
fn a_nil_value_in_a_map_of_bytes_is_empty() {
    let object = nest(3, &[field(1, "nothing")]);
    let map: ConfigMap = Schema::new("v1", "ConfigMap").decode(Protobuf, &object).unwrap();
    assert!(map.binary_data.unwrap()["nothing"].0.is_empty());
}

#[test]
fn a_list_in_two_parts_is_refused_rather_than_cut_short() {
    let container = nest(2, &[field(1, "web")]);
    let object = nest(2, &[container.clone(), field(3, "Always"), container]);
    assert_eq!(
        failure(pod_schema().decode::<Pod>(Protobuf, &object)),
        "spec.containers: the protobuf field is split or repeated"
    );
}

#[test]
fn the_encoding_follows_the_content_type() {
    let encoding = Encoding::from_content_type;
    assert_eq!(encoding("Application/JSON ; charset=utf-8"), Some(Json));
    assert_eq!(encoding("application/vnd.kubernetes.protobuf;stream=watch"), Some(Protobuf));
    assert_eq!(encoding("application/json-patch+json"), None);
    assert_eq!(encoding("text/plain"), None);
}
