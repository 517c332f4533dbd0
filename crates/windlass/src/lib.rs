//! Kubernetes' controller-runtime, for Rust.

mod health;
mod metrics;

pub use metrics::{Counter, FloatGauge, Gauge, Histogram, Metrics};
