//! Processes and a folder that cannot outlive the test process, however it ends.
//!
//! Destructors do not run after Ctrl-C or SIGKILL, nor for statics, but the kernel always closes a
//! dead process's pipes. So each server runs under a few lines of `sh` that kill it when their pipe
//! closes, and the folder has a janitor that removes it when its own pipe does. Every supervisor
//! holds the janitor's pipe as well, so the folder goes only after the last server has.

use std::fs::{self, File};
use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use crate::error::{Doing, Result};

/// Runs its arguments, passes on each signal named on standard input, and kills at end of input.
const SUPERVISOR: &str = r#"
exec 3<&0
"$@" </dev/null >&2 3<&- &
server=$!
{ while read -r signal; do kill -s "$signal" $server; done; kill -s KILL $server; } <&3 &
relay=$!
wait $server
status=$?
kill $relay 2>/dev/null
exit $status
"#;

const JANITOR: &str = r#"read -r _; rm -rf -- "$1""#;

/// Holds its standard output open until a process has ended, then removes a file.
const KEEPER: &str = r#"while kill -0 "$1"; do sleep 1; done; rm -f -- "$2""#;

const LOG_TAIL_LINES: usize = 20;

/// A shell in a process group of its own, where the Ctrl-C that ends the test cannot end it too.
fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "windlass-test"]).process_group(0);
    command.stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// A temporary folder that only its owner can read. Drop its processes first.
pub(super) struct Folder {
    path: PathBuf,
    lifeline: PipeWriter,
    _janitor: Reaped,
}

impl Folder {
    pub(super) fn create() -> Result<Self> {
        let create = || {
            let mut builder = tempfile::Builder::new();
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            let folder = builder.prefix("windlass-").permissions(private).tempdir()?;
            let (end, lifeline) = io::pipe()?;
            let janitor = shell(JANITOR).arg(folder.path()).stdin(end).spawn()?;
            io::Result::Ok(Self { path: folder.keep(), lifeline, _janitor: Reaped(janitor) })
        };
        create().doing("create a temporary folder")
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Starts `program` in this folder, with its output in `<name>.log`.
    pub(super) fn spawn(&self, name: &str, program: &Path, flags: &[String]) -> Result<Process> {
        let log = self.path.join(format!("{name}.log"));
        let spawn = || {
            let (end, signals) = io::pipe()?;
            let mut command = shell(SUPERVISOR);
            command.arg(program).args(flags).current_dir(&self.path).stdin(end);
            command.stdout(self.lifeline.try_clone()?).stderr(File::create(&log)?);
            io::Result::Ok((signals, Reaped(command.spawn()?)))
        };
        let (signals, supervisor) = spawn().doing(format_args!("run {}", program.display()))?;
        Ok(Process { signals, supervisor, log })
    }
}

/// A supervised server. Dropping it kills the server and waits until it is gone.
pub(super) struct Process {
    // Declared first: the supervisor only ends once this has closed.
    signals: PipeWriter,
    supervisor: Reaped,
    log: PathBuf,
}

impl Process {
    /// Sends a signal, by its name without `SIG`. A server that has exited needs none.
    pub(super) fn signal(&mut self, name: &str) {
        let _ = writeln!(self.signals, "{name}");
    }

    /// Lets the server outlive this process, if it is not dropped, for as long as `owner` lives.
    /// `record` is removed just before it goes.
    pub(super) fn keep_for(&self, owner: u32, record: &Path) -> io::Result<()> {
        let mut keeper = shell(KEEPER);
        keeper.arg(owner.to_string()).arg(record).stdin(Stdio::null());
        keeper.stdout(self.signals.try_clone()?).spawn().map(drop)
    }

    pub(super) fn exit_status(&mut self) -> Option<ExitStatus> {
        self.supervisor.0.try_wait().ok().flatten()
    }

    pub(super) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub(super) fn log_tail(&self) -> String {
        let text = self.log();
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n")
    }
}

/// A child that is waited for on drop.
struct Reaped(Child);

impl Drop for Reaped {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
