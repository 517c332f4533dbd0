//! A TCP stream that remembers when it last heard from the other end, and is read at a [`Pace`].
//!
//! To be read on a timer it leaves the reactor, which would otherwise wake for each packet.

use std::io::{self, IoSlice, Read, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep_until};

use super::outbox::Outbox;
use super::pace::{Pace, Slack};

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
    pace: Pace,
    outbox: Outbox,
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
    pub(super) fn new(stream: TcpStream, heard: Heard, slack: Slack) -> Self {
        let pace = Pace::new(slack, Instant::now());
        Self {
            mode: Mode::Woken(stream),
            heard,
            pace,
            outbox: Outbox::default(),
            reader: None,
            writer: None,
        }
    }

    /// Notes a read, and sets when the next one is. If the buffer was `filled`, that is at once.
    fn note(&mut self, bytes: usize, filled: bool) -> io::Result<()> {
        let now = Instant::now();
        if bytes > 0 {
            *self.heard.0.lock() = now;
        }
        let next = self.pace.after_read(bytes, now).map(|pause| now + pause);
        match (&mut self.mode, next) {
            (Mode::Ticking(..), Some(_)) if filled => {}
            (Mode::Ticking(_, tick), Some(next)) => tick.as_mut().reset(next),
            _ => self.set_mode(next)?,
        }
        Ok(())
    }

    /// Changes to ticking from the given instant on, or with none to being woken.
    fn set_mode(&mut self, first_tick: Option<Instant>) -> io::Result<()> {
        if first_tick.is_some() == matches!(self.mode, Mode::Ticking(..)) {
            return Ok(());
        }
        [self.reader.take(), self.writer.take()].into_iter().flatten().for_each(Waker::wake);
        self.mode = match (std::mem::replace(&mut self.mode, Mode::Closed), first_tick) {
            (Mode::Woken(stream), Some(at)) => {
                Mode::Ticking(stream.into_std()?, Box::pin(sleep_until(at)))
            }
            (Mode::Ticking(stream, _), None) => Mode::Woken(TcpStream::from_std(stream)?),
            (mode, _) => mode,
        };
        Ok(())
    }

    fn woken(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        self.set_mode(None)?;
        match &mut self.mode {
            Mode::Woken(stream) => Ok(Pin::new(stream)),
            _ => Err(io::ErrorKind::NotConnected.into()),
        }
    }

    fn send(&mut self, cx: &mut Context<'_>, data: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        if let Mode::Ticking(stream, _) = &mut self.mode
            && let Some(written) = unless_blocked(stream.write_vectored(data))?
        {
            return Poll::Ready(Ok(written));
        }
        let written = self.woken()?.poll_write_vectored(cx, data);
        self.writer = written.is_pending().then(|| cx.waker().clone());
        written
    }

    fn send_outbox(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut outbox = std::mem::take(&mut self.outbox);
        let sent = outbox.empty(|bytes| self.send(cx, &[IoSlice::new(bytes)]));
        self.outbox = outbox;
        sent
    }

    fn receive(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        while let Mode::Ticking(stream, tick) = &mut self.mode {
            ready!(tick.as_mut().poll(cx));
            let read = unless_blocked(stream.read(buffer.initialize_unfilled()))?;
            buffer.advance(read.unwrap_or(0));
            self.note(read.unwrap_or(0), buffer.remaining() == 0)?;
            if read.is_some() {
                return Poll::Ready(Ok(()));
            }
        }
        let room = buffer.remaining();
        ready!(self.woken()?.poll_read(cx, buffer))?;
        Poll::Ready(self.note(room - buffer.remaining(), false))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // Only HTTP/2 is ever dense, and it reads whenever it is woken. If the write fails, the read
        // gives the replies that have arrived, and then tells of the failure.
        if self.outbox.is_due() {
            _ = self.send_outbox(cx);
        }
        let read = self.receive(cx, buffer);
        // No tick is left to make up for an alarm that does not ring.
        if matches!(self.mode, Mode::Woken(_)) {
            _ = self.send_outbox(cx);
        }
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
        if self.pace.is_dense()
            && let Some(length) = self.outbox.hold(cx, data)
        {
            return Poll::Ready(Ok(length));
        }
        ready!(self.send_outbox(cx))?;
        self.send(cx, data)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// Leaves the outbox alone, since HTTP/2 flushes after each request.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.send_outbox(cx))?;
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
        Socket::new(stream, Heard::now(), Slack::default())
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

    #[tokio::test]
    async fn what_is_held_back_under_dense_traffic_leaves_in_order() {
        let slack = Slack::default();
        slack.set(Duration::from_secs(1));
        let mut socket = echoed().await;
        socket.pace = Pace::new(slack, Instant::now());
        while !socket.pace.is_dense() {
            socket.pace.after_read(1, Instant::now());
        }
        socket.write_all(b"held").await.unwrap();
        assert_eq!(socket.read_u32().await.unwrap().to_be_bytes(), *b"held");

        let parts = [vec![1; 10], vec![2; 100_000], vec![3; 10]];
        for part in &parts {
            socket.write_all(part).await.unwrap();
        }
        socket.shutdown().await.unwrap();
        let mut received = Vec::new();
        socket.read_to_end(&mut received).await.unwrap();
        assert!(received == parts.concat());
    }

    #[tokio::test(start_paused = true)]
    async fn ticking_starts_with_a_flood_and_stops_after_it() {
        let mut socket = echoed().await;
        socket.note(1 << 20, false).unwrap();
        assert!(matches!(socket.mode, Mode::Ticking(..)));
        assert!(tokio::time::timeout(Duration::from_millis(20), socket.read_u8()).await.is_err());
        assert!(matches!(socket.mode, Mode::Woken(_)));
    }
}
