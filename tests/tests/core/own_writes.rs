//! A read sees every earlier write, whatever the watch and the network do.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, ServiceAccount};
use serde_json::json;
use windlass::{CacheOptions, DeleteOptions, Metadata, Object, Patch, Query};
use windlass_test::{Requests, eventually};

use crate::rig::*;

async fn colours(rig: &Rig) -> Vec<String> {
    let maps = rig.client.list::<ConfigMap>(Query::all()).await.unwrap();
    maps.iter().map(|map| colour(map).to_owned()).collect()
}

fn unnamed(colour: &str) -> ConfigMap {
    let mut map = map("", colour);
    (map.metadata.name, map.metadata.generate_name) = (None, Some("map-".into()));
    map
}

#[tokio::test]
async fn writes_show_at_once_and_handlers_still_get_every_true_change() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let changes = rig.cluster.cache().changes::<ConfigMap>().unwrap();
    let watches = rig.proxy.on(Requests::watches()).hold();

    let first = rig.client.create(&map("a", "red")).await.unwrap();
    assert_eq!(colours(&rig).await, ["red"]);
    rig.client.edit(&first, paint("blue")).await.unwrap();
    assert_eq!(
        names(rig.client.list::<ConfigMap>(Query::all().label("colour", "blue")).await),
        ["a"]
    );
    rig.client.delete(&first).await.unwrap();
    assert_eq!(colours(&rig).await, [""; 0]);
    rig.client.create(&map("a", "green")).await.unwrap();
    assert_eq!(rig.requests().len(), 4, "no read went to the server");

    drop(watches);
    let mut changes = changes.map(|change| {
        let sides = [change.before(), change.after()];
        sides.map(|side| {
            side.map(|side| colour(&side.object().unwrap()).to_owned()).unwrap_or_default()
        })
    });
    for expected in [["", "red"], ["red", "blue"], ["blue", ""], ["", "green"]] {
        assert_eq!(changes.next().await.unwrap(), expected);
        assert_eq!(colours(&rig).await, ["green"]);
    }
}

#[tokio::test]
async fn a_reply_that_comes_after_later_events_undoes_nothing() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let reply = rig.proxy.on(Requests::create::<ConfigMap>()).hold_reply();
    let overtake = async {
        let created = eventually(async || rig.client.get::<ConfigMap>("a").await.unwrap()).await;
        rig.other.delete(&created).await.unwrap();
        eventually(async || colours(&rig).await).is([""; 0]).await;
        drop(reply);
    };

    let new = map("a", "red");
    tokio::join!(rig.client.create(&new), overtake).0.unwrap();
    assert_eq!(colours(&rig).await, [""; 0]);
}

#[tokio::test]
async fn writes_whose_replies_are_lost_are_seen_and_not_repeated() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let _watches = rig.proxy.on(Requests::watches()).hold();
    let _replies = rig.proxy.on(Requests::writes()).drop_reply();

    rig.client.create(&unnamed("red")).await.unwrap_err();
    let created = rig.client.list::<ConfigMap>(Query::all()).await.unwrap().pop().unwrap();
    rig.client.edit(&created, paint("blue")).await.unwrap_err();
    assert_eq!(colour(&rig.client.get(created.key()).await.unwrap().unwrap()), "blue");
    assert_eq!(rig.requests().len(), 4, "two writes, each settled once");
    assert_eq!((colours(&rig).await, rig.requests().len()), (vec!["blue".into()], 0));

    rig.client.delete(&created).await.unwrap_err();
    assert_eq!(colours(&rig).await, [""; 0]);
}

#[tokio::test]
async fn a_cancelled_create_is_seen() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let _watches = rig.proxy.on(Requests::watches()).hold();
    let _replies = rig.proxy.on(Requests::writes()).hold_reply();

    let new = unnamed("red");
    let landed =
        eventually(async || rig.other.list_keys::<ConfigMap>(Query::all()).await.unwrap().len())
            .is(1);
    tokio::select! {
        outcome = rig.client.create(&new) => panic!("{outcome:?}"),
        () = landed => {}
    }
    assert_eq!(colours(&rig).await, ["red"]);
}

#[tokio::test]
async fn a_list_waits_for_a_lost_create_that_may_still_land() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let _watches = rig.proxy.on(Requests::watches()).hold();
    let _requests = rig.proxy.on(Requests::writes()).drop_request();
    rig.client.create(&unnamed("red")).await.unwrap_err();
    let straggler: ConfigMap = object(rig.proxy.take_log()[0].json());

    let unaffected = rig.client.list::<ConfigMap>(Query::all().label("colour", "blue")).await;
    assert_eq!(names(unaffected), [""; 0]);
    let land_late = async {
        eventually(async || rig.proxy.log().count(Requests::list::<ConfigMap>()) > 2)
            .is(true)
            .await;
        rig.other.create(&straggler).await.unwrap();
    };
    assert_eq!(tokio::join!(colours(&rig), land_late).0, ["red"]);
}

#[tokio::test]
async fn the_wait_for_a_lost_create_ends_with_its_timeout() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let _requests = rig.proxy.on(Requests::writes()).drop_request();
    rig.client.write_timeout(Duration::from_secs(1)).create(&unnamed("red")).await.unwrap_err();
    assert_eq!(rig.proxy.log()[0].parameter("timeout"), Some("1s"));

    assert_eq!(colours(&rig).await, [""; 0]);
    rig.requests();
    assert_eq!((colours(&rig).await.len(), rig.requests().len()), (0, 0));
}

