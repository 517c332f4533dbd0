use std::collections::HashSet;
use std::time::Duration;

use proptest::prelude::*;
use tokio::time::Instant;

use super::*;
use crate::cache::Delta;
use crate::cache::testing::{Sample, intake};
use crate::client::OwnWrite;
use crate::controller::outcome::Next;
use crate::{Cause, Origin, Priority, Trigger};

const SECOND: Duration = Duration::from_secs(1);

/// A schedule on a clock of its own, whose backoff is one second for each failure.
struct Bench {
    schedule: Schedule<u32>,
    now: Instant,
}

impl Bench {
    fn new(adjust: impl FnOnce(&mut Policy)) -> Self {
        let mut policy =
            Policy { backoff: Box::new(|failures| SECOND * failures), ..Policy::default() };
        adjust(&mut policy);
        Self { schedule: Schedule::new(policy), now: Instant::now() }
    }

    fn add(&mut self, key: u32, priority: i32) {
        self.signal(
            key,
            Signal { priority: Priority(priority), ..Signal::new(Trigger::new(Cause::External)) },
        );
    }

    fn signal(&mut self, key: u32, signal: Signal) {
        self.schedule.add(key, signal, || self.now);
    }

    /// The watch reports the object at `version`.
    fn event(&mut self, key: u32, version: u64) {
        let new = Some(Sample::new(key, version).record(&intake(0)));
        self.signal(key, Signal::of(&Delta { old: None, new, origin: Origin::Watch }));
    }

    fn pop(&mut self) -> Option<u32> {
        self.schedule.pop(self.now).map(|job| job.request)
    }

    fn finish(&mut self, key: u32, next: Next, writes: &[(u64, bool)]) {
        let writes = writes.iter().map(|&(version, proven)| {
            let record = Sample::new(key, version).record(&intake(0));
            OwnWrite { uid: record.uid, version: Some(record.version), proven }
        });
        let error = (next == Next::Backoff).then(|| "failed".to_owned());
        let verdict = Verdict { next, priority: Priority::NORMAL, error, writes: writes.collect() };
        self.schedule.finish(key, verdict, self.now);
    }

    fn run(&mut self, key: u32, next: Next) {
        assert_eq!(self.pop(), Some(key));
        self.finish(key, next, &[]);
    }

    fn advance(&mut self, by: Duration) {
        self.now += by;
        self.schedule.fire_timers(self.now);
    }

    fn next_timer(&self) -> Option<Duration> {
        self.schedule.next_timer().map(|at| at - self.now)
    }
}

#[test]
fn keys_leave_by_priority_and_then_in_order_of_arrival() {
    let mut bench = Bench::new(|_| {});
    for (key, priority) in [(1, -100), (2, -100), (3, 0), (4, 0), (3, -100), (2, 0), (5, 7)] {
        bench.add(key, priority);
    }
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| bench.pop())), [5, 3, 4, 2, 1]);
}

#[test]
fn steady_changes_go_first_but_do_not_starve_the_first_list() {
    let mut bench = Bench::new(|_| {});
    (0..10).for_each(|key| bench.add(key, -100));
    let mut listed = 0;
    for fresh in 100..180 {
        bench.add(fresh, 0);
        bench.advance(SECOND);
        listed += usize::from(bench.pop().unwrap() < 100);
    }
    assert_eq!(listed, 10);
}

#[test]
fn triggers_during_a_run_lead_to_one_more() {
    let mut bench = Bench::new(|_| {});
    bench.add(1, 0);
    assert_eq!(bench.pop(), Some(1));
    (0..3).for_each(|_| bench.add(1, 0));
    assert_eq!(bench.pop(), None);

    bench.finish(1, Next::Never, &[]);
    bench.run(1, Next::Never);
    assert!(bench.schedule.entries.is_empty());
}

#[test]
fn backoff_grows_with_failures_and_ends_with_success() {
    let mut bench = Bench::new(|_| {});
    bench.add(1, 0);
    for failures in 1..=3 {
        let job = bench.schedule.pop(bench.now).unwrap();
        assert_eq!(job.attempt, failures);
        assert_eq!(job.trigger.cause(), if failures == 1 { Cause::External } else { Cause::Retry });
        bench.finish(1, Next::Backoff, &[]);
        assert_eq!(bench.next_timer(), Some(SECOND * failures));
        bench.advance(SECOND * failures);
    }
    bench.run(1, Next::After(Duration::ZERO));
    bench.run(1, Next::Backoff);
    assert_eq!(bench.next_timer(), Some(SECOND));
}

#[test]
fn early_triggers_cut_the_backoff_short_without_lengthening_it() {
    let mut bench = Bench::new(|_| {});
    for _ in 0..50 {
        bench.add(1, 0);
        bench.run(1, Next::Backoff);
    }
    assert_eq!(bench.next_timer(), Some(SECOND));
}

