//! The binary, on the real clock, used through kubectl.

use std::path::Path;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use windlass::prelude::*;
use windlass::webhook::Destination;
use windlass_test::{ControlPlane, LocalWebhooks, eventually};

/// Registers the webhooks at `destination`, and runs the binary.
async fn start(
    plane: &ControlPlane,
    local: &LocalWebhooks<'_>,
    destination: Destination,
    flags: &[&str],
) -> Child {
    let described = Manager::builder("cronjob").build().unwrap();
    cronjob::setup(&described, Timestamp::now).unwrap();
    local
        .install_registration(described.webhook_server().registration(&destination).unwrap())
        .await;

    let mut operator = Command::new(env!("CARGO_BIN_EXE_cronjob"));
    operator.arg("--kubeconfig").arg(plane.kubeconfig()).arg("--log-level=error");
    operator.args(local.flags()).args(flags).kill_on_drop(true).spawn().unwrap()
}

async fn kubectl(plane: &ControlPlane, arguments: &[&str]) -> Result<Value, String> {
    let output = plane.kubectl().args(arguments).arg("-ojson").output().await.unwrap();
    serde_json::from_slice(&output.stdout)
        .map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())
}

/// Applies a sample, and checks how it reads back in each version.
async fn apply(plane: &ControlPlane, file: &Path, as_v1: &str, as_v2: Value) {
    let applied =
        eventually(async || kubectl(plane, &["apply", "-f", file.to_str().unwrap()]).await).await;
    let name = applied["metadata"]["name"].as_str().unwrap();
    for (version, schedule) in [("v1", json!(as_v1)), ("v2", as_v2)] {
        let resource = format!("cronjobs.{version}.batch.tutorial.kubebuilder.io");
        let read = eventually(async || kubectl(plane, &["get", &resource, name]).await).await;
        assert_eq!(read["spec"]["schedule"], schedule);
        assert_eq!(read["spec"]["jobTemplate"], applied["spec"]["jobTemplate"]);
        assert_eq!(read["spec"]["successfulJobsHistoryLimit"], 3);
    }
}

#[tokio::test]
async fn our_samples_read_back_in_both_versions_with_a_self_managed_certificate() {
    let plane = ControlPlane::builder().start().await.unwrap();
    let local = plane.local_webhooks();
    let flags = ["--webhook-cert-secret=cronjob-cert", "--webhook-cert-hosts=127.0.0.1"];
    let _operator = start(&plane, &local, Destination::url(&local.url()), &flags).await;

    apply(&plane, Path::new("samples/v1.yaml"), "*/1 * * * *", json!({"minute": "*/1"})).await;
    let parts = json!({"minute": "30", "hour": "6", "dayOfWeek": "MON-FRI"});
    apply(&plane, Path::new("samples/v2.yaml"), "30 6 * * MON-FRI", parts).await;

    let patch = r#"{"spec": {"schedule": {"hour": "25"}}}"#;
    let resource = "cronjobs.v2.batch.tutorial.kubebuilder.io/weekday-report";
    let refusal =
        kubectl(&plane, &["patch", resource, "--type=merge", "-p", patch]).await.unwrap_err();
    assert!(
        refusal.contains(r#"is invalid: spec.schedule: Invalid value: "30 25 * * MON-FRI""#),
        "{refusal}"
    );
}

#[tokio::test]
#[ignore = "needs kubebuilder's samples in CRONJOB_SAMPLES, and waits for the next minute"]
async fn the_tutorials_samples_make_a_job() {
    let samples = std::env::var("CRONJOB_SAMPLES").expect("CRONJOB_SAMPLES names a folder");
    let plane = ControlPlane::builder().start().await.unwrap();
    let local = plane.local_webhooks();
    let destination = Destination::url(&local.url()).ca_bundle(local.ca());
    let _operator = start(&plane, &local, destination, &[]).await;

    for file in ["v1.yaml", "v2.yaml"] {
        apply(&plane, &Path::new(&samples).join(file), "*/1 * * * *", json!({"minute": "*/1"}))
            .await;
    }
    let first_image = async || {
        let jobs = kubectl(&plane, &["get", "jobs"]).await.unwrap();
        jobs["items"][0]["spec"]["template"]["spec"]["containers"][0]["image"].clone()
    };
    eventually(first_image).within(Duration::from_secs(120)).is("busybox").await;
}
