//! The record of what a server was asked.

use std::fmt::{self, Debug, Display};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde_json::Value;
use tokio::time::Instant;

use super::target::Target;
use super::{Requests, Verb};

/// A request that reached a [`Proxy`](crate::Proxy) or a [`MemoryServer`](crate::MemoryServer).
#[derive(Clone)]
pub struct LoggedRequest(Arc<Entry>);

struct Entry {
    request: http::Request<Bytes>,
    target: Target,
    received: Instant,
    status: OnceLock<u16>,
    refusal: OnceLock<String>,
    in_transit: InTransit,
}

/// Travels with each event of a watch until its reader has asked for the next.
pub(crate) type InTransit = Arc<()>;

impl LoggedRequest {
    pub(crate) fn new(request: http::Request<Bytes>) -> Self {
        let target = Target::parse(request.method(), request.uri());
        Self(Arc::new(Entry {
            request,
            target,
            received: Instant::now(),
            status: OnceLock::new(),
            refusal: OnceLock::new(),
            in_transit: Arc::default(),
        }))
    }

    pub(crate) fn target(&self) -> &Target {
        &self.0.target
    }

    pub(crate) fn http(&self) -> &http::Request<Bytes> {
        &self.0.request
    }

    pub(crate) fn in_transit(&self) -> &InTransit {
        &self.0.in_transit
    }

    pub(super) fn set_status(&self, status: http::StatusCode) {
        let _ = self.0.status.set(status.as_u16());
    }

    pub(super) fn set_refusal(&self, message: String) {
        let _ = self.0.refusal.set(message);
    }

    /// The message of a 403. It is there by the time that the status is.
    pub(crate) fn refusal(&self) -> Option<&str> {
        self.0.refusal.get().map(String::as_str)
    }

    /// The HTTP method.
    pub fn method(&self) -> &http::Method {
        self.http().method()
    }

    /// The URL's path.
    pub fn path(&self) -> &str {
        self.http().uri().path()
    }

    /// The URL's query as it was sent, or an empty string.
    pub fn query(&self) -> &str {
        self.http().uri().query().unwrap_or_default()
    }

    /// One query parameter, decoded.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.target().parameter(name)
    }

    /// One header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.http().headers().get(name)?.to_str().ok()
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(self.http().body()).unwrap_or_default()
    }

    /// The verb, as RBAC names it.
    pub fn verb(&self) -> Verb {
        self.target().verb
    }

    /// The status that the server or a rule answered with, even if the reply was then dropped.
    /// `None` while there is no answer.
    pub fn status(&self) -> Option<u16> {
        self.0.status.get().copied()
    }

    /// When the request arrived.
    pub fn received(&self) -> Instant {
        self.0.received
    }

    /// The request in a few words, such as `patch widgets/status default/web`.
    ///
    /// A create is named from its body, with `*` for the end of a generated name.
    pub fn summary(&self) -> String {
        let Target { verb, resource, subresource, namespace, name, .. } = self.target();
        let verb = format!("{verb:?}").to_lowercase();
        if resource.is_empty() {
            return format!("{verb} {}", self.path());
        }
        let metadata = &self.json()["metadata"];
        let name = match (metadata["name"].as_str(), metadata["generateName"].as_str()) {
            _ if !name.is_empty() => name.clone(),
            // Windlass picks the end itself, and sends both.
            (_, Some(prefix)) => format!("{prefix}*"),
            (name, None) => name.unwrap_or_default().to_owned(),
        };
        let join = |a: &str, b: &str| format!("{a}/{b}").trim_matches('/').to_owned();
        let words = format!("{verb} {} {}", join(resource, subresource), join(namespace, &name));
        words.trim_end().to_owned()
    }
}

/// Leaves out headers and body, which may hold a token or a Secret.
impl Debug for LoggedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let uri = self.http().uri().path_and_query().map_or("", |uri| uri.as_str());
        match self.status() {
            Some(status) => write!(f, "{} {uri} -> {status}", self.method()),
            None => write!(f, "{} {uri} -> no answer", self.method()),
        }
    }
}

/// Requests in the order of their arrival. It prints one a line, for a failed assertion to show.
#[derive(Clone, Default)]
pub struct RequestLog(pub(crate) Vec<LoggedRequest>);

impl RequestLog {
    /// Those that `requests` matches.
    pub fn filter(&self, requests: Requests) -> Self {
        Self(self.iter().filter(|request| requests.matches(request)).cloned().collect())
    }

    /// How many of them `requests` matches.
    pub fn count(&self, requests: Requests) -> usize {
        self.filter(requests).len()
    }

    /// The [`summary`](LoggedRequest::summary) of each write.
    pub fn writes(&self) -> Vec<String> {
        self.filter(Requests::writes()).iter().map(LoggedRequest::summary).collect()
    }
}

impl Deref for RequestLog {
    type Target = [LoggedRequest];

    fn deref(&self) -> &[LoggedRequest] {
        &self.0
    }
}

impl Display for RequestLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|request| writeln!(f, "{request:?}"))
    }
}

impl Debug for RequestLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
