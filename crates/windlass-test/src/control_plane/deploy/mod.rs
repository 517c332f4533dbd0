//! Runs an operator's binary as its own manifests would, so that its role is put to the test.

mod manifests;
mod program;
mod rights;

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use windlass::webhook::Destination;

use self::manifests::Manifests;
use self::program::Program;
use super::{ControlPlane, Patience};
use crate::error::{Doing, Error, Result};
use crate::port::Port;
use crate::{LocalWebhooks, LoggedRequest, Proxy};

const POLL: Duration = Duration::from_millis(50);

impl ControlPlane {
    /// Describes a run of the operator at `binary` under exactly its generated role.
    ///
    /// What `binary manifests` prints is installed. The binary then runs here, with the arguments
    /// and the service account of its Deployment, and with its ports and webhooks on loopback.
    /// It sees every namespace, so give it a control plane of its own.
    ///
    /// ```no_run
    /// use windlass_test::ControlPlane;
    ///
    /// # async fn example(binary: &str) -> windlass_test::Result<()> {
    /// let plane = ControlPlane::builder().start().await?;
    /// let operator = plane.deploy(binary).start().await?; // env!("CARGO_BIN_EXE_widget")
    /// operator
    ///     .prove(async {
    ///         // Make it do all that it can do.
    ///     })
    ///     .await
    /// # }
    /// ```
    pub fn deploy(&self, binary: impl Into<PathBuf>) -> DeployBuilder<'_> {
        DeployBuilder { plane: self, binary: binary.into(), flags: Vec::new(), own: Vec::new() }
    }
}

/// An operator that is about to be [deployed](ControlPlane::deploy).
#[must_use = "nothing runs until `start` is awaited"]
pub struct DeployBuilder<'a> {
    plane: &'a ControlPlane,
    binary: PathBuf,
    flags: Vec<String>,
    own: Vec<String>,
}

/// An operator that runs under its generated role. Its log goes to the test's output, and dropping
/// this kills it.
pub struct Deployed<'a> {
    program: Program,
    proxy: Proxy,
    /// Requests that had no answer when they were last looked at.
    open: Vec<LoggedRequest>,
    namespace: String,
    probes: Port,
    metrics: Option<Port>,
    webhooks: LocalWebhooks<'a>,
}

impl<'a> DeployBuilder<'a> {
    /// Passes a flag to `manifests`, such as `--namespaced` or `--arg=--log-level=debug`.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Passes a flag that the program has added for itself, both ahead of `manifests` and to the run.
    pub fn own_flag(mut self, flag: impl Into<String>) -> Self {
        let flag = flag.into();
        self.own.push(flag.clone());
        self.flag(format!("--arg={flag}"))
    }

    /// Installs the manifests, starts the operator, and waits until it and its webhooks are ready.
    ///
    /// # Errors
    ///
    /// If the manifests cannot be made or are refused, or the operator exits or lacks a right.
    pub async fn start(self) -> Result<Deployed<'a>> {
        let Self { plane, binary, flags, own } = self;
        let binary = binary.canonicalize().doing(format_args!("find {}", binary.display()))?;
        let manifests = Manifests::of(&binary, &own, &flags).await?;
        let (namespace, name, mut arguments) = manifests.workload()?;

        // One that makes its own certificate must also get it trusted, with its own rights.
        let has = |flag: &str| arguments.iter().any(|argument| argument.starts_with(flag));
        let self_managed = has("--webhook-cert-secret=");
        let metrics = has("--metrics-bind-address=").then(Port::reserve).transpose()?;
        let (probes, webhooks) = (Port::reserve()?, plane.local_webhooks());
        let mut destination = Destination::url(&webhooks.url());
        arguments.extend(webhooks.flags());
        if self_managed {
            arguments.push(format!("--webhook-cert-hosts={}", webhooks.address().ip()));
        } else {
            destination = destination.ca_bundle(webhooks.ca());
        }
        arguments.push(format!("--health-probe-bind-address={}", probes.address()));
        arguments
            .extend(metrics.iter().map(|it| format!("--metrics-bind-address={}", it.address())));

        let mut registration = manifests.install(plane, &destination).await?;
        webhooks.install_registration(registration.clone()).await;
        let account = plane.service_account(&namespace, &name).await;
        manifests.wait_for_rights(&account).await?;

        let proxy = plane.proxy().await;
        let program = Program::start(&binary, arguments, &proxy.user(&account).await, &namespace)?;
        let mut deployed =
            Deployed { program, proxy, open: Vec::new(), namespace, probes, metrics, webhooks };
        deployed.wait_until_ready().await?;
        if self_managed {
            let patience = Patience::new("the operator to get its certificate trusted");
            while !manifests::read_trust(plane, &mut registration).await? {
                deployed.check()?;
                patience.pause().await?;
            }
            // Only to wait until the API server acts on what the operator wrote.
            deployed.webhooks.install_registration(registration).await;
        }
        Ok(deployed)
    }
}

impl Deployed<'_> {
    /// Runs `test`, and then stops the operator.
    ///
    /// # Errors
    ///
    /// As soon as the operator exits, or one of its requests is answered with 403 Forbidden, even
    /// if it gets over that. The error names the requests and quotes the server. A 403 that no right
    /// would prevent does not count: one from a webhook, an admission policy, a quota or Pod
    /// security, or because the namespace or the CRD is being deleted.
    pub async fn prove<T>(mut self, test: impl Future<Output = T>) -> Result<T> {
        let outcome = tokio::select! {
            biased;
            error = self.failure() => return Err(error),
            outcome = test => outcome,
        };
        self.stop().await.map(|()| outcome)
    }

    /// Waits until the operator has exited, or is forbidden something since the last call.
    pub async fn failure(&mut self) -> Error {
        loop {
            match self.check() {
                Ok(()) => tokio::time::sleep(POLL).await,
                Err(error) => return error,
            }
        }
    }

    /// Whether the process is still there.
    pub fn is_running(&mut self) -> bool {
        self.program.exit_status().is_none()
    }

    /// Sends SIGTERM, and waits for the operator to finish.
    ///
    /// # Errors
    ///
    /// If it does not end well, or was forbidden something.
    pub async fn stop(mut self) -> Result<()> {
        let status = self.program.terminate().await?;
        self.check_rights()?;
        if status.success() { Ok(()) } else { Err(self.program.ended(status)) }
    }

    /// What it has logged so far.
    pub fn log(&self) -> String {
        self.program.log()
    }

    /// The namespace of its Deployment.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Where it serves metrics, if its manifests say that it does.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics.as_ref().map(Port::address)
    }

    async fn wait_until_ready(&mut self) -> Result<()> {
        let patience = Patience::new("the operator to be ready");
        while let Err(reason) = program::readiness(self.probes.address()).await {
            self.check()?;
            patience.pause().await.doing(reason.trim())?;
        }
        Ok(())
    }

    fn check(&mut self) -> Result<()> {
        self.check_rights()?;
        self.program.exit_status().map_or(Ok(()), |status| Err(self.program.ended(status)))
    }

    fn check_rights(&mut self) -> Result<()> {
        self.open.extend(self.proxy.take_log().iter().cloned());
        rights::check(self.open.extract_if(.., |request| request.status().is_some()))
    }
}

impl fmt::Debug for DeployBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DeployBuilder").field(&self.binary).finish_non_exhaustive()
    }
}

impl fmt::Debug for Deployed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deployed").field("namespace", &self.namespace).finish_non_exhaustive()
    }
}
