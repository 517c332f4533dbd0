//! A request as a plain value, which can be sent more than once.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Uri};

use super::access::Access;
use crate::Result;
use crate::error::invalid;

/// The API server's own limit for anything but a watch.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) type Guard = Arc<dyn Fn() -> Result<()> + Send + Sync>;

pub(crate) struct Request {
    pub(super) method: Method,
    pub(super) path_and_query: String,
    pub(super) accept: &'static str,
    pub(super) content_type: Option<&'static str>,
    /// Headers that take the place of ours.
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    pub(super) timeout: Duration,
    pub(super) class: Class,
    pub(super) retry: bool,
    pub(super) guard: Option<Guard>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    /// The deadline covers the whole reply. For the other classes it covers the head.
    Call,
    /// Ours to resume: over HTTP/1.1 it may be ended early.
    Watch,
    /// Logs, or the watch of a `kube::Client`.
    Stream,
    /// Exec, attach or port-forward, which takes over an HTTP/1.1 connection.
    Upgrade,
}

impl Request {
    pub(crate) fn new(method: Method, path_and_query: String) -> Self {
        Self {
            method,
            path_and_query,
            accept: "application/json",
            content_type: None,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            timeout: DEFAULT_TIMEOUT,
            class: Class::Call,
            retry: true,
            guard: None,
        }
    }

    pub(crate) fn accept(mut self, accept: &'static str) -> Self {
        self.accept = accept;
        self
    }

    pub(crate) fn body(mut self, content_type: &'static str, body: Bytes) -> Self {
        self.content_type = Some(content_type);
        self.body = body;
        self
    }

    /// The time allowed for everything: rate limit, connecting, all attempts and the reply.
    pub(crate) fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sends it on the watch connections, past the rate limit, with no deadline on the body.
    pub(crate) fn watch(mut self) -> Self {
        self.class = Class::Watch;
        self
    }

    /// Reports a `Retry-After` or a broken connection at once. A request that never reached the
    /// server, or met outdated credentials, is still sent again.
    pub(crate) fn no_retry(mut self) -> Self {
        self.retry = false;
        self
    }

    /// `guard` is asked right before each attempt goes on the wire, and its error ends the request.
    pub(crate) fn guard(mut self, guard: Guard) -> Self {
        self.guard = Some(guard);
        self
    }

    pub(super) fn path(&self) -> &str {
        self.path_and_query.split('?').next().unwrap_or_default()
    }

    pub(super) fn is_read(&self) -> bool {
        self.method == Method::GET && self.class != Class::Upgrade
    }

    pub(super) fn to_http(
        &self,
        access: Option<&Access>,
        user_agent: &HeaderValue,
    ) -> Result<http::Request<Bytes>> {
        let url = match access {
            Some(access) => access.server.url(&self.path_and_query),
            None => Uri::try_from(&self.path_and_query).map_err(Into::into),
        };
        let mut request = http::Request::new(self.body.clone());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() =
            url.map_err(|error| invalid("cannot form the request's URL").with_source(error))?;

        let headers = request.headers_mut();
        headers.insert(USER_AGENT, user_agent.clone());
        headers.insert(ACCEPT, HeaderValue::from_static(self.accept));
        if let Some(content_type) = self.content_type {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        }
        if !self.body.is_empty() {
            headers.insert(CONTENT_LENGTH, self.body.len().into());
        }
        for (name, value) in access.into_iter().flat_map(|access| &access.headers) {
            headers.append(name, value.clone());
        }
        if !self.headers.is_empty() {
            headers.extend(self.headers.clone());
        }
        Ok(request)
    }
}

/// `path` with a query of these parameters, escaped.
pub(crate) fn url(
    mut path: String,
    parameters: impl IntoIterator<Item = (&'static str, impl AsRef<str>)>,
) -> String {
    let mut parameters = parameters.into_iter().peekable();
    if parameters.peek().is_none() {
        return path;
    }
    path.push('?');
    let start = path.len();
    form_urlencoded::Serializer::for_suffix(path, start).extend_pairs(parameters).finish()
}
