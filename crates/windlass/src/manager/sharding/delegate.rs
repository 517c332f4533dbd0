//! Carries out a [`Member`]'s steps against the Leases, and publishes where it stands.

use std::future::pending;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::member::{Member, Step, Term};
use super::roster::{Claim, Revision};
use crate::controller::Share;
use crate::manager::leases::Timing;
use crate::slot::Slots;
use crate::{Error, Result};

/// The Leases of one group of replicas, on some server.
pub(super) trait ClaimStore {
    /// All of them, with every write that has completed.
    async fn list(&self) -> Result<Vec<Claim>>;
    /// Creates a Lease, or replaces the revision that `claim` names.
    async fn write(&self, claim: &Claim) -> Result<Revision>;
    /// Deletes the revision that `claim` names.
    async fn delete(&self, claim: &Claim) -> Result<()>;
    /// Leaves the connections behind, as they may be dead.
    fn reconnect(&self);
}

/// What the manager wants of its member.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Intent {
    Work,
    /// Hold nothing for now.
    Abstain,
    Leave,
}

/// What the rest of the process knows of the membership.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Standing {
    pub(super) term: Term,
    pub(super) granted: Slots,
    /// How many other replicas ask for a share.
    pub(super) others: usize,
    /// Why the Leases are out of reach, if they are.
    pub(super) problem: Option<String>,
}

pub(super) struct Delegate<'a, S> {
    pub(super) store: &'a S,
    pub(super) timing: Timing,
    pub(super) share: &'a Share,
    /// Notified when the intent changes, or a slot falls out of use.
    pub(super) wake: &'a Notify,
}

#[derive(Default)]
struct Problems {
    list: Option<String>,
    write: Option<String>,
}

impl<S: ClaimStore> Delegate<'_, S> {
    /// Takes part until the Lease is lost or given up.
    pub(super) async fn run(
        &self,
        mut member: Member,
        intent: impl Fn() -> Intent,
        mut publish: impl FnMut(Standing),
    ) {
        let mut problems = Problems::default();
        loop {
            let intent = intent();
            member.set_seeking(intent == Intent::Work);
            member.review_term(intent == Intent::Leave, Instant::now());
            self.share.grant(member.granted);
            publish(Standing {
                term: member.term.clone(),
                granted: member.granted,
                others: member.roster.members().count(),
                problem: problems.write.clone().or_else(|| problems.list.clone()),
            });
            let term = member.term.clone();
            let end_of_term = async {
                match term {
                    Term::Until(until) => sleep_until(until).await,
                    _ => pending().await,
                }
            };
            if matches!(member.term, Term::Lost(_) | Term::Left) {
                return;
            }
            tokio::select! {
                // The deadline goes first, so that a replica that was paused sends nothing on waking.
                biased;
                () = end_of_term => {}
                () = self.take_step(&mut member, &mut problems) => {}
            }
        }
    }

    async fn take_step(&self, member: &mut Member, problems: &mut Problems) {
        let sent = Instant::now();
        match member.step(self.share.in_use(), sent) {
            Step::List => {
                let listed = self.ask(self.store.list()).await;
                problems.list = listed.as_ref().err().map(Error::to_string);
                member.on_listed(listed.ok(), sent, Instant::now());
            }
            Step::Write(claim) => {
                let written = self.ask(self.store.write(&claim)).await;
                problems.write = written.as_ref().err().map(Error::to_string);
                member.on_written(written, sent, Instant::now());
            }
            // These two only tidy up, and another replica may well be first.
            Step::Release(claim) => _ = self.ask(self.store.write(&claim)).await,
            Step::Delete(claim) => _ = self.ask(self.store.delete(&claim)).await,
            Step::WaitUntil(instant) => {
                _ = tokio::time::timeout_at(instant, self.wake.notified()).await
            }
        }
    }

    async fn ask<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        self.timing.in_time(request).await.inspect_err(|_| self.store.reconnect())?
    }
}
