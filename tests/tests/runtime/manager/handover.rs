//! Measures the figures in docs/leader-election.md.

use std::time::Duration;

use bench::{Dataset, Kind, Stored};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::Patch;
use rustix::process::Signal;
use serde_json::{Value, json};
use windlass_behaviour::{ANY_PORT, Stage, get};
use windlass_test::{ControlPlane, eventually};

use super::journal::Journal;
use super::process::{Process, electing_replica};

const ROUNDS: usize = 7;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a release build and a quiet machine"]
async fn measure_handovers() {
    // Loading straight into etcd needs a control plane that no other test shares.
    let plane = Box::leak(Box::new(ControlPlane::builder().start().await.unwrap()));
    let stage = Stage::on(plane).await;
    let journal = Journal::open(&stage).await;
    let mut names = (0..).map(|number| format!("replica-{number}"));
    let mut start = async || {
        let name = names.next().unwrap();
        let mut command = electing_replica(&stage, &name, stage.plane.kubeconfig());
        let process =
            Process::spawn(command.args(["--pods", "--health-probe-bind-address", ANY_PORT]));
        let probes = process.address_of("probes").await;
        eventually(async || get(probes, "/readyz").await.0).is(200).await;
        (name, process)
    };

    for count in [1_000, 20_000] {
        Stored::load(stage.plane, Dataset { kind: Kind::Pods, count, seed: 1 }).await.unwrap();
        let (mut leader, mut times) = (start().await, Vec::new());
        for _ in 0..ROUNDS {
            journal.next_entry(|writer| writer == leader.0).await;
            let standby = start().await;
            let signalled = Timestamp::now();
            leader.1.signal(Signal::TERM);
            journal.next_entry(|writer| writer == standby.0).await;
            let first = journal.entries().into_iter().find(|entry| entry.writer == standby.0);
            times.push(first.unwrap().seen.duration_since(signalled));
            assert_eq!(leader.1.exit_code().await, Some(0));
            leader = standby;
        }
        report(&format!("SIGTERM to the standby's first write, {count} Pods"), times);
        leader.1.signal(Signal::TERM);
        leader.1.exit_code().await;
    }
    journal.assert_orderly(Duration::from_secs(10)).await;
}

#[tokio::test]
#[ignore = "needs a release build and a quiet machine"]
async fn measure_stepping_down() {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let stage = Stage::new().await;
        let (journal, leases) = (Journal::open(&stage).await, stage.api::<Lease>());
        let leader = Process::spawn(&mut electing_replica(&stage, "a", stage.plane.kubeconfig()));
        journal.next_entry(|_| true).await;
        let usurp = Patch::Merge(json!({ "spec": { "holderIdentity": "usurper" } }));
        let asked = Timestamp::now();
        leases.patch("replica", &Default::default(), &usurp).await.unwrap();
        let stopped: Value = serde_json::from_str(&leader.logs("lost the Lease").await).unwrap();
        let stopped: Timestamp = stopped["ts"].as_str().unwrap().parse().unwrap();
        times.push(stopped.duration_since(asked));
    }
    report("another holder to the leader stopping", times);
}

fn report(what: &str, mut times: Vec<SignedDuration>) {
    times.sort();
    eprintln!("{what}: median {:#}, worst {:#}", times[ROUNDS / 2], times[ROUNDS - 1]);
}
