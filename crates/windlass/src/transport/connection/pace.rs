//! When a socket is read on a timer, rather than whenever something arrives. No I/O.
//!
//! A wake-up finds the processor's caches cold, and costs more than the event or the reply that it
//! is for. So while traffic is dense, it is taken in batches. Sparse traffic never waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

/// A flood is this many bytes within `FLOOD_SPAN`, which ordinary calls and events do not reach.
const FLOOD_BYTES: usize = 128 << 10;
const FLOOD_SPAN: Duration = Duration::from_millis(8);
/// The API server writes a list in pieces of 4 KiB, and must not find our buffer full. Timers round
/// this up to their next millisecond.
const FLOOD_TICK: Duration = Duration::from_micros(100);
/// Timers can do no less.
const LEAST_SLACK: Duration = Duration::from_millis(1);
/// Traffic is dense once it has gone on for so many slacks, with no pause as long as one.
const SLACKS_UNTIL_DENSE: u32 = 4;

/// How long what arrives may lie unread while traffic is dense. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Slack(Arc<AtomicU64>);

impl Slack {
    pub(super) fn set(&self, slack: Duration) {
        self.0.store(slack.as_micros() as u64, Relaxed);
    }

    fn get(&self) -> Duration {
        Duration::from_micros(self.0.load(Relaxed))
    }
}

pub(super) struct Pace {
    slack: Slack,
    /// When the present run of traffic began, and when it last brought something.
    run: (Instant, Instant),
    dense: bool,
    span_start: Instant,
    span_bytes: usize,
    flood: bool,
}

impl Pace {
    pub(super) fn new(slack: Slack, now: Instant) -> Self {
        Self { slack, run: (now, now), dense: false, span_start: now, span_bytes: 0, flood: false }
    }

    pub(super) fn is_dense(&self) -> bool {
        self.dense
    }

    /// Notes a read, and gives the time until the next, or `None` to be woken by whatever arrives.
    pub(super) fn after_read(&mut self, bytes: usize, now: Instant) -> Option<Duration> {
        self.span_bytes += bytes;
        if self.span_bytes >= FLOOD_BYTES || now - self.span_start >= FLOOD_SPAN {
            self.flood = self.span_bytes >= FLOOD_BYTES;
            (self.span_start, self.span_bytes) = (now, 0);
        }

        let (slack, (began, last)) = (self.slack.get(), &mut self.run);
        // What a tick finds may have come at any time since the one before.
        let paused = now - *last >= slack && !(self.dense && bytes > 0);
        if paused || slack < LEAST_SLACK {
            *began = now;
        }
        if bytes > 0 {
            *last = now;
        }
        self.dense = *began < now && (self.dense || now - *began >= SLACKS_UNTIL_DENSE * slack);

        match self.flood {
            true => Some(FLOOD_TICK),
            false => self.dense.then_some(slack),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// The pace after each read, given as the pause before it and its size.
    fn paces(slack: Duration, reads: &[(Duration, usize)]) -> Vec<Option<Duration>> {
        let (shared, mut now) = (Slack::default(), Instant::now());
        shared.set(slack);
        let mut pace = Pace::new(shared, now);
        let read = |&(pause, bytes)| {
            now += pause;
            pace.after_read(bytes, now)
        };
        reads.iter().map(read).collect()
    }

    #[test]
    fn sparse_traffic_and_short_bursts_never_wait() {
        let burst = [[(11 * MS, 500)].as_slice(), &[(MS, 500); 30]].concat();
        assert!(paces(10 * MS, &burst.repeat(5)).iter().all(Option::is_none));
        assert!(paces(10 * MS, &[(11 * MS, 500); 100]).iter().all(Option::is_none));
    }

    #[test]
    fn dense_traffic_is_read_once_a_slack_until_a_tick_finds_nothing() {
        let ticks = [(11 * MS, 2500), (11 * MS, 2500), (11 * MS, 0), (MS, 500)];
        let paces = paces(10 * MS, &[[(2 * MS, 500); 20].as_slice(), &ticks].concat());
        let tick = Some(10 * MS);
        assert_eq!(paces[18..], [None, tick, tick, tick, None, None]);
    }

    #[test]
    fn without_slack_only_a_flood_is_read_on_a_timer() {
        let pause = Duration::from_micros(50);
        assert!(paces(Duration::ZERO, &[(pause, 500); 1000]).iter().all(Option::is_none));
        let flood = paces(Duration::ZERO, &[(pause, 64 << 10), (pause, 64 << 10), (9 * MS, 0)]);
        assert_eq!(flood, [None, Some(FLOOD_TICK), None]);
    }
}
