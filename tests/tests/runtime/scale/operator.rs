//! An operator as a child process.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use windlass_behaviour::get;

use super::support::Seen;

/// Killed when dropped. What it logged is shown if the test fails.
pub(crate) struct Operator {
    child: Child,
    pub(crate) output: Seen,
    pub(crate) log: Seen,
}

impl Operator {
    pub(crate) fn elastic(kubeconfig: &Path, flags: &[&str]) -> Self {
        Self::start(env!("CARGO_BIN_EXE_elastic"), kubeconfig, flags)
    }

    pub(crate) fn start(program: &str, kubeconfig: &Path, flags: &[&str]) -> Self {
        let mut command = Command::new(program);
        command.args(flags).arg("--kubeconfig").arg(kubeconfig).env_remove("RUST_LOG");
        command.args(["--status-bind-address=127.0.0.1:0"]).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let pid = child.id().unwrap();
        let output = collect(child.stdout.take().unwrap(), |_| {});
        let log = collect(child.stderr.take().unwrap(), move |line| println!("[{pid}] {line}"));
        Self { child, output, log }
    }

    /// Gives a command, and waits for its answer.
    pub(crate) async fn ask(&mut self, command: &str) -> String {
        let stdin = self.child.stdin.as_mut().unwrap();
        stdin.write_all(format!("{command}\n").as_bytes()).await.unwrap();
        self.output.take_first(|line| line == "ok" || line.starts_with("error: ")).await
    }

    pub(crate) async fn order(&mut self, command: &str) {
        assert_eq!(self.ask(command).await, "ok", "{command}");
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.child.id().unwrap() as i32).unwrap(), signal).unwrap();
    }

    /// `None` if a signal ended it.
    pub(crate) async fn exit_code(&mut self) -> Option<i32> {
        let exit = tokio::time::timeout(Duration::from_secs(60), self.child.wait());
        exit.await.expect("the process should have exited").unwrap().code()
    }

    pub(crate) async fn status(&self) -> Value {
        let line = self.log.find(|line| line.contains("serving status")).await;
        let line: Value = serde_json::from_str(&line).unwrap();
        let address: SocketAddr = line["address"].as_str().unwrap().parse().unwrap();
        let (_, page) = get(address, "/status.json").await;
        serde_json::from_str(&page).unwrap()
    }
}

fn collect(
    stream: impl AsyncRead + Unpin + Send + 'static,
    show: impl Fn(&str) + Send + 'static,
) -> Seen {
    let (seen, mut lines) = (Seen::default(), BufReader::new(stream).lines());
    let kept = seen.clone();
    tokio::spawn(async move {
        while let Ok(Some(line)) = lines.next_line().await {
            show(&line);
            kept.push(line);
        }
    });
    seen
}
