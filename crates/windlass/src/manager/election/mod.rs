//! Leader election on a Lease, in the form that Go's client honours.
//!
//! [`candidate`] holds the rules, [`elector`] carries them out against a [`store`], and
//! [`Election`] runs that on a thread of its own, where no reconciler can hold it up.

mod announcer;
mod candidate;
mod elector;
mod lease;
mod settings;
mod store;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use tokio::sync::watch;
use tokio::time::timeout;

pub use self::settings::LeaderElection;

use self::announcer::Announcer;
use self::candidate::{Intent, Role};
use self::elector::{Standing, elect};
use self::store::ServerLease;
use super::leases::{Timing, real_now};
use super::thread::{Running, on_own_thread};
use crate::events::{Event, Recorder, Subject};
use crate::health::Health;
use crate::metrics::Metrics;
use crate::transport::{Guard, Transport};
use crate::{Error, ErrorKind, Result};

/// This replica's part in one election.
pub(crate) struct Election {
    pub(super) identity: String,
    pub(super) lease_name: String,
    pub(super) namespace: Option<String>,
    labels: BTreeMap<String, String>,
    pub(super) timing: Timing,
    intent: watch::Sender<Intent>,
    standing: watch::Sender<Standing>,
}

/// Who leads, for the status page.
#[derive(Serialize)]
pub(crate) struct ElectionReport {
    lease: String,
    identity: String,
    leading: bool,
    holder: Option<String>,
    problem: Option<String>,
}

impl Election {
    pub(crate) fn new(settings: LeaderElection, operator: &str) -> Result<Self> {
        let lease_name = settings.lease_name.clone().unwrap_or_else(|| operator.to_owned());
        settings.validate(&lease_name)?;
        Ok(Self {
            identity: format!(
                "{}_{:032x}",
                hostname::get().unwrap_or_default().display(),
                fastrand::u128(..)
            ),
            lease_name,
            namespace: settings.namespace,
            labels: settings.labels,
            timing: settings.timing,
            intent: watch::Sender::new(Intent::Observe),
            standing: watch::Sender::new(Standing::default()),
        })
    }

    /// Starts to follow the Lease, without competing for it yet.
    pub(crate) fn start(
        &self,
        transport: &Transport,
        default_namespace: String,
        metrics: &Metrics,
        health: &Health,
    ) -> Result<Running> {
        let namespace = self.namespace.clone().unwrap_or(default_namespace);
        let span =
            tracing::info_span!("election", lease = format!("{namespace}/{}", self.lease_name));
        let store =
            ServerLease::new(transport, &namespace, &self.lease_name).labelled(self.labels.clone());
        let announcer = Announcer::new(self, metrics, health);
        let (identity, timing, intent) =
            (self.identity.clone(), self.timing, self.intent.subscribe());
        on_own_thread("election", span, async move || {
            let announce = |standing| announcer.announce(standing);
            let count_conflict = || announcer.conflicts.inc();
            elect(&store, identity, timing, intent, announce, count_conflict).await;
        })
    }

    /// Who leads, as far as is known.
    pub(crate) fn holder(&self) -> Option<String> {
        self.standing.borrow().lease.holder().map(str::to_owned)
    }

    /// Competes for the Lease, and returns once this replica leads.
    pub(crate) async fn win(&self) {
        self.intent.send_replace(Intent::Campaign);
        self.wait_for(|standing| matches!(standing.role, Role::Leader { .. })).await;
    }

    /// Returns once this replica has led and can no longer show that it does.
    pub(crate) async fn lost(&self) -> Error {
        let standing = self.wait_for(|standing| matches!(standing.role, Role::Lost(_))).await;
        lapse(&self.lease_name, standing.lapsed_at(real_now()).unwrap_or_default())
    }

    /// Leaves the election, and says whether that meant handing back the Lease.
    pub(crate) async fn resign(&self) -> bool {
        let led = self.standing.borrow().leads_at(real_now());
        self.intent.send_replace(Intent::Resign);
        let over =
            self.wait_for(|standing| matches!(standing.role, Role::Lost(_) | Role::Resigned));
        let resigned = timeout(self.timing.request_timeout(), over)
            .await
            .is_ok_and(|standing| standing.role == Role::Resigned);
        if led && !resigned {
            tracing::warn!(
                "cannot release the Lease, so the next leader must wait for it to expire"
            );
        }
        led && resigned
    }

    /// Lets writes through only during this replica's term.
    pub(crate) fn while_leading(&self) -> Guard {
        let (standing, unless_lost) = (self.standing.subscribe(), self.unless_lost());
        Arc::new(move || {
            if standing.borrow().leads_at(real_now()) {
                return Ok(());
            }
            unless_lost()?;
            Err(Error::new(ErrorKind::NotLeader, "this replica is not the leader"))
        })
    }

    /// Lets writes through until a term ends other than by resigning.
    pub(crate) fn unless_lost(&self) -> Guard {
        let (standing, lease_name) = (self.standing.subscribe(), self.lease_name.clone());
        Arc::new(move || match standing.borrow().lapsed_at(real_now()) {
            Some(why) => Err(lapse(&lease_name, why)),
            None => Ok(()),
        })
    }

    /// Records on the Lease that this replica has done something, in Go's words.
    pub(crate) fn record(&self, events: &Recorder, deed: &str) {
        let lease = self.standing.borrow().lease.metadata.clone();
        let lease = Subject {
            api_version: "coordination.k8s.io/v1".to_owned(),
            kind: "Lease".to_owned(),
            name: self.lease_name.clone(),
            namespace: lease.namespace,
            uid: lease.uid,
        };
        let note = format!("{} {deed}", self.identity);
        events.record_about(lease, Event::normal("LeaderElection", note));
    }

    pub(crate) fn report(&self) -> ElectionReport {
        let standing = self.standing.borrow();
        ElectionReport {
            lease: self.lease_name.clone(),
            identity: self.identity.clone(),
            leading: standing.leads_at(real_now()),
            holder: standing.lease.holder().map(str::to_owned),
            problem: standing.problem.clone(),
        }
    }

    async fn wait_for(&self, reached: impl FnMut(&Standing) -> bool) -> Standing {
        let mut standing = self.standing.subscribe();
        standing.wait_for(reached).await.expect("`self` holds the sender").clone()
    }
}

fn lapse(lease_name: &str, why: &str) -> Error {
    Error::new(ErrorKind::NotLeader, format!("lost the Lease {lease_name}: {why}"))
}
