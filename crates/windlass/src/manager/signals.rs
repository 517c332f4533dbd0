//! SIGTERM and Ctrl-C.

use std::io;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

/// What the last steps of a shutdown may take once the grace period is over.
pub(super) const OVERTIME: Duration = Duration::from_secs(5);

/// Cancels `stop` on the first signal. Ends the process on the second, or if it outlives the grace
/// period.
///
/// This has a thread of its own, so that it works before the manager runs, after it has returned,
/// and while every worker thread is blocked.
pub(super) fn listen(stop: CancellationToken, grace_period: Duration) -> crate::Result<()> {
    super::thread::spawn("signals", Signals::register, async move |mut signals| {
        signals.next().await;
        stop.cancel();
        match tokio::time::timeout(grace_period + OVERTIME, signals.next()).await {
            Ok(()) => tracing::warn!("exiting at once on a second signal"),
            Err(_) => {
                tracing::error!("exiting, as the process is still alive past its grace period")
            }
        }
        std::process::exit(1);
    })
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn register() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn register() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
