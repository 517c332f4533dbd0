//! AdmissionReviews of new Pods, sent over TLS to a defaulter.
//!
//! Like the API server, the driver keeps HTTP/1.1 connections open and sends one review at a time
//! on each. The defaulter adds a label, and a variable to every container.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bench::{Dataset, Kind};
use bytes::Bytes;
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::arena::Arena;
use crate::caller::{self, Caller};
use crate::contestant::Contestant;
use crate::results::{Measure, Samples};

const P50: Measure = Measure { name: "p50", unit: "ms" };
const P99: Measure = Measure { name: "p99", unit: "ms" };

const CONNECTIONS: usize = 4;
const DISTINCT_PODS: usize = 200;

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let data = Dataset { kind: Kind::Pods, count: arena.options.size, seed: arena.options.seed };
    let pods: Vec<_> =
        (0..DISTINCT_PODS.min(data.count)).map(|index| new_pod(data.object(index, 0))).collect();
    let reviews: Vec<_> = pods.iter().map(review).collect();
    let each = (data.count / 4).div_ceil(CONNECTIONS);

    let mut samples = Samples::default();
    // kube-rs has no webhook server.
    for contestant in arena.turns().filter(|&contestant| contestant != Contestant::KubeRs) {
        let local = arena.plane.local_webhooks();
        let process = arena.launch(contestant, "webhook", &caller::argument(&local))?;
        let mut callers = Vec::new();
        for _ in 0..CONNECTIONS {
            callers.push(Caller::connect(&local, "/mutate--v1-pod?timeout=10s").await);
        }

        // This warms the server up too. A timed reply must then be as long as the checked one.
        let mut lengths = Vec::new();
        for (pod, review) in pods.iter().zip(&reviews) {
            let reply = callers[0].call(review).await?;
            check(pod, &reply).with_context(|| format!("{contestant} patched a Pod wrongly"))?;
            lengths.push(reply.len());
        }

        let before = process.settle().await?;
        let timed = callers.iter_mut().enumerate().map(async |(position, caller)| {
            let mut latencies = Vec::with_capacity(each);
            for (review, &length) in
                reviews.iter().zip(&lengths).cycle().skip(position * each).take(each)
            {
                let start = Instant::now();
                ensure!(
                    caller.call(review).await?.len() == length,
                    "{contestant} changed its reply"
                );
                latencies.push(start.elapsed());
            }
            Ok(latencies)
        });
        let mut latencies: Vec<Duration> = try_join_all(timed).await?.concat();
        let cpu = process.settle().await? - before;

        latencies.sort();
        let percentile =
            |percent: usize| latencies[latencies.len() * percent / 100].as_secs_f64() * 1e3;
        samples.record(contestant, Measure::CPU_MICROS, cpu * 1e6 / latencies.len() as f64);
        samples.record(contestant, P50, percentile(50));
        samples.record(contestant, P99, percentile(99));
    }
    Ok(samples)
}

/// A running Pod, as it was when a ReplicaSet created it.
fn new_pod(mut pod: Value) -> Value {
    pod["status"] = json!({});
    if let Some(managers) = pod["metadata"]["managedFields"].as_array_mut() {
        managers.retain(|manager| manager["subresource"].is_null());
    }
    pod["spec"].as_object_mut().map(|spec| spec.remove("nodeName"));
    pod
}

fn review(pod: &Value) -> Bytes {
    let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
    let resource = json!({"group": "", "version": "v1", "resource": "pods"});
    let groups =
        ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"];
    let request = json!({
        "uid": pod["metadata"]["uid"],
        "kind": kind,
        "resource": resource,
        "requestKind": kind,
        "requestResource": resource,
        "namespace": pod["metadata"]["namespace"],
        "operation": "CREATE",
        "userInfo": {"username": "system:serviceaccount:kube-system:replicaset-controller", "groups": groups},
        "object": pod,
        "oldObject": null,
        "dryRun": false,
        "options": {"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1"},
    });
    json!({"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": request})
        .to_string()
        .into()
}

fn check(pod: &Value, reply: &[u8]) -> Result<()> {
    let response = serde_json::from_slice::<Value>(reply)?["response"].take();
    ensure!(response["allowed"] == true && response["uid"] == pod["metadata"]["uid"], "{response}");
    let patch = BASE64_STANDARD.decode(response["patch"].as_str().context("no patch")?)?;
    let mut patched = pod.clone();
    json_patch::patch(&mut patched, &serde_json::from_slice::<json_patch::Patch>(&patch)?)?;

    let mut labels = pod["metadata"]["labels"].clone();
    labels["bench.example.com/injected"] = "true".into();
    ensure!(patched["metadata"]["labels"] == labels, "wrong labels");
    for (index, container) in pod["spec"]["containers"].as_array().into_iter().flatten().enumerate()
    {
        let mut env = container["env"].as_array().cloned().unwrap_or_default();
        env.push(json!({"name": "TRACE_SERVICE", "value": container["name"]}));
        ensure!(patched["spec"]["containers"][index]["env"] == json!(env), "wrong variables");
    }
    Ok(())
}
