//! Sharded replicas of the `widget` example. The peers have no sharding.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bench::{Dataset, Etcd, Kind};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::Resource;
use kube::api::{Api, Patch, PatchParams};
use rustix::process::Signal;
use serde_json::{Value, json};
use widget::Widget;

use crate::arena::Arena;
use crate::contestant::Contestant::Windlass;
use crate::fleet::{Fleet, Status};
use crate::results::{Measure, Samples};
use crate::server_metrics::ServerMetrics;

const PODS_EACH: usize = 10;
const REPLICAS: usize = 4;
const WIDGETS: &str = "demo.example.com/widgets";

const CACHE_OF_ONE: Measure = Measure { name: "cache-of-one", unit: "MiB" };
/// This and the next are of whichever replica holds most.
const CACHE_OF_FOUR: Measure = Measure { name: "cache-of-four", unit: "MiB" };
const OBJECTS_OF_FOUR: Measure = Measure { name: "objects-of-four", unit: "%" };
const MEMORY_OF_ONE: Measure = Measure { name: "memory-of-one", unit: "MiB" };
/// Of the fourth to start, since the first has held everything.
const MEMORY_OF_FOUR: Measure = Measure { name: "memory-of-four", unit: "MiB" };
/// Those of all four replicas at rest, with the election's.
const LEASE_REQUESTS: Measure = Measure { name: "lease-requests", unit: "1/s" };
/// From when the new replica has its caches, until all keys are worked on again.
const JOIN: Measure = Measure { name: "join", unit: "s" };
const LEAVE: Measure = Measure { name: "leave", unit: "s" };
const DEATH: Measure = Measure { name: "death", unit: "s" };
const WALL_OF_ONE: Measure = Measure { name: "wall-of-one", unit: "s" };
const WALL_OF_FOUR: Measure = Measure { name: "wall-of-four", unit: "s" };

/// Widgets that have their Pods, in a namespace of their own.
struct Stock<'a> {
    arena: &'a Arena<'a>,
    namespace: String,
    widgets: usize,
}

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let mut samples = Samples::default();
    if !arena.options.only.contains(&Windlass) {
        return Ok(samples);
    }
    let stock = Stock::load(arena).await?;
    let mut record = |measure, value| samples.record(Windlass, measure, value);
    for _ in arena.runs() {
        stock.hand_over(&mut record).await?;
        stock.work_through(&mut record).await?;
    }
    stock.clear().await?;
    Ok(samples)
}

impl<'a> Stock<'a> {
    async fn load(arena: &'a Arena<'a>) -> Result<Self> {
        arena.plane.install_crd::<Widget>().await;
        let (namespace, widgets) = (arena.plane.namespace().await, arena.options.size / PODS_EACH);
        eprintln!("  loading {widgets} Widgets with {PODS_EACH} Pods each");
        let pods =
            Dataset { kind: Kind::Pods, count: widgets * PODS_EACH, seed: arena.options.seed };
        let mut etcd = Etcd::connect(&arena.plane).await?;
        let (mut widgets_at, mut pods_at) = (0, 0);
        for number in 0..widgets {
            let widget = widget(&namespace, number);
            widgets_at = etcd.put(WIDGETS, &widget).await?;
            for index in number * PODS_EACH..(number + 1) * PODS_EACH {
                pods_at = etcd.put("pods", &adopted(pods.object(index, 0), &widget)).await?;
            }
        }
        etcd.wait_until_served(&Widget::url_path(&(), None), widgets_at).await;
        etcd.wait_until_served(&Pod::url_path(&(), None), pods_at).await;
        Ok(Self { arena, namespace, widgets })
    }

    /// What each replica of the real operator holds, and how fast keys change hands.
    async fn hand_over(&self, record: &mut impl FnMut(Measure, f64)) -> Result<()> {
        let mut fleet = self.fleet(self.arena.programs.widget(), &[]);
        fleet.add().await?;
        record(CACHE_OF_ONE, self.fullest(&fleet.idle().await?)?.1);
        record(MEMORY_OF_ONE, fleet.peak_mib_of_newest()?);
        for _ in 2..REPLICAS {
            fleet.add().await?;
        }
        fleet.idle().await?;

        fleet.add().await?;
        fleet.until(|pages| pages.iter().all(|page| page.shard.other_replicas > 0)).await?;
        let start = Instant::now();
        fleet.divided().await?;
        record(JOIN, start.elapsed().as_secs_f64());
        let (percent, mib) = self.fullest(&fleet.idle().await?)?;
        record(OBJECTS_OF_FOUR, percent);
        record(CACHE_OF_FOUR, mib);
        record(MEMORY_OF_FOUR, fleet.peak_mib_of_newest()?);
        record(LEASE_REQUESTS, self.lease_requests_a_second().await?);

        for (measure, signal) in [(LEAVE, Signal::TERM), (DEATH, Signal::KILL)] {
            let start = Instant::now();
            fleet.end_newest(signal).await?;
            fleet.divided().await?;
            record(measure, start.elapsed().as_secs_f64());
            self.fullest(&fleet.idle().await?)?;
        }
        Ok(())
    }

