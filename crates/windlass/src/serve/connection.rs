//! One connection, from its handshake to its close.

use std::convert::Infallible;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use http_body_util::Full;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use super::{Request, Response, Tls};

pub(super) type Handler = Arc<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>;

/// For the TLS handshake, and for a request's head once its first byte has come.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the 90 s of Go's clients, so that they hang up first: they do not retry a POST
/// that crosses our close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a peer gets to take note that the connection is closing.
const LINGER: Duration = Duration::from_secs(2);
const MAX_HEAD_BYTES: u32 = 64 << 10;

pub(super) async fn serve(
    stream: TcpStream,
    tls: Option<Tls>,
    handler: Handler,
    stop: CancellationToken,
) {
    let peer = stream.peer_addr().ok();
    let served = async {
        stream.set_nodelay(true)?;
        let Some(tls) = tls else { return speak(stream, false, handler, &stop).await };
        let handshake = timeout(HEAD_TIMEOUT, tls.acceptor()?.accept(stream));
        let Some(stream) = stop.run_until_cancelled(handshake).await else { return Ok(()) };
        let stream = stream?.inspect_err(|error| {
            // A TCP probe just hangs up. Anything else is likely a wrong certificate or CA.
            if error.kind() == io::ErrorKind::InvalidData {
                tracing::warn!(?peer, %error, "TLS handshake failed");
            }
        })?;
        let http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        speak(stream, http2, handler, &stop).await
    };
    if let Err(error) = served.await {
        tracing::debug!(?peer, %error, "connection ended");
    }
}

async fn speak(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    http2: bool,
    handler: Handler,
    stop: &CancellationToken,
) -> io::Result<()> {
    let activity = Arc::new(Activity::new());
    let service = service_fn(|request| {
        let (in_flight, response) = (InFlight::new(&activity), handler(request));
        async move {
            let response = response.await;
            drop(in_flight);
            Ok::<_, Infallible>(response.map(Full::new))
        }
    });
    if http2 {
        let connection = http2::Builder::new(TokioExecutor::new())
            .max_header_list_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        return drive(connection, |open| open.graceful_shutdown(), &activity, stop).await;
    }
    // Hyper's own head timeout would also close connections that are merely idle.
    let connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_buf_size(MAX_HEAD_BYTES as usize)
        .serve_connection(
            TokioIo::new(InspectReader::new(&mut stream, |_| activity.heard())),
            service,
        );
    let outcome = drive(connection, |open| open.graceful_shutdown(), &activity, stop).await;
    // Closing over unread input resets the connection, and the peer would lose our refusal.
    let mut sink = tokio::io::sink();
    stop.run_until_cancelled(timeout(LINGER, tokio::io::copy(&mut stream, &mut sink))).await;
    outcome
}

async fn drive<C: Future<Output = hyper::Result<()>>>(
    connection: C,
    finish_up: impl FnOnce(Pin<&mut C>),
    activity: &Activity,
    stop: &CancellationToken,
) -> io::Result<()> {
    let mut connection = pin!(connection);
    tokio::select! {
        biased;
        outcome = &mut connection => return outcome.map_err(io::Error::other),
        () = stop.cancelled() => {}
        () = activity.stalled(IDLE_TIMEOUT) => {}
    }
    finish_up(connection.as_mut());
    tokio::select! {
        biased;
        outcome = connection => outcome.map_err(io::Error::other),
        () = async {
            tokio::time::sleep(LINGER).await;
            activity.stalled(LINGER).await;
        } => Err(io::ErrorKind::TimedOut.into()),
    }
}

/// What a connection is doing, to tell a stalled peer from a slow handler.
struct Activity(Mutex<State>);

struct State {
    requests: usize,
    idle_since: Instant,
    head_since: Option<Instant>,
}

impl Activity {
    fn new() -> Self {
        Self(Mutex::new(State { requests: 0, idle_since: Instant::now(), head_since: None }))
    }

    /// Notes when the first byte of an HTTP/1 request arrives.
    fn heard(&self) {
        let mut state = self.0.lock();
        if state.requests == 0 {
            state.head_since.get_or_insert_with(Instant::now);
        }
    }

