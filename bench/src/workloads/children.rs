//! Parents that declare their ConfigMaps: many with one each, and one with as many.
//!
//! Each goes through three generations. The first makes the children, the second changes nothing,
//! and the third asks for none. Every figure is for one child.

use anyhow::{Context, Result};
use bench::parent;

use super::parents;
use crate::arena::Arena;
use crate::contestant::Work;
use crate::results::{Measure, Samples};

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let total = arena.options.size.div_ceil(40);
    let mut samples = Samples::default();
    for contestant in arena.turns() {
        for (shape, count, each) in [("one", total, 1), ("many", 1, total)] {
            parents::clear(arena).await?;
            // A first Parent shows that the contestant has started, and warms it up. Once that is
            // served, so is the deletion of the earlier ones.
            parents::put(arena, &[parent(arena.options.seed, count, 1)]).await?;
            let mut process = arena.launch(contestant, "children", "-")?;
            let mut work = Work { count: 1, checksum: 1 };
            process.reach(work).await?;
            process.stopwatch()?.settled_seconds().await?;

            let steps = [("make", each), ("keep", each), ("prune", 0)];
            for (generation, (step, children)) in (1..).zip(steps) {
                let mut next: Vec<_> =
                    (0..count).map(|index| parent(arena.options.seed, index, children)).collect();
                for parent in &mut next {
                    parent["metadata"]["generation"] = generation.into();
                    work.add(children as u64);
                }
                let stopwatch = process.stopwatch()?;
                parents::put(arena, &next).await?;
                process.reach(work).await?;
                let micros = stopwatch.settled_seconds().await? * 1e6 / total as f64;
                let case = format!("{step}-{shape}");
                samples.record_case(contestant, Measure::CPU_MICROS, &case, micros);
                parents::with_their_children(arena).await.context(contestant)?;
            }
        }
    }
    Ok(samples)
}
