//! The rules of the election, with no I/O and no clock of their own.
//!
//! Safety rests on two things. Every write names the version that it replaces, so one racer wins.
//! And a term runs for `renew_deadline` from when its write was *sent*, while a rival waits the
//! longer `lease_duration` from when it *saw* that write, so the term ends first on any clocks that
//! tick at about the same rate. The watch only makes things prompt: nothing depends on it.

use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::lease::Lease;
use crate::manager::leases::{EXPIRED, Timing};

/// What the manager wants of its candidate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Intent {
    /// Follow the Lease, so that a dead holder's time is already running, but do not take it.
    Observe,
    /// Take the Lease when it is free, and keep it.
    Campaign,
    /// Give the Lease up, if we hold it, and end.
    Resign,
}

/// Where a candidate stands. The last two are final.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Role {
    #[default]
    Standby,
    Leader {
        until: Instant,
    },
    Lost(String),
    Resigned,
}

/// What a candidate needs done next.
#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Read,
    Write(Box<Lease>),
    WaitUntil(Instant),
}

/// How a [`Step::Read`] or [`Step::Write`] ended.
#[derive(Debug)]
pub(super) enum Reply {
    /// The Lease as it now is, if there is one.
    Current(Option<Box<Lease>>),
    /// The write was refused because the Lease had changed.
    Conflict,
    Failed(String),
}

pub(super) struct Candidate {
    identity: String,
    timing: Timing,
    intent: Intent,
    role: Role,
    /// The newest Lease seen; the default one if the server has none.
    lease: Lease,
    newest_version: (usize, String),
    /// When the other holder's claim runs out, unless it is renewed.
    free_at: Instant,
    /// When the server last showed us the Lease. None while what we know is not worth writing over.
    heard_at: Option<Instant>,
    watching: bool,
    /// The `renewTime` and sending time of our writes that may yet turn out to have landed.
    claims: Vec<(Option<String>, Instant)>,
    last_stamp: Timestamp,
    pending: Option<Pending>,
    retry_at: Instant,
    read_problem: Option<String>,
    write_problem: Option<String>,
}

struct Pending {
    is_write: bool,
    /// Whether the watch brought news meanwhile, which may be newer than the reply.
    overtaken: bool,
}

impl Candidate {
    pub(super) fn new(identity: String, timing: Timing, now: Instant) -> Self {
        Self {
            identity,
            timing,
            intent: Intent::Observe,
            role: Role::Standby,
            lease: Lease::default(),
            newest_version: Default::default(),
            free_at: now,
            heard_at: None,
            watching: false,
            claims: Vec::new(),
            last_stamp: Timestamp::MIN,
            pending: None,
            retry_at: now,
            read_problem: None,
            write_problem: None,
        }
    }

    pub(super) fn role(&self) -> &Role {
        &self.role
    }

    pub(super) fn lease(&self) -> &Lease {
        &self.lease
    }

    pub(super) fn is_informed(&self) -> bool {
        self.heard_at.is_some()
    }

    /// Why the Lease is out of reach, if it is.
    pub(super) fn problem(&self) -> Option<&str> {
        self.write_problem.as_deref().or(self.read_problem.as_deref())
    }

    pub(super) fn set_intent(&mut self, intent: Intent) {
        self.intent = intent;
    }

    pub(super) fn set_watching(&mut self, watching: bool) {
        self.watching = watching;
    }

    /// The next thing to do. After a read or a write it only waits, until [`Self::on_reply`].
    pub(super) fn step(&mut self, now: Instant) -> Step {
        self.expire(now);
        if self.intent == Intent::Resign && !self.is_over() && !self.may_hold() {
            self.role = Role::Resigned;
        }
        let horizon = match self.role {
            Role::Leader { until } => until,
            _ => now + self.timing.lease_duration,
        };
        if self.is_over() || self.pending.is_some() {
            return Step::WaitUntil(horizon);
        }
        if now < self.retry_at {
            return Step::WaitUntil(self.retry_at.min(horizon));
        }

        let write_at = self.heard_at.and_then(|_| self.write_at(now)).unwrap_or(horizon);
        let read_at = self.heard_at.map_or(now, |heard| heard + self.patience());
        if now < write_at.min(read_at) {
            return Step::WaitUntil(write_at.min(read_at).min(horizon));
        }
        let is_write = write_at <= now;
        self.pending = Some(Pending { is_write, overtaken: false });
        if is_write { Step::Write(Box::new(self.draft(now))) } else { Step::Read }
    }

