//! Kubernetes events.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::Api;
use kube::api::ListParams;
use windlass::prelude::*;
use windlass_behaviour::{Stage, sample, start};
use windlass_test::{Requests, eventually};

/// The note and count of each event.
async fn events_of(stage: &Stage) -> Vec<(String, i32)> {
    let events = stage.api::<Event>().list(&Default::default()).await.unwrap();
    let count = |event: &Event| event.series.as_ref().map_or(1, |series| series.count);
    events.iter().map(|event| (event.note.clone().unwrap(), count(event))).collect()
}

#[tokio::test]
async fn kubectl_shows_a_reconcilers_event_under_its_object() {
    let stage = Stage::new().await;
    stage.create("settings").await;
    let manager = stage.manager().build().unwrap();
    let reconcile = async |map: Arc<ConfigMap>, cx: Context| {
        cx.events().warning(&map, "Empty", "it has no data");
        Ok(Action::done())
    };
    manager.add(Controller::for_kind::<ConfigMap>().reconcile(reconcile)).unwrap();
    manager.run_until(eventually(async || events_of(&stage).await.len()).is(1)).await.unwrap();

    let mut describe = stage.plane.kubectl();
    describe.args(["describe", "configmap", "settings", "--namespace", &stage.namespace]);
    let described = String::from_utf8(describe.output().await.unwrap().stdout).unwrap();
    let row: Vec<_> = described.lines().last().unwrap().split_whitespace().collect();
    assert_eq!([&row[..2], &row[3..]].concat().join(" "), "Warning Empty replica it has no data");
}

#[tokio::test]
async fn a_flood_takes_few_writes_and_its_count_is_flushed_on_shutdown() {
    let stage = Stage::new().await;
    let proxy = stage.plane.proxy().await;
    let manager = stage.manager().config(proxy.config()).build().unwrap();
    let mut map = stage.create("noisy").await;
    let run = start(&manager);
    manager.events().normal(&map, "Synced", "again");
    eventually(async || events_of(&stage).await.len()).is(1).await;

    for version in 1..5000 {
        map.metadata.resource_version = Some(version.to_string());
        manager.events().normal(&map, "Synced", "again");
    }
    manager.stop();
    run.await.unwrap().unwrap();
    assert_eq!(events_of(&stage).await, [("again".to_owned(), 5000)]);
    assert_eq!(proxy.log().count(Requests::writes()), 2);
}

#[tokio::test]
async fn a_lost_reply_makes_no_duplicate_and_an_expired_event_comes_back() {
    let stage = Stage::new().await;
    let proxy = stage.plane.proxy().await;
    let _lost = proxy.on(Requests::create::<Event>()).times(1).drop_reply();
    let manager = stage.manager().config(proxy.config()).build().unwrap();
    let map = stage.create("map").await;
    let run = start(&manager);
    manager.events().normal(&map, "Synced", "done");
    eventually(async || proxy.log().count(Requests::create::<Event>().answered(409))).is(1).await;
    assert_eq!(events_of(&stage).await, [("done".to_owned(), 1)]);

    stage.api::<Event>().delete_collection(&Default::default(), &Default::default()).await.unwrap();
    manager.events().normal(&map, "Synced", "done");
    manager.stop();
    run.await.unwrap().unwrap();
    assert_eq!(events_of(&stage).await, [("done".to_owned(), 2)]);
}

#[tokio::test]
async fn awkward_names_and_long_notes_are_accepted() {
    let stage = Stage::new().await;
    let manager = stage.manager().build().unwrap();
    let client = stage.plane.kube_client();
    let role = Api::<ClusterRole>::all(client.clone()).get("system:node").await.unwrap();
    let map = stage.create(&"x".repeat(253)).await;
    let event = windlass::Event::warning(&stage.namespace, "é".repeat(2000));
    manager.events().record(&role, event.action("Audit").related(&map).annotation("ticket", "7"));
    manager.events().normal(&map, &"Long".repeat(50), "fits");
    manager.events().normal(&map, "", "the server wants a reason");
    manager.run_until(manager.elected()).await.unwrap();

    assert_eq!(events_of(&stage).await, [("fits".to_owned(), 1)]);
    assert_eq!(sample(&manager.metrics().render(), "windlass_events_dropped_total"), Some(1.0));
    let ours = ListParams::default().fields(&format!("reason={}", stage.namespace));
    let event =
        Api::<Event>::namespaced(client, "default").list(&ours).await.unwrap().items.remove(0);
    assert_eq!(event.note.unwrap(), "é".repeat(510) + "…");
    assert_eq!(event.related.unwrap().uid, map.metadata.uid);
    assert_eq!(
        (&*event.action.unwrap(), &*event.metadata.annotations.unwrap()["ticket"]),
        ("Audit", "7")
    );
}

#[tokio::test]
async fn a_server_that_never_answers_does_not_hold_up_shutdown() {
    let stage = Stage::new().await;
    let proxy = stage.plane.proxy().await;
    let _held = proxy.on(Requests::writes()).hold();
    let manager = stage.manager().config(proxy.config()).build().unwrap();
    for number in 0..5000 {
        manager.events().normal(&stage.config_map(&format!("map-{number}")), "Synced", "done");
    }
    manager.run_until(manager.elected()).await.unwrap();
    assert!(sample(&manager.metrics().render(), "windlass_events_dropped_total") >= Some(904.0));
}
