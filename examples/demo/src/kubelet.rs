//! A stand-in for the kubelet, since the throwaway control plane has no nodes.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, PodCondition};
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
        let started = cx.client().edit_status(&pod, |status| {
            status.phase = Some("Running".into());
            status.conditions = Some(vec![ready.clone()]);
        });
        started.await.ignore_not_found()?;
    }
    Ok(Action::done())
}
