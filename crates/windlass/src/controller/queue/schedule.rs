//! When each key runs next. No I/O, and the time is passed in.
//!
//! A key has at most one entry, in one place: ready, waiting for a timer, running, or lingering
//! only to recognise the events of its own writes.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::echo::{AWAITED_FOR, Echo, Echoes};
use super::lanes::Lanes;
use crate::cache::Delta;
use crate::client::OwnWrite;
use crate::controller::outcome::Next;
use crate::{Backoff, Cause, Exponential, Origin, Priority, Request, Trigger, panic};

/// Past this many, the triggers of a running key are merged and none counts as its own write.
const MAX_HELD: usize = 4096;
/// Stands for any longer delay, which an `Instant` might not hold.
const LONGEST_DELAY: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

pub(crate) struct Policy {
    pub(crate) backoff: Box<dyn Backoff>,
    pub(crate) debounce: Duration,
    pub(crate) skip_own_writes: bool,
}

/// A reason to run a key.
#[derive(Clone)]
pub(crate) struct Signal {
    pub(crate) trigger: Trigger,
    pub(crate) priority: Priority,
    pub(crate) delay: Duration,
    /// Whether it stands for exactly one write, which may be ours.
    pub(crate) single_write: bool,
}

/// A key that a worker is to reconcile.
pub(crate) struct Job<R> {
    pub(crate) request: R,
    pub(crate) trigger: Trigger,
    pub(crate) attempt: u32,
    pub(crate) ready_since: Instant,
    pub(crate) started: Instant,
    /// How many runs in a row, this one included, were triggered by nothing but their own writes.
    pub(crate) self_triggered: u32,
}

/// How a job ended.
pub(crate) struct Verdict {
    pub(crate) next: Next,
    pub(crate) priority: Priority,
    pub(crate) error: Option<String>,
    pub(crate) writes: Vec<OwnWrite>,
}

pub(super) struct Schedule<R> {
    policy: Policy,
    pub(super) entries: HashMap<R, Entry>,
    pub(super) ready: Lanes<R>,
    timers: BTreeMap<(Instant, u64), R>,
    tickets: u64,
    /// How often a key became ready, and how often one was set to wait after a run.
    pub(super) adds: u64,
    pub(super) retries: u64,
}

pub(super) struct Entry {
    pub(super) place: Place,
    ticket: u64,
    priority: Priority,
    pub(super) trigger: Trigger,
    /// Most keys succeed without writing, and so have none.
    pub(super) history: Option<Box<History>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Ready,
    Waiting { until: Instant },
    Running { since: Instant },
    Lingering { until: Instant },
}

#[derive(Default)]
pub(super) struct History {
    /// Runs in a row that failed or asked for a plain requeue.
    pub(super) failures: u32,
    /// Those of them that had waited out their backoff. Early triggers do not lengthen it.
    backoff_steps: u32,
    backoff_until: Option<Instant>,
    pub(super) error: Option<String>,
    pub(super) duration: Duration,
    /// What the timer stands for, while `trigger` still tells of the last run.
    timer: Option<Cause>,
    self_triggered: u32,
    echoes: Echoes,
    /// What came in while the key was running. Only afterwards is it known which were its own writes.
    held: Vec<Signal>,
}

impl Default for Policy {
    fn default() -> Self {
        let backoff = Box::new(Exponential::default());
        Self { backoff, debounce: Duration::ZERO, skip_own_writes: false }
    }
}

impl Signal {
    pub(crate) fn new(trigger: Trigger) -> Self {
        Self { trigger, priority: Priority::NORMAL, delay: Duration::ZERO, single_write: false }
    }

    pub(crate) fn of(delta: &Delta) -> Self {
        let unchanged = matches!(delta.origin, Origin::FirstList | Origin::Resync);
        Self {
            priority: if unchanged { Priority::LOW } else { Priority::NORMAL },
            single_write: delta.origin == Origin::Watch,
            ..Self::new(Trigger::of(delta))
        }
    }
}

impl<R: Request> Schedule<R> {
    pub(super) fn new(policy: Policy) -> Self {
        let (entries, timers) = (HashMap::default(), BTreeMap::new());
        Self { policy, entries, ready: Lanes::new(), timers, tickets: 0, adds: 0, retries: 0 }
    }

