use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use windlass::{CacheConfig, CacheOptions, Changes, Client, Cluster, Config, Origin, Query};
use windlass_test::{ControlPlane, Requests, eventually};

use super::unnamed;

/// A cluster that has one watch of ConfigMaps open for each namespace.
async fn watching(config: Config, namespaces: &[String]) -> Result<(Cluster, Changes<ConfigMap>)> {
    let cache = CacheConfig::new().defaults(CacheOptions::new().namespaces(namespaces));
    let cluster = Cluster::start("test", config, cache)?;
    let changes = cluster.cache().changes()?;
    cluster.cache().wait_for_sync().await;
    Ok((cluster, changes))
}

async fn next_origin(changes: &mut Changes<ConfigMap>) -> Result<Origin> {
    Ok(tokio::time::timeout(Duration::from_secs(40), changes.next()).await?.unwrap().origin())
}

#[tokio::test]
async fn watches_past_the_stream_limit_all_deliver_and_leave_room_for_writes() -> Result<()> {
    let plane = ControlPlane::shared().await;
    let namespaces = join_all((0..120).map(|_| plane.namespace())).await;
    let (cluster, mut changes) = watching(plane.config(), &namespaces).await?;

    let maps: Vec<_> = namespaces.iter().map(|namespace| unnamed(namespace)).collect();
    try_join_all(maps.iter().map(|map| cluster.client().create::<ConfigMap>(map))).await?;
    for _ in &namespaces {
        assert_eq!(next_origin(&mut changes).await?, Origin::Watch);
    }
    Ok(())
}

#[tokio::test]
async fn connections_that_fall_silent_are_replaced() -> Result<()> {
    let plane = ControlPlane::shared().await;
    let (proxy, namespace) = (plane.proxy().await, [plane.namespace().await]);
    let (cluster, mut changes) = watching(proxy.config(), &namespace).await?;
    let other = Client::new(plane.config());
    other.create::<ConfigMap>(&unnamed(&namespace[0])).await?;
    next_origin(&mut changes).await?;

    let _silence = proxy.freeze();
    let frozen = Instant::now();
    other.create::<ConfigMap>(&unnamed(&namespace[0])).await?;
    next_origin(&mut changes).await?;
    cluster.client().create::<ConfigMap>(&unnamed(&namespace[0])).await?;
    println!("recovered after {:?}", frozen.elapsed());
    assert!(frozen.elapsed() < Duration::from_secs(30));
    assert_eq!(proxy.log().count(Requests::create::<ConfigMap>()), 1);
    Ok(())
}

#[tokio::test]
async fn goaways_neither_fail_nor_repeat_a_create() -> Result<()> {
    const CREATES: usize = 600;
    let plane = ControlPlane::builder().api_server_flag("--goaway-chance=0.02").start().await?;
    let (client, namespace) = (Client::new(plane.config()), plane.namespace().await);
    let map = unnamed(&namespace);
    let creates = futures::stream::iter(0..CREATES).map(|_| client.create::<ConfigMap>(&map));
    creates.buffer_unordered(16).try_collect::<Vec<_>>().await?;
    assert_eq!(client.list_keys::<ConfigMap>(Query::in_namespace(namespace)).await?.len(), CREATES);
    Ok(())
}

#[tokio::test]
async fn through_kubectl_proxy_a_watch_renews_itself_without_a_failure() -> Result<()> {
    let plane = ControlPlane::shared().await;
    let mut kubectl = plane.kubectl().args(["proxy", "--port=0"]).stdout(Stdio::piped()).spawn()?;
    let mut output = BufReader::new(kubectl.stdout.take().unwrap()).lines();
    let greeting = output.next_line().await?.unwrap();
    let server = format!("http://{}", greeting.rsplit(' ').next().unwrap());
    let kubeconfig = tempfile::NamedTempFile::new()?;
    let settings = json!({
        "current-context": "proxy",
        "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
        "clusters": [{"name": "proxy", "cluster": {"server": server}}],
    });
    serde_json::to_writer(&kubeconfig, &settings)?;

    let namespace = [plane.namespace().await];
    let (cluster, mut changes) =
        watching(Config::from_kubeconfig(kubeconfig.path()), &namespace).await?;
    let mut round_trip = async || {
        cluster.client().create::<ConfigMap>(&unnamed(&namespace[0])).await?;
        next_origin(&mut changes).await
    };
    let reads = || {
        let page = cluster.metrics().render();
        let counts =
            |line: &&str| line.starts_with("rest_client_requests_total") && line.contains("GET");
        page.lines().filter(counts).map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(round_trip().await?, Origin::Watch);
    let before = reads();
    eventually(async || reads())
        .within(Duration::from_secs(40))
        .satisfies(|now| *now != before)
        .await;
    assert_eq!(round_trip().await?, Origin::Watch);
    assert!(reads().iter().all(|line| line.contains(r#"code="200""#)), "{:?}", reads());
    Ok(())
}
