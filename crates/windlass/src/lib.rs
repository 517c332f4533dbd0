//! Kubernetes' controller-runtime, for Rust.

mod crypto;
mod discovery;
mod error;
mod health;
mod merge;
mod metrics;
mod serve;
mod transport;

pub use error::{Error, ErrorKind, Result};
pub use metrics::{Counter, FloatGauge, Gauge, Histogram, Metrics};
pub use transport::Config;
