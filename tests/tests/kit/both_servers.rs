//! One suite, run against the real server and the in-memory one.

use futures::StreamExt;
use serde_json::{Value, json};
use windlass_test::eventually;

use crate::raw::{APPLY, JSON_PATCH, MERGE, PLAIN, STRATEGIC, Server, names, version};

macro_rules! on_both_servers {
    ($($behaviour:ident),* $(,)?) => {
        mod real {
            $(#[tokio::test] async fn $behaviour() { super::$behaviour(super::Server::real().await).await })*
        }
        mod in_memory {
            $(#[tokio::test(start_paused = true)]
            async fn $behaviour() { super::$behaviour(super::Server::in_memory("test").await).await })*
        }
    };
}

on_both_servers!(
    names_are_generated_and_versions_are_global,
    a_stale_write_conflicts_and_an_empty_one_changes_nothing,
    status_and_scale_are_written_apart_from_the_spec,
    a_finalizer_holds_an_object,
    dependents_go_with_their_last_owner,
    foreground_deletion_waits_and_orphaning_spares,
    a_namespace_is_emptied_and_takes_nothing_new,
    pages_show_the_moment_of_the_first,
    a_watch_sees_objects_enter_and_leave_its_selector,
    metadata_can_be_read_alone,
    apply_shares_an_object_among_managers,
    what_is_missing_is_told_apart,
    bad_requests_are_refused,
    secrets_leases_and_events_have_their_own_ways,
    a_collection_is_deleted_by_selector_and_a_pod_by_eviction,
    a_definition_comes_and_goes_with_its_objects,
);

fn named(name: &str) -> Value {
    json!({ "metadata": { "name": name } })
}

fn with_metadata(name: &str, field: &str, value: Value) -> Value {
    json!({ "metadata": { "name": name, field: value } })
}

fn gadget(name: &str, spec: Value) -> Value {
    json!({ "apiVersion": "kit.example.com/v1", "kind": "Gadget", "metadata": { "name": name }, "spec": spec })
}

fn owned(name: &str, owners: &[&Value]) -> Value {
    let reference = |owner: &&Value| {
        let Value::Object(metadata) = &owner["metadata"] else { panic!("{owner}") };
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "name": metadata["name"], "uid": metadata["uid"], "blockOwnerDeletion": true })
    };
    with_metadata(name, "ownerReferences", owners.iter().map(reference).collect())
}

fn revision(object: &Value) -> u64 {
    version(object).parse().unwrap()
}

async fn names_are_generated_and_versions_are_global(server: Server) {
    let template = json!({ "metadata": { "generateName": "x".repeat(70) } });
    let map = server.create("configmaps", template.clone()).await;
    let secret = server.create("secrets", template.clone()).await;
    let second = server.create("configmaps", template.clone()).await;
    assert_eq!(map["metadata"]["name"].as_str().unwrap().len(), 63);
    assert_ne!(map["metadata"]["uid"], second["metadata"]["uid"]);
    assert!(revision(&map) < revision(&secret) && revision(&secret) < revision(&second));

    let rehearsed = server.create("configmaps?dryRun=All", template).await;
    assert_eq!(rehearsed["metadata"].get("resourceVersion"), None);
    assert_eq!(server.names("configmaps").await.len(), 2);
}

