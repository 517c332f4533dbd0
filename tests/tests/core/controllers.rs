//! How reconciles end, and what the controller does next.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use tokio::sync::{Barrier, mpsc, oneshot};
use tokio::time::Instant;
use windlass::prelude::*;
use windlass::{CacheConfig, Cause, Cluster, Config, RateLimit};
use windlass_test::{Requests, eventually};

use crate::rig::*;

const MINUTE: Duration = Duration::from_secs(60);

/// For controllers that watch no kind, and so never connect.
fn offline() -> Cluster {
    Cluster::start("offline", Config::from_kubeconfig("/nonexistent"), CacheConfig::new()).unwrap()
}

fn once<R: windlass::Request>(requests: impl Into<Vec<R>>) -> Source<R> {
    Source::stream(futures::stream::iter(requests.into()))
}

#[tokio::test(start_paused = true)]
async fn each_outcome_decides_the_next_run_and_is_counted() {
    let (cluster, start, (report, mut calls)) = (offline(), Instant::now(), calls());
    let controller = Controller::named("outcomes")
        .watches(once([
            "done", "after", "requeue", "error", "delayed", "terminal", "panic", "hang",
        ]))
        .workers(8)
        .timeout(MINUTE * 5)
        .backoff(|failures| MINUTE * failures)
        .reconciler(move |outcome: &'static str, cx: Context| {
            let again = cx.trigger().cause() != Cause::External;
            if again {
                report(format!("{}m {outcome} #{}", start.elapsed().as_secs() / 60, cx.attempt()));
            }
            async move {
                match outcome {
                    _ if again => Ok(Action::done()),
                    "after" => Ok(Action::requeue_after(MINUTE * 2)),
                    "requeue" => Ok(Action::requeue()),
                    "error" => Err(anyhow::anyhow!("no luck").into()),
                    "delayed" => Err("no luck").or_retry_after(MINUTE * 3),
                    "terminal" => Err("no luck").or_terminal(),
                    "panic" => panic!("no luck"),
                    "hang" => std::future::pending().await,
                    _ => Ok(Action::done()),
                }
            }
        });
    controller.run_until(cluster.clone(), tokio::time::sleep(MINUTE * 60)).await.unwrap();

    let mut reruns = Vec::from_iter(std::iter::from_fn(|| calls.0.try_recv().ok()));
    reruns.sort();
    assert_eq!(
        reruns,
        [
            "1m error #2",
            "1m panic #2",
            "1m requeue #2",
            "2m after #1",
            "3m delayed #2",
            "6m hang #2"
        ]
    );
    let page = cluster.metrics().render();
    for series in [
        r#"reconcile_total{controller="outcomes",result="success"} 7"#,
        r#"reconcile_total{controller="outcomes",result="error"} 5"#,
        r#"reconcile_total{controller="outcomes",result="requeue"} 1"#,
        r#"reconcile_total{controller="outcomes",result="requeue_after"} 1"#,
        r#"terminal_reconcile_errors_total{controller="outcomes"} 1"#,
        r#"reconcile_panics_total{controller="outcomes"} 1"#,
        r#"reconcile_timeouts_total{controller="outcomes"} 1"#,
    ] {
        assert!(page.contains(series), "{series} is not in\n{page}");
    }
}

