//! Clusters beside the manager's own.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use serde_json::json;
use windlass::prelude::*;
use windlass::{CacheOptions, Config, ErrorKind, LeaderElection};
use windlass_behaviour::{Stage, empty_map, object, start};
use windlass_test::{ControlPlane, MemoryServer, Requests, eventually};

use super::operator::Operator;
use super::support::{Seen, builder, each, status};

/// A namespace of the shared control plane, and one of the same name on a second server.
async fn twins() -> (Stage, Stage) {
    // Other options give another server.
    let second = ControlPlane::builder().api_server_flag("--profiling=false").shared();
    let (home, plane) = tokio::join!(Stage::new(), second);
    let client = Client::new(plane.config()).namespaced(&home.namespace);
    let namespace: Namespace = object(json!({"metadata": {"name": home.namespace}}));
    client.create(&namespace).await.unwrap();
    let far = Stage { plane, namespace: home.namespace.clone(), client };
    (home, far)
}

#[tokio::test]
async fn a_process_reconciles_in_each_cluster_while_they_come_and_go() {
    let (near, far) = twins().await;
    let (namespace, link) = (&near.namespace, far.plane.proxy().await);
    let add_far = format!("add-cluster far {}", link.kubeconfig().display());
    near.create("same").await;
    far.create("same").await;
    let outage = link.freeze_all();
    let mut operator = Operator::elastic(near.plane.kubeconfig(), &[]);
    operator.order(&format!("namespaces {namespace}")).await;
    operator.order(&add_far).await;
    operator.order("start-in-each").await;
    operator.order(&format!("add-cluster near {}", near.plane.kubeconfig().display())).await;
    assert!(operator.ask(&add_far).await.contains("its name is taken"));

    operator.output.expect(format!("{namespace}/same exists in near")).await;
    operator
        .log
        .find(|line| line.contains("a cluster is unreachable") && line.contains("far"))
        .await;
    let status = operator.status().await;
    let problems = each(&status["clusters"], "problem");
    assert!(
        status["ready"] == true && problems[0].is_string() && problems[1].is_null(),
        "{status}"
    );

    drop(outage);
    operator.output.expect(format!("{namespace}/same exists in far")).await;
    far.client.delete(&far.client.get::<ConfigMap>("same").await.unwrap().unwrap()).await.unwrap();
    operator.output.expect(format!("{namespace}/same is gone in far")).await;

    operator.order("remove-cluster far").await;
    assert_eq!(each(&operator.status().await["controllers"], "name"), json!(["configmap in near"]));
    far.create("later").await;
    operator.order(&add_far).await;
    operator.output.expect(format!("{namespace}/later exists in far")).await;

    operator.order("stop configmap").await;
    assert_eq!(operator.status().await["controllers"], json!([]));
    assert_eq!(operator.output.all(), [""; 0]);
}

