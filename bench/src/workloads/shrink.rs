//! Whether memory comes back: nine objects in ten are deleted, scattered over all workloads.
//!
//! The contestants watch the same deletions side by side. These are paced, since the server drops
//! a watch that falls behind a burst, and a contestant that lists again does other work.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::churn::pace;
use crate::arena::Arena;
use crate::contestant::Work;
use crate::results::{Measure, Samples};

/// How long a contestant has to give memory back to the system.
const GRACE: Duration = Duration::from_secs(3);

const REFILLED: Measure = Measure { name: "memory-refilled", unit: "MiB" };

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let mut stored = arena.stored(arena.options.kind).await?;
    let deletions = stored.records().len() * 9 / 10;
    let mut samples = Samples::default();
    for run in arena.runs() {
        let mut watchers = arena.watchers(run, &stored).await?;
        let mut work = Work::sync(&stored);
        let mut pace = pace();
        for _ in 0..deletions {
            pace.tick().await;
            stored.delete_last().await?;
        }
        // Events come in order, so whoever reconciles this update has seen the deletions.
        work.add(stored.update_next().await?.fingerprint());
        for watcher in &mut watchers {
            watcher.reach(work).await?;
        }
        sleep(GRACE).await;
        for watcher in &watchers {
            samples.record(watcher.contestant, Measure::MEMORY, watcher.resident_mib()?);
        }

        for _ in 0..deletions {
            pace.tick().await;
            work.add(stored.add_next().await?.fingerprint());
        }
        for watcher in &mut watchers {
            watcher.reach(work).await?;
            watcher.settle().await?;
            samples.record(watcher.contestant, REFILLED, watcher.resident_mib()?);
        }
    }
    Ok(samples)
}
