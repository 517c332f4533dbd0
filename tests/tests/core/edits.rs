//! `update`, `edit` and the helpers on top of them erase nothing and send nothing needless.

use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use serde_json::json;
use windlass::{CacheOptions, ErrorKind, Upserted};
use windlass_test::{Requests, eventually};

use crate::rig::*;
use crate::writes::deployment;

/// By way of JSON, since `spec` is an `Option` only for some versions of Kubernetes.
fn scaled(deployment: &Deployment, replicas: i32) -> Deployment {
    let mut scaled = json!(deployment);
    scaled["spec"]["replicas"] = replicas.into();
    object(scaled)
}

#[tokio::test]
async fn unknown_fields_survive_and_stay_with_their_list_item() {
    for rig in [rig().await, rig_caching::<Thing>(CacheOptions::new()).await] {
        let parts = json!([{"name": "a", "extra": 1}, {"name": "b", "extra": 2}, {"name": "c", "extra": 3}]);
        raw_thing(&rig, "one", json!({"size": 1, "extra": true, "parts": parts})).await;
        let read = eventually(async || rig.client.get::<Thing>("one").await.unwrap()).await;

        let mut changed = Thing::clone(&read);
        changed.spec.parts = ["c", "new", "a"].map(|name| Part { name: name.into() }).into();
        let updated = rig.client.update(&changed).await.unwrap();
        rig.client.add_finalizer(&updated, "core.test/hold").await.unwrap();
        let edited = rig.client.edit_status(&updated, |status| status.seen = 1).await.unwrap();
        let status = Some(ThingStatus { seen: edited.status.as_ref().unwrap().seen + 1 });
        rig.client.update_status(&Thing { status, ..Thing::clone(&edited) }).await.unwrap();

        let stored = rig.stored::<Thing>("one").await;
        let parts = json!([{"name": "c", "extra": 3}, {"name": "new"}, {"name": "a", "extra": 1}]);
        assert_eq!(stored["spec"], json!({"size": 1, "extra": true, "parts": parts}));
        assert_eq!(stored["status"]["seen"], 2);
    }
}

#[tokio::test]
async fn what_the_cache_trimmed_survives() {
    let trim = |pod: &mut Pod| {
        pod.metadata.annotations = None;
        pod.spec
            .iter_mut()
            .flat_map(|spec| &mut spec.containers)
            .for_each(|container| container.args = None);
    };
    let rig = rig_caching::<Pod>(CacheOptions::new().transform(trim)).await;
    let mut web = pod("web");
    web.metadata.annotations = Some([("theirs".into(), "1".into())].into());
    web.spec.as_mut().unwrap().containers[0].args = Some(vec!["serve".into()]);
    rig.client.create(&web).await.unwrap();

    let mut trimmed = Pod::clone(&rig.client.get("web").await.unwrap().unwrap());
    assert_eq!(trimmed.metadata.annotations, None);
    trimmed.metadata.annotations = Some([("ours".into(), "2".into())].into());
    trimmed.spec.as_mut().unwrap().containers[0].image = Some("b".into());
    rig.client.update(&trimmed).await.unwrap();

    let stored = rig.stored::<Pod>("web").await;
    assert_eq!(stored["metadata"]["annotations"], json!({"ours": "2", "theirs": "1"}));
    let container = &stored["spec"]["containers"][0];
    assert_eq!((&container["image"], &container["args"]), (&json!("b"), &json!(["serve"])));
}

#[tokio::test]
async fn only_the_difference_is_sent_and_no_difference_sends_nothing() {
    let rig = rig_caching::<Deployment>(CacheOptions::new()).await;
    let web = rig.client.create(&deployment("web")).await.unwrap();
    rig.requests();

    rig.client.update(&web).await.unwrap();
    rig.client.edit(&web, |_| {}).await.unwrap();
    rig.client.edit_status(&web, |_| {}).await.unwrap();
    rig.client.remove_finalizer(&web, "core.test/absent").await.unwrap();
    assert_eq!(rig.requests(), [""; 0]);

    rig.client.edit(&web, |web| *web = scaled(web, 4)).await.unwrap();
    let [sent] = &rig.proxy.log()[..] else { panic!("{:?}", rig.proxy.log()) };
    let metadata = json!({"resourceVersion": web.metadata.resource_version});
    assert_eq!(sent.json(), json!({"metadata": metadata, "spec": {"replicas": 4}}));
}

