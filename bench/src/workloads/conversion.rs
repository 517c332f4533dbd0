//! ConversionReviews of Routers, one at a time as for a get, and many at once as for a list.
//!
//! The CPU time is for one object.

use anyhow::{Context, Result, ensure};
use bench::{Dataset, Kind};
use bytes::Bytes;
use serde_json::{Value, json};

use crate::arena::Arena;
use crate::caller::{self, Caller};
use crate::contestant::Contestant;
use crate::results::{Measure, Samples};

const V2: &str = "bench.example.com/v2";

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let (count, seed) = (arena.options.size / 20, arena.options.seed);
    let data = Dataset { kind: Kind::Custom, count, seed };
    let routers: Vec<_> = (0..count).map(|index| data.object(index, 0)).collect();

    let mut samples = Samples::default();
    // kube-rs has no webhook server.
    for contestant in arena.turns().filter(|&contestant| contestant != Contestant::KubeRs) {
        let local = arena.plane.local_webhooks();
        let process = arena.launch(contestant, "conversion", &caller::argument(&local))?;
        let mut caller = Caller::connect(&local, "/convert?timeout=30s").await;
        caller.call(&review(&routers[..1])).await?;

        for (case, batch) in [("single", 1), ("list", count)] {
            let reviews: Vec<_> = routers.chunks(batch).map(review).collect();
            let (stopwatch, mut replies) = (process.stopwatch()?, Vec::new());
            for review in &reviews {
                replies.push(caller.call(review).await?);
            }
            let micros = stopwatch.settled_seconds().await? * 1e6 / count as f64;
            samples.record_case(contestant, Measure::CPU_MICROS, case, micros);
            for (routers, reply) in routers.chunks(batch).zip(replies) {
                check(routers, &reply).context(contestant)?;
            }
        }
        samples.record(contestant, Measure::MEMORY, process.peak_mib()?);
    }
    Ok(samples)
}

fn review(routers: &[Value]) -> Bytes {
    let request = json!({"uid": "1", "desiredAPIVersion": V2, "objects": routers});
    json!({"kind": "ConversionReview", "apiVersion": "apiextensions.k8s.io/v1", "request": request})
        .to_string()
        .into()
}

fn check(routers: &[Value], reply: &[u8]) -> Result<()> {
    let response = serde_json::from_slice::<Value>(reply)?["response"].take();
    ensure!(response["result"]["status"] == "Success", "{}", response["result"]);
    for (index, router) in routers.iter().enumerate() {
        let (mut wanted, spec) = (router.clone(), &router["spec"]);
        wanted["apiVersion"] = V2.into();
        wanted["spec"] = json!({
            "hostnames": spec["hosts"],
            "tls": {"secret": spec["tlsSecret"]},
            "replicas": spec["replicas"],
            "rules": spec["routes"],
        });
        let converted = &response["convertedObjects"][index];
        ensure!(*converted == wanted, "a Router became {converted}, not {wanted}");
    }
    Ok(())
}
