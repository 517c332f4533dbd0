//! Gives each Parent its ConfigMaps and its status.

use anyhow::Result;
use bench_common::{Parent, Tally, WORKERS};
use k8s_openapi::api::core::v1::ConfigMap;
use windlass::prelude::*;

struct Operator {
    done: Tally,
}

pub(crate) async fn run(manager: &Manager) -> Result<()> {
    let done = Tally::default();
    let operator = Operator { done: done.clone() };
    let controller = Controller::for_kind::<Parent>().owns::<ConfigMap>().workers(WORKERS.into());
    manager.add(controller.reconciler(operator))?;
    done.serve().await
}

impl Reconciler for Operator {
    async fn reconcile(&self, key: Key, cx: Context) -> Outcome {
        let client = cx.client();
        let Some(parent) = client.get::<Parent>(&key).await? else { return Ok(Action::done()) };
        let children = client.list::<ConfigMap>(Query::owned_by(&parent)).await?;
        for _ in children.len() as u32..parent.spec.children {
            let data = Some(parent.spec.settings.clone());
            let mut child = ConfigMap { data, ..ConfigMap::default() };
            child.metadata.generate_name = Some(format!("{}-", key.name()));
            child.metadata.namespace = Some(key.namespace().to_owned());
            child.set_controller(&parent)?;
            client.create(&child).await?;
        }
        client.edit_status(&parent, |status| status.children = parent.spec.children).await?;
        self.done.add_once(key, parent.spec.children.into());
        Ok(Action::done())
    }
}
