//! A contestant's process, as seen from outside. `bench_common` describes the protocol.

use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bench_common::Report;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::{sleep, timeout};

use crate::build::Programs;
use crate::stopwatch::Stopwatch;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(600);

/// A process that used no CPU for this long has nothing left to do.
const QUIET: Duration = Duration::from_millis(300);

/// The unit of CPU time in `/proc`, which Linux keeps fixed whatever its own tick is.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Contestant {
    Windlass,
    Go,
    KubeRs,
}

impl Contestant {
    pub(crate) const ALL: [Self; 3] = [Self::Windlass, Self::Go, Self::KubeRs];
}

impl fmt::Display for Contestant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Windlass => "Windlass",
            Self::Go => "controller-runtime",
            Self::KubeRs => "kube-rs",
        })
    }
}

/// A running contestant. Dropping it kills the process.
pub(crate) struct Process {
    pub(crate) contestant: Contestant,
    child: Child,
    log: PathBuf,
    commands: ChildStdin,
    reports: Lines<BufReader<ChildStdout>>,
}

impl Process {
    pub(crate) fn start(
        contestant: Contestant,
        programs: &Programs,
        arguments: [&str; 2],
        kubeconfig: &Path,
    ) -> Result<Self> {
        let (binary, log) = (programs.binary(contestant, arguments[0]), programs.log(contestant));
        // A clean environment: no GOGC, RUST_LOG or proxy of the user's changes the result.
        let mut child = Command::new(&binary)
            .args(arguments)
            .env_clear()
            .env("KUBECONFIG", kubeconfig)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&log).with_context(|| format!("create {}", log.display()))?)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("start {}", binary.display()))?;
        let (commands, reports) =
            child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        Ok(Self { contestant, child, log, commands, reports: BufReader::new(reports).lines() })
    }

    pub(crate) async fn ask(&mut self, verb: &str, number: usize) -> Result<Report> {
        let exchange = async {
            self.commands.write_all(format!("{verb} {number}\n").as_bytes()).await?;
            let line = self.reports.next_line().await?.context("it exited")?;
            anyhow::Ok(serde_json::from_str(&line)?)
        };
        let answer = async { timeout(ANSWER_TIMEOUT, exchange).await? }.await;
        answer.with_context(|| {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            format!("{} did not answer `{verb} {number}`. It logged:\n{log}", self.contestant)
        })
    }

    /// Like [`ask`](Self::ask), and fails unless the report proves exactly the expected work.
    pub(crate) async fn demand(&mut self, verb: &str, number: usize, work: Work) -> Result<Report> {
        let report = self.ask(verb, number).await?;
        let done = Work { count: report.count as usize, checksum: report.checksum };
        ensure!(done == work, "{} did {done:?} for `{verb}`, not {work:?}", self.contestant);
        Ok(report)
    }

    /// Waits until the contestant has done exactly `work` since it started.
    pub(crate) async fn reach(&mut self, work: Work) -> Result<()> {
        self.demand("reach", work.count, work).await.map(drop)
    }

    /// Waits until it is idle, so that work it has put off is counted, and gives its CPU seconds.
    pub(crate) async fn settle(&self) -> Result<f64> {
        let watch = async {
            loop {
                let before = self.cpu_seconds()?;
                sleep(QUIET).await;
                if self.cpu_seconds()? == before {
                    return Ok(before);
                }
            }
        };
        let settled = timeout(ANSWER_TIMEOUT, watch).await;
        settled.with_context(|| format!("{} never became idle", self.contestant))?
    }

    /// User and system time of all its threads so far.
    pub(crate) fn cpu_seconds(&self) -> Result<f64> {
        let stat = read_proc(self.child.id().unwrap_or_default(), "stat")?;
        // utime and stime are the 12th and 13th fields after the name, which is in brackets.
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let ticks: Result<f64, _> = fields.skip(11).take(2).map(str::parse::<f64>).sum();
        Ok(ticks? / TICKS_PER_SECOND)
    }

    /// Starts to count its CPU time more finely than [`cpu_seconds`](Self::cpu_seconds) can.
    pub(crate) fn stopwatch(&self) -> Result<Stopwatch> {
        Stopwatch::start(self.child.id().unwrap_or_default())
    }

    /// The most memory that it ever had resident.
    pub(crate) fn peak_mib(&self) -> Result<f64> {
        self.status_mib("VmHWM:")
    }

    pub(crate) fn resident_mib(&self) -> Result<f64> {
        self.status_mib("VmRSS:")
    }

    fn status_mib(&self, field: &str) -> Result<f64> {
        status_mib(self.child.id().unwrap_or_default(), field).context(self.contestant)
    }
}

/// One of the sizes in a process's `/proc` status.
pub(crate) fn status_mib(pid: u32, field: &str) -> Result<f64> {
    let status = read_proc(pid, "status")?;
    let kib = status.split_whitespace().skip_while(|word| *word != field).nth(1);
    Ok(kib.context("it has exited")?.parse::<f64>()? / 1024.0)
}

fn read_proc(pid: u32, file: &str) -> Result<String> {
    let path = format!("/proc/{pid}/{file}");
    fs::read_to_string(&path).with_context(|| format!("read {path}"))
}

/// What a contestant must report.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Work {
    pub(crate) count: usize,
    pub(crate) checksum: u64,
}

impl Work {
    /// One reconcile of each stored object.
    pub(crate) fn sync(stored: &bench::Stored) -> Self {
        Self { count: stored.records().len(), checksum: stored.checksum() }
    }

    pub(crate) fn add(&mut self, fingerprint: u64) {
        self.count += 1;
        self.checksum += fingerprint;
    }
}
