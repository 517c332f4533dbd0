//! A TCP stream that remembers when it last heard from the other end, and takes a flood in gulps.
//!
//! The API server writes a list in pieces of about 4 KiB. A client that keeps up with it is woken
//! for each of them, which costs more than decrypting it. So while data pours in, the socket leaves
//! the reactor and is emptied once a timer tick instead.

use std::io::{self, IoSlice, Read, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep};

/// A flood is this many bytes within `FLOOD_SPAN`, which ordinary calls and events do not reach.
const FLOOD_BYTES: usize = 128 << 10;
const FLOOD_SPAN: Duration = Duration::from_millis(8);
/// Timers round this up to their next millisecond.
const TICK: Duration = Duration::from_micros(100);

pub(super) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// When bytes last arrived. Clones share the time.
#[derive(Clone)]
pub(super) struct Heard(Arc<Mutex<Instant>>);

impl Heard {
    pub(super) fn now() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    pub(super) fn quiet_for(&self) -> Duration {
        self.0.lock().elapsed()
    }

    /// Returns once nothing has arrived for `span`.
    pub(super) async fn nothing_for(&self, span: Duration) {
        while let Some(left) = span.checked_sub(self.quiet_for()).filter(|left| !left.is_zero()) {
            tokio::time::sleep(left).await;
        }
    }
}

pub(super) struct Socket {
    mode: Mode,
    heard: Heard,
    span_start: Instant,
    span_bytes: usize,
    /// Who last had to wait. A change of mode drops what they wait on.
    reader: Option<Waker>,
    writer: Option<Waker>,
}

enum Mode {
    /// The reactor wakes us when there is something to read.
    Woken(TcpStream),
    /// We look at each tick.
    Ticking(std::net::TcpStream, Pin<Box<Sleep>>),
    /// Changing between the two failed.
    Closed,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, heard: Heard) -> Self {
        Self {
            mode: Mode::Woken(stream),
            heard,
            span_start: Instant::now(),
            span_bytes: 0,
            reader: None,
            writer: None,
        }
    }

    /// Counts `bytes`, and changes mode where a flood begins or ends.
    fn note(&mut self, bytes: usize) -> io::Result<()> {
        let now = Instant::now();
        if bytes > 0 {
            *self.heard.0.lock() = now;
        }
        self.span_bytes += bytes;
        let is_flood = self.span_bytes >= FLOOD_BYTES;
        if !is_flood && now - self.span_start < FLOOD_SPAN {
            return Ok(());
        }
        (self.span_start, self.span_bytes) = (now, 0);
        self.set_ticking(is_flood)
    }

    fn set_ticking(&mut self, ticking: bool) -> io::Result<()> {
        if ticking == matches!(self.mode, Mode::Ticking(..)) {
            return Ok(());
        }
        [self.reader.take(), self.writer.take()].into_iter().flatten().for_each(Waker::wake);
        self.mode = match std::mem::replace(&mut self.mode, Mode::Closed) {
            Mode::Woken(stream) => {
                Mode::Ticking(stream.into_std()?, Box::pin(tokio::time::sleep(TICK)))
            }
            Mode::Ticking(stream, _) => Mode::Woken(TcpStream::from_std(stream)?),
            Mode::Closed => Mode::Closed,
        };
        Ok(())
    }

    fn woken(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        self.set_ticking(false)?;
        match &mut self.mode {
            Mode::Woken(stream) => Ok(Pin::new(stream)),
            _ => Err(io::ErrorKind::NotConnected.into()),
        }
    }

    fn receive(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        while let Mode::Ticking(stream, tick) = &mut self.mode {
            ready!(tick.as_mut().poll(cx));
            let read = unless_blocked(stream.read(buffer.initialize_unfilled()))?;
            buffer.advance(read.unwrap_or(0));
            if buffer.remaining() > 0 {
                tick.as_mut().reset(Instant::now() + TICK);
            }
            self.note(read.unwrap_or(0))?;
            if read.is_some() {
                return Poll::Ready(Ok(()));
            }
        }
        let room = buffer.remaining();
        ready!(self.woken()?.poll_read(cx, buffer))?;
        Poll::Ready(self.note(room - buffer.remaining()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = self.receive(cx, buffer);
        self.reader = read.is_pending().then(|| cx.waker().clone());
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(data)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let Mode::Ticking(stream, _) = &mut self.mode
            && let Some(written) = unless_blocked(stream.write_vectored(data))?
        {
            return Poll::Ready(Ok(written));
        }
        let written = self.woken()?.poll_write_vectored(cx, data);
        self.writer = written.is_pending().then(|| cx.waker().clone());
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.woken()?.poll_shutdown(cx)
    }
}

fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// A socket whose other end sends back what it gets.
    async fn echoed() -> Socket {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (mut input, mut output) = listener.accept().await.unwrap().0.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut input, &mut output).await });
        Socket::new(stream, Heard::now())
    }

    #[tokio::test]
    async fn a_flood_in_both_directions_from_two_tasks_arrives_whole() {
        let sent: Vec<u8> = (0..=250).collect::<Vec<_>>().repeat(64 << 10);
        let (mut input, mut output) = tokio::io::split(echoed().await);
        let copy = sent.clone();
        tokio::spawn(async move { output.write_all(&copy).await.and(output.shutdown().await) });
        let mut received = Vec::new();
        input.read_to_end(&mut received).await.unwrap();
        assert!(received == sent);
    }

    #[tokio::test(start_paused = true)]
    async fn ticking_starts_with_a_flood_and_stops_after_it() {
        let mut socket = echoed().await;
        socket.note(FLOOD_BYTES - 1).unwrap();
        assert!(matches!(socket.mode, Mode::Woken(_)));
        socket.note(1).unwrap();
        assert!(matches!(socket.mode, Mode::Ticking(..)));
        assert!(tokio::time::timeout(2 * FLOOD_SPAN, socket.read_u8()).await.is_err());
        assert!(matches!(socket.mode, Mode::Woken(_)));
    }
}
