//! A stand-in for the kubelet, since the throwaway control plane has no nodes.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, Pod, PodCondition};
use windlass::prelude::*;

const START_UP: Duration = Duration::from_millis(400);

/// Marks each Pod as running and ready, a moment after it appears.
pub(crate) fn controller() -> Controller {
    Controller::for_kind::<Pod>().name("kubelet").workers(16).reconcile(start)
}

async fn start(pod: Arc<Pod>, cx: Context) -> Outcome {
    if !widget::is_ready(&pod) && !pod.is_deleting() {
        tokio::time::sleep(START_UP).await;
        let ready =
            PodCondition { type_: "Ready".into(), status: "True".into(), ..Default::default() };
        let containers =
            pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| ContainerStatus {
                name: container.name.clone(),
                ready: true,
                state: Some(ContainerState {
                    running: Some(Default::default()),
                    ..Default::default()
                }),
                ..Default::default()
            });
        let containers = Vec::from_iter(containers);
        let started = cx.client().edit_status(&pod, |status| {
            status.phase = Some("Running".into());
            status.container_statuses = Some(containers.clone());
            status.conditions = Some(vec![ready.clone()]);
        });
        started.await.ignore_not_found()?;
    }
    Ok(Action::done())
}
