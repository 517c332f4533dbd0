//! From the start of the process until every object was reconciled once.

use std::time::Instant;

use anyhow::Result;
use bench::Kind;

use crate::arena::Arena;
use crate::contestant::Work;
use crate::results::{Measure, Samples};

pub(super) async fn run(arena: &Arena<'_>, kind: Kind) -> Result<Samples> {
    let work = Work::sync(&*arena.stored(kind).await?);
    let mut samples = Samples::default();
    for contestant in arena.turns() {
        let start = Instant::now();
        let mut process = arena.launch(contestant, "watch", kind.name())?;
        process.reach(work).await?;
        samples.record(contestant, Measure::WALL, start.elapsed().as_secs_f64());
        samples.record(contestant, Measure::CPU, process.cpu_seconds()?);
        samples.record(contestant, Measure::MEMORY, process.peak_mib()?);
    }
    Ok(samples)
}
