//! Dividing the keys among the replicas, through Leases alone.
//!
//! [`member`] holds the rules and [`delegate`] carries them out against a [`store`], on a thread of
//! its own as the election does. [`Sharding`] moves the cache and the controllers to match.

mod delegate;
mod member;
mod roster;
mod store;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, watch};
use tokio::time::{timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use self::delegate::{Delegate, Intent, Standing};
use self::member::{Member, Term};
use self::store::ServerClaims;
use super::election::Election;
use super::leases::{EXPIRED, real_now};
use super::thread::{Running, on_own_thread};
use crate::clusters::Clusters;
use crate::controller::Share;
use crate::health::Readiness;
use crate::names::is_label_value;
use crate::slot::Slots;
use crate::transport::Guard;
use crate::{Cache, Cluster, Error, ErrorKind, Result};

/// Ends the identity under which a sharded replica stands for election.
pub(super) const IDENTITY_SUFFIX: &str = "_sharded";
/// How often to look whether the reconciles in a leaving slot have ended.
const DRAIN_POLL: Duration = Duration::from_millis(25);
/// A deletion is kept in mind for so many lease durations: time to fall behind, die and expire.
const DELETIONS_KEPT: u32 = 20;

/// This replica's part in dividing the keys.
pub(super) struct Sharding {
    election: Arc<Election>,
    lease_name: String,
    pub(super) share: Arc<Share>,
    standing: watch::Sender<Standing>,
    wake: Notify,
    /// Taken when the replica starts. Each controller that was added before holds a clone until
    /// its caches have synced.
    pub(super) first_controllers: Mutex<Option<Arc<()>>>,
}

/// This replica's share, for the status page.
#[derive(Serialize)]
pub(super) struct ShardReport {
    lease: String,
    other_replicas: usize,
    /// Of all keys, from 0 to 1.
    share: f64,
}

impl Sharding {
    /// Takes its names, namespace and pace from `election`. From now on `cache` follows the shard.
    pub(super) fn new(election: &Arc<Election>, cluster: &Cluster) -> Result<Arc<Self>> {
        let group = &election.lease_name;
        if !is_label_value(group) {
            let cause =
                format!("the Lease's name {group:?} must fit a label: at most 63 characters");
            return Err(Error::new(ErrorKind::Config, cause).context("set up sharding"));
        }
        cluster.cache().hold(Slots::NONE);
        let sharding = Arc::new(Self {
            election: election.clone(),
            lease_name: format!("{group}-shard-{:016x}", fastrand::u64(..)),
            share: Arc::new(Share::new(election.timing.lease_duration * DELETIONS_KEPT)),
            standing: watch::Sender::default(),
            wake: Notify::new(),
            first_controllers: Mutex::new(Some(Arc::default())),
        });

        let (metrics, weak) = (cluster.metrics(), Arc::downgrade(&sharding));
        let share =
            metrics.float_gauge("windlass_shard_share", "This replica's part of all keys", &[]);
        let others =
            metrics.gauge("windlass_shard_other_replicas", "Replicas beside this one", &[]);
        metrics.before_scrape(move || {
            let Some(report) = weak.upgrade().map(|sharding| sharding.report()) else {
                return false;
            };
            share.set(report.share);
            others.set(report.other_replicas as i64);
            true
        });
        Ok(sharding)
    }

    /// Takes part until `stop`, and then hands each slot over as its reconciles end. Dropping the
    /// future leaves the Lease to expire.
    pub(super) async fn run(
        self: Arc<Self>,
        cluster: Cluster,
        further: Clusters,
        stop: CancellationToken,
    ) -> Result<()> {
        let _running = self.start(&cluster, stop.clone()).await?;
        let cache = cluster.cache();
        let leave = async {
            stop.cancelled().await;
            self.wake.notify_one();
            // The delegate first lets go of the grant, and then the reconciles end.
            while !self.share.in_use().is_empty() {
                tokio::time::sleep(DRAIN_POLL).await;
            }
            let mut changes = self.standing.subscribe();
            let left = changes.wait_for(|standing| standing.term == Term::Left);
            if timeout(self.election.timing.request_timeout(), left).await.is_err() {
                tracing::warn!(
                    "cannot release the shard, so the others must wait for it to expire"
                );
            }
        };
        tokio::select! {
            error = self.lost() => Err(error),
            () = leave => Ok(()),
            never = self.adopt(cache, &further) => match never {},
            never = self.release(cache) => match never {},
        }
    }

    async fn start(
        self: &Arc<Self>,
        cluster: &Cluster,
        stop: CancellationToken,
    ) -> Result<Running> {
        let Election { lease_name: group, namespace, identity, timing, .. } = &*self.election;
        let namespace = match namespace {
            Some(namespace) => namespace.clone(),
            None => cluster.transport().default_namespace().await?,
        };
        let store = ServerClaims::new(cluster.transport(), &namespace, group);
        let member = Member::new(self.lease_name.clone(), identity.clone(), *timing, real_now());
        let span = tracing::info_span!("shard", lease = format!("{namespace}/{}", self.lease_name));
        let (this, readiness) = (self.clone(), cluster.health().condition("shard"));
        readiness.set_ready();
        let unstarted = self.first_controllers.lock().take().unwrap_or_default();
        on_own_thread("shard", span, async move || {
            let delegate = Delegate {
                store: &store,
                timing: this.election.timing,
                share: &this.share,
                wake: &this.wake,
            };
            let publish = |standing| this.announce(standing, &readiness);
            let intent = Cell::new(Intent::Abstain);
            let current_intent = || {
                intent.set(
                    this.intent(&stop, Arc::strong_count(&unstarted) == 1).unwrap_or(intent.get()),
                );
                intent.get()
            };
            delegate.run(member, current_intent, publish).await;
        })
    }

    /// A leader that is not sharded works on every key, as happens while `--sharded` is rolled out.
    /// Between leaders there is no news.
    ///
    /// A replica with a controller that cannot start would stall its keys, so it leaves them to the
    /// others. The leader works all the same, or one missing CRD could stop every controller.
    fn intent(&self, stop: &CancellationToken, started: bool) -> Option<Intent> {
        if stop.is_cancelled() {
            return Some(Intent::Leave);
        }
        let leader = self.election.holder()?;
        let able = started || leader == self.election.identity;
        Some(if able && leader.ends_with(IDENTITY_SUFFIX) { Intent::Work } else { Intent::Abstain })
    }

    fn announce(&self, now: Standing, readiness: &Readiness) {
        if *self.standing.borrow() == now {
            return;
        }
        // The fences first: logging can block.
        let before = self.standing.send_replace(now.clone());
        match &now.problem {
            Some(problem) => readiness.set_unready(problem),
            None => readiness.set_ready(),
        }
        match (&before.problem, &now.problem) {
            (None, Some(error)) => tracing::warn!(%error, "cannot reach the shards' Leases"),
            (Some(_), None) => tracing::info!("reached the shards' Leases again"),
            _ => {}
        }
        if before.granted != now.granted {
            tracing::info!(
                share = now.granted.fraction(),
                others = now.others,
                "the share has changed"
            );
        }
    }

    /// Starts work on new slots, once reads include their last owner's writes.
    async fn adopt(&self, cache: &Cache, further: &Clusters) -> Infallible {
        let mut changes = self.standing.subscribe();
        loop {
            while self.share.begin_arrival() {
                cache.hold(self.share.in_use());
                further.catch_up();
                cache.catch_up().await;
                self.share.finish_arrival();
            }
            _ = changes.changed().await;
        }
    }

    /// Frees the slots that have been taken away, each as soon as its reconciles have ended.
    async fn release(&self, cache: &Cache) -> Infallible {
        let mut changes = self.standing.subscribe();
        loop {
            let draining = self.share.release_idle();
            self.wake.notify_one();
            cache.hold(self.share.in_use());
            match draining {
                true => tokio::time::sleep(DRAIN_POLL).await,
                false => _ = changes.changed().await,
            }
        }
    }

    /// Returns once this replica can no longer show that its slots are its own.
    pub(super) async fn lost(&self) -> Error {
        let mut changes = self.standing.subscribe();
        loop {
            let standing = changes.borrow_and_update().clone();
            match standing.term {
                Term::Until(until) if real_now() < until => {
                    _ = timeout_at(until, changes.changed()).await
                }
                Term::Until(_) | Term::Lost(_) => return self.refusal(&standing),
                Term::NotBegun | Term::Left => _ = changes.changed().await,
            }
        }
    }

    /// Lets writes through only during this replica's term. It goes by the clock, since after a
    /// pause of the process other threads may wake before the delegate does.
    pub(super) fn while_member(self: &Arc<Self>) -> Guard {
        let this = self.clone();
        Arc::new(move || match &*this.standing.borrow() {
            Standing { term: Term::Until(until), .. } if real_now() < *until => Ok(()),
            standing => Err(this.refusal(standing)),
        })
    }

    fn refusal(&self, standing: &Standing) -> Error {
        let why = match &standing.term {
            Term::Lost(why) => why,
            Term::Until(_) => EXPIRED,
            Term::NotBegun | Term::Left => {
                return Error::new(ErrorKind::NotLeader, "this replica has no shard");
            }
        };
        let problem = standing.problem.as_ref().map(|problem| format!(": {problem}"));
        let message =
            format!("lost the Lease {}: {why}{}", self.lease_name, problem.unwrap_or_default());
        Error::new(ErrorKind::NotLeader, message)
    }

    pub(super) fn report(&self) -> ShardReport {
        let (lease, other_replicas) = (self.lease_name.clone(), self.standing.borrow().others);
        ShardReport { lease, other_replicas, share: self.share.active().fraction() }
    }
}
