//! What the election and sharding have in common: Leases, and the pace of renewing them.

use std::cell::RefCell;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::{Instant, timeout};

use crate::transport::{Request, Response, Transport};
use crate::{Error, ErrorKind, Result};

/// Why a Lease was lost, when nobody took it.
pub(super) const EXPIRED: &str = "it could not be renewed in time";

/// The Leases of one namespace, over connections that no other traffic can hold up.
pub(super) struct Leases {
    transport: RefCell<Transport>,
    collection: String,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(crate) lease_duration: Duration,
    pub(crate) renew_deadline: Duration,
    pub(crate) retry_period: Duration,
}

impl Leases {
    pub(super) fn new(transport: &Transport, namespace: &str) -> Self {
        Self {
            transport: RefCell::new(transport.isolated()),
            collection: format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
        }
    }

    pub(super) fn collection(&self) -> String {
        self.collection.clone()
    }

    pub(super) fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.collection)
    }

    /// The caller decides on retries: a late one could renew a term that has ended.
    pub(super) async fn send(&self, request: Request) -> Result<Response> {
        let transport = self.transport.borrow().clone();
        transport.send(request.no_retry()).await
    }

    pub(super) fn reconnect(&self) {
        self.transport.replace_with(|transport| transport.isolated());
    }
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            lease_duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry_period: Duration::from_secs(2),
        }
    }
}

impl Timing {
    /// Short enough that a renewal that hangs leaves time for another.
    pub(crate) fn request_timeout(&self) -> Duration {
        self.renew_deadline / 3
    }

    /// Fails if `request` goes unanswered for too long, which puts its connection in doubt.
    pub(super) async fn in_time<T>(&self, request: impl Future<Output = T>) -> Result<T> {
        let limit = self.request_timeout();
        let late = |_| Error::new(ErrorKind::Timeout, format!("no reply within {limit:.1?}"));
        timeout(limit, request).await.map_err(late)
    }
}

/// Rounded up: to ask for less than we rely on would let others in early.
pub(super) fn whole_seconds(duration: Duration) -> i32 {
    duration.as_secs_f64().ceil().max(1.0) as i32
}

pub(super) fn micro_time(at: Timestamp) -> String {
    format!("{at:.6}")
}

/// The time of the thread that renews, even on a runtime whose clock a test has paused.
pub(super) fn real_now() -> Instant {
    std::time::Instant::now().into()
}
