//! What the benchmark's driver and its two Rust contestants share.

mod kinds;
mod protocol;
mod survey;
mod tally;

pub use kinds::{Measured, Parent, ParentSpec, ParentStatus, Router};
pub use protocol::{Report, serve};
pub use survey::{APP_LABEL, HOT_PODS, Survey, count_parts};
pub use tally::Tally;

/// How many reconciles every contestant may run at once.
pub const WORKERS: u16 = 16;

/// The namespace and name of the queue workload's key number `index`.
pub fn queue_key(index: usize) -> (String, String) {
    (format!("team-{}", index % 20), format!("object-{index}"))
}
