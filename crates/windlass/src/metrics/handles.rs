//! The series that [`Metrics`](super::Metrics) hands out.
//!
//! They wrap prometheus-client's, so that its releases change nothing for users.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::{counter, gauge, histogram};

/// A count that only grows. Clones share the value.
#[derive(Clone, Debug, Default)]
pub struct Counter(pub(super) counter::Counter);

/// A whole number that goes up and down. Clones share the value.
#[derive(Clone, Debug, Default)]
pub struct Gauge(pub(super) gauge::Gauge);

/// A fractional number that goes up and down. Clones share the value.
#[derive(Clone, Debug, Default)]
pub struct FloatGauge(pub(super) gauge::Gauge<f64, AtomicU64>);

/// A distribution over fixed buckets. Clones share the observations.
#[derive(Clone, Debug)]
pub struct Histogram(pub(super) histogram::Histogram);

impl Counter {
    /// Adds 1.
    pub fn inc(&self) {
        self.0.inc();
    }

    /// Adds `count`.
    pub fn add(&self, count: u64) {
        self.0.inc_by(count);
    }

    /// The count so far.
    pub fn get(&self) -> u64 {
        self.0.get()
    }
}

impl Gauge {
    /// Replaces the value.
    pub fn set(&self, value: i64) {
        self.0.set(value);
    }

    /// Adds `change`, which may be negative.
    pub fn add(&self, change: i64) {
        self.0.inc_by(change);
    }

    /// The present value.
    pub fn get(&self) -> i64 {
        self.0.get()
    }
}

impl FloatGauge {
    /// Replaces the value.
    pub fn set(&self, value: f64) {
        self.0.set(value);
    }

    /// Adds `change`, which may be negative.
    pub fn add(&self, change: f64) {
        self.0.inc_by(change);
    }

    /// The present value.
    pub fn get(&self) -> f64 {
        self.0.get()
    }
}

impl Histogram {
    /// Counts `value` in its bucket.
    pub fn observe(&self, value: f64) {
        self.0.observe(value);
    }
}
