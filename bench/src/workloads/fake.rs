//! The in-memory API server beside Go's fake client, each holding many small ConfigMaps.

use anyhow::Result;
use bench_common::MAPS_PER_LABEL;

use crate::arena::Arena;
use crate::contestant::{Contestant, Work};
use crate::results::{Measure, Samples};

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let objects = arena.options.size / 2;
    let lists = (objects / MAPS_PER_LABEL).min(20);
    let mut samples = Samples::default();
    for who in arena.turns().filter(|&contestant| contestant != Contestant::KubeRs) {
        let mut process = arena.launch(who, "fake", "-")?;
        process.demand("get", 0, Work::default()).await?;
        for (verb, count, seen) in [
            ("create", objects, objects),
            ("get", objects, objects),
            ("update", objects, objects),
            ("list-label", lists, lists * MAPS_PER_LABEL),
        ] {
            let stopwatch = process.stopwatch()?;
            process.demand(verb, count, Work { count, checksum: seen as u64 }).await?;
            let micros = stopwatch.settled_seconds().await? * 1e6 / count as f64;
            samples.record_case(who, Measure::CPU_MICROS, verb, micros);
        }
        samples.record(who, Measure::MEMORY, process.peak_mib()?);
    }
    Ok(samples)
}
