//! Running the specimen and the tools that read its manifests.

use std::process::{Output, Stdio};

use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

pub(crate) const SPECIMEN: &str = env!("CARGO_BIN_EXE_specimen");

/// Runs the specimen with no cluster in reach, and gives what it printed or its complaint.
pub(crate) fn specimen<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Result<String, String> {
    outcome(std::process::Command::new(SPECIMEN).args(arguments).env_clear().output().unwrap())
}

pub(crate) fn manifests(command_line: &str) -> Vec<Value> {
    objects(&specimen(command_line.split(' ')).unwrap())
}

pub(crate) fn objects(yaml: &str) -> Vec<Value> {
    serde_saphyr::read::<_, Value>(&mut yaml.as_bytes()).map(Result::unwrap).collect()
}

pub(crate) fn find<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("no {kind}"))
}

pub(crate) async fn run(
    mut command: Command,
    arguments: &str,
    input: &str,
) -> Result<String, String> {
    command.args(arguments.split(' '));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    outcome(child.wait_with_output().await.unwrap())
}

fn outcome(Output { status, stdout, stderr }: Output) -> Result<String, String> {
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if status.success() { Ok(text(stdout)) } else { Err(text(stderr)) }
}
