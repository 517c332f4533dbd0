//! Conversion between the versions of a custom kind.

use std::sync::Arc;

use kube::api::{Api, ApiResource, DynamicObject, PostParams};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use windlass::prelude::*;
use windlass_test::{ControlPlane, assert_round_trip, eventually};

use super::support::{offline, post, post_raw, run};
use super::versions::{conversion, v1, v2, v3};

const V1: &str = "webhook.example.com/v1";
const V2: &str = "webhook.example.com/v2";
const V3: &str = "webhook.example.com/v3";

fn steps() -> Value {
    json!([{"name": "boil", "future": {"a": 1}}, {"name": "pour", "future": 2}])
}

fn timer(seconds: i64) -> Value {
    json!({
        "apiVersion": V1,
        "kind": "Timer",
        "metadata": {"name": "tea", "labels": {"a": "b"}, "annotations": {"c": "d"}, "finalizers": ["e.f/g"]},
        "spec": {"seconds": seconds, "repeat": true, "steps": steps()},
    })
}

fn conversion_review(to: &str, objects: Vec<Value>) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "ConversionReview",
        "request": {"uid": "u1", "desiredAPIVersion": to, "objects": objects},
    })
}

#[test]
fn metadata_and_unknown_fields_are_carried_over() {
    let mut old = timer(120);
    old["metadata"]["future"] = json!(1);
    let new = conversion().convert(&old, V2).unwrap();
    let spec = json!({"minutes": 2, "repeat": true, "steps": steps()});
    assert_eq!(
        new,
        json!({"apiVersion": V2, "kind": "Timer", "metadata": old["metadata"], "spec": spec})
    );

    let newest = conversion().convert(&new, V3).unwrap();
    assert_eq!(newest["spec"], json!({"tens": 12, "plan": {"actions": steps()}}));
    assert_eq!(newest["metadata"]["annotations"], json!({"c": "d", "repeat": "yes"}));
    assert_eq!(conversion().convert(&newest, V1).unwrap(), old);
}

#[test]
fn a_default_of_the_old_version_is_written_out() {
    let old = json!({"apiVersion": V1, "kind": "Timer", "metadata": {}, "spec": {"seconds": 60, "steps": []}});
    assert_eq!(
        conversion().convert(&old, V2).unwrap()["spec"],
        json!({"minutes": 1, "repeat": false, "steps": []})
    );
}

#[test]
fn a_null_in_free_form_json_survives() {
    let mut old = timer(60);
    old["spec"]["steps"][0]["values"] = json!({"unset": null});
    let there = conversion().convert(&old, V3).unwrap();
    assert_eq!(conversion().convert(&there, V1).unwrap(), old);
    assert_round_trip(&conversion(), &old);
}

#[test]
#[should_panic(expected = "/spec/seconds")]
fn the_round_trip_check_names_what_was_lost() {
    assert_round_trip(&Conversion::hub::<v1::Timer>().spoke::<v3::Timer>(), &timer(65));
}

#[tokio::test]
async fn one_bad_object_fails_its_batch_and_is_named() {
    let server = offline(conversion());
    let mut stranger = timer(60);
    stranger["kind"] = json!("Clock");
    let mut mistyped = timer(60);
    mistyped["spec"]["seconds"] = json!("x");
    for (to, object, cause) in [
        (V2, timer(61), "tea to webhook.example.com/v2: not whole minutes"),
        (V2, mistyped, "spec.seconds"),
        (V2, stranger, "no conversion is registered"),
        (V2, json!(7), "no conversion is registered"),
        (V2, timer(-60), "internal error occurred during conversion"),
        (V1, timer(60), "already"),
        ("webhook.example.com/v9", timer(60), "v9 is not a known version"),
    ] {
        let reply = post(&server, "/convert", conversion_review(to, vec![timer(60), object])).await;
        let response = &reply["response"];
        assert_eq!(
            (&response["uid"], &response["result"]["status"]),
            (&json!("u1"), &json!("Failure"))
        );
        assert_eq!(response["convertedObjects"], json!([]));
        assert!(response["result"]["message"].as_str().unwrap().contains(cause), "{reply}");
    }
    assert!(
        server
            .metrics()
            .render()
            .contains("\ncontroller_runtime_conversion_webhook_panics_total 1\n")
    );
    assert_eq!(post_raw(&server, "/convert", "application/json", "{}".into()).await.status(), 400);
}

#[tokio::test]
async fn a_long_list_keeps_its_order() {
    let review = conversion_review(V2, (0..2000).map(|minutes| timer(minutes * 60)).collect());
    let reply = post(&offline(conversion()), "/convert", review).await;
    let converted = reply["response"]["convertedObjects"].as_array().unwrap();
    assert!(
        converted.iter().map(|object| object["spec"]["minutes"].as_i64()).eq((0..2000).map(Some))
    );
}

#[tokio::test]
async fn an_operator_can_watch_a_version_that_needs_its_own_webhook() {
    let plane = ControlPlane::shared().await;
    let (namespace, local) = (plane.namespace().await, plane.local_webhooks());
    let api = |resource| {
        Api::<DynamicObject>::namespaced_with(plane.kube_client(), &namespace, &resource)
    };

    // Store an object, and leave the API server with nobody to convert it.
    let earlier =
        windlass::webhook::Server::new("timers", local.config(), &super::support::no_cluster());
    earlier.add(conversion()).unwrap();
    let running = run(&earlier).await;
    local.install(&earlier).await;
    let stored = serde_json::from_value(timer(180)).unwrap();
    api(ApiResource::erase::<v1::Timer>(&()))
        .create(&PostParams::default(), &stored)
        .await
        .unwrap();
    running.abort();
    running.await.unwrap_err();

    let (sender, minutes) = tokio::sync::watch::channel(None);
    let manager =
        Manager::builder("timers").config(plane.config()).webhooks(local.config()).build().unwrap();
    let reconcile = move |timer: Arc<v2::Timer>, _: Context| {
        sender.send_replace(Some(timer.spec.minutes));
        async { Ok(Action::done()) }
    };
    manager.add(Controller::for_kind::<v2::Timer>().reconcile(reconcile)).unwrap();
    manager.add(conversion()).unwrap();
    let _running = AbortOnDropHandle::new(tokio::spawn(async move { manager.run().await }));
    eventually(async || *minutes.borrow()).is(Some(3)).await;

    let newest = api(ApiResource::erase::<v3::Timer>(&())).get("tea").await.unwrap();
    assert_eq!(newest.data["spec"]["plan"]["actions"], steps());
}
