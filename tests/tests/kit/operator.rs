//! Running controllers inside a test.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use tokio::time::{Instant, sleep};
use windlass::prelude::*;
use windlass::{CacheConfig, CacheOptions, ControllerBuilder};
use windlass_test::{MemoryServer, Operator, Requests};

use crate::control_plane::config_map;
use crate::gadget::{Gadget, GadgetSpec};
use crate::raw::plane;

const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn with_one_gadget() -> MemoryServer {
    let server = MemoryServer::new().crd::<Gadget>();
    server.add(Gadget::new("a", GadgetSpec::default()));
    server
}

pub(crate) fn gadgets() -> ControllerBuilder<Gadget> {
    Controller::for_kind::<Gadget>().owns::<ConfigMap>()
}

/// Takes one step a pass, so it gets to three children only by way of their events.
fn stepwise() -> Controller {
    gadgets().reconcile(async |gadget, cx| {
        let count = cx.client().list::<ConfigMap>(Query::owned_by(&gadget)).await?.len();
        if count < 3 {
            let mut child = config_map(&format!("child-{count}"));
            child.set_controller(&gadget)?;
            cx.client().create(&child).await?;
        }
        Ok(Action::done())
    })
}

#[tokio::test(start_paused = true)]
async fn one_reconcile_shows_its_outcome_and_writes() {
    let (server, key) = (with_one_gadget(), Key::new("default", "a"));
    let first = server.reconcile(stepwise(), key.clone()).await;
    assert_eq!(first.outcome.unwrap(), Action::done());
    assert_eq!(first.writes, ["create configmaps default/child-0"]);

    let _rule = server.on(Requests::create::<ConfigMap>()).fail(403);
    let second = server.reconcile(stepwise(), key).await;
    assert!(second.outcome.unwrap_err().to_string().contains("child-1"));
    assert_eq!(server.list::<ConfigMap>().len(), 1);
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "is a CRD missing? Last refused: GET /apis/kit.example.com/v1")]
async fn a_forgotten_crd_is_pointed_out() {
    MemoryServer::new().reconcile(stepwise(), Key::new("default", "a")).await;
}

#[tokio::test(start_paused = true)]
async fn idle_sits_out_lag_and_retries() {
    let (server, began) = (with_one_gadget(), Instant::now());
    let _lag = server.on(Requests::watches()).lag(Duration::from_secs(10));
    let _failures = server.on(Requests::writes()).times(3).fail(403);
    server.run(stepwise()).idle().await;
    assert_eq!(server.list::<ConfigMap>().len(), 3);
    assert!(began.elapsed() >= Duration::from_secs(40));
}

#[tokio::test(flavor = "multi_thread")]
async fn idle_is_exact_on_a_running_clock_with_many_threads() {
    for _ in 0..20 {
        let server = with_one_gadget();
        server.run(stepwise()).idle().await;
        assert_eq!(server.list::<ConfigMap>().len(), 3);
    }
}

#[tokio::test]
async fn idle_works_on_a_real_server() {
    let plane = plane().await;
    let namespace = plane.namespace().await;
    let client = Client::new(plane.config()).namespaced(&namespace);
    let proxy = plane.proxy().await;
    let _lag = proxy.on(Requests::watches()).lag(Duration::from_millis(200));
    let cache = CacheConfig::new().defaults(CacheOptions::new().namespaces([&namespace]));
    let manager = Manager::builder("test").config(proxy.config()).cache(cache).build().unwrap();
    manager.add(stepwise()).unwrap();
    let operator = Operator::start(manager);

    client.create(&Gadget::new("a", GadgetSpec::default())).await.unwrap();
    operator.idle().await;
    assert_eq!(client.list::<ConfigMap>(Query::all()).await.unwrap().len(), 3);
    operator.stop().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_hours_requeue_takes_no_time_and_is_not_waited_for() {
    let (server, runs) = (with_one_gadget(), Arc::new(AtomicUsize::new(0)));
    let counter = runs.clone();
    let operator = server.run(gadgets().reconcile(move |_, _| {
        counter.fetch_add(1, Ordering::Relaxed);
        async { Ok(Action::requeue_after(HOUR)) }
    }));
    operator.idle().await;
    assert_eq!(runs.load(Ordering::Relaxed), 1);
    sleep(HOUR).await;
    operator.idle().await;
    assert_eq!(runs.load(Ordering::Relaxed), 2);
}

#[tokio::test(start_paused = true)]
async fn what_a_held_watch_missed_is_found_after_a_restart() {
    let server = with_one_gadget();
    let operator = server.run(stepwise());
    operator.idle().await;

    let hold = server.on(Requests::watch::<ConfigMap>()).hold();
    server.restart();
    server.client().delete(&server.get::<ConfigMap>("child-2").unwrap()).await.unwrap();
    server.restart();
    operator.idle().await;
    assert_eq!(server.list::<ConfigMap>().len(), 2);
    drop(hold);
    operator.idle().await;
    assert_eq!(server.list::<ConfigMap>().len(), 3);
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "default/a fails: the disk is full")]
async fn a_reconciler_that_keeps_failing_is_shown_with_its_error() {
    with_one_gadget()
        .run(gadgets().reconcile(async |_, _| Err("the disk is full".into())))
        .idle()
        .await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "reconciles")]
async fn a_hot_loop_fails_though_it_keeps_the_clock_from_moving() {
    let at_once = gadgets().reconcile(async |_, _| Ok(Action::requeue_after(Duration::ZERO)));
    with_one_gadget().run(at_once).idle().await;
}
