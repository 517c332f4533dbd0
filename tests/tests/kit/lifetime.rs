//! Servers start in spite of the machine, and go away with their files however a test process ends.
//!
//! Each test runs itself again as a child, which plays the user's test.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use tokio::process::Command;
use tokio::signal::unix;
use windlass_test::{ControlPlane, eventually};

const CHILD: &str = "KIT_CHILD";

fn as_child<'a>(command: &'a mut Command, test: &str, temp: &Path) -> &'a mut Command {
    command.args(["--exact", &format!("lifetime::{test}")]).env(CHILD, "1").env("TMPDIR", temp);
    command.env_remove("NEXTEST_RUN_ID").stdout(Stdio::null()).kill_on_drop(true)
}

async fn signal(name: &str, target: &str) -> bool {
    let mut kill = Command::new("sh");
    kill.args(["-c", r#"kill -s "$0" -- "$1""#, name, target]).stderr(Stdio::null());
    kill.status().await.unwrap().success()
}

fn script(folder: &Path, name: &str, commands: &str) -> PathBuf {
    let path = folder.join(name);
    fs::write(&path, format!("#!/bin/sh\n{commands}\n")).unwrap();
    fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    path
}

fn entries(folder: &Path) -> Vec<String> {
    let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| name.display().to_string()).collect()
}

#[tokio::test]
async fn ctrl_c_and_sigkill_leave_nothing() {
    if env::var_os(CHILD).is_some() {
        // A test run in a shell's background inherits an ignored SIGINT. This restores its effect.
        let mut interrupt = unix::signal(unix::SignalKind::interrupt()).unwrap();
        tokio::select! {
            _ = ControlPlane::shared() => return,
            _ = interrupt.recv() => std::process::exit(130),
        }
    }
    for name in ["INT", "KILL"] {
        // An etcd that never gets ready keeps the child waiting, and costs no CPU.
        let (temp, own) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let etcd = script(own.path(), "etcd", r#"echo $$ >"$0.pid"; exec sleep 600"#);
        let mut command = Command::new(env::current_exe().unwrap());
        as_child(&mut command, "ctrl_c_and_sigkill_leave_nothing", temp.path());
        let child = command.env("TEST_ASSET_ETCD", &etcd).process_group(0).spawn().unwrap();
        let read_pid = async || fs::read_to_string(own.path().join("etcd.pid")).unwrap_or_default();
        let pid = eventually(read_pid).satisfies(|pid| pid.ends_with('\n')).await;
        assert_eq!(entries(temp.path()).len(), 1);

        // To the whole group, as a terminal or a test runner sends it.
        assert!(signal(name, &format!("-{}", child.id().unwrap())).await);
        eventually(async || entries(temp.path())).satisfies(Vec::is_empty).await;
        assert!(!signal("0", pid.trim()).await);
    }
}

#[tokio::test]
async fn processes_of_one_nextest_run_share_a_plane_that_ends_with_the_run() {
    if env::var_os(CHILD).is_some() {
        let plane = ControlPlane::shared().await;
        let url = plane.admin().kube_config().cluster_url;
        let through_proxy = plane.proxy().await;
        through_proxy.kube_client().list_core_api_versions().await.unwrap();
        eprintln!("{url}");
        return;
    }
    let temp = tempfile::tempdir().unwrap();
    let mut runner = Command::new("sh");
    let two_tests =
        r#"export NEXTEST_RUN_ID=1; "$0" "$@" --nocapture && "$0" "$@" --nocapture; exit"#;
    runner.args(["-c", two_tests]).arg(env::current_exe().unwrap());
    let test = "processes_of_one_nextest_run_share_a_plane_that_ends_with_the_run";
    let output = as_child(&mut runner, test, temp.path()).output().await.unwrap();

    let printed = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{printed}");
    let urls: Vec<_> =
        printed.lines().filter(|line| line.starts_with("https://127.0.0.1")).collect();
    assert!(matches!(urls[..], [first, second] if first == second), "{printed}");
    eventually(async || entries(temp.path())).satisfies(Vec::is_empty).await;
}

#[tokio::test]
async fn a_port_that_was_taken_meanwhile_is_given_up_for_another() {
    if env::var_os(CHILD).is_some() {
        assert!(ControlPlane::builder().start().await.is_err());
        return;
    }
    let temp = tempfile::tempdir().unwrap();
    let commands = r#"echo "$@" >>"$0.flags"; echo "bind: address already in use"; exit 1"#;
    let server = script(temp.path(), "server", commands);
    let mut command = Command::new(env::current_exe().unwrap());
    as_child(&mut command, "a_port_that_was_taken_meanwhile_is_given_up_for_another", temp.path());
    assert!(command.env("TEST_ASSET_KUBE_APISERVER", &server).status().await.unwrap().success());

    let flags = fs::read_to_string(server.with_extension("flags")).unwrap();
    let ports: HashSet<_> = flags.split(' ').filter(|it| it.starts_with("--secure-port")).collect();
    assert_eq!(ports.len(), 2, "{flags}");
}
