//! What the cache holds, and how it recovers.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::core::DynamicObject;
use serde_json::json;
use windlass::{CacheConfig, CacheOptions, Change, Kind, Metadata, Origin, Query};
use windlass_test::{Requests, eventually};

use crate::rig::*;

fn describe(change: Option<Change<ConfigMap>>) -> String {
    let change = change.unwrap();
    let sort = match (change.before(), change.after()) {
        (None, _) => "create",
        (_, None) => "delete",
        _ => "update",
    };
    format!("{sort} {}", change.key().name())
}

#[tokio::test]
async fn the_first_list_is_streamed_where_the_server_can_and_paged_where_it_cannot() {
    for refuse_streaming in [false, true] {
        let rig = rig().await;
        rig.other.create(&map("a", "red")).await.unwrap();
        let streaming =
            || Requests::watches().matching(|r| r.parameter("sendInitialEvents").is_some());
        let _old_server = refuse_streaming.then(|| rig.proxy.on(streaming()).fail(422));

        let mut changes = rig.cluster.cache().changes::<ConfigMap>().unwrap();
        let first = changes.next().await.unwrap();
        assert_eq!((first.key().name(), first.origin()), ("a", Origin::FirstList));
        assert!(rig.cluster.cache().is_synced());
        rig.other.create(&map("b", "red")).await.unwrap();
        assert_eq!(describe(changes.next().await), "create b");

        let log = rig.proxy.log();
        assert!(log.iter().all(|r| {
            r.header("accept").unwrap().starts_with("application/vnd.kubernetes.protobuf")
        }));
        assert_eq!(log.count(streaming()), 1);
        // Streaming needs etcd 3.4.31 or later; the CI step that supplies one says so.
        if refuse_streaming || std::env::var_os("EXPECT_STREAMING_LISTS").is_some() {
            assert_eq!(log.count(Requests::list::<ConfigMap>()), usize::from(refuse_streaming));
        }
    }
}

#[tokio::test]
async fn a_list_whose_pages_expire_is_fetched_whole() {
    let rig = rig().await;
    let names = Vec::from_iter((0..501).map(|number| format!("map-{number}")));
    let create = async |name: &String| _ = rig.other.create(&map(name, "red")).await.unwrap();
    futures::stream::iter(&names).for_each_concurrent(32, create).await;
    let _old_server = rig.proxy.on(Requests::watches()).times(1).fail(422);
    let expired =
        rig.proxy.on(Requests::all().matching(|r| r.parameter("continue").is_some())).fail(410);

    let _changes = rig.cluster.cache().changes::<ConfigMap>().unwrap();
    rig.cluster.cache().wait_for_sync().await;
    assert_eq!((rig.metric("windlass_cache_objects"), expired.hits()), (Some(501.0), 1));
}

#[tokio::test]
async fn a_cut_watch_resumes_where_it_was() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let mut changes = rig.cluster.cache().changes::<ConfigMap>().unwrap();
    let held = rig.proxy.on(Requests::watches()).hold();
    rig.other.delete(&rig.other.create(&map("a", "red")).await.unwrap()).await.unwrap();
    rig.proxy.cut();
    drop(held);

    assert_eq!(describe(changes.next().await), "create a");
    assert_eq!(describe(changes.next().await), "delete a");
    assert_eq!(rig.metric("windlass_cache_lists_total"), Some(1.0));
}

#[tokio::test]
async fn a_relist_yields_exactly_what_was_missed() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let mut changes = rig.cluster.cache().changes::<ConfigMap>().unwrap();
    let mut maps = Vec::new();
    for name in ["changed", "deleted", "replaced", "same"] {
        maps.push(rig.other.create(&map(name, "red")).await.unwrap());
        changes.next().await;
    }
    let resumed = Requests::watches().matching(|r| r.parameter("resourceVersion").is_some());
    let _expired = rig.proxy.on(resumed).times(1).fail(410);
    let held = rig.proxy.on(Requests::watches()).hold();
    rig.other.edit(&maps[0], paint("blue")).await.unwrap();
    rig.other.delete(&maps[1]).await.unwrap();
    rig.other.delete(&maps[2]).await.unwrap();
    rig.other.create(&map("replaced", "blue")).await.unwrap();
    rig.proxy.cut();
    drop(held);

    let missed: Vec<_> = changes.by_ref().take(4).collect().await;
    assert!(missed.iter().all(|change| change.origin() == Origin::Relist));
    let mut missed = Vec::from_iter(missed.into_iter().map(|change| describe(Some(change))));
    missed.sort_by_key(|change| change.split(' ').nth(1).map(str::to_owned));
    assert_eq!(missed, ["update changed", "delete deleted", "delete replaced", "create replaced"]);
    rig.other.create(&map("next", "red")).await.unwrap();
    assert_eq!(describe(changes.next().await), "create next");
}

#[tokio::test]
async fn only_the_listed_namespaces_are_watched() {
    let plane = plane().await;
    let (a, b) = (plane.namespace().await, plane.namespace().await);
    let options = CacheOptions::new().namespaces([&a]).namespace_with_labels(&b, "colour=blue");
    let rig = rig_caching::<ConfigMap>(options).await;
    let client = rig.cluster.client();
    for namespace in [&a, &b, &rig.namespace] {
        for colour in ["red", "blue"] {
            client.namespaced(namespace).create(&map(colour, colour)).await.unwrap();
        }
    }
    rig.requests();

    assert_eq!(client.list::<ConfigMap>(Query::all()).await.unwrap().len(), 3);
    assert!(client.get::<ConfigMap>((&b, "red")).await.unwrap().is_none());
    assert_eq!(rig.requests(), [""; 0]);
    assert!(rig.client.get::<ConfigMap>("red").await.unwrap().is_some());
    assert_eq!(rig.requests(), ["get configmaps red"]);
}

