//! Creates, patches, applies and subresources, with the options that they take.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod, PodSpec, ServiceAccount};
use k8s_openapi::api::policy::v1::Eviction;
use kube::core::DynamicObject;
use serde_json::{Value, json};
use windlass::{
    Action, CacheOptions, Controller, FieldValidation, Ignore, Kind, Metadata, Object, Patch, Query,
};
use windlass_test::{Requests, eventually};

use crate::rig::*;

pub(crate) fn deployment(name: &str) -> Deployment {
    let labels = json!({"app": name});
    object(json!({"metadata": {"name": name}, "spec": {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod(name).spec},
    }}))
}

#[tokio::test]
async fn each_sort_of_patch_does_what_its_standard_says() {
    let rig = rig().await;
    rig.client.create(&deployment("web")).await.unwrap();
    let containers = |name| json!({"spec": {"template": {"spec": {"containers": [{"name": name, "image": "b"}]}}}});
    let after = async |patch| {
        let web = rig.client.patch::<Deployment>("web", patch).await.unwrap();
        let pod: PodSpec = object(json!(web)["spec"]["template"]["spec"].take());
        pod.containers.into_iter().map(|container| container.name).collect::<Vec<_>>()
    };

    assert_eq!(after(Patch::strategic(containers("added"))).await, ["added", "main"]);
    let remove = json!([{"op": "remove", "path": "/spec/template/spec/containers/1"}]);
    assert_eq!(after(Patch::json(remove)).await, ["added"]);
    assert_eq!(after(Patch::merge(containers("only"))).await, ["only"]);

    let status = Patch::merge(json!({"status": {"replicas": 2}}));
    let web = rig.client.patch_status::<Metadata<Deployment>>("web", status).await.unwrap();
    assert_eq!(rig.stored::<Deployment>(web.name()).await["status"]["replicas"], 2);
}

#[tokio::test]
async fn an_apply_respects_other_managers_unless_it_is_forced() {
    let rig = rig().await;
    rig.client.field_manager("first").apply(&map("a", "red")).await.unwrap();

    assert!(rig.client.apply(&map("a", "blue")).await.unwrap_err().is_conflict());
    let applied = rig.client.force().apply(&map("a", "blue")).await.unwrap();
    assert_eq!(colour(&applied), "blue");
    let managers =
        applied.metadata.managed_fields.iter().flatten().map(|entry| entry.manager.as_deref());
    assert_eq!(Vec::from_iter(managers), [Some("rig")]);
}

#[tokio::test]
async fn an_apply_leaves_out_what_is_empty_or_unset() {
    let rig = rig().await;
    let mut intent = thing("a", 1);
    (intent.metadata.labels, intent.metadata.finalizers) = (Some([].into()), Some(Vec::new()));
    rig.client.apply(&intent).await.unwrap();
    assert_eq!(rig.proxy.log()[0].json()["metadata"], json!({"name": "a"}));

    intent.status = Some(ThingStatus { seen: 3 });
    assert_eq!(rig.client.apply_status(&intent).await.unwrap().status.as_ref().unwrap().seen, 3);
}

#[tokio::test]
async fn a_dry_run_changes_neither_the_server_nor_the_cache() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let (real, dry) = (rig.client.create(&map("real", "red")).await.unwrap(), rig.client.dry_run());

    assert_eq!(dry.create(&map("dry", "red")).await.unwrap().name(), "dry");
    assert_eq!(colour(&dry.edit(&real, paint("blue")).await.unwrap()), "blue");
    dry.force().apply(&map("real", "green")).await.unwrap();
    dry.delete(&real).await.unwrap();
    dry.delete_all::<ConfigMap>(Query::all().allow_empty_selector(), Default::default())
        .await
        .unwrap();

    let raw = kube::Api::namespaced(dry.kube_client().await.unwrap(), &rig.namespace);
    raw.create(&Default::default(), &map("raw", "red")).await.unwrap_err();
    raw.get("real").await.unwrap();

    for client in [&rig.client, &rig.other] {
        let maps = client.list::<ConfigMap>(Query::all()).await.unwrap();
        assert_eq!(
            Vec::from_iter(maps.iter().map(|map| (map.name(), colour(map)))),
            [("real", "red")]
        );
    }
}

#[tokio::test]
async fn an_unknown_field_is_logged_once_or_refused() {
    let rig = rig().await;
    let field = format!("typo-{}", rig.namespace);
    let typo = |name| -> DynamicObject {
        object(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, &field: 1}),
        )
    };

    rig.client.create(&typo("a")).await.unwrap();
    rig.client.create(&typo("b")).await.unwrap();
    assert_eq!(logged(&[&field]).len(), 1);
    let strict = rig.client.field_validation(FieldValidation::Strict).create(&typo("c")).await;
    assert_eq!(strict.unwrap_err().code(), Some(400));
}

#[tokio::test]
async fn a_create_names_what_it_cannot_do() {
    let rig = rig().await;
    let created = rig.client.create(&map("a", "red")).await.unwrap();

    assert_eq!(rig.client.create(&map("a", "red")).await.ignore_already_exists().unwrap(), None);
    assert_fails(rig.client.create(&map("a", "red")).await, "create ConfigMap");
    assert_fails(rig.client.create(&created).await, "may not have a resourceVersion");
    assert_fails(
        rig.client.create(&Metadata::<Pod>::from(pod("a").metadata)).await,
        "metadata alone",
    );
}

