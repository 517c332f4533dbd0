//! An operator that says which children each [`Website`] has, and leaves the rest to Windlass:
//! owner references, applying, repairing drift and pruning.

mod api;
mod children;
#[cfg(test)]
mod tests;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use windlass::prelude::*;

pub use api::{Website, WebsiteSpec, WebsiteStatus};

/// The operator's one controller.
pub fn controller() -> Controller {
    Controller::for_kind::<Website>()
        .owns::<ConfigMap>()
        .owns::<Deployment>()
        .owns::<Service>()
        .workers(16)
        .reconcile(reconcile)
}

async fn reconcile(site: Arc<Website>, cx: Context) -> Outcome {
    if site.is_deleting() {
        return Ok(Action::done());
    }
    let children = cx.children(&site);
    children.apply(children::config_map(&site)).await?;
    let deployment = children.apply(children::deployment(&site)?).await?;
    if let Some(port) = site.spec.port {
        children.apply(children::service(&site, port)?).await?;
    }
    children.prune().await?;

    let serving = deployment.status.as_ref().and_then(|status| status.available_replicas) > Some(0);
    let reason = if serving { "Serving" } else { "NoPodAvailable" };
    let report = |status: &mut WebsiteStatus| {
        Conditions::new(&mut status.conditions, &site).set("Ready", serving, reason, "");
    };
    cx.client().edit_status(&site, report).await?;
    Ok(Action::done())
}
