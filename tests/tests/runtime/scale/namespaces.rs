//! Namespaces that join and leave the cache.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use serde_json::{Value, json};
use tokio::time::Instant;
use windlass::prelude::*;
use windlass::{CacheConfig, CacheOptions, Cluster, NamespaceList, Origin, Patch};
use windlass_behaviour::{Stage, object};
use windlass_test::{MemoryServer, Requests, eventually};

use super::operator::Operator;
use super::support::each;

async fn label(stage: &Stage, tenant: Option<&str>) {
    let patch = Patch::merge(json!({"metadata": {"labels": {"tenant": tenant}}}));
    stage.client.patch::<Namespace>(&stage.namespace, patch).await.unwrap();
}

async fn watched(operator: &Operator) -> Value {
    operator.status().await["caches"][0]["namespaces"].clone()
}

/// Lets the service account `operator` of `home` read ConfigMaps in `stage`.
async fn admit(home: &Stage, stage: &Stage) {
    let rule =
        json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch"]});
    let role: Role = object(json!({"metadata": {"name": "reader"}, "rules": [rule]}));
    let binding: RoleBinding = object(json!({
        "metadata": {"name": "reader"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"},
        "subjects": [{"kind": "ServiceAccount", "name": "operator", "namespace": home.namespace}],
    }));
    stage.client.create(&role).await.unwrap();
    stage.client.create(&binding).await.unwrap();
}

#[tokio::test]
async fn a_process_follows_the_labels_of_namespaces() {
    let (stays, passes) = (Stage::new().await, Stage::new().await);
    let tenant = stays.namespace.as_str();
    label(&stays, Some(tenant)).await;
    stays.create("here-often").await;
    passes.create("there-often").await;
    let selector = format!("--namespace-selector=tenant={tenant}");
    let mut operator = Operator::elastic(stays.plane.kubeconfig(), &[&selector]);
    operator.order("start v1 ConfigMap").await;
    let (output, here) = (&operator.output, format!("{tenant}/here-often exists in home"));
    output.expect(&here).await;
    assert!(!output.mentions("there"));

    label(&passes, Some(tenant)).await;
    output.expect(format!("{}/there-often exists in home", passes.namespace)).await;

    label(&passes, None).await;
    eventually(async || watched(&operator).await).is(json!([tenant])).await;
    // The one worker would come to each key in turn. A turn may have been on its way.
    for _ in 0..2 {
        assert!(!output.mentions("is gone"), "leaving is no deletion");
        output.clear();
        for _ in 0..5 {
            output.expect(&here).await;
        }
    }
    assert!(!output.mentions("there"), "{:?}", output.all());
}

#[tokio::test]
async fn a_deletion_that_trails_that_of_its_namespace_still_triggers() {
    let (doomed, later) = (Stage::new().await, Stage::new().await);
    let tenant = doomed.namespace.as_str();
    label(&doomed, Some(tenant)).await;
    let last = doomed.create("last").await;
    later.create("marker").await;
    let selector = format!("--namespace-selector=tenant={tenant}");
    let mut operator = Operator::elastic(doomed.plane.kubeconfig(), &[&selector]);
    operator.order("start v1 ConfigMap").await;
    operator.output.expect(format!("{tenant}/last exists in home")).await;

    let namespaces = kube::Api::<Namespace>::all(doomed.plane.kube_client());
    let deleted = namespaces.delete(tenant, &Default::default()).await.unwrap();
    let finalized = Namespace { spec: None, ..deleted.unwrap_left() };
    let request = http::Request::put(format!("/api/v1/namespaces/{tenant}/finalize"));
    let request = request
        .header("content-type", "application/json")
        .body(json!(finalized).to_string().into());
    doomed.plane.kube_client().request_text(request.unwrap()).await.unwrap();
    assert!(namespaces.get_opt(tenant).await.unwrap().is_none());
    // The same watch reports this, so the operator then knows that the first has gone.
    label(&later, Some(tenant)).await;
    operator.output.expect(format!("{}/marker exists in home", later.namespace)).await;

    doomed.client.delete(&last).await.unwrap();
    operator.output.expect(format!("{tenant}/last is gone in home")).await;
}

#[tokio::test]
async fn a_forbidden_namespace_stops_no_other_and_joins_once_it_is_allowed() {
    let (open, closed) = (Stage::new().await, Stage::new().await);
    let account = open.plane.service_account(&open.namespace, "operator").await;
    admit(&open, &open).await;
    closed.create("hidden").await;
    let mut operator = Operator::elastic(account.kubeconfig(), &[]);
    operator.order(&format!("namespaces {} {}", open.namespace, closed.namespace)).await;
    operator.order("start v1 ConfigMap").await;

    open.create("shown").await;
    operator.output.expect(format!("{}/shown exists in home", open.namespace)).await;
    let status = operator.status().await;
    let problems = each(&status["checks"], "problem").to_string();
    assert!(status["ready"] == false && problems.contains(&closed.namespace), "{status}");

    admit(&open, &closed).await;
    operator.output.expect(format!("{}/hidden exists in home", closed.namespace)).await;
    eventually(async || operator.status().await["ready"].clone()).is(true).await;

    assert!(operator.ask("namespaces No_Good").await.contains("cannot name a namespace"));
    assert_eq!(watched(&operator).await.as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn reads_and_changes_follow_the_list() {
    let (first, second) = (Stage::new().await, Stage::new().await);
    first.create("a").await;
    second.create("b").await;
    let (proxy, list) =
        (first.plane.proxy().await, NamespaceList::new([&first.namespace]).unwrap());
    let cache = CacheConfig::new().kind::<ConfigMap>(CacheOptions::new().namespaces_in(&list));
    let cluster = Cluster::start("scale", proxy.config(), cache).unwrap();
    let names = async || {
        let keys = cluster.client().list_keys::<ConfigMap>(Query::all()).await.unwrap();
        keys.iter().map(|key| key.name().to_owned()).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(Vec::from_iter(names().await), ["a"]);
    let mut changes = cluster.cache().changes::<ConfigMap>().unwrap();
    let mut next = async || {
        let change = changes.next().await.unwrap();
        (change.key().name().to_owned(), change.after().is_some(), change.origin())
    };
    assert_eq!(next().await, ("a".into(), true, Origin::FirstList));

    list.set([&first.namespace, &second.namespace]).unwrap();
    assert_eq!(next().await, ("b".into(), true, Origin::FirstList));
    assert_eq!(Vec::from_iter(names().await), ["a", "b"]);
    let first_watches = Requests::watch::<ConfigMap>().in_namespace(&first.namespace);
    let streamed = first_watches.matching(|r| r.parameter("sendInitialEvents").is_some());
    assert_eq!(proxy.log().count(streamed), 1, "a namespace that stays is not listed again");

    list.set([&second.namespace]).unwrap();
    assert_eq!(next().await, ("a".into(), false, Origin::OutOfScope));
    assert_eq!(Vec::from_iter(names().await), ["b"]);
    let left = cluster.client().get::<ConfigMap>((&first.namespace, "a")).await.unwrap();
    assert!(left.is_some(), "a read outside the list goes to the server");
}

#[tokio::test]
async fn a_list_fails_while_the_namespaces_cannot_be_found() {
    let stage = Stage::new().await;
    let proxy = stage.plane.proxy().await;
    let refusal = proxy.on(Requests::all().of::<Namespace>()).fail(403);
    label(&stage, Some(&stage.namespace)).await;
    stage.create("a").await;
    let options =
        CacheOptions::new().namespaces_matching(format!("tenant={}", stage.namespace).as_str());
    let cluster =
        Cluster::start("scale", proxy.config(), CacheConfig::new().kind::<ConfigMap>(options))
            .unwrap();
    let count =
        async || cluster.client().list::<ConfigMap>(Query::all()).await.map(|all| all.len());

    let error = count().await.unwrap_err();
    assert!(error.is_forbidden() && error.to_string().contains("find the namespaces"), "{error}");
    drop(refusal);
    eventually(async || count().await.ok()).is(Some(1)).await;
}

#[tokio::test(start_paused = true)]
async fn many_namespaces_are_listed_a_few_at_a_time() {
    let (server, second) = (MemoryServer::new(), Duration::from_secs(1));
    let _slow = server.on(Requests::watch::<ConfigMap>()).delay(second);
    let namespaces = CacheOptions::new().namespaces((0..160).map(|n| format!("tenant-{n}")));
    let cache = CacheConfig::new().kind::<ConfigMap>(namespaces);
    let (cluster, began) =
        (Cluster::start("many", server.config(), cache).unwrap(), Instant::now());
    cluster.cache().wait_for_sync().await;
    assert_eq!(began.elapsed().as_secs(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_stays_current_until_its_turn_to_list_again() {
    let (server, tenants) = (MemoryServer::new(), (0..160).map(|n| format!("tenant-{n}")));
    let options = CacheOptions::new().namespaces(tenants.clone());
    let cache = CacheConfig::new().kind::<Metadata<ConfigMap>>(options);
    let cluster = Cluster::start("many", server.config(), cache).unwrap();
    cluster.cache().wait_for_sync().await;

    // A larger view needs a new list of every namespace.
    let lists = server.on(Requests::list::<ConfigMap>()).hold();
    let _whole = cluster.cache().changes::<ConfigMap>().unwrap();
    eventually(async || lists.hits()).is(16).await;
    for namespace in tenants {
        server.add::<ConfigMap>(object(json!({"metadata": {"namespace": namespace, "name": "a"}})));
    }
    let seen = async || cluster.client().list_keys::<ConfigMap>(Query::all()).await.unwrap().len();
    eventually(seen).is(160 - 16).await;
}
