//! The optional limit on requests a second.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::misconfigured;
use crate::Result;

/// A token bucket, kept as the time at which it will be full again.
pub(crate) struct RateLimit {
    interval: Duration,
    /// The time that it takes to refill all tokens but one.
    slack: Duration,
    /// The lock is fair, and is the queue: a waiter that gives up has used no token.
    full_at: Mutex<Option<Instant>>,
}

impl RateLimit {
    pub(crate) fn new(qps: f64, burst: u32) -> Result<Self> {
        let interval = Duration::try_from_secs_f64(qps.recip()).ok();
        match interval
            .filter(|interval| qps > 0.0 && burst > 0 && interval.as_secs() < u32::MAX.into())
        {
            Some(interval) => {
                Ok(Self { interval, slack: interval * (burst - 1), full_at: Mutex::new(None) })
            }
            None => Err(misconfigured(format!(
                "a rate limit needs qps and burst above zero, not {qps} and {burst}"
            ))),
        }
    }

    pub(crate) async fn wait(&self) {
        let mut full_at = self.full_at.lock().await;
        let now = Instant::now();
        // Timers round up to the millisecond; forgiving that keeps high rates exact.
        let earliest = now.checked_sub(Duration::from_millis(2)).unwrap_or(now);
        let refilled = full_at.filter(|&at| at >= earliest).unwrap_or(now);
        let shortfall = refilled.duration_since(now).saturating_sub(self.slack);
        if !shortfall.is_zero() {
            sleep_until(now + shortfall).await;
        }
        *full_at = Some(refilled + self.interval);
    }
}
