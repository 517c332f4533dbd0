//! One HTTP/2 connection.
//!
//! This uses h2 without hyper on top: a request goes from its caller straight into the connection's
//! send queue, and we learn exactly which requests a GOAWAY left untouched.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use h2::client::SendRequest;
use h2::{Ping, PingPong, Reason, RecvStream};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tower::BoxError;

use super::dial::Dialed;
use super::pace::Slack;
use super::socket::Heard;
use super::{Failure, broken, silent};
use crate::transport::request::Class;
use crate::{Error, Result};

/// The most that the server may send ahead of a stream's reader: the bound on memory in flight.
const STREAM_WINDOW: u32 = 1 << 20;
const MAX_FRAME: u32 = 128 << 10;
/// Even if the server allows more.
const MAX_STREAMS: usize = 250;
/// Room for every stream's window, so that unread streams cannot stall the others. It is a
/// promise, not an allocation, and is doubled because h2 hands it back only in large steps.
const CONNECTION_WINDOW: u32 = 2 * STREAM_WINDOW * MAX_STREAMS as u32;
const PING_AFTER: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(7);
/// How long a request or a ping goes unanswered before that counts against its connection.
const PATIENCE: Duration = Duration::from_secs(1);
/// While traffic is dense, a reply may lie unread for this part of the time that the last one took.
const REPLY_SLACK_DIVISOR: u32 = 3;
const LONGEST_REPLY_SLACK: Duration = Duration::from_millis(8);
/// With no more calls under way than this, there is nothing to batch.
const FEW_CALLS: usize = 4;
/// An event may lie unread for this long.
const EVENT_SLACK: Duration = Duration::from_millis(10);

/// Dropping it lets the streams that are open finish, then closes the socket.
pub(super) struct Connection {
    sender: SendRequest<Bytes>,
    /// Each stream holds a clone, which is how they are counted.
    seats: Arc<Seat>,
    pub generation: u64,
}

struct Seat(Arc<Pulse>);

/// What is known about whether the other end is still there.
struct Pulse {
    heard: Heard,
    slack: Slack,
    /// It may be gone, so new requests go elsewhere.
    doubted: AtomicBool,
    /// It is taken to be gone, and the connection was closed for that.
    fell_silent: AtomicBool,
}

/// Casts doubt on a connection if its request is given up, and not a byte has come since it was
/// sent. A Lease renewal with a short deadline then gets a new connection for its next attempt, long
/// before a ping would time out.
struct Waiting<'a> {
    pulse: &'a Pulse,
    since: Instant,
}

/// A stream that is reserved but not yet opened.
pub(in crate::transport) struct Stream {
    sender: SendRequest<Bytes>,
    seat: Arc<Seat>,
}

pub(in crate::transport) struct Body {
    data: RecvStream,
    seat: Arc<Seat>,
}

impl Connection {
    pub(super) async fn open(dialed: Dialed, generation: u64) -> Result<Self, BoxError> {
        let (opened, opening) = oneshot::channel();
        let pulse = Arc::new(Pulse {
            heard: dialed.heard.clone(),
            slack: dialed.slack.clone(),
            doubted: false.into(),
            fell_silent: false.into(),
        });
        tokio::spawn(drive(dialed, opened, pulse.clone()));
        let sender = opening.await??;
        Ok(Self { sender, seats: Arc::new(Seat(pulse)), generation })
    }

    /// False after a GOAWAY or a failure, and while the server seems not to answer.
    pub(super) fn takes_requests(&mut self) -> bool {
        let Seat(pulse) = &*self.seats;
        let ready = self.sender.poll_ready(&mut Context::from_waker(Waker::noop()));
        !matches!(ready, Poll::Ready(Err(_)))
            && !pulse.doubted.load(Ordering::Relaxed)
            && pulse.heard.quiet_for() < PING_AFTER + PATIENCE
    }

    pub(super) fn has_room(&self) -> bool {
        let streams = Arc::strong_count(&self.seats) - 1;
        streams < self.sender.current_max_send_streams().min(MAX_STREAMS)
    }

    pub(super) fn reserve(&self) -> Stream {
        Stream { sender: self.sender.clone(), seat: self.seats.clone() }
    }
}

