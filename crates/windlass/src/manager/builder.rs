//! Settings for a [`Manager`].

use std::fmt;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tracing_subscriber::{Layer, Registry};

use super::logs::BoxLayer;
use super::servers::Listeners;
use super::{Flags, LeaderElection, Manager, signals};
use crate::serve::{Listener, Pem, Tls};
use crate::webhook::ServerConfig;
use crate::{CacheConfig, Config, Error, ErrorKind, Metrics, Result};

/// Leaves room, within a Pod's default 30 s, to say what did not finish.
const GRACE_PERIOD: Duration = Duration::from_secs(25);
/// Longer than this is for ever, and would overflow the clock.
const LONGEST_GRACE_PERIOD: Duration = Duration::from_hours(24 * 365);

/// Sets up a [`Manager`]. Nothing is served and no election is held unless asked for.
///
/// An address is `HOST:PORT`, or `:PORT` for every interface; `0` or nothing turns it off.
///
/// ```no_run
/// use windlass::{LeaderElection, Manager};
///
/// let manager = Manager::builder("widget")
///     .leader_election(LeaderElection::new())
///     .probe_address(":8081")
///     .build_from_args()?;
/// # windlass::Result::<()>::Ok(())
/// ```
#[must_use]
pub struct ManagerBuilder {
    pub(super) name: String,
    pub(super) config: Config,
    pub(super) cache: CacheConfig,
    pub(super) election: LeaderElection,
    pub(super) sharded: bool,
    pub(super) grace_period: Duration,
    pub(super) probe_address: String,
    pub(super) probe_paths: [String; 2],
    pub(super) status_address: String,
    pub(super) metrics_address: String,
    pub(super) metrics_secure: bool,
    pub(super) metrics_certificate: Option<(PathBuf, PathBuf)>,
    pub(super) http2: bool,
    pub(super) webhooks: ServerConfig,
    layers: Vec<BoxLayer>,
}

impl ManagerBuilder {
    pub(super) fn new(name: String) -> Self {
        Self {
            name,
            config: Config::infer(),
            cache: CacheConfig::default(),
            election: LeaderElection::new().enabled(false),
            sharded: false,
            grace_period: GRACE_PERIOD,
            probe_address: String::new(),
            probe_paths: ["/healthz", "/readyz"].map(String::from),
            status_address: String::new(),
            metrics_address: String::new(),
            metrics_secure: true,
            metrics_certificate: None,
            http2: false,
            webhooks: ServerConfig::new(),
            layers: Vec::new(),
        }
    }

    /// Which API server to use. Default: [`Config::infer`].
    pub fn config(self, config: impl Into<Config>) -> Self {
        Self { config: config.into(), ..self }
    }

    /// What the cache holds, and how.
    pub fn cache(self, cache: CacheConfig) -> Self {
        Self { cache, ..self }
    }

    /// Runs controllers, and other leader-only work, only while this replica holds a Lease.
    pub fn leader_election(self, election: LeaderElection) -> Self {
        Self { election, ..self }
    }

    /// Has all replicas work, each on its own part of the keys. Default: false, or `--sharded`.
    ///
    /// An election is held too, whose [settings](Self::leader_election) also name and pace the
    /// replicas' Leases. The leader runs what cannot be divided: runnables, and controllers that
    /// have no primary kind or read a channel or a stream.
    pub fn sharded(self, sharded: bool) -> Self {
        Self { sharded, ..self }
    }

    /// How long all running work together may take to finish on shutdown. Default: 25 s.
    pub fn grace_period(self, grace_period: Duration) -> Self {
        Self { grace_period, ..self }
    }

    /// Serves `/healthz` and `/readyz`.
    pub fn probe_address(self, address: impl Into<String>) -> Self {
        Self { probe_address: address.into(), ..self }
    }

    /// Serves the probes at these paths, in place of `/healthz` and `/readyz`.
    pub fn probe_paths(self, liveness: impl Into<String>, readiness: impl Into<String>) -> Self {
        Self { probe_paths: [liveness.into(), readiness.into()], ..self }
    }

    /// Serves `/metrics`, over HTTPS and to authorized callers unless
    /// [`metrics_secure`](Self::metrics_secure) says otherwise.
    pub fn metrics_address(self, address: impl Into<String>) -> Self {
        Self { metrics_address: address.into(), ..self }
    }

