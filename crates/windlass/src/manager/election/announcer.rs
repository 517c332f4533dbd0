//! Makes known where the elector stands.

use tokio::sync::watch;

use super::Election;
use super::candidate::Role;
use super::elector::Standing;
use crate::health::{Health, Readiness};
use crate::metrics::{Counter, Gauge, Metrics};

/// Passes the elector's standing on to the fences, the log, the metrics and readiness.
pub(super) struct Announcer {
    standing: watch::Sender<Standing>,
    leading: Gauge,
    reachable: Gauge,
    pub(super) conflicts: Counter,
    readiness: Readiness,
}

impl Announcer {
    pub(super) fn new(election: &Election, metrics: &Metrics, health: &Health) -> Self {
        let labels = &[("name", election.lease_name.as_str())];
        Self {
            standing: election.standing.clone(),
            leading: metrics.gauge(
                "leader_election_master_status",
                "1 if this replica leads, 0 if it stands by",
                labels,
            ),
            reachable: metrics.gauge(
                "windlass_leader_election_lease_reachable",
                "0 while requests for the Lease fail",
                labels,
            ),
            conflicts: metrics.counter(
                "leader_election_slowpath_total",
                "Writes of the Lease that were refused because it had changed",
                labels,
            ),
            readiness: health.condition("leader-election"),
        }
    }

    pub(super) fn announce(&self, now: Standing) {
        if *self.standing.borrow() == now {
            return;
        }
        // The fences first: logging can block.
        let before = self.standing.send_replace(now.clone());
        let leads = |standing: &Standing| matches!(standing.role, Role::Leader { .. });
        self.leading.set(leads(&now).into());
        self.reachable.set(now.problem.is_none().into());
        match &now.problem {
            Some(problem) => self.readiness.set_unready(problem),
            None if now.reached => self.readiness.set_ready(),
            None => {}
        }

        match (&before.problem, &now.problem) {
            (None, Some(error)) => tracing::warn!(%error, "cannot reach the Lease"),
            (Some(_), None) => tracing::info!("reached the Lease again"),
            _ => {}
        }
        match (&now.role, now.lease.holder()) {
            (Role::Leader { .. }, holder) if !leads(&before) => {
                tracing::info!(identity = holder, "became leader");
            }
            (Role::Resigned, _) if leads(&before) => tracing::info!("released the Lease"),
            (Role::Standby, Some(holder)) if before.lease.holder() != Some(holder) => {
                tracing::info!(leader = holder, "standing by");
            }
            _ => {}
        }
    }
}

impl Drop for Announcer {
    /// An elector that ends in mid-term, even by a panic, must not leave a leader behind.
    fn drop(&mut self) {
        let mut last = self.standing.borrow().clone();
        if matches!(last.role, Role::Leader { .. }) {
            last.role = Role::Lost("it is no longer being renewed".to_owned());
            self.announce(last);
        }
    }
}