/// Runs a connection until it fails, falls silent, or has neither a handle nor a stream left.
async fn drive(
    dialed: Dialed,
    mut opened: oneshot::Sender<Result<SendRequest<Bytes>, BoxError>>,
    pulse: Arc<Pulse>,
) {
    let greeting = async {
        let (sender, mut connection) = h2::client::Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(MAX_FRAME)
            .enable_push(false)
            // Frames that cross our cancellation of their stream are no abuse.
            .max_local_error_reset_streams(None)
            .handshake(dialed.io)
            .await?;
        let mut pings = connection.ping_pong().ok_or("no pings")?;
        // The server's stream limit arrives before its first answer to a ping.
        tokio::select! {
            biased;
            ended = &mut connection => {
                ended?;
                return Err("the server closed the connection".into());
            }
            pong = pings.ping(Ping::opaque()) => pong?,
        };
        Ok((sender, connection, pings))
    };
    let greeted = tokio::select! {
        greeted = greeting => greeted,
        () = opened.closed() => return,
    };
    let (sender, connection, pings) = match greeted {
        Ok(parts) => parts,
        Err(error) => return drop(opened.send(Err(error))),
    };
    let _ = opened.send(Ok(sender));

    // The connection outlives the `select!`, so that its streams fail only once the cause is noted.
    let mut connection = pin!(connection);
    let watchdog = pin!(until_silent(pings, &pulse.heard));
    tokio::select! {
        biased;
        ended = &mut connection => tracing::debug!(error = ended.err().map(tracing::field::display), "Connection closed"),
        () = watchdog => {
            tracing::warn!("The API server does not answer pings; closing the connection");
            pulse.fell_silent.store(true, Ordering::Relaxed);
        }
    }
}

async fn until_silent(mut pings: PingPong, heard: &Heard) {
    loop {
        heard.nothing_for(PING_AFTER).await;
        // Timed from the ping, as the quiet before it may be ours: a suspended process reads
        // nothing. An answer that is stuck behind data is no silence either.
        let unanswered = async {
            tokio::time::sleep(PING_TIMEOUT).await;
            heard.nothing_for(PING_AFTER + PING_TIMEOUT).await;
        };
        tokio::select! {
            biased;
            Ok(_) = pings.ping(Ping::opaque()) => {}
            () = unanswered => return,
        }
    }
}

impl Stream {
    pub(super) async fn exchange(
        self,
        request: http::Request<Bytes>,
        class: Class,
    ) -> Result<http::Response<Body>, Failure> {
        let Self { mut sender, seat } = self;
        let (head, body) = request.into_parts();
        let (reply, mut upload) = sender
            .send_request(http::Request::from_parts(head, ()), body.is_empty())
            .map_err(|error| Failure::Unsent(seat.explain(error)))?;
        if !body.is_empty() {
            // If this fails, the reply says why, or is an early refusal.
            let _ = upload.send_data(body, true);
        }
        let waiting = Waiting { pulse: &seat.0, since: Instant::now() };
        let reply = reply.await;
        seat.0.slack.set(match class {
            Class::Call if Arc::strong_count(&seat) - 1 <= FEW_CALLS => Duration::ZERO,
            Class::Call => (waiting.since.elapsed() / REPLY_SLACK_DIVISOR).min(LONGEST_REPLY_SLACK),
            _ => EVENT_SLACK,
        });
        drop(waiting);
        match reply {
            Ok(reply) => Ok(reply.map(|data| Body { data, seat })),
            // h2 reports a GOAWAY only to the streams that the server says it did not process.
            Err(error)
                if error.is_remote()
                    && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM)) =>
            {
                Err(Failure::Unsent(seat.explain(error)))
            }
            Err(error) => Err(Failure::Lost(seat.explain(error))),
        }
    }
}

impl Body {
    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let Some(chunk) = self.data.data().await else { return Ok(None) };
        let chunk = chunk.map_err(|error| self.seat.explain(error))?;
        self.data.flow_control().release_capacity(chunk.len()).map_err(broken)?;
        Ok(Some(chunk))
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let waited = self.since.elapsed();
        if waited >= PATIENCE && self.pulse.heard.quiet_for() >= waited {
            self.pulse.doubted.store(true, Ordering::Relaxed);
        }
    }
}

impl Seat {
    fn explain(&self, error: h2::Error) -> Error {
        if self.0.fell_silent.load(Ordering::Relaxed) { silent() } else { broken(error) }
    }
}
