//! Deleting one object, or many.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use serde_json::json;
use windlass::{CacheOptions, DeleteOptions, Ignore, Object, Propagation, Query};
use windlass_test::Requests;

use crate::rig::*;

#[tokio::test]
async fn a_delete_spares_a_later_object_of_the_same_name() {
    let rig = rig().await;
    let first = rig.client.create(&map("a", "red")).await.unwrap();
    rig.client.delete(&first).await.unwrap();
    assert_eq!(rig.client.delete(&first).await.ignore_not_found().unwrap(), None);

    rig.client.create(&map("a", "blue")).await.unwrap();
    assert!(rig.client.delete(&first).await.unwrap_err().is_conflict());
    let stale = DeleteOptions::new().if_resource_version("1");
    assert!(rig.client.delete_by_key::<ConfigMap>("a", stale).await.unwrap_err().is_conflict());
    rig.client.delete_by_key::<ConfigMap>("a", DeleteOptions::new()).await.unwrap();
}

#[tokio::test]
async fn options_reach_the_server_and_the_cache_shows_what_lingers() {
    let options = CacheOptions::new;
    let rig = rig_with(|cache| cache.kind::<ConfigMap>(options()).kind::<Pod>(options())).await;
    let _watches = rig.proxy.on(Requests::watches()).hold();
    let mut scheduled = pod("web");
    scheduled.spec.as_mut().unwrap().node_name = Some("node".into());
    let web = rig.client.create(&scheduled).await.unwrap();
    let map = rig.client.create(&map("a", "red")).await.unwrap();

    rig.client
        .delete_with(&web, DeleteOptions::new().grace_period(Duration::from_secs(7)))
        .await
        .unwrap();
    let stopping = rig.client.get::<Pod>("web").await.unwrap().unwrap();
    assert_eq!(stopping.metadata.deletion_grace_period_seconds, Some(7));
    rig.client.delete_with(&web, DeleteOptions::new().grace_period(Duration::ZERO)).await.unwrap();
    assert_eq!(rig.client.get::<Pod>("web").await.unwrap(), None);

    rig.client
        .delete_with(&map, DeleteOptions::new().propagation(Propagation::Foreground))
        .await
        .unwrap();
    let held = rig.client.get::<ConfigMap>("a").await.unwrap().unwrap();
    assert_eq!(held.metadata.finalizers.clone().unwrap(), ["foregroundDeletion"]);
}

#[tokio::test]
async fn deleting_a_job_does_not_orphan_its_pods() {
    let rig = rig().await;
    let template =
        json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}});
    let job: Job = object(json!({"metadata": {"name": "once"}, "spec": {"template": template}}));
    rig.client.delete(&rig.client.create(&job).await.unwrap()).await.unwrap();

    // The server's own default would hold it with the finalizer `orphan`.
    assert_eq!(rig.other.get::<Job>("once").await.unwrap(), None);
}

#[tokio::test]
async fn delete_all_never_widens_by_accident() {
    let rig = rig().await;
    let delete_all =
        async |query| rig.client.delete_all::<ConfigMap>(query, DeleteOptions::new()).await;

    assert_fails(delete_all(Query::all()).await, "selector is empty");
    assert_fails(delete_all(Query::all().labels("")).await, "selector is empty");
    assert_fails(
        delete_all(Query::all().labels(&std::collections::BTreeMap::new())).await,
        "selector is empty",
    );
    assert_fails(delete_all(Query::all().label("colour", "red,x")).await, "malformed");
    let anywhere = rig
        .cluster
        .client()
        .delete_all::<ConfigMap>(Query::all().allow_empty_selector(), DeleteOptions::new());
    assert_fails(anywhere.await, "one namespace");
    assert_eq!(rig.requests(), [""; 0]);
}

#[tokio::test]
async fn what_delete_all_removed_is_gone_for_the_next_read() {
    let rig = rig_caching::<ConfigMap>(CacheOptions::new()).await;
    let _watches = rig.proxy.on(Requests::watches()).hold();
    let owner = rig.client.create(&thing("owner", 1)).await.unwrap();
    for number in 0..20 {
        rig.client.create(&map(&format!("red-{number}"), "red")).await.unwrap();
    }
    let (mut held, mut owned) = (map("held", "red"), map("owned", "blue"));
    held.metadata.finalizers = Some(vec!["core.test/hold".into()]);
    owned.set_controller(&owner).unwrap();
    for map in [held, owned, map("spared", "blue")] {
        rig.client.create(&map).await.unwrap();
    }

    for query in [Query::all().label("colour", "red"), Query::owned_by(&owner)] {
        rig.client.delete_all::<ConfigMap>(query, DeleteOptions::new()).await.unwrap();
    }
    let left = rig.client.list::<ConfigMap>(Query::all()).await.unwrap();
    let left = Vec::from_iter(left.iter().map(|map| (map.name(), map.is_deleting())));
    assert_eq!(left, [("held", true), ("spared", false)]);
    assert_eq!(rig.proxy.log().count(Requests::list::<ConfigMap>()), 1);
}

#[tokio::test]
async fn a_delete_by_key_can_name_the_uid() {
    let client = rig().await.other;
    let uid = client.create(&map("a", "red")).await.unwrap().metadata.uid.clone().unwrap();
    let delete =
        async |uid| client.delete_by_key::<ConfigMap>("a", DeleteOptions::new().if_uid(uid)).await;
    assert!(delete("another").await.unwrap_err().is_conflict());
    delete(&uid).await.unwrap();
}
