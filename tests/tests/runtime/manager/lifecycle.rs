//! The order in which work starts and stops, and what ends a manager.

use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use tokio::sync::{mpsc, oneshot};
use windlass::prelude::*;
use windlass::{ErrorKind, Group, Runnable};
use windlass_behaviour::{Stage, rule, start};
use windlass_test::{Requests, eventually};

fn idle_controller() -> Controller {
    Controller::for_kind::<ConfigMap>()
        .reconcile(async |_: Arc<ConfigMap>, _: Context| Ok(Action::done()))
}

#[tokio::test]
async fn groups_start_in_order_and_stop_in_reverse() {
    let stage = Stage::new().await;
    let proxy = stage.plane.proxy().await;
    let unsynced = proxy.on(Requests::all().of::<ConfigMap>()).hold();
    let manager = stage.manager().config(proxy.config()).build().unwrap();
    manager.add(idle_controller()).unwrap();

    let diary = Arc::<Mutex<Vec<String>>>::default();
    for group in
        [Group::Leader, Group::Caches, Group::Servers, Group::EveryReplica, Group::Webhooks]
    {
        let diary = diary.clone();
        let runnable = Runnable::new("diarist", group, async move |cx| {
            diary.lock().unwrap().push(format!("+{group:?}"));
            cx.stopping().await;
            tokio::task::yield_now().await;
            diary.lock().unwrap().push(format!("-{group:?}"));
            Ok(())
        });
        manager.add(runnable).unwrap();
    }
    let story = async || diary.lock().unwrap().join(" ");

    let run = start(&manager);
    eventually(async || unsynced.hits() > 0).await;
    assert_eq!(story().await, "+Servers +Webhooks +Caches");
    drop(unsynced);
    assert!(manager.elected().await);
    manager.stop();
    run.await.unwrap().unwrap();
    assert_eq!(
        story().await,
        "+Servers +Webhooks +Caches +EveryReplica +Leader -Leader -EveryReplica -Webhooks -Caches -Servers"
    );
}

#[tokio::test]
async fn a_failure_stops_the_others_and_is_returned() {
    let stage = Stage::new().await;
    let manager = stage.manager().build().unwrap();
    let (told, was_told) = oneshot::channel();
    let bystander = Runnable::new("bystander", Group::EveryReplica, async |cx| {
        cx.stopping().await;
        told.send(()).unwrap();
        Err("a later failure hides nothing".into())
    });
    let missing = stage.config_map("missing");
    let failing = Runnable::new("editor", Group::Leader, async move |cx| {
        cx.client().patch::<ConfigMap>(missing.key(), windlass::Patch::merge(&missing)).await?;
        Ok(())
    });
    manager.add(bystander).unwrap();
    manager.add(Runnable::new("brief", Group::Servers, async |_| Ok(()))).unwrap();
    manager.add(failing).unwrap();

    let error = manager.run().await.unwrap_err();
    assert!(error.is_not_found() && error.to_string().starts_with("runnable editor: "), "{error}");
    was_told.await.unwrap();
}

#[tokio::test]
async fn a_panic_is_a_failure() {
    let manager = Stage::new().await.manager().build().unwrap();
    manager.add(Runnable::new("clumsy", Group::Leader, async |_| panic!("dropped it"))).unwrap();
    let error = manager.run().await.unwrap_err().to_string();
    assert!(error.contains("clumsy") && error.contains("dropped it"), "{error}");
}

#[tokio::test]
async fn work_can_be_added_while_running_but_not_after() {
    let stage = Stage::new().await;
    let manager = stage.manager().build().unwrap();
    let run = start(&manager);
    assert!(manager.elected().await);

    stage.create("seen").await;
    let (seen, mut sightings) = mpsc::unbounded_channel();
    let reconcile = move |map: Arc<ConfigMap>, _: Context| {
        _ = seen.send(map.name().to_owned());
        async { Ok(Action::done()) }
    };
    manager.add(Controller::for_kind::<ConfigMap>().reconcile(reconcile)).unwrap();
    assert_eq!(sightings.recv().await.unwrap(), "seen");
    let twin = manager.add(idle_controller()).unwrap_err();
    assert!(twin.to_string().contains("configmap"), "{twin}");

    manager.stop();
    run.await.unwrap().unwrap();
    let late = manager.add(Runnable::new("late", Group::Servers, async |_| Ok(()))).unwrap_err();
    assert_eq!(late.to_string(), "add runnable late: the manager is stopping");
    assert_eq!(manager.run().await.unwrap_err().to_string(), "the manager has been started before");
}

#[tokio::test]
async fn a_running_reconcile_finishes_its_writes_during_shutdown() {
    let stage = Stage::new().await;
    stage.create("input").await;
    let manager = stage.manager().build().unwrap();
    let (stopper, output) = (manager.clone(), stage.config_map("output"));
    let reconcile = move |_: Arc<ConfigMap>, cx: Context| {
        stopper.stop();
        let output = output.clone();
        async move {
            cx.stopping().await;
            cx.client().create(&output).await?;
            Ok(Action::done())
        }
    };
    manager.add(Controller::for_kind::<ConfigMap>().reconcile(reconcile)).unwrap();
    manager.run().await.unwrap();
    stage.api::<ConfigMap>().get("output").await.unwrap();
}

#[tokio::test]
async fn work_that_outlasts_the_grace_period_is_aborted_and_named() {
    let stage = Stage::new().await;
    stage.create("tarpit").await;
    let manager = stage.manager().grace_period(Duration::from_millis(100)).build().unwrap();
    let (held, dropped) = oneshot::channel::<()>();
    let mule = Runnable::new("mule", Group::EveryReplica, async |_| {
        let _held = held;
        pending().await
    });
    manager.add(mule).unwrap();
    let stopper = manager.clone();
    let reconcile = move |_: Arc<ConfigMap>, _: Context| {
        stopper.stop();
        pending::<Outcome>()
    };
    manager.add(Controller::for_kind::<ConfigMap>().reconcile(reconcile)).unwrap();

    let error = manager.run().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    let expected = format!("controller configmap (on {}/tarpit), runnable mule", stage.namespace);
    assert!(error.to_string().ends_with(&expected), "{error}");
    dropped.await.unwrap_err();
}

#[tokio::test]
async fn a_kind_that_cannot_be_watched_holds_up_no_other_controller() {
    let stage = Stage::new().await;
    let user = stage.plane.user(&stage.namespace, &[]).await;
    stage.plane.grant(&user, [rule("", "configmaps", &["list", "watch"])]).await;
    stage.create("seen").await;
    let manager = stage.manager().config(user.config()).build().unwrap();

    let denied = async |_: Arc<Secret>, _: Context| Ok(Action::done());
    manager.add(Controller::for_kind::<Secret>().reconcile(denied)).unwrap();
    let (seen, mut sightings) = mpsc::unbounded_channel();
    let reconcile = move |_: Arc<ConfigMap>, _: Context| {
        _ = seen.send(());
        async { Ok(Action::done()) }
    };
    manager.add(Controller::for_kind::<ConfigMap>().reconcile(reconcile)).unwrap();
    manager.run_until(sightings.recv()).await.unwrap();
}
