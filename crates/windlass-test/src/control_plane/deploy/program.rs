//! An operator's process.

use std::fs::{self, File};
use std::io::Read;
use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use super::POLL;
use crate::User;
use crate::control_plane::Patience;
use crate::control_plane::process::{Folder, Process};
use crate::error::{Doing, Error, Result};

const NAME: &str = "operator";
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Program {
    process: Process,
    log: Arc<File>,
    _echo: AbortOnDropHandle<()>,
    _folder: Folder,
}

impl Program {
    /// Runs `binary` as `account`, with `namespace` for its own, as in a Pod.
    pub(super) fn start(
        binary: &Path,
        arguments: Vec<String>,
        account: &User,
        namespace: &str,
    ) -> Result<Self> {
        let (folder, what) = (Folder::create()?, "write the operator's kubeconfig");
        let text = fs::read_to_string(account.kubeconfig()).doing(what)?;
        let mut kubeconfig: Value = serde_saphyr::from_str(&text).doing(what)?;
        kubeconfig["contexts"][0]["context"]["namespace"] = namespace.into();
        fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string()).doing(what)?;

        let mut flags = vec!["--log-format=text".to_owned()];
        flags.extend(arguments);
        flags.push("--kubeconfig=kubeconfig".to_owned());
        let process = folder.spawn(NAME, binary, &flags)?;
        let log = File::open(folder.path().join(format!("{NAME}.log")));
        let log = Arc::new(log.doing("open the operator's log")?);
        let followed = log.clone();
        let follow = tokio::spawn(async move {
            loop {
                echo(&followed);
                tokio::time::sleep(POLL).await;
            }
        });
        Ok(Self { process, log, _echo: AbortOnDropHandle::new(follow), _folder: folder })
    }

    pub(super) fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.exit_status()
    }

    pub(super) async fn terminate(&mut self) -> Result<ExitStatus> {
        self.process.signal("TERM");
        let patience = Patience::new("the operator to stop");
        loop {
            match self.exit_status() {
                Some(status) => return Ok(status),
                None => patience.pause().await?,
            }
        }
    }

    pub(super) fn log(&self) -> String {
        self.process.log()
    }

    pub(super) fn ended(&self, status: ExitStatus) -> Error {
        let tail = self.process.log_tail();
        Error::new(format!("the operator ended ({status}). Its log ends:\n{tail}"))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        echo(&self.log);
    }
}

/// Prints what is new in the log, by the macro that a test's harness captures.
fn echo(mut log: &File) {
    let mut news = Vec::new();
    if log.read_to_end(&mut news).is_ok() {
        eprint!("{}", String::from_utf8_lossy(&news));
    }
}

/// Asks as a kubelet would. The error is the reason why it is not ready.
pub(super) async fn readiness(probes: SocketAddr) -> Result<(), String> {
    let ask = async {
        let (mut stream, mut reply) = (TcpStream::connect(probes).await?, String::new());
        stream.write_all(b"GET /readyz?verbose HTTP/1.0\r\n\r\n").await?;
        stream.read_to_string(&mut reply).await.map(|_| reply)
    };
    let reply =
        tokio::time::timeout(PROBE_TIMEOUT, ask).await.map_err(|error| error.to_string())?;
    let reply = reply.map_err(|error| error.to_string())?;
    let (head, body) = reply.split_once("\r\n\r\n").unwrap_or_default();
    if head.split(' ').nth(1) == Some("200") { Ok(()) } else { Err(body.to_owned()) }
}
