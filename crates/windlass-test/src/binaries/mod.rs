//! Finds the programs of a control plane.

use std::env;
use std::path::{self, Path, PathBuf};

use crate::error::{Doing, Error, Result};

/// One of the programs that the kit runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Program {
    Etcd,
    ApiServer,
    ControllerManager,
    Kubectl,
}

impl Program {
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
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct Binaries {
    pub(crate) etcd: Option<PathBuf>,
}

impl Binaries {
    /// The absolute path of `program`.
    pub(crate) fn locate(&self, program: Program) -> Result<PathBuf> {
        if let (Program::Etcd, Some(path)) = (program, &self.etcd) {
            return existing(path, "etcd_binary");
        }
        if let Some(path) = variable(&program.variable()) {
            return existing(&path, &program.variable());
        }
        if let Some(folder) = variable("KUBEBUILDER_ASSETS") {
            return existing(&folder.join(program.name()), "KUBEBUILDER_ASSETS");
        }
        Err(Error::new(format!("set KUBEBUILDER_ASSETS to a folder that holds {}", program.name())))
    }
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