    pub(super) fn on_reply(&mut self, reply: Reply, now: Instant) {
        let Some(Pending { is_write, overtaken }) = self.pending.take() else { return };
        let problem = if is_write { &mut self.write_problem } else { &mut self.read_problem };
        *problem = None;
        match reply {
            Reply::Current(lease) => {
                let lease = lease.map(|lease| *lease).unwrap_or_default();
                // A reply that nothing overtook is believed even at a lower version: etcd may have
                // been restored from a backup.
                if !overtaken || lease.version() > self.newest_version {
                    if lease.exists() {
                        self.newest_version = lease.version();
                    }
                    self.observe(lease, now);
                }
            }
            Reply::Conflict if overtaken => {}
            Reply::Conflict => self.heard_at = None,
            Reply::Failed(why) => {
                *problem = Some(why);
                self.retry_at = now + self.timing.retry_period.mul_f64(0.2 + fastrand::f64() / 5.0);
                if is_write && self.role == Role::Standby {
                    self.heard_at = None;
                }
            }
        }
    }

    /// Takes in a watch event, which may be older than what a reply has already shown.
    pub(super) fn on_event(&mut self, lease: Lease, deleted: bool, now: Instant) {
        if lease.version() <= self.newest_version {
            return;
        }
        self.newest_version = lease.version();
        if let Some(pending) = &mut self.pending {
            pending.overtaken = true;
        }
        self.observe(if deleted { Lease::default() } else { lease }, now);
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.role, Role::Lost(_) | Role::Resigned)
    }

    fn holds(&self) -> bool {
        self.lease.holder() == Some(&self.identity)
    }

    /// Whether the Lease names us, or a write of ours that may have landed is still to be checked.
    fn may_hold(&self) -> bool {
        let writing = self.pending.as_ref().is_some_and(|pending| pending.is_write);
        self.holds() || writing || (!self.claims.is_empty() && self.heard_at.is_none())
    }

    fn expire(&mut self, now: Instant) {
        if matches!(self.role, Role::Leader { until } if until <= now) {
            self.role = Role::Lost(match self.problem() {
                Some(problem) => format!("{EXPIRED}: {problem}"),
                None => EXPIRED.to_owned(),
            });
        }
    }

    fn observe(&mut self, lease: Lease, now: Instant) {
        self.expire(now);
        self.heard_at = Some(now);
        self.read_problem = None;
        let before = std::mem::replace(&mut self.lease, lease);
        if self.is_over() {
            return;
        }
        if self.lease.spec != before.spec {
            self.write_problem = None;
            // Deleting a Lease does not stop its holder, so that claim is waited out as well.
            let claim = if self.lease.exists() { &self.lease } else { &before };
            self.free_at = match claim.holder() {
                Some(holder) if holder != self.identity => {
                    now + claim.duration().unwrap_or(self.timing.lease_duration)
                }
                _ => now,
            };
        }

        let leading = matches!(self.role, Role::Leader { .. });
        if self.holds() {
            self.credit_claim(now);
        } else if leading && self.intent == Intent::Resign {
            self.role = Role::Resigned;
        } else if leading && self.lease.exists() {
            self.role = Role::Lost(match self.lease.holder() {
                Some(holder) => format!("it now names {holder}"),
                None => "its holder was cleared".to_owned(),
            });
        }
    }

    /// Starts or extends the term if the Lease shows one of our writes, even one whose reply was lost.
    fn credit_claim(&mut self, now: Instant) {
        let landed = self.claims.iter().position(|(stamp, _)| *stamp == self.lease.spec.renew_time);
        let Some((_, sent)) = landed.and_then(|index| self.claims.drain(..=index).next_back())
        else {
            return;
        };
        let until = sent + self.timing.renew_deadline;
        if now < until {
            self.role = Role::Leader { until };
        }
    }

    fn write_at(&self, now: Instant) -> Option<Instant> {
        match (self.intent, &self.role) {
            (Intent::Observe, _) => None,
            (Intent::Resign, _) => Some(now),
            (_, Role::Leader { .. }) if !self.lease.exists() => Some(now),
            (_, Role::Leader { until }) => {
                Some(*until - self.timing.renew_deadline + self.timing.retry_period)
            }
            _ => Some(self.free_at),
        }
    }

    /// How long to go without news before asking. A live holder's renewals keep a watch from this.
    fn patience(&self) -> Duration {
        if self.watching { self.timing.retry_period * 2 } else { self.timing.retry_period / 5 }
    }

    fn draft(&mut self, now: Instant) -> Lease {
        // Each write must differ from the last, or the server would keep the old version.
        self.last_stamp = Timestamp::now().max(self.last_stamp + SignedDuration::from_micros(1));
        if self.intent == Intent::Resign {
            return self.lease.clone().released(self.last_stamp);
        }
        let claimed =
            self.lease.clone().claimed(&self.identity, self.timing.lease_duration, self.last_stamp);
        self.claims.retain(|(_, sent)| now < *sent + self.timing.renew_deadline);
        self.claims.push((claimed.spec.renew_time.clone(), now));
        claimed
    }
}
