//! Remembering a value by its hash.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;

/// Equal for equal values within one process. It is not for storing.
pub(crate) fn digest(value: &impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}
