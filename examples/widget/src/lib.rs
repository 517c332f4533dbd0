//! An operator that keeps `spec.replicas` Pods for each [`Widget`].

mod api;
#[cfg(test)]
mod tests;

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use kube::core::ObjectMeta;
use windlass::prelude::*;
use windlass::{CacheConfig, CacheOptions, DeleteOptions};

pub use api::{Widget, WidgetSpec, WidgetStatus};

const LABEL: &str = "demo.example.com/widget";
const FINALIZER: &str = "demo.example.com/delete-pods";
const DEFAULT_IMAGE: &str = "registry.k8s.io/pause:3.10";
/// Each new Pod triggers another pass, which sees any change of mind.
const MOST_CREATES_A_PASS: usize = 100;

/// The operator's one controller.
pub fn controller() -> Controller {
    Controller::for_kind::<Widget>()
        .owns::<Pod>()
        .workers(16)
        .finalizer(FINALIZER, delete_pods)
        .reconcile(reconcile)
}

/// Under `--sharded`, a replica caches only its own Widgets and their Pods.
pub fn cache() -> CacheConfig {
    CacheConfig::new()
        .kind::<Widget>(CacheOptions::new().follow_shard())
        .kind::<Pod>(CacheOptions::new().follow_shard_of::<Widget>())
}

async fn reconcile(widget: Arc<Widget>, cx: Context) -> Outcome {
    let (client, wanted) = (cx.client(), widget.spec.replicas);

    let pods = live_pods(client, &widget).await?;
    for _ in (pods.len()..wanted as usize).take(MOST_CREATES_A_PASS) {
        client.create(&pod_for(&widget)?).await?;
    }
    for surplus in pods.iter().skip(wanted as usize) {
        client.delete(surplus).await.ignore_not_found()?;
    }

    // This read already includes the writes above, and an unchanged status is not sent.
    let pods = live_pods(client, &widget).await?;
    let available = pods.iter().filter(|pod| is_ready(pod)).count() as u32;
    let reason = if available >= wanted { "PodsReady" } else { "PodsNotReady" };
    let summary = format!("{available} of {wanted} Pods are ready");
    let report = |status: &mut WidgetStatus| {
        status.replicas = pods.len() as u32;
        status.available_replicas = available;
        status.observed_generation = widget.metadata.generation;
        let mut conditions = Conditions::new(&mut status.conditions, &widget);
        conditions.set("Ready", available >= wanted, reason, &summary);
    };
    client.edit_status(&widget, report).await?;
    Ok(Action::done())
}

/// Takes only the metadata, so that a Widget with a broken spec can still be deleted.
async fn delete_pods(widget: Arc<Metadata<Widget>>, cx: Context) -> Outcome {
    cx.client().delete_all::<Pod>(Query::owned_by(&widget), DeleteOptions::new()).await?;
    Ok(Action::done())
}

/// The Pods that are not being deleted, those most worth keeping first.
async fn live_pods(client: &Client, widget: &Widget) -> windlass::Result<Vec<Arc<Pod>>> {
    let mut pods = client.list::<Pod>(Query::owned_by(widget)).await?;
    pods.retain(|pod| !pod.is_deleting());
    pods.sort_by_key(|pod| (!is_ready(pod), pod.metadata.creation_timestamp.clone()));
    Ok(pods)
}

fn pod_for(widget: &Widget) -> windlass::Result<Pod> {
    let image = widget.spec.image.as_deref().unwrap_or(DEFAULT_IMAGE);
    let container =
        Container { name: "main".into(), image: Some(image.into()), ..Default::default() };
    let mut pod = Pod {
        metadata: ObjectMeta {
            generate_name: Some(format!("{}-", widget.name())),
            labels: Some([(LABEL.into(), widget.name().into())].into()),
            ..Default::default()
        },
        spec: Some(PodSpec { containers: vec![container], ..Default::default() }),
        status: None,
    };
    pod.set_controller(widget)?;
    Ok(pod)
}

/// Whether the Pod's `Ready` condition is true.
pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
