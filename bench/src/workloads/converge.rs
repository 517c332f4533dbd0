//! New Parents, until each has its ConfigMaps and its status.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use bench::{Etcd, parent};
use bench_common::Parent;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Resource, ResourceExt};

use crate::arena::Arena;
use crate::contestant::{Contestant, Work};
use crate::results::{Measure, Samples};
use crate::server_metrics::ServerMetrics;

const CHILDREN: usize = 3;

/// All but watches. The least possible is one for each child and one for each status.
const REQUESTS: Measure = Measure { name: "requests", unit: "requests" };
const CONFLICTS: Measure = Measure { name: "conflicts", unit: "replies" };

pub(super) async fn run(arena: &Arena<'_>) -> Result<Samples> {
    let parents = arena.options.size / 20;
    let work = Work { count: parents, checksum: (parents * CHILDREN) as u64 };
    let mut samples = Samples::default();
    for contestant in arena.turns() {
        reset(arena, parents).await?;
        let before = ServerMetrics::scrape(&arena.plane).await?;
        let mut process = arena.launch(contestant, "converge", "-")?;
        process.reach(work).await?;
        samples.record(contestant, Measure::CPU, process.settle().await?);

        let after = ServerMetrics::scrape(&arena.plane).await?;
        let count = |labels: &[_]| requests(&after, labels) - requests(&before, labels);
        samples.record(contestant, REQUESTS, count(&[]) - count(&[("verb", "WATCH")]));
        samples.record(contestant, CONFLICTS, count(&[("code", "409")]));
        verify(arena, contestant).await?;
    }
    Ok(samples)
}

fn requests(metrics: &ServerMetrics, labels: &[(&str, &str)]) -> f64 {
    let of = |resource| [labels, &[("resource", resource)]].concat();
    ["parents", "configmaps"].iter().map(|r| metrics.sum("apiserver_request_total", &of(r))).sum()
}

async fn reset(arena: &Arena<'_>, parents: usize) -> Result<()> {
    let mut etcd = Etcd::connect(&arena.plane).await?;
    let mut revision = 0;
    // The API server keeps ConfigMaps of its own in kube-system.
    for namespace in bench::NAMESPACES {
        revision = etcd.clear(&format!("configmaps/{namespace}")).await?;
    }
    etcd.wait_until_served(&ConfigMap::url_path(&(), None), revision).await;
    for index in 0..parents {
        let parent = parent(arena.options.seed, index, CHILDREN);
        revision = etcd.put("bench.example.com/parents", &parent).await?;
    }
    etcd.wait_until_served(&Parent::url_path(&(), None), revision).await;
    Ok(())
}

async fn verify(arena: &Arena<'_>, contestant: Contestant) -> Result<()> {
    let (client, all) = (arena.plane.kube_client(), Default::default());
    let mut children = HashMap::<_, Vec<_>>::new();
    for child in Api::<ConfigMap>::all(client.clone()).list(&all).await? {
        let owner = child.owner_references().first().map(|owner| owner.uid.clone());
        children.entry(owner).or_default().push(child.data);
    }
    for parent in Api::<Parent>::all(client).list(&all).await? {
        let (name, found) = (parent.name_any(), children.remove(&parent.uid()).unwrap_or_default());
        let wanted = vec![Some(parent.spec.settings); CHILDREN];
        ensure!(found == wanted, "{contestant} gave {name} {} children or wrong ones", found.len());
        let status = parent.status.unwrap_or_default();
        ensure!(status.children == parent.spec.children, "{contestant} gave {name} {status:?}");
    }
    Ok(())
}
