//! How a manager starts and stops its webhook server.

use std::net::SocketAddr;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use windlass::prelude::*;
use windlass::webhook::{ServerConfig, Validator};
use windlass::{Config, Group, ManagerBuilder, Runnable};
use windlass_test::{ControlPlane, eventually};

use super::support::{config_map, is_stamped, stamp};

fn builder(config: Config, webhooks: ServerConfig) -> ManagerBuilder {
    Manager::builder("test").config(config).webhooks(webhooks).probe_address("127.0.0.1:0")
}

fn start(manager: &Manager) -> AbortOnDropHandle<windlass::Result<()>> {
    let manager = manager.clone();
    AbortOnDropHandle::new(tokio::spawn(async move { manager.run().await }))
}

async fn is_ready(probes: SocketAddr) -> bool {
    let (mut stream, mut reply) = (TcpStream::connect(probes).await.unwrap(), String::new());
    stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await.unwrap();
    stream.read_to_string(&mut reply).await.unwrap();
    reply.starts_with("HTTP/1.0 200")
}

#[tokio::test]
async fn readiness_follows_the_listener_alone() {
    let plane = ControlPlane::shared().await;
    let (proxy, local) = (plane.proxy().await, plane.local_webhooks());
    let _outage = proxy.refuse();
    let manager = builder(proxy.config(), local.config()).build().unwrap();
    let reconcile = async |_: std::sync::Arc<ConfigMap>, _: Context| Ok(Action::done());
    manager.add(Controller::for_kind::<ConfigMap>().reconcile(reconcile)).unwrap();
    manager.add(Webhook::for_kind::<ConfigMap>().defaulter(stamp)).unwrap();

    let _running = start(&manager);
    eventually(async || is_ready(manager.probe_address().unwrap()).await).is(true).await;
}

#[tokio::test]
async fn a_certificate_is_needed_only_when_webhooks_are_served() {
    let plane = ControlPlane::shared().await;
    let missing = || ServerConfig::new().address("127.0.0.1:0").cert_dir("no-such-folder");
    let local = plane.local_webhooks();
    let pem = |file| std::fs::read(local.cert_dir().join(file)).unwrap();
    for (config, with_webhook, fails) in [
        (missing().cert_pem(pem("tls.crt"), pem("tls.key")), true, false),
        (missing(), false, false),
        (missing().enabled(false), true, false),
        (missing(), true, true),
    ] {
        let manager = builder(plane.config(), config).build().unwrap();
        if with_webhook {
            manager.add(Webhook::for_kind::<ConfigMap>().defaulter(stamp)).unwrap();
        }
        let running = start(&manager);
        if fails {
            let error = running.await.unwrap().unwrap_err().to_string();
            assert!(error.contains("no-such-folder/tls.crt"), "{error}");
        } else {
            eventually(async || is_ready(manager.probe_address().unwrap()).await).is(true).await;
        }
    }
}

#[tokio::test]
async fn on_shutdown_it_turns_unready_and_serves_on_for_the_delay() {
    let plane = ControlPlane::shared().await;
    let namespace = plane.namespace().await;
    let local = plane.local_webhooks().only_in(&namespace);
    let config = local.config().shutdown_delay(Duration::from_mins(10));
    let manager =
        builder(plane.config(), config).grace_period(Duration::from_hours(1)).build().unwrap();
    manager.add(Webhook::for_kind::<ConfigMap>().defaulter(stamp)).unwrap();
    let running = start(&manager);
    manager.webhook_server().ready().await;
    local.install(manager.webhook_server()).await;

    manager.stop();
    assert!(!is_ready(manager.probe_address().unwrap()).await);
    eventually(async || manager.webhook_server().is_ready()).is(false).await;
    for _ in 0..3 {
        is_stamped(&kube::Api::namespaced(plane.kube_client(), &namespace)).await.unwrap();
    }
    assert!(!running.is_finished());
}

#[tokio::test]
async fn webhooks_outlast_the_leaders_work_and_finish_their_requests() {
    static ENTERED: Semaphore = Semaphore::const_new(0);
    static RELEASED: Semaphore = Semaphore::const_new(0);
    struct Hold;
    impl Validator<ConfigMap> for Hold {
        async fn validate(&self, map: &ConfigMap, _: &Admission) -> Verdict {
            if map.name() == "held" {
                ENTERED.add_permits(1);
                RELEASED.acquire().await?.forget();
            }
            Ok(())
        }
    }

    let plane = ControlPlane::shared().await;
    let namespace = plane.namespace().await;
    let local = plane.local_webhooks().only_in(&namespace);
    let manager = builder(plane.config(), local.config()).build().unwrap();
    manager
        .add(Webhook::for_kind::<ConfigMap>().timeout(Duration::from_secs(30)).validator(Hold))
        .unwrap();
    let client = manager.client().namespaced(&namespace);
    let last_write = Runnable::new("last write", Group::Leader, async move |cx| {
        cx.stopping().await;
        client.create(&config_map("last", serde_json::json!({}))).await?;
        Ok(())
    });
    manager.add(last_write).unwrap();
    let running = start(&manager);
    let address = manager.webhook_server().ready().await;
    local.install(manager.webhook_server()).await;
    assert!(manager.elected().await);

    let api = kube::Api::<ConfigMap>::namespaced(plane.kube_client(), &namespace);
    let (params, held) = (Default::default(), config_map("held", serde_json::json!({})));
    let (created, ()) = tokio::join!(api.create(&params, &held), async {
        ENTERED.acquire().await.unwrap().forget();
        manager.stop();
        eventually(async || TcpStream::connect(address).await.is_err()).is(true).await;
        RELEASED.add_permits(1);
    });
    created.unwrap();
    running.await.unwrap().unwrap();
    api.get("last").await.unwrap();
}
