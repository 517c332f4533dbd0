//! Starts and stops etcd, kube-apiserver and kube-controller-manager.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::ControlPlaneBuilder;
use super::process::{Folder, Process};
use super::user::User;
use crate::binaries::Program;
use crate::error::{Doing, Error, Result};
use crate::pki::Authority;
use crate::port::Port;

/// etcd listens on Unix sockets in the private folder: it needs no port, and nobody else can reach
/// it. It insists that their names look like `host:port`.
pub(super) const ETCD_SOCKET: &str = "etcd:0";
pub(super) const ETCD_DATA: &str = "etcd-data";

const POLL: Duration = Duration::from_millis(50);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// On a starved machine the API server can miss a start-up deadline of its own, and exits.
const START_ATTEMPTS: usize = 3;

/// The processes of a control plane. They stop in the order of these fields.
pub(super) struct Servers {
    pub(super) controller_manager: Option<Process>,
    pub(super) api_server: Option<Process>,
    pub(super) etcd: Option<Process>,
    pub(super) folder: Folder,
    port: Port,
    options: ControlPlaneBuilder,
}

impl Servers {
    /// Reserves what the servers need, and starts none of them.
    pub(super) fn prepare(options: &ControlPlaneBuilder, authority: &Authority) -> Result<Self> {
        let folder = Folder::create()?;
        let serving = authority.server()?;
        let signing = rcgen::KeyPair::generate().doing("generate a key")?;
        for (name, content) in [
            ("ca.crt", &authority.root.certificate),
            ("ca.key", &authority.root.key),
            ("serving.crt", &serving.certificate),
            ("serving.key", &serving.key),
            ("tokens.key", &signing.serialize_pem()),
            ("tokens.pub", &signing.public_key_pem()),
        ] {
            fs::write(folder.path().join(name), content).doing(format_args!("write {name}"))?;
        }
        let (port, options) = (Port::reserve()?, options.clone());
        Ok(Self { controller_manager: None, api_server: None, etcd: None, folder, port, options })
    }

    pub(super) fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }

    /// Leaves the servers running until the process `owner` has ended.
    pub(super) fn hand_over(self, owner: u32, record: &Path) -> Result<()> {
        for process in
            [&self.controller_manager, &self.api_server, &self.etcd].into_iter().flatten()
        {
            process.keep_for(owner, record).doing("hand the control plane over")?;
        }
        // Dropping them would wait for the servers to end.
        std::mem::forget(self);
        Ok(())
    }

    pub(super) async fn start_etcd(&mut self) -> Result<()> {
        let socket = self.folder.path().join(ETCD_SOCKET);
        // A killed etcd leaves its socket behind, which would pass for the new one's.
        let _ = fs::remove_file(&socket);
        let defaults = [
            &format!("--data-dir={ETCD_DATA}"),
            &format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
            &format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
            "--listen-peer-urls=unix://etcd-peer:0",
            "--unsafe-no-fsync=true",
            // The only member elects itself, after a wait that this shortens.
            "--heartbeat-interval=50",
            "--election-timeout=250",
        ];
        let flags = with_overrides(&defaults, &self.options.etcd_flags);
        self.etcd = Some(self.launch(Program::Etcd, &flags, Ready::File(&socket)).await?);
        Ok(())
    }

    pub(super) async fn start_api_server(&mut self, admin: &User) -> Result<()> {
        let defaults = [
            &format!("--etcd-servers=unix://{ETCD_SOCKET}"),
            &format!("--secure-port={}", self.port.address().port()),
            "--bind-address=127.0.0.1",
            // Otherwise it looks for a default route, which a sandbox may lack.
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--client-ca-file=ca.crt",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=tokens.pub",
            "--service-account-signing-key-file=tokens.key",
            "--service-cluster-ip-range=10.0.0.0/16",
            "--allow-privileged=true",
            // Nothing creates the `default` service account that this plugin demands of Pods.
            "--disable-admission-plugins=ServiceAccount",
            "--shutdown-watch-termination-grace-period=1s",
        ];
        let flags = with_overrides(&defaults, &self.options.api_server_flags);
        let ready = Ready::Serving(admin.kube_client());
        self.api_server = Some(self.launch(Program::ApiServer, &flags, ready).await?);
        Ok(())
    }

    /// Replaces a running controller manager.
    pub(super) async fn start_controller_manager(&mut self, admin: &User) -> Result<()> {
        self.controller_manager = None;
        let defaults = [
            &format!("--kubeconfig={}", admin.kubeconfig().display()),
            "--controllers=garbage-collector-controller,namespace-controller,clusterrole-aggregation-controller",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ];
        let flags = with_overrides(&defaults, &self.options.controller_manager_flags);
        let ready = Ready::Logged("Starting");
        self.controller_manager =
            Some(self.launch(Program::ControllerManager, &flags, ready).await?);
        Ok(())
    }

    async fn launch(
        &self,
        program: Program,
        flags: &[String],
        ready: Ready<'_>,
    ) -> Result<Process> {
        let binaries = self.options.binaries.clone();
        let located = tokio::task::spawn_blocking(move || binaries.locate(program)).await;
        let (name, path) = (program.name(), located.doing("locate a program")??);
        let limit = self.options.start_timeout;
        let deadline = Instant::now() + limit;
        let mut process = self.folder.spawn(name, &path, flags)?;
        let mut attempts = 1;
        let failure = loop {
            match process.exit_status() {
                Some(status) if attempts == START_ATTEMPTS => break format!("ended ({status})"),
                Some(_) => {
                    process = self.folder.spawn(name, &path, flags)?;
                    attempts += 1;
                }
                None if ready.holds_for(&process).await => return Ok(process),
                None if Instant::now() > deadline => break format!("was not ready in {limit:?}"),
                None => sleep(POLL).await,
            }
        };
        let tail = process.log_tail();
        Err(Error::new(format!("{} {failure}. Its log ends:\n{tail}", path.display())))
    }
}

/// How a program shows that it has started.
enum Ready<'a> {
    File(&'a Path),
    Logged(&'static str),
    Serving(kube::Client),
}

impl Ready<'_> {
    async fn holds_for(&self, process: &Process) -> bool {
        match self {
            Self::File(path) => path.exists(),
            Self::Logged(text) => process.log().contains(text),
            Self::Serving(client) => {
                // The built-in namespaces are created in the background, and readiness ignores them.
                serves(client, "/readyz").await
                    && serves(client, "/api/v1/namespaces/default").await
            }
        }
    }
}

async fn serves(client: &kube::Client, path: &str) -> bool {
    let Ok(request) = http::Request::get(path).body(kube::client::Body::empty()) else {
        return false;
    };
    let reply = timeout(PROBE_TIMEOUT, client.send(request)).await;
    matches!(reply, Ok(Ok(reply)) if reply.status().is_success())
}

/// Asks a server to shut down, and kills it if it takes too long.
pub(super) async fn stop(process: Option<Process>) {
    let Some(mut process) = process else { return };
    process.signal("TERM");
    let deadline = Instant::now() + STOP_TIMEOUT;
    while process.exit_status().is_none() && Instant::now() < deadline {
        sleep(POLL).await;
    }
}

/// `overrides`, after those of `defaults` that they do not name.
fn with_overrides(defaults: &[&str], overrides: &[String]) -> Vec<String> {
    let same_name = |a: &str, b: &str| a.split('=').next() == b.split('=').next();
    let kept = defaults.iter().filter(|flag| !overrides.iter().any(|new| same_name(flag, new)));
    kept.map(|flag| flag.to_string()).chain(overrides.iter().cloned()).collect()
}