async fn a_stale_write_conflicts_and_an_empty_one_changes_nothing(server: Server) {
    let first = server.create("configmaps", named("a")).await;
    assert_eq!(server.patch("configmaps/a", MERGE, json!({ "data": {} })).await, first);
    server.patch("configmaps/a", MERGE, json!({ "data": { "k": "v" } })).await;
    let (status, refusal) = server.send("PUT", "configmaps/a", PLAIN, &first).await;
    assert_eq!((status, &refusal["reason"]), (409, &json!("Conflict")));
    let (status, refusal) = server.send("POST", "configmaps", PLAIN, &named("a")).await;
    assert_eq!((status, &refusal["message"]), (409, &json!(r#"configmaps "a" already exists"#)));
}

async fn status_and_scale_are_written_apart_from_the_spec(server: Server) {
    let both = json!({ "spec": { "replicas": 2 }, "status": { "replicas": 2 } });
    let summary = |it: Value| {
        json!([it["spec"]["replicas"], it["status"]["replicas"], it["metadata"]["generation"]])
    };
    assert_eq!(
        summary(server.create("gadgets", gadget("a", json!({}))).await),
        json!([0, null, 1])
    );
    assert_eq!(
        summary(server.patch("gadgets/a/status", MERGE, both.clone()).await),
        json!([0, 2, 1])
    );
    assert_eq!(summary(server.patch("gadgets/a", MERGE, both).await), json!([2, 2, 2]));

    let (_, mut scale) = server.get("gadgets/a/scale").await;
    scale["spec"]["replicas"] = json!(4);
    assert_eq!(server.send("PUT", "gadgets/a/scale", PLAIN, &scale).await.0, 200);
    assert_eq!(server.send("PUT", "gadgets/a/scale", PLAIN, &scale).await.0, 409);
    assert_eq!(summary(server.get("gadgets/a").await.1), json!([4, 2, 3]));
}

async fn a_finalizer_holds_an_object(server: Server) {
    server.create("configmaps", with_metadata("a", "finalizers", json!(["example.com/a"]))).await;
    let marked = server.delete("configmaps/a", Value::Null).await;
    assert!(marked["metadata"]["deletionTimestamp"].is_string());
    let another = with_metadata("a", "finalizers", json!(["example.com/b"]));
    assert_eq!(server.send("PATCH", "configmaps/a", STRATEGIC, &another).await.0, 422);

    let released =
        server.patch("configmaps/a", MERGE, with_metadata("a", "finalizers", Value::Null)).await;
    assert_eq!(version(&released), version(&marked));
    assert_eq!(server.get("configmaps/a").await.0, 404);
}

async fn dependents_go_with_their_last_owner(server: Server) {
    let a = server.create("configmaps", named("a")).await;
    let b = server.create("configmaps", named("b")).await;
    let child = server.create("configmaps", owned("child", &[&a, &b])).await;
    server.create("configmaps", owned("grandchild", &[&child])).await;

    server.delete("configmaps/a", Value::Null).await;
    let owners =
        async || server.get("configmaps/child").await.1["metadata"]["ownerReferences"].take();
    eventually(owners).is(owned("", &[&b])["metadata"]["ownerReferences"].take()).await;
    server.delete("configmaps/b", Value::Null).await;
    server.create("configmaps", owned("late", &[&a])).await;
    eventually(async || server.names("configmaps").await).satisfies(Vec::is_empty).await;
}

async fn foreground_deletion_waits_and_orphaning_spares(server: Server) {
    let waits = server.create("configmaps", named("waits")).await;
    let spares = server.create("configmaps", named("spares")).await;
    let mut slow = owned("slow", &[&waits]);
    slow["metadata"]["finalizers"] = json!(["example.com/a"]);
    server.create("configmaps", slow).await;
    server.create("configmaps", owned("orphan", &[&spares])).await;

    server.delete("configmaps/waits", json!({ "propagationPolicy": "Foreground" })).await;
    server.delete("configmaps/spares", json!({ "propagationPolicy": "Orphan" })).await;
    eventually(async || {
        server.get("configmaps/slow").await.1["metadata"]["deletionTimestamp"].is_string()
    })
    .await;
    eventually(async || server.names("configmaps").await).is(["orphan", "slow", "waits"]).await;
    server.patch("configmaps/slow", MERGE, with_metadata("slow", "finalizers", Value::Null)).await;
    eventually(async || server.names("configmaps").await).is(["orphan"]).await;
    assert_eq!(server.get("configmaps/orphan").await.1["metadata"].get("ownerReferences"), None);
}

async fn a_namespace_is_emptied_and_takes_nothing_new(server: Server) {
    let namespace = format!("/api/v1/namespaces/{}", server.namespace);
    server.create("configmaps", named("plain")).await;
    server
        .create("configmaps", with_metadata("slow", "finalizers", json!(["example.com/a"])))
        .await;
    assert_eq!(server.delete(&namespace, Value::Null).await["status"]["phase"], "Terminating");
    eventually(async || server.names("configmaps").await).is(["slow"]).await;

    let (status, refusal) = server.send("POST", "configmaps", PLAIN, &named("new")).await;
    assert_eq!(
        (status, &refusal["details"]["causes"][0]["reason"]),
        (403, &json!("NamespaceTerminating"))
    );
    server.patch("configmaps/slow", MERGE, with_metadata("slow", "finalizers", Value::Null)).await;
    eventually(async || server.get(&namespace).await.0).is(404).await;
}

async fn pages_show_the_moment_of_the_first(server: Server) {
    for name in ["c", "a", "b"] {
        server.create("configmaps", named(name)).await;
    }
    let (_, first) = server.get("configmaps?limit=1").await;
    assert_eq!(
        (names(&first), &first["metadata"]["remainingItemCount"]),
        (vec!["a".into()], &json!(2))
    );
    server.delete("configmaps/b", Value::Null).await;
    server.create("configmaps", named("d")).await;

    let token = first["metadata"]["continue"].as_str().unwrap();
    let (_, rest) = server.get(&format!("configmaps?limit=2&continue={token}")).await;
    assert_eq!(names(&rest), ["b", "c"]);
    assert_eq!(rest["metadata"], json!({ "resourceVersion": version(&first) }));
}

async fn a_watch_sees_objects_enter_and_leave_its_selector(server: Server) {
    let start = server.create("configmaps", named("a")).await;
    let events = server
        .watch(&format!("configmaps?labelSelector=x&resourceVersion={}", version(&start)))
        .await;
    let mut expected = Vec::new();
    for (label, event_type, shown) in
        [(Some("1"), "ADDED", "1"), (Some("2"), "MODIFIED", "2"), (None, "DELETED", "2")]
    {
        let written = server
            .patch("configmaps/a", MERGE, with_metadata("a", "labels", json!({ "x": label })))
            .await;
        expected.push(json!([event_type, shown, version(&written)]));
    }
    let summary = |it: Value| {
        json!([it["type"], it["object"]["metadata"]["labels"]["x"], version(&it["object"])])
    };
    assert_eq!(events.take(3).map(summary).collect::<Vec<_>>().await, expected);
}

async fn metadata_can_be_read_alone(server: Server) {
    let full = server
        .create("secrets", json!({ "metadata": { "name": "a" }, "stringData": { "k": "v" } }))
        .await;
    let accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
    let request = server.request("GET", "secrets").header("accept", accept).body(Vec::new());
    let (_, list) = server.exchange(request.unwrap()).await;
    let partial = json!({ "apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": full["metadata"] });
    assert_eq!(
        (&list["kind"], &list["items"]),
        (&json!("PartialObjectMetadataList"), &json!([partial]))
    );
}

async fn apply_shares_an_object_among_managers(server: Server) {
    let parts = |parts: Value| gadget("a", json!({ "parts": parts }));
    server
        .patch(
            "gadgets/a?fieldManager=ann",
            APPLY,
            parts(json!([{ "name": "p", "size": 1 }, { "name": "q" }])),
        )
        .await;
    let bobs = parts(json!([{ "name": "p", "size": 2 }]));
    let (status, refusal) = server.send("PATCH", "gadgets/a?fieldManager=bob", APPLY, &bobs).await;
    let message =
        r#"Apply failed with 1 conflict: conflict with "ann": .spec.parts[name="p"].size"#;
    assert_eq!((status, &refusal["message"]), (409, &json!(message)));

    server.patch("gadgets/a?fieldManager=bob&force=true", APPLY, bobs.clone()).await;
    let left = server
        .patch("gadgets/a?fieldManager=ann", APPLY, gadget("a", json!({ "color": "red" })))
        .await;
    assert_eq!(left["spec"]["parts"], bobs["spec"]["parts"]);
}

async fn what_is_missing_is_told_apart(server: Server) {
    let (_, object) = server.get("gadgets/none").await;
    assert_eq!(
        object["details"],
        json!({ "group": "kit.example.com", "kind": "gadgets", "name": "none" })
    );
    let (_, namespace) =
        server.send("POST", "/api/v1/namespaces/none/configmaps", PLAIN, &named("a")).await;
    assert_eq!(namespace["details"], json!({ "kind": "namespaces", "name": "none" }));
    assert_eq!(
        server.get("/apis/none.example.com/v1/things").await,
        (404, json!("404 page not found\n"))
    );

    let (_, discovery) = server.get("/apis/kit.example.com/v1").await;
    let mut served: Vec<_> = discovery["resources"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].to_string())
        .collect();
    served.sort();
    assert_eq!(served, [r#""gadgets""#, r#""gadgets/scale""#, r#""gadgets/status""#]);
}

async fn bad_requests_are_refused(server: Server) {
    server.create("configmaps", json!({ "metadata": { "name": "a" }, "immutable": true })).await;
    let two_controllers = json!([1, 2].map(|n| json!({ "apiVersion": "v1", "kind": "Pod", "name": "p", "uid": n.to_string(), "controller": true })));
    for (method, path, content_type, body, expected) in [
        ("POST", "configmaps", PLAIN, named("Not_A_Name"), 422),
        ("POST", "configmaps", PLAIN, json!({}), 422),
        ("POST", "configmaps", PLAIN, json!([]), 400),
        ("POST", "configmaps", PLAIN, json!({ "metadata": 7 }), 400),
        (
            "POST",
            "configmaps",
            PLAIN,
            with_metadata("b", "labels", json!({ "x": "y".repeat(64) })),
            422,
        ),
        ("POST", "configmaps", PLAIN, with_metadata("b", "labels", json!({ "x": 1 })), 400),
        ("POST", "configmaps", PLAIN, with_metadata("b", "namespace", json!("other")), 400),
        ("POST", "configmaps", PLAIN, with_metadata("b", "resourceVersion", json!("5")), 500),
        ("POST", "configmaps", PLAIN, with_metadata("b", "ownerReferences", two_controllers), 422),
        (
            "POST",
            "configmaps?fieldValidation=Strict",
            PLAIN,
            with_metadata("b", "typo", json!(1)),
            400,
        ),
        ("POST", "gadgets", PLAIN, gadget("b", json!({ "color": 7 })), 422),
        ("POST", "gadgets", PLAIN, gadget("b", json!({ "parts": [{ "size": 1 }] })), 422),
        ("POST", "gadgets", PLAIN, gadget("b", json!({ "tags": ["twice", "twice"] })), 422),
        ("POST", "pods", PLAIN, named("b"), 422),
        ("PATCH", "configmaps/a", MERGE, json!({ "data": { "k": "v" } }), 422),
        ("PUT", "configmaps/a", PLAIN, named("b"), 400),
        ("PATCH", "configmaps/a", APPLY, named("a"), 422),
        ("PATCH", "configmaps/a?fieldManager=ann", APPLY, named("a"), 400),
        ("PATCH", "configmaps/a", JSON_PATCH, json!({}), 400),
        ("PATCH", "configmaps/a", PLAIN, json!({}), 415),
        ("GET", "configmaps?labelSelector=a%20b", PLAIN, Value::Null, 400),
        ("GET", "configmaps?fieldSelector=data.k%3Dv", PLAIN, Value::Null, 400),
        ("GET", "configmaps?continue=nonsense", PLAIN, Value::Null, 400),
    ] {
        let (status, reply) = server.send(method, path, content_type, &body).await;
        assert_eq!(status, expected, "{method} {path} {body}: {reply}");
    }
}

async fn secrets_leases_and_events_have_their_own_ways(server: Server) {
    let secret = server
        .create("secrets", json!({ "metadata": { "name": "a" }, "stringData": { "k": "v" } }))
        .await;
    assert_eq!((&secret["data"], secret.get("stringData")), (&json!({ "k": "dg==" }), None));

    assert_eq!(server.send("PUT", "leases/a", PLAIN, &named("a")).await.0, 201);
    assert_eq!(server.send("PUT", "leases/a", PLAIN, &named("a")).await.0, 422);

    let about = json!({ "kind": "Secret", "namespace": server.namespace, "name": "a" });
    server
        .create(
            "events",
            json!({ "metadata": { "name": "a" }, "involvedObject": about, "message": "hello" }),
        )
        .await;
    let (_, event) = server
        .get(&format!("/apis/events.k8s.io/v1/namespaces/{}/events/a", server.namespace))
        .await;
    assert_eq!((&event["note"], &event["regarding"]), (&json!("hello"), &about));
}

async fn a_collection_is_deleted_by_selector_and_a_pod_by_eviction(server: Server) {
    for (name, label) in [("a", "1"), ("b", "1"), ("c", "2")] {
        let mut pod = with_metadata(name, "labels", json!({ "x": label }));
        pod["spec"] = json!({ "containers": [{ "name": "main", "image": "image" }] });
        server.create("pods", pod).await;
    }
    assert_eq!(names(&server.delete("pods?labelSelector=x%3D1", Value::Null).await), ["a", "b"]);
    assert_eq!(server.names("pods?fieldSelector=status.phase%3DPending").await, ["c"]);
    let eviction =
        json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": "c" } });
    server.create("pods/c/eviction", eviction).await;
    assert!(server.names("pods").await.is_empty());
}

async fn a_definition_comes_and_goes_with_its_objects(server: Server) {
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let group = format!("{}.example.com", server.namespace);
    let version = |name: &str| json!({ "name": name, "served": true, "storage": name == "v1", "schema": { "openAPIV3Schema": { "type": "object" } } });
    let mut crd = named(&format!("things.{group}"));
    crd["spec"] = json!({
        "group": group,
        "scope": "Cluster",
        "names": { "kind": "Thing", "plural": "things" },
        "versions": [version("v1"), version("v2")],
    });
    server.create(definitions, crd).await;
    let (v1, v2) = (format!("/apis/{group}/v1/things"), format!("/apis/{group}/v2/things/a"));
    eventually(async || server.get(&v1).await.0).is(200).await;
    let mut thing = with_metadata("a", "finalizers", json!(["example.com/a"]));
    json_patch::merge(&mut thing, &json!({ "apiVersion": format!("{group}/v1"), "kind": "Thing" }));
    server.create(&v1, thing).await;
    assert_eq!(server.get(&v2).await.1["apiVersion"], format!("{group}/v2"));

    server.delete(&format!("{definitions}/things.{group}"), Value::Null).await;
    eventually(async || server.get(&v2).await.1["metadata"]["deletionTimestamp"].is_string()).await;
    server.patch(&v2, MERGE, with_metadata("a", "finalizers", Value::Null)).await;
    eventually(async || server.get(&v1).await.0).is(404).await;
}
