//! The API server restarts and has lost its history, so every cache must be listed again.
//!
//! The contestants go through the same restart side by side.

use std::time::Duration;

use anyhow::{Result, ensure};
use windlass_test::eventually;

use crate::arena::Arena;
use crate::results::{Measure, Samples};
use crate::server_metrics::ServerMetrics;

/// Enough for the longest backoff of any contestant.
const PATIENCE: Duration = Duration::from_secs(600);

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let kind = arena.options.kind;
    let mut stored = arena.stored(kind).await?;
    let mut samples = Samples::default();
    for run in arena.runs() {
        let mut watchers = arena.watchers(run, &stored).await?;
        arena.plane.stop_api_server().await;
        stored.update_next().await?;
        arena.plane.start_api_server().await;

        // Only a new list can bring the update, and with it one more reconcile.
        for watcher in &mut watchers {
            watcher.ask("reach", stored.records().len() + 1).await?;
        }
        let all_listed = async || {
            let metrics = ServerMetrics::scrape(&arena.plane).await?;
            let labels = [("resource", kind.plural())];
            let lists = metrics.sum("apiserver_watch_list_duration_seconds_count", &labels);
            ensure!(lists >= watchers.len() as f64, "only {lists} streaming lists have ended");
            Ok(())
        };
        eventually(all_listed).within(PATIENCE).await;

        for watcher in &watchers {
            watcher.settle().await?;
            samples.record(watcher.contestant, Measure::MEMORY, watcher.peak_mib()?);
        }
    }
    Ok(samples)
}
