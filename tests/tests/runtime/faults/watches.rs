//! What a cache and a controller make of watches that fail, on the real server.

use std::future::pending;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::json;
use windlass::prelude::*;
use windlass::{CacheConfig, CacheOptions, Cluster};
use windlass_behaviour::{is_watching, object};
use windlass_test::{Requests, eventually};

use super::rig::{map, plane, rig};

#[tokio::test]
async fn each_of_many_watches_recovers_from_each_of_many_cuts() {
    let plane = plane().await;
    let (proxy, admin) = (plane.proxy().await, Client::new(plane.config()));
    let namespaces = futures::future::join_all((0..7).map(|_| plane.namespace())).await;
    let cache = CacheConfig::new().kind::<ConfigMap>(CacheOptions::new().namespaces(&namespaces));
    let cluster = Cluster::start("many", proxy.config(), cache).unwrap();

    for round in 1..=4 {
        eventually(async || is_watching(&cluster)).await;
        proxy.cut();
        for namespace in &namespaces {
            admin.namespaced(namespace).create(&map(&format!("round-{round}"))).await.unwrap();
        }
        let cached = async || cluster.client().list_keys::<ConfigMap>(Query::all()).await.unwrap();
        eventually(async || cached().await.len()).is(7 * round).await;
    }
}

#[tokio::test]
async fn a_key_that_failed_in_an_outage_is_retried_when_it_ends() {
    let rig = rig().await;
    let (attempts, successes) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicU32::new(0)));
    let counts = (attempts.clone(), successes.clone());
    let (trigger, triggers) = tokio::sync::mpsc::channel(1);
    let controller = Controller::for_kind::<ConfigMap>()
        .watches(Source::channel(triggers))
        .backoff(|_| Duration::from_secs(3600))
        .reconcile(move |map: Arc<ConfigMap>, cx: Context| {
            let (attempts, successes) = counts.clone();
            async move {
                let outcome = cx.client().get::<Secret>(map.key()).await;
                attempts.fetch_add(1, Relaxed);
                successes.fetch_add(outcome.is_ok().into(), Relaxed);
                outcome?;
                Ok(Action::done())
            }
        });
    tokio::spawn(controller.run_until(rig.cluster.clone(), pending::<()>()));
    let stored = rig.other.create(&map("a")).await.unwrap();
    eventually(async || successes.load(Relaxed)).is(1).await;

    let outage = rig.proxy.refuse();
    trigger.send(stored.key()).await.unwrap();
    eventually(async || attempts.load(Relaxed) == 2 && !is_watching(&rig.cluster)).await;
    drop(outage);
    eventually(async || successes.load(Relaxed)).is(2).await;
}

#[tokio::test]
async fn the_kind_that_is_back_first_does_not_find_the_others_stale() {
    let rig = rig().await;
    let mut maps = rig.cluster.cache().changes::<ConfigMap>().unwrap();
    let _secrets = rig.cluster.cache().changes::<Secret>().unwrap();
    eventually(async || is_watching(&rig.cluster)).await;

    let outage = rig.proxy.on(Requests::all()).fail(500);
    rig.proxy.cut();
    eventually(async || outage.hits() >= 4).await;
    let secret: Secret = object(json!({"metadata": {"name": "a"}}));
    rig.other.create(&secret).await.unwrap();
    rig.other.create(&map("a")).await.unwrap();
    let slow = rig.proxy.on(Requests::all().of::<Secret>()).hold_reply();
    drop(outage);
    eventually(async || slow.hits() > 0).await;

    maps.next().await.unwrap();
    let (secret, ()) = tokio::join!(biased; rig.client.get::<Secret>("a"), async { drop(slow) });
    assert!(secret.unwrap().is_some());
}

#[tokio::test]
async fn a_late_listener_never_gets_metadata_in_place_of_the_object() {
    let rig = rig().await;
    rig.other.create(&map("a")).await.unwrap();
    let mut names = rig.cluster.cache().changes::<Metadata<ConfigMap>>().unwrap();
    names.next().await.unwrap();

    let change = rig.cluster.cache().changes::<ConfigMap>().unwrap().next().await.unwrap();
    assert!(change.before().is_none());
    assert_eq!(change.after().unwrap().object().unwrap().data, map("a").data);
}

#[tokio::test]
async fn a_lost_create_is_waited_for_while_the_watch_is_down_too() {
    let rig = rig().await;
    let of_the_cache = |request: &windlass_test::LoggedRequest| {
        request.parameter("watch").or(request.parameter("limit")).is_some()
    };
    let _down = rig.proxy.on(Requests::all().matching(of_the_cache)).fail(500);
    let _cached = rig.cluster.cache().changes::<ConfigMap>().unwrap();
    assert_eq!(rig.client.list::<ConfigMap>(Query::all()).await.unwrap(), []);

    let on_its_way = rig.proxy.on(Requests::writes()).hold();
    let unnamed: ConfigMap = object(json!({"metadata": {"generateName": "a-"}}));
    tokio::select! {
        _ = rig.client.create(&unnamed) => panic!("the create is held"),
        () = eventually(async || on_its_way.hits()).is(1) => {}
    }
    let lists = || rig.proxy.log().count(Requests::list::<ConfigMap>().answered(200));
    let before = lists();
    let land = async move {
        eventually(async || lists() > before).await;
        drop(on_its_way);
    };
    let (listed, ()) = tokio::join!(rig.client.list::<ConfigMap>(Query::all()), land);
    assert_eq!(listed.unwrap().len(), 1);
}

#[tokio::test]
async fn a_gateways_404_deletes_nothing() {
    let rig = rig().await;
    rig.other.create(&map("a")).await.unwrap();
    let mut changes = rig.cluster.cache().changes::<ConfigMap>().unwrap();
    changes.next().await.unwrap();
    eventually(async || is_watching(&rig.cluster)).await;

    let lost = http::Response::builder().status(404).body("404 page not found\n");
    let gateway = rig.proxy.on(Requests::all()).respond(lost.unwrap());
    rig.proxy.cut();
    eventually(async || gateway.hits() > 4).await;
    assert!(!is_watching(&rig.cluster));
    assert!(rig.client.get::<ConfigMap>("a").await.unwrap().is_some());

    drop(gateway);
    rig.other.create(&map("b")).await.unwrap();
    assert_eq!(changes.next().await.unwrap().key().name(), "b");
}

#[tokio::test]
async fn a_list_that_times_out_whole_is_fetched_in_pages() {
    let rig = rig().await;
    rig.other.create(&map("a")).await.unwrap();
    let mut names = rig.cluster.cache().changes::<Metadata<ConfigMap>>().unwrap();
    names.next().await.unwrap();

    let whole = Requests::list::<ConfigMap>().matching(|list| list.parameter("limit").is_none());
    let too_slow = rig.proxy.on(whole).fail(504);
    let mut objects = rig.cluster.cache().changes::<ConfigMap>().unwrap();
    eventually(async || objects.next().await).await;
    assert_eq!(too_slow.hits(), 1);
}
