//! Runs controllers and everything around them, in the right order.

mod activity;
mod builder;
mod clusters;
mod controllers;
mod election;
mod flags;
mod groups;
mod leases;
mod lifecycle;
mod logs;
mod manifests;
mod probes;
mod runnable;
mod scrape;
mod servers;
mod sharding;
mod signals;
mod status;
mod thread;
mod webhooks;

use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use self::activity::Activity;
pub use self::builder::ManagerBuilder;
pub use self::election::LeaderElection;
pub use self::flags::Flags;
pub use self::runnable::{Group, Runnable, RunnableContext};

use self::clusters::Factory;
use self::controllers::Controllers;
use self::election::Election;
use self::groups::{Groups, Task};
use self::lifecycle::Lifecycle;
use self::manifests::Description;
use self::probes::{Probe, Probes};
use self::runnable::Work;
use self::servers::Addresses;
use self::sharding::Sharding;
use crate::clusters::Clusters;
use crate::error::invalid;
use crate::events::Sender;
use crate::health::Health;
use crate::transport::Guard;
use crate::{Cache, Client, Cluster, Metrics, Recorder, Result, webhook};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Owns an operator's cache and client, and runs its controllers and other [`Runnable`]s with
/// leader election, probes, metrics and a graceful shutdown. Clones are handles to one manager.
///
/// ```no_run
/// use windlass::{Group, Manager, Runnable};
///
/// #[tokio::main]
/// async fn main() -> windlass::Result<()> {
///     let manager = Manager::from_args("greeter")?;
///     manager.add(Runnable::new("greeting", Group::Leader, async |_cx| {
///         tracing::info!("hello from the leader");
///         Ok(())
///     }))?;
///     manager.run().await
/// }
/// ```
#[derive(Clone)]
pub struct Manager(Arc<Shared>);

struct Shared {
    name: String,
    cluster: Cluster,
    /// The cluster's client, made to refuse writes once the Lease is lost.
    client: Client,
    election: Option<Arc<Election>>,
    sharding: Option<Arc<Sharding>>,
    grace_period: Duration,
    probes: Arc<Probes>,
    controllers: Controllers,
    clusters: Clusters,
    /// The controllers for each of `clusters`. Held while either changes.
    factories: Mutex<Vec<Factory>>,
    addresses: Addresses,
    pages: scrape::Pages,
    webhooks: webhook::Server,
    /// Set if the manager is to write manifests, and not to run.
    description: OnceLock<Description>,
    tasks: mpsc::UnboundedSender<Task>,
    /// Taken by the one run.
    groups: Mutex<Option<Groups>>,
    elected: CancellationToken,
    stopping: CancellationToken,
}

impl Manager {
    /// A manager for a program's `main`, set up by flags and environment variables. It logs to
    /// stderr and stops on SIGTERM or Ctrl-C. No connection is made yet.
    ///
    /// `name` names the Lease, the field manager and the source of events.
    /// On `--help` or a mistaken flag this prints and exits. With the subcommand `manifests`,
    /// [`run`](Self::run) prints what deploys the operator, and returns.
    pub fn from_args(name: impl Into<String>) -> Result<Self> {
        Self::builder(name).build_from_args()
    }

    /// Sets up a manager in code; see [`from_args`](Self::from_args) for what `name` names.
    pub fn builder(name: impl Into<String>) -> ManagerBuilder {
        ManagerBuilder::new(name.into())
    }

    fn new(settings: ManagerBuilder) -> Result<Self> {
        let name = settings.name.clone();
        let election =
            (settings.election.enabled || settings.sharded).then(|| settings.election.clone());
        let mut election = election.map(|election| Election::new(election, &name)).transpose()?;
        if let Some(election) = election.as_mut().filter(|_| settings.sharded) {
            election.identity += sharding::IDENTITY_SUFFIX;
        }
        let (metrics, health) = (Metrics::default(), Health::default());
        let listeners = settings.listeners(&metrics)?;
        let webhooks = settings.webhook_config();
        let unless_lost: Guard =
            election.as_ref().map_or(Arc::new(|| Ok(())), Election::unless_lost);

        scrape::export_process_metrics(&metrics);
        let cluster =
            Cluster::assemble(&name, settings.config, settings.cache, metrics, health.clone())?;
        let election = election.map(Arc::new);
        let sharding = election.as_ref().filter(|_| settings.sharded);
        let sharding = sharding.map(|election| Sharding::new(election, &cluster)).transpose()?;
        let (groups, tasks) = Groups::new();
        let stopping = CancellationToken::new();
        let shared = Shared {
            webhooks: webhook::Server::new(&name, webhooks, cluster.client()),
            client: cluster.client().fenced(unless_lost.clone()),
            election,
            sharding,
            grace_period: settings.grace_period,
            probes: Arc::new(Probes::new(settings.probe_paths, health, stopping.clone())?),
            controllers: Controllers::default(),
            clusters: Clusters::default(),
            factories: Mutex::default(),
            addresses: listeners.addresses(),
            pages: scrape::Pages::new(cluster.metrics().clone()),
            groups: Mutex::new(Some(groups)),
            description: OnceLock::new(),
            elected: CancellationToken::new(),
            name,
            cluster,
            tasks,
            stopping,
        };

        servers::add(&shared, listeners, settings.metrics_secure)?;
        shared.spawn(webhooks::task(&shared))?;
        if let Some(sharding) = shared.sharding.clone() {
            let (cluster, further) = (shared.cluster.clone(), shared.clusters.clone());
            let run = |stop| sharding.run(cluster, further, stop);
            let task = Task::new("the shard", Group::EveryReplica, run);
            shared.spawn(task.stopped_early_by(&shared.stopping))?;
        }
        let (cache, events) = (shared.cluster.cache().clone(), shared.cluster.events().clone());
        shared.spawn(Task::new("the cache", Group::Caches, async move |stop| {
            cache.run(stop).await;
            Ok(())
        }))?;
        let events = Sender::new(events, shared.cluster.transport().clone(), &shared.name)
            .fenced(unless_lost);
        shared.spawn(Task::new("events", Group::Servers, async move |stop| {
            events.run(stop).await;
            Ok(())
        }))?;
        Ok(Self(Arc::new(shared)))
    }

