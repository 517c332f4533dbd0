//! Live objects are mostly empty, which is where the encodings differ: protobuf has a zero for a
//! field that JSON leaves out.

use std::fmt::Debug;

use k8s_openapi::api::*;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration;
use kube::Resource;
use kube::core::PartialObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::Value;
use windlass_test::eventually;
use windlass_wire::Encoding::{Json, Protobuf};
use windlass_wire::{Scanner, Schema};

use crate::server::{JSON, PROTOBUF, Server};

macro_rules! compare {
    ($server:ident: $($group:ident :: $version:ident :: {$($kind:ident),+})+) => {
        $($(compare_kind::<$group::$version::$kind>(&$server).await;)+)+
    };
}

#[tokio::test]
async fn objects_of_many_kinds_read_the_same_in_both_encodings() {
    let server = Server::shared().await;
    compare! { server:
        admissionregistration::v1::{
            MutatingWebhookConfiguration, ValidatingWebhookConfiguration, ValidatingAdmissionPolicy
        }
        apiextensions::v1::{CustomResourceDefinition}
        apiregistration::v1::{APIService}
        apps::v1::{ControllerRevision, DaemonSet, Deployment, StatefulSet}
        autoscaling::v1::{HorizontalPodAutoscaler}
        autoscaling::v2::{HorizontalPodAutoscaler}
        batch::v1::{CronJob, Job}
        certificates::v1::{CertificateSigningRequest}
        coordination::v1::{Lease}
        core::v1::{
            ConfigMap, Endpoints, Event, LimitRange, Namespace, Node, PersistentVolume,
            PersistentVolumeClaim, Pod, ResourceQuota, Secret, Service, ServiceAccount
        }
        discovery::v1::{EndpointSlice}
        events::v1::{Event}
        flowcontrol::v1::{FlowSchema, PriorityLevelConfiguration}
        networking::v1::{Ingress, IngressClass, NetworkPolicy}
        node::v1::{RuntimeClass}
        policy::v1::{PodDisruptionBudget}
        rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding}
        scheduling::v1::{PriorityClass}
        storage::v1::{CSIDriver, StorageClass}
    }
    k8s_openapi::k8s_if_ge_1_34! {
        compare! { server: resource::v1::{DeviceClass, ResourceClaim} }
    }
}

async fn compare_kind<K>(server: &Server)
where
    K: Resource<DynamicType = ()> + DeserializeOwned + PartialEq + Debug,
{
    let schema = Schema::new(&K::api_version(&()), &K::kind(&()));
    assert!(schema.covers::<K>(), "{schema:?}");
    assert!(schema.covers::<PartialObjectMeta<K>>(), "{schema:?}");
    for (protobuf, json) in twins(server, &schema, &K::url_path(&(), None)).await {
        let typed = |encoding, object| schema.decode::<K>(encoding, object).unwrap();
        assert_eq!(typed(Protobuf, &protobuf), typed(Json, &json));
    }
}

/// Lists a kind in both encodings, and compares all that needs no Rust type.
async fn twins(server: &Server, schema: &Schema, path: &str) -> Vec<(Vec<u8>, Vec<u8>)> {
    // The server makes and renews some objects of its own, so both lists are pinned to a version.
    let (protobufs, meta) = eventually(async || server.list(path, PROTOBUF).await)
        .satisfies(|(items, _)| !items.is_empty())
        .await;
    let pinned = format!("{path}?resourceVersion={}", meta.resource_version);
    let (jsons, json_meta) =
        server.list(&format!("{pinned}&resourceVersionMatch=Exact"), JSON).await;
    assert_eq!((protobufs.len(), meta), (jsons.len(), json_meta), "{path}");

    let twins: Vec<_> = protobufs.into_iter().zip(jsons).collect();
    for (protobuf, json) in &twins {
        for keep_managed_fields in [true, false] {
            let read = |encoding, object: &[u8]| {
                let mut scanner = Scanner::new(schema.clone(), keep_managed_fields);
                let scanned = scanner.scan(encoding, object).unwrap();
                let value: Option<Value> = schema.to_json_exact(encoding, scanned.body).unwrap();
                let value = without_claim_types(value.expect("no field is unknown"));
                (format!("{:?}", scanned.header), value)
            };
            assert_eq!(read(Protobuf, protobuf), read(Json, json), "{path}");
        }
    }
    twins
}

/// Only JSON names the type of a StatefulSet's claims.
fn without_claim_types(mut object: Value) -> Value {
    let claims = object.pointer_mut("/spec/volumeClaimTemplates").and_then(Value::as_array_mut);
    for claim in claims.into_iter().flatten().filter_map(Value::as_object_mut) {
        claim.retain(|key, _| key != "apiVersion" && key != "kind");
    }
    object
}
