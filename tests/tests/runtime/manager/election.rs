//! Leader election between managers in one process, against the real Lease API.

use std::future::pending;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::events::v1::Event;
use kube::api::Patch;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use windlass::prelude::*;
use windlass::{Client, Config, ErrorKind, Group, LeaderElection, ManagerBuilder, Runnable};
use windlass_behaviour::{ANY_PORT, Stage, get, rule, sample, start};
use windlass_test::{Requests, eventually};

const MS: Duration = Duration::from_millis(1);

fn quick_election(stage: &Stage) -> LeaderElection {
    LeaderElection::new().namespace(&stage.namespace).retry_period(MS * 200)
}

fn candidate(stage: &Stage, kubeconfig: &Path) -> ManagerBuilder {
    stage
        .manager()
        .config(Config::from_kubeconfig(kubeconfig))
        .leader_election(quick_election(stage))
}

async fn lease_of(stage: &Stage) -> LeaseSpec {
    stage.api::<Lease>().get("replica").await.unwrap().spec.unwrap()
}

async fn edit_lease(stage: &Stage, patch: Value) {
    stage.api::<Lease>().patch("replica", &Default::default(), &Patch::Merge(patch)).await.unwrap();
}

async fn await_renewals(stage: &Stage, count: usize) {
    for _ in 0..count {
        let before = lease_of(stage).await.renew_time;
        eventually(async || lease_of(stage).await.renew_time != before).await;
    }
}

/// The client that leader-only work is given.
fn leaders_client(manager: &Manager) -> oneshot::Receiver<Client> {
    let (sender, client) = oneshot::channel();
    let leak = async |cx: windlass::RunnableContext| Ok(_ = sender.send(cx.client().clone()));
    manager.add(Runnable::new("leak", Group::Leader, leak)).unwrap();
    client
}

fn gauge(manager: &Manager, name: &str) -> Option<f64> {
    sample(&manager.metrics().render(), &format!(r#"{name}{{name="replica"}}"#))
}

#[tokio::test]
async fn the_lease_is_kept_while_leader_work_drains_and_released_before_webhooks_stop() {
    let stage = Arc::new(Stage::new().await);
    let manager = candidate(&stage, stage.plane.kubeconfig()).build().unwrap();
    let client = leaders_client(&manager);
    let (seen, mut holders) = mpsc::unbounded_channel();
    for group in [Group::Leader, Group::Webhooks] {
        let (stage, seen) = (stage.clone(), seen.clone());
        let witness = Runnable::new("witness", group, async move |cx| {
            cx.stopping().await;
            let first = lease_of(&stage).await.renew_time;
            while group == Group::Leader && lease_of(&stage).await.renew_time == first {
                tokio::time::sleep(MS * 20).await;
            }
            Ok(seen.send(lease_of(&stage).await.holder_identity.unwrap_or_default())?)
        });
        manager.add(witness).unwrap();
    }
    manager.run_until(manager.elected()).await.unwrap();

    let identity = holders.recv().await.unwrap();
    assert_ne!(identity, "");
    assert_eq!(holders.recv().await.unwrap(), "");
    let refused = client.await.unwrap().create(&stage.config_map("late")).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::NotLeader);
    let events = stage.api::<Event>().list(&Default::default()).await.unwrap();
    assert_eq!(
        Vec::from_iter(events.into_iter().filter_map(|event| event.note)),
        [format!("{identity} became leader"), format!("{identity} stopped leading")]
    );
}

#[tokio::test]
async fn the_lease_is_not_released_over_work_that_was_cut_off() {
    let stage = Stage::new().await;
    let manager = candidate(&stage, stage.plane.kubeconfig()).grace_period(MS).build().unwrap();
    manager.add(Runnable::new("mule", Group::Leader, |_| pending())).unwrap();
    manager.run_until(manager.elected()).await.unwrap_err();
    assert_ne!(lease_of(&stage).await.holder_identity.unwrap(), "");
}

#[tokio::test]
async fn a_leader_stops_as_soon_as_the_lease_names_another() {
    let stage = Stage::new().await;
    // No renewal falls within the test, so only the watch can bring the news.
    let slow = quick_election(&stage)
        .retry_period(MS * 60_000)
        .renew_deadline(MS * 90_000)
        .lease_duration(MS * 99_000);
    let manager = stage.manager().leader_election(slow).build().unwrap();
    let client = leaders_client(&manager);
    manager.add(Runnable::new("mule", Group::Leader, |_| pending())).unwrap();
    let run = start(&manager);
    let client = client.await.unwrap();
    client.create(&stage.config_map("early")).await.unwrap();
    assert_eq!(gauge(&manager, "leader_election_master_status"), Some(1.0));

    edit_lease(&stage, json!({ "spec": { "holderIdentity": "usurper" } })).await;
    let usurped = Instant::now();
    let error = run.await.unwrap().unwrap_err();
    assert!(usurped.elapsed() < MS * 15_000, "leader work gets no grace period");
    assert_eq!(error.to_string(), "lost the Lease replica: it now names usurper");
    for client in [&client, manager.client()] {
        let refused = client.create(&stage.config_map("late")).await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::NotLeader);
    }
    assert_eq!(lease_of(&stage).await.holder_identity.unwrap(), "usurper");
    eventually(async || gauge(&manager, "leader_election_master_status")).is(Some(0.0)).await;
}

#[tokio::test]
async fn a_leader_that_cannot_renew_stops_and_says_why() {
    let stage = Stage::new().await;
    let proxy = stage.plane.proxy().await;
    let brief = quick_election(&stage).renew_deadline(MS * 1500);
    let manager = candidate(&stage, proxy.kubeconfig()).leader_election(brief).build().unwrap();
    let _refused = proxy.on(Requests::update::<Lease>()).fail(403);

    let error = manager.run().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotLeader);
    assert!(error.to_string().contains("could not be renewed in time: "), "{error}");
}

