//! The start of a contestant that has little to read, where CPU time must be counted finely.

use std::time::Instant;

use anyhow::Result;

use crate::arena::Arena;
use crate::contestant::{Contestant, Process, Work};
use crate::results::{Measure, Samples};

const WALL: Measure = Measure { name: "wall", unit: "ms" };

/// Starts a program, and records what it took until it had done `work`.
pub(super) async fn measure(
    arena: &Arena<'_>,
    who: Contestant,
    (program, count): (&str, usize),
    work: Work,
    samples: &mut Samples,
) -> Result<Process> {
    let start = Instant::now();
    let mut process = arena.launch(who, program, &count.to_string())?;
    process.reach(work).await?;
    samples.record(who, WALL, start.elapsed().as_secs_f64() * 1e3);
    let seconds = process.stopwatch()?.since_launch().settled_seconds().await?;
    samples.record(who, Measure::CPU_MS, seconds * 1e3);
    samples.record(who, Measure::MEMORY, process.peak_mib()?);
    Ok(process)
}
