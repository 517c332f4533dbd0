//! Replicas as real processes, which are signalled, paused, cut off and killed.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;
use rustix::process::Signal;
use windlass_behaviour::Stage;
use windlass_test::{Proxy, eventually};

use super::journal::{BRISK, Journal};
use super::process::{Process, electing_replica};

#[tokio::test]
async fn sigterm_hands_over_without_waiting_for_the_lease_to_expire() {
    let stage = Stage::new().await;
    let journal = Journal::open(&stage).await;
    let start =
        |name| Process::spawn(&mut electing_replica(&stage, name, stage.plane.kubeconfig()));
    let mut old = start("old");
    journal.next_entry(|writer| writer == "old").await;
    let new = start("new");
    new.logs("standing by").await;

    let signalled = Timestamp::now();
    old.signal(Signal::TERM);
    let first = journal.next_entry(|writer| writer == "new").await;
    assert!(first.begun < signalled + Duration::from_secs(10), "the Lease lasts 15 s");
    assert_eq!(old.exit_code().await, Some(0));
    assert!(!old.log().contains(r#""level":"error""#), "a clean stop is no error");
    journal.assert_orderly(Duration::from_secs(10)).await;
}

#[tokio::test]
async fn blocked_worker_threads_do_not_hold_up_renewals() {
    let stage = Stage::new().await;
    let journal = Journal::open(&stage).await;
    let mut command = electing_replica(&stage, "hog", stage.plane.kubeconfig());
    let hog =
        Process::spawn(command.args(["--block-workers=600", "--leader-elect-retry-period=100ms"]));
    hog.logs("started").await;

    let before = journal.renewals();
    eventually(async || journal.renewals()).satisfies(|renewals| *renewals > before + 8).await;
    assert!(journal.entries().len() < 4, "the reconciler was meant to be starved");
}

struct Replica {
    name: String,
    proxy: Proxy,
    process: Process,
}

impl Replica {
    async fn start(stage: &Stage, name: String) -> Self {
        let proxy = stage.plane.proxy().await;
        let mut command = electing_replica(stage, &name, proxy.kubeconfig());
        let process = Process::spawn(command.args(BRISK).arg("--stray-writer"));
        Self { name, proxy, process }
    }

    async fn assert_stepped_down(&mut self) {
        assert_eq!(self.process.exit_code().await, Some(1));
        let log = self.process.log();
        assert!(
            log.contains("lost the Lease") && log.contains("stray writer was refused"),
            "{log}"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn three_replicas_never_write_outside_their_terms() {
    let stage = Stage::new().await;
    let journal = Journal::open(&stage).await;
    let mut names = (0..).map(|number| format!("replica-{number}"));
    let mut replicas: Vec<Replica> = Vec::new();

    for fault in ["pause", "kill", "refuse", "pause", "kill", "freeze"] {
        // A busy machine can cost a leader so brisk a Lease, which is no failure.
        let mut leader = loop {
            replicas.retain_mut(|replica| !replica.process.has_exited());
            while replicas.len() < 3 {
                replicas.push(Replica::start(&stage, names.next().unwrap()).await);
            }
            let writer = journal.next_entry(|_| true).await.writer;
            if let Some(index) = replicas.iter().position(|replica| replica.name == writer) {
                break replicas.remove(index);
            }
        };
        replicas.iter().for_each(|standby| standby.proxy.cut());

        let outage = match fault {
            "refuse" => Some(leader.proxy.refuse()),
            "freeze" => Some(leader.proxy.freeze_all()),
            _ => {
                leader.process.signal(if fault == "kill" { Signal::KILL } else { Signal::STOP });
                None
            }
        };
        journal.next_entry(|writer| writer != leader.name).await;
        drop(outage);
        if fault != "kill" {
            leader.process.signal(Signal::CONT);
            leader.assert_stepped_down().await;
        }
    }

    journal.assert_orderly(Duration::from_secs(3)).await;
    let lease = stage.api::<Lease>().get("replica").await.unwrap();
    assert!(lease.spec.unwrap().lease_transitions >= Some(6));
}
