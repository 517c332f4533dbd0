//! The benchmark's programs on kube-runtime.
//! bench/common/src/protocol.rs describes how the driver talks to it.

mod children;
mod converge;
mod events;
mod queue;
mod read;
mod spread;
mod verbs;
mod view;
mod watch;

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bench_common::{Router, WORKERS};
use futures::stream::{BoxStream, StreamExt};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use kube::runtime::controller::{Action, Config};
use kube::runtime::reflector::{Store, store::Writer};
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
        ("children", _) => children::run(client).await,
        ("view", view) => view::run(client, view).await,
        ("verbs", argument) => verbs::run(client, argument).await,
        ("kinds", count) => spread::kinds(client, count.parse()?).await,
        ("namespaces", count) => spread::namespaces(client, count.parse()?).await,
        ("events", reason) => events::run(client, reason).await,
        _ => bail!("unknown program {program} {argument}"),
    }
}

trait Kind:
    Resource<DynamicType: Clone + Debug + Eq + Hash + Unpin + Send + Sync>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType: Clone + Debug + Eq + Hash + Unpin + Send + Sync>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

type Changes<K> = BoxStream<'static, Result<K, watcher::Error>>;

/// A store of all objects of a kind, and the stream that fills it.
fn reflect<K: Kind<DynamicType = ()>>(client: Client) -> (Store<K>, Changes<K>) {
    reflect_with(Api::all(client), (), |_| ())
}

/// A store and the stream that fills it, tuned as kube's own guide to optimisation advises.
fn reflect_with<K: Kind>(
    api: Api<K>,
    kind: K::DynamicType,
    trim: fn(&mut K),
) -> (Store<K>, Changes<K>) {
    let writer = Writer::new(kind);
    let store = writer.as_reader();
    let changes = watcher(api, watcher::Config::default().streaming_lists())
        .default_backoff()
        .modify(move |object| {
            object.meta_mut().managed_fields = None;
            trim(object);
        })
        .reflect(writer)
        .touched_objects();
    (store, changes.boxed())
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