#[tokio::test]
async fn every_way_of_answering_a_delete_hides_the_object() {
    let options = CacheOptions::new;
    let rig = rig_with(|c| {
        c.kind::<Thing>(options()).kind::<Pod>(options()).kind::<ServiceAccount>(options())
    })
    .await;
    let _watches = rig.proxy.on(Requests::watches()).hold();
    let client = &rig.client;

    let robot: ServiceAccount = object(json!({"metadata": {"name": "a"}}));
    client.delete(&client.create(&robot).await.unwrap()).await.unwrap();
    assert_eq!(client.get::<ServiceAccount>("a").await.unwrap(), None);
    client.delete(&client.create(&pod("a")).await.unwrap()).await.unwrap();
    assert_eq!(client.get::<Pod>("a").await.unwrap(), None);

    let held = client.create(&thing("a", 1)).await.unwrap();
    client.add_finalizer(&held, "core.test/hold").await.unwrap();
    client.delete(&held).await.unwrap();
    assert!(client.get::<Thing>("a").await.unwrap().unwrap().is_deleting());
    client.remove_finalizer(&held, "core.test/hold").await.unwrap();
    assert!(client.get::<Thing>("a").await.unwrap().is_none());
    assert_eq!(rig.requests().len(), 8, "no read went to the server");
}

#[tokio::test]
async fn deleting_an_object_that_the_cache_never_saw_also_hides_its_predecessor() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let _watches = rig.proxy.on(Requests::watches()).hold();
    rig.other.delete(&rig.client.create(&map("a", "red")).await.unwrap()).await.unwrap();
    rig.other.create(&map("a", "blue")).await.unwrap();

    rig.client.delete_by_key::<ConfigMap>("a", DeleteOptions::new()).await.unwrap();
    assert_eq!(colours(&rig).await, [""; 0]);
}

#[tokio::test]
async fn a_write_can_leave_and_enter_the_selector() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new().labels("colour!=grey")).await;
    let _watches = rig.proxy.on(Requests::watches()).hold();
    let created = rig.client.create(&map("a", "grey")).await.unwrap();
    assert_eq!(colours(&rig).await, [""; 0]);

    rig.client.edit(&created, paint("red")).await.unwrap();
    assert_eq!(colours(&rig).await, ["red"]);
    rig.client.edit(&created, paint("grey")).await.unwrap();
    assert_eq!(colours(&rig).await, [""; 0]);
}

#[tokio::test]
async fn the_server_judges_a_field_selector() {
    let rig = rig_caching::<Pod>(CacheOptions::new().fields("status.phase=Pending")).await;
    let _watches = rig.proxy.on(Requests::watches()).hold();
    let web = rig.client.create(&pod("web")).await.unwrap();
    assert_eq!(names(rig.client.list::<Pod>(Query::all()).await), ["web"]);

    rig.client.edit_status(&web, |status| status.phase = Some("Running".into())).await.unwrap();
    assert_eq!(rig.client.get::<Pod>("web").await.unwrap(), None);
}

#[tokio::test]
async fn a_write_through_one_view_shows_in_every_other() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let _watches = rig.proxy.on(Requests::watches()).hold();
    rig.client.create(&map("a", "red")).await.unwrap();

    let repaint = Patch::merge(json!({"data": {"colour": "blue"}}));
    rig.client.patch::<Metadata<ConfigMap>>("a", repaint).await.unwrap();
    assert_eq!(colours(&rig).await, ["blue"]);
    assert_eq!(rig.requests().len(), 2);
}

#[tokio::test]
async fn a_list_that_is_older_than_a_write_does_not_undo_it() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let doomed = rig.client.create(&map("a", "red")).await.unwrap();
    let _watches = rig.proxy.on(Requests::watches()).fail(410);
    let whole =
        || Requests::list::<ConfigMap>().matching(|list| list.parameter("limit") == Some("500"));
    let old_list = rig.proxy.on(whole()).times(1).hold_reply();
    let _later_lists = rig.proxy.on(whole()).skip(1).hold();
    rig.proxy.cut();
    eventually(async || old_list.hits()).is(1).await;

    rig.client.delete(&doomed).await.unwrap();
    rig.client.create(&map("b", "blue")).await.unwrap();
    drop(old_list);
    eventually(async || rig.metric("windlass_cache_lists_total")).is(Some(2.0)).await;
    assert_eq!(colours(&rig).await, ["blue"]);
}

#[tokio::test]
async fn without_ordered_versions_a_read_after_a_write_goes_to_the_server() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let _watches = rig.proxy.on(Requests::watches()).hold();
    let mut reply = json!(rig.other.create(&map("a", "red")).await.unwrap());
    reply["metadata"]["resourceVersion"] = json!("not/a/number");
    let reply = http::Response::builder()
        .header("content-type", "application/json")
        .body(reply.to_string());
    let _aggregated = rig.proxy.on(Requests::writes()).respond(reply.unwrap());

    rig.client.patch::<ConfigMap>("a", Patch::merge(json!({}))).await.unwrap();
    assert_eq!(colours(&rig).await, ["red"]);
    assert_eq!(rig.proxy.log().count(Requests::list::<ConfigMap>()), 1);
}
