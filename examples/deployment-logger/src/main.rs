//! The smallest operator: logs each Deployment as it changes, and when it goes.

use k8s_openapi::api::apps::v1::Deployment;
use windlass::prelude::*;

#[tokio::main]
async fn main() -> windlass::Result<()> {
    let manager = Manager::from_args("deployment-logger")?;
    manager.add(Controller::for_kind::<Deployment>().reconciler(log))?;
    manager.run().await
}

async fn log(key: Key, cx: Context) -> Outcome {
    match cx.client().get::<Deployment>(&key).await? {
        Some(deployment) => {
            let ready = deployment.status.as_ref().and_then(|status| status.ready_replicas);
            tracing::info!("{key} has {} ready replicas", ready.unwrap_or(0));
        }
        None => tracing::info!("{key} was deleted"),
    }
    Ok(Action::done())
}

#[cfg(test)]
mod tests;
