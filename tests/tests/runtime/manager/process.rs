//! The command lines of the replicas.

use std::ffi::OsStr;
use std::path::Path;

use tokio::process::Command;
pub(crate) use windlass_behaviour::Process;
use windlass_behaviour::Stage;

pub(crate) const REPLICA: &str = env!("CARGO_BIN_EXE_replica");

/// The command line that the Rust and the Go replica share.
pub(crate) fn replica(
    program: impl AsRef<OsStr>,
    stage: &Stage,
    name: &str,
    kubeconfig: &Path,
) -> Command {
    let mut command = Command::new(program);
    command.args(["--name", name, "--namespace", &stage.namespace, "--kubeconfig"]).arg(kubeconfig);
    command.env_remove("RUST_LOG");
    command
}

pub(crate) fn electing_replica(stage: &Stage, name: &str, kubeconfig: &Path) -> Command {
    let mut command = replica(REPLICA, stage, name, kubeconfig);
    command.arg("--leader-elect").arg(format!("--leader-election-namespace={}", stage.namespace));
    command
}
