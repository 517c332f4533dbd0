//! Threads for work that no reconciler may hold up.

use std::io;
use std::sync::mpsc;

use tokio::sync::oneshot;

use crate::{Error, ErrorKind, Result};

/// Keeps the work of [`on_own_thread`] going. Dropping it ends that work where it stands.
pub(crate) struct Running {
    _alive: oneshot::Sender<()>,
}

/// Runs `work` until it ends or the result is dropped.
pub(super) fn on_own_thread(
    name: &str,
    span: tracing::Span,
    work: impl AsyncFnOnce() + Send + 'static,
) -> Result<Running> {
    let (alive, dropped) = oneshot::channel();
    let until_dropped = async move |()| {
        let _entered = span.enter();
        tokio::select! {
            () = work() => {}
            _ = dropped => {}
        }
    };
    spawn(name, || Ok(()), until_dropped).map(|()| Running { _alive: alive })
}

/// Starts a thread with a runtime of its own, and returns once `prepare` has run there.
///
/// The runtime is also built there, since dropping one in async code after a failure would panic.
pub(super) fn spawn<T>(
    name: &str,
    prepare: impl FnOnce() -> io::Result<T> + Send + 'static,
    work: impl AsyncFnOnce(T) + Send + 'static,
) -> Result<()> {
    let (report, reported) = mpsc::channel();
    let thread = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let prepared = prepare()?;
            _ = report.send(());
            work(prepared).await;
            io::Result::Ok(())
        })
    };
    let started = std::thread::Builder::new().name(name.to_owned()).spawn(thread);
    let prepared = started.and_then(|thread| match reported.recv() {
        Ok(()) => Ok(()),
        Err(_) => thread.join().unwrap_or_else(|_| Err(io::Error::other("it panicked"))),
    });
    prepared.map_err(|error| {
        Error::new(ErrorKind::Other, format!("start the {name} thread")).with_source(error)
    })
}
