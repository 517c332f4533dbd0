//! The webhook server's life: listen, turn ready, turn unready, drain.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::Version;
use http::header::{CONNECTION, HeaderValue};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::certificates::Keeper;
use super::config::{Certificate, cannot_serve};
use super::routes::Routes;
use super::{
    CertificateRights, Denial, Destination, Endpoint, Registration, SelfManaged, ServerConfig,
};
use crate::health::{Health, Readiness};
use crate::serve::{self, BodyBudget, BodyError, Listener, Tls};
use crate::{Client, Metrics, Result};

/// What all large request bodies may hold at once. Converting one takes about three times its size.
const BODY_BUDGET: usize = 128 << 20;

/// Serves webhooks over TLS. Clones are the same server.
///
/// A [`Manager`](crate::Manager) has one, and runs it once a webhook is added. Make your own to
/// serve webhooks in a program that has no manager.
///
/// ```no_run
/// use k8s_openapi::api::core::v1::Pod;
/// use windlass::webhook::{Admission, Server, ServerConfig, Verdict, Webhook};
/// use windlass::{Client, Config};
///
/// # async fn validate(_: &Pod, _: &Admission) -> Verdict { Ok(()) }
/// # async fn example() -> windlass::Result<()> {
/// let client = Client::new(Config::infer()); // connects only if a handler asks
/// let server = Server::new("pod-policy", ServerConfig::new().cert_dir("/certs"), &client);
/// server.add(Webhook::for_kind::<Pod>().validator(validate))?;
/// server.run_until(async { drop(tokio::signal::ctrl_c().await) }).await
/// # }
/// ```
#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    name: String,
    config: ServerConfig,
    client: Client,
    routes: Routes,
    bodies: BodyBudget,
    has_routes: CancellationToken,
    /// The bound address, for as long as the server is ready.
    ready: watch::Sender<Option<SocketAddr>>,
}

impl Server {
    /// A server with no webhooks yet. Its webhook configurations take `name`, and its handlers
    /// get `client`.
    pub fn new(name: &str, config: ServerConfig, client: &Client) -> Self {
        Self(Arc::new(Shared {
            name: name.to_owned(),
            config,
            routes: Routes::new(client.cache().services().metrics.clone(), client.clone()),
            bodies: BodyBudget::new(BODY_BUDGET),
            has_routes: CancellationToken::new(),
            client: client.clone(),
            ready: watch::Sender::new(None),
        }))
    }

    /// Adds a [`Webhook`](super::Webhook), a [`Conversion`](super::Conversion) or an
    /// [`Endpoint`], before the server runs or after.
    ///
    /// Fails, and adds nothing, if a path is malformed or is taken by something that this cannot
    /// be chained to.
    pub fn add(&self, endpoint: impl Into<Endpoint>) -> Result<()> {
        self.0.routes.add(endpoint.into())?;
        self.0.has_routes.cancel();
        Ok(())
    }

    /// Completes once there is something to serve, and never if serving is switched off.
    pub(crate) async fn wanted(&self) {
        if !self.0.config.enabled {
            return std::future::pending().await;
        }
        self.0.has_routes.cancelled().await;
    }

    /// The objects that make an API server call what has been added so far.
    pub fn registration(&self, destination: &Destination) -> Result<Registration> {
        Registration::new(&self.0.name, &self.0.routes.services(), destination)
    }

    /// The rights that [`SelfManaged`] certificates need, if they are in use.
    pub fn certificate_rights(&self) -> CertificateRights {
        self.self_managed().map(|settings| self.rights_with(settings)).unwrap_or_default()
    }

    pub(crate) fn rights_with(&self, settings: &SelfManaged) -> CertificateRights {
        settings.rights(&self.0.name, &self.0.routes.services())
    }

    pub(crate) fn self_managed(&self) -> Option<&SelfManaged> {
        self.0.config.self_managed_settings()
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.0.has_routes.is_cancelled()
    }

    /// The registry that holds the server's metrics, which is its manager's or its client's.
    pub fn metrics(&self) -> &Metrics {
        &self.0.client.cache().services().metrics
    }

    /// Whether the server listens, has a certificate, and has not begun to shut down.
    pub fn is_ready(&self) -> bool {
        self.0.ready.borrow().is_some()
    }

