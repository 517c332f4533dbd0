//! The options of a control plane.

use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

use super::existing::Existing;
use super::{ControlPlane, shared};
use crate::binaries::Binaries;
use crate::error::{OrFail, Result};

/// Describes a [`ControlPlane`].
#[derive(Clone, Debug, PartialEq)]
#[must_use = "nothing runs until `start` or `shared` is awaited"]
pub struct ControlPlaneBuilder {
    pub(super) crds: Vec<CustomResourceDefinition>,
    pub(super) crd_paths: Vec<PathBuf>,
    pub(super) controller_manager: bool,
    pub(super) api_server_flags: Vec<String>,
    pub(super) etcd_flags: Vec<String>,
    pub(super) controller_manager_flags: Vec<String>,
    pub(super) binaries: Binaries,
    pub(super) start_timeout: Duration,
    pub(super) existing: Option<Existing>,
}

impl ControlPlaneBuilder {
    pub(super) fn new() -> Self {
        Self {
            crds: Vec::new(),
            crd_paths: Vec::new(),
            controller_manager: false,
            api_server_flags: Vec::new(),
            etcd_flags: Vec::new(),
            controller_manager_flags: Vec::new(),
            binaries: Binaries::default(),
            start_timeout: Duration::from_secs(300),
            existing: None,
        }
    }

    /// Installs the definition of a custom kind.
    pub fn crd<K: CustomResourceExt>(self) -> Self {
        self.definition(windlass::test_hooks::definition_of::<K>())
    }

    /// Installs a definition built by other means, such as one merged from several versions.
    pub fn definition(mut self, crd: CustomResourceDefinition) -> Self {
        self.crds.push(crd);
        self
    }

    /// Installs the definitions in a YAML or JSON file, or in the files directly in a folder.
    /// Other kinds in them are passed over. A path that yields no definition fails the start.
    pub fn crds_from(mut self, path: impl Into<PathBuf>) -> Self {
        self.crd_paths.push(path.into());
        self
    }

    /// Also runs kube-controller-manager, so that garbage is collected and namespaces get deleted.
    pub fn controller_manager(mut self) -> Self {
        self.controller_manager = true;
        self
    }

    /// Passes `--name=value` to kube-apiserver, in place of the kit's own flag of that name.
    /// A path in a flag must be absolute.
    pub fn api_server_flag(mut self, flag: impl Into<String>) -> Self {
        self.api_server_flags.push(flag.into());
        self
    }

    /// Passes `--name=value` to etcd, in place of the kit's own flag of that name.
    pub fn etcd_flag(mut self, flag: impl Into<String>) -> Self {
        self.etcd_flags.push(flag.into());
        self
    }

    /// Runs kube-controller-manager with `--name=value`, in place of the kit's own flag of that
    /// name. `--controllers=...` chooses other controllers than the two that run by default.
    pub fn controller_manager_flag(mut self, flag: impl Into<String>) -> Self {
        self.controller_manager_flags.push(flag.into());
        self.controller_manager()
    }

    /// Runs this version of Kubernetes, such as `1.33.4`, whatever the environment says. It is
    /// installed into the user's cache folder on first use.
    pub fn kubernetes_version(mut self, version: impl Into<String>) -> Self {
        self.binaries.version = Some(version.into());
        self
    }

    /// Starts nothing, and uses the cluster of this kubeconfig's current context. CRDs are installed
    /// there; they and the tests' namespaces stay behind. Options for servers do not apply.
    pub fn existing_cluster(mut self, kubeconfig: impl Into<PathBuf>) -> Self {
        self.existing = Some(Existing::At(kubeconfig.into()));
        self
    }

    /// Runs this etcd, whatever the environment says.
    pub fn etcd_binary(mut self, path: impl Into<PathBuf>) -> Self {
        self.binaries.etcd = Some(path.into());
        self
    }

    /// How long each server may take to become ready. The default, 5 minutes, allows for a machine
    /// that is heavily loaded; a server that exits is reported at once.
    pub fn start_timeout(mut self, limit: Duration) -> Self {
        self.start_timeout = limit;
        self
    }

    /// Starts a control plane of the caller's own, and waits until it serves every CRD.
    ///
    /// Dropping the future stops whatever it has started.
    ///
    /// # Errors
    ///
    /// If a program is missing or does not start, with the end of its log; or if a CRD cannot be
    /// read or is refused.
    pub async fn start(self) -> Result<ControlPlane> {
        ControlPlane::start(&self).await
    }

    /// The control plane that all tests with equal options share, started by the first to ask.
    /// It stops when the tests have ended: those of this process, or under nextest of this run.
    ///
    /// With `USE_EXISTING_CLUSTER=true` in the environment it is kubectl's current cluster.
    ///
    /// # Panics
    ///
    /// Where [`start`](Self::start) would fail.
    pub async fn shared(self) -> &'static ControlPlane {
        shared::get_or_start(self).await.or_fail()
    }
}
