//! Runs the CronJob operator.

use k8s_openapi::jiff::Timestamp;
use windlass::prelude::*;

#[tokio::main]
async fn main() -> windlass::Result<()> {
    let manager = Manager::from_args("cronjob")?;
    cronjob::setup(&manager, Timestamp::now)?;
    manager.run().await
}
