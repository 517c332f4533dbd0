//! Gets the programs from the official releases of Kubernetes and etcd.

use std::env::consts::{ARCH, OS};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use ring::digest::{SHA256, digest};

use super::Program;
use super::install::{announce, run};
use crate::error::{Doing, Error, Result};

const ETCD_VERSION: &str = "v3.6.4";

/// The URLs under which each project keeps a folder a release.
pub(super) struct Releases<'a> {
    kubernetes: &'a str,
    etcd: &'a str,
}

impl Releases<'_> {
    pub(super) const OFFICIAL: Releases<'static> = Releases {
        kubernetes: "https://dl.k8s.io/release",
        etcd: "https://github.com/etcd-io/etcd/releases/download",
    };

    pub(super) fn fetch(&self, version: &str, scratch: &Path, programs: &Path) -> Result<()> {
        let arch = architecture()?;
        for program in [Program::ApiServer, Program::ControllerManager, Program::Kubectl] {
            let url = format!("{}/v{version}/bin/linux/{arch}/{}", self.kubernetes, program.name());
            let (file, sum) = (programs.join(program.name()), scratch.join("checksum"));
            download(&format!("{url}.sha256"), &sum)?;
            download_verified(&url, &file, &fs::read_to_string(&sum).doing("read a checksum")?)?;
            fs::set_permissions(&file, Permissions::from_mode(0o755))
                .doing("make it executable")?;
        }

        let (release, name) = (format!("{}/{ETCD_VERSION}", self.etcd), etcd_folder(arch));
        let (archive, sums) = (format!("{name}.tar.gz"), scratch.join("SHA256SUMS"));
        download(&format!("{release}/SHA256SUMS"), &sums)?;
        let sums = fs::read_to_string(&sums).doing("read etcd's checksums")?;
        let sum = sums.lines().find(|line| line.ends_with(&archive)).unwrap_or_default();
        download_verified(&format!("{release}/{archive}"), &scratch.join(&archive), sum)?;
        run(Command::new("tar").current_dir(scratch).args([
            "xzf",
            &archive,
            &format!("{name}/etcd"),
        ]))?;
        fs::rename(scratch.join(name).join("etcd"), programs.join("etcd")).doing("unpack etcd")
    }
}

fn etcd_folder(arch: &str) -> String {
    format!("etcd-{ETCD_VERSION}-linux-{arch}")
}

/// This machine's architecture, as Go names it.
fn architecture() -> Result<&'static str> {
    match (OS, ARCH) {
        ("linux", "x86_64") => Ok("amd64"),
        ("linux", "aarch64") => Ok("arm64"),
        _ => Err(Error::new(format!("Kubernetes publishes no API server for {OS} on {ARCH}"))),
    }
}

/// curl knows this machine's proxies and certificates, and draws the progress bar.
fn download(url: &str, file: &Path) -> Result<()> {
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--location", "--progress-bar", "--retry", "2"]);
    curl.args(["--connect-timeout", "30", "--speed-time", "60", "--speed-limit", "1"]);
    run(curl.arg("--output").arg(file).arg(url)).doing(format_args!("download {url}"))
}

/// `published` begins with the expected SHA-256 in hex.
fn download_verified(url: &str, file: &Path, published: &str) -> Result<()> {
    announce(&format!("downloading {url}"));
    download(url, file)?;
    let actual = sha256(&fs::read(file).doing(format_args!("read {}", file.display()))?);
    let expected = published.split_whitespace().next().unwrap_or("none");
    if actual != expected {
        return Err(Error::new(format!(
            "{url} has checksum {actual}, but {expected} is published"
        )));
    }
    Ok(())
}

fn sha256(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::collections::HashMap;
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::path::PathBuf;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;

    use super::*;
    use crate::binaries::install;

    /// The files of both releases by path, with a script that prints its name for each program.
    fn release_files() -> HashMap<String, Vec<u8>> {
        let script = |name: &str| format!("#!/bin/sh\necho {name}\n").into_bytes();
        let (arch, mut files) = (architecture().unwrap(), HashMap::new());
        for name in ["kube-apiserver", "kube-controller-manager", "kubectl"] {
            let path = format!("/v1.2.3/bin/linux/{arch}/{name}");
            files.insert(format!("{path}.sha256"), sha256(&script(name)).into());
            files.insert(path, script(name));
        }
        let (staging, name) = (tempfile::tempdir().unwrap(), etcd_folder(arch));
        let etcd = staging.path().join(&name).join("etcd");
        fs::create_dir(etcd.parent().unwrap()).unwrap();
        fs::write(&etcd, script("etcd")).unwrap();
        fs::set_permissions(&etcd, Permissions::from_mode(0o755)).unwrap();
        let tar = Command::new("tar").current_dir(&staging).args(["czf", "-", &name]).output();
        let archive = tar.unwrap().stdout;
        let sums = format!("00  etcd-other.zip\n{}  {name}.tar.gz\n", sha256(&archive));
        files.insert(format!("/{ETCD_VERSION}/SHA256SUMS"), sums.into());
        files.insert(format!("/{ETCD_VERSION}/{name}.tar.gz"), archive);
        files
    }

    fn serve(files: HashMap<String, Vec<u8>>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let file = files.get(head[0].split(' ').nth(1).unwrap());
                write!(stream, "HTTP/1.0 {} \r\n\r\n", file.map_or(404, |_| 200)).unwrap();
                stream.write_all(file.map_or(&[], Vec::as_slice)).unwrap();
            }
        });
        url
    }

    fn install(url: &str, target: &Path, fetches: &AtomicUsize) -> Result<PathBuf> {
        install::once(target, |scratch, programs| {
            fetches.fetch_add(1, Ordering::Relaxed);
            Releases { kubernetes: url, etcd: url }.fetch("1.2.3", scratch, programs)
        })
    }

    #[test]
    fn parallel_tests_install_once_past_an_interrupted_attempt() {
        let (url, cache) = (serve(release_files()), tempfile::tempdir().unwrap());
        let (target, fetches) = (cache.path().join("1.2.3"), AtomicUsize::new(0));
        fs::create_dir_all(cache.path().join("1.2.3.partial/programs/kubectl")).unwrap();
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| install(&url, &target, &fetches).unwrap());
            }
        });
        assert_eq!(fetches.into_inner(), 1);
        for name in Program::ALL.map(Program::name) {
            let output = Command::new(target.join(name)).output().unwrap();
            assert_eq!(output.stdout, format!("{name}\n").as_bytes());
        }
    }

    #[test]
    fn a_corrupt_or_missing_file_installs_nothing() {
        for (ending, corrupt, complaint) in [
            ("/kubectl", true, "kubectl has checksum"),
            (".tar.gz", true, ".tar.gz has checksum"),
            ("SHA256SUMS", false, "SHA256SUMS: curl failed"),
        ] {
            let mut files = release_files();
            files.retain(|path, content| {
                let chosen = path.ends_with(ending);
                content.extend(chosen.then_some(b'!'));
                corrupt || !chosen
            });
            let cache = tempfile::tempdir().unwrap();
            let target = cache.path().join("1.2.3");
            let error = install(&serve(files), &target, &AtomicUsize::new(0)).unwrap_err();
            assert!(error.to_string().contains(complaint), "{error}");
            assert!(!target.exists());
        }
    }
}
