//! Pods, seen in other ways than whole and typed: the first sync, and then some updates.
//!
//! | View | The contestant |
//! |---|---|
//! | `metadata` | watches and reads only the metadata |
//! | `dynamic` | has no type for a Pod |
//! | `transform` | drops each Pod's status before it is stored |
//! | `index` | finds each Pod through an index of its own, by name. kube-rs has no indexes |
//! | `mapper` | passes each change through a predicate and a mapper that both read the spec |

use anyhow::Result;
use bench::{Dataset, Etcd, Kind, Record, Stored};

use super::churn;
use crate::arena::Arena;
use crate::contestant::{Contestant, Work};
use crate::results::{Measure, Samples};

const VIEWS: [&str; 5] = ["metadata", "dynamic", "transform", "index", "mapper"];
const CPU_PER_EVENT: Measure = Measure { name: "event", unit: "µs" };

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    // Fewer Pods than elsewhere, since Go takes a millisecond over each untyped one.
    let (count, seed) = (arena.options.size / 4, arena.options.seed);
    eprintln!("  loading {count} pods");
    Etcd::connect(&arena.plane).await?.clear("pods").await?;
    let mut stored = Stored::load(&arena.plane, Dataset { kind: Kind::Pods, count, seed }).await?;
    let updates = count.div_ceil(10);
    let mut samples = Samples::default();
    for run in arena.runs() {
        for view in VIEWS {
            let seen =
                |pod: &Record| if view == "metadata" { pod.version } else { pod.fingerprint() };
            let mut work = Work::default();
            stored.records().iter().for_each(|pod| work.add(seen(pod)));

            let mut watchers = Vec::new();
            for who in arena.order(run) {
                if (who, view) != (Contestant::KubeRs, "index") {
                    let mut watcher = arena.launch(who, "view", view)?;
                    watcher.reach(work).await?;
                    let seconds = watcher.stopwatch()?.since_launch().settled_seconds().await?;
                    samples.record_case(who, Measure::CPU, view, seconds);
                    samples.record_case(who, Measure::MEMORY, view, watcher.peak_mib()?);
                    watchers.push((watcher.stopwatch()?, watcher));
                }
            }

            let mut pace = churn::pace();
            for _ in 0..updates {
                pace.tick().await;
                work.add(seen(stored.update_next().await?));
            }
            for (stopwatch, watcher) in &mut watchers {
                watcher.reach(work).await?;
                let micros = stopwatch.settled_seconds().await? * 1e6 / updates as f64;
                samples.record_case(watcher.contestant, CPU_PER_EVENT, view, micros);
            }
        }
    }
    Ok(samples)
}
