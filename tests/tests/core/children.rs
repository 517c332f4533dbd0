//! Declared children.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass::prelude::*;
use windlass::{CacheOptions, Patch};
use windlass_test::eventually;

use crate::rig::*;

/// Declares a red ConfigMap for each part of a Thing, and reports each pass's error, or "".
fn declare_parts(rig: &mut Rig) -> Calls<String> {
    let (report, calls) = calls();
    let declare = async |thing: Arc<Thing>, cx: Context| {
        let children = cx.children(&thing);
        for part in &thing.spec.parts {
            children.apply(map(&part.name, "red")).await?;
        }
        children.prune().await
    };
    rig.run(Controller::for_kind::<Thing>().owns::<ConfigMap>().reconcile(move |thing, cx| {
        let report = report.clone();
        async move {
            report(
                declare(thing, cx).await.err().map(|error| error.to_string()).unwrap_or_default(),
            );
            Ok(Action::done())
        }
    }));
    calls
}

async fn want(rig: &Rig, parts: &[&str]) {
    let parts = Vec::from_iter(parts.iter().map(|name| json!({"name": name})));
    raw_thing(rig, "owner", json!({"parts": parts})).await;
}

async fn expect(rig: &Rig, expected: &[&str]) {
    eventually(async || names(rig.other.list::<ConfigMap>(Query::all()).await)).is(expected).await;
}

#[tokio::test]
async fn children_are_applied_once_repaired_and_pruned() {
    let mut rig = rig().await;
    let _passes = declare_parts(&mut rig);
    want(&rig, &["a", "b"]).await;
    expect(&rig, &["a", "b"]).await;
    let owner = rig.other.get::<Thing>("owner").await.unwrap().unwrap();
    let mut by_hand = map("by-hand", "blue");
    by_hand.set_controller(&owner).unwrap();
    rig.other.create(&by_hand).await.unwrap();

    want(&rig, &["a"]).await;
    expect(&rig, &["a", "by-hand"]).await;
    let mut writes = rig.requests();
    writes.retain(|request| !request.starts_with("list") && !request.starts_with("get /"));
    assert_eq!(writes, ["patch configmaps a", "patch configmaps b", "delete configmaps b"]);

    let drift = Patch::merge(json!({"data": {"colour": "green", "theirs": "kept"}}));
    let a = rig.other.patch::<ConfigMap>("a", drift).await.unwrap();
    assert!(a.is_controlled_by(&owner));
    let data = async || rig.stored::<ConfigMap>("a").await["data"].take();
    eventually(data).is(json!({"colour": "red", "theirs": "kept"})).await;
    rig.other
        .patch::<ConfigMap>("a", Patch::merge(json!({"metadata": {"ownerReferences": null}})))
        .await
        .unwrap();
    eventually(async || {
        rig.other.get::<ConfigMap>("a").await.unwrap().unwrap().is_controlled_by(&owner)
    })
    .is(true)
    .await;
    rig.other.delete(&a).await.unwrap();
    eventually(data).is(json!({"colour": "red"})).await;
}

#[tokio::test]
async fn a_child_is_sent_when_its_content_changes_and_not_when_its_order_does() {
    #[derive(kube::Resource, Clone, Debug, Deserialize, Serialize)]
    #[resource(inherit = ConfigMap)]
    struct Unordered {
        metadata: ObjectMeta,
        data: HashMap<String, String>,
    }

    let mut rig = rig().await;
    let (report, mut calls) = calls();
    rig.run(Controller::for_kind::<Thing>().owns::<ConfigMap>().reconcile(move |thing, cx| {
        let report = report.clone();
        async move {
            let mut stored = Vec::new();
            for value in ["old", "old", "old", "new", "new"] {
                let data = (0..20).map(|key| (key.to_string(), value.to_owned())).collect();
                let child = Unordered { metadata: map("a", "").metadata, data };
                stored.push(cx.children(&thing).apply(child).await?.data["0"].clone());
            }
            report(stored);
            std::future::pending().await
        }
    }));
    want(&rig, &[]).await;

    assert_eq!(calls.next().await, ["old", "old", "old", "new", "new"]);
    assert_eq!(rig.proxy.log().writes().len(), 2);
}

