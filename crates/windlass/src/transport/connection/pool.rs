//! Which connection a request goes on, and when another is opened.

use std::error::Error as StdError;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tower::BoxError;

use super::dial::dial;
use super::{Channel, Failure, http1, http2};
use crate::transport::access::Access;
use crate::transport::request::Class;
use crate::{Error, ErrorKind, Result};

/// For everything from the name lookup to the server's first answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(in crate::transport) struct Pool {
    /// Watches stay apart, so that no write queues behind the bytes of a long initial list.
    calls: Lane,
    watches: Lane,
    idle: Arc<http1::Idle>,
    /// The server last chose HTTP/1.1, so there is no point in waiting for another's connection.
    is_http1: AtomicBool,
}

#[derive(Default)]
struct Lane {
    connections: Mutex<Vec<http2::Connection>>,
    /// Held while connecting, since one new connection serves all who wait. If it fails, they
    /// share its error, and do not each spend a timeout of their own.
    dialing: tokio::sync::Mutex<Option<Failed>>,
}

struct Failed {
    at: Instant,
    generation: u64,
    error: Error,
}

impl Pool {
    pub(in crate::transport) async fn channel(
        &self,
        access: &Access,
        class: Class,
    ) -> Result<Channel, Failure> {
        let lane = if class == Class::Call { &self.calls } else { &self.watches };
        if class != Class::Upgrade
            && let Some(stream) = lane.reserve(access)
        {
            return Ok(Channel::Http2(stream));
        }
        // Boxed, so that the state of a handshake is not part of every request's future.
        Box::pin(self.another(lane, access, class)).await.map_err(|error| {
            if is_about_certificates(&error) {
                Failure::Handshake(error.context(&access.origin))
            } else {
                Failure::Unreachable(error)
            }
        })
    }

    async fn another(&self, lane: &Lane, access: &Access, class: Class) -> Result<Channel> {
        if class == Class::Upgrade {
            return self.connect(lane, access, false).await;
        }
        if let Some(connection) = self.idle.take(access.generation).await {
            return Ok(Channel::Http1(connection));
        }
        let asked = Instant::now();
        let mut last_failure = lane.dialing.lock().await;
        if let Some(stream) = lane.reserve(access) {
            return Ok(Channel::Http2(stream));
        }
        if let Some(failed) = last_failure
            .as_ref()
            .filter(|failed| failed.at > asked && failed.generation >= access.generation)
        {
            return Err(failed.error.clone());
        }
        if self.is_http1.load(Ordering::Relaxed) {
            drop(last_failure);
            return self.connect(lane, access, true).await;
        }
        self.connect(lane, access, true).await.inspect_err(|error| {
            *last_failure = Some(Failed {
                at: Instant::now(),
                generation: access.generation,
                error: error.clone(),
            });
        })
    }

    async fn connect(&self, lane: &Lane, access: &Access, offer_http2: bool) -> Result<Channel> {
        let connecting = async {
            let dialed = dial(access, offer_http2).await?;
            if offer_http2 {
                self.is_http1.store(!dialed.is_http2, Ordering::Relaxed);
            }
            if !dialed.is_http2 {
                return Ok(Channel::Http1(
                    http1::Connection::open(dialed, access.generation, &self.idle).await?,
                ));
            }
            let connection = http2::Connection::open(dialed, access.generation).await?;
            let stream = connection.reserve();
            lane.connections.lock().push(connection);
            Ok::<_, BoxError>(Channel::Http2(stream))
        };
        let late = |_| Err(format!("no answer within {CONNECT_TIMEOUT:?}").into());
        timeout(CONNECT_TIMEOUT, connecting).await.unwrap_or_else(late).map_err(|cause| {
            let (scheme, authority) = (&access.server.scheme, &access.server.authority);
            let through =
                access.proxy.as_ref().map(|proxy| format!(" through the proxy {}", proxy.uri()));
            let message =
                format!("cannot connect to {scheme}://{authority}{}", through.unwrap_or_default());
            Error::new(ErrorKind::Transport, message).with_source(cause)
        })
    }
}

impl Lane {
    /// Fills the oldest connection first, so that those opened for a burst go idle and the server
    /// closes them.
    fn reserve(&self, access: &Access) -> Option<http2::Stream> {
        let mut connections = self.connections.lock();
        connections.retain_mut(|connection| {
            connection.generation >= access.generation && connection.takes_requests()
        });
        connections.iter().find(|connection| connection.has_room()).map(http2::Connection::reserve)
    }
}

fn is_about_certificates(error: &Error) -> bool {
    let Some(cause) = error.source() else { return false };
    let io = cause.downcast_ref().or_else(|| cause.downcast_ref::<h2::Error>()?.get_io());
    // How tokio-rustls reports both a certificate that we refuse and an alert from the server.
    io.is_some_and(|io: &std::io::Error| io.kind() == std::io::ErrorKind::InvalidData)
}