#[tokio::test(start_paused = true)]
async fn workers_run_different_keys_at_once() {
    let (everyone, (report, mut calls)) = (Arc::new(Barrier::new(3)), calls());
    let controller = Controller::named("parallel").watches(once([1, 2, 3])).workers(3);
    let controller = controller.reconciler(move |_: i32, _: Context| {
        let (everyone, report) = (everyone.clone(), report.clone());
        async move {
            everyone.wait().await;
            report(());
            Ok(Action::done())
        }
    });
    controller.run_until(offline(), calls.next()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn controllers_share_a_rate_limit() {
    let (limit, start, (report, mut calls)) =
        (RateLimit::new(1.0, 2).unwrap(), Instant::now(), calls());
    for name in ["first", "second"] {
        let report = report.clone();
        let controller =
            Controller::named(name).watches(once([1, 2, 3])).workers(3).rate_limit(limit.clone());
        let controller = controller.reconciler(move |_: i32, _: Context| {
            report(start.elapsed().as_secs_f64().round() as u32);
            async { Ok(Action::done()) }
        });
        tokio::spawn(controller.run_until(offline(), std::future::pending::<()>()));
    }
    for second in [0, 0, 1, 2, 3, 4] {
        assert_eq!(calls.next().await, second);
    }
}

#[tokio::test(start_paused = true)]
async fn a_timer_ticks_and_debouncing_merges_a_burst() {
    let (start, (sender, receiver), (report, mut calls)) =
        (Instant::now(), mpsc::channel(8), calls());
    let controller = Controller::named("clock")
        .watches(Source::every(Duration::from_secs(30), "tick"))
        .watches(Source::channel(receiver))
        .debounce(Duration::from_secs(5))
        .reconciler(move |request: &'static str, _: Context| {
            report((start.elapsed().as_secs(), request));
            async { Ok(Action::done()) }
        });
    tokio::spawn(controller.run_until(offline(), std::future::pending::<()>()));

    assert_eq!(calls.next().await, (5, "tick"));
    (0..3).for_each(|_| sender.try_send("burst").unwrap());
    assert_eq!(calls.next().await, (10, "burst"));
    assert_eq!(calls.next().await, (35, "tick"));
}

#[tokio::test(start_paused = true)]
async fn shutdown_tells_running_work_waits_for_it_and_starts_no_more() {
    let ((report, mut calls), (stop, stopped)) = (calls(), oneshot::channel());
    let controller = Controller::named("draining").watches(once([1, 2])).reconciler(
        move |key: i32, cx: Context| {
            let report = report.clone();
            async move {
                report(key);
                cx.stopping().await;
                tokio::time::sleep(MINUTE / 2).await;
                report(-key);
                Ok(Action::done())
            }
        },
    );
    let running = tokio::spawn(controller.run_until(offline(), async { stopped.await.unwrap() }));

    assert_eq!(calls.next().await, 1);
    stop.send(()).unwrap();
    running.await.unwrap().unwrap();
    assert_eq!((calls.0.recv().await, calls.0.recv().await), (Some(-1), None));
}

#[tokio::test(start_paused = true)]
async fn a_stuck_reconcile_is_named_after_a_minute() {
    let warnings = || logged(&["seems to be stuck", "tar pit"]).len();
    let controller = Controller::named("stuck").watches(once(["tar pit"]));
    let controller = controller.reconciler(|_: &str, _: Context| std::future::pending());
    assert_eq!(warnings(), 0);
    tokio::spawn(controller.run_until(offline(), std::future::pending::<()>()));

    for (wait, expected) in [(MINUTE * 3 / 4, 0), (MINUTE / 2, 1)] {
        tokio::time::sleep(wait).await;
        assert_eq!(warnings(), expected);
    }
}

#[tokio::test]
async fn a_controller_that_cannot_work_is_refused() {
    let done = async |_: i32, _: Context| Ok(Action::done());
    let named = |name| Controller::named(name).watches(once([1]));
    for (controller, cause) in [
        (Controller::named("blind").reconciler(done), "watches nothing"),
        (named("lazy").workers(0).reconciler(done), "no workers"),
        (named("two words").reconciler(done), "not valid"),
    ] {
        assert_fails(controller.run_until(offline(), async {}).await, cause);
    }
}

#[tokio::test]
async fn controllers_share_one_watch_and_the_key_form_sees_deletions() {
    let mut rig = rig().await;
    let ((by_key, mut keys), (by_object, mut objects)) = (calls(), calls());
    let first = rig.other.create(&map("a", "red")).await.unwrap();
    rig.run(Controller::for_kind::<ConfigMap>().reconciler(move |key: Key, cx: Context| {
        let report = by_key.clone();
        async move {
            report((cx.trigger().cause(), cx.client().get::<ConfigMap>(&key).await?.is_some()));
            Ok(Action::done())
        }
    }));
    rig.run(Controller::for_kind::<ConfigMap>().name("objects").reconcile(move |map, _| {
        by_object(map.name().to_owned());
        async { Ok(Action::done()) }
    }));

    assert_eq!((keys.next().await, objects.next().await), ((Cause::Listed, true), "a".into()));
    rig.other.delete(&first).await.unwrap();
    assert_eq!(keys.next().await, (Cause::Deleted, false));
    rig.other.create(&map("b", "red")).await.unwrap();
    assert_eq!(objects.next().await, "b");
    assert_eq!(rig.metric("windlass_cache_lists_total"), Some(1.0));
}

#[tokio::test]
async fn a_failure_is_logged_with_its_key_and_own_writes_do_not_hasten_the_retry() {
    let mut rig = rig().await;
    let (report, mut calls) = calls();
    rig.run(Controller::for_kind::<Thing>().backoff(|_| MINUTE * 60).reconcile(
        move |thing, cx| {
            let report = report.clone();
            async move {
                cx.client().edit_status(&thing, |status| status.seen += 1).await?;
                report((thing.name().to_owned(), thing.spec.size, cx.reconcile_id().to_string()));
                Err("no luck".into())
            }
        },
    ));

    let failing = rig.other.create(&thing("failing", 1)).await.unwrap();
    let (.., id) = calls.next().await;
    rig.other.create(&thing("marker", 1)).await.unwrap();
    assert_eq!(calls.next().await.0, "marker");
    rig.other.edit(&failing, |thing| thing.spec.size = 2).await.unwrap();
    assert_eq!(calls.next().await.1, 2);
    assert_eq!(
        logged(&["controller=\"thing\"", &format!("{}/failing", rig.namespace), &id, "no luck"])
            .len(),
        1
    );
}

#[tokio::test]
async fn a_reconcile_that_keeps_triggering_itself_is_named() {
    let mut rig = rig().await;
    rig.run(Controller::for_kind::<Thing>().reconcile(async |thing, cx| {
        cx.client().edit_status(&thing, |status| status.seen = (status.seen + 1).min(30)).await?;
        Ok(Action::done())
    }));
    rig.other.create(&thing("restless", 1)).await.unwrap();

    let key = format!("{}/restless", rig.namespace);
    eventually(async || logged(&["keeps triggering itself", &key]).len()).is(1).await;
}

#[tokio::test]
async fn skipping_own_writes_hides_them_from_their_writer_alone() {
    let mut rig = rig().await;
    let ((writer, mut written), (observer, mut observed)) = (calls(), calls());
    rig.run(Controller::for_kind::<Thing>().skip_own_writes().reconcile(move |thing, cx| {
        writer(thing.name().to_owned());
        async move {
            cx.client().edit_status(&thing, |status| status.seen += 1).await?;
            Ok(Action::done())
        }
    }));
    let on_status = Predicate::new(|change| change.before().is_some());
    rig.run(Controller::for_kind::<Thing>().name("observer").filter(on_status).reconcile(
        move |_, _| {
            observer(());
            async { Ok(Action::done()) }
        },
    ));
    rig.watching().await;

    for name in ["a", "b", "c"] {
        rig.other.create(&thing(name, 1)).await.unwrap();
        assert_eq!(written.next().await, name);
        observed.next().await;
    }
}

#[tokio::test]
async fn a_finalizer_is_added_first_and_removed_once_the_cleanup_is_done() {
    let mut rig = rig().await;
    let (report, mut calls) = calls();
    let cleaning = report.clone();
    let controller = Controller::for_kind::<Thing>()
        .filter(Predicate::new(|change| change.before().is_none()))
        .finalizer("core.test/clean", move |_: Arc<Thing>, cx: Context| {
            cleaning(format!("cleanup {}", cx.attempt()));
            std::future::ready(match cx.attempt() {
                1 => Err("busy".into()),
                2 => Ok(Action::requeue()),
                _ => Ok(Action::done()),
            })
        })
        .reconcile(move |thing, _| {
            report(thing.metadata.finalizers.clone().unwrap_or_default().concat());
            async { Ok(Action::done()) }
        });
    rig.run(controller);

    let created = rig.other.create(&thing("a", 1)).await.unwrap();
    assert_eq!(calls.next().await, "core.test/clean");
    rig.other.delete(&created).await.unwrap();
    for expected in ["cleanup 1", "cleanup 2", "cleanup 3"] {
        assert_eq!(calls.next().await, expected);
    }
    rig.other.wait_for::<Thing>("a", MINUTE, |thing| thing.is_none()).await.unwrap();
    assert_eq!(rig.proxy.log().count(Requests::patch::<Thing>()), 2);
}

#[tokio::test]
async fn a_kind_known_only_at_run_time_can_be_primary() {
    let mut rig = rig().await;
    let (report, mut calls) = calls();
    let controller = Controller::for_watch(Watch::dynamic(Kind::of::<Thing>())).owns::<ConfigMap>();
    rig.run(controller.reconcile(move |thing: Arc<DynamicObject>, cx| {
        report((
            thing.data["spec"]["size"].clone(),
            cx.trigger().object().unwrap().0.name().to_owned(),
        ));
        async { Ok(Action::done()) }
    }));

    let owner = rig.other.create(&thing("a", 7)).await.unwrap();
    assert_eq!(calls.next().await, (json!(7), "Thing".into()));
    let mut child = map("child", "red");
    child.set_controller(&owner).unwrap();
    rig.other.create(&child).await.unwrap();
    assert_eq!(calls.next().await, (json!(7), "ConfigMap".into()));
}

#[tokio::test]
async fn an_object_that_never_decoded_is_not_held_by_the_finalizer() {
    let mut rig = rig().await;
    let done = async |_: Arc<Thing>, _: Context| Ok(Action::done());
    rig.run(Controller::for_kind::<Thing>().finalizer("core.test/clean", done).reconcile(done));
    raw_thing(&rig, "bad", json!({"size": "large"})).await;

    let failures = async || rig.metric("controller_runtime_terminal_reconcile_errors_total");
    eventually(failures).is(Some(1.0)).await;
    assert_eq!(rig.proxy.log().writes(), [""; 0]);
}

#[tokio::test]
async fn a_cleanup_gets_the_whole_object_although_only_metadata_is_watched() {
    let mut rig = rig().await;
    let (report, mut calls) = calls();
    let done = async |_: Arc<Metadata<ConfigMap>>, _: Context| Ok(Action::done());
    let cleanup = move |map: Arc<ConfigMap>, _| {
        report(map.data.clone());
        async { Ok(Action::done()) }
    };
    let controller = || Controller::for_kind::<Metadata<ConfigMap>>();
    rig.run(controller().finalizer("core.test/clean", cleanup).reconcile(done));

    let created = rig.other.create(&map("a", "red")).await.unwrap();
    let held = |map: Option<&ConfigMap>| map.is_some_and(|map| map.metadata.finalizers.is_some());
    rig.other.wait_for("a", MINUTE, held).await.unwrap();
    rig.other.delete(&created).await.unwrap();
    assert_eq!(calls.next().await, created.data);

    let of_another_kind = async |_: Arc<Thing>, _: Context| Ok(Action::done());
    let mistaken = controller().finalizer("core.test/clean", of_another_kind).reconcile(done);
    assert_fails(mistaken.run_until(rig.cluster.clone(), async {}).await, "a view of ConfigMap");
}

#[tokio::test]
async fn the_metadata_of_a_kind_known_only_at_run_time_can_be_watched() {
    let mut rig = rig().await;
    let (report, mut calls) = calls();
    let controller = Controller::for_watch(Watch::dynamic_metadata(Kind::of::<ConfigMap>()));
    rig.run(controller.reconcile(move |map, _| {
        report(map.label("colour").map(String::from));
        async { Ok(Action::done()) }
    }));
    rig.other.create(&map("a", "red")).await.unwrap();
    assert_eq!(calls.next().await.as_deref(), Some("red"));
}
