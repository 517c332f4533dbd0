//! Credentials, kept current while the process runs.
//!
//! Settings are read again once a minute in the background, and at once when credentials expire or
//! the server refuses them. A failed reading leaves the last good one in use.

mod headers;
mod load;
mod plugin;
mod tls;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;
use http::HeaderMap;
use hyper_util::client::proxy::matcher::Intercept;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::load::Loader;
pub(super) use self::tls::Tls;
use super::config::{Server, Source};
use crate::{Error, ErrorKind, Result};

const REREAD_EVERY: Duration = Duration::from_secs(60);
/// A server that refuses every request must not make us run a plugin in a loop.
const REREAD_AT_MOST_EVERY: Duration = Duration::from_secs(1);

/// All that it takes to reach the server, as of one reading of the settings.
pub(super) struct Access {
    /// Where the settings came from, for messages.
    pub origin: String,
    pub server: Server,
    pub proxy: Option<Intercept>,
    pub tls: Option<Tls>,
    pub namespace: String,
    /// Authorization and impersonation.
    pub headers: HeaderMap,
    /// Grows when certificates change, which makes older connections unfit for new requests.
    pub generation: u64,
    expires: Option<SystemTime>,
    refused: AtomicBool,
}

pub(super) struct Credentials {
    state: Mutex<State>,
    loader: Mutex<Loader>,
}

struct State {
    current: Option<Arc<Access>>,
    /// When the last reading began.
    read_at: Option<Instant>,
    reading: Option<Reading>,
}

type Reading = Shared<oneshot::Receiver<Result<Arc<Access>>>>;

impl Credentials {
    pub(super) fn new(source: Source) -> Arc<Self> {
        let state = State { current: None, read_at: None, reading: None };
        Arc::new(Self { state: Mutex::new(state), loader: Mutex::new(Loader::new(source)) })
    }

    pub(super) async fn current(self: &Arc<Self>) -> Result<Arc<Access>> {
        let reading = {
            let mut state = self.state.lock();
            match state.current.clone().filter(|access| !access.has_expired()) {
                Some(access) => {
                    if state.read_at.is_some_and(|at| at.elapsed() >= REREAD_EVERY) {
                        drop(self.read(&mut state));
                    }
                    return Ok(access);
                }
                None => self.read(&mut state),
            }
        };
        finish(reading).await
    }

    /// Reads the settings again after the server, or its certificate, did not go with `refused`.
    /// Returns whether there is something new to try.
    pub(super) async fn replace(self: &Arc<Self>, refused: &Arc<Access>) -> bool {
        refused.refused.store(true, Ordering::Relaxed);
        let reading = {
            let mut state = self.state.lock();
            if state.current.as_ref().is_some_and(|current| current.differs_from(refused)) {
                return true;
            }
            self.read(&mut state)
        };
        finish(reading).await.is_ok_and(|fresh| fresh.differs_from(refused))
    }

    /// Waits for the reading under way, if there is one.
    #[cfg(test)]
    pub(super) async fn settle(&self) {
        let reading = self.state.lock().reading.clone();
        futures::future::OptionFuture::from(reading).await;
    }

    /// Starts a reading, or joins the one under way.
    ///
    /// It gets a thread of its own. A task would tie the Lease's credentials to a runtime that
    /// reconcilers may block, and a hung plugin on tokio's blocking pool would hold up the exit.
    fn read(self: &Arc<Self>, state: &mut State) -> Reading {
        if let Some(reading) = &state.reading {
            return reading.clone();
        }
        let (done, reading) = oneshot::channel();
        let reading = reading.shared();
        let (this, previous, now) = (self.clone(), state.current.clone(), Instant::now());
        let wait = state
            .read_at
            .map_or(Duration::ZERO, |at| (at + REREAD_AT_MOST_EVERY).duration_since(now));
        let thread = std::thread::Builder::new().name("windlass-config".into()).spawn(move || {
            std::thread::sleep(wait);
            let loaded = this.loader.lock().load(previous.as_deref()).map(Arc::new);
            if let (Err(error), Some(_)) = (&loaded, &previous) {
                tracing::warn!(%error, "Cannot renew the credentials");
            }
            let current = loaded.clone().ok().or(previous);
            *this.state.lock() = State { current, read_at: Some(now + wait), reading: None };
            let _ = done.send(loaded);
        });
        if thread.is_ok() {
            state.reading = Some(reading.clone());
        }
        reading
    }
}

async fn finish(reading: Reading) -> Result<Arc<Access>> {
    let lost = |_| Err(Error::new(ErrorKind::Other, "cannot run a thread to read the credentials"));
    reading.await.unwrap_or_else(lost)
}

impl Access {
    fn has_expired(&self) -> bool {
        self.expires.is_some_and(|at| at <= SystemTime::now())
    }

    fn differs_from(&self, other: &Self) -> bool {
        self.generation != other.generation || self.headers != other.headers
    }
}
