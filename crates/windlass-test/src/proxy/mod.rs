//! A proxy that makes a real API server misbehave.

mod network;
mod relay;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

pub use self::network::Outage;
use self::network::{Kind, Network};
use self::relay::{Fallible, Relay};
use crate::error::OrFail;
use crate::intercept::{Interceptor, RequestLog, Requests, RuleBuilder};
use crate::pki::Authority;
use crate::port::Port;
use crate::{Result, User};

/// Stands between an operator and a [`ControlPlane`](crate::ControlPlane), logs every request, and
/// injects faults.
///
/// It listens on loopback, speaks TLS and HTTP/2 as the API server does, and passes on each
/// caller's own identity. It stops when it is dropped.
///
/// ```no_run
/// # use std::time::Duration;
/// # use k8s_openapi::api::core::v1::Pod;
/// # use windlass_test::{ControlPlane, Requests};
/// # async fn run_operator(_: &std::path::Path) {}
/// # async fn example() {
/// let proxy = ControlPlane::shared().await.proxy().await;
/// let _lag = proxy.on(Requests::watches()).lag(Duration::from_secs(2));
/// let _lost = proxy.on(Requests::create::<Pod>()).times(1).drop_reply();
/// run_operator(proxy.kubeconfig()).await;
/// assert_eq!(proxy.log().count(Requests::create::<Pod>()), 3);
/// # }
/// ```
pub struct Proxy {
    admin: User,
    interceptor: Interceptor,
    network: Arc<Network>,
    _task: AbortOnDropHandle<()>,
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("admin", &self.admin).finish_non_exhaustive()
    }
}

impl Proxy {
    pub(crate) async fn start(admin: &User, authority: Arc<Authority>) -> Fallible<Self> {
        let server = admin.kube_config().cluster_url.authority().cloned();
        let interceptor = Interceptor::default();
        let relay =
            Relay::new(server.ok_or("the server has no address")?, authority, interceptor.clone())?;
        let network = Network::listen(Port::reserve()?)?;
        let task = AbortOnDropHandle::new(tokio::spawn(accept(network.clone(), Arc::new(relay))));
        Ok(Self { admin: reroute(admin, &network).await?, interceptor, network, _task: task })
    }

    /// The control plane's administrator, by way of this proxy. The methods below act as this user.
    pub fn admin(&self) -> &User {
        &self.admin
    }

    /// Another user of the control plane, by way of this proxy.
    pub async fn user(&self, user: &User) -> User {
        reroute(user, &self.network).await.or_fail()
    }

    /// The configuration of a Windlass manager or client that goes through this proxy.
    pub fn config(&self) -> windlass::Config {
        self.admin.config()
    }

    /// A kubeconfig file that leads to this proxy, for a child process.
    pub fn kubeconfig(&self) -> &Path {
        self.admin.kubeconfig()
    }

    /// A new `kube` client that goes through this proxy.
    pub fn kube_client(&self) -> kube::Client {
        self.admin.kube_client()
    }

    /// Begins a rule for some requests.
    pub fn on(&self, requests: Requests) -> RuleBuilder<'_> {
        self.interceptor.on(requests)
    }

    /// The requests so far.
    pub fn log(&self) -> RequestLog {
        self.interceptor.log()
    }

    /// The requests so far, which the proxy then forgets.
    pub fn take_log(&self) -> RequestLog {
        self.interceptor.take_log()
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.network.accepted()
    }

    /// Closes every open connection without notice. New ones work.
    pub fn cut(&self) {
        self.network.cut();
    }

    /// Makes the open connections fall silent, as behind a NAT that has forgotten them: they stay
    /// open, and nothing crosses them, not even a ping. New ones work.
    pub fn freeze(&self) -> Outage {
        self.network.begin(Kind::FrozenBelow(self.network.accepted()))
    }

    /// Like [`freeze`](Self::freeze), but new connections get no answer either.
    pub fn freeze_all(&self) -> Outage {
        self.network.begin(Kind::FrozenBelow(usize::MAX))
    }

    /// Cuts the open connections and refuses new ones, as a server that is down does.
    pub fn refuse(&self) -> Outage {
        let outage = self.network.begin(Kind::Refused);
        self.cut();
        outage
    }
}

async fn reroute(user: &User, network: &Network) -> Result<User> {
    let mut endpoint = user.endpoint.clone();
    endpoint.cluster["server"] = json!(format!("https://{}", network.port.address()));
    endpoint.user(user.credentials.clone()).await
}

async fn accept(network: Arc<Network>, relay: Arc<Relay>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((number, stream)) = network.accept().await else {
            // Most likely out of file descriptors, which takes a moment to pass.
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let (network, relay) = (network.clone(), relay.clone());
        connections.spawn(async move { network.drive(number, relay.serve(stream)).await });
    }
}
