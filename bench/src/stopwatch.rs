//! CPU time to the nanosecond, for work that is over within a few ticks.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::sleep;

/// A process has finished once it uses less than a hundredth of a core for this long.
const QUIET: Duration = Duration::from_millis(25);

/// Counts the CPU time of a process from now on.
///
/// Linux keeps this time for each living thread only, so it suits steps of a few seconds at most:
/// tokio ends a spare thread after ten.
pub(crate) struct Stopwatch {
    pid: u32,
    start: HashMap<PathBuf, u64>,
}

impl Stopwatch {
    pub(crate) fn start(pid: u32) -> Result<Self> {
        Ok(Self { pid, start: thread_nanos(pid)? })
    }

    /// Also counts what the process has used before now.
    pub(crate) fn since_launch(self) -> Self {
        Self { start: HashMap::new(), ..self }
    }

    pub(crate) fn seconds(&self) -> Result<f64> {
        let used = |(thread, now): (_, u64)| now - self.start.get(&thread).unwrap_or(&0);
        Ok(thread_nanos(self.pid)?.into_iter().map(used).sum::<u64>() as f64 / 1e9)
    }

    /// The seconds once the process is idle, so that the events of its own writes are counted.
    pub(crate) async fn settled_seconds(&self) -> Result<f64> {
        loop {
            let before = self.seconds()?;
            sleep(QUIET).await;
            let after = self.seconds()?;
            if after - before < QUIET.as_secs_f64() / 100.0 {
                return Ok(after);
            }
        }
    }
}

fn thread_nanos(pid: u32) -> Result<HashMap<PathBuf, u64>> {
    let mut nanos = HashMap::new();
    for thread in fs::read_dir(format!("/proc/{pid}/task")).context("the contestant has exited")? {
        let thread = thread?.path();
        // A thread may end between the listing and the read.
        if let Ok(stat) = fs::read_to_string(thread.join("schedstat")) {
            nanos.insert(thread, stat.split(' ').next().unwrap_or_default().parse()?);
        }
    }
    anyhow::ensure!(!nanos.is_empty(), "this kernel has no /proc/PID/schedstat");
    Ok(nanos)
}
