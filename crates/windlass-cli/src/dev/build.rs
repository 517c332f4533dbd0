//! Has Cargo build the operator.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tokio::process::Command;

/// Builds the package at `root`, with Cargo's progress and errors on standard error.
pub(super) async fn binary(root: &Path, name: Option<&str>) -> Result<PathBuf> {
    let mut cargo = Command::new("cargo");
    // `--examples` turns on the features of dev-dependencies, so `cargo test` shares this build.
    cargo.args(["build", "--examples", "--message-format=json-render-diagnostics"]);
    cargo.arg(name.map_or("--bins".to_owned(), |name| format!("--bin={name}")));
    cargo.current_dir(root).stdout(Stdio::piped()).kill_on_drop(true);
    let output = cargo.spawn().context("run cargo")?.wait_with_output().await?;
    ensure!(output.status.success(), "the build failed");

    let lines = output.stdout.split(|byte| *byte == b'\n');
    let messages = lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let binaries = messages.filter(|message| message["target"]["kind"][0] == "bin");
    let paths = binaries.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    match &paths.collect::<Vec<_>>()[..] {
        [path] => Ok(path.clone()),
        [] => bail!("the package has no binary"),
        _ => bail!("the package has several binaries: start again with --bin"),
    }
}
