//! Reads of a cache that holds all Pods. The contestant times them itself.
//!
//! Each contestant fills its cache once, and they take turns for the runs. `time` is with default
//! settings. `time-tuned` is with what each offers for the case: Windlass keeps Pods decoded, and
//! Go indexes the label and skips its deep copies. `time-once` is for a scan that is not repeated
//! soon, which Windlass pays for in full. `time-changed` is for a scan with default settings after
//! one Pod has changed, which no memory of the last scan can answer.

use std::collections::BTreeMap;

use anyhow::Result;
use bench::Kind;
use bench_common::HOT_PODS;

use crate::arena::Arena;
use crate::contestant::{Process, Work};
use crate::results::{Measure, Samples};

/// The modes of the `read` program, and what their measures are called.
const DEFAULT: (&str, &str) = ("default", "time");
const ONCE: (&str, &str) = ("once", "time-once");
const TUNED: (&str, &str) = ("tuned", "time-tuned");

struct Reads<'a> {
    verb: &'static str,
    modes: &'a [(&'static str, &'static str)],
    unit: &'static str,
    nanos_per_unit: f64,
    turns: usize,
    /// The containers that successive reads see, before the sequence repeats.
    parts: Vec<u64>,
}

pub(super) async fn list_label(arena: &Arena<'_>) -> Result<Samples> {
    let mut by_app = BTreeMap::<_, u64>::new();
    for pod in arena.stored(Kind::Pods).await?.records() {
        *by_app.entry(pod.app.clone()).or_default() += pod.parts;
    }
    let (turns, parts) = (by_app.len(), by_app.into_values().collect());
    let modes = &[DEFAULT, TUNED];
    Reads { verb: "list-label", modes, unit: "µs", nanos_per_unit: 1e3, turns, parts }
        .run(arena)
        .await
}

pub(super) async fn get_hot(arena: &Arena<'_>) -> Result<Samples> {
    let mut pods = arena.stored(Kind::Pods).await?.records().to_vec();
    pods.sort_by(|a, b| a.name.cmp(&b.name));
    let (turns, parts) =
        (5 * pods.len(), pods.iter().take(HOT_PODS).map(|pod| pod.parts).collect());
    let modes = &[DEFAULT];
    Reads { verb: "get-hot", modes, unit: "ns", nanos_per_unit: 1.0, turns, parts }.run(arena).await
}

pub(super) async fn scan(arena: &Arena<'_>) -> Result<Samples> {
    let parts = vec![arena.stored(Kind::Pods).await?.records().iter().map(|pod| pod.parts).sum()];
    let modes = &[DEFAULT, ONCE, TUNED];
    Reads { verb: "scan", modes, unit: "ms", nanos_per_unit: 1e6, turns: 3, parts }.run(arena).await
}

impl Reads<'_> {
    async fn run(self, arena: &Arena<'_>) -> Result<Samples> {
        let checksum = self.parts.iter().cycle().take(self.turns).sum();
        let work = Work { count: self.turns, checksum };
        let mut samples = Samples::default();
        for &(mode, name) in self.modes {
            let mut readers = Vec::new();
            for &contestant in &arena.options.only {
                let mut reader = arena.launch(contestant, "read", mode)?;
                reader.ask(self.verb, 0).await?;
                readers.push(reader);
            }
            for _ in arena.runs() {
                for reader in &mut readers {
                    let nanos = reader.demand(self.verb, self.turns, work).await?.nanos as f64;
                    let time = nanos / self.turns as f64 / self.nanos_per_unit;
                    samples.record(reader.contestant, Measure { name, unit: self.unit }, time);
                    // Its garbage collector must not run during the next one's turn.
                    reader.settle().await?;
                }
                if self.verb == "scan" && (mode, name) == DEFAULT {
                    self.after_a_change(arena, &mut readers, &mut samples).await?;
                }
            }
        }
        Ok(samples)
    }

    async fn after_a_change(
        &self,
        arena: &Arena<'_>,
        readers: &mut [Process],
        samples: &mut Samples,
    ) -> Result<()> {
        let mut pods = arena.stored(Kind::Pods).await?;
        pods.update_next().await?;
        pods.wait_until_served().await;
        let work = Work { count: 1, checksum: self.parts[0] };
        for reader in readers {
            reader.settle().await?;
            let time = reader.demand(self.verb, 1, work).await?.nanos as f64 / self.nanos_per_unit;
            samples.record(
                reader.contestant,
                Measure { name: "time-changed", unit: self.unit },
                time,
            );
            reader.settle().await?;
        }
        Ok(())
    }
}