    pub(super) fn add(&mut self, request: R, mut signal: Signal, now: impl FnOnce() -> Instant) {
        let delay = signal.delay.max(self.policy.debounce).min(LONGEST_DELAY);
        let Some(entry) = self.entries.get_mut(&request) else {
            let Signal { trigger, priority, .. } = signal;
            let entry = Entry { place: Place::Ready, ticket: 0, priority, trigger, history: None };
            return self.enter(request, entry, delay, now());
        };
        if let Place::Running { .. } = entry.place {
            return entry.history.get_or_insert_default().hold(signal);
        }
        if let Some(history) = entry.history.as_mut().filter(|_| signal.single_write) {
            let (failing, skip) = (history.failures > 0, self.policy.skip_own_writes);
            match history.echoes.recognise(&signal.trigger, failing || skip) {
                Some(Echo::Proven) if skip => return,
                Some(_) if failing => return,
                echo => signal.trigger.own_write = echo.is_some(),
            }
        }

        let (place, ticket, priority) = (entry.place, entry.ticket, entry.priority);
        let timer = entry.history.as_mut().and_then(|history| history.timer.take());
        let triggered_already = timer.is_none() && !matches!(place, Place::Lingering { .. });
        if !(triggered_already && signal.trigger.own_write) {
            entry.trigger = signal.trigger;
        }
        entry.priority =
            if triggered_already { priority.max(signal.priority) } else { signal.priority };
        match place {
            Place::Ready => {
                entry.priority = entry.priority.max(priority);
                if entry.priority != priority
                    && let Some((request, since)) = self.ready.remove(priority, ticket)
                {
                    self.tickets += 1;
                    entry.ticket = self.tickets;
                    self.ready.push(entry.priority, entry.ticket, request, since);
                }
            }
            Place::Waiting { until } | Place::Lingering { until } => {
                let now = now();
                let sooner = place == Place::Lingering { until } || now + delay < until;
                if sooner && let Some(entry) = self.entries.remove(&request) {
                    self.timers.remove(&(until, ticket));
                    self.enter(request, entry, delay, now);
                }
            }
            Place::Running { .. } => {}
        }
    }

    pub(super) fn pop(&mut self, now: Instant) -> Option<Job<R>> {
        let (request, ready_since) = self.ready.pop(now)?;
        let entry = self.entries.get_mut(&request)?;
        entry.place = Place::Running { since: now };
        let (mut attempt, mut self_triggered) = (1, 0);
        if let Some(history) = &mut entry.history {
            if let Some(cause) = history.timer.take() {
                entry.trigger = Trigger::new(cause);
            }
            self_triggered =
                if entry.trigger.own_write { history.self_triggered.saturating_add(1) } else { 0 };
            history.self_triggered = self_triggered;
            attempt = history.failures.saturating_add(1);
        }
        Some(Job {
            request,
            trigger: entry.trigger.clone(),
            attempt,
            ready_since,
            started: now,
            self_triggered,
        })
    }

