//! The fault proxy, between a `kube` client and the real server.

use std::time::{Duration, Instant};

use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{Api, WatchEvent};
use tokio::time::timeout;
use windlass_test::{Proxy, Requests, eventually};

use crate::control_plane::config_map;
use crate::raw::plane;

/// How long to listen for something that must not come.
const SILENCE: Duration = Duration::from_millis(300);

struct Fixture {
    proxy: Proxy,
    namespace: String,
    direct: Api<ConfigMap>,
    proxied: Api<ConfigMap>,
}

impl Fixture {
    async fn new() -> Self {
        let plane = plane().await;
        let (proxy, namespace) = (plane.proxy().await, plane.namespace().await);
        let direct = Api::namespaced(plane.kube_client(), &namespace);
        let proxied = Api::namespaced(proxy.kube_client(), &namespace);
        Self { proxy, namespace, direct, proxied }
    }

    /// The names of the ConfigMaps created from now on, as a watch through the proxy reports them.
    async fn watch(&self) -> impl Stream<Item = Option<String>> + Unpin + use<> {
        let version =
            self.direct.list(&Default::default()).await.unwrap().metadata.resource_version;
        let events = self.proxied.watch(&Default::default(), &version.unwrap()).await.unwrap();
        Box::pin(events.filter_map(async |event| match event {
            Ok(WatchEvent::Added(map)) => Some(Some(map.name_any())),
            Ok(_) => None,
            Err(_) => Some(None),
        }))
    }

    async fn exists(&self, name: &str) -> bool {
        self.direct.get_opt(name).await.unwrap().is_some()
    }
}

async fn create(api: &Api<ConfigMap>, name: &str) -> kube::Result<ConfigMap> {
    api.create(&Default::default(), &config_map(name)).await
}

#[tokio::test]
async fn each_caller_keeps_its_own_identity() {
    let plane = plane().await;
    let fixture = Fixture::new().await;
    let robot = plane.service_account(&fixture.namespace, "robot").await;
    let robot_name = format!("system:serviceaccount:{}:robot", fixture.namespace);
    for (user, name) in [(plane.user("ann", &[]).await, "ann"), (robot, &robot_name)] {
        let mut kubectl = fixture.proxy.user(&user).await.kubectl();
        let whoami = kubectl.args(["auth", "whoami", "-ojsonpath={.status.userInfo.username}"]);
        assert_eq!(String::from_utf8(whoami.output().await.unwrap().stdout).unwrap(), name);
    }
    assert_eq!(fixture.proxy.log().count(Requests::writes().answered(201)), 2);
}

#[tokio::test]
async fn a_rule_fails_only_the_chosen_requests_and_only_while_it_lives() {
    let fixture = Fixture::new().await;
    let rule = fixture.proxy.on(Requests::create::<ConfigMap>()).skip(1).fail(503);
    for name in ["a", "b"] {
        let _ = create(&fixture.proxied, name).await;
    }
    fixture.proxied.get("a").await.unwrap();
    assert_eq!(rule.hits(), 1);
    drop(rule);
    create(&fixture.proxied, "b").await.unwrap();

    let log = fixture.proxy.log();
    let statuses: Vec<_> = log.iter().filter_map(|request| request.status()).collect();
    assert_eq!(statuses, [201, 503, 200, 201], "{log}");
    assert_eq!(log[0].summary(), format!("create configmaps {}/a", fixture.namespace));
}

#[tokio::test]
async fn a_dropped_reply_has_taken_effect_and_a_dropped_request_has_not() {
    let fixture = Fixture::new().await;
    let _reply = fixture.proxy.on(Requests::writes().named("a")).drop_reply();
    let _request = fixture.proxy.on(Requests::writes().named("b")).drop_request();
    for (name, lands) in [("a", true), ("b", false)] {
        let error = create(&fixture.proxied, name).await.unwrap_err();
        assert!(!matches!(error, kube::Error::Api(_)), "{error}");
        assert_eq!(fixture.exists(name).await, lands);
    }
}

#[tokio::test]
async fn a_held_write_lands_after_its_caller_has_left() {
    let fixture = Fixture::new().await;
    let hold = fixture.proxy.on(Requests::writes()).hold();
    tokio::select! {
        _ = create(&fixture.proxied, "late") => panic!("the write was not held"),
        () = eventually(async || hold.hits()).is(1) => {}
    }
    fixture.proxy.cut();
    assert!(!fixture.exists("late").await);
    drop(hold);
    eventually(async || fixture.exists("late").await).await;
}

#[tokio::test]
async fn an_open_watch_can_be_held_and_lagged() {
    let fixture = Fixture::new().await;
    let mut watch = fixture.watch().await;
    let hold = fixture.proxy.on(Requests::watches()).hold();
    create(&fixture.proxied, "held").await.unwrap();
    assert!(timeout(SILENCE, watch.next()).await.is_err());
    drop(hold);
    assert_eq!(watch.next().await.flatten().unwrap(), "held");

    let _lag = fixture.proxy.on(Requests::watch::<ConfigMap>()).lag(SILENCE);
    let before = Instant::now();
    create(&fixture.direct, "lagged").await.unwrap();
    assert_eq!(watch.next().await.flatten().unwrap(), "lagged");
    assert!(before.elapsed() >= SILENCE);
}

#[tokio::test]
async fn frozen_connections_are_silent_while_new_ones_work() {
    let fixture = Fixture::new().await;
    let mut watch = fixture.watch().await;
    let freeze = fixture.proxy.freeze();
    let fresh = Api::namespaced(fixture.proxy.kube_client(), &fixture.namespace);
    create(&fresh, "a").await.unwrap();
    assert!(timeout(SILENCE, watch.next()).await.is_err());
    drop(freeze);
    assert_eq!(watch.next().await.flatten().unwrap(), "a");
}

#[tokio::test]
async fn refusing_cuts_open_connections_and_ends_on_drop() {
    let fixture = Fixture::new().await;
    let mut watch = fixture.watch().await;
    let outage = fixture.proxy.refuse();
    assert_eq!(watch.next().await.flatten(), None);
    let error = format!("{:?}", create(&fixture.proxied, "a").await.unwrap_err());
    assert!(error.contains("ConnectionRefused"), "{error}");
    drop(outage);
    create(&fixture.proxied, "a").await.unwrap();
}