#[tokio::test]
async fn a_dead_connection_and_a_saturated_client_cost_no_lease() {
    let stage = Stage::new().await;
    let proxy = stage.plane.proxy().await;
    let throttled = proxy.config().rate_limit(1.0, 1);
    let election = quick_election(&stage).renew_deadline(MS * 6000);
    let manager = stage.manager().config(throttled).leader_election(election).build().unwrap();
    let run = start(&manager);
    assert!(manager.elected().await);
    for number in 0..50 {
        let (client, map) = (manager.client().clone(), stage.config_map(&format!("map-{number}")));
        tokio::spawn(async move { client.create(&map).await });
    }

    let _silence = proxy.freeze();
    await_renewals(&stage, 3).await;
    assert!(!run.is_finished());
    assert_eq!(gauge(&manager, "leader_election_master_status"), Some(1.0));
}

#[tokio::test]
async fn a_new_leader_with_lagging_watches_sees_the_old_leaders_last_write() {
    let stage = Stage::new().await;
    stage.create("first").await;
    let old = candidate(&stage, stage.plane.kubeconfig()).build().unwrap();
    let old_run = start(&old);
    assert!(old.elected().await);

    let proxy = stage.plane.proxy().await;
    let new = candidate(&stage, proxy.kubeconfig()).build().unwrap();
    let (seen, mut counts) = mpsc::unbounded_channel();
    let reconcile = move |_: Arc<ConfigMap>, cx: Context| {
        let seen = seen.clone();
        async move {
            _ = seen.send(cx.client().list::<ConfigMap>(Query::all()).await?.len());
            Ok(Action::done())
        }
    };
    new.add(Controller::for_kind::<ConfigMap>().reconcile(reconcile)).unwrap();
    let _new_run = start(&new);
    eventually(async || new.cache().is_synced()).await;
    let _lag = proxy.on(Requests::watch::<ConfigMap>()).lag(MS * 2000);
    assert!(counts.is_empty(), "a standby is warm, but does not reconcile");

    old.client().create(&stage.config_map("last")).await.unwrap();
    old.stop();
    assert_eq!(counts.recv().await, Some(2));
    old_run.await.unwrap().unwrap();
}

#[tokio::test]
async fn the_rights_that_go_needs_are_enough_and_a_lack_of_them_shows() {
    let stage = Stage::new().await;
    let user = stage.plane.user(&stage.namespace, &[]).await;
    let leader = candidate(&stage, stage.plane.kubeconfig()).build().unwrap();
    let _leader_run = start(&leader);
    assert!(leader.elected().await);
    let standby = candidate(&stage, user.kubeconfig()).probe_address(ANY_PORT).build().unwrap();
    let _standby_run = start(&standby);
    let reachable = async || gauge(&standby, "windlass_leader_election_lease_reachable");
    let readiness = async || get(standby.probe_address(), "/readyz").await.1;

    let refusals =
        || standby.metrics().render().contains(r#"rest_client_requests_total{code="403""#);
    eventually(async || refusals()).await;
    assert_eq!(reachable().await, Some(0.0));
    assert!(readiness().await.contains("[-]leader-election failed"));
    stage
        .plane
        .grant(&user, [rule("coordination.k8s.io", "leases", &["get", "create", "update"])])
        .await;
    eventually(reachable).is(Some(1.0)).await;
    eventually(readiness).is("ok").await;
    assert_eq!(gauge(&standby, "leader_election_master_status"), Some(0.0));

    leader.stop();
    assert!(standby.elected().await);
}

#[tokio::test]
async fn a_leader_rides_out_edits_and_the_deletion_of_its_lease() {
    let stage = Stage::new().await;
    let manager = stage
        .manager()
        .leader_election(quick_election(&stage).label("app", "replica"))
        .build()
        .unwrap();
    let run = start(&manager);
    assert!(manager.elected().await);
    let (leases, first) = (stage.api::<Lease>(), lease_of(&stage).await);
    assert_eq!((first.lease_duration_seconds, first.lease_transitions), (Some(15), Some(0)));

    edit_lease(&stage, json!({ "metadata": { "labels": { "team": "a" } } })).await;
    await_renewals(&stage, 2).await;
    let labels = leases.get("replica").await.unwrap().metadata.labels;
    assert_eq!(json!(labels), json!({ "app": "replica", "team": "a" }));
    assert_eq!(lease_of(&stage).await.acquire_time, first.acquire_time);

    leases.delete("replica", &Default::default()).await.unwrap();
    eventually(async || lease_of(&stage).await.holder_identity).is(first.holder_identity).await;
    assert!(!run.is_finished());
}

#[tokio::test]
async fn a_standby_runs_the_controllers_that_are_for_every_replica() {
    let stage = Stage::new().await;
    stage.create("input").await;
    let leader = candidate(&stage, stage.plane.kubeconfig()).build().unwrap();
    let _leader_run = start(&leader);
    assert!(leader.elected().await);

    let standby = candidate(&stage, stage.plane.kubeconfig()).build().unwrap();
    let reconcile = async |map: Arc<ConfigMap>, cx: Context| {
        let mark = windlass::Patch::merge(json!({ "data": { "seen": "yes" } }));
        cx.client().patch::<ConfigMap>(map.key(), mark).await?;
        Ok(Action::done())
    };
    standby
        .add(Controller::for_kind::<ConfigMap>().on_every_replica().reconcile(reconcile))
        .unwrap();
    let _standby_run = start(&standby);
    eventually(async || stage.api::<ConfigMap>().get("input").await.unwrap().data).await;
    assert_eq!(gauge(&standby, "leader_election_master_status"), Some(0.0));
}
