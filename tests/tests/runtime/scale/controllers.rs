//! Controllers that are added and removed while the manager runs.

use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::json;
use tokio::sync::Semaphore;
use windlass::prelude::*;
use windlass::{CacheConfig, CacheOptions, LeaderElection};
use windlass_behaviour::{Stage, object, start};
use windlass_test::{MemoryServer, Requests, eventually};

use super::operator::Operator;
use super::support::{Seen, builder, create_part, each, install_own_kind, own_kind, status};

#[tokio::test]
async fn a_process_starts_and_stops_a_controller_for_a_kind_that_it_is_told_of() {
    let stage = Stage::new().await;
    let (namespace, start) =
        (&stage.namespace, format!("start {} Part", own_kind(&stage).api_version()));
    let mut operator = Operator::elastic(stage.plane.kubeconfig(), &[]);
    operator.order(&format!("namespaces {namespace}")).await;
    install_own_kind(&stage).await;
    create_part(&stage, "first").await;

    operator.order(&start).await;
    operator.output.expect(format!("{namespace}/first exists in home")).await;
    assert!(operator.ask(&start).await.contains("its name is taken"));

    operator.order("stop part").await;
    let status = operator.status().await;
    assert_eq!((&status["controllers"], &status["caches"]), (&json!([]), &json!([])));
    assert_eq!(operator.ask("stop part").await, "error: not running");
    create_part(&stage, "second").await;
    assert_eq!(operator.output.all(), [""; 0]);

    operator.order(&start).await;
    operator.output.expect(format!("{namespace}/second exists in home")).await;
}

#[tokio::test]
async fn a_kind_is_freed_with_the_last_controller_that_uses_it() {
    let (stage, seen) = (Stage::new().await, Seen::default());
    let manager = builder(&stage).build().unwrap();
    for name in ["one", "two"] {
        manager
            .add(Controller::for_kind::<ConfigMap>().name(name).reconciler(seen.names()))
            .unwrap();
    }
    let _running = start(&manager);
    manager.elected().await;

    assert!(manager.remove_controller("one").await);
    stage.create("kept").await;
    seen.expect("kept").await;
    let cached = manager.client().get::<ConfigMap>((&stage.namespace, "kept")).await.unwrap();
    let cached = Arc::downgrade(&cached.unwrap());
    assert_eq!(cached.strong_count(), 1, "the cache holds it");
    let page = manager.metrics().render();
    assert!(
        !page.contains(r#"controller="one""#) && page.contains(r#"controller="two""#),
        "{page}"
    );

    assert!(manager.remove_controller("two").await);
    eventually(async || cached.strong_count()).is(0).await;
    let page = manager.metrics().render();
    assert!(!page.contains("controller=") && !page.contains("ConfigMap"), "{page}");
}

#[tokio::test]
async fn a_name_stays_taken_until_the_last_reconcile_has_ended() {
    let (stage, seen, finish) = (Stage::new().await, Seen::default(), Arc::new(Semaphore::new(0)));
    let slow = || {
        let (seen, finish) = (seen.clone(), finish.clone());
        Controller::for_kind::<ConfigMap>().reconciler(move |_: Key, cx: Context| {
            let (seen, finish) = (seen.clone(), finish.clone());
            async move {
                seen.push("begun");
                cx.stopping().await;
                seen.push("told");
                drop(finish.acquire().await);
                Ok(Action::done())
            }
        })
    };
    let manager = builder(&stage).build().unwrap();
    manager.add(slow()).unwrap();
    let _running = start(&manager);
    stage.create("work").await;
    seen.expect("begun").await;

    let mut removing = Box::pin(manager.remove_controller("configmap"));
    seen.expect("told").await;
    assert_eq!((&mut removing).now_or_never(), None);
    assert!(manager.has_controller("configmap") && manager.add(slow()).is_err());

    finish.add_permits(1);
    assert!(removing.await && !manager.has_controller("configmap"));
    manager.add(slow()).unwrap();
    seen.expect("begun").await;
}

#[tokio::test]
async fn a_controller_that_waits_for_its_own_removal_is_aborted_and_the_manager_goes_on() {
    let (stage, seen) = (Stage::new().await, Seen::default());
    let manager = builder(&stage).grace_period(Duration::from_millis(100)).build().unwrap();
    let handle = manager.clone();
    let quitter = Controller::named("quitter").watches(Source::every(Duration::from_secs(60), ()));
    let quit =
        move |(), _: Context| handle.remove_controller("quitter").map(|_| Ok(Action::done()));
    manager.add(quitter.reconciler(quit)).unwrap();
    let _running = start(&manager);

    eventually(async || manager.has_controller("quitter")).is(false).await;
    manager.add(Controller::for_kind::<ConfigMap>().reconciler(seen.names())).unwrap();
    stage.create("after").await;
    seen.expect("after").await;
}

#[tokio::test]
async fn a_standby_frees_a_controller_that_never_ran() {
    let (stage, seen) = (Stage::new().await, Seen::default());
    let election = LeaderElection::new().namespace(&stage.namespace);
    let [leader, standby] =
        [(); 2].map(|()| builder(&stage).leader_election(election.clone()).build().unwrap());
    let _leading = start(&leader);
    leader.elected().await;
    let _standing_by = start(&standby);
    stage.create("work").await;

    standby.add(Controller::for_kind::<ConfigMap>().reconciler(seen.names())).unwrap();
    let cached = async || each(&status(&standby).await["caches"], "objects");
    eventually(cached).is(json!([1])).await;
    assert!(standby.remove_controller("configmap").await);
    assert_eq!((cached().await, seen.all()), (json!([]), Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_needs_more_than_the_cached_metadata_misses_no_deletion() {
    let server = MemoryServer::new();
    let parent: Secret = server.add(object(json!({"metadata": {"name": "parent"}})));
    let mut child: ConfigMap =
        object(json!({"metadata": {"namespace": "default", "name": "child"}}));
    child.set_controller(&parent).unwrap();
    let stored = server.add(child.clone());
    let cache = CacheConfig::new().kind::<Metadata<ConfigMap>>(CacheOptions::new());
    let manager = Manager::builder("late").config(server.config()).cache(cache).build().unwrap();
    let operator = server.start(manager);
    operator.manager().cache().wait_for_sync().await;

    let list = server.on(Requests::list::<ConfigMap>()).times(1).delay(Duration::from_secs(2));
    let keeper = Controller::for_kind::<Secret>().owns::<ConfigMap>().reconcile(move |_, cx| {
        let child = child.clone();
        async move {
            if cx.client().get::<ConfigMap>(child.key()).await?.is_none() {
                cx.client().create(&child).await?;
            }
            Ok(Action::done())
        }
    });
    operator.manager().add(keeper).unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(list.hits(), 1);
    server.client().delete(&stored).await.unwrap();

    eventually(async || server.get::<ConfigMap>("child").is_some()).is(true).await;
}
