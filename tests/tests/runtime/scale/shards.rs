//! What sharding does to reads and triggers, and what it refuses.

use std::time::Duration;

use futures::future::{join_all, try_join_all};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use serde_json::json;
use tokio::sync::Semaphore;
use windlass::prelude::*;
use windlass::{CacheConfig, CacheOptions, LeaderElection, ManagerBuilder, Patch, Watches};
use windlass_behaviour::{Stage, object, start};
use windlass_test::{Requests, eventually};

use super::support::{Seen, builder, divide_evenly, each, sharding_stage, status};

const KEYS: usize = 30;

/// ConfigMaps, and the Secrets that they own.
fn following(cache: CacheConfig) -> CacheConfig {
    cache
        .kind::<ConfigMap>(CacheOptions::new().follow_shard())
        .kind::<Secret>(CacheOptions::new().follow_shard_of::<ConfigMap>())
}

fn election(stage: &Stage, lease: Duration) -> LeaderElection {
    let election = LeaderElection::new().namespace(&stage.namespace).lease_duration(lease);
    election.renew_deadline(lease - Duration::from_secs(2)).retry_period(Duration::from_secs(1))
}

/// Its Lease outlasts any wait of a test, so keys move only when they are handed over.
fn replica(stage: &Stage) -> ManagerBuilder {
    let builder = builder(stage).leader_election(election(stage, Duration::from_secs(120)));
    builder.cache(following(stage.cache())).sharded(true)
}

async fn settle(managers: &[&Manager]) {
    divide_evenly(async || join_all(managers.iter().map(|manager| status(manager))).await).await;
}

async fn create_maps(stage: &Stage) -> Vec<ConfigMap> {
    join_all((0..KEYS).map(async |number| stage.create(&format!("map-{number}")).await)).await
}

async fn create_secret(stage: &Stage, name: &str, owner: &impl Object) {
    let mut secret: Secret =
        object(json!({"metadata": {"name": name, "namespace": stage.namespace}}));
    secret.set_controller(owner).unwrap();
    stage.client.create(&secret).await.unwrap();
}

