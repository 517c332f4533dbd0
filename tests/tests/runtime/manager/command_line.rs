//! What an operator's process does with flags, signals and its log.

use k8s_openapi::api::coordination::v1::Lease;
use rustix::process::Signal;
use serde_json::Value;
use tokio::process::Command;
use windlass_behaviour::{Stage, get, token_of};
use windlass_test::{Requests, eventually};

use super::process::{Process, REPLICA, electing_replica, replica};

fn offline() -> Command {
    let mut command = Command::new(REPLICA);
    command.args(["--name=a", "--namespace=a", "--kubeconfig=/no/such/kubeconfig"]);
    command
}

#[tokio::test]
async fn help_lists_our_flags_beside_the_programs_own() {
    let output = Command::new(REPLICA).arg("--help").output().await.unwrap();
    let help = String::from_utf8(output.stdout).unwrap();
    for expected in ["--stubborn", "--leader-elect[=<BOOL>]", "WINDLASS_METRICS_BIND_ADDRESS"] {
        assert!(help.contains(expected), "{expected} is missing from {help}");
    }
}

#[tokio::test]
async fn bad_settings_end_the_process_and_are_named() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let busy = format!("--health-probe-bind-address={}", taken.local_addr().unwrap());
    let cases: [(&[&str], &str); 10] = [
        (&[], "/no/such/kubeconfig"),
        (&[&busy], "serve probes: cannot listen on"),
        (&["--metrics-bind-address=8080"], "expected HOST:PORT or :PORT"),
        (
            &["--metrics-bind-address=127.0.0.1:0", "--metrics-cert-path=/no/certs"],
            "/no/certs/tls.crt",
        ),
        (&["--graceful-shutdown-timeout=30"], "a duration with a unit"),
        (&["--log-level=loud"], "expected error, warn, info"),
        (&["--leader-elect=maybe"], "--leader-elect"),
        (&["--leader-elect", "--leader-election-id=a/b"], "cannot name a Lease"),
        (&["--leader-elect", "--leader-election-namespace=../x"], "cannot name a namespace"),
        (
            &["--leader-elect", "--leader-elect-renew-deadline=20s"],
            "must exceed the renew deadline",
        ),
    ];
    for (flags, expected) in cases {
        let mut process = Process::spawn(offline().args(flags));
        assert!(matches!(process.exit_code().await, Some(1 | 2)), "{flags:?}");
        assert!(process.log().contains(expected), "{flags:?}: {}", process.log());
    }
}

#[tokio::test]
async fn a_flag_wins_over_its_environment_variable() {
    let stage = Stage::new().await;
    let mut command = replica(REPLICA, &stage, "a", stage.plane.kubeconfig());
    command
        .env("WINDLASS_LEADER_ELECT", "true")
        .env("WINDLASS_LEADER_ELECTION_NAMESPACE", &stage.namespace);
    command.env("WINDLASS_LEADER_ELECTION_ID", "from-env").arg("--leader-election-id=from-flag");
    Process::spawn(&mut command).logs("became leader").await;

    let leases = stage.api::<Lease>().list(&Default::default()).await.unwrap();
    assert_eq!(Vec::from_iter(leases.iter().map(kube::ResourceExt::name_any)), ["from-flag"]);
}

#[tokio::test]
async fn kubebuilders_arguments_work_unchanged() {
    let stage = Stage::new().await;
    let process = Process::spawn(replica(REPLICA, &stage, "a", stage.plane.kubeconfig()).args([
        "--metrics-bind-address",
        "127.0.0.1:0",
        "--metrics-secure=false",
        "--health-probe-bind-address=127.0.0.1:0",
        "--leader-elect=false",
        "--enable-http2",
        "--zap-log-level=1",
        "--zap-encoder=json",
        "--zap-time-encoding=rfc3339",
    ]));
    let (probes, metrics) =
        (process.address_of("probes").await, process.address_of("metrics").await);
    eventually(async || get(probes, "/readyz").await).is((200, "ok".to_owned())).await;
    assert!(get(metrics, "/metrics").await.1.contains("controller_runtime_reconcile_total"));
    process.logs(r#""level":"debug""#).await;
}

#[tokio::test]
async fn logs_are_flat_json_that_names_the_reconcile() {
    let stage = Stage::new().await;
    // With no journal to sign, this reconcile fails.
    stage.create("metronome").await;
    let process = Process::spawn(&mut replica(REPLICA, &stage, "a", stage.plane.kubeconfig()));

    let failure: Value = serde_json::from_str(&process.logs("not found").await).unwrap();
    assert_eq!(failure["controller"], "configmap", "{failure}");
    assert!(failure.to_string().contains("metronome"), "{failure}");
    for line in process.log().lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        assert!(["ts", "level", "msg"].iter().all(|key| line[key].is_string()), "{line}");
    }

    let mut command = replica(REPLICA, &stage, "a", stage.plane.kubeconfig());
    let text = Process::spawn(command.arg("--log-format=text")).logs("INFO started").await;
    assert!(text.ends_with("INFO started"), "{text:?}");
}

#[tokio::test]
async fn an_added_layer_sees_each_request_within_its_reconcile() {
    let stage = Stage::new().await;
    stage.create("metronome").await;
    let mut command = replica(REPLICA, &stage, "a", stage.plane.kubeconfig());
    let process = Process::spawn(command.args(["--print-spans", "--log-level=error"]));
    let span = process.logs("request{method=PATCH").await;
    assert!(span.contains("reconcile{") && span.contains("code=404"), "{span}");
    assert!(!process.log().contains("h2::"), "an exporter must not trace its own traffic");
}

#[tokio::test]
async fn the_most_verbose_log_holds_no_token() {
    let stage = Stage::new().await;
    let account = stage.plane.service_account(&stage.namespace, "quiet").await;
    let mut command = electing_replica(&stage, "a", account.kubeconfig());
    let process = Process::spawn(command.arg("--log-level=trace"));
    process.logs("cannot reach the Lease").await;
    assert!(!process.log().contains(&token_of(&account).await));
}

#[tokio::test]
async fn a_signal_stops_a_start_up_that_cannot_finish() {
    let stage = Stage::new().await;
    let proxy = stage.plane.proxy().await;
    let held = proxy.on(Requests::all()).hold();
    let mut process = Process::spawn(&mut electing_replica(&stage, "a", proxy.kubeconfig()));
    eventually(async || held.hits() > 0).await;
    process.signal(Signal::INT);
    assert_eq!(process.exit_code().await, Some(0));
}

#[tokio::test]
async fn a_second_signal_ends_the_process_even_with_every_worker_blocked() {
    let stage = Stage::new().await;
    let mut command = replica(REPLICA, &stage, "a", stage.plane.kubeconfig());
    let flags = ["--stubborn", "--block-workers=600", "--graceful-shutdown-timeout=10m"];
    let mut process = Process::spawn(command.args(flags));
    process.logs("started").await;

    process.signal(Signal::TERM);
    process.logs("shutting down").await;
    assert!(!process.has_exited());
    process.signal(Signal::TERM);
    assert_eq!(process.exit_code().await, Some(1));
    assert!(process.log().contains("second signal"));
}
