//! New Parents, until each has its ConfigMaps and its status.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bench::parent;
use kube::ResourceExt;

use super::parents;
use crate::arena::Arena;
use crate::contestant::Work;
use crate::results::{Measure, Samples};
use crate::server_metrics::ServerMetrics;

const CHILDREN: usize = 3;

/// All but watches. The least possible is one for each child and one for each status.
const REQUESTS: Measure = Measure { name: "requests", unit: "requests" };
const CONFLICTS: Measure = Measure { name: "conflicts", unit: "replies" };

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let count = arena.options.size / 20;
    let new: Vec<_> = (0..count).map(|index| parent(arena.options.seed, index, CHILDREN)).collect();
    let work = Work { count, checksum: (count * CHILDREN) as u64 };
    let mut samples = Samples::default();
    for contestant in arena.turns() {
        parents::clear(arena).await?;
        parents::put(arena, &new).await?;
        let before = ServerMetrics::scrape(&arena.plane).await?;
        let start = Instant::now();
        let mut process = arena.launch(contestant, "converge", "-")?;
        process.reach(work).await?;
        samples.record(contestant, Measure::WALL, start.elapsed().as_secs_f64());
        samples.record(contestant, Measure::CPU, process.settle().await?);

        let after = ServerMetrics::scrape(&arena.plane).await?;
        let count = |labels: &[_]| requests(&after, labels) - requests(&before, labels);
        samples.record(contestant, REQUESTS, count(&[]) - count(&[("verb", "WATCH")]));
        samples.record(contestant, CONFLICTS, count(&[("code", "409")]));
        for parent in parents::with_their_children(arena).await.context(contestant)? {
            let (name, status) = (parent.name_any(), parent.status.unwrap_or_default());
            ensure!(status.children == parent.spec.children, "{contestant} gave {name} {status:?}");
        }
    }
    Ok(samples)
}

fn requests(metrics: &ServerMetrics, labels: &[(&str, &str)]) -> f64 {
    let of = |resource| [labels, &[("resource", resource)]].concat();
    ["parents", "configmaps"].iter().map(|r| metrics.sum("apiserver_request_total", &of(r))).sum()
}
