//! Kubernetes events, each about another object, from being recorded until they are stored.

use anyhow::Result;
use k8s_openapi::api::core::v1::Event;
use kube::Api;
use kube::api::ListParams;
use windlass_test::eventually;

use crate::arena::Arena;
use crate::contestant::Work;
use crate::results::{Measure, Samples};

/// Go drops what does not fit its queue.
const MOST_EVENTS: usize = 1000;

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let count = (arena.options.size / 20).min(MOST_EVENTS);
    let events = Api::<Event>::default_namespaced(arena.plane.kube_client());
    let mut samples = Samples::default();
    for (turn, who) in arena.turns().enumerate() {
        let reason = format!("Turn{turn}");
        let mut process = arena.launch(who, "events", &reason)?;
        process.demand("record", 0, Work::default()).await?;
        process.settle().await?;

        let stopwatch = process.stopwatch()?;
        process.demand("record", count, Work { count, checksum: 0 }).await?;
        process.settle().await?;
        let own = ListParams::default().fields(&format!("reason={reason}"));
        let stored = async || events.list_metadata(&own).await.ok().map(|list| list.items.len());
        eventually(stored).is(Some(count)).await;
        samples.record(who, Measure::CPU_MICROS, stopwatch.seconds()? * 1e6 / count as f64);
    }
    Ok(samples)
}