#[tokio::test]
async fn an_object_that_somebody_else_made_is_not_taken_over() {
    let mut rig = rig().await;
    rig.other.create(&map("theirs", "blue")).await.unwrap();
    let mut passes = declare_parts(&mut rig);
    want(&rig, &["theirs"]).await;

    let error = passes.next().await;
    assert!(error.contains("was not declared by this controller"), "{error}");
    assert_eq!(rig.proxy.log().writes(), [""; 0]);
}

#[tokio::test]
async fn children_that_the_selector_hides_are_still_pruned() {
    let mut rig = rig_caching::<ConfigMap>(CacheOptions::new().labels("colour=blue")).await;
    let _passes = declare_parts(&mut rig);
    want(&rig, &["a", "b"]).await;
    expect(&rig, &["a", "b"]).await;
    want(&rig, &["b"]).await;
    expect(&rig, &["b"]).await;
    assert_eq!(rig.proxy.log().writes().len(), 3);
}

#[tokio::test]
async fn a_child_that_is_being_orphaned_stays_orphaned() {
    let mut rig = rig().await;
    let mut passes = declare_parts(&mut rig);
    want(&rig, &["a"]).await;
    assert_eq!([passes.next().await, passes.next().await], ["", ""]);

    // What the garbage collector does, while the owner's watch is behind.
    let _owners = rig.proxy.on(windlass_test::Requests::watch::<Thing>()).hold();
    let orphan = windlass::DeleteOptions::new().propagation(windlass::Propagation::Orphan);
    rig.other.delete_by_key::<Thing>("owner", orphan).await.unwrap();
    rig.other
        .patch::<ConfigMap>("a", Patch::merge(json!({"metadata": {"ownerReferences": null}})))
        .await
        .unwrap();

    assert!(passes.next().await.contains("is being deleted"));
    assert_eq!(rig.proxy.log().writes().len(), 1);
}

#[tokio::test]
async fn a_kind_that_is_not_owned_is_refused() {
    let mut rig = rig().await;
    let (report, mut calls) = calls();
    rig.run(Controller::for_kind::<Thing>().reconcile(move |thing, cx| {
        let report = report.clone();
        async move {
            report(cx.children(&thing).apply(Secret::default()).await);
            Ok(Action::done())
        }
    }));
    want(&rig, &[]).await;
    assert_fails(calls.next().await, ".owns::<Secret>()");
}

#[tokio::test]
async fn a_child_whose_apply_failed_is_not_pruned() {
    let mut rig = rig().await;
    let (report, mut calls) = calls();
    let _refusal = rig.proxy.on(windlass_test::Requests::patch::<ConfigMap>()).skip(1).fail(422);
    rig.run(Controller::for_kind::<Thing>().owns::<ConfigMap>().reconcile(move |thing, cx| {
        let report = report.clone();
        async move {
            cx.children(&thing).apply(map("a", "red")).await?;
            let children = cx.children(&thing);
            report((
                children.apply(map("a", "blue")).await.is_ok(),
                children.prune().await.is_ok(),
            ));
            std::future::pending().await
        }
    }));
    want(&rig, &[]).await;
    assert_eq!(calls.next().await, (false, true));
    assert_eq!(rig.stored::<ConfigMap>("a").await["data"]["colour"], "red");
}

#[tokio::test]
async fn nothing_is_pruned_after_a_child_could_not_be_declared() {
    let mut rig = rig().await;
    let (report, mut calls) = calls();
    rig.run(Controller::for_kind::<Thing>().owns::<ConfigMap>().reconcile(move |thing, cx| {
        let report = report.clone();
        async move {
            let (children, mut child) = (cx.children(&thing), map("a", "red"));
            child.metadata.namespace = Some("elsewhere".into());
            report((children.apply(child).await.map(drop), children.prune().await));
            Ok(Action::done())
        }
    }));
    want(&rig, &[]).await;
    let (applied, pruned) = calls.next().await;
    assert_fails(applied, "another namespace");
    assert_fails(pruned, "nothing is pruned");
}