#[tokio::test]
async fn an_index_holds_many_values_and_can_be_added_late() {
    let rig = rig_caching::<Thing>(CacheOptions::new()).await;
    raw_thing(&rig, "ab", json!({"parts": [{"name": "a"}, {"name": "b"}]})).await;
    raw_thing(&rig, "b", json!({"parts": [{"name": "b"}]})).await;
    let parts =
        |thing: &Thing| Vec::from_iter(thing.spec.parts.iter().map(|part| part.name.clone()));
    rig.cluster.cache().index("part", parts).unwrap();
    assert_fails(rig.cluster.cache().index("part", parts), "already has an index");

    let with =
        async |part| names(rig.client.list::<Thing>(Query::all().indexed("part", part)).await);
    eventually(async || with("b").await).is(["ab", "b"]).await;
    let b = rig.client.get::<Thing>("b").await.unwrap().unwrap();
    rig.client.edit(&b, |b| b.spec.parts[0].name = "a".into()).await.unwrap();
    assert_eq!([with("a").await, with("b").await], [vec!["ab", "b"], vec!["ab"]]);
    assert_eq!(
        names(rig.client.live().list::<Metadata<Thing>>(Query::all().indexed("part", "b")).await),
        ["ab"]
    );
}

#[tokio::test]
async fn a_default_transform_applies_to_every_kind() {
    let plane = plane().await;
    let namespace = plane.namespace().await;
    let strip = |object: &mut DynamicObject| object.metadata.labels = None;
    let defaults = CacheOptions::new().namespaces([&namespace]).transform(strip);
    let rig =
        rig_with(|_| CacheConfig::new().defaults(defaults).kind::<ConfigMap>(CacheOptions::new()))
            .await;
    let client = rig.cluster.client().namespaced(&namespace);
    client.create(&map("a", "red")).await.unwrap();

    let found = client.list::<ConfigMap>(Query::all().label("colour", "red")).await.unwrap();
    assert_eq!((colour(&found[0]), &found[0].metadata.labels), ("red", &None));
}

#[tokio::test]
async fn decoded_objects_stay_within_the_budget_unless_their_kind_is_kept() {
    let kept = CacheOptions::new().keep_decoded(true).keep_managed_fields(true);
    let rig = rig_with(|cache| {
        cache.decoded_budget(0).kind::<ConfigMap>(kept).kind::<Pod>(CacheOptions::new())
    })
    .await;
    rig.other.create(&map("a", "red")).await.unwrap();
    rig.other.create(&pod("a")).await.unwrap();
    let map = eventually(async || rig.client.get::<ConfigMap>("a").await.unwrap()).await;
    let pod = eventually(async || rig.client.get::<Pod>("a").await.unwrap()).await;

    assert!(map.metadata.managed_fields.is_some());
    assert!(Arc::ptr_eq(&map, &rig.client.get("a").await.unwrap().unwrap()));
    assert!(!Arc::ptr_eq(&pod, &rig.client.get("a").await.unwrap().unwrap()));
}

#[tokio::test]
async fn a_kind_can_be_cached_on_first_read_or_never() {
    let rig = rig_with(|cache| cache.cache_on_first_read().never::<Pod>()).await;
    let _watched_all_the_same = rig.cluster.cache().changes::<Pod>().unwrap();
    rig.other.create(&map("a", "red")).await.unwrap();
    assert!(rig.client.get::<ConfigMap>("a").await.unwrap().is_some());
    rig.watching().await;
    rig.requests();

    assert!(rig.client.get::<ConfigMap>("a").await.unwrap().is_some());
    assert!(rig.client.get::<Pod>("a").await.unwrap().is_none());
    assert_eq!(rig.requests(), ["get pods a"]);
}

#[tokio::test]
async fn a_resync_replays_the_store_without_the_server() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new().resync(Duration::from_millis(50))).await;
    let mut changes = rig.cluster.cache().changes::<ConfigMap>().unwrap();
    rig.other.create(&map("a", "red")).await.unwrap();

    assert_eq!(describe(changes.next().await), "create a");
    let replay = changes.next().await;
    assert_eq!(replay.as_ref().unwrap().origin(), Origin::Resync);
    assert_eq!(describe(replay), "update a");
    assert!(rig.proxy.log().is_empty());
}

#[tokio::test]
async fn a_watch_ends_with_its_last_user() {
    let rig = rig().await;
    let cache = rig.cluster.cache().dynamic(Kind::of::<Thing>());
    let (first, second) =
        (cache.changes::<DynamicObject>().unwrap(), cache.changes::<Thing>().unwrap());
    cache.wait_for_sync().await;

    drop(first);
    assert_eq!(rig.metric("windlass_cache_objects"), Some(0.0));
    drop(second);
    assert_eq!(rig.metric("windlass_cache_objects"), None);
    rig.requests();
    assert!(rig.client.get::<Thing>("a").await.unwrap().is_none());
    assert_eq!(rig.requests(), ["get things a"]);
}
