//! A real etcd and kube-apiserver.

mod accounts;
mod builder;
mod crds;
mod deploy;
mod existing;
mod outages;
mod process;
mod roles;
mod servers;
mod shared;
mod user;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, ObjectMeta};
use kube::{CustomResourceExt, ResourceExt};
use serde_json::json;
use tokio::sync::Mutex;

pub use self::builder::ControlPlaneBuilder;
pub use self::deploy::{DeployBuilder, Deployed};
pub use self::outages::EtcdSnapshot;
use self::process::Folder;
use self::servers::Servers;
pub use self::user::User;
use self::user::{Endpoint, certificate_credentials};
use crate::error::{Doing, Error, OrFail, Result};
use crate::files;
use crate::pki::Authority;
use crate::proxy::Proxy;

/// A real kube-apiserver and its etcd, on loopback.
///
/// The processes and their files are gone once this is dropped or the test process has ended, by
/// whatever means. Nothing schedules or runs Pods.
///
/// ```no_run
/// # async fn example() {
/// let plane = windlass_test::ControlPlane::shared().await;
/// let namespace = plane.namespace().await;
/// let created = plane.kubectl().args(["create", "configmap", "a", "-n", &namespace]).status();
/// assert!(created.await.unwrap().success());
/// # }
/// ```
pub struct ControlPlane {
    admin: User,
    authority: Option<Arc<Authority>>,
    backing: Backing,
}

impl fmt::Debug for ControlPlane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ControlPlane").field("admin", &self.admin).finish_non_exhaustive()
    }
}

/// Whose the servers are.
enum Backing {
    Own(Mutex<Servers>),
    /// This process's, and used by all its tests.
    Shared(Mutex<Servers>),
    /// Those of a nextest run.
    Joined,
    /// The user's own cluster. The folder holds our kubeconfigs for it.
    Existing {
        _folder: Folder,
    },
}

impl ControlPlane {
    /// Describes a control plane, to [`start`](ControlPlaneBuilder::start) or to
    /// [share](ControlPlaneBuilder::shared).
    pub fn builder() -> ControlPlaneBuilder {
        ControlPlaneBuilder::new()
    }

