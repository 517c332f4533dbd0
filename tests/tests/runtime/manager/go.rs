//! Rolling between a Go operator and a Rust one that share a Lease.

use std::time::Duration;

use rustix::process::Signal;
use windlass_behaviour::Stage;
use windlass_test::eventually;

use super::journal::Journal;
use super::process::{Process, electing_replica, replica};

const TIMING: [&str; 3] = [
    "--leader-elect-lease-duration=4s",
    "--leader-elect-renew-deadline=3s",
    "--leader-elect-retry-period=500ms",
];

#[tokio::test]
#[ignore = "needs GO_REPLICA, the path of bench/peers/go/cmd/replica once built"]
async fn go_and_rust_replicas_honour_each_other() {
    let go = std::env::var_os("GO_REPLICA").expect("GO_REPLICA is set");
    let stage = Stage::new().await;
    let journal = Journal::open(&stage).await;
    let start = |name: &str| {
        let mut command = match name.starts_with("go") {
            true => replica(&go, &stage, name, stage.plane.kubeconfig()),
            false => electing_replica(&stage, name, stage.plane.kubeconfig()),
        };
        Process::spawn(command.args(TIMING))
    };

    let mut leader = start("go-1");
    journal.next_entry(|writer| writer == "go-1").await;
    let rolls = [
        ("rust-1", Signal::TERM),
        ("go-2", Signal::TERM),
        ("rust-2", Signal::KILL),
        ("go-3", Signal::KILL),
    ];
    for (name, signal) in rolls {
        let standby = start(name);
        // Twelve renewals outlast the Lease, so a standby that could not see them would take it.
        let before = journal.renewals();
        eventually(async || journal.renewals()).satisfies(|now| *now > before + 12).await;
        assert!(journal.entries().iter().all(|entry| entry.writer != name), "{name} barged in");

        leader.signal(signal);
        journal.next_entry(|writer| writer == name).await;
        leader = standby;
    }
    journal.assert_orderly(Duration::from_secs(3)).await;
}
