//! Carries out a [`Candidate`]'s steps against a Lease, and publishes where it stands.

use std::pin::pin;

use futures::future::{Fuse, FusedFuture};
use futures::stream::LocalBoxStream;
use futures::{FutureExt, Stream, StreamExt, stream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::candidate::{Candidate, Intent, Reply, Role, Step};
use super::lease::Lease;
use crate::Result;
use crate::manager::leases::{EXPIRED, Timing};

/// One Lease on some server.
pub(super) trait LeaseStore {
    async fn read(&self) -> Result<Option<Lease>>;
    /// Creates or replaces the Lease. None if someone else changed it first.
    async fn write(&self, lease: Lease) -> Result<Option<Lease>>;
    /// The current Lease and each change to it.
    async fn watch(&self) -> Result<LocalBoxStream<'static, Change>>;
    /// Leaves the connections behind, as they may be dead.
    fn reconnect(&self);
}

pub(super) struct Change {
    pub(super) lease: Lease,
    pub(super) deleted: bool,
}

/// What the rest of the process knows of the election.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Standing {
    pub(crate) role: Role,
    pub(crate) lease: Lease,
    /// Whether `lease` is as the server last showed it, rather than yet to be read.
    pub(crate) reached: bool,
    /// Why the Lease is out of reach, if it is.
    pub(crate) problem: Option<String>,
}

impl Standing {
    pub(crate) fn leads_at(&self, now: Instant) -> bool {
        matches!(self.role, Role::Leader { until } if now < until)
    }

    /// Why a term that had begun is over, unless it was given up. This goes by the clock, since
    /// after a pause of the process other threads may wake before the elector does.
    pub(crate) fn lapsed_at(&self, now: Instant) -> Option<&str> {
        match &self.role {
            Role::Leader { until } if *until <= now => Some(EXPIRED),
            Role::Lost(why) => Some(why),
            _ => None,
        }
    }
}

/// Takes part in the election until the Lease is lost or given up.
pub(super) async fn elect(
    store: &impl LeaseStore,
    identity: String,
    timing: Timing,
    mut intent: watch::Receiver<Intent>,
    mut publish: impl FnMut(Standing),
    on_conflict: impl Fn(),
) {
    let mut candidate = Candidate::new(identity, timing, Instant::now());
    let mut request = pin!(Fuse::terminated());
    let mut news = follow(store, timing).boxed_local();
    loop {
        candidate.set_intent(*intent.borrow_and_update());
        let step = candidate.step(Instant::now());
        publish(Standing {
            role: candidate.role().clone(),
            lease: candidate.lease().clone(),
            reached: candidate.is_informed(),
            problem: candidate.problem().map(str::to_owned),
        });
        if candidate.is_over() {
            return;
        }
        let wake_at = match step {
            Step::WaitUntil(instant) => instant,
            Step::Read => {
                request.set(ask(store, None, timing).fuse());
                continue;
            }
            Step::Write(lease) => {
                request.set(ask(store, Some(*lease), timing).fuse());
                continue;
            }
        };
        tokio::select! {
            // The deadline goes first, so that a leader that was paused sends nothing on waking.
            biased;
            () = sleep_until(wake_at) => {}
            changed = intent.changed() => if changed.is_err() { return },
            reply = &mut request, if !request.is_terminated() => {
                let (reply, timed_out) = reply;
                if timed_out {
                    store.reconnect();
                    candidate.set_watching(false);
                    news = follow(store, timing).boxed_local();
                }
                if matches!(reply, Reply::Conflict) {
                    on_conflict();
                }
                candidate.on_reply(reply, Instant::now());
            }
            Some(news) = news.next() => match news {
                News::Watching(watching) => candidate.set_watching(watching),
                News::Changed(change) => {
                    candidate.on_event(change.lease, change.deleted, Instant::now());
                }
            },
        }
    }
}

/// Reads the Lease, or writes `draft`. Also says whether the request went unanswered.
async fn ask(store: &impl LeaseStore, draft: Option<Lease>, timing: Timing) -> (Reply, bool) {
    let current = |lease: Option<Lease>| Reply::Current(lease.map(Box::new));
    let request = async {
        match draft {
            None => store.read().await.map(current),
            Some(draft) => {
                Ok(store.write(draft).await?.map_or(Reply::Conflict, |lease| current(Some(lease))))
            }
        }
    };
    match timing.in_time(request).await {
        Ok(reply) => (reply.unwrap_or_else(|error| Reply::Failed(error.to_string())), false),
        Err(late) => (Reply::Failed(late.to_string()), true),
    }
}

enum News {
    Watching(bool),
    Changed(Box<Change>),
}

/// Watches the Lease for ever, opening the watch again whenever it ends.
fn follow(store: &impl LeaseStore, timing: Timing) -> impl Stream<Item = News> {
    stream::unfold((Instant::now(), false), move |(not_before, mut warned)| async move {
        sleep_until(not_before).await;
        loop {
            match timeout(timing.renew_deadline, store.watch()).await {
                Ok(Ok(changes)) => {
                    let news = stream::iter([News::Watching(true)])
                        .chain(changes.map(|change| News::Changed(Box::new(change))))
                        .chain(stream::iter([News::Watching(false)]));
                    return Some((news, (Instant::now() + timing.retry_period, warned)));
                }
                Ok(Err(error)) if error.is_forbidden() => {
                    if !std::mem::replace(&mut warned, true) {
                        tracing::warn!(%error, "polling the Lease: grant `watch` to spare the server");
                    }
                    sleep(timing.lease_duration).await;
                }
                // Reads take over meanwhile, and report whatever is wrong.
                _ => sleep(timing.retry_period).await,
            }
        }
    })
    .flatten()
}
