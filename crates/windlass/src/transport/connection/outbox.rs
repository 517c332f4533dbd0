//! Holds back what is written until the tasks that are ready have had their turn.
//!
//! A batch of replies leads to a batch of requests. A write for each would cost a system call, and
//! wake the server once more.

use std::io::{self, IoSlice};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;

use tokio::time::Instant;

const MAX_BYTES: usize = 32 << 10;
/// The alarm does not ring while some task blocks the thread that it was set on.
const LONGEST_HOLD: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Outbox {
    bytes: Vec<u8>,
    alarm: Option<Arc<Alarm>>,
}

/// Tells the wake-up that follows the other tasks from those that they cause.
struct Alarm {
    rang: AtomicBool,
    task: Waker,
    set_at: Instant,
}

impl Outbox {
    /// Takes all of `data` and gives its length, unless there is no room.
    pub(super) fn hold(&mut self, cx: &Context<'_>, data: &[IoSlice<'_>]) -> Option<usize> {
        let length = data.iter().map(|part| part.len()).sum();
        if self.bytes.len() + length > MAX_BYTES {
            return None;
        }
        if self.bytes.is_empty() {
            let alarm = Arc::new(Alarm {
                rang: false.into(),
                task: cx.waker().clone(),
                set_at: Instant::now(),
            });
            let waker = Waker::from(self.alarm.insert(alarm).clone());
            // Its first poll hands the waker to the runtime, for when it has nothing else to do.
            _ = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&waker));
        }
        data.iter().for_each(|part| self.bytes.extend_from_slice(part));
        Some(length)
    }

    pub(super) fn is_due(&self) -> bool {
        let is_due =
            |alarm: &Arc<Alarm>| alarm.rang.load(SeqCst) || alarm.set_at.elapsed() >= LONGEST_HOLD;
        !self.bytes.is_empty() && self.alarm.as_ref().is_some_and(is_due)
    }

    /// Passes all that it holds to `send`. After a failure it holds nothing.
    pub(super) fn empty(
        &mut self,
        mut send: impl FnMut(&[u8]) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<()>> {
        while !self.bytes.is_empty() {
            let sent = ready!(send(&self.bytes)).inspect_err(|_| self.bytes.clear())?;
            self.bytes.drain(..sent);
        }
        Poll::Ready(Ok(()))
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.rang.store(true, SeqCst);
        self.task.wake_by_ref();
    }
}
