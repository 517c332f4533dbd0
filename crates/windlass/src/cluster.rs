//! Everything that belongs to one API server.

use std::fmt;
use std::sync::Arc;

use tokio_util::sync::{CancellationToken, DropGuard};

use crate::discovery::Mapper;
use crate::events::Sender;
use crate::health::Health;
use crate::transport::Transport;
use crate::{Cache, CacheConfig, Client, Config, Metrics, Recorder, Result};

/// The client and cache of one API server.
///
/// A manager has its own, and may [hold more](crate::Manager::add_cluster). Start one yourself to
/// use a cache, or to [run a controller](crate::Controller::run_until), without a manager.
#[derive(Clone)]
pub struct Cluster {
    client: Client,
    events: Recorder,
    /// Stops the watches of a cluster that runs by itself.
    running: Option<Arc<DropGuard>>,
}

impl Cluster {
    /// Runs a cache in the background, until the last clone of the result is dropped. `name` is the
    /// field manager and user agent.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(name: &str, config: impl Into<Config>, cache: CacheConfig) -> Result<Self> {
        let mut cluster =
            Self::assemble(name, config.into(), cache, Metrics::default(), Health::default())?;
        let stop = CancellationToken::new();
        tokio::spawn(cluster.cache().run(stop.clone()));
        let events = Sender::new(cluster.events.clone(), cluster.transport().clone(), name);
        tokio::spawn(events.run(stop.clone()));
        cluster.running = Some(Arc::new(stop.drop_guard()));
        Ok(cluster)
    }

    /// Does no I/O and starts nothing.
    pub(crate) fn assemble(
        name: &str,
        config: Config,
        cache: CacheConfig,
        metrics: Metrics,
        health: Health,
    ) -> Result<Self> {
        let transport = Transport::new(config, name, &metrics);
        let events = Recorder::new(&metrics);
        let cache = Cache::new(cache, transport.clone(), Mapper::new(transport), metrics, health)?;
        Ok(Self { client: Client::over(cache, name), events, running: None })
    }

    /// The client, whose reads use the cache.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The cache.
    pub fn cache(&self) -> &Cache {
        self.client.cache()
    }

    /// The metrics of the client, the cache and the controllers that run on them.
    pub fn metrics(&self) -> &Metrics {
        &self.cache().services().metrics
    }

    /// Records Kubernetes events.
    pub fn events(&self) -> &Recorder {
        &self.events
    }

    /// This cluster, with a client that may write only while `other` may.
    pub(crate) fn fenced_like(&self, other: &Client) -> Self {
        Self { client: self.client.fenced_like(other), ..self.clone() }
    }

    pub(crate) fn health(&self) -> &Health {
        &self.cache().services().health
    }

    pub(crate) fn transport(&self) -> &Transport {
        &self.cache().services().transport
    }
}

impl Client {
    /// A client of its own, with no cache and the field manager `windlass`. It connects on first use.
    ///
    /// ```
    /// use windlass::{Client, Config};
    ///
    /// let client = Client::new(Config::from_kubeconfig("staging.yaml"));
    /// ```
    pub fn new(config: impl Into<Config>) -> Self {
        let (metrics, health) = (Metrics::default(), Health::default());
        Cluster::assemble("windlass", config.into(), CacheConfig::new(), metrics, health)
            .expect("only the cache's settings can be refused, and these are the defaults")
            .client
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("cache", self.cache()).finish_non_exhaustive()
    }
}
