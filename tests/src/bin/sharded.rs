//! An operator for the sharding tests: `widget`, or one that counts up in every ConfigMap.

use std::time::Duration;

use clap::Parser;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use windlass::prelude::*;
use windlass::{CacheConfig, CacheOptions, Flags, Patch};

#[derive(Parser)]
struct Args {
    /// Count, and leave Widgets alone
    #[arg(long)]
    count: bool,
    #[command(flatten)]
    manager: Flags,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> windlass::Result<()> {
    let args = Args::parse();
    let (cache, controller) =
        if args.count { counter() } else { (widget::cache(), widget::controller()) };
    let manager = Manager::builder("sharded").cache(cache).build_from_flags(args.manager)?;
    manager.add(controller)?;
    manager.run().await
}

fn counter() -> (CacheConfig, Controller) {
    let cache = CacheConfig::new().defaults(CacheOptions::new().namespaces_matching("counted"));
    let controller =
        Controller::for_kind::<ConfigMap>().needs(Permission::on::<ConfigMap>().edit());
    (cache, controller.workers(64).reconcile(count))
}

/// Nothing guards this write, so a stale read or a second worker would print a line twice.
async fn count(map: Arc<ConfigMap>, cx: Context) -> Outcome {
    let last = map.data.as_ref().map_or(Ok(0), |data| data["count"].parse::<u32>())?;
    tokio::time::sleep(Duration::from_millis(800)).await;
    let patch = Patch::merge(json!({"data": {"count": (last + 1).to_string()}}));
    cx.client().patch::<ConfigMap>(map.key(), patch).await?;
    println!("{} {}", map.name(), last + 1);
    Ok(Action::requeue_after(Duration::ZERO))
}