#[tokio::test]
async fn a_generated_name_fits_and_is_drawn_again_if_it_is_taken() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let unnamed: ConfigMap = object(json!({"metadata": {"generateName": "x".repeat(70)}}));
    let taken = json!({"kind": "Status", "reason": "AlreadyExists", "code": 409}).to_string();
    let taken = http::Response::builder()
        .status(409)
        .header("content-type", "application/json")
        .body(taken);
    let _once = rig.proxy.on(Requests::create::<ConfigMap>()).times(1).respond(taken.unwrap());

    let created = rig.client.create(&unnamed).await.unwrap();
    assert_eq!(
        (created.name().len(), &created.metadata.generate_name),
        (63, &unnamed.metadata.generate_name)
    );
    let creates = rig.proxy.log().filter(Requests::writes());
    let attempts = Vec::from_iter(creates.iter().map(|c| c.json()["metadata"]["name"].take()));
    assert!(attempts.len() == 2 && attempts[0] != attempts[1], "{attempts:?}");
}

#[tokio::test]
async fn a_replace_is_a_true_put() {
    let rig = rig().await;
    raw_thing(&rig, "a", json!({"size": 1, "unknown": true})).await;
    let stored = rig.client.get::<Thing>("a").await.unwrap().unwrap();

    rig.client.replace(&stored).await.unwrap();
    assert_eq!(rig.stored::<Thing>("a").await["spec"], json!({"size": 1, "parts": []}));
}

#[tokio::test]
async fn subresources_work_and_their_parent_is_read_as_they_left_it() {
    let options = CacheOptions::new;
    let rig = rig_with(|cache| cache.kind::<Deployment>(options()).kind::<Pod>(options())).await;
    let _watches = rig.proxy.on(Requests::watches()).hold();
    rig.client.create(&deployment("web")).await.unwrap();
    rig.client.create(&pod("web")).await.unwrap();
    rig.client
        .create(&object::<ServiceAccount>(json!({"metadata": {"name": "robot"}})))
        .await
        .unwrap();
    let replicas = async || {
        json!(rig.client.get::<Deployment>("web").await.unwrap())["spec"]["replicas"].clone()
    };

    let scale = rig.client.subresource::<Deployment>("web", "scale");
    let mut current: Scale = scale.get().await.unwrap();
    current.spec.get_or_insert_default().replicas = Some(2);
    scale.replace(&current).await.unwrap();
    assert_eq!(replicas().await, 2);
    scale.patch::<Scale>(Patch::merge(json!({"spec": {"replicas": 3}}))).await.unwrap();
    assert_eq!(replicas().await, 3);

    rig.client
        .subresource::<Pod>("web", "eviction")
        .create::<Value>(&Eviction::default())
        .await
        .unwrap();
    assert_eq!(rig.client.get::<Pod>("web").await.unwrap(), None);

    let token = rig.client.subresource::<ServiceAccount>("robot", "token");
    let issued: Value = token.create(&TokenRequest::default()).await.unwrap();
    assert!(issued["status"]["token"].as_str().unwrap().len() > 100);
}

#[tokio::test]
async fn an_apply_is_sent_again_only_once_the_intent_or_the_object_has_changed() {
    let mut rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let (report, mut clients) = calls();
    rig.run(Controller::for_kind::<Thing>().reconcile(move |_, cx| {
        report(cx.client().force());
        async { Ok(Action::done()) }
    }));
    rig.other.create(&thing("a", 1)).await.unwrap();
    let client = clients.next().await.namespaced(&rig.namespace);
    rig.watching().await;
    rig.requests();

    for colour in ["red", "red", "blue", "blue", "red"] {
        assert_eq!(self::colour(&client.apply(&map("a", colour)).await.unwrap()), colour);
    }
    assert_eq!(rig.requests(), ["patch configmaps a"; 3]);

    let drifted = rig.other.edit(&map("a", ""), paint("green")).await.unwrap();
    let seen = |map: Option<&ConfigMap>| map.is_some_and(|map| map.data == drifted.data);
    client.wait_for("a", std::time::Duration::from_secs(60), seen).await.unwrap();
    assert_eq!(colour(&client.apply(&map("a", "red")).await.unwrap()), "red");
    for client in [client.live(), rig.client.clone(), client.field_manager("another")] {
        client.apply(&map("a", "red")).await.unwrap();
    }
    assert_eq!(rig.requests(), ["patch configmaps a"; 4]);

    // A larger view takes a new list, during which no watch vouches for the cache.
    client.apply(&map("a", "red")).await.unwrap();
    let list = rig.proxy.on(Requests::list::<ConfigMap>()).hold();
    let untyped = rig.cluster.cache().dynamic(Kind::of::<ConfigMap>());
    let _changes = untyped.changes::<DynamicObject>().unwrap();
    eventually(async || list.hits()).is(1).await;
    rig.other.delete_by_key::<ConfigMap>("a", Default::default()).await.unwrap();
    client.apply(&map("a", "red")).await.unwrap();
    assert!(rig.other.get::<ConfigMap>("a").await.unwrap().is_some());
}

#[tokio::test]
async fn a_create_in_a_namespace_that_is_going_can_be_told_from_a_missing_right() {
    let rig = rig().await;
    let mut held = map("held", "red");
    held.metadata.finalizers = Some(vec!["core.test/hold".into()]);
    rig.other.create(&held).await.unwrap();
    rig.other.delete_by_key::<Namespace>(&rig.namespace, Default::default()).await.unwrap();

    let refusal = async || rig.other.dry_run().create(&map("a", "red")).await.err();
    eventually(async || refusal().await.is_some_and(|e| e.is_namespace_terminating()))
        .is(true)
        .await;
}
