//! What only the in-memory server does: seeding, and owning up to what it does not model.

use std::fs;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::{from_value, json};
use windlass_test::MemoryServer;

use crate::gadget::Gadget;
use crate::raw::{PLAIN, Server};

#[test]
fn a_seed_keeps_its_status_and_may_be_on_its_way_out() {
    let server = MemoryServer::new().crd::<Gadget>();
    let metadata = json!({ "name": "a", "namespace": "shop", "finalizers": ["example.com/a"], "deletionTimestamp": "2020-01-01T00:00:00Z" });
    let gadget = json!({ "metadata": metadata, "spec": {}, "status": { "replicas": 2 } });
    server.add::<Gadget>(from_value(gadget).unwrap());

    let stored = server.get::<Gadget>(("shop", "a")).unwrap();
    assert!(stored.metadata.deletion_timestamp.is_some());
    assert_eq!(stored.status.unwrap().replicas, Some(2));
    assert!(server.get::<Gadget>("a").is_none());
}

#[test]
#[should_panic(expected = "add ConfigMap a: it was collected as garbage")]
fn a_seed_with_a_made_up_owner_does_not_vanish_quietly() {
    let owner = json!({ "apiVersion": "v1", "kind": "Pod", "name": "none", "uid": "1" });
    let child = json!({ "metadata": { "name": "a", "ownerReferences": [owner] } });
    MemoryServer::new().add::<ConfigMap>(from_value(child).unwrap());
}

#[test]
fn a_folder_is_loaded_whole_or_not_at_all() {
    let (server, folder) = (MemoryServer::new(), tempfile::tempdir().unwrap());
    let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
    write("a.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {k: v}");
    write("kustomization.yaml", "resources: [a.yaml]");
    write("z.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: z}\ndata: {port: 80}");
    let error = server.load(folder.path()).unwrap_err().to_string();
    assert!(error.contains("z.yaml") && error.contains("data.port"), "{error}");
    assert!(server.list::<Secret>().is_empty());

    write("z.yaml", "");
    server.load(folder.path()).unwrap();
    assert_eq!(server.get::<Secret>("a").unwrap().data.unwrap()["k"].0, b"v");
}

#[tokio::test]
async fn what_is_not_modelled_is_refused() {
    let server = Server::in_memory("test").await;
    let autoscalers =
        |version| format!("/apis/autoscaling/{version}/namespaces/test/horizontalpodautoscalers");
    server.create(&autoscalers("v2"), json!({ "metadata": { "name": "a" } })).await;
    for (method, path) in [
        ("GET", "pods/a/log"),
        ("POST", "serviceaccounts/a/token"),
        ("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"),
        ("GET", "/openapi/v3"),
        ("GET", &autoscalers("v1")),
    ] {
        let (status, reply) = server.send(method, path, PLAIN, &json!({})).await;
        assert_eq!(status, 400, "{path}");
        assert!(reply["message"].to_string().contains("does not model"), "{reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_streaming_list_marks_its_end_and_times_out() {
    let server = Server::in_memory("test").await;
    server.create("secrets", json!({ "metadata": { "name": "a" } })).await;
    let query = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
    let events: Vec<_> =
        server.watch(&format!("secrets?{query}&timeoutSeconds=60")).await.collect().await;
    assert_eq!(Vec::from_iter(events.iter().map(|event| &event["type"])), ["ADDED", "BOOKMARK"]);
    assert_eq!(events[1]["object"]["metadata"]["annotations"]["k8s.io/initial-events-end"], "true");
}