async fn expect_each(seen: &Seen, maps: &[ConfigMap], suffix: &str) {
    for map in maps {
        seen.expect(format!("{}{suffix}", map.name())).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_stores_its_own_objects_and_reads_all() {
    let ((stage, _turn), seen) = (sharding_stage().await, Seen::default());
    let (maps, proxy) = (create_maps(&stage).await, stage.plane.proxy().await);
    join_all(maps.iter().map(|map| create_secret(&stage, map.name(), map))).await;
    let namespace = stage.client.get::<Namespace>(&stage.namespace).await.unwrap().unwrap();
    create_secret(&stage, "of-another-kind", &*namespace).await;
    let [ours, other] = [proxy.config(), stage.plane.config()]
        .map(|config| replica(&stage).config(config).build().unwrap());
    let _running = [start(&ours), start(&other)];
    settle(&[&ours, &other]).await;
    ours.add(Controller::for_kind::<ConfigMap>().owns::<Secret>().reconciler(seen.names()))
        .unwrap();

    let stored = async |manager| each(&status(manager).await["caches"], "objects");
    let count = stored(&ours).await[0].as_u64().unwrap() as usize;
    assert_eq!(stored(&ours).await, json!([count, count]));
    eventually(async || stored(&other).await).is(json!([KEYS - count, KEYS - count])).await;
    let own = async || seen.all().into_iter().collect::<std::collections::BTreeSet<_>>();
    let own = eventually(own).satisfies(|own| own.len() == count).await;

    let client = ours.client().namespaced(&stage.namespace);
    let live_reads = || {
        let log = proxy.take_log();
        log.count(Requests::list::<ConfigMap>()) + log.count(Requests::list::<Secret>())
    };
    live_reads();
    for map in &maps {
        assert!(client.get::<ConfigMap>(map.name()).await.unwrap().is_some());
        assert!(client.get::<Secret>(map.name()).await.unwrap().is_some());
        assert_eq!(client.list::<Secret>(Query::owned_by(map)).await.unwrap().len(), 1);
        assert_eq!(live_reads(), if own.contains(map.name()) { 0 } else { 3 });
    }
    assert_eq!(client.list::<ConfigMap>(Query::all()).await.unwrap().len(), KEYS);
    assert_eq!(client.list::<Secret>(Query::all()).await.unwrap().len(), KEYS + 1);
    assert_eq!(client.list::<Secret>(Query::owned_by(&namespace)).await.unwrap().len(), 1);

    // A child that passes to another replica's owner wakes the one that lost it.
    let (from, to): (Vec<_>, Vec<_>) = maps.iter().partition(|map| own.contains(map.name()));
    let (from, to) = (from[0], to[0]);
    let mut moved = Secret::default();
    moved.metadata.namespace = Some(stage.namespace.clone());
    moved.set_controller(to).unwrap();
    seen.clear();
    let patch =
        Patch::merge(json!({"metadata": {"ownerReferences": moved.metadata.owner_references}}));
    stage.client.patch::<Secret>(from.name(), patch).await.unwrap();
    seen.expect(from.name()).await;
    eventually(async || stored(&ours).await).is(json!([count, count - 1])).await;
    assert!(client.list::<Secret>(Query::owned_by(from)).await.unwrap().is_empty());
    assert_eq!(client.list::<Secret>(Query::owned_by(to)).await.unwrap().len(), 2);
}

/// Notes each key and whether its object has gone, once it gets a turn.
fn witness(seen: &Seen, turns: &Arc<Semaphore>) -> Controller {
    let (seen, turns) = (seen.clone(), turns.clone());
    Controller::for_kind::<ConfigMap>().reconciler(move |key: Key, cx: Context| {
        let (seen, turns) = (seen.clone(), turns.clone());
        async move {
            let _turn = turns.acquire().await?;
            let gone = cx.client().get::<ConfigMap>(&key).await?.is_none();
            seen.push(format!("{}{}", key.name(), if gone { " is gone" } else { "" }));
            Ok(Action::done())
        }
    })
}

#[tokio::test]
async fn a_deletion_outlives_the_replica_that_had_it_queued() {
    let ((stage, _turn), seen) = (sharding_stage().await, Seen::default());
    let [doomed, heir] = [0, 1].map(|turns| {
        let brief = election(&stage, Duration::from_secs(12));
        let manager = replica(&stage).leader_election(brief).build().unwrap();
        manager.add(witness(&seen, &Arc::new(Semaphore::new(turns)))).unwrap();
        manager
    });
    let (running, _inheriting) = (start(&doomed), start(&heir));
    settle(&[&doomed, &heir]).await;
    let maps = create_maps(&stage).await;
    try_join_all(maps.iter().map(|map| stage.client.delete(map))).await.unwrap();
    running.abort();
    expect_each(&seen, &maps, " is gone").await;
}

#[tokio::test]
async fn a_deletion_is_finished_before_its_key_goes_to_a_replica_that_never_saw_it() {
    let ((stage, _turn), seen, turns) =
        (sharding_stage().await, Seen::default(), Arc::new(Semaphore::new(0)));
    let [old, new] = [(); 2].map(|()| replica(&stage).build().unwrap());
    old.add(witness(&seen, &turns)).unwrap();
    let _running = start(&old);
    settle(&[&old]).await;
    let maps = create_maps(&stage).await;
    let stored = async || status(&old).await["caches"][0]["objects"].clone();
    eventually(stored).is(KEYS).await;
    try_join_all(maps.iter().map(|map| stage.client.delete(map))).await.unwrap();
    eventually(stored).is(0).await;

    let _joining = start(&new);
    let share = async || status(&new).await["shard"]["share"].as_f64().unwrap();
    eventually(share).satisfies(|share| *share > 0.0).await;
    turns.add_permits(1);
    expect_each(&seen, &maps, " is gone").await;
    settle(&[&old, &new]).await;
}

#[tokio::test]
async fn every_source_triggers_on_the_replica_that_has_the_key() {
    let ((stage, _turn), seen) = (sharding_stage().await, Seen::default());
    let maps = create_maps(&stage).await;
    let key = |name: &str| Key::new(&stage.namespace, name);
    let managers = [(); 2].map(|()| {
        let manager = replica(&stage).cache(stage.cache()).build().unwrap();
        let mapped = Watch::<ConfigMap>::new()
            .enqueue(|map| [map.key().sibling(format!("{}-twin", map.key().name()))]);
        let daily = Source::every(Duration::from_hours(24), key("daily"));
        let divided = Controller::for_kind::<Secret>().watches(mapped).watches(daily);
        manager.add(divided.reconciler(seen.names())).unwrap();
        let requests = Source::stream(futures::stream::iter([key("streamed")]));
        let undivided = Controller::for_kind::<Secret>().name("undivided").watches(requests);
        manager.add(undivided.reconciler(seen.names())).unwrap();
        manager
    });
    let _running = managers.each_ref().map(start);
    expect_each(&seen, &maps, "-twin").await;
    seen.expect("daily").await;
    seen.expect("streamed").await;

    settle(&managers.each_ref()).await;
    let statuses = join_all(managers.iter().map(status)).await;
    for status in statuses {
        assert_eq!(
            each(&status["controllers"], "started"),
            json!([true, status["election"]["leading"]])
        );
    }
}

#[test]
fn a_declaration_that_needs_the_whole_kind_is_refused() {
    let manager = Manager::builder("scale").cache(following(CacheConfig::new())).build().unwrap();
    let (maps, idle) = (Controller::for_kind::<ConfigMap>, || Seen::default().names());
    let (early, with_early) = Watches::new();
    early.add("secrets", Watch::<Secret>::new().controller::<ConfigMap>()).unwrap();
    let (late, with_late) = Watches::new();
    manager
        .add(maps().name("fine").owns::<Secret>().watches(with_late).reconciler(idle()))
        .unwrap();

    let refusals = [
        manager.add(Controller::for_kind::<Secret>().reconciler(idle())),
        manager.add(Controller::for_kind::<Namespace>().owns::<Secret>().reconciler(idle())),
        manager
            .add(maps().watches(Watch::<Secret>::new().owners::<ConfigMap>()).reconciler(idle())),
        manager.add(maps().watches(Watch::<ConfigMap>::new().enqueue(|_| None)).reconciler(idle())),
        manager.add(maps().watches(Source::stream(futures::stream::empty())).reconciler(idle())),
        manager.add(maps().on_every_replica().reconciler(idle())),
        manager.add(maps().watches(with_early).reconciler(idle())),
        late.add("secrets", Watch::<Secret>::new().itself()).map(drop),
        manager.cache().index("name", |map: &ConfigMap| map.metadata.name.clone()),
        manager.cache().changes::<Secret>().map(drop),
    ];
    for (number, refusal) in refusals.into_iter().enumerate() {
        let error = refusal.expect_err(&format!("case {number}")).to_string();
        assert!(error.contains("follows the shard"), "{error}");
    }
    let long = Manager::builder("x".repeat(64)).sharded(true).build().unwrap_err();
    assert!(long.to_string().contains("at most 63 characters"), "{long}");
}

#[tokio::test]
async fn a_replica_whose_controller_cannot_start_takes_no_keys() {
    let ((stage, _turn), seen) = (sharding_stage().await, Seen::default());
    let (old, proxy) = (replica(&stage).build().unwrap(), stage.plane.proxy().await);
    old.add(Controller::for_kind::<ConfigMap>().reconciler(seen.names())).unwrap();
    let _running = start(&old);
    settle(&[&old]).await;

    let forbidden = proxy.on(Requests::all().of::<ConfigMap>()).fail(403);
    let new = replica(&stage).config(proxy.config()).build().unwrap();
    new.add(Controller::for_kind::<ConfigMap>().reconciler(seen.names())).unwrap();
    let _joining = start(&new);
    // It has looked at the other replicas often enough to have joined them.
    eventually(async || proxy.log().count(Requests::list::<Lease>()) > 5).is(true).await;
    assert_eq!(status(&old).await["shard"]["share"], 1.0);

    drop(forbidden);
    settle(&[&old, &new]).await;
}

#[tokio::test]
async fn a_deletion_that_fails_at_first_is_finished_before_its_key_moves() {
    let ((stage, _turn), seen) = (sharding_stage().await, Seen::default());
    let [old, new] = [(); 2].map(|()| replica(&stage).build().unwrap());
    let (cured, succeeding) = (Arc::new(Semaphore::new(0)), seen.clone());
    let gate = cured.clone();
    let controller = Controller::for_kind::<ConfigMap>().backoff(|_| Duration::from_millis(1900));
    old.add(controller.reconciler(move |key: Key, cx: Context| {
        let (seen, cured) = (succeeding.clone(), gate.available_permits() > 0);
        async move {
            if cx.client().get::<ConfigMap>(&key).await?.is_none() {
                cured.then(|| seen.push(format!("{} is gone", key.name()))).ok_or("not yet")?;
            }
            Ok(Action::done())
        }
    }))
    .unwrap();
    let _running = start(&old);
    settle(&[&old]).await;
    let maps = create_maps(&stage).await;
    join_all(maps.iter().map(|map| stage.client.delete(map))).await;
    eventually(async || status(&old).await["controllers"][0]["queue"]["failing"].clone())
        .is(KEYS)
        .await;

    let _joining = start(&new);
    eventually(async || status(&old).await["shard"]["share"] != 1.0).is(true).await;
    cured.add_permits(1);
    expect_each(&seen, &maps, " is gone").await;
}

#[tokio::test]
async fn a_deletion_that_a_lagging_heir_had_not_seen_reaches_it() {
    let ((stage, _turn), seen) = (sharding_stage().await, Seen::default());
    let (maps, proxy) = (create_maps(&stage).await, stage.plane.proxy().await);
    let [leaving, heir] = [stage.plane.config(), proxy.config()]
        .map(|config| replica(&stage).config(config).build().unwrap());
    heir.add(witness(&seen, &Arc::new(Semaphore::new(1)))).unwrap();
    let _running = [start(&leaving), start(&heir)];
    settle(&[&leaving, &heir]).await;

    let watches = proxy.on(Requests::watch::<ConfigMap>()).hold();
    join_all(maps.iter().map(|map| stage.client.delete(map))).await;
    leaving.stop();
    settle(&[&heir]).await;
    drop(watches);
    expect_each(&seen, &maps, " is gone").await;
}
