//! The client's verbs, each used once on every object, one call after another.
//!
//! The contestant also caches the objects, as an operator does, so the CPU time of a write includes
//! that of its event. Reads go to the server. Every figure is for one object. Each write sets a new
//! number, which the driver then looks for on the server.

use std::fs;

use anyhow::{Context, Result, ensure};
use bench::{Dataset, Kind};
use bench_common::{Router, VERBS_NAMESPACE};
use k8s_openapi::api::apps::v1::Deployment;
use kube::core::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::arena::Arena;
use crate::contestant::Work;
use crate::results::{Measure, Samples};

/// What a verb does to each object.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Reads,
    Sets(&'static str),
    AddsFinalizer,
    RemovesFinalizer,
    Deletes,
}

const SCALES: Effect = Effect::Sets("/spec/replicas");
const OBSERVES: Effect = Effect::Sets("/status/observedGeneration");

/// Those that need the newest copy of an object come before those that do not give one back.
const ALL_VERBS: &[(&str, Effect)] = &[
    ("create", SCALES),
    ("get", Effect::Reads),
    ("list", Effect::Reads),
    ("list-paged", Effect::Reads),
    ("replace", SCALES),
    ("update", SCALES),
    ("edit", SCALES),
    ("update-status", OBSERVES),
    ("edit-status", OBSERVES),
    ("create-or-update", SCALES),
    ("create-or-patch", SCALES),
    ("patch-merge", SCALES),
    ("patch-strategic", SCALES),
    ("patch-json", SCALES),
    ("patch-status", OBSERVES),
    ("add-finalizer", Effect::AddsFinalizer),
    ("remove-finalizer", Effect::RemovesFinalizer),
    ("apply", SCALES),
    ("apply-status", OBSERVES),
    ("scale", SCALES),
    ("delete", Effect::Deletes),
    ("create", SCALES),
    ("delete-all", Effect::Deletes),
];

const LARGE_VERBS: &[(&str, Effect)] = &[
    ("create", SCALES),
    ("get", Effect::Reads),
    ("update", SCALES),
    ("edit", SCALES),
    ("edit-status", OBSERVES),
    ("patch-merge", SCALES),
    ("delete", Effect::Deletes),
];

/// They take 1.1 MB. etcd stores nothing over 1.5 MB.
const MOST_ROUTES: usize = 4000;

struct Verbs {
    kind: Kind,
    resource: ApiResource,
    objects: Vec<Value>,
    verbs: &'static [(&'static str, Effect)],
    measure: Measure,
    units_per_second: f64,
}

pub(super) async fn deployments(arena: &Arena<'_>) -> Result<Samples> {
    let (kind, count) = (Kind::Deployments, arena.options.size.div_ceil(400));
    let data = Dataset { kind, count, seed: arena.options.seed };
    let objects = (0..count).map(|index| unsaved(data.object(index, 0))).collect();
    let (resource, measure) = (ApiResource::erase::<Deployment>(&()), Measure::CPU_MICROS);
    Verbs { kind, resource, objects, verbs: ALL_VERBS, measure, units_per_second: 1e6 }
        .run(arena)
        .await
}

pub(super) async fn large_object(arena: &Arena<'_>) -> Result<Samples> {
    let (kind, count) = (Kind::Custom, (arena.options.size / 5).min(MOST_ROUTES));
    let data = Dataset { kind, count, seed: arena.options.seed };
    let mut router = unsaved(data.object(0, 0));
    router["spec"]["routes"] =
        (0..count).map(|index| data.object(index, 0)["spec"]["routes"][0].take()).collect();
    eprintln!("  the object has {} bytes", router.to_string().len());
    let (resource, measure) = (ApiResource::erase::<Router>(&()), Measure::CPU_MS);
    let objects = vec![router];
    Verbs { kind, resource, objects, verbs: LARGE_VERBS, measure, units_per_second: 1e3 }
        .run(arena)
        .await
}

/// A stored object, as its author wrote it.
fn unsaved(object: Value) -> Value {
    let (name, labels) = (&object["metadata"]["name"], &object["metadata"]["labels"]);
    json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "metadata": {"namespace": VERBS_NAMESPACE, "name": name, "labels": labels},
        "spec": object["spec"],
    })
}

impl Verbs {
    async fn run(self, arena: &Arena<'_>) -> Result<Samples> {
        let file = arena.plane.kubeconfig().with_file_name("objects.json");
        fs::write(&file, serde_json::to_vec(&self.objects)?)?;
        let argument = format!("{}:{}", self.kind.name(), file.display());
        let api = Api::namespaced_with(arena.plane.kube_client(), VERBS_NAMESPACE, &self.resource);
        let count = self.objects.len();

        let mut samples = Samples::default();
        for contestant in arena.turns() {
            let mut process = arena.launch(contestant, "verbs", &argument)?;
            // It answers once its cache is ready.
            process.demand("list", 0, Work { count, checksum: 0 }).await?;
            process.stopwatch()?.settled_seconds().await?;

            let mut replicas = 0;
            for (number, &(verb, effect)) in (1..).zip(self.verbs) {
                let checksum = if effect == Effect::Reads { (count * replicas) as u64 } else { 0 };
                let stopwatch = process.stopwatch()?;
                process.demand(verb, number, Work { count, checksum }).await?;
                let cost = stopwatch.settled_seconds().await? * self.units_per_second;
                samples.record_case(contestant, self.measure, verb, cost / count as f64);

                let checked = self.check(&api, effect, number).await;
                checked.with_context(|| format!("after `{verb}` on {contestant}"))?;
                replicas = if effect == SCALES { number } else { replicas };
            }
            samples.record(contestant, Measure::MEMORY, process.peak_mib()?);
        }
        Ok(samples)
    }

    async fn check(&self, api: &Api<DynamicObject>, effect: Effect, number: usize) -> Result<()> {
        let stored = api.list(&Default::default()).await?.items;
        let wanted = if effect == Effect::Deletes { 0 } else { self.objects.len() };
        ensure!(stored.len() == wanted, "there are {} objects, not {wanted}", stored.len());
        for object in stored {
            let done = match effect {
                Effect::Sets(field) => object.data.pointer(field) == Some(&number.into()),
                Effect::AddsFinalizer => object.finalizers().len() == 1,
                Effect::RemovesFinalizer => object.finalizers().is_empty(),
                Effect::Reads | Effect::Deletes => true,
            };
            ensure!(done, "{} has not changed as it should", object.name_any());
        }
        Ok(())
    }
}
