//! A steady stream of updates, each to a different object, so that none can be merged.
//!
//! The contestants watch the same updates side by side. The pace is slow enough that events arrive
//! one at a time, as they do in a real cluster, and so each pays for its own wake-up.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use tokio::time::{Interval, MissedTickBehavior, interval};

use crate::arena::Arena;
use crate::contestant::{Process, Work};
use crate::results::{Measure, Samples};

const PACE: Duration = Duration::from_millis(2);

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let mut stored = arena.stored(arena.options.kind).await?;
    let updates = stored.records().len() / 2;
    let mut samples = Samples::default();
    for run in arena.runs() {
        let mut watchers = arena.watchers(run, &stored).await?;
        let before = try_join_all(watchers.iter().map(Process::settle)).await?;

        let mut work = Work::sync(&stored);
        let mut pace = pace();
        for _ in 0..updates {
            pace.tick().await;
            work.add(stored.update_next().await?.fingerprint());
        }

        for (watcher, before) in watchers.iter_mut().zip(before) {
            watcher.reach(work).await?;
            let seconds = watcher.settle().await? - before;
            samples.record(watcher.contestant, Measure::CPU_MICROS, seconds * 1e6 / updates as f64);
            samples.record(watcher.contestant, Measure::MEMORY, watcher.peak_mib()?);
        }
    }
    Ok(samples)
}

/// Ticks when the next update is due.
pub(super) fn pace() -> Interval {
    let mut pace = interval(PACE);
    pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
    pace
}
