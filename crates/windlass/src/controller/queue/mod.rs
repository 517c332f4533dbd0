//! The keys that a controller has yet to reconcile.

mod echo;
mod lanes;
mod report;
mod schedule;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

pub(crate) use report::{KeyReport, Load, QueueReport};
pub(super) use schedule::{Job, Policy, Signal, Verdict};
use schedule::{Place, Schedule};

use super::gate::Gate;
use super::outcome::Next;
use super::{Priority, Request};

/// A key that is debounced or backing off counts as ready if it waits no longer than this.
const NEARLY_READY: Duration = Duration::from_secs(2);

/// A [`Schedule`] that sources add to and workers wait on. Clones share it.
pub(super) struct Queue<R>(Arc<Shared<R>>);

struct Shared<R> {
    state: Mutex<State<R>>,
    work: Notify,
    earlier_timer: Notify,
    expected: Expected,
    gate: OnceLock<Arc<Gate>>,
}

struct State<R> {
    schedule: Schedule<R>,
    /// The latest keys that failed for good, which the schedule has forgotten.
    given_up: VecDeque<(R, KeyReport)>,
    /// When each job that a worker has was handed out.
    running_since: Vec<Instant>,
    idle_workers: usize,
    closed: bool,
}

/// While a clone of this exists, a source is still working out what to add.
#[derive(Clone, Default)]
pub(super) struct Expected(Arc<()>);

impl<R: Request> Queue<R> {
    pub(super) fn new(policy: Policy) -> Self {
        let schedule = Schedule::new(policy);
        let (given_up, running_since) = Default::default();
        let state = State { schedule, given_up, running_since, idle_workers: 0, closed: false };
        let (work, earlier_timer) = (Notify::new(), Notify::new());
        Self(Arc::new(Shared {
            state: Mutex::new(state),
            work,
            earlier_timer,
            expected: Expected::default(),
            gate: OnceLock::new(),
        }))
    }

    pub(super) fn set_gate(&self, gate: Arc<Gate>) {
        self.0.gate.get_or_init(|| gate);
    }

    pub(super) fn add(&self, request: R, signal: Signal) {
        if self.0.gate.get().is_some_and(|gate| !gate.lets_in(&request, &signal.trigger)) {
            return;
        }
        self.change(|state| state.schedule.add(request, signal, Instant::now));
    }

    pub(super) fn expect_more(&self) -> Expected {
        self.0.expected.clone()
    }

    /// Waits for a key that is ready. Gives `None` once the queue is closed.
    pub(super) async fn next(&self) -> Option<Job<R>> {
        let mut was_idle = false;
        loop {
            let mut work = pin!(self.0.work.notified());
            {
                let mut state = self.0.state.lock();
                state.idle_workers -= usize::from(was_idle);
                if state.closed {
                    return None;
                }
                if let Some(job) = state.schedule.pop(Instant::now()) {
                    state.running_since.push(job.started);
                    self.wake_worker(&state);
                    return Some(job);
                }
                state.idle_workers += 1;
                was_idle = true;
                work.as_mut().enable();
            }
            work.await;
        }
    }

    pub(super) fn finish(&self, job: Job<R>, verdict: Verdict, now: Instant) {
        self.change(|state| {
            if let Some(index) = state.running_since.iter().position(|&at| at == job.started) {
                state.running_since.swap_remove(index);
            }
            state.remember_if_given_up(&job, &verdict, now);
            state.schedule.finish(job.request, verdict, now);
        });
    }

    /// Whether `job` is still ours to run. If not, [`skip`](Self::skip) it.
    pub(super) fn lets_run(&self, job: &Job<R>) -> bool {
        self.0.gate.get().is_none_or(|gate| gate.lets_run(&job.request))
    }

    /// The keys that a worker has, and those that one will take next.
    pub(super) fn running_and_ready(&self) -> (Vec<R>, Vec<R>) {
        let (state, mut running, mut ready) = (self.0.state.lock(), Vec::new(), Vec::new());
        let soon = Instant::now() + NEARLY_READY;
        for (request, entry) in &state.schedule.entries {
            match entry.place {
                Place::Running { .. } => running.push(request.clone()),
                Place::Ready if !state.closed => ready.push(request.clone()),
                Place::Waiting { until }
                    if !state.closed && until <= soon && entry.is_persevering() =>
                {
                    ready.push(request.clone());
                }
                _ => {}
            }
        }
        (running, ready)
    }

    /// Ends a job that was not run.
    pub(super) fn skip(&self, job: Job<R>) {
        let (next, priority) = (Next::Never, Priority::NORMAL);
        self.finish(
            job,
            Verdict { next, priority, error: None, writes: Vec::new() },
            Instant::now(),
        );
    }

    /// Makes waiting keys ready when their time comes. Never returns.
    pub(super) async fn run_timers(&self) {
        loop {
            let earlier_timer = self.0.earlier_timer.notified();
            let next = {
                let mut state = self.0.state.lock();
                state.schedule.fire_timers(Instant::now());
                self.wake_worker(&state);
                state.schedule.next_timer()
            };
            match next {
                Some(next) => _ = timeout_at(next, earlier_timer).await,
                None => earlier_timer.await,
            }
        }
    }

    /// Makes the keys that are backing off from a failure ready now.
    pub(super) fn retry_failed(&self) {
        self.change(|state| state.schedule.retry_failed(Instant::now()));
    }

    /// Hands out nothing more.
    pub(super) fn close(&self) {
        self.0.state.lock().closed = true;
        self.0.work.notify_waiters();
    }

    fn change(&self, change: impl FnOnce(&mut State<R>)) {
        let mut state = self.0.state.lock();
        let timer = state.schedule.next_timer();
        change(&mut state);
        self.wake_worker(&state);
        if state.schedule.next_timer().is_some_and(|next| timer.is_none_or(|timer| next < timer)) {
            self.0.earlier_timer.notify_one();
        }
    }

    fn wake_worker(&self, state: &State<R>) {
        if state.idle_workers > 0 && !state.schedule.ready.is_empty() {
            self.0.work.notify_one();
        }
    }
}

impl<R> Clone for Queue<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
