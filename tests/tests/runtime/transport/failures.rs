use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::DynamicObject;
use windlass::{Client, ErrorKind, Kind, Query};
use windlass_test::{ControlPlane, Requests};

use super::unnamed;

#[tokio::test]
async fn a_throttled_create_waits_as_told_and_lands_once() -> Result<()> {
    let plane = ControlPlane::shared().await;
    let (proxy, namespace) = (plane.proxy().await, plane.namespace().await);
    let throttled = http::Response::builder().status(429).header("retry-after", "1");
    let _rule = proxy
        .on(Requests::create::<ConfigMap>())
        .times(1)
        .respond(throttled.body("Too many requests")?);

    let client = Client::new(proxy.config());
    let start = std::time::Instant::now();
    client.create::<ConfigMap>(&unnamed(&namespace)).await?;
    assert!(start.elapsed() >= Duration::from_secs(1));
    assert_eq!(proxy.log().count(Requests::create::<ConfigMap>()), 2);
    assert_eq!(client.list_keys::<ConfigMap>(Query::in_namespace(namespace)).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_lost_reply_repeats_a_read_but_never_a_create() -> Result<()> {
    let plane = ControlPlane::shared().await;
    let (proxy, namespace) = (plane.proxy().await, plane.namespace().await);
    let _create = proxy.on(Requests::create::<ConfigMap>()).times(1).drop_reply();
    let list = proxy.on(Requests::list::<ConfigMap>()).times(1).drop_reply();

    let client = Client::new(proxy.config());
    let lost = client.create::<ConfigMap>(&unnamed(&namespace)).await.unwrap_err();
    assert_eq!(lost.kind(), ErrorKind::Transport);
    assert_eq!(client.list_keys::<ConfigMap>(Query::in_namespace(namespace)).await?.len(), 1);
    assert_eq!(list.hits(), 1);
    Ok(())
}

#[tokio::test]
async fn the_servers_refusals_are_told_apart() -> Result<()> {
    let plane = ControlPlane::shared().await;
    let (client, namespace) = (Client::new(plane.config()), plane.namespace().await);
    let refusal = async |map: &ConfigMap| client.create::<ConfigMap>(map).await.unwrap_err();

    assert!(refusal(&unnamed("nowhere")).await.is_not_found());
    let mut map = unnamed(&namespace);
    map.metadata.name = client.create::<ConfigMap>(&map).await?.metadata.name.clone();
    assert!(refusal(&map).await.is_already_exists());
    map.data = Some([("no spaces".into(), String::new())].into());
    assert!(refusal(&map).await.is_invalid());

    let stranger = Client::new(plane.user("stranger", &[]).await.config());
    let forbidden = stranger.list::<ConfigMap>(Query::in_namespace(&namespace)).await.unwrap_err();
    assert!(forbidden.is_forbidden());
    assert!(forbidden.to_string().contains(r#"cannot list resource "configmaps""#), "{forbidden}");

    for kind in [Kind::new("v1", "Nothing"), Kind::new("nowhere.example.com/v1", "Nothing")] {
        let unknown = client.dynamic(kind).list::<DynamicObject>(Query::all()).await.unwrap_err();
        assert_eq!(unknown.kind(), ErrorKind::UnknownKind, "{unknown}");
    }
    Ok(())
}
