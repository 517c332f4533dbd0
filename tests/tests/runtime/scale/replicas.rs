//! Sharded processes that join, leave, freeze and die.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use rustix::process::Signal;
use serde_json::json;
use widget::{Widget, WidgetSpec};
use windlass::Patch;
use windlass::prelude::*;
use windlass_behaviour::Stage;
use windlass_test::{Requests, eventually};

use super::operator::Operator;
use super::support::{divide_evenly, each, sharding_stage};

fn replica(stage: &Stage, kubeconfig: &Path, flags: &[&str]) -> Operator {
    let common = [
        &format!("--watch-namespaces={}", stage.namespace),
        &format!("--leader-election-namespace={}", stage.namespace),
        "--leader-elect-lease-duration=12s",
        "--leader-elect-renew-deadline=10s",
        "--leader-elect-retry-period=1s",
    ];
    Operator::start(env!("CARGO_BIN_EXE_sharded"), kubeconfig, &[&common, flags].concat())
}

async fn settle(replicas: &[&Operator]) {
    let statuses = async || join_all(replicas.iter().map(|replica| replica.status())).await;
    divide_evenly(statuses).await;
}

/// Waits until each of `keys` ConfigMaps has been counted again, and gives who counted which.
async fn owners(replicas: &[&Operator], keys: usize) -> BTreeMap<String, usize> {
    let starts: Vec<_> = replicas.iter().map(|replica| replica.output.all().len()).collect();
    let look = async || {
        let lines =
            replicas.iter().zip(&starts).enumerate().flat_map(|(number, (replica, start))| {
                let lines = replica.output.all().split_off(*start).into_iter();
                lines.map(move |line| (line.split(' ').next().unwrap().to_owned(), number))
            });
        lines.collect::<BTreeMap<_, _>>()
    };
    eventually(look).satisfies(|owners| owners.len() == keys).await
}

fn assert_no_count_repeats(replicas: &[&Operator]) {
    let mut seen = BTreeSet::new();
    for line in replicas.iter().flat_map(|replica| replica.output.all()) {
        assert!(seen.insert(line.clone()), "{line} was counted twice");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_has_one_owner_at_a_time_who_sees_the_writes_of_the_last() {
    const KEYS: usize = 16;
    let (stage, _turn) = sharding_stage().await;
    join_all((0..KEYS).map(async |number| stage.create(&format!("counter-{number}")).await)).await;
    // No watch shows another replica's writes in time.
    let proxy = stage.plane.proxy().await;
    let _lag = proxy.on(Requests::watch::<ConfigMap>()).lag(Duration::from_secs(3));
    let start = || replica(&stage, proxy.kubeconfig(), &["--count", "--sharded"]);

    let (mut first, mut second) = (start(), start());
    settle(&[&first, &second]).await;
    let before = owners(&[&first, &second], KEYS).await;

    let third = start();
    settle(&[&first, &second, &third]).await;
    for (key, owner) in owners(&[&first, &second, &third], KEYS).await {
        assert!(owner == 2 || owner == before[&key], "{key} moved between those who stayed");
    }

    first.signal(Signal::TERM);
    assert_eq!(first.exit_code().await, Some(0));
    settle(&[&second, &third]).await;
    owners(&[&second, &third], KEYS).await;

    second.signal(Signal::STOP);
    settle(&[&third]).await;
    owners(&[&third], KEYS).await;
    // What it had sent before it froze may be answered now, but it sends nothing more.
    second.signal(Signal::CONT);
    assert_eq!(second.exit_code().await, Some(1));
    second.log.find(|line| line.contains("lost the Lease")).await;
    assert_no_count_repeats(&[&first, &second, &third]);
}

#[tokio::test(flavor = "multi_thread")]
async fn sharded_replicas_wait_for_a_leader_that_is_not() {
    let (stage, _turn) = sharding_stage().await;
    stage.create("counter").await;
    let mut old = replica(&stage, stage.plane.kubeconfig(), &["--count", "--leader-elect"]);
    owners(&[&old], 1).await;
    let new = replica(&stage, stage.plane.kubeconfig(), &["--count", "--sharded"]);
    new.log.find(|line| line.contains("standing by")).await;
    for _ in 0..5 {
        owners(&[&old], 1).await;
    }
    assert_eq!(new.output.all(), [""; 0]);

    old.signal(Signal::TERM);
    assert_eq!(old.exit_code().await, Some(0));
    owners(&[&new], 1).await;
    assert_no_count_repeats(&[&old, &new]);
}

#[tokio::test(flavor = "multi_thread")]
async fn under_load_no_widget_is_left_behind_and_no_pod_is_surplus() {
    const WIDGETS: usize = 30;
    let (stage, _turn) = sharding_stage().await;
    stage.plane.install_crd::<Widget>().await;
    let (client, proxy) = (&stage.client, stage.plane.proxy().await);
    let start = || replica(&stage, proxy.kubeconfig(), &["--sharded"]);
    let names: Vec<_> = (0..WIDGETS).map(|number| format!("widget-{number}")).collect();
    let scale_to = async |replicas: usize| {
        for name in &names {
            let patch = Patch::merge(json!({"spec": {"replicas": replicas}}));
            client.patch::<Widget>(name, patch).await.unwrap();
        }
    };
    for name in &names {
        client.create(&Widget::new(name, WidgetSpec { replicas: 1, image: None })).await.unwrap();
    }
    let (mut first, mut second, third) = (start(), start(), start());
    settle(&[&first, &second, &third]).await;

    // Each event falls in the middle of a wave of creates.
    let slow_creates = proxy.on(Requests::create::<Pod>()).delay_reply(Duration::from_millis(200));
    let wave_begins = async || {
        let before = slow_creates.hits();
        eventually(async || slow_creates.hits()).satisfies(|now| *now >= before + 10).await;
    };
    tokio::join!(scale_to(3), async {
        wave_begins().await;
        first.signal(Signal::KILL);
    });
    let fourth = start();
    scale_to(5).await;
    fourth.log.find(|line| line.contains("the controller has started")).await;
    tokio::join!(scale_to(7), async {
        wave_begins().await;
        second.signal(Signal::TERM);
    });
    assert_eq!((first.exit_code().await, second.exit_code().await), (None, Some(0)));
    drop(slow_creates);
    settle(&[&third, &fourth]).await;

    let finished = async || {
        let widgets = client.list::<Widget>(Query::all()).await.unwrap();
        widgets.iter().filter(|w| w.status.as_ref().is_some_and(|s| s.replicas == 7)).count()
    };
    eventually(finished).is(WIDGETS).await;
    assert_eq!(client.list_keys::<Pod>(Query::all()).await.unwrap().len(), 7 * WIDGETS);
    assert_eq!(proxy.log().count(Requests::delete::<Pod>()), 0, "a surplus Pod was created");

    let cached = async || {
        let [a, b] =
            [third.status().await, fourth.status().await].map(|s| each(&s["caches"], "objects"));
        [0, 1].map(|kind| a[kind].as_u64().unwrap() + b[kind].as_u64().unwrap())
    };
    eventually(cached).is([7 * WIDGETS as u64, WIDGETS as u64]).await;
}