    pub(super) fn finish(&mut self, request: R, verdict: Verdict, now: Instant) {
        let Some(mut entry) = self.entries.remove(&request) else { return };
        let Verdict { next, priority, error, writes } = verdict;
        if next == Next::Never && writes.is_empty() && entry.history.is_none() {
            return self.shrink();
        }
        let started = if let Place::Running { since } = entry.place { since } else { now };
        let history = entry.history.get_or_insert_default();
        let failed = next == Next::Backoff || error.is_some() && next != Next::Never;
        if failed {
            history.failures = history.failures.saturating_add(1);
        } else {
            (history.failures, history.backoff_steps, history.backoff_until) = (0, 0, None);
        }
        history.timer = (next != Next::Never).then_some(if error.is_some() {
            Cause::Retry
        } else {
            Cause::Requeue
        });
        (history.error, history.duration) = (error, now - started);
        history.echoes.expect(writes, now);
        let held = std::mem::take(&mut history.held);
        let delay = match next {
            Next::Never => None,
            Next::After(delay) => Some(delay),
            Next::Backoff => Some(history.back_off(&*self.policy.backoff, now)),
        };

        let lingers = !history.echoes.is_empty();
        entry.priority = priority;
        if let Some(delay) = delay {
            self.retries += 1;
            self.enter(request.clone(), entry, delay.min(LONGEST_DELAY), now);
        } else if lingers {
            let until = now + AWAITED_FOR;
            self.wait(request.clone(), Entry { place: Place::Lingering { until }, ..entry }, until);
        }
        held.into_iter().for_each(|signal| self.add(request.clone(), signal, || now));
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|((until, _), _)| *until)
    }

    pub(super) fn fire_timers(&mut self, now: Instant) {
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            let request = timer.remove();
            if let Some(entry @ Entry { place: Place::Waiting { .. }, .. }) =
                self.entries.remove(&request)
            {
                self.enter(request, entry, Duration::ZERO, now);
            }
        }
        self.shrink();
    }

    /// As with any early trigger, a key that fails again waits out the rest of its backoff.
    pub(super) fn retry_failed(&mut self, now: Instant) {
        let backing_off = |(until, _): &(Instant, u64), request: &mut R| {
            let history = self.entries.get(request).and_then(|entry| entry.history.as_ref());
            history.is_some_and(|h| h.error.is_some() && h.backoff_until == Some(*until))
        };
        let failed: Vec<_> = self.timers.extract_if(.., backing_off).collect();
        for (_, request) in failed {
            if let Some(entry) = self.entries.remove(&request) {
                self.enter(request, entry, Duration::ZERO, now);
            }
        }
    }

    /// Makes a key that has no place ready, now or after `delay`.
    fn enter(&mut self, request: R, entry: Entry, delay: Duration, now: Instant) {
        if !delay.is_zero() {
            let until = now + delay;
            return self.wait(request, Entry { place: Place::Waiting { until }, ..entry }, until);
        }
        self.tickets += 1;
        self.adds += 1;
        self.ready.push(entry.priority, self.tickets, request.clone(), now);
        self.entries.insert(request, Entry { place: Place::Ready, ticket: self.tickets, ..entry });
    }

    fn wait(&mut self, request: R, entry: Entry, until: Instant) {
        self.tickets += 1;
        self.timers.insert((until, self.tickets), request.clone());
        self.entries.insert(request, Entry { ticket: self.tickets, ..entry });
    }

    /// Gives back the room of the first list, or of a burst.
    fn shrink(&mut self) {
        if self.entries.capacity() > 1024 && self.entries.len() < self.entries.capacity() / 16 {
            self.entries.shrink_to(2 * self.entries.len());
        }
    }
}

impl Entry {
    /// Whether it still has a trigger to serve, and has not failed at that too often to hope.
    pub(super) fn is_persevering(&self) -> bool {
        const HOPELESS_AFTER: u32 = 10;
        !self.is_resting() && self.history.as_ref().is_none_or(|h| h.failures < HOPELESS_AFTER)
    }

    /// Whether nothing is left to do, but for a run that the reconciler asked to have later.
    pub(super) fn is_resting(&self) -> bool {
        let asked =
            |history: &History| history.timer == Some(Cause::Requeue) && history.failures == 0;
        match self.place {
            Place::Ready | Place::Running { .. } => false,
            Place::Waiting { .. } => self.history.as_deref().is_some_and(asked),
            Place::Lingering { .. } => true,
        }
    }
}

impl History {
    fn hold(&mut self, signal: Signal) {
        let full = self.held.len() >= MAX_HELD;
        match self.held.last_mut() {
            Some(last) if full || !(last.single_write || signal.single_write) => {
                let (priority, delay) =
                    (last.priority.max(signal.priority), last.delay.min(signal.delay));
                *last = Signal { priority, delay, single_write: false, ..signal };
            }
            _ => self.held.push(signal),
        }
    }

    fn back_off(&mut self, backoff: &dyn Backoff, now: Instant) -> Duration {
        if let Some(until) = self.backoff_until.filter(|until| now < *until) {
            return until - now;
        }
        self.backoff_steps = self.backoff_steps.saturating_add(1);
        // A user's own formula tends to overflow, and that must not cost the key or the worker.
        let delay = panic::contain(|| backoff.delay(self.backoff_steps)).unwrap_or_else(|error| {
            tracing::error!(error, "the backoff failed; using the default");
            Exponential::default().delay(self.backoff_steps)
        });
        let delay = delay.min(LONGEST_DELAY);
        self.backoff_until = Some(now + delay);
        delay
    }
}
