//! `get` and `list`, in every view.

use std::time::Duration;

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod, Secret};
use kube::core::{DynamicObject, ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass::{
    CacheConfig, CacheOptions, Client, Cluster, Config, ErrorKind, Key, Kind, Metadata, Object,
    Query,
};
use windlass_test::{MemoryServer, Requests, eventually};

use crate::rig::*;

#[derive(kube::Resource, Clone, Debug, Deserialize, Serialize)]
#[resource(inherit = Pod)]
struct SlimPod {
    metadata: ObjectMeta,
    spec: SlimSpec,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct SlimSpec {
    restart_policy: String,
}

#[tokio::test]
async fn one_watch_serves_the_typed_the_slim_and_the_metadata_view() {
    let rig = rig_caching::<Pod>(CacheOptions::new()).await;
    rig.other.create(&pod("web")).await.unwrap();

    let typed = eventually(async || rig.client.get::<Pod>("web").await.unwrap()).await;
    let slim = rig.client.get::<SlimPod>("web").await.unwrap().unwrap();
    let metadata = rig.client.get::<Metadata<Pod>>("web").await.unwrap().unwrap();

    assert_eq!(slim.spec.restart_policy, "Always");
    assert_eq!(metadata.metadata, typed.metadata);
    assert_eq!(typed.metadata.managed_fields, None);
    assert!(rig.proxy.log().is_empty(), "{:?}", rig.proxy.log());
}

#[tokio::test]
async fn a_dynamic_read_moves_its_kind_to_json() {
    let rig = rig_caching::<Pod>(CacheOptions::new()).await;
    rig.other.create(&pod("web")).await.unwrap();
    let pods = rig.client.dynamic(Kind::of::<Pod>());

    let web = pods.get::<DynamicObject>("web").await.unwrap().unwrap();
    assert_eq!(web.data["spec"]["restartPolicy"], "Always");
    assert_eq!(web.types.as_ref().unwrap().kind, "Pod");

    let as_json =
        || Requests::watch::<Pod>().matching(|r| r.header("accept") == Some("application/json"));
    eventually(async || rig.proxy.log().count(as_json())).is(1).await;
    rig.requests();
    assert_eq!(names(pods.list::<DynamicObject>(Query::all()).await), ["web"]);
    assert_eq!(rig.requests(), [""; 0]);
}

#[tokio::test]
async fn a_kind_that_is_not_cached_is_read_from_the_server_and_stays_so() {
    let rig = rig().await;
    rig.other.create(&object::<Secret>(json!({"metadata": {"name": "key"}}))).await.unwrap();

    assert!(rig.client.get::<Secret>("key").await.unwrap().is_some());
    assert!(rig.client.get::<Secret>("absent").await.unwrap().is_none());
    assert!(rig.client.get::<Namespace>(&rig.namespace).await.unwrap().is_some());
    for _ in 0..25 {
        assert_eq!(names(rig.client.list::<Secret>(Query::all()).await), ["key"]);
    }

    assert_eq!(rig.proxy.log().count(Requests::watches()), 0);
    assert_eq!(logged(&["CacheConfig::kind::<Secret>"]).len(), 1);
    assert_eq!(
        rig.metric(r#"windlass_live_reads_total{kind="Secret.v1",verb="list"}"#),
        Some(25.0)
    );
}

#[tokio::test]
async fn a_watch_of_metadata_does_not_answer_for_whole_objects() {
    let rig = rig_caching::<Metadata<ConfigMap>>(CacheOptions::new()).await;
    rig.other.create(&map("a", "red")).await.unwrap();

    eventually(async || rig.client.list_keys::<ConfigMap>(Query::all()).await.unwrap().len())
        .is(1)
        .await;
    assert_eq!(colour(&rig.client.get("a").await.unwrap().unwrap()), "red");
    assert_eq!(rig.requests(), ["get configmaps a"]);
}

#[tokio::test]
async fn cached_and_live_lists_agree_and_are_sorted() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let owner = rig.other.create(&thing("owner", 1)).await.unwrap();
    for (name, colour) in [("d", "red"), ("a", "blue"), ("c", "red"), ("b", "green")] {
        let mut map = map(name, colour);
        if name > "b" {
            map.set_controller(&owner).unwrap();
        }
        rig.client.create(&map).await.unwrap();
    }

    for (query, expected) in [
        (Query::all(), "abcd"),
        (Query::all().label("colour", "red"), "cd"),
        (Query::all().labels("colour in (red, blue)").labels("colour != red"), "a"),
        (Query::all().labels("!colour"), ""),
        (Query::all().fields("metadata.name!=c"), "abd"),
        (Query::owned_by(&owner).fields("metadata.name=d"), "d"),
    ] {
        for client in [&rig.client, &rig.client.live()] {
            assert_eq!(
                names(client.list::<ConfigMap>(query.clone()).await).concat(),
                expected,
                "{query:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_selector_on_any_other_field_is_left_to_the_server() {
    let rig = rig_caching::<Pod>(CacheOptions::new()).await;
    rig.client.create(&pod("web")).await.unwrap();

    let list = async |fields| rig.client.list::<Pod>(Query::all().fields(fields)).await;
    assert_eq!(names(list("status.phase=Pending").await), ["web"]);
    assert_eq!(names(list("status.phase=Running").await), [""; 0]);
    assert_fails(list("spec.colour=red").await, "field label not supported");
}

#[tokio::test]
async fn a_paged_list_fetches_each_page_as_it_is_needed() {
    let rig = rig().await;
    for name in ["a", "b", "c", "d", "e"] {
        rig.other.create(&map(name, "red")).await.unwrap();
    }

    let mut maps = rig.client.list_paged::<ConfigMap>(Query::all(), 2);
    assert_eq!(maps.try_next().await.unwrap().unwrap().name(), "a");
    assert_eq!(rig.requests().len(), 1);
    assert_eq!(names(maps.try_collect().await), ["b", "c", "d", "e"]);
    assert_eq!(rig.requests().len(), 2);
}

#[tokio::test]
async fn one_bad_object_is_named_and_stops_nothing_else() {
    let rig = rig_caching::<Thing>(CacheOptions::new()).await;
    raw_thing(&rig, "bad", json!({"size": "a private value"})).await;
    raw_thing(&rig, "good", json!({"size": 1})).await;
    eventually(async || rig.client.list_keys::<Thing>(Query::all()).await.unwrap().len())
        .is(2)
        .await;

    let error = rig.client.get::<Thing>("bad").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Decode);
    assert!(
        error.to_string().contains("spec.size") && !error.to_string().contains("private"),
        "{error}"
    );
    assert_fails(rig.client.list::<Thing>(Query::all()).await, "/bad");
    assert_eq!(names(rig.client.list::<Thing>(Query::all().skip_undecodable()).await), ["good"]);
    assert_eq!(logged(&["does not fit", &format!("{}/bad", rig.namespace)]).len(), 1);
    assert_eq!(rig.metric("windlass_cache_undecodable_objects"), Some(1.0));

    let bad = rig.client.get::<Metadata<Thing>>("bad").await.unwrap().unwrap();
    rig.client.add_finalizer(&bad, "core.test/hold").await.unwrap();
    rig.client.delete(&bad).await.unwrap();
    rig.client.remove_finalizer(&bad, "core.test/hold").await.unwrap();
    assert_eq!(names(rig.client.list::<Thing>(Query::all()).await), ["good"]);
    eventually(async || rig.metric("windlass_cache_undecodable_objects")).is(Some(0.0)).await;
}

#[tokio::test]
async fn bad_input_is_refused_before_any_request() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let (client, anywhere) = (&rig.client, rig.cluster.client());

    assert_fails(client.list::<Pod>(Query::all().labels("a b")).await, "malformed label selector");
    assert_fails(client.list::<Pod>(Query::all().fields("a")).await, "malformed field selector");
    assert_fails(client.list::<Pod>(Query::in_namespace("")).await, "namespace is empty");
    assert_fails(
        client.list::<Pod>(Query::all().indexed("node", "a")).await,
        "no index called \"node\"",
    );
    assert_fails(
        client.list::<ConfigMap>(Query::all().indexed("x", "a")).await,
        "no index called \"x\"",
    );
    assert_fails(client.list::<Pod>(Query::owned_by(&thing("unsaved", 1))).await, "no uid");
    assert_fails(client.get::<Pod>(("elsewhere", "web")).await, "not elsewhere");
    assert_fails(client.get::<Pod>("../secrets/key").await, "may not be");
    assert_fails(anywhere.get::<ConfigMap>("a").await, "needs a namespace");
    assert_fails(anywhere.create(&pod("web")).await, "needs a namespace");
    assert_fails(client.get::<DynamicObject>("a").await, "needs its kind");
    assert_eq!(rig.requests(), [""; 0]);
}

#[tokio::test]
async fn a_kind_can_be_cached_by_name() {
    let kind = Kind::new("v1", "ConfigMap");
    let rig = rig_with(|cache| cache.dynamic_kind(kind.clone(), CacheOptions::new())).await;
    rig.other.create(&map("a", "red")).await.unwrap();
    let maps = rig.client.dynamic(kind);
    eventually(async || names(maps.list::<DynamicObject>(Query::all()).await)).is(["a"]).await;
    assert_eq!(rig.requests(), [""; 0]);
}

#[tokio::test]
async fn a_dynamic_kind_is_unknown_until_its_crd_arrives() {
    let rig = rig().await;
    let late = rig.client.dynamic(Kind::new("late.test/v1", "Late"));
    let error = late.list::<DynamicObject>(Query::all()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnknownKind);
    assert!(error.to_string().contains("Late") && !error.is_not_found(), "{error}");

    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"kind": "Late", "plural": "latecomers"});
    let spec =
        json!({"group": "late.test", "scope": "Cluster", "names": names, "versions": [version]});
    rig.plane
        .install_definition(object(
            json!({"metadata": {"name": "latecomers.late.test"}, "spec": spec}),
        ))
        .await;

    let one: DynamicObject = object(json!({"metadata": {"name": "one"}}));
    eventually(async || late.create(&one).await).await;
    assert_eq!(
        late.list_keys::<DynamicObject>(Query::all()).await.unwrap(),
        [Key::cluster_scoped("one")]
    );
}

#[tokio::test]
async fn waiting_ends_with_the_state_or_with_the_deadline() {
    let rig = rig().await;
    let standalone =
        Client::new(Config::from_kubeconfig(rig.proxy.kubeconfig())).namespaced(&rig.namespace);
    let created = rig.other.create(&map("a", "red")).await.unwrap();
    let blue = |map: Option<&ConfigMap>| map.is_some_and(|map| colour(map) == "blue");

    assert_fails(standalone.wait_for("a", Duration::from_millis(100), blue).await, "did not reach");
    rig.proxy.take_log();
    let repaint = async {
        eventually(async || rig.proxy.log().count(Requests::watch::<ConfigMap>()) > 0)
            .is(true)
            .await;
        rig.proxy.cut();
        rig.other.edit(&created, paint("blue")).await.unwrap();
    };
    let (found, ()) =
        tokio::join!(standalone.wait_for("a", Duration::from_secs(60), blue), repaint);
    assert_eq!(colour(&found.unwrap().unwrap()), "blue");

    let nobody = Client::new(rig.plane.user("nobody", &[]).await.config());
    let refusal = nobody.wait_for((&rig.namespace, "a"), Duration::from_secs(60), blue).await;
    assert!(refusal.unwrap_err().is_forbidden());
}

#[tokio::test]
async fn a_kind_says_whether_it_is_namespaced() {
    let client = rig().await.other;
    let ask =
        async |kind| client.dynamic(Kind::new("v1", kind)).is_namespaced::<DynamicObject>().await;
    assert_eq!((ask("Secret").await.unwrap(), ask("Node").await.unwrap()), (true, false));
    assert_eq!(ask("Secrit").await.unwrap_err().kind(), ErrorKind::UnknownKind);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_is_repeated_shows_each_change_at_once() {
    for options in [CacheOptions::new(), CacheOptions::new().keep_decoded(true)] {
        let server = MemoryServer::new();
        let cache = CacheConfig::new().kind::<ConfigMap>(options);
        let cluster = Cluster::start("lister", server.config(), cache).unwrap();
        let (all, client) = (cluster.client(), cluster.client().namespaced("default"));
        for n in 0..200 {
            client.create(&map(&format!("{n:03}"), "red")).await.unwrap();
        }
        let expect = async |length, first: &str| {
            for _ in 0..4 {
                let maps = all.list::<ConfigMap>(Query::all()).await.unwrap();
                assert_eq!((maps.len(), colour(&maps[0])), (length, first));
            }
        };
        expect(200, "red").await;
        let blue = client.edit(&map("000", ""), paint("blue")).await.unwrap();
        expect(200, "blue").await;
        assert_eq!(
            names(all.list::<ConfigMap>(Query::all().label("colour", "blue")).await),
            ["000"]
        );
        assert_eq!(all.list::<Metadata<ConfigMap>>(Query::all()).await.unwrap().len(), 200);
        client.delete(&blue).await.unwrap();
        expect(199, "red").await;
    }
}
