//! Reconciles every Pod through one of the views that bench/src/workloads/views.rs lists.

use anyhow::{Result, bail};
use bench_common::{Measured, Tally, WORKERS, dynamic_fingerprint, version};
use bench_windlass::counting;
use k8s_openapi::api::core::v1::Pod;
use windlass::prelude::*;
use windlass::{CacheConfig, CacheOptions};

pub(crate) fn cache(view: &str) -> CacheConfig {
    match view {
        "transform" => CacheConfig::new()
            .kind::<Pod>(CacheOptions::new().transform(|pod: &mut Pod| pod.status = None)),
        _ => CacheConfig::new(),
    }
}

pub(crate) async fn run(manager: &Manager, view: &str) -> Result<()> {
    let done = Tally::default();
    manager.add(match view {
        "metadata" => counting(Controller::for_kind::<Metadata<Pod>>(), version, &done),
        "dynamic" => {
            let pods = Watch::dynamic(Kind::of::<Pod>());
            counting(Controller::for_watch(pods), dynamic_fingerprint, &done)
        }
        "transform" => {
            let trimmed = |pod: &Pod| if pod.status.is_none() { pod.fingerprint() } else { 0 };
            counting(Controller::for_kind(), trimmed, &done)
        }
        "index" => {
            manager.cache().index("name", |pod: &Pod| pod.metadata.name.clone())?;
            let by_name = |key: Key, client: Client| async move {
                client.list(Query::all().indexed("name", key.name())).await
            };
            finding(Watch::<Pod>::new().itself(), by_name, &done)
        }
        "mapper" => {
            let has_containers =
                Predicate::<Pod>::either_state(|pod| pod.object().is_ok_and(|pod| pod.parts() > 0));
            let pods = Watch::new()
                .filter(has_containers)
                .map(async |pod: Arc<Pod>, _| Ok(pod.spec.iter().map(|_| pod.key()).collect()));
            let by_key = |key: Key, client: Client| async move {
                Ok(client.get(key).await?.into_iter().collect())
            };
            finding(pods, by_key, &done)
        }
        _ => bail!("unknown view {view}"),
    })?;
    done.serve().await
}

/// A controller that adds the fingerprints of the Pods that `find` gives for each key.
fn finding<F>(source: Source, find: fn(Key, Client) -> F, done: &Tally) -> Controller
where
    F: Future<Output = windlass::Result<Vec<Arc<Pod>>>> + Send + 'static,
{
    let done = done.clone();
    let controller = Controller::named("pods").watches(source).workers(WORKERS.into());
    controller.reconciler(move |key: Key, cx: Context| {
        let (pods, done) = (find(key, cx.client().clone()), done.clone());
        async move {
            // The old and the new state are mapped apart, and each may lead to a reconcile.
            pods.await?.iter().for_each(|pod| done.add_once(version(&**pod), pod.fingerprint()));
            Ok(Action::done())
        }
    })
}