    /// Adds a [`Controller`](crate::Controller), a [webhook] or another
    /// [`Runnable`]. If its group is running, it starts at once. A [`Crd`](crate::Crd) or a
    /// [`Permission`](crate::Permission) only goes into the manifests.
    ///
    /// Fails if it is set up wrongly or its name or path is taken, or once shutdown has begun.
    pub fn add(&self, runnable: impl Into<Runnable>) -> Result<()> {
        let work = runnable.into().0;
        if let Some(description) = self.0.description.get() {
            description.note(&work);
        }
        match work {
            Work::Crd(_) | Work::Permission(_) => Ok(()),
            Work::Controller(controller) => self.0.add_controller(*controller, None),
            Work::Webhook(endpoint) => self.0.webhooks.add(endpoint),
            Work::Task { name, group, run } => {
                let (client, events) = (self.0.client_for(group), self.events().clone());
                let run = |stop| run(RunnableContext { client, events, stop });
                self.0.spawn(Task::new(format!("runnable {name}"), group, run))
            }
        }
    }

    /// Makes `/healthz` fail while `check` does, which tells the kubelet to restart the container.
    /// A check that panics or takes over 5 s fails.
    pub fn add_health_check<F>(
        &self,
        name: impl Into<String>,
        check: impl Fn() -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.0.probes.add(Probe::Liveness, name.into(), check);
    }

    /// Makes `/readyz` fail while `check` does, on top of the checks that are built in.
    pub fn add_ready_check<F>(
        &self,
        name: impl Into<String>,
        check: impl Fn() -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.0.probes.add(Probe::Readiness, name.into(), check);
    }

    /// Runs until a signal or [`stop`](Self::stop), and then until the running work has finished.
    /// A manager from [`ManagerBuilder::build`] handles no signals.
    ///
    /// It is an error if a runnable fails, the Lease is lost, or work outlasts the grace period.
    /// The process should then exit: a manager runs only once.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future aborts all work, and leaves the Lease to expire.
    pub async fn run(&self) -> Result<()> {
        self.run_until(std::future::pending::<()>()).await
    }

    /// Like [`run`](Self::run), but also shuts down when `shutdown` completes.
    pub async fn run_until(&self, shutdown: impl Future) -> Result<()> {
        if let Some(description) = self.0.description.get() {
            return description.write();
        }
        let groups = self.0.groups.lock().take();
        let groups = groups.ok_or_else(|| invalid("the manager has been started before"))?;
        Lifecycle::new(&self.0, groups).run(async { _ = shutdown.await }).await
    }

    /// Begins a graceful shutdown, as SIGTERM would.
    pub fn stop(&self) {
        self.0.stopping.cancel();
    }

    /// Waits until leader-only work has started, with or without an election. Returns false if the
    /// manager stops first.
    pub async fn elected(&self) -> bool {
        self.0.stopping.run_until_cancelled(self.0.elected.cancelled()).await;
        self.0.elected.is_cancelled()
    }

    /// The client. It works on a standby too, but refuses writes once this replica has lost the
    /// Lease. Leader-only work has a stricter one in its context.
    pub fn client(&self) -> &Client {
        &self.0.client
    }

    /// The cache that all controllers share.
    pub fn cache(&self) -> &Cache {
        self.0.cluster.cache()
    }

    /// The registry behind `/metrics`, for metrics of your own.
    pub fn metrics(&self) -> &Metrics {
        self.0.cluster.metrics()
    }

    /// The webhook server, which runs once a webhook has been added.
    pub fn webhook_server(&self) -> &webhook::Server {
        &self.0.webhooks
    }

    /// Records Kubernetes events.
    pub fn events(&self) -> &Recorder {
        self.0.cluster.events()
    }

    /// Where the probes are served, if they are. Useful after asking for port 0.
    pub fn probe_address(&self) -> Option<SocketAddr> {
        self.0.addresses.probes
    }

    /// Where the metrics are served, if they are.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.0.addresses.metrics
    }

    /// Where the status page is served, if it is.
    pub fn status_address(&self) -> Option<SocketAddr> {
        self.0.addresses.status
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manager").field("name", &self.0.name).finish_non_exhaustive()
    }
}

impl Shared {
    fn spawn(&self, task: Task) -> Result<()> {
        self.tasks.send(task).map_err(|unsent| {
            invalid("the manager is stopping").context(format_args!("add {}", unsent.0.name()))
        })
    }

    fn client_for(&self, group: Group) -> Client {
        match (&self.election, group) {
            (Some(election), Group::Leader) => {
                self.cluster.client().fenced(election.while_leading())
            }
            _ => self.cluster.client().clone(),
        }
    }
}
