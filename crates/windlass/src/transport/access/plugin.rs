//! Exec plugins: programs that print credentials.

use std::io::{self, IsTerminal};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use k8s_openapi::jiff::Timestamp;
use kube::config::ExecAuthCluster;
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::tls::Identity;
use crate::Result;
use crate::transport::config::{Exec, first_document, given};
use crate::transport::misconfigured;

const TIME_LIMIT: Duration = Duration::from_secs(45);
/// Long enough for a person to log in.
const INTERACTIVE_TIME_LIMIT: Duration = Duration::from_secs(300);
const OUTPUT_LIMIT: u64 = 1 << 20;

#[derive(Clone)]
pub(super) struct Issued {
    pub token: Option<String>,
    pub identity: Option<Identity>,
    pub expires: Option<SystemTime>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

/// Blocks. Errors name the command alone: its arguments, environment and output may be secret.
pub(super) fn run(exec: &Exec, cluster: Option<&ExecAuthCluster>) -> Result<Issued> {
    let program = given(&exec.command).ok_or_else(|| misconfigured("exec has no command"))?;
    output(program, exec, cluster)
        .and_then(|output| parse(&output))
        .map_err(|error| error.context(format_args!("exec plugin {program}")))
}

fn output(program: &str, exec: &Exec, cluster: Option<&ExecAuthCluster>) -> Result<Vec<u8>> {
    let api_version =
        given(&exec.api_version).ok_or_else(|| misconfigured("apiVersion is not set"))?;
    let interactive = match (given(&exec.interactive_mode), io::stdin().is_terminal()) {
        (Some("Never"), _) => false,
        (Some("Always"), false) => {
            return Err(misconfigured("interactiveMode is Always, but there is no terminal"));
        }
        (_, terminal) => terminal,
    };
    let mut request = json!({"apiVersion": api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if exec.provide_cluster_info == Some(true) {
        request["spec"]["cluster"] = json!(cluster);
    }

    let variables = exec.env.iter().flatten().filter_map(|variable| {
        Some((given(&variable.name)?, given(&variable.value).unwrap_or_default()))
    });
    let mut command = Command::new(program);
    command
        .args(exec.args.iter().flatten().map(|argument| given(argument).unwrap_or_default()))
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped());

    let limit = if interactive { INTERACTIVE_TIME_LIMIT } else { TIME_LIMIT };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.and_then(|runtime| runtime.block_on(collect(command, limit))).map_err(|error| {
        match given(&exec.install_hint).filter(|_| error.kind() == io::ErrorKind::NotFound) {
            Some(hint) => misconfigured(format!("not found: {hint}")),
            None => misconfigured("failed").with_source(error),
        }
    })
}

async fn collect(mut command: Command, limit: Duration) -> io::Result<Vec<u8>> {
    let mut child = command.spawn()?;
    let finished = tokio::time::timeout(limit, async {
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(OUTPUT_LIMIT + 1).read_to_end(&mut output).await?;
        }
        if output.len() as u64 > OUTPUT_LIMIT {
            return Err(io::Error::other("it printed over 1 MiB"));
        }
        let status = child.wait().await?;
        if status.success() { Ok(output) } else { Err(io::Error::other(status.to_string())) }
    });
    let output = finished
        .await
        .unwrap_or_else(|_| Err(io::Error::other(format!("no answer within {limit:?}"))));
    let _ = child.kill().await;
    output
}

fn parse(output: &[u8]) -> Result<Issued> {
    let credential = first_document::<ExecCredential>(output)
        .map_err(|error| error.context("its output is not an ExecCredential"))?;
    let status = credential.and_then(|credential| credential.status).unwrap_or_default();
    let identity = match (given(&status.client_certificate_data), given(&status.client_key_data)) {
        (Some(certificate), Some(key)) => {
            Some(Identity { certificate: certificate.into(), key: key.into() })
        }
        (None, None) => None,
        _ => return Err(misconfigured("it printed only one of client certificate and key")),
    };
    let token = given(&status.token).map(str::to_owned);
    if token.is_none() && identity.is_none() {
        return Err(misconfigured("it printed neither a token nor a client certificate"));
    }
    let expires = given(&status.expiration_timestamp).map(str::parse::<Timestamp>).transpose();
    let expires = expires.map_err(|_| misconfigured("its expirationTimestamp is not RFC 3339"))?;
    Ok(Issued { token, identity, expires: expires.map(SystemTime::from) })
}
