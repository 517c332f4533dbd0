//! Kubernetes' controller-runtime, for Rust.

mod error;
mod health;
mod merge;
mod metrics;
mod serve;

pub use error::{Error, ErrorKind, Result};
pub use metrics::{Counter, FloatGauge, Gauge, Histogram, Metrics};
