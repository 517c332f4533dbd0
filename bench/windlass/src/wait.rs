//! Reconciles Widgets by waiting, as for a slow external API. Any ConfigMap triggers them all.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use widget::Widget;
use windlass::prelude::*;

const LATENCY: Duration = Duration::from_millis(50);

pub(crate) async fn run(manager: &Manager, widgets: usize) -> Result<()> {
    let waves = Watch::<ConfigMap>::new().enqueue(move |map| {
        let key = map.key().clone();
        (0..widgets).map(move |number| key.sibling(format!("widget-{number}")))
    });
    let controller = Controller::for_kind::<Widget>().owns::<Pod>().watches(waves).workers(16);
    manager.add(controller.reconcile(async |widget: Arc<Widget>, cx: Context| {
        cx.client().list::<Pod>(Query::owned_by(&widget)).await?;
        tokio::time::sleep(LATENCY).await;
        Ok(Action::done())
    }))?;
    std::future::pending().await
}
