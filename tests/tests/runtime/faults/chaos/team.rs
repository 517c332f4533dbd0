//! The replicas that serve one namespace, the user who keeps changing it, and the count of Pods.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use rustix::process::Signal;
use widget::Widget;
use windlass::{Client, Ignore, Object, Query};
use windlass_test::{ControlPlane, LoggedRequest, Requests};

use crate::faults::operator::{Operator, assert_converged, owner_of, widget};

const WIDGETS: u32 = 8;
/// No fault keeps a request back for longer.
const ANSWERED_WITHIN: Duration = Duration::from_secs(20);

pub(super) struct Team {
    pub(super) operators: Vec<Operator>,
    namespace: String,
    electing: bool,
    user: Client,
    /// By the uid of the Widget.
    accounts: BTreeMap<String, Account>,
    /// Creates whose answer has not been counted yet.
    creates: Vec<(LoggedRequest, usize)>,
    exits: usize,
}

#[derive(Debug, Default)]
struct Account {
    /// One Pod for each step up of `replicas`, and one for each that the user deleted.
    called_for: usize,
    created: usize,
    /// Creates that were on their way when their process ended.
    orphaned: usize,
}

impl Team {
    pub(super) async fn electing(plane: &ControlPlane, replicas: usize) -> Self {
        Self::start(plane, replicas, true).await
    }

    /// One operator, which is never killed.
    pub(super) async fn alone(plane: &ControlPlane) -> Self {
        Self::start(plane, 1, false).await
    }

    async fn start(plane: &ControlPlane, replicas: usize, electing: bool) -> Self {
        let namespace = plane.namespace().await;
        let user = Client::new(plane.config()).namespaced(&namespace);
        let (operators, accounts, creates) = Default::default();
        let mut team = Self { operators, namespace, electing, user, accounts, creates, exits: 0 };
        for _ in 0..replicas {
            team.operators.push(team.replica(plane).await);
        }
        team
    }

    async fn replica(&self, plane: &ControlPlane) -> Operator {
        let elect = format!("--leader-elect={}", self.electing);
        let flags = [&elect, "--leader-election-namespace", &self.namespace, "--log-level=warn"];
        Operator::start(plane, plane.admin(), &self.namespace, &flags).await
    }

    pub(super) fn end_a_replica(&self, mut random: Rng) {
        if self.electing {
            let signal = if random.bool() { Signal::KILL } else { Signal::TERM };
            self.operators[random.usize(..self.operators.len())].signal(signal);
        }
    }

    /// Half of the Widgets never shrink, so that no skipped step could hide a surplus of theirs.
    pub(super) async fn edit(&mut self, mut random: Rng) {
        let number = random.u32(..WIDGETS);
        let (name, shrinks) = (format!("w{number}"), number.is_multiple_of(2));
        let Some(before) = self.user.get::<Widget>(&name).await.unwrap() else {
            let created = self.user.create(&widget(&name, random.u32(..4))).await.unwrap();
            return self.call_for(created.metadata.uid.as_deref(), created.spec.replicas);
        };
        let (uid, replicas) = (before.metadata.uid.as_deref(), before.spec.replicas);
        match random.u8(..10) {
            _ if before.is_deleting() => {}
            choice if choice == 0 || replicas > 6 => self.user.delete(&before).await.unwrap(),
            1..4 => {
                let pods = self.user.list::<Pod>(Query::owned_by(&before)).await.unwrap();
                if let Some(pod) = random.choice(&pods) {
                    self.user.delete(pod).await.ignore_not_found().unwrap();
                    self.call_for(owner_of(pod), 1);
                }
            }
            _ => {
                let wanted = if shrinks { random.u32(..6) } else { replicas + 1 };
                self.user.edit(&before, |widget| widget.spec.replicas = wanted).await.unwrap();
                self.call_for(uid, wanted.saturating_sub(replicas));
            }
        }
    }

    fn call_for(&mut self, uid: Option<&str>, pods: u32) {
        self.accounts.entry(uid.unwrap().to_owned()).or_default().called_for += pods as usize;
    }

    /// Counts the Pods that were created, and replaces the replicas that have ended.
    pub(super) async fn look_after(&mut self, plane: &ControlPlane) {
        for seat in 0..self.operators.len() {
            let operator = &mut self.operators[seat];
            let ended = operator.has_exited();
            let creates = operator.proxy.take_log().filter(Requests::create::<Pod>());
            self.creates.extend(creates.iter().map(|create| (create.clone(), seat)));
            self.creates.retain(|(create, sender)| {
                let uid = create.json()["metadata"]["ownerReferences"][0]["uid"].take();
                let account = self.accounts.entry(uid.as_str().unwrap().to_owned()).or_default();
                match create.status() {
                    Some(status) => account.created += usize::from(status == 201),
                    None if ended && *sender == seat => account.orphaned += 1,
                    None => return create.received().elapsed() < ANSWERED_WITHIN,
                }
                false
            });
            if ended {
                assert!(self.electing, "the operator that is never killed has exited");
                assert!(!operator.log().contains("panicked"));
                self.exits += 1;
                self.operators[seat] = self.replica(plane).await;
            }
        }
    }

    pub(super) async fn assert_at_rest(&self) {
        assert_converged(&self.user).await;
        for operator in &self.operators {
            operator.assert_current(&self.user).await;
        }
    }

    /// An orphaned create is not counted itself, so it excuses nothing but its own Pod.
    pub(super) fn assert_no_surplus(&self) {
        let total = |of: fn(&Account) -> usize| self.accounts.values().map(of).sum::<usize>();
        println!(
            "{} Widgets, {} Pods called for, {} created, {} creates orphaned, {} exits",
            self.accounts.len(),
            total(|account| account.called_for),
            total(|account| account.created),
            total(|account| account.orphaned),
            self.exits,
        );
        assert!(total(|account| account.created) > 0);
        for (uid, account) in &self.accounts {
            assert!(account.created <= account.called_for, "Widget {uid}: {account:?}");
        }
        assert!(self.operators.iter().all(|operator| !operator.log().contains("panicked")));
    }
}