    /// How long it takes to reconcile every Widget once, if each reconcile waits.
    async fn work_through(&self, record: &mut impl FnMut(Measure, f64)) -> Result<()> {
        let program = self.arena.programs.contestant(Windlass);
        let mut fleet = self.fleet(program, &["wait", &self.widgets.to_string()]);
        let reconciles =
            |pages: &[Status]| pages.iter().map(|p| p.controllers[0].reconciles).sum::<usize>();
        for (measure, more) in [(WALL_OF_ONE, 1), (WALL_OF_FOUR, REPLICAS - 1)] {
            for _ in 0..more {
                fleet.add().await?;
            }
            let expected = reconciles(&fleet.idle().await?) + self.widgets;
            let start = Instant::now();
            self.trigger_all().await?;
            fleet.until(|pages| reconciles(pages) >= expected).await?;
            record(measure, start.elapsed().as_secs_f64());
            let done = reconciles(&fleet.idle().await?);
            ensure!(done == expected, "{} Widgets were reconciled twice", done - expected);
        }
        Ok(())
    }

    fn fleet(&self, program: PathBuf, arguments: &[&str]) -> Fleet {
        Fleet::new(program, arguments, self.arena.plane.kubeconfig(), &self.namespace)
    }

    /// The largest cache, in percent of all objects and in MiB. Each object must be in exactly one.
    fn fullest(&self, pages: &[Status]) -> Result<(f64, f64)> {
        let objects = pages.iter().map(|page| page.caches.iter().map(|c| c.objects).sum::<usize>());
        let bytes = pages.iter().map(|page| page.caches.iter().map(|c| c.bytes).sum::<usize>());
        let (held, all) = (objects.clone().sum::<usize>(), self.widgets * (1 + PODS_EACH));
        ensure!(held == all, "the replicas hold {held} objects, not {all}");
        let (objects, bytes) = (objects.max().unwrap_or(0), bytes.max().unwrap_or(0));
        Ok((100.0 * objects as f64 / all as f64, bytes as f64 / (1024.0 * 1024.0)))
    }

    async fn lease_requests_a_second(&self) -> Result<f64> {
        let count = async || {
            let metrics = ServerMetrics::scrape(&self.arena.plane).await?;
            let requests = metrics.sum("apiserver_request_total", &[("resource", "leases")]);
            anyhow::Ok((requests, Instant::now()))
        };
        let (before, start) = count().await?;
        tokio::time::sleep(Duration::from_secs(4)).await;
        let (after, end) = count().await?;
        Ok((after - before) / (end - start).as_secs_f64())
    }

    async fn trigger_all(&self) -> Result<()> {
        let maps = Api::<ConfigMap>::namespaced(self.arena.plane.kube_client(), &self.namespace);
        let data = json!({"wave": fastrand::u64(..).to_string()});
        let metadata = json!({"name": "wave"});
        let map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        maps.patch("wave", &PatchParams::apply("bench"), &Patch::Apply(map)).await?;
        Ok(())
    }

    async fn clear(self) -> Result<()> {
        let mut etcd = Etcd::connect(&self.arena.plane).await?;
        etcd.clear(WIDGETS).await?;
        let revision = etcd.clear(&format!("pods/{}", self.namespace)).await?;
        etcd.wait_until_served(&Pod::url_path(&(), None), revision).await;
        Ok(())
    }
}

fn widget(namespace: &str, number: usize) -> Value {
    json!({
        "apiVersion": "demo.example.com/v1",
        "kind": "Widget",
        "metadata": {
            "namespace": namespace,
            "name": format!("widget-{number}"),
            "uid": format!("00000000-0000-4000-8000-{number:012x}"),
            "generation": 1,
            "creationTimestamp": "2026-01-01T00:00:00Z",
            "finalizers": ["demo.example.com/delete-pods"],
        },
        "spec": {"replicas": PODS_EACH},
    })
}

fn adopted(mut pod: Value, widget: &Value) -> Value {
    let (metadata, owner) = (&mut pod["metadata"], &widget["metadata"]);
    metadata["namespace"] = owner["namespace"].clone();
    metadata["ownerReferences"] = json!([{
        "apiVersion": widget["apiVersion"],
        "kind": widget["kind"],
        "name": owner["name"],
        "uid": owner["uid"],
        "controller": true,
    }]);
    pod
}
