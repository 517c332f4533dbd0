//! The real control plane.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::{Api, ObjectMeta};
use kube::{Resource, ResourceExt};
use windlass_test::{ControlPlane, eventually};

use crate::gadget::{Gadget, GadgetSpec};
use crate::raw::plane;

pub(crate) fn config_map(name: &str) -> ConfigMap {
    let metadata = ObjectMeta { name: Some(name.into()), ..Default::default() };
    ConfigMap { metadata, ..Default::default() }
}

async fn names(api: &Api<ConfigMap>) -> Vec<String> {
    api.list(&Default::default()).await.unwrap().iter().map(|map| map.name_any()).collect()
}

#[tokio::test]
async fn kubectl_sees_what_a_client_wrote_in_its_own_namespace() {
    let plane = plane().await;
    let (ours, other) = (plane.namespace().await, plane.namespace().await);
    let api = Api::<ConfigMap>::namespaced(plane.kube_client(), &ours);
    api.create(&Default::default(), &config_map("a")).await.unwrap();

    for (namespace, expected) in [(ours, "configmap/a\n"), (other, "")] {
        let output = plane.kubectl().args(["get", "cm", "-oname", "-n", &namespace]).output().await;
        assert_eq!(String::from_utf8(output.unwrap().stdout).unwrap(), expected);
    }
}

#[tokio::test]
async fn users_and_service_accounts_have_only_the_rights_granted() {
    let plane = plane().await;
    let namespace = plane.namespace().await;
    let list = PolicyRule {
        api_groups: Some(vec![String::new()]),
        resources: Some(vec!["configmaps".into()]),
        verbs: vec!["list".into()],
        ..Default::default()
    };
    for (user, name) in [
        (plane.user("certified", &["one"]).await, "certified"),
        (plane.user("impersonated", &["one", "two"]).await, "impersonated"),
        (plane.service_account(&namespace, "robot").await, ":robot"),
    ] {
        let api = Api::<ConfigMap>::namespaced(user.kube_client(), &namespace);
        let refusal = api.list(&Default::default()).await.unwrap_err().to_string();
        assert!(refusal.contains(&format!("{name}\" cannot list")), "{refusal}");

        plane.grant(&user, [list.clone()]).await;
        assert!(names(&api).await.is_empty());
        assert!(api.create(&Default::default(), &config_map("a")).await.is_err());
    }
}

#[tokio::test]
async fn a_server_that_cannot_start_is_reported_with_its_log() {
    let start = ControlPlane::builder().api_server_flag("--no-such-flag=1").start();
    let error = start.await.unwrap_err().to_string();
    assert!(error.contains("unknown flag: --no-such-flag"), "{error}");
}

/// One test, because each start of an API server costs seconds.
#[tokio::test]
async fn a_private_plane_collects_garbage_rewinds_and_leaves_nothing() {
    let collector = "--controllers=garbage-collector-controller";
    let plane = ControlPlane::builder().controller_manager_flag(collector).start().await.unwrap();
    plane.install_crd::<Gadget>().await;
    let gadgets = Api::<Gadget>::default_namespaced(plane.kube_client());
    let maps = Api::<ConfigMap>::default_namespaced(plane.kube_client());
    let owner = Gadget::new("owner", GadgetSpec::default());
    let owner = gadgets.create(&Default::default(), &owner).await.unwrap();
    let mut child = config_map("child");
    child.owner_references_mut().extend(owner.owner_ref(&()));
    maps.create(&Default::default(), &child).await.unwrap();

    let snapshot = plane.snapshot_etcd().await;
    gadgets.delete("owner", &Default::default()).await.unwrap();
    eventually(async || names(&maps).await.is_empty()).await;

    plane.stop_api_server().await;
    assert!(maps.get("child").await.is_err());
    plane.restore_etcd(&snapshot).await;
    plane.start_api_server().await;
    assert_eq!(names(&maps).await, ["child"]);

    plane.wipe_etcd().await;
    eventually(async || maps.get_opt("child").await.unwrap().is_none()).await;

    let folder = plane.kubeconfig().parent().unwrap().to_owned();
    drop(plane);
    assert!(!folder.exists());
    assert!(maps.get_opt("child").await.is_err());
}

#[tokio::test]
async fn an_existing_cluster_is_used_and_left_running() {
    let cluster = plane().await;
    let existing = ControlPlane::builder().existing_cluster(cluster.kubeconfig());
    let namespace = existing.start().await.unwrap().namespace().await;
    Api::<Namespace>::all(cluster.kube_client()).get(&namespace).await.unwrap();
}

#[tokio::test]
async fn a_version_that_is_none_is_refused() {
    let error = ControlPlane::builder().kubernetes_version("../1.34").start().await.unwrap_err();
    assert!(error.to_string().contains("is not a Kubernetes version"), "{error}");
}

#[tokio::test]
#[should_panic(expected = "a control plane of the test's own")]
async fn the_shared_plane_cannot_be_stopped() {
    plane().await.stop_api_server().await;
}
