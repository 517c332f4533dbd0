//! Declares the ConfigMaps of each Parent.

use anyhow::Result;
use bench_common::{Parent, Tally, WORKERS};
use k8s_openapi::api::core::v1::ConfigMap;
use windlass::prelude::*;

pub(crate) async fn run(manager: &Manager) -> Result<()> {
    let done = Tally::default();
    let tally = done.clone();
    let controller = Controller::for_kind::<Parent>().owns::<ConfigMap>().workers(WORKERS.into());
    manager.add(controller.reconcile(move |parent, cx| reconcile(parent, cx, tally.clone())))?;
    done.serve().await
}

async fn reconcile(parent: Arc<Parent>, cx: Context, done: Tally) -> Outcome {
    let children = cx.children(&parent);
    for index in 0..parent.spec.children {
        let data = Some(parent.spec.settings.clone());
        let mut child = ConfigMap { data, ..ConfigMap::default() };
        child.metadata.name = Some(format!("{}-{index}", parent.name()));
        children.apply(child).await?;
    }
    children.prune().await?;
    done.add_once((&parent.metadata.uid, parent.metadata.generation), parent.spec.children.into());
    Ok(Action::done())
}
