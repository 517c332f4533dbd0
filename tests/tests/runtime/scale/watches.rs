//! Watches that come and go, on command or with their CRD.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::DynamicObject;
use serde_json::json;
use windlass::Watches;
use windlass::prelude::*;
use windlass_behaviour::{Stage, object, start};
use windlass_test::eventually;

use super::support::{
    Seen, builder, create_part, each, install_own_kind, own_kind, status, uninstall_own_kind,
};

#[tokio::test]
async fn a_watch_is_added_to_a_running_controller_and_removed() {
    let (stage, seen) = (Stage::new().await, Seen::default());
    let (manager, (watches, source)) = (builder(&stage).build().unwrap(), Watches::new());
    manager
        .add(Controller::for_kind::<ConfigMap>().watches(source).reconciler(seen.names()))
        .unwrap();
    let _running = start(&manager);
    let cached = async || each(&status(&manager).await["caches"], "kind");
    let secrets = || Watch::<Secret>::new().itself();
    let create_secret = async |name: &str| {
        let secret: Secret = object(json!({"metadata": {"name": name}}));
        stage.client.create(&secret).await.unwrap();
    };
    create_secret("before").await;

    assert!(watches.add("secrets", secrets()).unwrap());
    assert!(!watches.add("secrets", secrets()).unwrap());
    seen.expect("before").await;
    create_secret("during").await;
    seen.expect("during").await;

    assert!(watches.remove("secrets") && !watches.remove("secrets"));
    eventually(cached).is(json!(["ConfigMap.v1"])).await;
    create_secret("after").await;
    stage.create("still-running").await;
    seen.expect("still-running").await;
    assert_eq!(seen.all(), [""; 0]);

    let refusal = watches.add("feed", Source::stream(futures::stream::empty())).unwrap_err();
    assert!(refusal.to_string().contains("a stream is not a watch"), "{refusal}");
}

#[tokio::test]
async fn an_optional_watch_starts_and_stops_with_its_crd() {
    let (stage, seen) = (Stage::new().await, Seen::default());
    let (kind, noted) = (own_kind(&stage), seen.clone());
    let controller =
        Controller::for_kind::<ConfigMap>().owns_watch(Watch::dynamic(kind.clone()).optional());
    let controller = controller.reconcile(move |map: Arc<ConfigMap>, cx: Context| {
        let (kind, noted) = (kind.clone(), noted.clone());
        async move {
            let part = json!({"apiVersion": kind.api_version(), "kind": "Part", "metadata": {"name": "part"}});
            let children = cx.children(&map);
            let applied = children.apply(object::<DynamicObject>(part)).await.ignore_unknown_kind()?;
            children.prune().await?;
            noted.push(if applied.is_some() { "with a part" } else { "without a part" });
            Ok(Action::done())
        }
    });
    let manager = builder(&stage).build().unwrap();
    manager.add(controller).unwrap();
    let _running = start(&manager);
    let state = async || {
        let status = status(&manager).await;
        json!({"ready": status["ready"], "absent": each(&status["caches"], "absent")})
    };

    stage.create("owner").await;
    for _ in 0..2 {
        seen.expect("without a part").await;
        eventually(state).is(json!({"ready": true, "absent": [false, true]})).await;
        seen.clear();

        install_own_kind(&stage).await;
        seen.expect("with a part").await;
        eventually(state).is(json!({"ready": true, "absent": [false, false]})).await;
        seen.clear();
        uninstall_own_kind(&stage).await;
        eventually(state).is(json!({"ready": true, "absent": [false, true]})).await;
        let owner = stage.client.get::<ConfigMap>("owner").await.unwrap().unwrap();
        let touch = |map: &mut ConfigMap| {
            map.data.get_or_insert_default().entry("n".into()).or_default().push('.')
        };
        stage.client.edit(&owner, touch).await.unwrap();
    }
}

#[tokio::test]
async fn a_kind_is_optional_only_while_no_watch_insists_on_it() {
    let (stage, seen) = (Stage::new().await, Seen::default());
    let manager = builder(&stage).build().unwrap();
    let parts = || Watch::dynamic(own_kind(&stage));
    manager.add(Controller::for_watch(parts().optional()).reconciler(seen.names())).unwrap();
    manager.add(Controller::for_watch(parts()).name("insistent").reconciler(seen.names())).unwrap();
    let _running = start(&manager);
    manager.elected().await;
    assert_eq!(status(&manager).await["ready"], false);

    manager.remove_controller("insistent").await;
    eventually(async || status(&manager).await["ready"].clone()).is(true).await;
    install_own_kind(&stage).await;
    create_part(&stage, "late").await;
    seen.expect("late").await;
}
