//! A limit on how often reconciles start.

use std::fmt;
use std::sync::Arc;

use crate::{Result, transport};

/// A limit on reconciles a second. Controllers that are given clones of one share it.
#[derive(Clone)]
pub struct RateLimit(pub(super) Arc<transport::RateLimit>);

impl RateLimit {
    /// Allows `burst` reconciles at once, and `per_second` in the long run. Both must be above zero.
    pub fn new(per_second: f64, burst: u32) -> Result<Self> {
        transport::RateLimit::new(per_second, burst).map(|limit| Self(Arc::new(limit)))
    }
}

impl fmt::Debug for RateLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RateLimit")
    }
}
