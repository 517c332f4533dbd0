//! The cost of a trigger, from a source through the queue to an empty reconciler.
//!
//! A round triggers each key once and waits for the reconciles, so that every contestant makes the
//! same number of them however fast it is.

use anyhow::Result;
use bench_common::queue_key;

use crate::arena::Arena;
use crate::contestant::Work;
use crate::results::{Measure, Samples};

const ROUNDS: usize = 10;

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let keys = 5 * arena.options.size;
    let name_lengths: usize = (0..keys).map(|index| queue_key(index).1.len()).sum();
    let work = Work { count: ROUNDS * keys, checksum: (ROUNDS * name_lengths) as u64 };

    let mut samples = Samples::default();
    for contestant in arena.turns() {
        let mut process = arena.launch(contestant, "queue", &keys.to_string())?;
        process.ask("rounds", 0).await?;
        let before = process.settle().await?;
        process.demand("rounds", ROUNDS, work).await?;
        samples.record(contestant, Measure::CPU, process.cpu_seconds()? - before);
    }
    Ok(samples)
}
