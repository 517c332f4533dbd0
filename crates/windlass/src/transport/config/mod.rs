//! Where the API server is, and who we are to it.

mod given;
mod in_cluster;
mod kubeconfig;
mod lookup;
mod profile;
mod proxy;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use tower::{BoxError, ServiceExt};

pub(super) use self::kubeconfig::{first_document, given};
pub(super) use self::lookup::{Environment, Source};
pub(super) use self::profile::{Exec, Profile, Server, Trust, User, pem_setting, read};

pub(super) type ServiceBody = UnsyncBoxBody<Bytes, BoxError>;
pub(super) type Service =
    Arc<dyn Fn(http::Request<kube::client::Body>) -> ServiceReply + Send + Sync>;
type ServiceReply = BoxFuture<'static, Result<http::Response<ServiceBody>, BoxError>>;

/// Where the API server is, and who we are to it.
///
/// Building one reads nothing. Files are read at the first request, which is where a mistake in
/// them is reported, and again while running, so credentials can rotate.
///
/// ```
/// use windlass::Config;
///
/// let usual = Config::infer();
/// let staging = Config::from_kubeconfig("clusters.yaml").context("staging").rate_limit(20.0, 30);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Config {
    pub(super) target: Target,
    pub(super) rate_limit: Option<(f64, u32)>,
}

#[derive(Clone)]
pub(super) enum Target {
    Network(Source),
    Service(Service),
}

impl Config {
    /// The first that exists of: the files listed in `KUBECONFIG`, the service account of the Pod
    /// that we run in, and `~/.kube/config`.
    pub fn infer() -> Self {
        Self::new(Target::Network(Source::Inferred { context: None }))
    }

    /// The current context of one kubeconfig file.
    pub fn from_kubeconfig(path: impl Into<PathBuf>) -> Self {
        Self::new(Target::Network(Source::Files { paths: vec![path.into()], context: None }))
    }

    /// An API server inside this process. Requests use no socket and no thread, so tokio's paused
    /// clock works.
    ///
    /// ```
    /// let unavailable = tower::service_fn(async |_request| {
    ///     http::Response::builder().status(503).body(String::new())
    /// });
    /// let config = windlass::Config::from_service(unavailable);
    /// ```
    pub fn from_service<S, B>(service: S) -> Self
    where
        S: tower::Service<http::Request<kube::client::Body>, Response = http::Response<B>>,
        S: Clone + Send + Sync + 'static,
        S::Future: Send + 'static,
        S::Error: Into<BoxError>,
        B: hyper::body::Body<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        let service = service
            .map_response(|reply| reply.map(|body| body.map_err(Into::into).boxed_unsync()))
            .map_err(Into::into);
        Self::new(Target::Service(Arc::new(move |request| {
            Box::pin(service.clone().oneshot(request))
        })))
    }

    /// Uses this context of the kubeconfig in place of its current one.
    ///
    /// It has no effect on a config made from a service or a [`kube::Config`].
    pub fn context(mut self, name: impl Into<String>) -> Self {
        if let Target::Network(Source::Inferred { context } | Source::Files { context, .. }) =
            &mut self.target
        {
            *context = Some(name.into()).filter(|name| !name.is_empty());
        }
        self
    }

    /// Sends at most `qps` requests a second on average, and `burst` at once. Watches and leader
    /// election are exempt. Waiting for a turn counts against a request's deadline.
    ///
    /// The default is no limit, which leaves fairness to the API server. Unless both numbers are
    /// above zero, requests fail with [`ErrorKind::Config`](crate::ErrorKind::Config).
    pub fn rate_limit(mut self, qps: f64, burst: u32) -> Self {
        self.rate_limit = Some((qps, burst));
        self
    }

    /// Takes the server from this kubeconfig instead, and keeps the context and the rate limit.
    pub(crate) fn with_kubeconfig(self, path: PathBuf) -> Self {
        let context = match self.target {
            Target::Network(Source::Inferred { context } | Source::Files { context, .. }) => {
                context
            }
            _ => None,
        };
        Self { target: Target::Network(Source::Files { paths: vec![path], context }), ..self }
    }

    fn new(target: Target) -> Self {
        Self { target, rate_limit: None }
    }
}

impl Default for Config {
    /// The same as [`Config::infer`].
    fn default() -> Self {
        Self::infer()
    }
}

impl From<kube::Config> for Config {
    /// Takes the server, proxy, trust, credentials, headers and namespace. Timeouts and retries
    /// stay Windlass's own.
    fn from(config: kube::Config) -> Self {
        Self::new(Target::Network(Source::Given(Box::new(config))))
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut config = f.debug_struct("Config");
        match &self.target {
            Target::Network(Source::Inferred { context }) => config.field("context", context),
            Target::Network(Source::Files { paths, context }) => {
                config.field("kubeconfig", paths).field("context", context)
            }
            Target::Network(Source::Given(given)) => {
                config.field("host", &given.cluster_url.host())
            }
            Target::Network(Source::InCluster) | Target::Service(_) => &mut config,
        };
        config.field("rate_limit", &self.rate_limit).finish_non_exhaustive()
    }
}
