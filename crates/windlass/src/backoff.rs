//! How long to wait after a failure.

use std::time::Duration;

/// Decides how long a key waits after a failed reconcile. Any `Fn(u32) -> Duration` will do.
pub trait Backoff: Send + Sync + 'static {
    /// The wait after `failures` failures in a row, counting from 1.
    fn delay(&self, failures: u32) -> Duration;
}

impl<F: Fn(u32) -> Duration + Send + Sync + 'static> Backoff for F {
    fn delay(&self, failures: u32) -> Duration {
        self(failures)
    }
}

/// A wait that doubles with each failure up to a cap, less a random share of up to a third, so that
/// what failed together does not retry together. The default goes from 5 ms to 1000 s.
#[derive(Clone, Copy, Debug)]
pub struct Exponential {
    first: Duration,
    cap: Duration,
}

impl Exponential {
    /// Starts at `first` and never exceeds `cap`.
    pub const fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap }
    }
}

impl Default for Exponential {
    fn default() -> Self {
        Self::new(Duration::from_millis(5), Duration::from_secs(1000))
    }
}

impl Backoff for Exponential {
    fn delay(&self, failures: u32) -> Duration {
        let doublings = failures.saturating_sub(1);
        let full = self.first.saturating_mul(2u32.saturating_pow(doublings)).min(self.cap);
        full - full.mul_f64(fastrand::f64() / 3.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_cap_and_are_spread() {
        for (failures, full) in
            [(1, 5), (2, 10), (10, 2560), (19, 1_000_000), (u32::MAX, 1_000_000)]
        {
            let full = Duration::from_millis(full);
            let delays: Vec<_> = (0..20).map(|_| Exponential::default().delay(failures)).collect();
            assert!(delays.iter().all(|delay| (full * 2 / 3..=full).contains(delay)), "{delays:?}");
            assert!(delays.iter().any(|delay| *delay != delays[0]));
        }
    }
}
