//! An operator as a child process.

use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use windlass_test::eventually;

/// Killed when dropped. What it logged is shown if the test fails.
pub struct Process {
    child: Child,
    lines: Arc<Mutex<Vec<String>>>,
    reader: JoinHandle<()>,
}

impl Process {
    /// Starts `command`, and collects what it logs.
    pub fn spawn(command: &mut Command) -> Self {
        let spawned = command.stderr(Stdio::piped()).kill_on_drop(true).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let mut stderr = BufReader::new(child.stderr.take().unwrap()).lines();
        let (lines, pid) = (Arc::<Mutex<Vec<String>>>::default(), child.id().unwrap());
        let kept = lines.clone();
        let reader = tokio::spawn(async move {
            while let Ok(Some(line)) = stderr.next_line().await {
                println!("[{pid}] {line}");
                kept.lock().unwrap().push(line);
            }
        });
        Self { child, lines, reader }
    }

    /// Sends a signal, unless it has exited.
    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = self.child.id() {
            kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
        }
    }

    /// Does not wait.
    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// None if a signal ended it.
    pub async fn exit_code(&mut self) -> Option<i32> {
        let exit = tokio::time::timeout(Duration::from_secs(20), self.child.wait());
        let status = exit.await.expect("the process should have exited").unwrap();
        if !self.reader.is_finished() {
            (&mut self.reader).await.unwrap();
        }
        status.code()
    }

    /// All that it has logged so far.
    pub fn log(&self) -> String {
        self.lines.lock().unwrap().join("\n")
    }

    /// Waits for a line that holds `text`, and returns it.
    pub async fn logs(&self, text: &str) -> String {
        let log = eventually(async || self.log()).satisfies(|log| log.contains(text)).await;
        log.lines().find(|line| line.contains(text)).unwrap().to_owned()
    }

    /// Where it says that it serves `what`.
    pub async fn address_of(&self, what: &str) -> SocketAddr {
        let line: Value =
            serde_json::from_str(&self.logs(&format!("serving {what}")).await).unwrap();
        line["address"].as_str().unwrap().parse().unwrap()
    }
}
