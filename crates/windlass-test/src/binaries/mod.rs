//! Finds the programs of a control plane, or installs them.

mod conda;
mod install;
mod upstream;

use std::env;
use std::env::consts::{ARCH, OS};
use std::path::{self, Path, PathBuf};

use self::install::announce;
use self::upstream::Releases;
use crate::error::{Doing, Error, Result};

const DEFAULT_VERSION: &str = "1.34.3";

/// One of the programs that the kit runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Program {
    Etcd,
    ApiServer,
    ControllerManager,
    Kubectl,
}

impl Program {
    const ALL: [Self; 4] = [Self::Etcd, Self::ApiServer, Self::ControllerManager, Self::Kubectl];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
        }
    }

    fn variable(self) -> String {
        format!("TEST_ASSET_{}", self.name().to_uppercase().replace('-', "_"))
    }
}

/// What a test has said about where the programs come from.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Binaries {
    pub(crate) etcd: Option<PathBuf>,
    pub(crate) version: Option<String>,
}

impl Binaries {
    /// The absolute path of `program`. Blocks while it is installed, if it has to be.
    pub(crate) fn locate(&self, program: Program) -> Result<PathBuf> {
        if let (Program::Etcd, Some(path)) = (program, &self.etcd) {
            return existing(path, "etcd_binary");
        }
        // A version says nothing about etcd; for the rest, the environment may hold any other.
        if self.version.is_none() || program == Program::Etcd {
            if let Some(path) = variable(&program.variable()) {
                return existing(&path, &program.variable());
            }
            if let Some(path) = variable("KUBEBUILDER_ASSETS").map(|at| at.join(program.name())) {
                // Folders made by setup-envtest have no controller manager.
                if program != Program::ControllerManager || path.exists() {
                    return existing(&path, "KUBEBUILDER_ASSETS");
                }
            }
        }
        let folder = installed(self.version.as_deref().unwrap_or(DEFAULT_VERSION))?;
        existing(&folder.join(program.name()), "the cache folder")
    }
}

/// The folder in the user's cache that holds every program of a Kubernetes version.
fn installed(version: &str) -> Result<PathBuf> {
    let version = version.strip_prefix('v').unwrap_or(version);
    let numbers: Vec<_> = version.split('.').map(str::parse::<u16>).collect();
    if !matches!(numbers[..], [Ok(_), Ok(_), Ok(_)]) {
        let message = format!("{version:?} is not a Kubernetes version such as {DEFAULT_VERSION}");
        return Err(Error::new(message));
    }
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.ok_or_else(|| Error::new("no cache folder: set HOME or XDG_CACHE_HOME"))?;
    let target = cache.join(format!("windlass/kubernetes-{version}-{OS}-{ARCH}"));
    install::once(&target, |scratch, programs| {
        announce(&format!("installing Kubernetes {version} and etcd into {}", target.display()));
        if let Some(tool) = conda::find() {
            match conda::fetch(&tool, version, scratch, programs) {
                Ok(()) => return Ok(()),
                Err(error) => announce(&format!("{error}; trying the official releases")),
            }
        }
        Releases::OFFICIAL.fetch(version, scratch, programs).map_err(|error| {
            Error::new(format!("{error}. To use programs of your own, set KUBEBUILDER_ASSETS"))
        })
    })
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn existing(path: &Path, origin: &str) -> Result<PathBuf> {
    if !path.is_file() {
        return Err(Error::new(format!("{} (from {origin}) is not a file", path.display())));
    }
    path::absolute(path).doing(format_args!("resolve {}", path.display()))
}