    /// Waits until the server [is ready](Self::is_ready), and returns its address.
    pub async fn ready(&self) -> SocketAddr {
        let mut changes = self.0.ready.subscribe();
        loop {
            if let Some(address) = *changes.borrow_and_update() {
                return address;
            }
            // It cannot fail while `self` holds the sender.
            let _ = changes.changed().await;
        }
    }

    /// Answers one request with no socket: for a test, or from an HTTP server of your own.
    pub async fn call(&self, request: http::Request<Bytes>) -> http::Response<Bytes> {
        let (head, body) = request.into_parts();
        let read = async |limit| {
            if body.len() < limit { Ok(body) } else { Err(unreadable(BodyError::TooLarge(limit))) }
        };
        self.0.routes.answer(head, read).await
    }

    /// Serves until `shutdown` completes. It then turns unready, goes on serving for the
    /// [shutdown delay](ServerConfig::shutdown_delay), and waits for the requests in flight.
    ///
    /// Fails at once if the port is taken or a certificate file is unusable. Dropping the future
    /// cuts off every connection.
    pub async fn run_until(&self, shutdown: impl Future) -> Result<()> {
        let stopping = CancellationToken::new();
        let readiness = Health::default().condition("webhooks");
        let signal = async {
            shutdown.await;
            stopping.cancel();
            std::future::pending().await
        };
        tokio::select! {
            outcome = self.run(&readiness, &stopping, &stopping) => outcome,
            never = signal => never,
        }
    }

    /// Turns unready on `stopping`. Drains once the delay is over and `released` has come too,
    /// since work that is finishing may still write through these webhooks.
    pub(crate) async fn run(
        &self,
        readiness: &Readiness,
        stopping: &CancellationToken,
        released: &CancellationToken,
    ) -> Result<()> {
        let config = &self.0.config;
        let tls = config.load_tls(self.metrics())?;
        let listener = Listener::bind(&config.address).map_err(cannot_serve)?.tls(tls.clone());
        let address = listener.local_addr();
        let (has_certificate, drain) = (CancellationToken::new(), CancellationToken::new());

        let lifecycle = async {
            readiness.set_unready("waiting for a trusted certificate");
            let was_ready =
                stopping.run_until_cancelled(has_certificate.cancelled()).await.is_some();
            if was_ready {
                tracing::info!(%address, "serving webhooks");
                readiness.set_ready();
                let _ready = Ready::announce(&self.0.ready, address);
                stopping.cancelled().await;
            }
            readiness.set_unready("shutting down");
            if was_ready {
                tokio::time::sleep(config.shutdown_delay).await;
            }
            released.cancelled().await;
            drain.cancel();
            std::future::pending().await
        };
        let (server, closing) = (self.clone(), stopping.clone());
        let handler = move |request| server.clone().answer(request, closing.is_cancelled());
        tokio::select! {
            served = listener.serve(handler, drain.clone()) => served.map_err(cannot_serve),
            kept = self.keep_certificate(tls, &has_certificate) => kept,
            never = lifecycle => never,
        }
    }

    /// Returns only if the settings are wrong.
    async fn keep_certificate(&self, tls: Tls, has_certificate: &CancellationToken) -> Result<()> {
        let Shared { name, config, client, routes, .. } = &*self.0;
        if let Certificate::SelfManaged(settings) = &config.certificate {
            return Keeper::new(name, settings, client, tls)?.run(routes, has_certificate).await;
        }
        has_certificate.cancel();
        std::future::pending().await
    }

    async fn answer(self, request: serve::Request, closing: bool) -> serve::Response {
        let (head, body) = request.into_parts();
        let version = head.version;
        let read =
            async |limit| serve::read_body(body, limit, &self.0.bodies).await.map_err(unreadable);
        let mut response = self.0.routes.answer(head, read).await;
        // The API server keeps its connections, so it must be told to find another replica.
        if closing && version == Version::HTTP_11 {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

fn unreadable(error: BodyError) -> Denial {
    Denial::new(error.status().as_u16(), "", error)
}

/// Withdraws the announcement when dropped, as when the server's future is.
struct Ready<'a>(&'a watch::Sender<Option<SocketAddr>>);

impl<'a> Ready<'a> {
    fn announce(to: &'a watch::Sender<Option<SocketAddr>>, address: SocketAddr) -> Self {
        to.send_replace(Some(address));
        Self(to)
    }
}

impl Drop for Ready<'_> {
    fn drop(&mut self) {
        self.0.send_replace(None);
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("name", &self.0.name).finish_non_exhaustive()
    }
}
