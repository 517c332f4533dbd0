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
/// A read of this size may have found the receive window full, and the server waiting for us.
const NEARLY_A_WINDOW: usize = 48 << 10;
/// A list pauses now and then, and must go on at once when it does.
const FLOOD_MAY_RETURN_FOR: Duration = Duration::from_millis(250);
/// Timers can do no less.
const LEAST_SLACK: Duration = Duration::from_millis(1);
/// Traffic is dense once so many reads fall within so many slacks...
const DENSE_READS: u32 = 12;
const DENSE_WITHIN_SLACKS: u32 = 6;
/// ...and until nothing has come for so many.
const SPARSE_AFTER_SLACKS: u32 = 3;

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
    /// When the reads that are being counted began, and how many there were.
    burst: (Instant, u32),
    last_arrival: Instant,
    dense: bool,
    span_start: Instant,
    span_bytes: usize,
    flood: bool,
    flood_over_at: Instant,
    hurry_until: Instant,
}

impl Pace {
    pub(super) fn new(slack: Slack, now: Instant) -> Self {
        Self {
            slack,
            burst: (now, 0),
            last_arrival: now,
            dense: false,
            span_start: now,
            span_bytes: 0,
            flood: false,
            flood_over_at: now,
            hurry_until: now,
        }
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
            if self.flood {
                self.flood_over_at = now + FLOOD_MAY_RETURN_FOR;
            }
        }

        let (slack, (began, reads)) = (self.slack.get(), &mut self.burst);
        if self.dense || now - *began > DENSE_WITHIN_SLACKS * slack {
            (*began, *reads) = (now, 0);
        }
        if bytes > 0 {
            (self.last_arrival, *reads) = (now, reads.saturating_add(1));
        }
        let goes_on = self.dense && now - self.last_arrival < SPARSE_AFTER_SLACKS * slack;
        let may_wait = slack >= LEAST_SLACK && now >= self.flood_over_at;
        self.dense = may_wait && (goes_on || *reads >= DENSE_READS);

        if bytes >= NEARLY_A_WINDOW {
            self.hurry_until = now + LEAST_SLACK;
        }
        match self.flood || self.dense && now < self.hurry_until {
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
        let burst = [[(70 * MS, 500)].as_slice(), &[(MS, 500); 10]].concat();
        assert!(paces(10 * MS, &burst.repeat(5)).iter().all(Option::is_none));
        assert!(paces(10 * MS, &[(6 * MS, 500); 100]).iter().all(Option::is_none));
    }

    #[test]
    fn dense_traffic_is_read_once_a_slack_until_it_has_ended() {
        let ticks = [2500, 0, 2500, 0, 0, 0].map(|bytes| (10 * MS, bytes));
        let paces = paces(10 * MS, &[[(2 * MS, 500); 12].as_slice(), &ticks].concat());
        let tick = Some(10 * MS);
        assert_eq!(paces[10..], [None, tick, tick, tick, tick, tick, tick, None]);
    }

    #[test]
    fn a_list_that_pauses_is_not_kept_waiting() {
        let reads = [[(MS / 10, 64 << 10); 20].as_slice(), &[(9 * MS, 0), (MS, 4096)]].concat();
        assert_eq!(paces(10 * MS, &reads)[19..], [Some(FLOOD_TICK), None, None]);
    }

    #[test]
    fn a_full_window_is_not_left_unread_for_a_slack() {
        let ticks = [(10 * MS, 63 << 10), (MS / 100, 0), (MS, 500)];
        let paces = paces(10 * MS, &[[(2 * MS, 500); 12].as_slice(), &ticks].concat());
        assert_eq!(paces[12..], [Some(FLOOD_TICK), Some(FLOOD_TICK), Some(10 * MS)]);
    }

    #[test]
    fn without_slack_only_a_flood_is_read_on_a_timer() {
        let pause = Duration::from_micros(50);
        assert!(paces(Duration::ZERO, &[(pause, 500); 1000]).iter().all(Option::is_none));
        let flood = paces(Duration::ZERO, &[(pause, 64 << 10), (pause, 64 << 10), (9 * MS, 0)]);
        assert_eq!(flood, [None, Some(FLOOD_TICK), None]);
    }
}
