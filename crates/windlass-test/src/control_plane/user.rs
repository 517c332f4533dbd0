//! An identity at a server.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::Kubeconfig;
use serde_json::{Value, json};

use crate::binaries::{Binaries, Program};
use crate::error::{Doing, OrFail, Result};
use crate::pki::KeyedCertificate;

/// Where a server listens, and what is needed to write a kubeconfig for it.
#[derive(Clone)]
pub(crate) struct Endpoint {
    /// A kubeconfig's `cluster` entry.
    pub(crate) cluster: Value,
    pub(crate) folder: PathBuf,
    pub(crate) binaries: Binaries,
}

impl Endpoint {
    /// `credentials` is a kubeconfig's `user` entry.
    pub(crate) async fn user(&self, credentials: Value) -> Result<User> {
        let name = "windlass-test";
        let text = serde_saphyr::to_string(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": name, "cluster": self.cluster }],
            "users": [{ "name": name, "user": credentials }],
            "contexts": [{ "name": name, "context": { "cluster": name, "user": name } }],
            "current-context": name,
        }));
        let text = text.doing("write a kubeconfig")?;
        let write = || {
            let mut file =
                tempfile::Builder::new().prefix("kubeconfig-").tempfile_in(&self.folder)?;
            file.write_all(text.as_bytes())?;
            std::io::Result::Ok(file.keep()?.1)
        };
        let kubeconfig = write().doing("write a kubeconfig")?;
        let parsed = Kubeconfig::from_yaml(&text).doing("read a kubeconfig")?;
        let config = kube::Config::from_custom_kubeconfig(parsed, &Default::default()).await;
        let mut config = config.doing("read a kubeconfig")?;
        if config.cluster_url.host() == Some("127.0.0.1") {
            // kube would send even loopback traffic to HTTPS_PROXY.
            config.proxy_url = None;
        }
        // A test should see the status that the server, or a fault rule, answered with.
        config.default_retry = false;
        Ok(User { endpoint: self.clone(), credentials, kubeconfig, config })
    }
}

/// The kubeconfig `user` entry that presents `identity`.
pub(super) fn certificate_credentials(identity: &KeyedCertificate) -> Value {
    json!({
        "client-certificate-data": BASE64_STANDARD.encode(&identity.certificate),
        "client-key-data": BASE64_STANDARD.encode(&identity.key),
    })
}

/// A user or service account of a [`ControlPlane`](crate::ControlPlane), with the ways to act as it.
#[derive(Clone)]
pub struct User {
    pub(crate) endpoint: Endpoint,
    pub(crate) credentials: Value,
    kubeconfig: PathBuf,
    config: kube::Config,
}

impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("User").field("kubeconfig", &self.kubeconfig).finish_non_exhaustive()
    }
}

impl User {
    /// A kubeconfig file with this identity, for a child process.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The configuration of a Windlass manager or client with this identity.
    pub fn config(&self) -> windlass::Config {
        self.kube_config().into()
    }

    /// The configuration of a `kube` client with this identity.
    pub fn kube_config(&self) -> kube::Config {
        self.config.clone()
    }

    /// A new `kube` client, which does not retry and works as long as the calling runtime lives.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn kube_client(&self) -> kube::Client {
        kube::Client::try_from(self.kube_config()).doing("build a client").or_fail()
    }

    /// A kubectl command that acts as this identity, and touches nothing in the home folder.
    ///
    /// # Panics
    ///
    /// If kubectl can be neither found nor installed.
    pub fn kubectl(&self) -> tokio::process::Command {
        let program = self.endpoint.binaries.locate(Program::Kubectl).or_fail();
        let mut command = tokio::process::Command::new(program);
        command.env("KUBECONFIG", &self.kubeconfig).env("KUBERC", "off");
        command.env("KUBECACHEDIR", self.endpoint.folder.join("kubectl-cache")).kill_on_drop(true);
        command
    }
}
