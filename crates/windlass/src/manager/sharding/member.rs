//! The rules by which a replica gets its slots and gives them up. No I/O, and the time is passed in.
//!
//! Each replica has one Lease, in which it claims slots. It works on a slot only once a list has
//! shown its own claim and nobody else's, and withdraws the claim only after the work has ended.
//! Lists are consistent, so of two that claim one slot at least one sees the other.
//!
//! A silent replica's claim is waited out as in the election: its term ends `renew_deadline` after
//! its last write was *sent*, and the others wait the longer `lease_duration` after they *saw* it.

use tokio::time::Instant;

use super::roster::{Claim, Revision, Roster};
use crate::Result;
use crate::manager::leases::{EXPIRED, Timing};
use crate::slot::Slots;

/// What a member needs done next.
#[derive(Debug)]
pub(super) enum Step {
    List,
    /// Create or replace its own Lease.
    Write(Claim),
    /// Release a dead replica's Lease, so that those who came later need not wait it out.
    Release(Claim),
    /// Delete a Lease that has been released for long enough that all have seen it so.
    Delete(Claim),
    WaitUntil(Instant),
}

/// Where a member stands. The last two are final.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Term {
    #[default]
    NotBegun,
    Until(Instant),
    Lost(String),
    Left,
}

pub(super) struct Member {
    identity: String,
    timing: Timing,
    pub(super) term: Term,
    pub(super) roster: Roster,
    /// The slots that it may work on.
    pub(super) granted: Slots,
    /// Its share among the members of the last list.
    fair_share: Slots,
    /// Whether it asks for that share.
    seeking: bool,
    /// The last write that was sent.
    own: Claim,
    /// Whether that is known to have landed.
    confirmed: bool,
    /// The slots that the Lease claims, whichever of the unconfirmed writes may yet land.
    assured: Slots,
    /// Since when some of its share has been free while the rest was not.
    partly_free_since: Option<Instant>,
    list_at: Instant,
    write_at: Instant,
    /// Nothing is written before this. `None` until the first list.
    writable_at: Option<Instant>,
}

impl Member {
    pub(super) fn new(name: String, identity: String, timing: Timing, now: Instant) -> Self {
        let duration = timing.lease_duration;
        Self {
            identity,
            timing,
            term: Term::NotBegun,
            roster: Roster::default(),
            granted: Slots::NONE,
            fair_share: Slots::ALL,
            seeking: false,
            own: Claim { name, revision: None, holder: None, slots: Slots::NONE, duration },
            confirmed: true,
            assured: Slots::NONE,
            partly_free_since: None,
            list_at: now,
            write_at: now,
            writable_at: None,
        }
    }

    pub(super) fn set_seeking(&mut self, seeking: bool) {
        self.seeking = seeking;
        self.granted = self.granted & self.wanted();
    }

    /// Ends the term if it has run out, or if the member is `leaving` and claims nothing more.
    pub(super) fn review_term(&mut self, leaving: bool, now: Instant) {
        match self.term {
            Term::Until(until) if until <= now => self.lose(EXPIRED),
            Term::NotBegun | Term::Until(_)
                if leaving && self.confirmed && self.own.is_released() =>
            {
                self.term = Term::Left;
            }
            _ => {}
        }
    }

    /// The next thing to do, given the slots that are still `in_use`. Its outcome must be reported
    /// before the next call.
    pub(super) fn step(&mut self, in_use: Slots, now: Instant) -> Step {
        let holder = self.seeking.then(|| self.identity.clone());
        let draft = Claim { holder, slots: self.wanted() | in_use, ..self.own.clone() };
        let due = if draft == self.own && self.confirmed { self.write_at } else { now };
        // A replica that has never asked for anything needs no Lease.
        let needless = self.term == Term::NotBegun && self.confirmed && draft.is_released();
        let write_at = self.writable_at.filter(|_| !needless).map(|from| from.max(due));
        if write_at.is_some_and(|at| at <= now) {
            (self.assured, self.confirmed) = (self.assured & draft.slots, false);
            self.own = draft.clone();
            return Step::Write(draft);
        }
        if self.list_at <= now {
            return Step::List;
        }
        match self.roster.take_expired() {
            Some(claim) if claim.is_released() => Step::Delete(claim),
            Some(claim) => Step::Release(Claim { holder: None, slots: Slots::NONE, ..claim }),
            None => Step::WaitUntil(write_at.map_or(self.list_at, |at| at.min(self.list_at))),
        }
    }

    /// Reports a write that was `sent`.
    pub(super) fn on_written(&mut self, outcome: Result<Revision>, sent: Instant, now: Instant) {
        self.review_term(false, now);
        let revision = match outcome {
            Ok(revision) => revision,
            // The term is running out, so the next try goes ahead of any list.
            Err(error) if error.is_timeout() && now - sent >= self.timing.request_timeout() => {
                return;
            }
            Err(_) => {
                // An earlier write may have landed unconfirmed. A list gives the revision it left.
                (self.list_at, self.writable_at) = (now, Some(now + self.timing.retry_period / 8));
                return;
            }
        };
        if !(self.own.slots - self.assured).is_empty() {
            self.list_at = now;
        }
        (self.own.revision, self.confirmed, self.assured) = (Some(revision), true, self.own.slots);
        self.write_at = sent + self.timing.retry_period;
        if matches!(self.term, Term::NotBegun | Term::Until(_)) {
            self.term = Term::Until(sent + self.timing.renew_deadline);
        }
    }

    /// Reports a list that was `asked` for, with all Leases of the group unless it failed.
    pub(super) fn on_listed(&mut self, claims: Option<Vec<Claim>>, asked: Instant, now: Instant) {
        self.list_at = now + self.timing.retry_period / 2;
        let Some(mut claims) = claims else { return };
        let own = claims.extract_if(.., |claim| claim.name == self.own.name).next();
        if own.is_none() && self.term != Term::NotBegun {
            return self.lose("it was deleted");
        }
        self.writable_at.get_or_insert(now);
        let (revision, shown) = own.map_or((None, Slots::NONE), |own| (own.revision, own.slots));
        self.confirmed &= revision == self.own.revision;
        (self.own.revision, self.assured) = (revision, self.assured & shown);

        let before: Vec<_> = self.roster.members().map(str::to_owned).collect();
        self.roster.observe(claims, asked, now);
        if !self.roster.members().eq(&before) {
            self.fair_share = Slots::share_of(&self.own.name, self.roster.members());
        }
        self.granted = self.granted & self.wanted();
        self.take_free_slots(now);
        if self.granted != self.wanted() {
            self.list_at = now + self.timing.retry_period / 8;
        }
    }

    /// Each gain costs a list of every cached kind, so it waits a little to gain all at once.
    fn take_free_slots(&mut self, now: Instant) {
        let missing = self.wanted() - self.granted;
        let free = (missing & self.assured) - self.roster.claimed();
        if free.is_empty() || !matches!(self.term, Term::Until(until) if now < until) {
            self.partly_free_since = None;
            return;
        }
        let waited = now - *self.partly_free_since.get_or_insert(now);
        if free == missing || waited >= self.timing.retry_period.mul_f64(0.75) {
            (self.granted, self.partly_free_since) = (self.granted | free, None);
        }
    }

    fn wanted(&self) -> Slots {
        if self.seeking { self.fair_share } else { Slots::NONE }
    }

    fn lose(&mut self, why: &str) {
        (self.term, self.granted) = (Term::Lost(why.to_owned()), Slots::NONE);
    }
}
