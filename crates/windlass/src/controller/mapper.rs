//! Runs a user's mapper apart from the watch, and again when it fails.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::queue::{Expected, Queue, Signal};
use super::{ReconcileError, Request};
use crate::cache::{Delta, Record};
use crate::{Backoff, Exponential, Key, panic};

const BACKOFF: Exponential = Exponential::new(Duration::from_millis(50), Duration::from_secs(10));
const TIMEOUT: Duration = Duration::from_secs(60);
/// How many states of one object wait for another try. Past that, those in the middle give way.
const MAX_FAILED_STATES: usize = 8;

/// Gives `None` for a state that does not decode.
pub(super) type Map<R> = Box<
    dyn Fn(&Arc<Record>) -> Option<BoxFuture<'static, Result<Vec<R>, ReconcileError>>>
        + Send
        + Sync,
>;

struct Mapper<R> {
    map: Map<R>,
    queue: Queue<R>,
    failed: HashMap<Key, Vec<(Arc<Record>, Signal)>>,
}

pub(super) async fn run<R: Request>(
    map: Map<R>,
    mut changes: mpsc::UnboundedReceiver<(Delta, Expected)>,
    queue: Queue<R>,
) {
    let mut mapper = Mapper { map, queue, failed: HashMap::default() };
    let (mut rounds, mut retry_at) = (0u32, None);
    loop {
        tokio::select! {
            Some((delta, _expected)) = changes.recv() => {
                for record in delta.states() {
                    mapper.attempt(record.clone(), Signal::of(&delta)).await;
                }
            }
            () = sleep_until(retry_at.unwrap_or_else(Instant::now)), if retry_at.is_some() => {
                retry_at = None;
                for (record, signal) in std::mem::take(&mut mapper.failed).into_values().flatten() {
                    mapper.attempt(record, signal).await;
                }
            }
            else => return,
        }
        if mapper.failed.is_empty() {
            rounds = 0;
        } else if retry_at.is_none() {
            rounds = rounds.saturating_add(1);
            retry_at = Some(Instant::now() + BACKOFF.delay(rounds));
        }
    }
}

impl<R: Request> Mapper<R> {
    async fn attempt(&mut self, record: Arc<Record>, signal: Signal) {
        let mapping = async { Some((self.map)(&record)?.await) };
        let error = match timeout(TIMEOUT, panic::contain_async(mapping)).await {
            Ok(Ok(None)) => return,
            Ok(Ok(Some(Ok(requests)))) => {
                return requests
                    .into_iter()
                    .for_each(|request| self.queue.add(request, signal.clone()));
            }
            Ok(Ok(Some(Err(error)))) => error,
            Ok(Err(panic)) => panic.into(),
            Err(_) => format!("no answer in {TIMEOUT:?}").into(),
        };
        tracing::error!(kind = %record.kind(), key = %record.key, %error, "a mapper failed");
        if !error.is_terminal() {
            let states = self.failed.entry(record.key.clone()).or_default();
            if states.len() == MAX_FAILED_STATES {
                states.remove(1);
            }
            states.push((record, signal));
        }
    }
}
