//! The benchmark's programs on kube-runtime.
//! bench/common/src/protocol.rs describes how the driver talks to it.

mod converge;
mod queue;
mod read;
mod watch;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bench_common::{Router, WORKERS};
use futures::{Stream, StreamExt};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use kube::runtime::controller::{Action, Config};
use kube::runtime::reflector::{self, Store};
use kube::runtime::{Controller, WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

#[tokio::main]
async fn main() -> Result<()> {
    let mut words = std::env::args().skip(1);
    let (program, argument) = words.next().zip(words.next()).context("usage: PROGRAM ARGUMENT")?;
    let client = Client::try_default().await?;
    match (program.as_str(), argument.as_str()) {
        ("watch", "pods") => watch::run::<Pod>(client).await,
        ("watch", "custom") => watch::run::<Router>(client).await,
        ("watch", "secrets") => watch::run::<Secret>(client).await,
        ("watch", "nodes") => watch::run::<Node>(client).await,
        ("watch", "deployments") => watch::run::<Deployment>(client).await,
        ("read", _) => read::run(client).await,
        ("converge", _) => converge::run(client).await,
        ("queue", keys) => queue::run(keys.parse()?).await,
        _ => bail!("unknown program {program} {argument}"),
    }
}

trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

/// A store and the stream that fills it, tuned as kube's own guide to optimisation advises.
fn reflect<K: Kind>(
    client: Client,
) -> (Store<K>, impl Stream<Item = Result<K, watcher::Error>> + Send + use<K>) {
    let (store, writer) = reflector::store();
    let changes = watcher(Api::<K>::all(client), watcher::Config::default().streaming_lists())
        .default_backoff()
        .modify(|object| object.meta_mut().managed_fields = None)
        .reflect(writer)
        .touched_objects();
    (store, changes)
}

fn spawn<K: Kind, F>(
    controller: Controller<K>,
    mut reconcile: impl FnMut(Arc<K>) -> F + Send + 'static,
) where
    F: Future<Output = kube::Result<Action>> + Send + 'static,
{
    let retry = |_, _: &_, _| Action::requeue(Duration::from_millis(100));
    let results = controller.with_config(Config::default().concurrency(WORKERS)).run(
        move |object, _| reconcile(object),
        retry,
        Arc::new(()),
    );
    tokio::spawn(results.for_each(async |_| ()));
}