#[tokio::test]
async fn an_update_loses_to_any_other_write_and_an_edit_tries_again() {
    let rig = rig_caching::<Thing>(CacheOptions::new()).await;
    let _watches = rig.proxy.on(Requests::watches()).hold();
    let created = rig.client.create(&thing("one", 1)).await.unwrap();
    rig.other.edit(&created, |thing| thing.spec.size = 10).await.unwrap();

    let mut stale = Thing::clone(&created);
    stale.spec.size += 1;
    assert!(rig.client.update(&stale).await.unwrap_err().is_conflict());
    assert_eq!(
        rig.client.edit(&created, |thing| thing.spec.size += 1).await.unwrap().spec.size,
        11
    );
    assert!(rig.client.update(&stale).await.unwrap_err().is_conflict());
    assert_fails(rig.client.update(&thing("one", 1)).await, "no resourceVersion");
    assert_fails(
        rig.client.edit(&created, |thing| thing.metadata.name = None).await,
        "cannot change",
    );
}

#[tokio::test]
async fn racing_finalizer_writers_lose_and_repeat_nothing() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let created = rig.client.create(&map("a", "red")).await.unwrap();
    let wanted = ["core.test/a", "core.test/b", "core.test/c"];

    let writers = wanted
        .iter()
        .flat_map(|name| [&rig.client, &rig.other].map(|c| c.add_finalizer(&created, name)));
    try_join_all(writers).await.unwrap();

    let mut finalizers: Vec<String> =
        object(rig.stored::<ConfigMap>("a").await["metadata"]["finalizers"].take());
    finalizers.sort();
    assert_eq!(finalizers, wanted);
}

#[tokio::test]
async fn an_edit_never_touches_a_successor_nor_a_status_a_newer_spec() {
    let rig = rig().await;
    let first = rig.client.create(&thing("one", 1)).await.unwrap();
    rig.other.edit(&first, |thing| thing.spec.size = 2).await.unwrap();
    let refusal = rig.client.edit_status(&first, |status| status.seen = 1).await.unwrap_err();
    assert!(refusal.is_conflict() && refusal.kind() == ErrorKind::Superseded, "{refusal}");

    rig.other.delete(&first).await.unwrap();
    rig.other.create(&thing("one", 5)).await.unwrap();
    assert_fails(rig.client.edit(&first, |thing| thing.spec.size = 0).await, "created again");
    assert_eq!(rig.proxy.log().writes().len(), 1, "only the create");
}

#[tokio::test]
async fn an_upsert_that_omits_server_defaults_settles() {
    let rig = rig_caching::<Deployment>(CacheOptions::new()).await;
    let named = Deployment { metadata: deployment("web").metadata, ..Default::default() };
    let upsert = async |replicas| {
        let whole_spec =
            |web: &mut Deployment| web.spec = scaled(&deployment("web"), replicas).spec;
        (rig.client.create_or_update(&named, whole_spec).await.unwrap().1, rig.requests().len())
    };

    assert_eq!(upsert(1).await, (Upserted::Created, 1));
    assert_eq!(upsert(1).await, (Upserted::Unchanged, 1));
    assert_eq!(upsert(1).await, (Upserted::Unchanged, 0));
    assert_eq!(upsert(2).await, (Upserted::Updated, 1));
}

#[tokio::test]
async fn an_upsert_copes_with_an_object_that_the_selector_hides() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new().labels("colour=blue")).await;
    rig.other.create(&map("a", "red")).await.unwrap();

    let (painted, outcome) =
        rig.client.create_or_update(&map("a", "none"), paint("blue")).await.unwrap();
    assert_eq!((colour(&painted), outcome), ("blue", Upserted::Updated));
}

#[tokio::test]
async fn create_or_patch_saves_the_status_too() {
    let rig = rig_caching::<Thing>(CacheOptions::new()).await;
    for (seen, expected) in
        [(1, Upserted::Created), (1, Upserted::Unchanged), (2, Upserted::Updated)]
    {
        let report = |thing: &mut Thing| thing.status = Some(ThingStatus { seen });
        let (saved, outcome) = rig.client.create_or_patch(&thing("one", 1), report).await.unwrap();
        assert_eq!((saved.status.as_ref().unwrap().seen, outcome), (seen, expected));
    }
}

#[tokio::test]
async fn an_edit_does_not_start_from_a_cache_that_is_behind_its_caller() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let _watches = rig.proxy.on(Requests::watches()).hold();
    let red = rig.client.create(&map("a", "red")).await.unwrap();
    let blue = rig.other.edit(&red, paint("blue")).await.unwrap();

    rig.client.edit(&blue, paint("red")).await.unwrap();
    assert_eq!(rig.stored::<ConfigMap>("a").await["data"]["colour"], "red");
}