#[tokio::test]
async fn a_controller_keeps_a_copy_in_another_cluster() {
    let (home, far) = twins().await;
    let (manager, link) = (builder(&home).build().unwrap(), far.plane.proxy().await);
    let copies = Watch::<ConfigMap>::new().itself().in_cluster("far");
    let copy = async |secret: Arc<Secret>, cx: Context| {
        let client = cx.cluster("far")?.client().namespaced(secret.key().namespace());
        if client.get::<ConfigMap>(secret.name()).await?.is_none() {
            client.create(&empty_map(secret.name())).await?;
        }
        Ok(Action::done())
    };
    manager.add(Controller::for_kind::<Secret>().watches(copies).reconcile(copy)).unwrap();
    let _running = start(&manager);
    let secret: Secret = object(json!({"metadata": {"name": "original"}}));
    home.client.create(&secret).await.unwrap();
    let delete_the_copy = async || {
        let copy = eventually(async || far.client.get::<ConfigMap>("original").await.unwrap());
        far.client.delete(&copy.satisfies(Option::is_some).await.unwrap()).await.unwrap();
    };

    // The watch serves whichever cluster has the name.
    for _ in 0..2 {
        manager.add_cluster("far", link.config(), far.cache()).unwrap();
        delete_the_copy().await;
        delete_the_copy().await;
        let page = manager.metrics().render();
        assert!(
            page.contains(r#"windlass_cache_watching{cluster="far",kind="ConfigMap.v1"}"#),
            "{page}"
        );
        assert_eq!(each(&status(&manager).await["caches"], "kind"), json!(["Secret.v1"]));

        assert!(manager.remove_cluster("far").await);
        assert!(!manager.metrics().render().contains("cluster="));
        assert!(manager.cluster("far").is_err() && manager.cluster_names().is_empty());
    }
}

#[tokio::test]
async fn one_queue_serves_all_clusters_and_an_unreachable_one_fails_at_once() {
    let ((near, far), seen) = (twins().await, Seen::default());
    let (manager, link) = (builder(&near).build().unwrap(), far.plane.proxy().await);
    let maps = Source::in_each_cluster(|cluster| {
        Watch::<ConfigMap>::new().enqueue(move |map| [(cluster.clone(), map.key().clone())])
    });
    let noted = seen.clone();
    let note = move |(cluster, key): (String, Key), cx: Context| {
        noted.push(format!("{} in {cluster}: {}", key.name(), cx.cluster(&cluster).is_ok()));
        async { Ok(Action::done()) }
    };
    manager.add(Controller::named("all").watches(maps).reconciler(note)).unwrap();
    let failing_probes = link.on(Requests::all().matching(|r| r.path() == "/version")).fail(503);
    manager.add_cluster("near", near.plane.config(), near.cache()).unwrap();
    manager.add_cluster("far", link.config(), far.cache()).unwrap();
    manager.add_cluster("misspelt", Config::from_kubeconfig("missing.yaml"), far.cache()).unwrap();
    let _running = start(&manager);

    for name in ["far", "misspelt"] {
        let refusal =
            eventually(async || manager.cluster(name).err()).satisfies(Option::is_some).await;
        assert!(refusal.unwrap().to_string().contains(&format!("{name} is unreachable")));
    }
    assert!(manager.metrics().render().contains(r#"windlass_cluster_reachable{cluster="far"} 0"#));
    near.create("a").await;
    far.create("a").await;
    seen.expect("a in near: true").await;
    seen.expect("a in far: false").await;

    drop(failing_probes);
    seen.expect("a in far: true").await;
}

#[tokio::test]
async fn a_cluster_that_one_controller_does_not_fit_is_refused_before_anything_is_added() {
    let (stage, seen) = (Stage::new().await, Seen::default());
    let (manager, link) = (builder(&stage).build().unwrap(), stage.plane.proxy().await);
    let (noted, idle) = (seen.clone(), Seen::default());
    let maps = move || Controller::for_kind::<ConfigMap>().reconciler(noted.names());
    let secrets = move || Controller::for_kind::<Secret>().reconciler(idle.names());
    manager.add_to_each_cluster(maps).unwrap();
    manager.add_to_each_cluster(secrets).unwrap();
    let _running = start(&manager);
    manager.elected().await;

    let owned = stage.cache().kind::<Secret>(CacheOptions::new().follow_shard_of::<ConfigMap>());
    let refusal = manager.add_cluster("far", link.config(), owned).unwrap_err().to_string();
    assert!(
        refusal.contains("add cluster far") && refusal.contains("follows the shard"),
        "{refusal}"
    );
    assert_eq!(manager.cluster_names(), [""; 0]);
    assert_eq!(status(&manager).await["controllers"], json!([]));
    assert!(!manager.metrics().render().contains("cluster="));

    manager.add_cluster("far", stage.plane.config(), stage.cache()).unwrap();
    stage.create("a").await;
    seen.expect("a").await;
    assert_eq!(link.connections(), 0);
}

#[tokio::test]
async fn a_new_leader_sees_the_last_writes_in_a_further_cluster_and_is_fenced_there() {
    let (home, far) = twins().await;
    let election = LeaderElection::new().namespace(&home.namespace);
    let [old, new] =
        [(); 2].map(|()| builder(&home).leader_election(election.clone()).build().unwrap());
    let _leading = start(&old);
    old.elected().await;

    let link = far.plane.proxy().await;
    new.add_cluster("far", link.config(), far.cache().kind::<ConfigMap>(CacheOptions::new()))
        .unwrap();
    let (sender, mut clients) = tokio::sync::mpsc::unbounded_channel();
    let hand_out = move |(), cx: Context| {
        _ = sender.send(cx.cluster("far").unwrap().client().clone());
        async { Ok(Action::done()) }
    };
    let once = Source::stream(futures::stream::iter([()]));
    new.add(Controller::named("once").watches(once).reconciler(hand_out)).unwrap();
    let standing_by = start(&new);
    new.cluster("far").unwrap().cache().wait_for_sync().await;
    let _lag = link.on(Requests::watches()).lag(std::time::Duration::from_secs(600));
    far.create("last").await;

    old.stop();
    let client = clients.recv().await.unwrap().namespaced(&far.namespace);
    assert!(client.get::<ConfigMap>("last").await.unwrap().is_some());
    new.stop();
    standing_by.await.unwrap().unwrap();
    assert_eq!(client.create(&empty_map("late")).await.unwrap_err().kind(), ErrorKind::NotLeader);
}

#[tokio::test(start_paused = true)]
async fn a_cluster_whose_rate_limit_is_used_up_still_counts_as_reachable() {
    let (home, far) = (MemoryServer::new(), MemoryServer::new());
    let manager = Manager::builder("busy").config(home.config()).build().unwrap();
    manager.add_cluster("far", far.config().rate_limit(1.0, 1), Default::default()).unwrap();
    let client = manager.cluster("far").unwrap().client().namespaced("default");
    let reads = (0..30).map(async |_| {
        client.get::<ConfigMap>("a").await.unwrap();
        manager.cluster("far").unwrap();
    });
    manager.run_until(futures::future::join_all(reads)).await.unwrap();
}
