//! An operator for the ConfigMaps of some namespaces, which takes a watch for each.
//!
//! With one namespace it is about the smallest operator there is, and shows the fixed costs.

use std::time::{Duration, Instant};

use anyhow::Result;
use bench::{Etcd, parent};
use bench_common::tenant;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Resource;
use serde_json::json;
use tokio::time::sleep;

use super::start;
use crate::arena::Arena;
use crate::contestant::Work;
use crate::results::{Measure, Samples};

const MAPS_PER_NAMESPACE: usize = 10;

const CPU_RATE: Measure = Measure { name: "cpu-idle", unit: "µs/s" };

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let count = arena.options.size.div_ceil(100);
    let work = load(arena, count).await?;
    let mut samples = Samples::default();
    for who in arena.turns() {
        start::measure(arena, who, ("namespaces", count), work, &mut samples).await?;
    }
    Ok(samples)
}

pub(super) async fn idle(arena: &Arena<'_>) -> Result<Samples> {
    let work = load(arena, 1).await?;
    let pause = Duration::from_micros(250) * arena.options.size as u32;
    let mut samples = Samples::default();
    for run in arena.runs() {
        let mut idlers = Vec::new();
        for who in arena.order(run) {
            let process = start::measure(arena, who, ("namespaces", 1), work, &mut samples).await?;
            idlers.push((process.stopwatch()?, Instant::now(), process));
        }
        sleep(pause).await;
        for (stopwatch, since, process) in &mut idlers {
            let rate = stopwatch.seconds()? * 1e6 / since.elapsed().as_secs_f64();
            samples.record(process.contestant, CPU_RATE, rate);
            samples.record_case(
                process.contestant,
                Measure::MEMORY,
                "idle",
                process.resident_mib()?,
            );
            process.reach(work).await?;
        }
    }
    Ok(samples)
}

/// Fills `count` namespaces. Neither a read nor a watch needs the Namespace objects.
async fn load(arena: &Arena<'_>, count: usize) -> Result<Work> {
    let mut etcd = Etcd::connect(&arena.plane).await?;
    let (mut work, mut revision) = (Work::default(), 0);
    for index in 0..count * MAPS_PER_NAMESPACE {
        let like = parent(arena.options.seed, index, 0);
        let (name, uid) = (&like["metadata"]["name"], &like["metadata"]["uid"]);
        let map = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"namespace": tenant(index / MAPS_PER_NAMESPACE), "name": name, "uid": uid},
            "data": like["spec"]["settings"],
        });
        revision = etcd.put("configmaps", &map).await?;
        work.add(revision);
    }
    etcd.wait_until_served(&ConfigMap::url_path(&(), None), revision).await;
    Ok(work)
}