#[test]
fn a_recovery_retries_the_keys_that_are_backing_off_and_no_others() {
    let mut bench = Bench::new(|_| {});
    for (key, next) in [(1, Next::Backoff), (2, Next::After(SECOND))] {
        bench.add(key, 0);
        bench.run(key, next);
    }
    bench.schedule.retry_failed(bench.now);
    bench.run(1, Next::Never);
    assert_eq!(bench.pop(), None);
    bench.advance(SECOND);
    assert_eq!((bench.pop(), bench.pop()), (Some(2), None));
}

#[test]
fn a_backoff_that_panics_loses_no_key() {
    let overflowing = |failures: u32| Duration::MAX * (failures + 1);
    let mut bench = Bench::new(|policy| policy.backoff = Box::new(overflowing));
    bench.add(1, 0);
    bench.run(1, Next::Backoff);
    bench.advance(SECOND);
    assert_eq!(bench.pop(), Some(1));
}

#[test]
fn an_own_write_never_cuts_the_backoff_short() {
    let mut bench = Bench::new(|_| {});
    bench.add(1, 0);
    bench.pop();
    bench.event(1, 5); // Ahead of its reply.
    bench.finish(1, Next::Backoff, &[(5, true), (6, false)]);
    bench.event(1, 6);
    assert_eq!(bench.pop(), None);

    bench.event(1, 7);
    assert_eq!(bench.pop(), Some(1));
}

#[test]
fn an_own_write_triggers_again_and_is_counted() {
    let mut bench = Bench::new(|_| {});
    bench.add(1, 0);
    for version in 1..5 {
        let job = bench.schedule.pop(bench.now).unwrap();
        assert_eq!((job.self_triggered, job.trigger.is_own_write()), (version - 1, version > 1));
        bench.finish(1, Next::Never, &[(version.into(), true)]);
        bench.event(1, version.into());
    }
}

#[test]
fn only_proven_writes_are_skipped() {
    let mut bench = Bench::new(|policy| policy.skip_own_writes = true);
    bench.add(1, 0);
    bench.pop();
    bench.finish(1, Next::Never, &[(5, true), (6, false)]);
    bench.event(1, 5);
    assert_eq!(bench.pop(), None);
    bench.event(1, 6);
    bench.run(1, Next::Never);

    bench.advance(echo::AWAITED_FOR);
    assert!(bench.schedule.entries.is_empty(), "nothing is kept for ever");
}

#[test]
fn a_trigger_replaces_a_requeue_timer() {
    let mut bench = Bench::new(|_| {});
    bench.add(1, 0);
    bench.run(1, Next::After(Duration::MAX));
    bench.add(1, 0);
    bench.run(1, Next::Never);
    assert_eq!(bench.next_timer(), None);
}

#[test]
fn debouncing_merges_triggers_without_putting_the_run_off() {
    let mut bench = Bench::new(|policy| policy.debounce = SECOND * 3);
    for _ in 0..3 {
        bench.add(1, 0);
        assert_eq!(bench.pop(), None);
        bench.advance(SECOND);
    }
    bench.run(1, Next::Never);
    assert_eq!(bench.next_timer(), None);
}

#[tokio::test(start_paused = true)]
async fn a_worker_wakes_for_the_earliest_timer() {
    let queue = Queue::new(Policy::default());
    let timers = queue.clone();
    tokio::spawn(async move { timers.run_timers().await });
    let start = Instant::now();
    for (key, hours) in [(1, 2), (2, 1)] {
        let delay = SECOND * 3600 * hours;
        queue.add(key, Signal { delay, ..Signal::new(Trigger::new(Cause::External)) });
        tokio::task::yield_now().await;
    }

    assert_eq!(queue.next().await.unwrap().request, 2);
    assert_eq!(start.elapsed().as_secs(), 3600);
    queue.close();
    assert!(queue.next().await.is_none());
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn no_key_runs_twice_at_once_and_no_trigger_is_lost(
        steps in prop::collection::vec((0..6u8, 0..4u32, -1..2i32), 0..80),
        debounce in 0..2u32,
    ) {
        let mut bench = Bench::new(|policy| policy.debounce = SECOND * debounce);
        let (mut running, mut owed) = (HashSet::new(), HashSet::new());
        for (step, key, number) in steps {
            match step {
                0 | 1 => {
                    bench.add(key, number);
                    owed.insert(key);
                }
                2 | 3 => if let Some(key) = bench.pop() {
                    prop_assert!(running.insert(key));
                    owed.remove(&key);
                },
                4 if running.remove(&key) => {
                    let next = [Next::Never, Next::Backoff, Next::After(SECOND)][(number + 1) as usize];
                    bench.finish(key, next, &[(1, true)][..key as usize % 2]);
                    owed.extend((next != Next::Never).then_some(key));
                }
                _ => bench.advance(SECOND),
            }
        }

        running.drain().for_each(|key| bench.finish(key, Next::Never, &[]));
        bench.advance(SECOND * 1000);
        while let Some(key) = bench.pop() {
            prop_assert!(owed.remove(&key), "{key} ran for no reason");
            bench.finish(key, Next::Never, &[]);
        }
        prop_assert!(owed.is_empty() && bench.schedule.entries.is_empty());
    }
}
