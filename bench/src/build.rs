//! Builds etcd and the contestants into Cargo's target folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use anyhow::{Context, Result, ensure};

use crate::contestant::Contestant;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Where the programs are, once built.
pub(crate) struct Programs {
    target: PathBuf,
    debug: bool,
}

impl Programs {
    pub(crate) fn new(debug: bool) -> Self {
        let chosen = env::var_os("CARGO_TARGET_DIR").and_then(|dir| std::path::absolute(dir).ok());
        Self { target: chosen.unwrap_or_else(|| Path::new(ROOT).join("target")), debug }
    }

    pub(crate) fn etcd(&self) -> PathBuf {
        self.target.join("tools/etcd")
    }

    pub(crate) fn driver(&self) -> PathBuf {
        self.rust_binary("bench")
    }

    pub(crate) fn widget(&self) -> PathBuf {
        self.rust_binary("widget")
    }

    pub(crate) fn contestant(&self, contestant: Contestant) -> PathBuf {
        match contestant {
            Contestant::Windlass => self.rust_binary("bench-windlass"),
            Contestant::Go => self.target.join("tools/go/bench"),
            Contestant::KubeRs => self.rust_binary("bench-kube-rs"),
        }
    }

    /// The binary that has `program`.
    pub(crate) fn binary(&self, contestant: Contestant, program: &str) -> PathBuf {
        match (contestant, program) {
            (Contestant::Windlass, "watch") => self.rust_binary("bench-windlass-watch"),
            (Contestant::Windlass, "fake") => self.rust_binary("bench-windlass-fake"),
            (Contestant::Go, "fake") => self.contestant(contestant).with_file_name("fake"),
            _ => self.contestant(contestant),
        }
    }

    /// Takes the standard error of the contestant's latest process.
    pub(crate) fn log(&self, contestant: Contestant) -> PathBuf {
        self.contestant(contestant).with_extension("log")
    }

    pub(crate) fn build(&self, contestants: &[Contestant]) -> Result<()> {
        let has_go = Command::new("go").arg("version").output().is_ok();
        ensure!(has_go, "the benchmark builds etcd and a peer with Go, but `go` is not on PATH");

        let script = Path::new(ROOT).join("tools/etcd/build.sh");
        self.run("etcd", Command::new(script).stdout(Stdio::null()))?;
        // With `--workspace` the dependencies get the features, and so the builds, of other commands.
        let binaries = ["--workspace", "--bin=bench*", "--bin=widget"];
        self.run("Windlass", self.cargo(".").args(binaries))?;
        if contestants.contains(&Contestant::Go) {
            let mut go = Command::new("go");
            go.current_dir(Path::new(ROOT).join("bench/peers/go")).stdout(io::stderr());
            go.args(["build", "-o"]).arg(self.target.join("tools/go/"));
            go.args(["./cmd/bench", "./cmd/fake"]);
            self.run("the Go peer", &mut go)?;
        }
        if contestants.contains(&Contestant::KubeRs) {
            self.run("the kube-rs peer", &mut self.cargo("bench/peers/kube-rs"))?;
        }
        Ok(())
    }

    fn rust_binary(&self, name: &str) -> PathBuf {
        self.target.join(if self.debug { "debug" } else { "release" }).join(name)
    }

    fn cargo(&self, folder: &str) -> Command {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        cargo.current_dir(Path::new(ROOT).join(folder)).stdout(io::stderr());
        cargo.arg("build").args((!self.debug).then_some("--release"));
        // `cargo run` sets these and ring's build script watches them, so each run would rebuild.
        for (name, _) in env::vars_os() {
            let starts_with = |prefix| name.to_string_lossy().starts_with(prefix);
            if starts_with("CARGO_PKG_") || starts_with("CARGO_MANIFEST_") {
                cargo.env_remove(name);
            }
        }
        cargo
    }

    fn run(&self, what: &str, command: &mut Command) -> Result<()> {
        eprintln!("building {what}");
        let status = command.env("CARGO_TARGET_DIR", &self.target).status();
        let status = status.with_context(|| format!("run {:?}", command.get_program()))?;
        ensure!(status.success(), "building {what} failed ({status})");
        Ok(())
    }
}
