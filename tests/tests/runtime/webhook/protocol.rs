//! AdmissionReviews as they are on the wire, including those that no API server would send.

use bytes::Bytes;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use serde_json::{Value, json};
use windlass::webhook::{Admission, Endpoint, Verdict, Webhook};

use super::support::{no_cluster, offline, patch_in, post, post_raw, review, stamp};

const MUTATE: &str = "/mutate--v1-configmap";

#[tokio::test]
async fn a_patch_holds_only_what_the_defaulter_changed() {
    async fn default(pod: &mut Pod, _: &Admission) -> Verdict {
        let spec = pod.spec.get_or_insert_default();
        spec.hostname = None;
        spec.containers[1].tty = Some(true);
        pod.metadata.labels.get_or_insert_default().insert("a/b".into(), "c".into());
        Ok(())
    }
    let server = offline(Webhook::for_kind::<Pod>().defaulter(default));
    let pod = json!({
        "metadata": {"creationTimestamp": null, "deletionTimestamp": "2027-01-01T01:00:00+01:00", "labels": null},
        "spec": {"hostname": "h", "future": 1, "containers": [{"name": "a", "future": 2}, {"name": "b", "future": 3}]},
    });
    let reply = post(&server, "/mutate--v1-pod", review("CREATE", &pod, &Value::Null)).await;
    let expected = json!([
        {"op": "replace", "path": "/metadata/labels", "value": {"a/b": "c"}},
        {"op": "remove", "path": "/spec/hostname"},
        {"op": "add", "path": "/spec/containers/1/tty", "value": true},
    ]);
    assert_eq!(patch_in(&reply), expected);
}

#[tokio::test]
async fn no_change_or_a_delete_gives_no_patch() {
    let server = offline(Webhook::for_kind::<ConfigMap>().defaulter(stamp));
    let expected = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {"uid": "u1", "allowed": true, "status": {"code": 200}},
    });
    let stamped = json!({"data": {"stamped": "yes"}, "future": 1});
    assert_eq!(post(&server, MUTATE, review("CREATE", &stamped, &Value::Null)).await, expected);
    assert_eq!(post(&server, MUTATE, review("DELETE", &Value::Null, &json!({}))).await, expected);
}

#[tokio::test]
async fn a_raw_handler_gets_the_json_and_may_annotate_the_audit_log() {
    let raw = async |object: &mut Value, admission: &Admission| -> Verdict {
        object["anything"] =
            admission.options::<Value>()?.unwrap_or_default()["fieldManager"].take();
        admission.audit("checked", "yes");
        Ok(())
    };
    let server = offline(Webhook::named("raw").resource("*", "*", "*").defaulter(raw));
    let mut request = review("CREATE", &json!({"note": null}), &Value::Null);
    request["request"]["options"] = json!({"fieldManager": "me"});

    let reply = post(&server, "/mutate-raw", request).await;
    assert_eq!(patch_in(&reply), json!([{"op": "add", "path": "/anything", "value": "me"}]));
    assert_eq!(reply["response"]["auditAnnotations"], json!({"checked": "yes"}));
}

#[tokio::test]
async fn a_bad_request_is_refused_with_its_cause() {
    let server = offline(Webhook::for_kind::<ConfigMap>().defaulter(stamp));
    let good = review("CREATE", &json!({"data": "HERE"}), &Value::Null).to_string();
    let with_data = |data: &str| good.replace(r#""HERE""#, data);
    let other_kind = r#""uid":"u1","kind":{"version":"v1","kind":"Secret"}"#;
    let json = "application/json";
    let cases = [
        (json, String::new(), 400, "empty"),
        (json, "{".to_owned(), 400, "cannot decode the review"),
        (json, "{}".to_owned(), 400, "missing field `request`"),
        ("text/plain", with_data("{}"), 400, "text/plain"),
        (json, with_data("{}").replace("/v1", "/v9"), 400, "admission.k8s.io/v9"),
        (json, with_data("{}").replace("CREATE", "PATCH"), 400, "PATCH"),
        (json, with_data("{}").replace(r#""uid":"u1""#, other_kind), 400, "not Secret v1"),
        (json, review("CREATE", &Value::Null, &Value::Null).to_string(), 400, "no object"),
        (json, with_data(r#"{"size": 1}"#), 400, "data.size"),
        (json, with_data(&("[".repeat(500_000) + &"]".repeat(500_000))), 400, "nested"),
        (json, " ".repeat(7 << 20), 413, "too large"),
    ];
    for (content_type, body, code, cause) in cases {
        let response = post_raw(&server, MUTATE, content_type, body).await;
        let reply: Value = serde_json::from_slice(response.body()).unwrap();
        let (allowed, status) = (&reply["response"]["allowed"], &reply["response"]["status"]);
        assert_eq!(
            (response.status().as_u16(), allowed, &status["code"]),
            (200, &json!(false), &json!(code)),
            "{reply}"
        );
        assert!(status["message"].as_str().unwrap().contains(cause), "{reply}");
    }

    let brackets_in_text = with_data(&json!({"a": "\\\"[".repeat(20_000)}).to_string());
    let response =
        post_raw(&server, MUTATE, "Application/JSON; charset=utf-8", brackets_in_text).await;
    assert_eq!(
        patch_in(&serde_json::from_slice(response.body()).unwrap())[0]["path"],
        "/data/stamped"
    );
    assert_eq!(post_raw(&server, "/other", json, good).await.status(), 404);
}

#[tokio::test]
async fn an_object_that_does_not_decode_can_be_repaired_or_lose_its_finalizer() {
    let server = offline(Webhook::for_kind::<ConfigMap>().defaulter(stamp));
    let object = |data: Value, finalizers: Value| json!({"metadata": {"finalizers": finalizers}, "data": data});
    let old = object(json!(1), json!(["a", "b"]));
    for (new, allowed) in [
        (object(json!({}), json!(["a", "b"])), true),
        (object(json!(1), json!(["b"])), true),
        (object(json!(1), json!(["c"])), false),
        (object(json!(2), json!(["b"])), false),
    ] {
        let reply = post(&server, MUTATE, review("UPDATE", &new, &old)).await;
        assert_eq!(reply["response"]["allowed"], allowed, "{new}");
    }
}

#[tokio::test]
async fn plain_http_is_served_beside_the_webhooks() {
    let echo = async |request: http::Request<Bytes>| http::Response::new(request.into_body());
    let server = offline(Endpoint::http("/tools/echo", echo));
    assert_eq!(
        post_raw(&server, "/tools/echo?timeout=1s", "text/plain", "hi".into()).await.body(),
        "hi"
    );
}

#[tokio::test]
async fn a_handler_can_be_called_directly() {
    async fn validate(_: &ConfigMap, admission: &Admission) -> Verdict {
        admission.warn(format!(
            "{} in a dry run: {}",
            admission.username(),
            admission.is_dry_run()
        ));
        Ok(())
    }
    let request = json!({"operation": "CREATE", "dryRun": true, "userInfo": {"username": "ann"}});
    let admission = Admission::from_json(&request, &no_cluster()).unwrap();
    validate(&ConfigMap::default(), &admission).await.unwrap();
    assert_eq!(admission.warnings(), ["ann in a dry run: true"]);
}