    /// Returns once there has been no request for `idle`, or a request's head is overdue.
    async fn stalled(&self, idle: Duration) {
        loop {
            let now = Instant::now();
            let look_again = now + idle.min(HEAD_TIMEOUT);
            let deadline = match *self.0.lock() {
                State { requests: 1.., .. } => look_again,
                State { head_since: Some(since), .. } => since + idle.min(HEAD_TIMEOUT),
                State { idle_since, .. } => idle_since + idle,
            };
            if deadline <= now {
                return;
            }
            sleep_until(deadline.min(look_again)).await;
        }
    }
}

struct InFlight(Arc<Activity>);

impl InFlight {
    fn new(activity: &Arc<Activity>) -> Self {
        let mut state = activity.0.lock();
        state.requests += 1;
        state.head_since = None;
        Self(activity.clone())
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.requests -= 1;
        state.idle_since = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use http::StatusCode;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
    use tokio::time::sleep;

    use super::*;
    use crate::serve::{BodyBudget, read_body, text};

    /// A connection to a handler that takes a minute over `/slow` and echoes bodies under 100 bytes.
    fn connect(stop: &CancellationToken) -> DuplexStream {
        let handler: Handler = Arc::new(|request| {
            async move {
                if request.uri() == "/slow" {
                    sleep(Duration::from_secs(60)).await;
                }
                match read_body(request.into_body(), 100, &BodyBudget::new(0)).await {
                    Ok(body) => text(StatusCode::OK, body),
                    Err(error) => text(error.status(), error.to_string()),
                }
            }
            .boxed()
        });
        let (client, server) = tokio::io::duplex(1 << 16);
        let stop = stop.clone();
        tokio::spawn(async move { speak(server, false, handler, &stop).await });
        client
    }

    /// Sends `request`, and returns all that came back and the seconds until the server hung up.
    async fn exchange(client: &mut DuplexStream, request: &str) -> (String, u64) {
        let (start, mut reply) = (Instant::now(), String::new());
        client.write_all(request.as_bytes()).await.unwrap();
        client.read_to_string(&mut reply).await.unwrap();
        (reply, start.elapsed().as_secs())
    }

    async fn once(request: &str) -> (String, u64) {
        exchange(&mut connect(&CancellationToken::new()), request).await
    }

    #[tokio::test(start_paused = true)]
    async fn an_unfinished_head_is_cut_off() {
        let (reply, seconds) = once("GET / HTTP/1.1\r\nHost:").await;
        assert_eq!(reply, "");
        assert!((10..15).contains(&seconds), "{seconds}");
    }

    #[tokio::test(start_paused = true)]
    async fn an_unfinished_body_is_refused() {
        let (reply, seconds) = once("POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf").await;
        assert!(reply.starts_with("HTTP/1.1 408") && reply.ends_with("too slowly"), "{reply}");
        assert_eq!(seconds, 10);
    }

    #[tokio::test(start_paused = true)]
    async fn a_large_body_is_refused_whether_announced_or_not() {
        let announced = "POST / HTTP/1.1\r\nContent-Length: 100\r\n\r\n".to_owned();
        let chunks = format!("32\r\n{}\r\n", "x".repeat(50)).repeat(2);
        let chunked = format!("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}");
        for request in [announced, chunked] {
            let (reply, seconds) = once(&request).await;
            assert!(reply.starts_with("HTTP/1.1 413") && reply.ends_with("100 bytes"), "{reply}");
            assert_eq!(seconds, 0);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_large_head_is_refused() {
        let (reply, _) = once(&format!("GET / HTTP/1.1\r\nX: {}", "x".repeat(2 << 20))).await;
        assert!(reply.starts_with("HTTP/1.1 431"), "{reply}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_quiet_connection_outlasts_the_idle_timeout_of_go_clients() {
        let mut client = connect(&CancellationToken::new());
        sleep(Duration::from_secs(100)).await;
        let (reply, seconds) = exchange(&mut client, "GET /slow HTTP/1.1\r\n\r\n").await;
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
        assert_eq!(seconds, 60 + 120);
    }

    #[tokio::test(start_paused = true)]
    async fn stopping_lets_a_request_finish() {
        let stop = CancellationToken::new();
        let mut client = connect(&stop);
        let ((reply, seconds), ()) =
            tokio::join!(exchange(&mut client, "GET /slow HTTP/1.1\r\n\r\n"), async {
                sleep(Duration::from_secs(1)).await;
                stop.cancel();
            });
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
        assert_eq!(seconds, 60);
    }
}
