//! One HTTP/1.1 connection, for plain `http://` servers, older gateways and upgrades.
//!
//! Without pings, a quiet watch looks just like a dead one. So a watch is asked to end after ten
//! seconds, which makes the server send a bookmark and close it in time: the cache resumes where it
//! was, and anything longer is silence.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;
use tower::BoxError;

use super::dial::Dialed;
use super::socket::Heard;
use super::{Failure, broken, next_data, silent};
use crate::Result;
use crate::transport::request::Class;

const WATCH_SECONDS: u64 = 10;
const WATCH_LENGTH: Duration = Duration::from_secs(WATCH_SECONDS);
/// How late the end of a watch may be.
const GRACE: Duration = Duration::from_secs(4);
/// Well below any server's own limit, so that a write does not meet a connection that is closing.
const MAX_IDLE_TIME: Duration = Duration::from_secs(15);
const MAX_IDLE: usize = 64;

/// The connections of one pool that wait for their next request.
#[derive(Default)]
pub(super) struct Idle {
    connections: Mutex<Vec<Connection>>,
    /// Rung when a watch proves silent. Whatever silenced it has likely hit the others too.
    alarm: Arc<Notify>,
}

pub(in crate::transport) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    heard: Heard,
    generation: u64,
    home: Weak<Idle>,
}

pub(in crate::transport) struct Body {
    data: Incoming,
    /// Goes back to the pool at the end of the body.
    connection: Option<Connection>,
    quiet: Quiet,
}

/// What a long pause in a reply means.
#[derive(Clone, Copy, PartialEq)]
enum Quiet {
    /// Nothing; the caller has its own deadline.
    Harmless,
    /// The connection is dead, since the server would have ended the watch by now.
    Fatal,
    /// A streaming list, which needs its time and cannot be asked to end early, has gone quiet.
    /// It is ended from this side, and resumed as an ordinary watch.
    EndsWatch,
}

impl Idle {
    pub(super) async fn take(&self, generation: u64) -> Option<Connection> {
        loop {
            let mut connection = {
                let mut idle = self.connections.lock();
                idle.retain(|idle| {
                    idle.generation >= generation && idle.heard.quiet_for() < MAX_IDLE_TIME
                });
                idle.pop()?
            };
            if connection.sender.ready().await.is_ok() {
                return Some(connection);
            }
        }
    }
}

impl Connection {
    pub(super) async fn open(
        dialed: Dialed,
        generation: u64,
        home: &Arc<Idle>,
    ) -> Result<Self, BoxError> {
        let (mut sender, connection) = Builder::new().handshake(TokioIo::new(dialed.io)).await?;
        let (alarm, heard) = (home.alarm.clone(), dialed.heard.clone());
        tokio::spawn(async move {
            let suspected = async {
                alarm.notified().await;
                while heard.quiet_for() < GRACE {
                    alarm.notified().await;
                }
            };
            tokio::select! {
                _ = connection.with_upgrades() => {}
                () = suspected => {}
            }
        });
        sender.ready().await?;
        Ok(Self { sender, heard: dialed.heard, generation, home: Arc::downgrade(home) })
    }

    pub(super) async fn exchange(
        mut self,
        mut request: http::Request<Bytes>,
        class: Class,
    ) -> Result<http::Response<Body>, Failure> {
        let quiet = adapt(&mut request, class).map_err(|error| Failure::Unsent(broken(error)))?;
        let reply = self.sender.try_send_request(request.map(Full::new));
        let reply = match quiet {
            Quiet::Harmless => reply.await,
            Quiet::Fatal | Quiet::EndsWatch => match timeout(WATCH_LENGTH + GRACE, reply).await {
                Ok(reply) => reply,
                Err(_) => {
                    self.distrust_others(Quiet::Fatal);
                    return Err(Failure::Lost(silent()));
                }
            },
        };
        match reply {
            Ok(reply) => Ok(reply.map(|data| Body { data, connection: Some(self), quiet })),
            Err(mut error) => Err(match error.take_message() {
                Some(_) => Failure::Unsent(broken(error.into_error())),
                None => Failure::Lost(broken(error.into_error())),
            }),
        }
    }

    fn distrust_others(&self, quiet: Quiet) {
        let Some(home) = self.home.upgrade() else { return };
        home.connections.lock().clear();
        if quiet == Quiet::Fatal {
            home.alarm.notify_waiters();
        }
    }

    fn go_home(self) {
        let Some(home) = self.home.upgrade() else { return };
        let mut idle = home.connections.lock();
        if idle.len() < MAX_IDLE {
            idle.push(self);
        }
    }
}

/// Moves the host from the URL to its header, and keeps a watch short.
fn adapt(request: &mut http::Request<Bytes>, class: Class) -> Result<Quiet, http::Error> {
    let url = std::mem::take(request.uri_mut());
    let host = url.authority().map_or("", |authority| authority.as_str());
    request.headers_mut().insert(HOST, HeaderValue::from_str(host)?);

    let parameters = || url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
    let quiet = match class {
        Class::Watch if parameters().any(|pair| pair == "sendInitialEvents=true") => {
            Quiet::EndsWatch
        }
        Class::Watch => Quiet::Fatal,
        _ => Quiet::Harmless,
    };
    *request.uri_mut() = if quiet == Quiet::Fatal {
        let asked =
            parameters().find_map(|pair| pair.strip_prefix("timeoutSeconds=")?.parse().ok());
        let seconds =
            asked.filter(|asked| (1..WATCH_SECONDS).contains(asked)).unwrap_or(WATCH_SECONDS);
        let others = parameters().filter(|pair| !pair.starts_with("timeoutSeconds="));
        let query: String = others.flat_map(|pair| [pair, "&"]).collect();
        format!("{}?{query}timeoutSeconds={seconds}", url.path()).try_into()?
    } else {
        url.path_and_query().cloned().map(Uri::from).unwrap_or_default()
    };
    Ok(quiet)
}

impl Body {
    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let Some(connection) = &self.connection else { return Ok(None) };
        let quiet = self.quiet;
        let too_quiet = async {
            // A reader that was slow has itself kept the socket quiet; let it catch up first.
            tokio::time::sleep(Duration::from_secs(1)).await;
            connection.heard.nothing_for(WATCH_LENGTH + GRACE).await;
        };
        let chunk = tokio::select! {
            biased;
            chunk = next_data(&mut self.data) => chunk?,
            () = too_quiet, if quiet != Quiet::Harmless => {
                connection.distrust_others(quiet);
                self.connection = None;
                return if quiet == Quiet::Fatal { Err(silent()) } else { Ok(None) };
            }
        };
        if let Some(connection) = self.connection.take_if(|_| chunk.is_none()) {
            connection.go_home();
        }
        Ok(chunk)
    }
}
