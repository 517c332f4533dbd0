//! The writes of one reconcile.

use parking_lot::Mutex;

use crate::cache::{Uid, Version};

#[derive(Default)]
pub(crate) struct Journal(Mutex<Vec<OwnWrite>>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct OwnWrite {
    pub(crate) uid: Uid,
    /// `None` for a delete, whose events have versions that its reply does not give.
    pub(crate) version: Option<Version>,
    /// Whether this version is certainly our doing. A write that changes nothing is answered with
    /// the current version, which may be somebody else's.
    pub(crate) proven: bool,
}

impl Journal {
    pub(super) fn note(&self, write: OwnWrite) {
        self.0.lock().push(write);
    }

    pub(crate) fn take(&self) -> Vec<OwnWrite> {
        std::mem::take(&mut self.0.lock())
    }
}
