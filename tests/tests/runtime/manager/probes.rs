//! `/healthz` and `/readyz`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use k8s_openapi::api::core::v1::Secret;
use tokio::sync::oneshot;
use windlass::prelude::*;
use windlass::{Group, Runnable};
use windlass_behaviour::{ANY_PORT, Stage, get, rule, start};
use windlass_test::eventually;

#[tokio::test]
async fn no_port_opens_unless_asked_for() {
    let manager = Manager::builder("closed").metrics_address("0").build().unwrap();
    assert_eq!(
        [manager.probe_address(), manager.metrics_address(), manager.status_address()],
        [None; 3]
    );
}

#[tokio::test]
async fn replies_are_in_gos_format_and_withhold_reasons() {
    let manager = Stage::new().await.manager().probe_address(ANY_PORT).build().unwrap();
    let broken = Arc::new(AtomicBool::new(false));
    let switch = broken.clone();
    manager.add_health_check("disk", move || {
        let broken = broken.load(SeqCst);
        async move { if broken { Err("a private detail".into()) } else { Ok(()) } }
    });
    manager.add_ready_check("clumsy", async || panic!("a private detail"));
    let _run = start(&manager);
    let expect = async |path, status, body: &str| {
        assert_eq!(get(manager.probe_address(), path).await, (status, body.to_owned()), "{path}");
    };

    expect("/healthz", 200, "ok").await;
    expect("/healthz/", 200, "ok").await;
    expect("/healthz/disk", 200, "ok").await;
    expect("/healthz?verbose", 200, "[+]disk ok\n[+]ping ok\nhealthz check passed\n").await;
    expect("/healthz/nope", 404, "404 page not found\n").await;
    expect("/metrics", 404, "404 page not found\n").await;
    expect("/readyz/clumsy", 500, "internal server error: reason withheld\n").await;

    switch.store(true, SeqCst);
    expect("/healthz", 500, "[-]disk failed: reason withheld\n[+]ping ok\nhealthz check failed\n")
        .await;
    expect("/healthz?exclude=disk", 200, "ok").await;
    let excluded = "[+]disk excluded: ok\n[+]ping ok\n\
        warn: some health checks cannot be excluded: no matches for \"a\",\"b\\n\"\n\
        healthz check passed\n";
    expect("/healthz?exclude=b%0A&exclude=disk&exclude=a&verbose=1", 200, excluded).await;
}

#[tokio::test]
async fn readiness_follows_the_caches_and_the_shutdown() {
    let stage = Stage::new().await;
    let user = stage.plane.user(&stage.namespace, &[]).await;
    let builder = stage.manager().config(user.config());
    let manager = builder.probe_address(ANY_PORT).build().unwrap();
    let reconcile = async |_: Arc<Secret>, _: Context| Ok(Action::done());
    manager.add(Controller::for_kind::<Secret>().reconcile(reconcile)).unwrap();
    let (finish, finished) = oneshot::channel();
    manager.add(Runnable::new("slow", Group::Leader, async |_| Ok(finished.await?))).unwrap();
    let run = start(&manager);
    let probe = async |path| get(manager.probe_address(), path).await;

    assert!(manager.elected().await);
    let (status, body) = probe("/readyz").await;
    assert!(status == 500 && body.contains("[-]cache-secret"), "{body}");
    assert_eq!(probe("/healthz").await.0, 200, "a restart would not help");

    stage.plane.grant(&user, [rule("", "secrets", &["list", "watch"])]).await;
    eventually(async || probe("/readyz").await.1).is("ok").await;

    manager.stop();
    assert!(probe("/readyz").await.1.contains("[-]shutdown failed"));
    finish.send(()).unwrap();
    run.await.unwrap().unwrap();
}

#[tokio::test]
async fn the_probes_can_have_other_paths() {
    let builder = Stage::new().await.manager().probe_address(ANY_PORT);
    let manager = builder.probe_paths("/health", "/health/ready").build().unwrap();
    manager.add_ready_check("never", async || Err("no".into()));
    let _run = start(&manager);
    let statuses =
        [("/health", 200), ("/health/ping", 200), ("/health/ready", 500), ("/healthz", 404)];
    for (path, status) in statuses {
        assert_eq!(get(manager.probe_address(), path).await.0, status, "{path}");
    }
    let refused = Manager::builder("odd").probe_paths("alive", "/ready").build().unwrap_err();
    assert!(refused.to_string().contains("not a plain path"), "{refused}");
}