    /// The control plane with default options that all tests share. Give each test a
    /// [`namespace`](Self::namespace) of its own.
    ///
    /// # Panics
    ///
    /// If it does not start.
    pub async fn shared() -> &'static Self {
        Self::builder().shared().await
    }

    async fn start(options: &ControlPlaneBuilder) -> Result<Self> {
        match Self::start_once(options).await {
            // A reservation keeps other tests off the port, but not every program on the machine.
            Err(error) if error.to_string().contains("address already in use") => {
                Self::start_once(options).await
            }
            outcome => outcome,
        }
    }

    async fn start_once(options: &ControlPlaneBuilder) -> Result<Self> {
        let mut definitions = options.crds.clone();
        for path in &options.crd_paths {
            definitions.extend(files::read_crds(path)?);
        }
        if let Some(cluster) = &options.existing {
            let plane = cluster.connect(&options.binaries).await?;
            crds::install(&plane.kube_client(), &definitions).await?;
            return Ok(plane);
        }
        let authority = Authority::generate()?;
        let mut servers = Servers::prepare(options, &authority)?;
        let plane = Self::join(&servers.url(), servers.folder.path(), authority, options).await?;
        servers.start_etcd().await?;
        servers.start_api_server(&plane.admin).await?;
        roles::aggregate(plane.kube_client()).await?;
        crds::install(&plane.kube_client(), &definitions).await?;
        if options.controller_manager {
            servers.start_controller_manager(&plane.admin).await?;
        }
        Ok(Self { backing: Backing::Own(Mutex::new(servers)), ..plane })
    }

    /// Signs in as the administrator of the servers that use `folder`.
    async fn join(
        url: &str,
        folder: &Path,
        authority: Authority,
        options: &ControlPlaneBuilder,
    ) -> Result<Self> {
        let root = BASE64_STANDARD.encode(&authority.root.certificate);
        let cluster = json!({ "server": url, "certificate-authority-data": root });
        let endpoint =
            Endpoint { cluster, folder: folder.into(), binaries: options.binaries.clone() };
        let identity = authority.user("admin", Some("system:masters"))?;
        let admin = endpoint.user(certificate_credentials(&identity)).await?;
        Ok(Self { admin, authority: Some(Arc::new(authority)), backing: Backing::Joined })
    }

    #[track_caller]
    pub(crate) fn authority(&self) -> &Arc<Authority> {
        let why = "this needs a control plane that the kit started, not an existing cluster";
        self.authority.as_ref().ok_or_else(|| Error::new(why)).or_fail()
    }

    /// Installs or updates the definition of a custom kind, and waits until it is served.
    ///
    /// # Panics
    ///
    /// If the server refuses it.
    pub async fn install_crd<K: CustomResourceExt>(&self) {
        self.install_definition(windlass::test_hooks::definition_of::<K>()).await;
    }

    /// Like [`install_crd`](Self::install_crd), for a definition built by other means.
    pub async fn install_definition(&self, crd: CustomResourceDefinition) {
        if crds::install(&self.kube_client(), &[crd]).await.or_fail() {
            self.notice_new_kinds().await.or_fail();
        }
    }

    /// Left alone, the garbage collector takes up to a minute to notice a new kind.
    async fn notice_new_kinds(&self) -> Result<()> {
        let (Backing::Own(servers) | Backing::Shared(servers)) = &self.backing else {
            return Ok(());
        };
        let mut servers = servers.lock().await;
        if servers.controller_manager.is_some() {
            servers.start_controller_manager(&self.admin).await?;
        }
        Ok(())
    }

    /// Creates a namespace that no other test uses, and returns its name.
    ///
    /// # Panics
    ///
    /// If the server cannot be reached.
    pub async fn namespace(&self) -> String {
        let metadata = ObjectMeta { generate_name: Some("test-".into()), ..Default::default() };
        let namespace = Namespace { metadata, ..Default::default() };
        let api = Api::<Namespace>::all(self.kube_client());
        let created = api.create(&Default::default(), &namespace).await;
        created.doing("create a namespace").or_fail().name_any()
    }

    /// Starts a [`Proxy`] in front of the API server, on the calling runtime.
    ///
    /// # Panics
    ///
    /// If it cannot listen, and on an existing cluster.
    pub async fn proxy(&self) -> Proxy {
        Proxy::start(&self.admin, self.authority().clone()).await.doing("start a proxy").or_fail()
    }

    /// The administrator, a member of `system:masters`. The methods below act as this user.
    pub fn admin(&self) -> &User {
        &self.admin
    }

    /// The configuration of a Windlass manager or client for this control plane.
    pub fn config(&self) -> windlass::Config {
        self.admin.config()
    }

    /// A kubeconfig file, for a child process.
    pub fn kubeconfig(&self) -> &Path {
        self.admin.kubeconfig()
    }

    /// A new `kube` client: see [`User::kube_client`].
    pub fn kube_client(&self) -> kube::Client {
        self.admin.kube_client()
    }

    /// A kubectl command for this control plane: see [`User::kubectl`].
    pub fn kubectl(&self) -> tokio::process::Command {
        self.admin.kubectl()
    }
}

/// Paces a wait for something that a healthy server does within moments.
struct Patience {
    waiting_for: &'static str,
    since: Instant,
}

impl Patience {
    const LIMIT: Duration = Duration::from_secs(120);

    fn new(waiting_for: &'static str) -> Self {
        Self { waiting_for, since: Instant::now() }
    }

    async fn pause(&self) -> Result<()> {
        if self.since.elapsed() > Self::LIMIT {
            return Err(Error::new(format!("waited {:?} for {}", Self::LIMIT, self.waiting_for)));
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
        Ok(())
    }
}