    /// Pass false to serve metrics over plain HTTP, to anyone who can reach the port.
    pub fn metrics_secure(self, secure: bool) -> Self {
        Self { metrics_secure: secure, ..self }
    }

    /// The PEM files for secure metrics, which are read again when they change.
    /// Default: a self-signed certificate.
    pub fn metrics_cert_files(
        self,
        certificate: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
    ) -> Self {
        Self { metrics_certificate: Some((certificate.into(), key.into())), ..self }
    }

    /// Serves the status page. It shows names and errors to anyone who can reach the port, so bind
    /// it to `127.0.0.1` and use `kubectl port-forward`.
    pub fn status_address(self, address: impl Into<String>) -> Self {
        Self { status_address: address.into(), ..self }
    }

    /// Whether ports that serve TLS offer HTTP/2. Default: false, as in kubebuilder.
    pub fn http2(self, offer: bool) -> Self {
        Self { http2: offer, ..self }
    }

    /// Where webhooks are served, if any are added, and with which certificate.
    pub fn webhooks(self, webhooks: ServerConfig) -> Self {
        Self { webhooks, ..self }
    }

    /// Adds a layer, such as OpenTelemetry's, beside the logs that
    /// [`build_from_args`](Self::build_from_args) sets up. Whatever the log level, it sees spans and
    /// events down to `debug`, which includes each request to the API server.
    /// [`build`](Self::build) sets up no logs, and so does not use it.
    pub fn tracing_layer(mut self, layer: impl Layer<Registry> + Send + Sync) -> Self {
        self.layers.push(layer.boxed());
        self
    }

    /// Makes the manager and binds its ports, but connects to nothing yet.
    ///
    /// This touches nothing global: it reads no flags, handles no signals and sets up no logs. Stop
    /// the manager with [`Manager::run_until`] or [`Manager::stop`].
    pub fn build(mut self) -> Result<Manager> {
        self.grace_period = self.grace_period.min(LONGEST_GRACE_PERIOD);
        Manager::new(self)
    }

    /// Like [`build`](Self::build), for a program's `main`: also takes settings from the command
    /// line and the environment, logs to stderr, and stops on SIGTERM or Ctrl-C.
    ///
    /// A flag or variable that is given replaces what was set in code. On `--help` or a mistaken flag this prints and exits.
    pub fn build_from_args(self) -> Result<Manager> {
        let flags = Flags::parse(&self.name);
        self.build_from_flags(flags)
    }

    /// Like [`build_from_args`](Self::build_from_args), for a program that embeds the [`Flags`].
    pub fn build_from_flags(mut self, flags: Flags) -> Result<Manager> {
        if let Some(options) = flags.manifests() {
            return self.build_for_manifests(options);
        }
        flags.install_logs(std::mem::take(&mut self.layers));
        flags.apply(&mut self);
        let manager = self.build()?;
        signals::listen(manager.0.stopping.clone(), manager.0.grace_period)?;
        Ok(manager)
    }

    pub(super) fn listeners(&self, registry: &Metrics) -> Result<Listeners> {
        let bind = |address: &str| match address {
            "" | "0" => Ok(None),
            address => Listener::bind(address).map(Some),
        };
        let failed = |what: &'static str| {
            move |error| Error::new(ErrorKind::Config, format!("serve {what}")).with_source(error)
        };
        let metrics = bind(&self.metrics_address).and_then(|listener| {
            listener.map(|listener| self.secure(listener, registry)).transpose()
        });
        Ok(Listeners {
            probes: bind(&self.probe_address).map_err(failed("probes"))?,
            metrics: metrics.map_err(failed("metrics"))?,
            status: bind(&self.status_address).map_err(failed("the status page"))?,
        })
    }

    fn secure(&self, listener: Listener, registry: &Metrics) -> io::Result<Listener> {
        let tls = match self.metrics_certificate.clone() {
            _ if !self.metrics_secure => return Ok(listener),
            Some((certificate, key)) => Tls::new(Pem::File(certificate), Pem::File(key))?,
            None => Tls::self_signed()?,
        };
        Ok(listener.tls(tls.http2(self.http2).measured(registry)))
    }

    pub(super) fn webhook_config(&self) -> ServerConfig {
        let mut config = self.webhooks.clone();
        // Leave time to drain.
        config.shutdown_delay = config.shutdown_delay.min(self.grace_period / 2);
        if self.http2 { config.http2(true) } else { config }
    }
}

impl fmt::Debug for ManagerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManagerBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
