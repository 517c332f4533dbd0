//! Sharded replicas of one operator, as seen through their status pages.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::contestant::status_mib;

const POLL: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(600);

/// Dropping it kills the replicas.
pub(crate) struct Fleet {
    program: PathBuf,
    arguments: Vec<String>,
    replicas: Vec<Replica>,
}

struct Replica {
    child: Child,
    page: kube::Client,
}

/// What is needed of a status page.
#[derive(Debug, Deserialize)]
pub(crate) struct Status {
    pub(crate) shard: Shard,
    pub(crate) caches: Vec<Cache>,
    pub(crate) controllers: [Controller; 1],
}

#[derive(Debug, Deserialize)]
pub(crate) struct Shard {
    pub(crate) share: f64,
    pub(crate) other_replicas: usize,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Cache {
    pub(crate) objects: usize,
    pub(crate) bytes: usize,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Controller {
    pub(crate) reconciles: usize,
    queue: Queue,
}

#[derive(Debug, Deserialize)]
struct Queue {
    ready: usize,
    running: usize,
}

impl Fleet {
    /// Replicas that watch `namespace`, and keep their Leases there under a name of their own.
    pub(crate) fn new(
        program: PathBuf,
        arguments: &[&str],
        kubeconfig: &Path,
        namespace: &str,
    ) -> Self {
        let mut arguments: Vec<_> = arguments.iter().map(ToString::to_string).collect();
        arguments.extend([
            "--sharded".to_owned(),
            "--status-bind-address=127.0.0.1:0".to_owned(),
            format!("--kubeconfig={}", kubeconfig.display()),
            format!("--watch-namespaces={namespace}"),
            format!("--leader-election-namespace={namespace}"),
            format!("--leader-election-id=fleet-{}", fastrand::u32(..)),
        ]);
        Self { program, arguments, replicas: Vec::new() }
    }

    pub(crate) async fn add(&mut self) -> Result<()> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).env_clear().stderr(Stdio::piped()).kill_on_drop(true);
        let mut child =
            command.spawn().with_context(|| format!("start {}", self.program.display()))?;
        let mut log = BufReader::new(child.stderr.take().context("no pipe")?).lines();
        let address = loop {
            let line = log.next_line().await?.context("a replica exited at once")?;
            let entry: serde_json::Value = serde_json::from_str(&line).context(line)?;
            if let Some(address) = entry["address"].as_str() {
                break format!("http://{address}");
            }
        };
        tokio::spawn(async move {
            while let Ok(Some(line)) = log.next_line().await {
                if !line.contains(r#""level":"info""#) {
                    eprintln!("  {line}");
                }
            }
        });
        let page = kube::Config::new(address.parse()?).try_into()?;
        self.replicas.push(Replica { child, page });
        Ok(())
    }

    /// Sends `signal` to the newest replica, and waits for its end.
    pub(crate) async fn end_newest(&mut self, signal: Signal) -> Result<()> {
        kill_process(Pid::from_raw(self.newest()? as i32).context("no process id")?, signal)?;
        self.replicas.pop().context("no replica")?.child.wait().await?;
        Ok(())
    }

    /// The most memory that the newest replica ever had resident.
    pub(crate) fn peak_mib_of_newest(&self) -> Result<f64> {
        status_mib(self.newest()?, "VmHWM:")
    }

    /// Gives the status pages, oldest replica first, once `reached` holds for them.
    pub(crate) async fn until(&self, reached: impl Fn(&[Status]) -> bool) -> Result<Vec<Status>> {
        let start = Instant::now();
        loop {
            let pages = try_join_all(self.replicas.iter().map(async |replica| {
                let request = http::Request::get("/status.json").body(Vec::new())?;
                anyhow::Ok(replica.page.request::<Status>(request).await?)
            }));
            let pages = pages.await.context("read a replica's status page")?;
            if reached(&pages) {
                return Ok(pages);
            }
            ensure!(start.elapsed() < PATIENCE, "the replicas are stuck at {pages:?}");
            tokio::time::sleep(POLL).await;
        }
    }

    /// Waits until every key is worked on, and each replica has about as many.
    pub(crate) async fn divided(&self) -> Result<()> {
        self.until(is_divided).await.map(drop)
    }

    /// Waits until the keys are divided and every queue is empty.
    pub(crate) async fn idle(&self) -> Result<Vec<Status>> {
        self.divided().await?;
        // A replica fills its queue just after it takes its keys.
        tokio::time::sleep(10 * POLL).await;
        let is_idle = |Status { controllers: [Controller { queue, .. }], .. }: &Status| {
            queue.ready + queue.running == 0
        };
        self.until(|pages| is_divided(pages) && pages.iter().all(is_idle)).await
    }

    fn newest(&self) -> Result<u32> {
        self.replicas.last().and_then(|replica| replica.child.id()).context("no replica")
    }
}

fn is_divided(pages: &[Status]) -> bool {
    let shares = || pages.iter().map(|page| page.shard.share);
    shares().sum::<f64>() == 1.0 && shares().all(|share| share > 0.85 / pages.len() as f64)
}
